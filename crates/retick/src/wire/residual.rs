//! One lane of a segment: up to 64 values, sent as their distance from a guess.
//!
//! ```text
//! 0                          every value equals the plain guess
//! 1 guess:1 width:5 values   each residual in `width` bits
//! 1 guess:1 SPLIT low:5 high:5 outliers values outlier-values
//! 1 guess:1 width:5 spread:1 values     in a short lane: each one's own length, and its bits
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

const REACH_BITS: u32 = 4;
pub(super) const REACH_ONE: u64 = 1 << REACH_BITS;

/// Width codes. Those below `FULL` are the width itself.
const FULL: u32 = 30;
const SPLIT: u32 = 31;

const SHORT_LANE: std::ops::RangeInclusive<usize> = 3..=10;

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
    match out.flag(clever_size.total < plain_size.total) {
        true => write_residuals(out, clever, clever_size),
        false => write_residuals(out, plain, plain_size),
    }
}

#[inline]
fn write_residuals(out: &mut BitWriter<'_>, residuals: &mut [u32], size: Size) {
    if SHORT_LANE.contains(&residuals.len()) {
        return write_short(out, residuals, size.width);
    }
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

/// A value's length is sent as how far it falls short of `width`: the low `spread` bits of that
/// as they are, and the rest in unary. Its top bit goes without saying.
fn write_short(out: &mut BitWriter<'_>, residuals: &[u32], width: u32) {
    let width = width.max(1);
    let shortfall = |residual: &u32| width - bit_length((*residual).into());
    let cost =
        |spread: u32| residuals.iter().map(|it| (shortfall(it) >> spread) + spread).sum::<u32>();
    let spread = if cost(1) <= cost(2) { 1 } else { 2 };
    out.put(((width - 1) | (spread - 1) << 5).into(), 6);
    for residual in residuals {
        let (short, unary) = (shortfall(residual), shortfall(residual) >> spread);
        out.put((1 | (u64::from(short) & ones(spread)) << 1) << unary, unary + 1 + spread);
        let bits = (width - short).saturating_sub(1);
        out.put(u64::from(*residual) & ones(bits), bits);
    }
}

fn read_short(from: &mut BitReader<'_>, residuals: &mut [u32]) -> Result<(), Dropped> {
    let (width, spread) = (from.take(5) as u32 + 1, from.take(1) as u32 + 1);
    for residual in residuals {
        let unary = (0..=width).find(|_| from.flag()).unwrap_or(width + 1);
        let short = unary << spread | from.take(spread) as u32;
        require(short <= width, "a residual has a negative length")?;
        if let Some(bits) = (width - short).checked_sub(1) {
            *residual = 1 << bits | from.take(bits) as u32;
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
    match (!SHORT_LANE.contains(&residuals.len())).then(|| from.take(5) as u32) {
        None => read_short(from, residuals)?,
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
