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

    /// The steps from zero to `value`, plus `ROUNDER`. NaN is zero steps and excess is clamped.
    #[inline(always)]
    fn biased<R: Real>(self, value: R, faulty: &mut bool) -> f64 {
        let steps = value.widen() * self.per_unit;
        if steps.abs() <= R::MAX_STEPS {
            steps + ROUNDER
        } else {
            std::hint::cold_path();
            *faulty = true;
            ROUNDER + if steps.is_nan() { 0.0 } else { R::MAX_STEPS.copysign(steps) }
        }
    }

    #[inline(always)]
    pub fn count<R: Real>(self, value: R, faulty: &mut bool) -> i64 {
        self.biased(value, faulty).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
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

/// Rounds every float as a trip over the wire would.
pub(super) struct Snap {
    pub step: Step,
    pub faulty: bool,
}

impl Leaves for Snap {
    #[inline(always)]
    fn float<R: Real>(&mut self, value: &mut R, _: R) {
        let steps = self.step.biased(*value, &mut self.faulty) - ROUNDER;
        *value = R::narrow(steps * self.step.size);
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
