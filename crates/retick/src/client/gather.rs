//! Turns the input of frames into the input of ticks.

use crate::field::{Input, InputOps};
use crate::limits::MAX_WAITING_PRESSES;
use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Gatherer<I> {
    /// What the latest frame held, with the sums that no tick has taken.
    pending: I,
    /// The frames whose presses no tick has taken.
    presses: VecDeque<I>,
}

impl<I: Input> Gatherer<I> {
    pub fn add_frame(&mut self, mut input: I) {
        input.make_finite();
        let mut pending = input.held();
        pending.add_sums(&self.pending, 1);
        pending.add_sums(&input, 1);
        self.pending = pending;
        if input.has_press() && self.presses.len() < MAX_WAITING_PRESSES {
            self.presses.push_back(input);
        }
    }

    pub fn take_tick(&mut self) -> I {
        let mut input = self.pending.clone();
        if let Some(frame) = self.presses.pop_front() {
            input.take_presses(&frame);
        }
        let input = input.rounded();
        // What rounding cut off a sum waits for the next tick.
        self.pending.add_sums(&input, -1);
        input
    }
}
