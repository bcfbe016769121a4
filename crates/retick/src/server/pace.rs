//! When the server's ticks are due.

use crate::limits::MAX_CATCH_UP;
use crate::time::TickRate;
use std::time::Duration;

/// The most play in one update. A server that is catching up still sends and receives in between.
const MAX_PER_UPDATE: Duration = Duration::from_millis(250);

pub(super) struct Pace {
    rate: TickRate,
    /// When the first tick was due, or would have been without stalls. `None` before it.
    origin: Option<Duration>,
    ticks: u64,
}

impl Pace {
    pub fn new(rate: TickRate) -> Self {
        Self { rate, origin: None, ticks: 0 }
    }

    pub fn next_at(&self) -> Duration {
        self.origin.map_or(Duration::ZERO, |origin| origin + self.rate.duration(self.ticks))
    }

    /// Gives up the time that is too long ago to make up, and returns it.
    pub fn let_go(&mut self, now: Duration) -> Duration {
        let origin = *self.origin.get_or_insert(now);
        let lost = now.saturating_sub(self.next_at()).saturating_sub(MAX_CATCH_UP);
        self.origin = Some(origin + lost);
        lost
    }

    /// How many ticks to run now.
    pub fn take_due(&mut self, now: Duration) -> u64 {
        let before = self.ticks;
        while self.next_at() <= now && self.rate.duration(self.ticks - before) <= MAX_PER_UPDATE {
            self.ticks += 1;
        }
        self.ticks - before
    }
}
