//! The numbers inside a value, and how floats are rounded.

use super::{Field, Press};
use std::ops::{Add, Mul, Sub};

/// Something done to each leaf of a value, given the same leaf of another.
pub trait Leaves {
    /// Visits an `f32` or `f64`.
    #[inline(always)]
    fn float<R: Real>(&mut self, _: &mut R, _: R) {}

    /// Visits an integer. The result saturates to the integer's own type.
    #[inline(always)]
    fn integer(&mut self, _: &mut i128, _: i128) {}

    /// Whether this is the visit that runs rollback hooks.
    #[inline(always)]
    fn is_rollback(&self) -> bool {
        false
    }

    /// Visits the bits of an entity's id.
    #[inline(always)]
    fn entity(&mut self, _: &mut u64) {}

    /// Visits a press.
    #[inline(always)]
    fn press(&mut self, _: &mut Press, _: Press) {}
}

/// `f32` or `f64`.
pub trait Real: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// The most steps from zero that the type's lanes hold.
    const MAX_STEPS: f64;

    fn of(value: f32) -> Self;
    fn narrow(value: f64) -> Self;
    fn widen(self) -> f64;
    fn is_finite(self) -> bool;
    /// False for NaN and infinity.
    fn is_within(self, limit: Self) -> bool;

    /// The bits, arranged so that near floats are near integers.
    fn to_ordered_bits(self) -> i64;
    fn from_ordered_bits(bits: i64) -> Self;
}

macro_rules! real {
    ($float:ty, $signed:ty, $max_steps:expr) => {
        impl Real for $float {
            const MAX_STEPS: f64 = $max_steps;

            #[inline(always)]
            fn of(value: f32) -> Self {
                value as Self
            }

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn is_finite(self) -> bool {
                self.is_finite()
            }

            #[inline(always)]
            fn is_within(self, limit: Self) -> bool {
                self.abs() <= limit.min(Self::MAX)
            }

            #[inline(always)]
            fn to_ordered_bits(self) -> i64 {
                let bits = self.to_bits() as $signed;
                (bits ^ ((bits >> (<$signed>::BITS - 1)) & <$signed>::MAX)) as i64
            }

            #[inline(always)]
            fn from_ordered_bits(bits: i64) -> Self {
                let bits = bits as $signed;
                Self::from_bits((bits ^ ((bits >> (<$signed>::BITS - 1)) & <$signed>::MAX)) as _)
            }
        }
    };
}

// The margins keep a value that was clamped, then rounded to its float type, inside its lanes.
real!(f32, i32, 2e9);
real!(f64, i64, 1e15);

/// The distance between the values that a rounded float can take.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    size: f64,
    per_unit: f64,
}

/// Adding this rounds a float to a whole number, which is then found in the low bits of the sum.
/// `f64::round` is a library call on processors without SSE4.1.
const ROUNDER: f64 = (3u64 << 51) as f64;

impl Step {
    #[inline(always)]
    pub fn new(size: f64) -> Self {
        Self { size, per_unit: 1.0 / size }
    }

    /// The nearest whole number of steps from zero to `value`, which [fits].
    #[inline(always)]
    pub fn count<R: Real>(self, value: R) -> i64 {
        (value.widen() * self.per_unit + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
    }

    #[inline(always)]
    pub fn value<R: Real>(self, count: i64) -> R {
        R::narrow(count as f64 * self.size)
    }
}

/// Visits the leaves of `value` alone.
#[inline(always)]
pub(super) fn each_leaf<F: Field>(value: &mut F, visit: &mut impl Leaves) {
    value.leaves(&value.clone(), visit);
}

/// Whether no float of `value` is NaN, or too large for `step`. It tests them all at once, so that
/// the common case has no branch between them.
#[inline(always)]
pub(super) fn fits<F: Field>(value: &F, step: Option<Step>) -> bool {
    struct Fits(Option<Step>, bool);

    impl Leaves for Fits {
        #[inline(always)]
        fn float<R: Real>(&mut self, value: &mut R, _: R) {
            self.1 &= match self.0 {
                Some(step) => value.is_within(R::narrow(R::MAX_STEPS * step.size)),
                None => !value.widen().is_nan(),
            };
        }
    }

    let mut fits = Fits(step, true);
    if F::SHAPE.floats > 0 {
        value.clone().leaves(value, &mut fits);
    }
    fits.1
}

/// Makes a float fit the step: NaN becomes zero, and excess is cut off.
pub(super) struct Clamp(pub Step);

impl Leaves for Clamp {
    fn float<R: Real>(&mut self, value: &mut R, _: R) {
        let (wide, limit) = (value.widen(), R::MAX_STEPS * self.0.size);
        *value = R::narrow(if wide.is_nan() { 0.0 } else { wide.clamp(-limit, limit) });
    }
}

/// Replaces NaN and infinity with zero.
pub(super) struct Finite;

impl Leaves for Finite {
    fn float<R: Real>(&mut self, value: &mut R, _: R) {
        if !value.is_finite() {
            *value = R::of(0.0);
        }
    }
}

/// Rounds a float that fits, as a trip over the wire would.
pub(super) struct Round(pub Step);

impl Leaves for Round {
    #[inline(always)]
    fn float<R: Real>(&mut self, value: &mut R, _: R) {
        *value = R::narrow((value.widen() * self.0.per_unit + ROUNDER - ROUNDER) * self.0.size);
    }
}

/// Runs the rollback hooks.
pub(super) struct RolledBack;

impl Leaves for RolledBack {
    fn is_rollback(&self) -> bool {
        true
    }
}

/// Gives each entity's id to a closure, which may replace it.
pub(super) struct Ids<'a>(pub &'a mut dyn FnMut(&mut u64));

impl Leaves for Ids<'_> {
    fn entity(&mut self, id: &mut u64) {
        self.0(id);
    }
}

/// Notes the first three floats.
pub(super) struct Coordinates(pub [f32; 3], pub usize);

impl Leaves for Coordinates {
    #[inline(always)]
    fn float<R: Real>(&mut self, value: &mut R, _: R) {
        self.0.get_mut(self.1).into_iter().for_each(|along| *along = value.widen() as f32);
        self.1 += 1;
    }
}

/// Takes the other's float wherever it is within this distance.
pub(super) struct Forgive(pub f64);

impl Leaves for Forgive {
    #[inline(always)]
    fn float<R: Real>(&mut self, value: &mut R, other: R) {
        if (value.widen() - other.widen()).abs() <= self.0 {
            *value = other;
        }
    }
}
