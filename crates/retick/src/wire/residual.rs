//! One lane of a segment: up to 64 values, sent as their distance from a guess.
//!
//! ```text
//! 0                          every value equals the plain guess
//! 1 guess:1 width:5 values   each residual in `width` bits
//! 1 guess:1 SPLIT low:5 high:5 outliers outlier-values values
//! 1 guess:1 values           in a short lane: each one's own length, and its bits
//! ```
//!
//! The split form keeps one teleport, or one changed row, from widening all the others. A short lane
//! cannot pay for that form, and has the time for one value after another.

use super::bits::{BitReader, BitWriter, bit_length, ones};
use super::packing::{pack, unpack};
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

/// Which guess is better is judged by this many rows.
const SAMPLE: usize = 16;

/// Stores the residuals of the first values, in loops that vectorise.
#[inline(always)]
fn fill(out: &mut [u32], values: &[i32], guess: Guess<'_>, clever: bool) {
    let lane = out.iter_mut().zip(values);
    match (guess, clever) {
        (Guess::Fresh, false) => lane.for_each(|(out, &value)| *out = residual(value, 0)),
        (Guess::Fresh, true) => lane
            .zip([0].iter().chain(values))
            .for_each(|((out, &value), &before)| *out = residual(value, before)),
        (Guess::Base(base), _) | (Guess::Slope { base, .. }, false) => {
            lane.zip(base).for_each(|((out, &value), &base)| *out = residual(value, base))
        }
        (Guess::Slope { base, older, reach }, true) => {
            for ((out, &value), (&base, &older)) in lane.zip(base.iter().zip(older)) {
                *out = residual(value, extend(base, older, reach));
            }
        }
    }
}

/// Roughly the sum of the bits of each.
#[inline(always)]
fn total_bits(residuals: &[u32; SAMPLE]) -> u32 {
    // The exponent of a float counts bits on every processor's vector unit.
    let exponent = |it: &u32| ((it & i32::MAX as u32) as i32 as f32 + 0.5).to_bits() >> 23;
    residuals.iter().map(exponent).sum::<u32>() - 126 * SAMPLE as u32
}

#[inline]
pub(super) fn write(out: &mut BitWriter<'_>, values: &[i32], guess: Guess<'_>) {
    let differs = match guess {
        Guess::Fresh => values.iter().any(|&value| value != 0),
        // The first row mostly settles it, without a call.
        Guess::Base(base) | Guess::Slope { base, .. } => {
            values.first() != base.first() || values != base
        }
    };
    if !out.flag(differs) {
        return;
    }
    let mut samples = [[0; SAMPLE]; 2];
    fill(&mut samples[0], values, guess, false);
    fill(&mut samples[1], values, guess, true);
    let totals = [total_bits(&samples[0]), total_bits(&samples[1])];
    let clever = out.flag(totals[1] < totals[0]);
    if values.len() <= SHORT_LANE {
        return write_short(out, &samples[usize::from(clever)][..values.len()], guess);
    }
    let residuals = &mut [0; ROWS][..values.len()];
    fill(residuals, values, guess, clever);
    let width = bit_length(residuals.iter().fold(0, |any, it| any | it).into());
    let (sampled, total) = (values.len().min(SAMPLE) as u32, totals[usize::from(clever)]);
    // Evenly spread residuals average two bits below the widest, and a split cannot gain.
    let skewed = 4 * width * sampled > 4 * total + 13 * sampled || total < sampled / 4;
    match skewed.then(|| best_split(residuals, width)).flatten() {
        Some(low) => write_split(out, residuals, low, width),
        None => {
            let code = width.min(FULL);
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

/// Replaces `values` with a lane whose first bit was set. They start as the plain guess, or zero for fresh rows.
#[inline]
pub(super) fn read(
    from: &mut BitReader<'_>,
    values: &mut [i32],
    guess: Guess<'_>,
) -> Result<(), Dropped> {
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
    let outliers = from.rows(first_rows(residuals.len()))?;
    let mut tops = from.fork((outliers.count_ones() * high) as usize);
    unpack(from, residuals, low);
    rows_of(outliers).for_each(|row| residuals[row] |= (tops.take(high) << low) as u32);
    Ok(())
}

/// The mask of rows 0 to `count - 1`.
pub(super) fn first_rows(count: usize) -> RowMask {
    RowMask::MAX.checked_shr((ROWS - count) as u32).unwrap_or(0)
}
