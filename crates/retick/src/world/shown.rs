//! The displayed values of one component.
//!
//! A frame first takes the visual offsets off, then writes the rows that changed, then puts the
//! fading offsets back on. So whatever writes a row knows nothing of smoothing.

use super::{AnyColumn, Changed, Column, ComponentId, Cursor, Entity, Map, World};
use crate::field::{self, FieldMask, Precision, RecordOps, RowMask, Rows, State, rows_of};
use std::any::Any;
use std::time::Duration;

/// The place of an entity in one component's values. It stays put while the entity has it.
pub(crate) type Slot = u32;

/// A second value to blend towards, and how far.
pub(crate) type Towards<'a> = Option<(Rows<'a>, f32)>;

/// A predicted column at two ticks in a row.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub before: &'a dyn AnyColumn,
    pub now: &'a dyn AnyColumn,
    /// How far back from `now` the frame lies, from 0 to 1.
    pub lag: f32,
}

impl<'a> Span<'a> {
    /// One component of two worlds, at this fraction of the way from the first to the second.
    pub fn of((before, now): (&'a World, &'a World), id: ComponentId, fraction: f32) -> Self {
        Self { before: &*before.columns[id], now: &*now.columns[id], lag: 1.0 - fraction }
    }
}

pub(crate) trait AnyShown: Any + Send + Sync {
    fn slot(&self, entity: Entity) -> Option<Slot>;

    /// Gives the entity a slot if it has none. The caller writes it in this frame.
    fn admit(&mut self, entity: Entity);

    fn remove(&mut self, entity: Entity);

    /// Shows each of `rows` in its slot. Those outside `whole` keep the collections that they have.
    fn show_rows(
        &mut self,
        slots: &[Slot],
        rows_and_whole: (RowMask, RowMask),
        source: Rows<'_>,
        to: Towards<'_>,
    );

    /// Shows some `fields` of the entity as `source` has them, or all of it if it is not shown yet.
    fn show_fields(&mut self, entity: Entity, source: &dyn AnyColumn, fields: FieldMask);

    /// Adds to `out` the components whose `notify` fields have changed since the last call.
    fn take_changes(&mut self, out: &mut dyn FnMut(Changed));

    /// Shows the predicted rows that move or have changed since `drawn`. `cuts` ascends, and its
    /// entities are not blended.
    fn show_predicted(&mut self, span: Span<'_>, drawn: Span<'_>, cuts: &[Entity]);

    /// Replaces all rows of `column` with the displayed values.
    fn copy_into(&self, column: &dyn AnyColumn);

    /// Takes the offsets off.
    fn begin_frame(&mut self, elapsed: Duration, smoothing: Duration);

    /// Eases the entity from where it is shown now.
    fn ease(&mut self, entity: Entity);

    /// Eases each entity that a rollback moved from where `wrong` would have shown it.
    fn ease_corrections(&mut self, wrong: Span<'_>, right: &dyn AnyColumn);

    /// Drops the entity's offset.
    fn cut(&mut self, entity: Entity);

    /// Puts the offsets back on.
    fn end_frame(&mut self, smoothing: Duration);

    /// The `fields` in which the entity's displayed value differs from its value in `truth`, beyond
    /// what `precision` and the tolerances allow. `None` if it is not displayed.
    fn difference(&self, entity: Entity, truth: Truth<'_>) -> Option<FieldMask>;
}

/// The server's value of a component, and how one client gets it.
pub(crate) struct Truth<'a> {
    pub column: &'a dyn AnyColumn,
    pub fields: FieldMask,
    pub precision: Precision,
    pub hidden: &'a dyn Fn(Entity) -> bool,
}

#[derive(Default)]
pub(super) struct Shown<T> {
    slots: Map<Entity, Slot>,
    /// By slot.
    ids: Vec<Entity>,
    values: Vec<Option<T>>,
    free: Vec<Slot>,
    eases: Map<Slot, Ease<T>>,
    /// If `T` has `notify` fields: each value as of its last change, and the slots written since.
    noted: Map<Slot, T>,
    written: Vec<Slot>,
}

struct Ease<T> {
    /// The value without the offset. Within a frame, the slot holds it instead.
    plain: T,
    /// Until the end of the frame that began the ease, the value to start from. Then the offset.
    offset: T,
    /// The share of the smoothing time that is left, from 1 down to 0.
    left: f32,
    fresh: bool,
}

impl<T> Ease<T> {
    /// Fast at first, and flat as it reaches zero.
    fn weight(&self) -> f32 {
        self.left * self.left
    }
}

pub(super) fn new<T: State>() -> Box<dyn AnyShown> {
    Box::<Shown<T>>::default()
}

impl<T: State> Shown<T> {
    pub fn get(&self, entity: Entity) -> Option<&T> {
        self.values[self.slot(entity)? as usize].as_ref()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Entity, &T)> {
        self.ids.iter().zip(&self.values).filter_map(|(id, value)| Some((*id, value.as_ref()?)))
    }

    /// Entities that came in order have slots in order, so a `guess` mostly saves the hashing.
    #[inline(always)]
    fn slot_near(&self, guess: Slot, entity: Entity) -> Option<Slot> {
        let at = guess as usize;
        let is_right = self.ids.get(at) == Some(&entity) && self.values[at].is_some();
        if is_right { Some(guess) } else { self.slot(entity) }
    }

    #[inline(always)]
    fn set(&mut self, slot: Slot, value: T) {
        self.values[slot as usize] = Some(value);
        if Self::notifying() != 0 {
            self.written.push(slot);
        }
    }

    #[inline(always)]
    fn decode(
        &mut self,
        slots: &[Slot],
        (rows, whole): (RowMask, RowMask),
        source: Rows<'_>,
        to: Towards<'_>,
    ) {
        let kept = T::mask(|_, shape, interpolated| shape.blobs > 0 && !interpolated);
        let (values, blends) = (&mut self.values[..], T::mask(|_, _, interpolated| interpolated));
        for row in rows_of(rows) {
            let (shown, mut value, mut wanted) =
                (&mut values[slots[row] as usize], T::default(), FieldMask::MAX);
            if kept != 0
                && whole >> row & 1 == 0
                && let Some(shown) = shown.take()
            {
                (value, wanted) = (shown, !kept);
            }
            value.read_row(&source, row, wanted);
            if let Some((other, fraction)) = &to {
                let mut next = T::default();
                next.read_row(other, row, blends);
                field::blend(&mut value, &next, *fraction);
            }
            *shown = Some(value);
        }
        if Self::notifying() != 0 {
            self.written.extend(rows_of(rows).map(|row| slots[row]));
        }
    }

    #[inline(always)]
    fn notifying() -> FieldMask {
        T::mask(|policy, _, _| policy.notify)
    }

    fn ease_from(&mut self, slot: Slot, mut from: T) {
        if let Some(ease) = self.eases.get(&slot) {
            if ease.fresh {
                return;
            }
            field::shift(&mut from, &ease.offset, ease.weight());
        }
        self.eases.insert(slot, Ease { plain: T::default(), offset: from, left: 1.0, fresh: true });
    }
}

impl<T: State> AnyShown for Shown<T> {
    fn slot(&self, entity: Entity) -> Option<Slot> {
        self.slots.get(&entity).copied()
    }

    fn admit(&mut self, entity: Entity) {
        self.slots.entry(entity).or_insert_with(|| {
            let slot = self.free.pop().unwrap_or_else(|| {
                self.ids.push(entity);
                self.values.push(None);
                self.ids.len() as Slot - 1
            });
            self.ids[slot as usize] = entity;
            slot
        });
    }

    fn remove(&mut self, entity: Entity) {
        if let Some(slot) = self.slots.remove(&entity) {
            self.values[slot as usize] = None;
            self.eases.remove(&slot);
            self.noted.remove(&slot);
            self.free.push(slot);
        }
    }

    fn show_rows(
        &mut self,
        slots: &[Slot],
        rows_and_whole: (RowMask, RowMask),
        source: Rows<'_>,
        to: Towards<'_>,
    ) {
        // What moves is nearly always like this. As constants, these take the branches out of the loop.
        let (fields, precision) = (T::mask(|_, _, _| true), Precision::Rounded);
        let is_usual = |it: &Rows<'_>| (it.fields, it.precision) == (fields, precision);
        match to {
            Some((other, fraction)) if is_usual(&source) && is_usual(&other) => {
                let [source, other] = [source, other].map(|it| it.with(fields, precision));
                self.decode(slots, rows_and_whole, source, Some((other, fraction)))
            }
            _ => self.decode(slots, rows_and_whole, source, to),
        }
    }

    fn show_fields(&mut self, entity: Entity, source: &dyn AnyColumn, fields: FieldMask) {
        if let (Some(slot), Some(source)) = (self.slot(entity), source.column::<T>().get(entity)) {
            let mut value = self.values[slot as usize].take().unwrap_or_else(|| source.clone());
            value.copy(source, fields);
            self.set(slot, value);
        }
    }

    fn take_changes(&mut self, out: &mut dyn FnMut(Changed)) {
        for slot in self.written.drain(..) {
            let Some(new) = &self.values[slot as usize] else { continue };
            let old = self.noted.entry(slot).or_insert_with(|| new.clone());
            if old.diff(new) & Self::notifying() != 0 {
                let values =
                    std::sync::Arc::new((std::mem::replace(old, new.clone()), new.clone()));
                out(Changed { entity: self.ids[slot as usize], name: T::NAME, values });
            }
        }
    }

    fn show_predicted(&mut self, span: Span<'_>, drawn: Span<'_>, cuts: &[Entity]) {
        let (now, before) = (span.now.column::<T>(), span.before.column::<T>());
        let others = [&*before, &*drawn.now.column(), &*drawn.before.column()];
        let (mut at, mut next) = (Cursor::default(), 0);
        for (chunk, (ids, rows)) in now.chunks().enumerate() {
            if others.iter().all(|other| now.shares_chunk(other, chunk)) {
                continue;
            }
            for (entity, value) in ids.iter().zip(rows) {
                let Some(slot) = self.slot_near(next, *entity) else { continue };
                next = slot + 1;
                let mut value = value.clone();
                if let Some(earlier) = before.seek(&mut at, *entity) {
                    at.row += 1;
                    if cuts.binary_search(entity).is_err() {
                        field::blend(&mut value, earlier, span.lag);
                    }
                }
                self.set(slot, value);
            }
        }
    }

    fn copy_into(&self, column: &dyn AnyColumn) {
        let mut rows: Vec<_> = self.iter().collect();
        rows.sort_by_key(|row| row.0);
        column.typed().column.replace(Column::from_sorted(&rows, |&value| T::clone(value)));
    }

    fn begin_frame(&mut self, elapsed: Duration, smoothing: Duration) {
        let spent = elapsed.div_duration_f32(smoothing);
        self.eases.retain(|&slot, ease| {
            self.values[slot as usize] = Some(std::mem::take(&mut ease.plain));
            ease.left -= spent;
            ease.left > 0.0
        });
    }

    fn ease(&mut self, entity: Entity) {
        if let (Some(slot), Some(shown)) = (self.slot(entity), self.get(entity)) {
            self.ease_from(slot, shown.clone());
        }
    }

    fn ease_corrections(&mut self, wrong: Span<'_>, right: &dyn AnyColumn) {
        let before = wrong.before.column::<T>();
        right.column::<T>().compare(&wrong.now.column(), |entity, mut at, wrong_now, right_now| {
            if wrong_now.diff(right_now) != 0
                && let Some(slot) = self.slot(entity)
            {
                let mut from = wrong_now.clone();
                if let Some(earlier) = before.seek(&mut at, entity) {
                    field::blend(&mut from, earlier, wrong.lag);
                }
                self.ease_from(slot, from);
            }
        });
    }

    fn cut(&mut self, entity: Entity) {
        if let Some(slot) = self.slot(entity) {
            self.eases.remove(&slot);
        }
    }

    fn end_frame(&mut self, smoothing: Duration) {
        if smoothing.is_zero() {
            self.eases.clear();
        }
        for (&slot, ease) in &mut self.eases {
            let Some(value) = &mut self.values[slot as usize] else { continue };
            if std::mem::take(&mut ease.fresh) {
                field::offset(&mut ease.offset, value);
            }
            ease.plain = value.clone();
            field::shift(value, &ease.offset, ease.weight());
        }
    }

    fn difference(&self, entity: Entity, truth: Truth<'_>) -> Option<FieldMask> {
        let (shown, exact) = (self.get(entity)?, truth.column.typed::<T>().get(entity)?);
        let exact = exact.veiled(|id| (truth.hidden)(Entity::from_bits(id)));
        let mut expected = exact.clone();
        expected.round(truth.precision);
        Some(shown.mismatch(&expected) & shown.mismatch(&exact) & truth.fields)
    }
}
