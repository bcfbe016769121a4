//! Runs of up to 64 numbers of one width.
//!
//! The second half of a run is laid on top of the first, for as long as the sums fit a lane. That
//! takes the same shift for every number, which any vector unit has, and leaves few words to write.

use super::bits::{BitReader, BitWriter, WORD_BITS, ones};

/// Shorter runs gain nothing from a fold.
const MIN_FOLD: usize = 16;

/// How often a run is folded, and the length that is left. Its first `length << folds` numbers take
/// part.
#[inline(always)]
fn plan(count: usize, width: u32) -> (u32, usize) {
    let folds = if count < MIN_FOLD { 0 } else { u32::from(width <= 14) + u32::from(width <= 7) };
    (folds, count >> folds & !1)
}

/// Leaves `numbers` in disorder. Each fits in `width` bits.
#[inline]
pub(super) fn pack(out: &mut BitWriter<'_>, numbers: &mut [u32], width: u32) {
    if width == 0 {
        return;
    }
    let (folds, length) = plan(numbers.len(), width);
    let (numbers, rest) = numbers.split_at_mut(length << folds);
    for fold in 0..folds {
        let (low, high) =
            numbers[..length << (folds - fold)].split_at_mut(length << (folds - fold - 1));
        low.iter_mut().zip(high).for_each(|(low, high)| *low |= *high << (width << fold));
    }
    let (folded, bits) = (&numbers[..length], width << folds);
    if 2 * bits <= WORD_BITS {
        let pairs = folded.as_chunks().0.iter();
        out.put_all(pairs.map(|&[low, high]| u64::from(low) | u64::from(high) << bits), 2 * bits);
    } else {
        out.put_all(folded.iter().map(|&it| it.into()), bits);
    }
    rest.iter().for_each(|&it| out.put(it.into(), width));
}

/// `numbers` start as zeros.
#[inline]
pub(super) fn unpack(from: &mut BitReader<'_>, numbers: &mut [u32], width: u32) {
    if width == 0 {
        return;
    }
    let (folds, length) = plan(numbers.len(), width);
    let mut from = from.fork(numbers.len() * width as usize);
    let (numbers, rest) = numbers.split_at_mut(length << folds);
    let (folded, bits) = (&mut numbers[..length], width << folds);
    if 2 * bits <= WORD_BITS {
        for pair in folded.as_chunks_mut().0 {
            let word = from.take(2 * bits);
            *pair = [(word & ones(bits)) as u32, (word >> bits) as u32];
        }
    } else {
        folded.iter_mut().for_each(|it| *it = from.take(bits) as u32);
    }
    for fold in (0..folds).rev() {
        let (low, high) =
            numbers[..length << (folds - fold)].split_at_mut(length << (folds - fold - 1));
        for (low, high) in low.iter_mut().zip(high) {
            (*low, *high) = (*low & ones(width << fold) as u32, *low >> (width << fold));
        }
    }
    rest.iter_mut().for_each(|it| *it = from.take(width) as u32);
}
