//! Turns the input of frames into the input of ticks.

use crate::field::{Input, InputOps};
use crate::limits::MAX_WAITING_PRESSES;
use std::collections::VecDeque;
use std::time::Duration;

#[derive(Default)]
pub(super) struct Gatherer<I> {
    /// What the latest frame held, with the sums that no tick has taken.
    pending: I,
    /// The time of the first frame since the last tick.
    waiting_since: Option<Duration>,
    /// The frames whose presses no tick has taken.
    presses: VecDeque<(Duration, I)>,
}

impl<I: Input> Gatherer<I> {
    /// Ticks stop while the server is silent. What has waited since before `expired` is dropped.
    pub fn add_frame(&mut self, now: Duration, expired: Duration, mut input: I) {
        input.make_finite();
        let mut pending = input.held();
        if *self.waiting_since.get_or_insert(now) >= expired {
            pending.add_sums(&self.pending, 1);
        }
        pending.add_sums(&input, 1);
        self.pending = pending;
        self.presses.retain(|(time, _)| *time >= expired);
        if input.has_press() && self.presses.len() < MAX_WAITING_PRESSES {
            self.presses.push_back((now, input));
        }
    }

    pub fn take_tick(&mut self) -> I {
        let mut input = self.pending.clone();
        if let Some((_, frame)) = self.presses.pop_front() {
            input.take_presses(&frame);
        }
        let input = input.rounded();
        // What rounding cut off a sum waits for the next tick.
        self.pending.add_sums(&input, -1);
        self.waiting_since = None;
        input
    }
}
