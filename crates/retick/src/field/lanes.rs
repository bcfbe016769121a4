//! The cursors that carry one value into or out of its lanes and blobs.

use super::leaves::{Real, Step};
use crate::limits::MAX_COLLECTION_BYTES;
use triomphe::Arc;

/// The bytes of a field whose size varies. `None` is no bytes.
pub(crate) type Blob = Option<Arc<[u8]>>;

/// What a type is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The 32-bit numbers that it is sent as.
    pub lanes: usize,
    /// The runs of bytes that it is sent as.
    pub blobs: usize,
    /// The floats in it, counting one element of a collection.
    pub floats: usize,
    /// Whether two values can have different leaves, as an option, an enum or a list can.
    pub varies: bool,
    /// Whether anything in it has a rollback hook.
    pub hooked: bool,
    /// Whether it can name an entity.
    pub refers: bool,
}

impl Shape {
    /// Nothing.
    pub const EMPTY: Self =
        Self { lanes: 0, blobs: 0, floats: 0, varies: false, hooked: false, refers: false };
    /// The tag of an enum.
    pub const TAG: Self = Self { lanes: 1, varies: true, ..Self::EMPTY };

    /// One after the other.
    pub const fn and(self, other: Self) -> Self {
        Self {
            lanes: self.lanes + other.lanes,
            blobs: self.blobs + other.blobs,
            floats: self.floats + other.floats,
            varies: self.varies || other.varies,
            hooked: self.hooked || other.hooked,
            refers: self.refers || other.refers,
        }
    }

    pub(crate) const fn lanes(lanes: usize) -> Self {
        Self { lanes, ..Self::EMPTY }
    }

    pub(crate) const fn times(self, n: usize) -> Self {
        Self { lanes: self.lanes * n, blobs: self.blobs * n, floats: self.floats * n, ..self }
    }

    /// Any number of these, in a blob.
    pub(crate) const fn collection(self) -> Self {
        Self { lanes: 0, blobs: 1, varies: true, ..self }
    }
}

enum BlobSink<'a> {
    /// Copied only if a blob really changes, so that frames can share them.
    Table(&'a mut Option<Arc<Vec<Blob>>>, usize),
    /// End to end, each after its length.
    Flat(&'a mut Vec<u8>),
    None,
}

enum BlobSource<'a> {
    Table(&'a [Blob], usize),
    Flat(&'a [u8]),
}

/// Puts a value into lanes and blobs.
pub struct Writer<'a> {
    values: &'a mut [i32],
    at: usize,
    stride: usize,
    blobs: BlobSink<'a>,
    /// What floats are rounded to.
    pub(crate) step: Option<Step>,
    /// Set by a blob that is too large, and is left empty.
    pub(crate) overflowed: bool,
    /// Not zero once a lane or a blob has been given another value than it had.
    pub(crate) difference: i32,
}

impl<'a> Writer<'a> {
    /// For a value without blobs.
    #[inline]
    pub(crate) fn new(values: &'a mut [i32]) -> Self {
        let blobs = BlobSink::None;
        Self { values, at: 0, stride: 1, blobs, step: None, overflowed: false, difference: 0 }
    }

    #[inline(always)]
    pub(super) fn in_table(
        lanes: (&'a mut [i32], usize),
        blobs: (&'a mut Option<Arc<Vec<Blob>>>, usize),
        stride: usize,
    ) -> Self {
        Self { at: lanes.1, stride, blobs: BlobSink::Table(blobs.0, blobs.1), ..Self::new(lanes.0) }
    }

    /// Fills the next lane.
    #[inline(always)]
    pub fn lane(&mut self, value: i32) {
        self.difference |= value ^ std::mem::replace(&mut self.values[self.at], value);
        self.at += self.stride;
    }

    pub(super) fn blob(&mut self, bytes: &[u8]) {
        self.overflowed |= bytes.len() > MAX_COLLECTION_BYTES;
        match &mut self.blobs {
            BlobSink::Table(Some(blobs), at) => {
                let bytes = Some(bytes).filter(|it| (1..=MAX_COLLECTION_BYTES).contains(&it.len()));
                if blobs[*at].as_deref() != bytes {
                    Arc::make_mut(blobs)[*at] = bytes.map(Arc::from);
                    self.difference = 1;
                }
                *at += self.stride;
            }
            BlobSink::Flat(out) => {
                put_varint(out, bytes.len() as u32);
                out.extend_from_slice(bytes);
            }
            BlobSink::Table(None, _) | BlobSink::None => {}
        }
    }

    /// Fills the room for a value of this shape with nothing.
    #[inline]
    pub fn pad(&mut self, shape: Shape) {
        (0..shape.lanes).for_each(|_| self.lane(0));
        (0..shape.blobs).for_each(|_| self.blob(&[]));
    }

    /// Leaves a value of this shape in a table as it is.
    #[inline(always)]
    pub(super) fn skip(&mut self, shape: Shape) {
        self.at += shape.lanes * self.stride;
        if let BlobSink::Table(_, at) = &mut self.blobs {
            *at += shape.blobs * self.stride;
        }
    }

    /// Small numbers of either sign leave the second lane zero.
    #[inline(always)]
    pub(super) fn wide(&mut self, value: i64) {
        let low = value as i32;
        self.lane(low);
        self.lane((value.wrapping_sub(low.into()) >> 32) as i32);
    }

    #[inline(always)]
    pub(super) fn float<R: Real>(&self, value: R) -> i64 {
        match self.step {
            Some(step) => step.count(value),
            None => value.to_ordered_bits(),
        }
    }
}

/// Takes a value out of lanes and blobs.
pub struct Reader<'a> {
    values: &'a [i32],
    at: usize,
    stride: usize,
    blobs: BlobSource<'a>,
    pub(crate) step: Option<Step>,
}

impl<'a> Reader<'a> {
    /// For a value without blobs.
    #[inline]
    pub(crate) fn new(values: &'a [i32]) -> Self {
        Self { values, at: 0, stride: 1, blobs: BlobSource::Flat(&[]), step: None }
    }

    #[inline(always)]
    pub(super) fn in_table(
        values: &'a [i32],
        blobs: &'a [Blob],
        row: usize,
        stride: usize,
    ) -> Self {
        Self { values, at: row, stride, blobs: BlobSource::Table(blobs, row), step: None }
    }

    /// Takes the next lane.
    #[inline(always)]
    pub fn lane(&mut self) -> i32 {
        let value = self.values[self.at];
        self.at += self.stride;
        value
    }

    #[inline]
    pub(super) fn blob(&mut self) -> &'a [u8] {
        match &mut self.blobs {
            BlobSource::Table(blobs, at) => {
                *at += self.stride;
                blobs[*at - self.stride].as_deref().unwrap_or_default()
            }
            BlobSource::Flat(bytes) => {
                let len = take_varint(bytes) as usize;
                bytes.split_off(..len.min(bytes.len())).unwrap_or_default()
            }
        }
    }

    /// Passes over a value of this shape.
    #[inline(always)]
    pub fn skip(&mut self, shape: Shape) {
        self.at += shape.lanes * self.stride;
        (0..shape.blobs).for_each(|_| _ = self.blob());
    }

    #[inline(always)]
    pub(super) fn wide(&mut self) -> i64 {
        i64::from(self.lane()).wrapping_add(i64::from(self.lane()) << 32)
    }

    #[inline(always)]
    pub(super) fn float<R: Real>(&self, number: i64) -> R {
        match self.step {
            Some(step) => step.value(number),
            None => R::from_ordered_bits(number),
        }
    }
}

/// Turns values of one shape into bytes and back: each lane as a varint, then the blobs. A value
/// takes at least one byte, so a short blob cannot stand for a long list.
pub(crate) struct Flat {
    lanes: Vec<i32>,
    blobs: Vec<u8>,
    step: Option<Step>,
}

impl Flat {
    #[inline(always)]
    pub fn new(shape: Shape, step: Option<Step>) -> Self {
        Self {
            lanes: vec![0; shape.lanes.max(usize::from(shape.blobs == 0))],
            blobs: Vec::new(),
            step,
        }
    }

    #[inline(always)]
    pub fn write(&mut self, out: &mut Vec<u8>, write: impl FnOnce(&mut Writer<'_>)) {
        let blobs = BlobSink::Flat(&mut self.blobs);
        write(&mut Writer { blobs, step: self.step, ..Writer::new(&mut self.lanes) });
        self.lanes.iter().for_each(|lane| put_varint(out, (lane << 1 ^ lane >> 31) as u32));
        if !self.blobs.is_empty() {
            out.append(&mut self.blobs);
        }
    }

    /// Reads zeros past the end.
    #[inline(always)]
    pub fn read<T>(&mut self, bytes: &mut &[u8], read: impl FnOnce(&mut Reader<'_>) -> T) -> T {
        for lane in &mut self.lanes {
            let zigzag = take_varint(bytes);
            *lane = (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32);
        }
        let mut from =
            Reader { blobs: BlobSource::Flat(bytes), step: self.step, ..Reader::new(&self.lanes) };
        let value = read(&mut from);
        if let BlobSource::Flat(rest) = from.blobs {
            *bytes = &bytes[bytes.len() - rest.len()..];
        }
        value
    }
}

/// A whole record as a recording keeps it: its lanes, and its blobs end to end.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Packed {
    pub lanes: Vec<i32>,
    #[serde(with = "serde_bytes")]
    pub blobs: Vec<u8>,
}

/// A field, and all that lies before it in a [`Packed`].
pub(crate) type Place = (super::FieldMask, Shape);

impl Packed {
    pub fn new(lanes: usize) -> Self {
        Self { lanes: vec![0; lanes], blobs: Vec::new() }
    }

    pub(super) fn writer(&mut self) -> Writer<'_> {
        self.blobs.clear();
        Writer { blobs: BlobSink::Flat(&mut self.blobs), ..Writer::new(&mut self.lanes) }
    }

    pub(super) fn reader(&self, before: Shape) -> Reader<'_> {
        let blobs = BlobSource::Flat(&self.blobs);
        let mut from = Reader { blobs, ..Reader::new(&self.lanes) };
        from.skip(Shape { blobs: before.blobs.min(self.blobs.len()), ..before });
        from
    }
}

/// Eight bytes, lowest first, with zeros past the end.
#[inline(always)]
pub(crate) fn word_at(bytes: &[u8], at: usize) -> u64 {
    #[cold]
    fn last(bytes: &[u8], at: usize) -> u64 {
        bytes.iter().skip(at).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    match bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        Some(word) => u64::from_le_bytes(*word),
        None => last(bytes, at),
    }
}

/// The top bit of each of five bytes.
const CONTINUES: u64 = 0x80_8080_8080;

/// Seven bits a byte. Lengths in a list vary at random, so neither direction branches on them.
#[inline(always)]
fn put_varint(out: &mut Vec<u8>, value: u32) {
    let (len, more) = (out.len(), (value | 1).ilog2() / 7);
    let spread =
        (0..5).fold(0, |word, byte| word | u64::from(value >> (7 * byte) & 0x7f) << (8 * byte));
    out.extend_from_slice(&(spread | CONTINUES & ((1 << (8 * more)) - 1)).to_le_bytes());
    out.truncate(len + more as usize + 1);
}

#[inline(always)]
fn take_varint(bytes: &mut &[u8]) -> u32 {
    let word = word_at(bytes, 0);
    let len = (!word & CONTINUES | 1 << 39).trailing_zeros() / 8 + 1;
    *bytes = bytes.get(len as usize..).unwrap_or_default();
    let word = word & ((1 << (8 * len)) - 1);
    (0..5).fold(0, |value, byte| value | ((word >> (8 * byte)) as u32 & 0x7f) << (7 * byte))
}
