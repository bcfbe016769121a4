//! A column that a loop and the code inside the loop can both read and write.
//!
//! A loop never keeps the column borrowed. It takes a copy of one row, lets the game change the
//! copy, and puts it back. So the game can do anything to the column meanwhile, and no borrow can
//! fail. If it also wrote to the very row that was out, the two writes merge field by field.

use super::{Column, Cursor, Entity};
use crate::field::{RecordOps, State};
use std::cell::{Cell, RefCell};

#[derive(Default)]
pub(crate) struct Shared<T> {
    pub column: RefCell<Column<T>>,
    /// Whether a [`Lender`] exists.
    lending: Cell<bool>,
    /// Whether anything but the outermost lender has written since that one last put a row back.
    disturbed: Cell<bool>,
    /// What the rows held before those writes.
    overwritten: RefCell<Vec<(Entity, T)>>,
}

impl<T: State> Shared<T> {
    pub fn get(&self, entity: Entity) -> Option<T> {
        self.column.borrow().get(entity).cloned()
    }

    pub fn insert(&self, entity: Entity, value: T) {
        let old = self.column.borrow_mut().insert(entity, value);
        self.remember(entity, old);
    }

    pub fn remove(&self, entity: Entity) {
        let old = self.column.borrow_mut().remove(entity);
        self.remember(entity, old);
    }

    fn remember(&self, entity: Entity, old: Option<T>) {
        if self.lending.get() {
            self.disturbed.set(true);
            self.overwritten.borrow_mut().extend(old.map(|old| (entity, old)));
        }
    }

    #[inline]
    pub fn lender(&self) -> Lender<'_, T> {
        let outermost = !self.lending.replace(true);
        Lender { shared: self, at: Cursor::default(), outermost, mark: 0 }
    }

    /// Puts back a row whose chunk may be shared, and that may have moved, gone or been written since
    /// `overwritten` was `mark` long.
    #[cold]
    #[inline(never)]
    fn put_back(&self, mut at: Cursor, mark: usize, entity: Entity, mut value: T) {
        let mut column = self.column.borrow_mut();
        let Some(current) = column.seek(&mut at, entity) else { return };
        let overwritten = self.overwritten.borrow();
        if let Some((_, taken)) = overwritten[mark..].iter().find(|(id, _)| *id == entity) {
            value.copy(current, !value.diff(taken));
        }
        drop(overwritten);
        if !unchanged(current, &value) {
            self.remember(entity, Some(std::mem::replace(column.row_mut(at), value)));
        }
    }
}

impl<T> Shared<T> {
    fn calm(&self) {
        self.disturbed.set(false);
        self.overwritten.borrow_mut().clear();
    }
}

/// Lends out copies of a column's rows, one at a time.
pub struct Lender<'a, T> {
    shared: &'a Shared<T>,
    at: Cursor,
    outermost: bool,
    /// The length of `overwritten` when the row was taken.
    mark: usize,
}

impl<T: State> Lender<'_, T> {
    #[inline(always)]
    pub(crate) fn take(&mut self, entity: Entity) -> Option<T> {
        if !self.outermost {
            std::hint::cold_path();
            self.mark = self.shared.overwritten.borrow().len();
        }
        self.shared.column.borrow_mut().seek(&mut self.at, entity).cloned()
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, entity: Entity, value: T) {
        let at = self.at;
        self.at.row += 1;
        if self.outermost && !self.shared.disturbed.get() {
            let mut column = self.shared.column.borrow_mut();
            if let Some(row) = column.unshared_row(at) {
                return *row = value;
            } else if unchanged(column.row(at), &value) {
                // An unchanged chunk stays shared, and every later step passes over it.
                return;
            }
        }
        self.shared.put_back(at, self.mark, entity, value);
        if self.outermost {
            self.shared.calm();
        }
    }
}

#[inline(always)]
fn unchanged<T: State>(old: &T, new: &T) -> bool {
    !T::has_local_fields() && old.diff(new) == 0
}

impl<T> Drop for Lender<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.outermost {
            self.shared.lending.set(false);
            self.shared.calm();
        }
    }
}
