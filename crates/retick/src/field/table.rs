//! The lanes and blobs of many rows.

use super::{Blob, FieldMask, Reader, Shape, Writer};
use std::hash::{Hash, Hasher};
use std::ops::Range;
use triomphe::Arc;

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

/// Those of `rows` that pass `test`.
#[inline]
pub(crate) fn rows_where(rows: RowMask, mut test: impl FnMut(usize) -> bool) -> RowMask {
    rows_of(rows).fold(0, |passed, row| passed | RowMask::from(test(row)) << row)
}

/// The rows that are set. A multiplication packs eight at a time, which is quicker than shifting.
#[inline(always)]
pub(crate) fn mask_of(rows: &[bool; ROWS]) -> RowMask {
    let pack = |eight: &[bool; 8]| {
        (u64::from_le_bytes(eight.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    RowMask::from_le_bytes(std::array::from_fn(|at| pack(&rows.as_chunks().0[at])))
}

/// Whether fields with a `step` are rounded to it. Fields with `snap` always are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Precision {
    Rounded,
    Exact,
}

/// Up to [`ROWS`] rows, stored lane by lane so that loops over rows vectorise.
#[derive(Debug, Default)]
pub(crate) struct Table {
    /// Rows per lane: a multiple of [`Self::WIDTH_STEP`].
    width: usize,
    values: Vec<i32>,
    /// Laid out like `values`, and shared by the frames in which none changes.
    blobs: Option<Arc<Vec<Blob>>>,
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

    /// Starts to load every cache line, so that a loop across the lanes does not wait for each in turn.
    #[inline]
    pub fn warm(&self) {
        std::hint::black_box(
            self.values.as_chunks::<16>().0.iter().fold(0, |any, line| any | line[0]),
        );
    }

    pub fn has_same_lanes(&self, other: &Self, Range { start, end }: Range<usize>) -> bool {
        let [ours, theirs] =
            [self, other].map(|it| it.values.get(start * it.width..end * it.width));
        ours == theirs
    }

    fn all_blobs(&self) -> &[Blob] {
        self.blobs.as_ref().map_or(&[], |blobs| blobs)
    }

    pub fn blobs(&self, lane: usize) -> &[Blob] {
        &self.all_blobs()[lane * self.width..][..self.width]
    }

    pub fn blobs_mut(&mut self, lane: usize) -> &mut [Blob] {
        &mut Arc::make_mut(self.blobs.get_or_insert_default())[lane * self.width..][..self.width]
    }

    /// The rows in which any blob is not the very one that `other` has.
    pub fn rows_with_other_blobs(&self, other: &Self) -> RowMask {
        let (ours, theirs) = (self.all_blobs(), other.all_blobs());
        if self.width != other.width || ours.len() != theirs.len() {
            return if ours.is_empty() { 0 } else { RowMask::MAX };
        } else if ours.is_empty() || std::ptr::eq(ours, theirs) {
            return 0;
        }
        let pairs = ours.iter().zip(theirs).enumerate();
        pairs.fold(0, |rows, (at, (a, b))| {
            rows | RowMask::from(!is_same_blob(a, b)) << (at % self.width)
        })
    }

    /// Becomes a table of the blobs of `source` alone.
    pub fn share_blobs(&mut self, source: &Self) {
        self.width = source.width;
        self.blobs.clone_from(&source.blobs);
    }

    /// Becomes all zeros.
    pub fn reset(&mut self, shape: Shape, width: usize) {
        self.width = width;
        self.values.clear();
        self.values.resize(shape.lanes * width, 0);
        self.blobs = (shape.blobs > 0).then(|| Arc::new(vec![None; shape.blobs * width]));
    }

    /// Becomes a copy of `source`, padded with zeros to `width` rows.
    pub fn copy_from(&mut self, source: &Self, shape: Shape, width: usize) {
        if width == source.width {
            self.width = width;
            self.values.clone_from(&source.values);
            self.blobs.clone_from(&source.blobs);
            return;
        }
        self.reset(shape, width);
        for lane in 0..shape.lanes {
            self.lane_mut(lane)[..source.width].copy_from_slice(source.lane(lane));
        }
        for lane in 0..shape.blobs {
            self.blobs_mut(lane)[..source.width].clone_from_slice(source.blobs(lane));
        }
    }

    /// Takes the lanes of those of `rows` that both tables have.
    #[inline]
    pub fn copy_rows(&mut self, source: &Self, rows: RowMask) {
        let width = self.width.min(source.width);
        for row in rows_of(rows).take_while(|&row| row < width) {
            let (mut to, mut from) = (row, row);
            while let Some((ours, theirs)) = self.values.get_mut(to).zip(source.values.get(from)) {
                (*ours, to, from) = (*theirs, to + self.width, from + source.width);
            }
        }
    }

    pub fn clear_row(&mut self, row: usize) {
        self.values.iter_mut().skip(row).step_by(self.width).for_each(|value| *value = 0);
        if let Some(blobs) = &mut self.blobs {
            Arc::make_mut(blobs)
                .iter_mut()
                .skip(row)
                .step_by(self.width)
                .for_each(|blob| *blob = None);
        }
    }

    /// The component whose `fields` come after `before`.
    #[inline]
    pub fn rows(&self, before: Shape, fields: FieldMask, precision: Precision) -> Rows<'_> {
        let values = &self.values[before.lanes * self.width..];
        let blobs = &self.all_blobs()[before.blobs * self.width..];
        Rows { values, blobs, stride: self.width, fields, precision }
    }

    #[inline]
    pub fn rows_mut(
        &mut self,
        before: Shape,
        fields: FieldMask,
        precision: Precision,
    ) -> RowsMut<'_> {
        RowsMut { table: self, before, fields, precision }
    }
}

pub(crate) fn is_same_blob(a: &Blob, b: &Blob) -> bool {
    a.as_ref().map(Arc::as_ptr) == b.as_ref().map(Arc::as_ptr)
}

/// Room for one component of each row of a table.
pub(crate) struct RowsMut<'a> {
    table: &'a mut Table,
    before: Shape,
    pub fields: FieldMask,
    pub precision: Precision,
}

impl RowsMut<'_> {
    #[inline(always)]
    pub fn writer(&mut self, row: usize) -> Writer<'_> {
        let Table { width, values, blobs } = self.table;
        let (lane, blob) = (self.before.lanes * *width + row, self.before.blobs * *width + row);
        Writer::in_table((values, lane), (blobs, blob), *width)
    }
}

/// One component of each row of a table.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    values: &'a [i32],
    blobs: &'a [Blob],
    stride: usize,
    pub fields: FieldMask,
    pub precision: Precision,
}

impl<'a> Rows<'a> {
    /// Any number of rows without fields.
    pub const EMPTY: Self =
        Self { values: &[], blobs: &[], stride: 0, fields: 0, precision: Precision::Exact };

    #[inline(always)]
    pub fn with(self, fields: FieldMask, precision: Precision) -> Self {
        Self { fields, precision, ..self }
    }

    /// The same rows, renumbered so that `row` is the first.
    pub fn starting_at(self, row: usize) -> Self {
        let (values, blobs) = (self.values.get(row..), self.blobs.get(row..));
        Self { values: values.unwrap_or_default(), blobs: blobs.unwrap_or_default(), ..self }
    }

    pub fn hash_first(&self, shape: Shape, hasher: &mut impl Hasher) {
        (0..shape.lanes).for_each(|lane| self.values[lane * self.stride].hash(hasher));
        (0..shape.blobs).for_each(|lane| self.blobs[lane * self.stride].hash(hasher));
    }

    #[inline(always)]
    pub fn reader(&self, row: usize) -> Reader<'a> {
        Reader::in_table(self.values, self.blobs, row, self.stride)
    }
}
