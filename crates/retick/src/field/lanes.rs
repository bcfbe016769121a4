//! Tables of lanes, and the cursors that carry one value into or out of them.

use super::FieldMask;
use super::leaves::{Real, Step};

/// The most rows in a chunk of a column or a block on the wire.
pub(crate) const ROWS: usize = 64;

/// One bit for each row of a block.
pub(crate) type RowMask = u64;

/// The rows in `mask`, lowest first.
#[inline]
pub(crate) fn rows_of(mut mask: RowMask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let row = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(row)
    })
}

/// Whether fields with a `step` are rounded to it. Fields with `snap` always are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Precision {
    Rounded,
    Exact,
}

/// The lanes of up to [`ROWS`] rows, stored lane by lane so that loops over rows vectorise.
#[derive(Debug, Default)]
pub(crate) struct Table {
    /// Rows per lane: a multiple of [`Self::WIDTH_STEP`].
    width: usize,
    values: Vec<i32>,
}

impl Table {
    pub const WIDTH_STEP: usize = 8;

    pub fn width(&self) -> usize {
        self.width
    }

    #[inline]
    pub fn lane(&self, lane: usize) -> &[i32] {
        &self.values[lane * self.width..][..self.width]
    }

    #[inline]
    pub fn lane_mut(&mut self, lane: usize) -> &mut [i32] {
        &mut self.values[lane * self.width..][..self.width]
    }

    /// Becomes all zeros.
    pub fn reset(&mut self, lanes: usize, width: usize) {
        self.width = width;
        self.values.clear();
        self.values.resize(lanes * width, 0);
    }

    /// Becomes a copy of `source`, padded with zeros to `width` rows.
    pub fn copy_from(&mut self, source: &Self, lanes: usize, width: usize) {
        if width == source.width {
            self.width = width;
            self.values.clone_from(&source.values);
        } else {
            self.reset(lanes, width);
            for lane in 0..lanes {
                self.lane_mut(lane)[..source.width].copy_from_slice(source.lane(lane));
            }
        }
    }

    pub fn clear_row(&mut self, row: usize) {
        self.values.iter_mut().skip(row).step_by(self.width).for_each(|value| *value = 0);
    }

    /// The rows that differ from `other`, which has the same shape.
    pub fn differing_rows(&self, other: &Self) -> RowMask {
        let mut differences = [0; ROWS];
        let lanes = self.values.chunks_exact(self.width).zip(other.values.chunks_exact(self.width));
        for (ours, theirs) in lanes {
            for ((difference, ours), theirs) in differences.iter_mut().zip(ours).zip(theirs) {
                *difference |= ours ^ theirs;
            }
        }
        let rows = differences[..self.width].iter().enumerate();
        rows.fold(0, |mask, (row, &difference)| mask | RowMask::from(difference != 0) << row)
    }

    /// The component whose `fields` start at `lane`.
    #[inline]
    pub fn rows(&self, lane: usize, fields: FieldMask, precision: Precision) -> Rows<'_> {
        Rows { values: &self.values[lane * self.width..], stride: self.width, fields, precision }
    }

    #[inline]
    pub fn rows_mut(
        &mut self,
        lane: usize,
        fields: FieldMask,
        precision: Precision,
    ) -> RowsMut<'_> {
        RowsMut {
            values: &mut self.values[lane * self.width..],
            stride: self.width,
            fields,
            precision,
        }
    }
}

/// Room for one component of each row of a table.
pub(crate) struct RowsMut<'a> {
    values: &'a mut [i32],
    stride: usize,
    pub fields: FieldMask,
    pub precision: Precision,
}

impl RowsMut<'_> {
    #[inline]
    pub fn writer(&mut self, row: usize) -> Writer<'_> {
        Writer { at: row, stride: self.stride, ..Writer::new(self.values) }
    }
}

/// One component of each row of a table.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    values: &'a [i32],
    stride: usize,
    pub fields: FieldMask,
    pub precision: Precision,
}

impl<'a> Rows<'a> {
    /// The same rows, renumbered so that `row` is the first.
    pub fn starting_at(self, row: usize) -> Self {
        Self { values: self.values.get(row..).unwrap_or_default(), ..self }
    }

    #[inline]
    pub fn reader(&self, row: usize) -> Reader<'a> {
        Reader { at: row, stride: self.stride, ..Reader::new(self.values) }
    }
}

/// Puts a value into lanes.
pub struct Writer<'a> {
    values: &'a mut [i32],
    at: usize,
    stride: usize,
    /// What floats are rounded to.
    pub(crate) step: Option<Step>,
}

impl<'a> Writer<'a> {
    #[inline]
    pub(crate) fn new(values: &'a mut [i32]) -> Self {
        Self { values, at: 0, stride: 1, step: None }
    }

    /// Fills the next lane.
    #[inline(always)]
    pub fn lane(&mut self, value: i32) {
        self.values[self.at] = value;
        self.at += self.stride;
    }

    /// Fills the next `lanes` lanes with zero.
    #[inline]
    pub fn pad(&mut self, lanes: usize) {
        (0..lanes).for_each(|_| self.lane(0));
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

/// Takes a value out of lanes.
pub struct Reader<'a> {
    values: &'a [i32],
    at: usize,
    stride: usize,
    pub(crate) step: Option<Step>,
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn new(values: &'a [i32]) -> Self {
        Self { values, at: 0, stride: 1, step: None }
    }

    /// Takes the next lane.
    #[inline(always)]
    pub fn lane(&mut self) -> i32 {
        let value = self.values[self.at];
        self.at += self.stride;
        value
    }

    /// Passes over the next `lanes` lanes.
    #[inline(always)]
    pub fn skip(&mut self, lanes: usize) {
        self.at += lanes * self.stride;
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
