//! Ticks, and the instants between them.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// The number of a simulation step. It never wraps.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Tick(pub u64);

impl Tick {
    /// The ticks from `earlier` to this one, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// The ticks from `other` to this one, negative if `other` is later.
    pub(crate) fn offset_from(self, other: Self) -> i64 {
        self.0.wrapping_sub(other.0) as i64
    }

    /// The tick nearest to this one whose lowest `bits` bits are `low`.
    pub(crate) fn nearest(self, low: u64, bits: u32) -> Self {
        Self(nearest(self.0, low, bits))
    }
}

/// The number nearest to `reference` whose lowest `bits` bits are `low`.
pub(crate) fn nearest(reference: u64, low: u64, bits: u32) -> u64 {
    let unused = 64 - bits;
    let offset = (low.wrapping_sub(reference) << unused) as i64 >> unused;
    reference.checked_add_signed(offset).unwrap_or(low)
}

impl Add<u64> for Tick {
    type Output = Self;

    fn add(self, ticks: u64) -> Self {
        Self(self.0 + ticks)
    }
}

impl AddAssign<u64> for Tick {
    fn add_assign(&mut self, ticks: u64) {
        self.0 += ticks;
    }
}

/// Stops at tick zero.
impl Sub<u64> for Tick {
    type Output = Self;

    fn sub(self, ticks: u64) -> Self {
        Self(self.0.saturating_sub(ticks))
    }
}

impl fmt::Display for Tick {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A deadline, as a field. It does not change while it runs, so it costs nothing to send.
///
/// [`Sim::timer`](crate::Sim::timer) starts one. The default has run out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timer(Tick);

impl Timer {
    /// A timer that runs out at this tick.
    pub fn until(tick: Tick) -> Self {
        Self(tick)
    }

    /// The first tick in which it is no longer running.
    pub fn ends(self) -> Tick {
        self.0
    }
}

/// An instant between two ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Moment {
    /// The tick at or before the instant.
    pub tick: Tick,
    /// How far the instant lies towards the next tick, from 0 up to but not including 1.
    pub fraction: f32,
}

impl Moment {
    /// The instant `ticks` after `origin`.
    pub(crate) fn after(origin: Tick, ticks: f64) -> Self {
        let whole = ticks.floor();
        match origin.0.checked_add_signed(whole as i64) {
            Some(tick) => {
                let fraction = ((ticks - whole) as f32).min(1f32.next_down());
                Self { tick: Tick(tick), fraction }
            }
            None => Self::default(),
        }
    }

    /// The ticks from `tick` to this instant, negative if `tick` is later.
    pub fn ticks_after(self, tick: Tick) -> f64 {
        self.tick.offset_from(tick) as f64 + f64::from(self.fraction)
    }
}

impl From<Tick> for Moment {
    fn from(tick: Tick) -> Self {
        Self { tick, fraction: 0.0 }
    }
}

/// Ticks per second.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TickRate(pub u32);

impl TickRate {
    /// The seconds that one tick lasts.
    pub fn dt(self) -> f32 {
        1.0 / self.0 as f32
    }

    pub fn ticks(self, time: Duration) -> f64 {
        time.as_secs_f64() * f64::from(self.0)
    }

    /// The fewest whole ticks that last at least `time`.
    pub fn whole_ticks(self, time: Duration) -> u64 {
        (time.as_nanos() * u128::from(self.0)).div_ceil(1_000_000_000) as u64
    }

    /// How long `ticks` ticks last, rounded down to a nanosecond.
    pub fn duration(self, ticks: u64) -> Duration {
        Duration::from_secs(ticks) / self.0
    }
}
