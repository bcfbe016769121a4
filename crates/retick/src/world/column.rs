//! The values of one component: id-sorted chunks, copied on write.
//!
//! Cloning a column shares its chunks, so saving a tick costs a pointer for every 64 rows, and two
//! ticks differ only in the chunks that they do not share.

use super::Entity;
use super::ids::{Cursor, Ids, Step};
use crate::field::ROWS;
use triomphe::Arc;

pub(crate) struct Column<T> {
    ids: Ids,
    /// Chunk for chunk and row for row, the values of `ids`.
    chunks: Vec<Arc<Vec<T>>>,
    /// The chunks that the last assignment has displaced, as storage for the next copies.
    spare: Vec<Arc<Vec<T>>>,
}

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self { ids: Ids::default(), chunks: Vec::new(), spare: Vec::new() }
    }
}

impl<T> Clone for Column<T> {
    fn clone(&self) -> Self {
        Self { ids: self.ids.clone(), chunks: self.chunks.clone(), spare: Vec::new() }
    }

    /// Touches no count of a chunk that the two share already.
    fn clone_from(&mut self, source: &Self) {
        if !self.ids.is_shared_with(&source.ids) {
            self.ids = source.ids.clone();
        }
        self.chunks.truncate(source.chunks.len());
        self.spare.clear();
        let (kept, added) = source.chunks.split_at(self.chunks.len());
        for (ours, theirs) in self.chunks.iter_mut().zip(kept) {
            if !Arc::ptr_eq(ours, theirs) {
                let old = std::mem::replace(ours, theirs.clone());
                self.spare.extend(Some(old).filter(Arc::is_unique));
            }
        }
        self.chunks.extend_from_slice(added);
    }
}

impl<T: Clone> Column<T> {
    /// `rows` ascend by id.
    pub fn from_sorted<S>(rows: &[(Entity, S)], value: impl Fn(&S) -> T) -> Self {
        let ids = rows.chunks(ROWS).map(|chunk| chunk.iter().map(|row| row.0).collect());
        let chunks = rows
            .chunks(ROWS)
            .map(|chunk| Arc::new(chunk.iter().map(|row| value(&row.1)).collect()));
        Self { ids: Ids::from_chunks(ids), chunks: chunks.collect(), spare: Vec::new() }
    }

    #[inline(always)]
    pub fn ids(&self) -> &Ids {
        &self.ids
    }

    #[inline(always)]
    pub fn row(&self, at: Cursor) -> &T {
        &self.chunks[at.chunk][at.row]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, at: Cursor) -> &mut T {
        let chunk = &mut self.chunks[at.chunk];
        if !chunk.is_unique() {
            Self::unshare(chunk, self.spare.pop().unwrap_or_default());
        }
        &mut Arc::make_mut(chunk)[at.row]
    }

    #[inline(never)]
    fn unshare(chunk: &mut Arc<Vec<T>>, mut copy: Arc<Vec<T>>) {
        Arc::make_mut(&mut copy).clone_from(chunk);
        *chunk = copy;
    }

    /// The row, if writing to it needs no copy.
    #[inline(always)]
    pub fn unshared_row(&mut self, at: Cursor) -> Option<&mut T> {
        Arc::get_mut(self.chunks.get_mut(at.chunk)?)?.get_mut(at.row)
    }

    #[inline(always)]
    pub fn seek(&self, at: &mut Cursor, entity: Entity) -> Option<&T> {
        self.ids.seek(at, entity).then(|| self.row(*at))
    }

    pub fn get(&self, entity: Entity) -> Option<&T> {
        self.ids.find(entity).map(|at| self.row(at))
    }

    pub fn chunks(&self) -> impl Iterator<Item = (&[Entity], &[T])> {
        self.ids.chunks().iter().zip(&self.chunks).map(|(ids, rows)| (&ids[..], &rows[..]))
    }

    /// The chunks that have been written since the column was last cloned.
    pub fn written_chunks(&mut self) -> impl Iterator<Item = (&[Entity], &mut [T])> {
        let chunks = self.ids.chunks().iter().zip(&mut self.chunks);
        chunks.filter_map(|(ids, rows)| Some((&ids[..], &mut Arc::get_mut(rows)?[..])))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.chunks.iter_mut().flat_map(|rows| Arc::make_mut(rows).iter_mut())
    }

    /// Whether both columns have the very same chunk at this place.
    pub fn shares_chunk(&self, other: &Self, chunk: usize) -> bool {
        other.chunks.get(chunk).is_some_and(|theirs| Arc::ptr_eq(theirs, &self.chunks[chunk]))
    }

    /// Returns the value that was there.
    pub fn insert(&mut self, entity: Entity, value: T) -> Option<T> {
        let mut at = Cursor::default();
        if self.ids.seek(&mut at, entity) {
            return Some(std::mem::replace(self.row_mut(at), value));
        }
        self.ids.insert(&mut self.chunks, at, entity, value);
        None
    }

    pub fn remove(&mut self, entity: Entity) -> Option<T> {
        self.ids.find(entity).map(|at| self.ids.remove(&mut self.chunks, at))
    }

    /// Calls `visit` with the old and new value of each row that both columns have, except in the
    /// chunks that they share.
    #[inline]
    pub fn compare(&self, old: &Self, mut visit: impl FnMut(Entity, Cursor, &T, &T)) {
        self.ids.merge(
            &old.ids,
            #[inline(always)]
            |step| match step {
                Step::Chunks { was, is } if !Arc::ptr_eq(&old.chunks[was], &self.chunks[is]) => {
                    let values = old.chunks[was].iter().zip(self.chunks[is].iter());
                    let ids = &self.ids.chunks()[is];
                    for (row, (a, b)) in values.enumerate() {
                        visit(ids.id(row), Cursor { chunk: is, row }, a, b);
                    }
                }
                Step::Row { entity, was: Some(was), is: Some(is) } => {
                    visit(entity, is, old.row(was), self.row(is));
                }
                _ => {}
            },
        );
    }

    /// The rows of this column and of `other`, in id order. This column wins where both have one.
    pub fn into_union(self, other: Self) -> impl Iterator<Item = (Entity, T)> {
        let (mut ours, mut theirs) = (Cursor::default(), Cursor::default());
        std::iter::from_fn(move || {
            let (a, b) = (self.ids.at(ours), other.ids.at(theirs));
            let entity = a.into_iter().chain(b).min()?;
            let value = if a == Some(entity) { self.row(ours) } else { other.row(theirs) }.clone();
            if a == Some(entity) {
                ours = self.ids.after(ours);
            }
            if b == Some(entity) {
                theirs = other.ids.after(theirs);
            }
            Some((entity, value))
        })
    }
}
