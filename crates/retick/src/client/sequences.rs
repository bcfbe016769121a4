//! Which packets have arrived, and which of those the next report acknowledges.

use crate::time::nearest;
use crate::wire::report::MAX_RUNS;
use crate::wire::snapshot::SEQUENCE_BITS;
use std::collections::VecDeque;
use std::ops::Range;

/// How many reports in a row acknowledge a packet.
const ACK_REPEATS: usize = 4;

#[derive(Default)]
pub(super) struct Sequences {
    /// Ascending runs that do not touch.
    received: VecDeque<Range<u64>>,
    /// The end of `received` at each of the last reports.
    reported: [u64; ACK_REPEATS],
}

impl Sequences {
    /// A later tick has a later number, however many packets were missed.
    pub fn expand(&self, low: u64, is_newest: bool) -> u64 {
        let next = self.received.back().map_or(0, |run| run.end);
        let sequence = nearest(next, low, SEQUENCE_BITS);
        sequence + if is_newest && sequence < next { 1 << SEQUENCE_BITS } else { 0 }
    }

    /// Whether the packet has been received, or is too old to tell.
    pub fn has(&self, sequence: u64) -> bool {
        let run = self.received.iter().rfind(|run| run.start <= sequence);
        run.map_or(self.received.len() == 4 * MAX_RUNS, |run| sequence < run.end)
    }

    /// Returns whether it is the highest so far.
    pub fn insert(&mut self, sequence: u64) -> bool {
        let runs = &mut self.received;
        let at = runs.partition_point(|run| run.end <= sequence);
        let joins_next = runs.get(at).is_some_and(|next| next.start == sequence + 1);
        let end =
            if joins_next { runs.remove(at).map_or(0, |next| next.end) } else { sequence + 1 };
        match at.checked_sub(1).map(|before| &mut runs[before]).filter(|run| run.end == sequence) {
            Some(before) => before.end = end,
            None => runs.insert(at, sequence..end),
        }
        runs.drain(..runs.len().saturating_sub(4 * MAX_RUNS));
        runs.back().is_some_and(|run| run.end == sequence + 1)
    }

    /// The packets to acknowledge in a report, newest first.
    pub fn take_acknowledgements(&mut self) -> impl ExactSizeIterator<Item = Range<u64>> {
        let next = self.received.back().map_or(0, |run| run.end);
        let from = self.reported[0].min(next.saturating_sub(1));
        self.reported.rotate_left(1);
        self.reported[ACK_REPEATS - 1] = next;
        let recent = self.received.range(self.received.partition_point(|run| run.end <= from)..);
        recent.rev().take(MAX_RUNS).map(move |run| run.start.max(from)..run.end)
    }
}
