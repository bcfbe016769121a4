//! Turns the input of frames into the input of ticks.

use crate::field::{Input, InputOps, RecordOps};
use crate::limits::MAX_WAITING_PRESSES;
use crate::time::Moment;
use std::collections::VecDeque;
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Gatherer<I> {
    /// What the latest frame held, with the sums that no tick has taken.
    pending: I,
    /// The time of the first frame since the last tick.
    waiting_since: Option<Duration>,
    /// The frames whose presses no tick has taken, and what their player was shown.
    presses: VecDeque<(Duration, I, Moment)>,
}

impl<I: Input> Gatherer<I> {
    /// Ticks stop while the server is silent. What has waited since before `expired` is dropped.
    pub fn add_frame(&mut self, now: Duration, expired: Duration, mut input: I, seen: Moment) {
        input.make_finite();
        let mut pending = input.held();
        if *self.waiting_since.get_or_insert(now) >= expired {
            pending.add_sums(&self.pending, 1);
        }
        pending.add_sums(&input, 1);
        self.pending = pending;
        self.presses.retain(|(time, ..)| *time >= expired);
        if input.has_press() && self.presses.len() < MAX_WAITING_PRESSES {
            self.presses.push_back((now, input, seen));
        }
    }

    pub fn oldest_seen(&self) -> Option<Moment> {
        self.presses.front().map(|(.., seen)| *seen)
    }

    pub fn pending(&self) -> &I {
        &self.pending
    }

    /// The input, and what the player was shown at its presses.
    pub fn take_tick(&mut self) -> (I, Option<Moment>) {
        let (mut input, frame) = (self.pending.clone(), self.presses.pop_front());
        frame.as_ref().inspect(|(_, frame, _)| input.take_presses(frame));
        let input = input.rounded();
        // What rounding cut off a sum waits for the next tick.
        self.pending.add_sums(&input, -1);
        self.waiting_since = None;
        (input, frame.map(|(.., seen)| seen))
    }
}
