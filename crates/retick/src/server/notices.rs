//! The notices that one client has yet to acknowledge, and which of them a snapshot carries.

use crate::time::Tick;
use crate::wire::notice::{Notice, Window};

/// In how many snapshots in a row a notice is sent.
const REPEATS: usize = 3;

#[derive(Default)]
pub(super) struct Notices {
    waiting: Vec<Notice>,
    /// How many came before `waiting`.
    acknowledged: u64,
    /// Where each of the next snapshots starts.
    starts: [u64; REPEATS],
    /// The first snapshot since the last return to the oldest.
    restarted: Tick,
}

impl Notices {
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn total(&self) -> u64 {
        self.acknowledged + self.waiting.len() as u64
    }

    pub fn extend(&mut self, notices: impl Iterator<Item = Notice>) {
        self.waiting.extend(notices);
    }

    pub fn next_window(&mut self) -> Window<&[Notice]> {
        let start = self.starts[0].saturating_sub(self.acknowledged) as usize;
        self.starts.rotate_left(1);
        self.starts[REPEATS - 1] = self.total();
        Window {
            total: (!self.waiting.is_empty()).then(|| self.total()),
            newest: &self.waiting[start..],
        }
    }

    /// The last window went over a reliable channel, so it is not repeated.
    pub fn sent_reliably(&mut self) {
        self.starts = [self.total(); REPEATS];
    }

    /// The client says that it has this many.
    pub fn acknowledge(&mut self, count: u64) {
        let known = count.min(self.total()).saturating_sub(self.acknowledged);
        self.waiting.drain(..known as usize);
        self.acknowledged += known;
    }

    /// The client has a window, sent at `sent`, that ended at `total`. If it lacks some of those, it
    /// has met a gap.
    pub fn check(&mut self, total: u64, sent: Tick, next: Tick) {
        if total > self.acknowledged && sent >= self.restarted {
            (self.starts, self.restarted) = ([self.acknowledged; REPEATS], next);
        }
    }
}
