//! One lane of a segment: up to 64 values, sent as their distance from a guess.
//!
//! ```text
//! 0                          every value equals the plain guess
//! 1 guess:1 width:5 values   each residual in `width` bits
//! 1 guess:1 SPLIT low:5 high:5 outliers values outlier-values
//! 1 guess:1 values           in a short lane: each one's own length, and its bits
//! ```
//!
//! The split form keeps one teleport, or one changed row, from widening all the others. A short lane
//! cannot pay for that form, and has the time for one value after another.

use super::bits::{BitReader, BitWriter, WORD_BITS, bit_length, ones};
use super::{Dropped, require};
use crate::field::{ROWS, RowMask, mask_of, rows_of};

/// What a lane's values are expected to be. Each kind has a plain guess and a cleverer one, and the
/// encoder takes whichever is cheaper.
#[derive(Clone, Copy)]
pub(super) enum Guess<'a> {
    /// Rows that the receiver has not seen: zero, or the row before.
    Fresh,
    /// The acknowledged values.
    Base(&'a [i32]),
    /// The acknowledged values, or the line through them and older ones. `reach` is the ticks since
    /// the base over the ticks between the two, times [`REACH_ONE`].
    Slope { base: &'a [i32], older: &'a [i32], reach: i32 },
}

impl<'a> Guess<'a> {
    fn with_base(self, base: &'a [i32]) -> Self {
        match self {
            Self::Slope { older, reach, .. } => Self::Slope { base, older, reach },
            other => other,
        }
    }

    /// About how many bits a row's residual has: as many as its last step, or else as the residual
    /// `before` it.
    #[inline]
    fn length(self, row: usize, before: u32) -> u32 {
        match self {
            Self::Slope { base, older, .. } if base[row] != older[row] => {
                bit_length(residual(base[row], older[row]).into())
            }
            _ => before,
        }
    }
}

const REACH_BITS: u32 = 4;
pub(super) const REACH_ONE: u64 = 1 << REACH_BITS;

/// Width codes. Those below `FULL` are the width itself.
const FULL: u32 = 30;
const SPLIT: u32 = 31;

/// The most rows in a short lane.
const SHORT_LANE: usize = 10;

#[inline(always)]
fn extend(base: i32, older: i32, reach: i32) -> i32 {
    let step = base.wrapping_sub(older).wrapping_mul(reach).wrapping_add(1 << (REACH_BITS - 1));
    base.wrapping_add(step >> REACH_BITS)
}

#[inline(always)]
fn residual(value: i32, guess: i32) -> u32 {
    let error = value.wrapping_sub(guess);
    (error << 1 ^ error >> 31) as u32
}

#[inline(always)]
fn restore(residual: u32, guess: i32) -> i32 {
    guess.wrapping_add((residual >> 1) as i32 ^ -((residual & 1) as i32))
}

/// How large some residuals are.
#[derive(Clone, Copy)]
struct Size {
    /// The bits of the largest.
    width: u32,
    /// Roughly the sum of the bits of each.
    total: u32,
}

/// Stores and measures residuals, in a loop that vectorises.
#[inline(always)]
fn fill(out: &mut [u32], residuals: impl Iterator<Item = u32>) -> Size {
    let (mut any, mut exponents) = (0, 0);
    for (out, residual) in out.iter_mut().zip(residuals) {
        *out = residual;
        any |= residual;
        // The exponent of a float counts bits on every processor's vector unit.
        exponents += ((residual & i32::MAX as u32) as i32 as f32 + 0.5).to_bits() >> 23;
    }
    Size { width: bit_length(any.into()), total: exponents - 126 * out.len() as u32 }
}

#[inline]
pub(super) fn write(out: &mut BitWriter<'_>, values: &[i32], guess: Guess<'_>) {
    let (mut plain, mut clever) = ([0; ROWS], [0; ROWS]);
    let (plain, clever) = (&mut plain[..values.len()], &mut clever[..values.len()]);
    let plain_size = match guess {
        Guess::Fresh => fill(plain, values.iter().map(|&value| residual(value, 0))),
        Guess::Base(base) | Guess::Slope { base, .. } => {
            fill(plain, values.iter().zip(base).map(|(&value, &base)| residual(value, base)))
        }
    };
    if !out.flag(plain_size.width != 0) {
        return;
    }
    let clever_size = match guess {
        Guess::Base(_) => plain_size,
        Guess::Fresh => {
            let before = [0].iter().chain(values);
            fill(clever, values.iter().zip(before).map(|(&value, &before)| residual(value, before)))
        }
        Guess::Slope { base, older, reach } => {
            let guesses = base.iter().zip(older).map(|(&base, &older)| extend(base, older, reach));
            fill(clever, values.iter().zip(guesses).map(|(&value, guess)| residual(value, guess)))
        }
    };
    let (residuals, size) = match out.flag(clever_size.total < plain_size.total) {
        true => (clever, clever_size),
        false => (plain, plain_size),
    };
    match values.len() <= SHORT_LANE {
        true => write_short(out, residuals, guess),
        false => write_long(out, residuals, size),
    }
}

#[inline]
fn write_long(out: &mut BitWriter<'_>, residuals: &mut [u32], size: Size) {
    let count = residuals.len() as u32;
    // Evenly spread residuals average two bits below the widest, and a split cannot gain.
    let skewed = size.width * count > size.total + 3 * count + 16 || size.total < count / 4;
    match skewed.then(|| best_split(residuals, size.width)).flatten() {
        Some(low) => write_split(out, residuals, low, size.width),
        None => {
            let code = size.width.min(FULL);
            out.put(code.into(), 5);
            pack(out, residuals, width_of(code));
        }
    }
}

/// What the first residual of a short lane is taken to follow.
const FIRST_LENGTH: u32 = 10;

/// A value's length is sent as its distance from the expected one: the low two bits of that as they
/// are, and the rest in unary. Its top bit goes without saying.
fn write_short(out: &mut BitWriter<'_>, residuals: &[u32], guess: Guess<'_>) {
    let mut length = FIRST_LENGTH;
    for (row, &value) in residuals.iter().enumerate() {
        let expected = guess.length(row, length);
        length = bit_length(value.into());
        let (miss, bits) = (residual(length as i32, expected as i32), length.saturating_sub(1));
        let word = (u64::from(value) & ones(bits)) << 3 | u64::from(miss & 3) << 1 | 1;
        out.put(word << (miss / 4), miss / 4 + 3 + bits);
    }
}

fn read_short(
    from: &mut BitReader<'_>,
    residuals: &mut [u32],
    guess: Guess<'_>,
) -> Result<(), Dropped> {
    let mut length = FIRST_LENGTH;
    for (row, value) in residuals.iter_mut().enumerate() {
        let miss = from.unary()? << 2 | from.take(2) as u32;
        length = restore(miss, guess.length(row, length) as i32) as u32;
        require(length <= 32, "a residual is too wide")?;
        if let Some(bits) = length.checked_sub(1) {
            *value = 1 << bits | from.take(bits) as u32;
        }
    }
    Ok(())
}

fn width_of(code: u32) -> u32 {
    if code == FULL { 32 } else { code }
}

/// The width to cut residuals at, if a split is cheaper than one width for all.
fn best_split(residuals: &[u32], width: u32) -> Option<u32> {
    let count = residuals.len() as u32;
    let cost = |low: u32| {
        let outliers =
            residuals.iter().map(|residual| u32::from(residual >> low != 0)).sum::<u32>();
        (16 + count * low + outliers * (width - low) + count.min(6 * outliers), low, outliers)
    };
    // Most skewed lanes belong to a field that rarely changes.
    let sparse = cost(0);
    let (bits, low, _) = match sparse.2 <= count / 4 {
        true => sparse,
        false => (1..width).step_by(2).map(cost).fold(sparse, Ord::min),
    };
    (bits < count * width).then_some(low)
}

fn write_split(out: &mut BitWriter<'_>, residuals: &mut [u32], low: u32, width: u32) {
    let mut outliers = [false; ROWS];
    outliers.iter_mut().zip(&*residuals).for_each(|(is, residual)| *is = residual >> low != 0);
    let outliers = mask_of(&outliers);
    out.put((SPLIT | low << 5 | (width - low - 1) << 10).into(), 15);
    out.rows(outliers, first_rows(residuals.len()));
    for row in rows_of(outliers) {
        out.put((residuals[row] >> low).into(), width - low);
        residuals[row] &= ones(low) as u32;
    }
    pack(out, residuals, low);
}

/// Replaces `values` with the lane. They start as the plain guess, or zero for fresh rows.
#[inline]
pub(super) fn read(
    from: &mut BitReader<'_>,
    values: &mut [i32],
    guess: Guess<'_>,
) -> Result<(), Dropped> {
    if !from.flag() {
        return Ok(());
    }
    let clever = from.flag();
    let mut residuals = [0; ROWS];
    let residuals = &mut residuals[..values.len()];
    match (residuals.len() > SHORT_LANE).then(|| from.take(5) as u32) {
        None => read_short(from, residuals, guess.with_base(values))?,
        Some(SPLIT) => read_split(from, residuals)?,
        Some(code) => unpack(from, residuals, width_of(code)),
    }
    let lane = values.iter_mut().zip(&*residuals);
    match guess {
        _ if !clever => lane.for_each(|(value, &residual)| *value = restore(residual, *value)),
        Guess::Fresh => {
            let mut before = 0;
            for (value, &residual) in lane {
                before = restore(residual, before);
                *value = before;
            }
        }
        Guess::Slope { older, reach, .. } => {
            for ((value, &residual), &older) in lane.zip(older) {
                *value = restore(residual, extend(*value, older, reach));
            }
        }
        Guess::Base(_) => return Err(Dropped::Malformed("a slope without an older baseline")),
    }
    Ok(())
}

fn read_split(from: &mut BitReader<'_>, residuals: &mut [u32]) -> Result<(), Dropped> {
    let (low, high) = (from.take(5) as u32, from.take(5) as u32 + 1);
    require(low + high <= 32, "a residual is too wide")?;
    for row in rows_of(from.rows(first_rows(residuals.len()))?) {
        residuals[row] = (from.take(high) << low) as u32;
    }
    unpack(from, residuals, low);
    Ok(())
}

/// The mask of rows 0 to `count - 1`.
pub(super) fn first_rows(count: usize) -> RowMask {
    RowMask::MAX.checked_shr((ROWS - count) as u32).unwrap_or(0)
}

#[inline]
fn pack(out: &mut BitWriter<'_>, residuals: &[u32], width: u32) {
    #[inline(always)]
    fn groups<const N: usize>(out: &mut BitWriter<'_>, residuals: &[u32], width: u32) {
        let (groups, rest) = residuals.as_chunks::<N>();
        for group in groups {
            let word = (0..N).fold(0, |word, k| word | u64::from(group[k]) << (k as u32 * width));
            out.put(word, N as u32 * width);
        }
        rest.iter().for_each(|&residual| out.put(residual.into(), width));
    }

    match WORD_BITS.checked_div(width) {
        None => {}
        Some(4..) => groups::<4>(out, residuals, width),
        Some(2..) => groups::<2>(out, residuals, width),
        Some(_) => groups::<1>(out, residuals, width),
    }
}

/// Adds its bits to those already in `residuals`.
#[inline]
fn unpack(from: &mut BitReader<'_>, residuals: &mut [u32], width: u32) {
    #[inline(always)]
    fn groups<const N: usize>(from: &mut BitReader<'_>, residuals: &mut [u32], width: u32) {
        let (groups, rest) = residuals.as_chunks_mut::<N>();
        for group in groups {
            let mut word = from.take(N as u32 * width);
            for residual in group {
                *residual |= (word & ones(width)) as u32;
                word >>= width;
            }
        }
        rest.iter_mut().for_each(|residual| *residual |= from.take(width) as u32);
    }

    match WORD_BITS.checked_div(width) {
        None => {}
        Some(4..) => groups::<4>(from, residuals, width),
        Some(2..) => groups::<2>(from, residuals, width),
        Some(_) => groups::<1>(from, residuals, width),
    }
}
