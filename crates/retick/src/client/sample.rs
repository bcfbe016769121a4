//! Shows interpolated entities as they were at one moment, block by block.

use super::ledger::Ledger;
use crate::field::{ROWS, RowMask, Table, rows_of, rows_where};
use crate::time::{Moment, Tick};
use crate::wire::{Frame, Frames, Members};
use crate::world::{Entity, Slot, Source, View};
use triomphe::Arc;

/// What the view holds of one block, so that a frame touches only the rows that change.
#[derive(Default)]
struct Drawn {
    /// The members that `rows` and `slots` were worked out for.
    members: Option<Arc<Members>>,
    /// The rows that are their entity's source.
    rows: RowMask,
    /// The rows for which that has to be worked out again.
    unbound: RowMask,
    /// For each part of the layout, the slot of each row.
    slots: Vec<[Slot; ROWS]>,
    /// The frame that was shown last, and the rows that were shown away from it.
    frame: Tick,
    blended: RowMask,
    /// The rows that were standing still for lack of data.
    stalled: RowMask,
    /// The collections that were shown last.
    blobs: Table,
}

/// A second frame, and how far from the first towards it a moment lies.
struct Blend<'a> {
    to: &'a Frame,
    rows: RowMask,
    fraction: f32,
    /// Whether this is as far as extrapolation goes.
    exhausted: bool,
}

pub(super) struct Sampler {
    blocks: Vec<Drawn>,
    max_extrapolation_ticks: f64,
}

impl Sampler {
    pub fn new(max_extrapolation_ticks: f64) -> Self {
        Self { blocks: Vec::new(), max_extrapolation_ticks }
    }

    /// Notes that an entity has taken or left this source.
    pub fn invalidate(&mut self, source: Source) {
        if let Source::Interpolated { block, row } = source
            && let Some(drawn) = self.blocks.get_mut(block as usize)
        {
            drawn.unbound |= 1 << row;
        }
    }

    pub fn show_all(&mut self, view: &mut View, ledger: &Ledger, time: Moment) {
        self.blocks.resize_with(ledger.blocks.len(), Drawn::default);
        for (index, (drawn, block)) in (0..).zip(self.blocks.iter_mut().zip(&ledger.blocks)) {
            let (frames, count) = (&block.frames, block.frames.count_through(time.tick));
            let Some(frame) = count.checked_sub(1).and_then(|at| frames.get(at)) else { continue };
            let blend = Blend::at(frames, count - 1, time, self.max_extrapolation_ticks);
            let stale = drawn.blended | frames.changed_since(drawn.frame, count, drawn.rows);
            let bound = drawn.bind(view, index, &frame.members);
            drawn.show(view, (frames, frame), blend.as_ref(), (stale, bound));

            // The next frame of a row that is about to change blocks is in the other block.
            if let Some(Blend { to, .. }) = blend.filter(|blend| blend.fraction > 0.0) {
                let leaving = drawn.rows & !common_rows(frame, to, drawn.rows);
                rows_of(leaving)
                    .for_each(|row| show_one(view, ledger, frame.members.ids[row], time));
                drawn.blended |= leaving;
            }
        }
    }
}

impl<'a> Blend<'a> {
    /// `None` if the frame at `index` holds at `time` as it is.
    #[inline]
    fn at(frames: &'a Frames, index: usize, time: Moment, max_extrapolation: f64) -> Option<Self> {
        let frame = frames.get(index)?;
        let past = time.ticks_after(frame.through);
        if past <= 0.0 {
            return None;
        }
        let (to, rows, fraction) = match frames.get(index + 1) {
            Some(next) => (next, next.changed, past / next.tick.since(frame.through) as f64),
            // Only what was moving until the data ran out goes on moving.
            None => {
                let last =
                    frames.get(index.checked_sub(1)?).filter(|_| frame.through == frame.tick)?;
                let ticks = frame.tick.since(last.through).max(1) as f64;
                (last, frame.changed & last.changed, -past.min(max_extrapolation) / ticks)
            }
        };
        let mut rows = common_rows(frame, to, rows);
        if let (Some(ours), Some(theirs)) = (frame.teleports(), to.teleports()) {
            let cuts = rows_of(rows).filter(|&row| ours[row] != theirs[row]);
            rows = cuts.fold(rows, |rows, row| rows & !(1 << row));
        }
        let exhausted = to.tick < frame.tick && past >= max_extrapolation;
        Some(Self { to, rows, fraction: fraction as f32, exhausted })
    }
}

#[inline]
fn common_rows(a: &Frame, b: &Frame, rows: RowMask) -> RowMask {
    match Arc::ptr_eq(&a.members, &b.members) {
        true => rows & a.members.live,
        false => a.members.common_rows(&b.members, rows),
    }
}

impl Drawn {
    /// Finds the slots of the rows whose entity or source has changed, and returns those rows.
    #[inline]
    fn bind(&mut self, view: &View, block: u32, members: &Arc<Members>) -> RowMask {
        let mut rows = std::mem::take(&mut self.unbound);
        if !self.members.as_ref().is_some_and(|known| Arc::ptr_eq(known, members)) {
            let known = self
                .members
                .replace(members.clone())
                .filter(|known| known.layout == members.layout);
            rows |= !known.map_or(0, |known| known.common_rows(members, RowMask::MAX));
            self.slots.resize(members.layout.parts.len(), [0; ROWS]);
        }
        let bound = rows_where(rows & members.live, |row| {
            let (entity, source) =
                (members.ids[row], Source::Interpolated { block, row: row as u8 });
            let mut parts = members.layout.parts.iter().zip(&mut self.slots);
            view.entities.get(&entity) == Some(&source)
                && parts.all(|(part, slots)| {
                    view.columns[part.component]
                        .slot(entity)
                        .map(|slot| slots[row] = slot)
                        .is_some()
                })
        });
        self.rows = self.rows & !rows | bound;
        bound
    }

    #[inline]
    fn show(
        &mut self,
        view: &mut View,
        (frames, frame): (&Frames, &Frame),
        blend: Option<&Blend<'_>>,
        (stale, bound): (RowMask, RowMask),
    ) {
        let blended = blend.map_or(0, |blend| blend.rows & self.rows);
        let stalled = if blend.is_some_and(|blend| blend.exhausted) { blended } else { 0 };
        let (stale, stalled) = (stale | self.stalled, stalled | frame.awaited);
        let (plain, resumed) =
            ((stale | bound) & self.rows & !blended, self.stalled & self.rows & !stalled);
        let (last, unsure) = (self.frame, bound | self.stalled);
        (self.frame, self.blended, self.stalled) = (frame.tick, blended, stalled);
        if plain | blended == 0 {
            return;
        }
        let whole = bound | frame.table.rows_with_other_blobs(&self.blobs);
        self.blobs.share_blobs(&frame.table);
        if let Some(blend) = blend.filter(|_| blended.count_ones() >= 8) {
            [frame, blend.to].into_iter().for_each(|it| it.table.warm());
        }
        let last = frames.exactly(last).filter(|_| (unsure | whole) & self.rows == 0);
        for (part, slots) in frame.members.layout.parts.iter().zip(&self.slots) {
            // Most components of an entity that moves do not change.
            let is_same = |last: &Frame| last.table.has_same_lanes(&frame.table, part.lanes());
            if view.schema.components[part.component].blended == 0 && last.is_some_and(is_same) {
                continue;
            }
            let (column, rows) = (&mut view.columns[part.component], frame.part_rows(part));
            rows_of(resumed).for_each(|row| column.ease(frame.members.ids[row]));
            if plain != 0 {
                column.show_rows(slots, (plain, whole), rows, None);
            }
            if let Some(blend) = blend.filter(|_| blended != 0) {
                let to = blend.to.rows(part.component).map(|to| (to, blend.fraction));
                column.show_rows(slots, (blended, whole), rows, to);
            }
        }
    }
}

/// Shows one entity that is in the view.
pub(super) fn show_one(view: &mut View, ledger: &Ledger, entity: Entity, time: Moment) {
    let Some(sample) = ledger.sample(entity, time) else { return };
    for part in &sample.frame.members.layout.parts {
        let column = &mut view.columns[part.component];
        if let Some((slot, (rows, towards))) =
            column.slot(entity).zip(sample.component(part.component))
        {
            column.show_rows(&[slot], (1, 1), rows, towards);
        }
    }
}
