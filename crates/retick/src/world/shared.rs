//! A column that a loop and the code inside the loop can both read and write.
//!
//! A loop never keeps the column borrowed. It takes a copy of one row, lets the game change the
//! copy, and puts it back. So the game can do anything to the column meanwhile, and no borrow can
//! fail. If it also wrote to the very row that was out, the two writes merge field by field.

use super::Entity;
use super::column::{Column, Cursor};
use crate::field::{FieldMask, RecordOps, State};
use std::cell::{Cell, RefCell};

#[derive(Default)]
pub(crate) struct Shared<T> {
    pub column: RefCell<Column<T>>,
    /// How many [`Lender`]s exist.
    lenders: Cell<u32>,
    /// What rows held before they were overwritten while an outer lender had a row out.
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
        if let Some(old) = old.filter(|_| self.lenders.get() > 0) {
            self.overwritten.borrow_mut().push((entity, old));
        }
    }

    #[inline]
    pub fn lender(&self) -> Lender<'_, T> {
        let outermost = self.lenders.replace(self.lenders.get() + 1) == 0;
        Lender { shared: self, at: Cursor::default(), outermost, mark: 0 }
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
        self.mark = self.shared.overwritten.borrow().len();
        self.shared.column.borrow().seek(&mut self.at, entity).cloned()
    }

    /// Reads a row that is not going to be put back.
    #[inline(always)]
    pub(crate) fn peek(&mut self, entity: Entity) -> Option<T> {
        let value = self.take(entity)?;
        self.at.row += 1;
        Some(value)
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, entity: Entity, value: T) {
        let mut column = self.shared.column.borrow_mut();
        if !self.outermost || self.shared.overwritten.borrow().len() != self.mark {
            self.put_contested(&mut column, entity, value);
        } else if column.ids().seek(&mut self.at, entity) {
            if let Some(row) = column.unshared_row(self.at) {
                *row = value;
            } else if !unchanged(column.row(self.at), &value) {
                // An unchanged chunk stays shared, and every later step passes over it.
                *column.row_mut(self.at) = value;
            }
        }
        self.at.row += 1;
    }

    #[inline(never)]
    fn put_contested(&mut self, column: &mut Column<T>, entity: Entity, mut value: T) {
        let mut overwritten = self.shared.overwritten.borrow_mut();
        if let Some(current) = column.seek(&mut self.at, entity) {
            if let Some((_, taken)) = overwritten[self.mark..].iter().find(|(e, _)| *e == entity) {
                let untouched: FieldMask = !value.diff(taken);
                value.copy(current, untouched);
            }
            if !unchanged(current, &value) {
                overwritten.push((entity, std::mem::replace(column.row_mut(self.at), value)));
            }
        }
        if self.outermost {
            overwritten.clear();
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
        self.shared.lenders.set(self.shared.lenders.get() - 1);
        if self.outermost {
            self.shared.overwritten.borrow_mut().clear();
        }
    }
}
