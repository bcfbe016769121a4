//! The values of one component: id-sorted chunks, copied on write.
//!
//! Cloning a column shares its chunks, so saving a tick costs a pointer for every 64 rows, and two
//! ticks differ only in the chunks that they do not share.

use super::Entity;
use crate::field::ROWS;
use triomphe::Arc;

/// The place of a row. A cursor that is right or nearly right makes a look-up cheap.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    pub chunk: usize,
    pub row: usize,
}

/// The entities of a column, ascending. No chunk is empty.
#[derive(Clone, Default)]
pub(crate) struct Ids {
    chunks: Arc<Vec<Arc<Vec<Entity>>>>,
    len: usize,
}

impl Ids {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn chunks(&self) -> &[Arc<Vec<Entity>>] {
        &self.chunks
    }

    pub fn iter(&self) -> impl Iterator<Item = Entity> {
        self.chunks.iter().flat_map(|chunk| chunk.iter().copied())
    }

    #[inline(always)]
    pub fn at(&self, at: Cursor) -> Option<Entity> {
        self.chunks.get(at.chunk)?.get(at.row).copied()
    }

    /// The row after `at`, which is a row.
    #[inline]
    pub fn after(&self, at: Cursor) -> Cursor {
        if at.row + 1 < self.chunks[at.chunk].len() {
            Cursor { row: at.row + 1, ..at }
        } else {
            Cursor { chunk: at.chunk + 1, row: 0 }
        }
    }

    pub fn find(&self, entity: Entity) -> Option<Cursor> {
        self.search(0, entity).ok()
    }

    /// Moves `at` to `entity`, or to where it would be. Returns whether it is there.
    #[inline(always)]
    pub fn seek(&self, at: &mut Cursor, entity: Entity) -> bool {
        self.at(*at) == Some(entity) || {
            let found = self.search(at.chunk, entity);
            *at = found.unwrap_or_else(|gap| gap);
            found.is_ok()
        }
    }

    /// Where `entity` is, or where it belongs. Tries the chunk `hint` first.
    fn search(&self, hint: usize, entity: Entity) -> Result<Cursor, Cursor> {
        let ends_before = |chunk: &Arc<Vec<Entity>>| chunk[chunk.len() - 1] < entity;
        let chunk = match self.chunks.get(hint) {
            Some(chunk) if chunk[0] <= entity && !ends_before(chunk) => hint,
            _ => self.chunks.partition_point(ends_before).min(self.chunks.len().saturating_sub(1)),
        };
        let ids = self.chunks.get(chunk).ok_or(Cursor::default())?;
        let at = |row| Cursor { chunk, row };
        ids.binary_search(&entity).map(at).map_err(at)
    }

    /// Walks both lists in id order. Two chunks that share their ids come as one step.
    #[inline]
    fn merge(&self, old: &Self, mut step: impl FnMut(Step)) {
        let (mut was, mut is) = (Cursor::default(), Cursor::default());
        loop {
            let chunks = old.chunks.get(was.chunk).zip(self.chunks.get(is.chunk));
            if was.row == 0 && is.row == 0 && chunks.is_some_and(|(a, b)| Arc::ptr_eq(a, b)) {
                step(Step::Chunks { was: was.chunk, is: is.chunk });
                was.chunk += 1;
                is.chunk += 1;
                continue;
            }
            let (a, b) = (old.at(was), self.at(is));
            let Some(entity) = a.into_iter().chain(b).min() else { return };
            let (a, b) = ((a == Some(entity)).then_some(was), (b == Some(entity)).then_some(is));
            step(Step::Row { entity, was: a, is: b });
            was = a.map_or(was, |at| old.after(at));
            is = b.map_or(is, |at| self.after(at));
        }
    }

    /// Adds to `out` the entities that are in one list and not in the other.
    pub fn differences(&self, old: &Self, out: &mut Vec<Entity>) {
        if !Arc::ptr_eq(&self.chunks, &old.chunks) {
            self.merge(old, |step| match step {
                Step::Row { entity, was, is } if was.is_some() != is.is_some() => out.push(entity),
                _ => {}
            });
        }
    }
}

enum Step {
    Chunks { was: usize, is: usize },
    Row { entity: Entity, was: Option<Cursor>, is: Option<Cursor> },
}

pub(crate) struct Column<T> {
    ids: Ids,
    /// Chunk for chunk and row for row, the values of `ids`.
    chunks: Vec<Arc<Vec<T>>>,
}

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self { ids: Ids::default(), chunks: Vec::new() }
    }
}

impl<T> Clone for Column<T> {
    fn clone(&self) -> Self {
        Self { ids: self.ids.clone(), chunks: self.chunks.clone() }
    }

    /// Touches no count of a chunk that the two share already.
    fn clone_from(&mut self, source: &Self) {
        if !Arc::ptr_eq(&self.ids.chunks, &source.ids.chunks) {
            self.ids = source.ids.clone();
        }
        self.chunks.truncate(source.chunks.len());
        let (kept, added) = source.chunks.split_at(self.chunks.len());
        for (ours, theirs) in self.chunks.iter_mut().zip(kept) {
            if !Arc::ptr_eq(ours, theirs) {
                *ours = theirs.clone();
            }
        }
        self.chunks.extend_from_slice(added);
    }
}

impl<T: Clone> Column<T> {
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
        &mut Arc::make_mut(&mut self.chunks[at.chunk])[at.row]
    }

    /// The row, if writing to it needs no copy.
    #[inline(always)]
    pub fn unshared_row(&mut self, at: Cursor) -> Option<&mut T> {
        Arc::get_mut(&mut self.chunks[at.chunk]).map(|rows| &mut rows[at.row])
    }

    #[inline(always)]
    pub fn seek(&self, at: &mut Cursor, entity: Entity) -> Option<&T> {
        self.ids.seek(at, entity).then(|| self.row(*at))
    }

    pub fn get(&self, entity: Entity) -> Option<&T> {
        self.ids.find(entity).map(|at| self.row(at))
    }

    pub fn chunks(&self) -> impl Iterator<Item = (&[Entity], &[T])> {
        self.ids.chunks.iter().zip(&self.chunks).map(|(ids, rows)| (&ids[..], &rows[..]))
    }

    /// The chunks that have been written since the column was last cloned.
    pub fn written_chunks(&mut self) -> impl Iterator<Item = (&[Entity], &mut [T])> {
        let chunks = self.ids.chunks.iter().zip(&mut self.chunks);
        chunks.filter_map(|(ids, rows)| Some((&ids[..], &mut Arc::get_mut(rows)?[..])))
    }

    /// Whether both columns have the very same chunk at this place.
    pub fn shares_chunk(&self, other: &Self, chunk: usize) -> bool {
        other.chunks.get(chunk).is_some_and(|theirs| Arc::ptr_eq(theirs, &self.chunks[chunk]))
    }

    /// Returns the value that was there.
    pub fn insert(&mut self, entity: Entity, value: T) -> Option<T> {
        let at = match self.ids.search(0, entity) {
            Ok(at) => return Some(std::mem::replace(self.row_mut(at), value)),
            Err(gap) => gap,
        };
        insert_row(Arc::make_mut(&mut self.ids.chunks), at, entity);
        insert_row(&mut self.chunks, at, value);
        self.ids.len += 1;
        None
    }

    pub fn remove(&mut self, entity: Entity) -> Option<T> {
        let at = self.ids.find(entity)?;
        remove_row(Arc::make_mut(&mut self.ids.chunks), at);
        self.ids.len -= 1;
        Some(remove_row(&mut self.chunks, at))
    }

    /// Calls `visit` with the old and new value of each row that both columns have, except in the
    /// chunks that they share.
    #[inline]
    pub fn compare(&self, old: &Self, mut visit: impl FnMut(Entity, Cursor, &T, &T)) {
        self.ids.merge(&old.ids, |step| match step {
            Step::Chunks { was, is } if !Arc::ptr_eq(&old.chunks[was], &self.chunks[is]) => {
                let values = old.chunks[was].iter().zip(self.chunks[is].iter());
                for (row, (&entity, (a, b))) in self.ids.chunks[is].iter().zip(values).enumerate() {
                    visit(entity, Cursor { chunk: is, row }, a, b);
                }
            }
            Step::Row { entity, was: Some(was), is: Some(is) } => {
                visit(entity, is, old.row(was), self.row(is));
            }
            _ => {}
        });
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

/// Ids and values go through the same two functions, which keeps their chunks the same shape.
fn insert_row<T: Clone>(chunks: &mut Vec<Arc<Vec<T>>>, at: Cursor, value: T) {
    // Ascending ids fill whole chunks instead of leaving each half empty.
    if chunks.is_empty() || at.row == ROWS {
        return chunks.push(Arc::new(vec![value]));
    }
    let rows = Arc::make_mut(&mut chunks[at.chunk]);
    rows.insert(at.row, value);
    if rows.len() > ROWS {
        let upper = rows.split_off(ROWS / 2);
        chunks.insert(at.chunk + 1, Arc::new(upper));
    }
}

fn remove_row<T: Clone>(chunks: &mut Vec<Arc<Vec<T>>>, at: Cursor) -> T {
    let value = Arc::make_mut(&mut chunks[at.chunk]).remove(at.row);
    let left = chunks[at.chunk].len();
    if left == 0 {
        chunks.remove(at.chunk);
    } else if chunks.get(at.chunk + 1).is_some_and(|next| left + next.len() <= ROWS / 2) {
        let next = chunks.remove(at.chunk + 1);
        Arc::make_mut(&mut chunks[at.chunk]).extend_from_slice(&next);
    }
    value
}
