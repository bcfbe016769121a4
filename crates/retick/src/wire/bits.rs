//! Streams of bits, lowest first.

use super::{Dropped, require};
use crate::field::{RowMask, rows_of, word_at};
use crate::world::Entity;

/// The most bits in one `put` or `take`: with a partial byte they still fit a word.
pub(super) const WORD_BITS: u32 = 56;

/// Appends to a vector. Call [`Self::align`] last.
pub(super) struct BitWriter<'a> {
    bytes: &'a mut Vec<u8>,
    /// The bits of the unfinished last byte.
    pending: u64,
    pending_bits: u32,
}

impl<'a> BitWriter<'a> {
    #[inline]
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        Self { bytes, pending: 0, pending_bits: 0 }
    }

    /// The whole bytes in the vector.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn bit_len(&self) -> usize {
        8 * self.bytes.len() + self.pending_bits as usize
    }

    /// `value` fits in `bits` bits.
    #[inline(always)]
    pub fn put(&mut self, value: u64, bits: u32) {
        debug_assert!(bits <= WORD_BITS && value >> bits == 0);
        let (word, total) = (self.pending | value << self.pending_bits, self.pending_bits + bits);
        // Storing a whole word and giving some back is faster than a branch.
        let len = self.bytes.len();
        self.bytes.extend_from_slice(&word.to_le_bytes());
        self.bytes.truncate(len + (total / 8) as usize);
        (self.pending, self.pending_bits) = (word >> (total & !7), total & 7);
    }

    /// Puts up to 256 bytes. Their cursor stays in registers, which the vector's length would not.
    #[inline(always)]
    pub fn put_all(&mut self, values: impl Iterator<Item = u64>, bits: u32) {
        let (mut bytes, mut at) = ([0; 256 + 8], 0);
        let (mut pending, mut pending_bits) = (self.pending, self.pending_bits);
        for value in values {
            let (word, total) = (pending | value << pending_bits, pending_bits + bits);
            bytes[at % 256..][..8].copy_from_slice(&word.to_le_bytes());
            (at, pending, pending_bits) =
                (at + total as usize / 8, word >> (total & !7), total & 7);
        }
        self.bytes.extend_from_slice(&bytes[..at]);
        (self.pending, self.pending_bits) = (pending, pending_bits);
    }

    #[inline]
    pub fn flag(&mut self, value: bool) -> bool {
        self.put(value.into(), 1);
        value
    }

    /// Says whether there is a value. The caller writes it.
    pub fn presence<T>(&mut self, value: Option<T>) -> Option<T> {
        self.flag(value.is_some());
        value
    }

    /// The lowest `bits` bits of `value`, up to 64.
    #[inline]
    pub fn low(&mut self, value: u64, bits: u32) {
        let first = bits.min(32);
        self.put(value & ones(first), first);
        if bits > 32 {
            self.put(value >> 32 & ones(bits - 32), bits - 32);
        }
    }

    /// Elias gamma: one bit for 0, three for 1 and 2, five up to 6, and so on.
    #[inline]
    pub fn number(&mut self, value: u64) {
        let bits = (value + 1).ilog2();
        if 2 * bits < WORD_BITS {
            return self.put((((value + 1) & ones(bits)) << 1 | 1) << bits, 2 * bits + 1);
        }
        self.put(1 << bits, bits + 1);
        self.put((value + 1) & ones(bits), bits);
    }

    #[inline]
    pub fn signed(&mut self, value: i64) {
        self.number(zigzag(value));
    }

    /// Neighbouring ids cost a few bits.
    pub fn entity(&mut self, entity: Entity, previous: &mut Entity) {
        let step = entity.to_bits().wrapping_sub(previous.to_bits());
        let step = zigzag(step as i64);
        if self.flag(step < 1 << 31) {
            self.number(step);
        } else {
            self.low(entity.to_bits(), 64);
        }
        *previous = entity;
    }

    /// A subset of `all`: the whole, a list of the rows in it or not in it, or a bit for each row.
    pub fn rows(&mut self, rows: RowMask, all: RowMask) {
        if self.flag(rows == all) {
            return;
        }
        let inverted = (all & !rows).count_ones() < rows.count_ones();
        let (listed, row_bits) = (if inverted { all & !rows } else { rows }, row_bits(all));
        if self.flag(listed.count_ones() * row_bits + 2 < bit_length(all)) {
            self.flag(inverted);
            self.number(listed.count_ones().into());
            rows_of(listed).for_each(|row| self.put(row as u64, row_bits));
        } else {
            self.low(rows, bit_length(all));
        }
    }

    /// A length, and that many bytes from the next whole byte on.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        if !bytes.is_empty() {
            self.align();
            self.bytes.extend_from_slice(bytes);
        }
    }

    /// Fills the last byte with zeros.
    #[inline]
    pub fn align(&mut self) {
        self.put(0, (8 - self.pending_bits) & 7);
    }
}

/// Reads zeros past the end, so that callers check once, in [`Self::align`].
pub(crate) struct BitReader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> BitReader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub(super) fn bit_position(&self) -> usize {
        self.at
    }

    /// Passes over some bits, and returns a reader that starts with them.
    #[inline(always)]
    pub(super) fn fork(&mut self, bits: usize) -> Self {
        self.at += bits;
        Self { bytes: self.bytes, at: self.at - bits }
    }

    /// The next [`WORD_BITS`] bits or more.
    #[inline(always)]
    fn peek(&self) -> u64 {
        word_at(self.bytes, self.at / 8) >> (self.at % 8)
    }

    #[inline(always)]
    pub(super) fn take(&mut self, bits: u32) -> u64 {
        let value = self.peek() & ones(bits);
        self.at += bits as usize;
        value
    }

    #[inline]
    pub(super) fn flag(&mut self) -> bool {
        self.take(1) != 0
    }

    #[inline]
    pub(super) fn low(&mut self, bits: u32) -> u64 {
        let first = bits.min(32);
        self.take(first) | self.take(bits - first) << 32
    }

    /// How many zeros come before the next one.
    #[inline]
    pub(super) fn unary(&mut self) -> Result<u32, Dropped> {
        let zeros = self.peek().trailing_zeros();
        self.at += zeros as usize + 1;
        require(zeros < WORD_BITS, "a number is cut short or too long").map(|()| zeros)
    }

    #[inline]
    pub(super) fn number(&mut self) -> Result<u64, Dropped> {
        let bits = self.unary()?;
        Ok((1 << bits | self.take(bits)) - 1)
    }

    /// A number that may be at most `max`.
    #[inline]
    pub(super) fn count(&mut self, max: usize, problem: &'static str) -> Result<usize, Dropped> {
        let count = self.number()?;
        require(count <= max as u64, problem).map(|()| count as usize)
    }

    pub(super) fn signed(&mut self) -> Result<i64, Dropped> {
        self.number().map(unzigzag)
    }

    pub(super) fn entity(&mut self, previous: &mut Entity) -> Result<Entity, Dropped> {
        *previous = Entity::from_bits(match self.flag() {
            true => previous.to_bits().wrapping_add_signed(self.signed()?),
            false => self.low(64),
        });
        Ok(*previous)
    }

    pub(super) fn rows(&mut self, all: RowMask) -> Result<RowMask, Dropped> {
        if self.flag() {
            return Ok(all);
        }
        let rows = if self.flag() {
            let inverse = if self.flag() { all } else { 0 };
            let count = self.count(64, "too many rows")?;
            (0..count).fold(inverse, |rows, _| rows ^ 1 << self.take(row_bits(all)))
        } else {
            self.low(bit_length(all))
        };
        require(rows & !all == 0, "a row that does not exist").map(|()| rows)
    }

    pub(super) fn bytes(&mut self, max: usize) -> Result<&'a [u8], Dropped> {
        let len = self.count(max, "a run of bytes is too long")?;
        if len == 0 {
            return Ok(&[]);
        }
        self.align()?;
        let bytes =
            self.bytes[self.at / 8..].get(..len).ok_or(Dropped::Malformed("it is cut short"));
        self.at += 8 * len;
        bytes
    }

    /// Moves to the next whole byte, and checks that the bytes did not run out.
    pub(super) fn align(&mut self) -> Result<(), Dropped> {
        self.at = self.at.next_multiple_of(8);
        require(self.at / 8 <= self.bytes.len(), "it is cut short")
    }

    /// Checks that exactly all bytes were read.
    pub(super) fn finish(mut self) -> Result<(), Dropped> {
        self.align()?;
        require(self.at / 8 == self.bytes.len(), "bytes follow its end")
    }
}

/// A mask of the lowest `bits` bits, up to 63.
#[inline(always)]
pub(super) fn ones(bits: u32) -> u64 {
    (1 << bits) - 1
}

#[inline(always)]
pub(super) fn bit_length(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// The bits that name any row of `all`.
fn row_bits(all: RowMask) -> u32 {
    bit_length(bit_length(all).saturating_sub(1).into())
}

fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
