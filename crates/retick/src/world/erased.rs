//! What the client and the server do to a column without knowing its type. Each call covers a
//! block or a whole column where it can, so that the loop inside is compiled for the type.

use super::Entity;
use super::column::Column;
use super::ids::{Cursor, Ids};
use super::shared::Shared;
use crate::field::{FieldMask, RecordOps, RowMask, Rows, RowsMut, State, rows_of};
use std::any::Any;
use std::cell::Ref;

/// A row whose replicated fields changed.
pub(crate) struct Change {
    pub entity: Entity,
    pub at: Cursor,
    pub fields: FieldMask,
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

    /// Writes each row into the row of `out` that is paired with it, and reports the fields that
    /// did not fit.
    fn write(
        &self,
        rows: &[(Cursor, usize)],
        out: RowsMut<'_>,
        fault: &mut dyn FnMut(usize, FieldMask),
    );

    /// Whether each of `rows` is here, within the tolerances of what `source` holds.
    fn matches(&self, ids: &[Entity], rows: RowMask, source: Rows<'_>) -> bool;

    /// Sets each of `rows` to what `source` holds.
    fn lay_over(&mut self, ids: &[Entity], rows: RowMask, source: Rows<'_>);

    /// Replaces all rows. `rows` ascends by id.
    fn refill(&self, rows: &[(Entity, Rows<'_>)]);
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
                let faulty = row.snap();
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
        rows: &[(Cursor, usize)],
        mut out: RowsMut<'_>,
        fault: &mut dyn FnMut(usize, FieldMask),
    ) {
        let column = self.column.borrow();
        for &(at, row) in rows {
            let faulty = column.row(at).write(out.fields, out.precision, out.writer(row));
            if faulty != 0 {
                fault(row, faulty);
            }
        }
    }

    fn matches(&self, ids: &[Entity], rows: RowMask, source: Rows<'_>) -> bool {
        let (column, mut at) = (self.column.borrow(), Cursor::default());
        rows_of(rows).all(|row| {
            let Some(predicted) = column.seek(&mut at, ids[row]) else { return false };
            at.row += 1;
            predicted.mismatch(&T::from_row(&source, row)) & source.fields == 0
        })
    }

    fn lay_over(&mut self, ids: &[Entity], rows: RowMask, source: Rows<'_>) {
        let (column, mut at) = (self.column.get_mut(), Cursor::default());
        for row in rows_of(rows) {
            let confirmed = T::from_row(&source, row);
            match column.seek(&mut at, ids[row]).map(|value| value.diff(&confirmed)) {
                Some(differing) if differing & source.fields == 0 => {}
                Some(_) => column.row_mut(at).copy(&confirmed, source.fields),
                None => drop(column.insert(ids[row], confirmed)),
            }
            at.row += 1;
        }
    }

    fn refill(&self, rows: &[(Entity, Rows<'_>)]) {
        let mut column = Column::default();
        for (entity, source) in rows {
            column.insert(*entity, T::from_row(source, 0));
        }
        self.column.replace(column);
    }
}
