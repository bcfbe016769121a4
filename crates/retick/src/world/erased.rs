//! What the client and the server do to a column without knowing its type. Each call covers a
//! block or a whole column where it can, so that the loop inside is compiled for the type.

use super::column::Column;
use super::ids::{Cursor, Ids};
use super::shared::Shared;
use super::{Entity, Point};
use crate::field::{
    FieldMask, Packed, Place, Precision, ROWS, RecordOps, RowMask, Rows, RowsMut, State, rows_of,
    rows_where,
};
use std::any::Any;
use std::cell::Ref;

/// A row whose replicated fields changed.
pub(crate) struct Change {
    pub entity: Entity,
    pub at: Cursor,
    pub fields: FieldMask,
}

/// Some rows of a table, and for each the index of the change that goes there.
#[derive(Clone, Copy)]
pub(crate) struct Writes<'a> {
    pub rows: RowMask,
    pub sources: &'a [u32; ROWS],
    pub changes: &'a [Change],
}

impl Writes<'_> {
    #[inline(always)]
    pub fn change(&self, row: usize) -> &Change {
        &self.changes[self.sources[row] as usize]
    }
}

pub(crate) trait AnyColumn: Any + Send {
    fn ids(&self) -> Ref<'_, Ids>;

    /// Takes the rows of `source`, which holds the same component.
    fn assign(&mut self, source: &dyn AnyColumn);

    fn remove(&self, entity: Entity);

    /// Rounds what was written since the last save, and reports the fields that did not fit.
    fn snap(&mut self, fault: &mut dyn FnMut(Entity, FieldMask));

    /// Adds to `out` the rows that differ from the same rows of `old`.
    fn changes(&self, old: &dyn AnyColumn, out: &mut Vec<Change>);

    /// Writes some rows, reports the fields that did not fit, and returns the rows that now differ.
    /// `veil` says whether a row's reference to an entity is to be left out.
    fn write(
        &self,
        writes: Writes<'_>,
        out: RowsMut<'_>,
        veil: &dyn Fn(usize, Entity) -> bool,
        fault: &mut dyn FnMut(usize, FieldMask),
    ) -> RowMask;

    /// Adds to `out` the entities that a row names.
    fn references(&self, entity: Entity, out: &mut Vec<Entity>);

    /// Sets those of `out` whose entity has a row.
    fn positions(&self, entities: &[Entity], out: &mut [Option<Point>]);

    /// Whether each of `rows` is here, with its `fields` within the tolerances of what `source` holds.
    fn matches(&self, ids: &[Entity], rows: RowMask, source: Rows<'_>, fields: FieldMask) -> bool;

    /// Sets the `fields` of each of `rows` to what `source` holds. Adds a missing row if `add`.
    fn lay_over(
        &self,
        ids: &[Entity],
        rows: RowMask,
        source: Rows<'_>,
        fields: FieldMask,
        add: bool,
    );

    /// Takes one row of `source`, if it has one.
    fn copy_row(&self, entity: Entity, source: &dyn AnyColumn);

    /// Takes `fields` from `source`, in the rows that both have.
    fn copy_fields(&self, source: &dyn AnyColumn, fields: FieldMask);

    fn run_rollback_hooks(&self);

    /// Replaces all rows. `rows` ascends by id.
    fn refill(&self, rows: &[(Entity, Rows<'_>)]);

    /// Whether neither has been written since one was cloned from the other.
    fn is_shared_with(&self, other: &dyn AnyColumn) -> bool;

    /// The fields of a row that differ from those in `other` by more than their tolerance.
    fn mismatch(&self, entity: Entity, other: &dyn AnyColumn) -> FieldMask;

    /// One field of a row.
    fn print(&self, entity: Entity, field: FieldMask) -> Option<String>;

    /// Returns whether there is such a row.
    fn pack(&self, entity: Entity, out: &mut Packed) -> bool;

    fn unpack(&self, entity: Entity, from: &Packed, places: &[Place]);
}

pub(super) fn new<T: State>() -> Box<dyn AnyColumn> {
    Box::<Shared<T>>::default()
}

impl dyn AnyColumn {
    #[inline]
    pub fn typed<T: State>(&self) -> &Shared<T> {
        (self as &dyn Any).downcast_ref().expect("a component's id leads to its own column")
    }

    #[inline]
    pub fn column<T: State>(&self) -> Ref<'_, Column<T>> {
        self.typed().column.borrow()
    }

    pub fn contains(&self, entity: Entity) -> bool {
        self.ids().find(entity).is_some()
    }
}

impl<T: State> AnyColumn for Shared<T> {
    fn ids(&self) -> Ref<'_, Ids> {
        Ref::map(self.column.borrow(), Column::ids)
    }

    fn assign(&mut self, source: &dyn AnyColumn) {
        self.column.get_mut().clone_from(&source.column());
    }

    fn remove(&self, entity: Entity) {
        Shared::remove(self, entity);
    }

    fn snap(&mut self, fault: &mut dyn FnMut(Entity, FieldMask)) {
        for (ids, rows) in self.column.get_mut().written_chunks() {
            for (&entity, row) in ids.iter().zip(rows) {
                let faulty = row.round(Precision::Exact);
                if faulty != 0 {
                    fault(entity, faulty);
                }
            }
        }
    }

    fn changes(&self, old: &dyn AnyColumn, out: &mut Vec<Change>) {
        self.column.borrow().compare(&old.column(), |entity, at, old, new| {
            let fields = new.diff(old);
            if fields != 0 {
                out.push(Change { entity, at, fields });
            }
        });
    }

    fn write(
        &self,
        writes: Writes<'_>,
        mut out: RowsMut<'_>,
        veil: &dyn Fn(usize, Entity) -> bool,
        fault: &mut dyn FnMut(usize, FieldMask),
    ) -> RowMask {
        let (column, refers) = (self.column.borrow(), T::mask(|_, shape, _| shape.refers) != 0);
        let (fields, precision) = (out.fields, out.precision);
        rows_where(writes.rows, |row| {
            let (change, mut out) = (writes.change(row), out.writer(row));
            let value = column.row(change.at);
            let veiled = refers.then(|| value.veiled(|id| veil(row, Entity::from_bits(id))));
            let value = veiled.as_ref().unwrap_or(value);
            let faulty = value.write((fields, change.fields), precision, &mut out);
            if faulty != 0 {
                fault(row, faulty);
            }
            out.difference != 0
        })
    }

    fn references(&self, entity: Entity, out: &mut Vec<Entity>) {
        if let Some(mut value) = self.get(entity) {
            value.visit_ids(&mut |&mut id| out.push(Entity::from_bits(id)));
        }
    }

    fn positions(&self, entities: &[Entity], out: &mut [Option<Point>]) {
        let (column, mut at) = (self.column.borrow(), Cursor::default());
        for (&entity, out) in entities.iter().zip(out) {
            *out = out.or(column.seek(&mut at, entity).map(T::position));
        }
    }

    fn matches(&self, ids: &[Entity], rows: RowMask, source: Rows<'_>, fields: FieldMask) -> bool {
        let (column, mut at) = (self.column.borrow(), Cursor::default());
        rows_of(rows).all(|row| {
            let Some(predicted) = column.seek(&mut at, ids[row]) else { return false };
            at.row += 1;
            predicted.mismatch(&T::from_row(&source, row)) & source.fields & fields == 0
        })
    }

    fn lay_over(
        &self,
        ids: &[Entity],
        rows: RowMask,
        source: Rows<'_>,
        fields: FieldMask,
        add: bool,
    ) {
        let (mut column, mut at, fields) =
            (self.column.borrow_mut(), Cursor::default(), fields & source.fields);
        for row in rows_of(rows) {
            let confirmed = T::from_row(&source, row);
            match column.seek(&mut at, ids[row]).map(|value| value.diff(&confirmed) & fields) {
                None if add => _ = column.insert(ids[row], confirmed),
                None | Some(0) => {}
                Some(differing) => column.row_mut(at).copy(&confirmed, differing),
            }
            at.row += 1;
        }
    }

    fn copy_row(&self, entity: Entity, source: &dyn AnyColumn) {
        source.typed().get(entity).into_iter().for_each(|value| self.insert(entity, value));
    }

    fn copy_fields(&self, source: &dyn AnyColumn, fields: FieldMask) {
        let (mut column, mut differing) = (self.column.borrow_mut(), Vec::new());
        column.compare(&source.column(), |_, at, theirs, ours| {
            differing.extend((ours.diff(theirs) & fields != 0).then(|| (at, theirs.clone())));
        });
        differing.into_iter().for_each(|(at, theirs)| column.row_mut(at).copy(&theirs, fields));
    }

    fn run_rollback_hooks(&self) {
        self.column.borrow_mut().values_mut().for_each(T::run_rollback_hooks);
    }

    fn refill(&self, rows: &[(Entity, Rows<'_>)]) {
        self.column.replace(Column::from_sorted(rows, |source| T::from_row(source, 0)));
    }

    fn is_shared_with(&self, other: &dyn AnyColumn) -> bool {
        let (ours, theirs) = (self.column.borrow(), other.column());
        let mut chunks = 0..ours.ids().chunks().len();
        ours.ids().is_shared_with(theirs.ids()) && chunks.all(|it| ours.shares_chunk(&theirs, it))
    }

    fn mismatch(&self, entity: Entity, other: &dyn AnyColumn) -> FieldMask {
        let both = self.get(entity).zip(other.typed().get(entity));
        both.map_or(0, |(ours, theirs)| ours.mismatch(&theirs))
    }

    fn print(&self, entity: Entity, field: FieldMask) -> Option<String> {
        Some(self.column.borrow().get(entity)?.print(field))
    }

    fn pack(&self, entity: Entity, out: &mut Packed) -> bool {
        self.column.borrow().get(entity).map(|value| value.pack(out)).is_some()
    }

    fn unpack(&self, entity: Entity, from: &Packed, places: &[Place]) {
        self.insert(entity, T::unpack(from, places));
    }
}
