//! Blocks: the unit in which state is encoded, acknowledged and remembered.
//!
//! A block is a list of up to 64 entities that have the same [`Layout`]. Each tick in which it
//! changes makes a [`Frame`]. A client's frames are some of the server's, lane for lane.

use crate::field::{FieldMask, Precision, ROWS, RowMask, Rows, Shape, Table, rows_where};
use crate::time::Tick;
use crate::world::builtin::TELEPORTS;
use crate::world::{ComponentId, Entity, Schema};
use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};
use triomphe::Arc;

/// What a client does with a block. At any tick, an entity is in at most one block of each store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Store {
    Predicted,
    Interpolated,
}

impl Store {
    pub const BOTH: [Self; 2] = [Self::Predicted, Self::Interpolated];
}

impl<T> Index<Store> for [T; 2] {
    type Output = T;

    fn index(&self, store: Store) -> &T {
        &self[store as usize]
    }
}

impl<T> IndexMut<Store> for [T; 2] {
    fn index_mut(&mut self, store: Store) -> &mut T {
        &mut self[store as usize]
    }
}

/// Which fields of which components a block's rows hold, and how precisely.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub precision: Precision,
    /// Ascends by component.
    pub parts: Vec<Part>,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Part {
    pub component: ComponentId,
    pub fields: FieldMask,
    /// All parts before it.
    pub before: Shape,
    counts: [u32; 2],
}

impl Part {
    #[inline]
    pub fn lanes(&self) -> Range<usize> {
        self.before.lanes..self.before.lanes + self.counts[0] as usize
    }

    #[inline]
    pub fn blobs(&self) -> Range<usize> {
        self.before.blobs..self.before.blobs + self.counts[1] as usize
    }
}

impl Layout {
    pub fn new(
        schema: &Schema,
        precision: Precision,
        parts: impl IntoIterator<Item = (ComponentId, FieldMask)>,
    ) -> Self {
        let mut shape = Shape::EMPTY;
        let parts = parts.into_iter().map(|(component, fields)| {
            let (before, own) = (shape, schema.components[component].fields.shape(fields));
            shape = shape.and(own);
            Part { component, fields, before, counts: [own.lanes as u32, own.blobs as u32] }
        });
        Self { precision, parts: parts.collect(), shape }
    }

    #[inline]
    pub fn part(&self, component: ComponentId) -> Option<&Part> {
        self.parts.iter().find(|part| part.component == component)
    }

    /// The most rows in a block. Wide rows get fewer, so that a segment spans few datagrams.
    pub fn capacity(&self) -> usize {
        let rows = 1024 / (self.shape.lanes + 8 * self.shape.blobs).max(1);
        (rows - rows % Table::WIDTH_STEP).clamp(Table::WIDTH_STEP, ROWS)
    }
}

/// Who is in a block. Frames share this for as long as it holds.
#[derive(Clone)]
pub(crate) struct Members {
    pub layout: Arc<Layout>,
    pub live: RowMask,
    pub ids: [Entity; ROWS],
    /// The tick at which each entity took its row.
    pub since: [Tick; ROWS],
}

impl Members {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self { layout, live: 0, ids: [Entity::NONE; ROWS], since: [Tick(0); ROWS] }
    }

    #[inline]
    pub fn holds(&self, row: usize, entity: Entity) -> bool {
        self.live >> row & 1 != 0 && self.ids[row] == entity
    }

    /// Those of `rows` that hold the same entity in both.
    pub fn common_rows(&self, other: &Self, rows: RowMask) -> RowMask {
        let same = |row| (self.ids[row], self.since[row]) == (other.ids[row], other.since[row]);
        rows_where(rows & self.live & other.live, same)
    }
}

/// A block as one tick left it.
pub(crate) struct Frame {
    pub tick: Tick,
    /// On a client, the last tick at which the block is known to be like this still.
    pub through: Tick,
    pub members: Arc<Members>,
    /// Rows that are not live are zero.
    pub table: Table,
    /// At least the rows that differ from the frame before.
    pub changed: RowMask,
    /// On a client, the rows that hold an old value until the frame at `lender` is whole.
    pub awaited: RowMask,
    pub lender: Tick,
}

impl Frame {
    /// One that holds at its own tick, and lacks nothing.
    pub fn new(tick: Tick, members: Arc<Members>, table: Table, changed: RowMask) -> Self {
        Self { tick, through: tick, members, table, changed, awaited: 0, lender: tick }
    }

    /// Takes the awaited rows from `source`, which is the newest frame at or before the lender.
    pub fn borrow(&mut self, source: &Self) {
        self.table.copy_rows(&source.table, self.awaited);
        self.awaited &= if source.tick == self.lender { source.awaited } else { RowMask::MAX };
    }

    #[inline]
    pub fn part_rows(&self, part: &Part) -> Rows<'_> {
        self.table.rows(part.before, part.fields, self.members.layout.precision)
    }

    pub fn rows(&self, component: ComponentId) -> Option<Rows<'_>> {
        self.members.layout.part(component).map(|part| self.part_rows(part))
    }

    /// The count of teleports of each row, if the layout has one.
    pub fn teleports(&self) -> Option<&[i32]> {
        let part = self.members.layout.part(TELEPORTS).filter(|part| part.fields != 0)?;
        Some(self.table.lane(part.before.lanes))
    }
}

/// A block's history.
#[derive(Default)]
pub(crate) struct Frames {
    /// Ascends by tick.
    frames: VecDeque<Frame>,
    /// The storage of a dropped frame, for the next one.
    spare: Table,
}

impl Frames {
    #[inline]
    pub fn newest(&self) -> Option<&Frame> {
        self.frames.back()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.frames.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&Frame> {
        self.frames.get(index)
    }

    /// How many frames there are at or before `tick`.
    #[inline]
    pub fn count_through(&self, tick: Tick) -> usize {
        // The least that it can be is right for a block that changes in every tick.
        let age = self.newest().map_or(0, |newest| newest.tick.since(tick));
        let least = (self.frames.len() as u64).saturating_sub(age) as usize;
        if least > 0 && self.frames[least - 1].tick == tick {
            return least;
        }
        self.frames.iter().rposition(|frame| frame.tick <= tick).map_or(0, |last| last + 1)
    }

    #[inline]
    pub fn at_or_before(&self, tick: Tick) -> Option<&Frame> {
        self.frames.get(self.count_through(tick).checked_sub(1)?)
    }

    #[inline]
    pub fn exactly(&self, tick: Tick) -> Option<&Frame> {
        self.at_or_before(tick).filter(|frame| frame.tick == tick)
    }

    /// The frame that is known to hold at `tick`.
    #[inline]
    pub fn covering(&self, tick: Tick) -> Option<&Frame> {
        self.at_or_before(tick).filter(|frame| frame.through >= tick)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Frame> + Clone {
        self.frames.iter()
    }

    /// At least those of `rows` that changed after `from`, in the first `count` frames.
    #[inline]
    pub fn changed_since(&self, from: Tick, count: usize, rows: RowMask) -> RowMask {
        let mut later = self.frames.range(..count).rev();
        let mut unchanged = rows;
        while unchanged != 0
            && let Some(frame) = later.next().filter(|frame| frame.tick > from)
        {
            unchanged &= !frame.changed;
        }
        rows & !unchanged
    }

    /// Notes that the block's last change at or before `tick` is a frame that is here.
    #[inline]
    pub fn vouch(&mut self, tick: Tick) {
        if let Some(frame) = self.frames.iter_mut().rfind(|frame| frame.tick <= tick) {
            frame.through = frame.through.max(tick);
        }
    }

    /// Adds a frame, or extends the one of its tick.
    pub fn insert(&mut self, frame: Frame) {
        let index = self.count_through(frame.tick);
        match index.checked_sub(1).map(|at| &mut self.frames[at]) {
            Some(known) if known.tick == frame.tick => {
                known.through = known.through.max(frame.through);
                known.table.copy_rows(&frame.table, known.awaited & !frame.awaited);
                // What the same frame has lent to itself is not yet known.
                known.lender = known.lender.min(frame.lender);
                known.awaited &= frame.awaited;
                self.spare = frame.table;
            }
            _ => self.frames.insert(index, frame),
        }
        // It may have been overtaken by frames that borrow from it.
        for later in index..self.frames.len() {
            if self.frames[later].awaited != 0 {
                let (earlier, rest) = self.frames.make_contiguous().split_at_mut(later);
                let source = earlier.iter().rfind(|it| it.tick <= rest[0].lender);
                source.into_iter().for_each(|source| rest[0].borrow(source));
            }
        }
    }

    /// Keeps the frame that holds at `tick`, and the later ones.
    #[inline]
    pub fn forget_before(&mut self, tick: Tick) {
        while self.frames.get(1).is_some_and(|next| next.tick <= tick) {
            self.spare = self.frames.pop_front().map(|frame| frame.table).unwrap_or_default();
        }
    }

    pub fn take_spare(&mut self) -> Table {
        std::mem::take(&mut self.spare)
    }
}
