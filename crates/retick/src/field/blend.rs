//! Moving between two values: interpolation, and the offsets that ease a correction.

use super::leaves::{Real, each_leaf};
use super::record::for_fields;
use super::{Field, Leaves, Record};
use std::f64::consts::TAU;

/// How the view moves a field from one value to another.
pub enum Blend<F> {
    /// It jumps.
    None,
    /// Along a straight line.
    Linear,
    /// The short way round a circle of radians.
    Angle,
    /// The short way between two unit quaternions.
    Rotation,
    /// By the game's own function.
    Custom(fn(&F, &F, f32) -> F),
}

impl<F: Field> Blend<F> {
    /// Moves `value` by `fraction` of the way to `to`.
    #[inline(always)]
    fn blend(&self, value: &mut F, to: &F, fraction: f32) {
        match self {
            Self::None => {}
            Self::Custom(blend) => *value = blend(value, to, fraction),
            _ => {
                let mut offset = to.clone();
                self.offset(&mut offset, value);
                self.shift(value, &offset, fraction);
            }
        }
    }

    /// Replaces `value` with what [`Self::shift`] needs to get there from `from`.
    #[inline(always)]
    fn offset(&self, value: &mut F, from: &F) {
        match self {
            Self::None | Self::Custom(_) => {}
            Self::Linear => value.leaves(from, &mut Subtract),
            Self::Angle => {
                value.leaves(from, &mut Subtract);
                each_leaf(value, &mut Wrap);
            }
            Self::Rotation => {
                let sign = 1f64.copysign(dot(value, from));
                each_leaf(value, &mut Scale(sign));
                value.leaves(from, &mut Subtract);
            }
        }
    }

    /// Moves `value` by `weight` times `offset`.
    #[inline(always)]
    fn shift(&self, value: &mut F, offset: &F, weight: f32) {
        match self {
            Self::None => {}
            Self::Custom(blend) => *value = blend(value, offset, weight),
            Self::Linear | Self::Angle => value.leaves(offset, &mut AddScaled(weight)),
            Self::Rotation => {
                value.leaves(offset, &mut AddScaled(weight));
                let length = dot(value, value).sqrt();
                if length > 0.0 {
                    each_leaf(value, &mut Scale(1.0 / length));
                }
            }
        }
    }
}

/// Moves the interpolated fields of `value` by `fraction` of the way to `to`.
#[inline(always)]
pub(crate) fn blend<T: Record>(value: &mut T, to: &T, fraction: f32) {
    for_fields!(T, [value: &'a mut R, to: &'a R, fraction: f32], |member: F| {
        let (value, to) = ((member.get_mut)(value), (member.get)(to));
        // A field at rest keeps its exact bits.
        if !matches!(member.blend, Blend::None) && !value.same(to) {
            member.blend.blend(value, to, *fraction);
        }
    });
}

/// Replaces the interpolated fields of `value` with their offset from `from`.
#[inline(always)]
pub(crate) fn offset<T: Record>(value: &mut T, from: &T) {
    for_fields!(T, [value: &'a mut R, from: &'a R], |member: F| {
        member.blend.offset((member.get_mut)(value), (member.get)(from))
    });
}

/// Moves the interpolated fields of `value` by `weight` times what [`offset`] made.
#[inline(always)]
pub(crate) fn shift<T: Record>(value: &mut T, offset: &T, weight: f32) {
    for_fields!(T, [value: &'a mut R, offset: &'a R, weight: f32], |member: F| {
        member.blend.shift((member.get_mut)(value), (member.get)(offset), *weight)
    });
}

fn dot<F: Field>(a: &F, b: &F) -> f64 {
    struct Dot(f64);

    impl Leaves for Dot {
        fn float<R: Real>(&mut self, a: &mut R, b: R) {
            self.0 += a.widen() * b.widen();
        }
    }

    let mut dot = Dot(0.0);
    a.clone().leaves(b, &mut dot);
    dot.0
}

struct Subtract;

impl Leaves for Subtract {
    #[inline(always)]
    fn float<R: Real>(&mut self, value: &mut R, other: R) {
        // No finite way leads to or from NaN or infinity, so such a field jumps.
        let difference = *value - other;
        *value = if difference.is_finite() { difference } else { R::of(0.0) };
    }
}

struct AddScaled(f32);

impl Leaves for AddScaled {
    #[inline(always)]
    fn float<R: Real>(&mut self, value: &mut R, other: R) {
        *value = *value + other * R::of(self.0);
    }
}

struct Scale(f64);

impl Leaves for Scale {
    #[inline(always)]
    fn float<R: Real>(&mut self, value: &mut R, _: R) {
        *value = *value * R::narrow(self.0);
    }
}

/// Brings radians to within half a turn of zero.
struct Wrap;

impl Leaves for Wrap {
    #[inline(always)]
    fn float<R: Real>(&mut self, value: &mut R, _: R) {
        let radians = value.widen();
        if radians.abs() > TAU / 2.0 {
            *value = R::narrow(radians - TAU * (radians / TAU).round());
        }
    }
}
