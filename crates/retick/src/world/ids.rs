//! The sorted entities of a column, and the shape of its chunks.

use super::Entity;
use crate::field::ROWS;
use std::ops::Deref;
use triomphe::Arc;

/// The place of a row. A cursor that is right or nearly right makes a look-up cheap.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    pub chunk: usize,
    pub row: usize,
}

/// Up to [`ROWS`] ascending ids, and never none.
#[derive(Clone)]
pub(crate) struct Chunk {
    first: Entity,
    last: Entity,
    /// The length if the ids are consecutive, as those from the server's counter tend to be, and
    /// otherwise 1. Finding an id within this many of `first` reads nothing else.
    run: u64,
    ids: Arc<Vec<Entity>>,
}

impl Chunk {
    fn new(ids: Arc<Vec<Entity>>) -> Self {
        let (first, last) = (ids[0], ids[ids.len() - 1]);
        let dense = last.to_bits() - first.to_bits() < ids.len() as u64;
        Self { first, last, run: if dense { ids.len() as u64 } else { 1 }, ids }
    }

    #[inline(always)]
    pub fn id(&self, row: usize) -> Entity {
        match (row as u64) < self.run {
            true => Entity::from_bits(self.first.to_bits() + row as u64),
            false => self.ids[row],
        }
    }
}

impl Deref for Chunk {
    type Target = [Entity];

    #[inline(always)]
    fn deref(&self) -> &[Entity] {
        &self.ids
    }
}

#[derive(Clone, Default)]
pub(crate) struct Ids {
    chunks: Arc<Vec<Chunk>>,
    len: usize,
}

/// A piece of two lists of ids.
pub(super) enum Step {
    /// Two chunks with the same ids.
    Chunks {
        was: usize,
        is: usize,
    },
    Row {
        entity: Entity,
        was: Option<Cursor>,
        is: Option<Cursor>,
    },
}

impl Ids {
    /// Each chunk ascends, and follows the one before.
    pub(super) fn from_chunks(chunks: impl Iterator<Item = Vec<Entity>>) -> Self {
        let chunks: Vec<_> = chunks.map(|ids| Chunk::new(Arc::new(ids))).collect();
        Self { len: chunks.iter().map(|chunk| chunk.len()).sum(), chunks: Arc::new(chunks) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Entity> {
        self.chunks.iter().flat_map(|chunk| chunk.iter().copied())
    }

    pub fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.chunks, &other.chunks)
    }

    #[inline]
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

    #[inline]
    pub fn find(&self, entity: Entity) -> Option<Cursor> {
        let mut at = Cursor::default();
        self.seek(&mut at, entity).then_some(at)
    }

    /// Moves `at` to `entity`, or to where it belongs. Returns whether it is there.
    #[inline(always)]
    pub fn seek(&self, at: &mut Cursor, entity: Entity) -> bool {
        let Some(chunk) = self.chunks.get(at.chunk) else { return self.search(at, entity) };
        let offset = entity.to_bits().wrapping_sub(chunk.first.to_bits());
        if offset < chunk.run {
            at.row = offset as usize;
            return true;
        }
        (entity <= chunk.last && chunk.get(at.row) == Some(&entity)) || self.search(at, entity)
    }

    #[inline(always)]
    fn search(&self, at: &mut Cursor, entity: Entity) -> bool {
        std::hint::cold_path();
        let found;
        (*at, found) = self.search_from(at.chunk, entity);
        found
    }

    #[inline(never)]
    fn search_from(&self, hint: usize, entity: Entity) -> (Cursor, bool) {
        let spans = |&at: &usize| {
            self.chunks.get(at).is_some_and(|it| (it.first..=it.last).contains(&entity))
        };
        let index = [hint, hint + 1].into_iter().find(spans).unwrap_or_else(|| {
            let later = self.chunks.partition_point(|chunk| chunk.last < entity);
            later.min(self.chunks.len().saturating_sub(1))
        });
        let Some(chunk) = self.chunks.get(index) else { return (Cursor::default(), false) };
        let offset = entity.to_bits().wrapping_sub(chunk.first.to_bits());
        let row =
            if offset < chunk.run { Ok(offset as usize) } else { chunk.binary_search(&entity) };
        (Cursor { chunk: index, row: row.unwrap_or_else(|gap| gap) }, row.is_ok())
    }

    /// Adds a row where [`Self::seek`] says that it belongs, here and in `values`.
    pub(super) fn insert<T: Clone>(
        &mut self,
        values: &mut Vec<Arc<Vec<T>>>,
        at: Cursor,
        entity: Entity,
        value: T,
    ) {
        let chunks = Arc::make_mut(&mut self.chunks);
        self.len += 1;
        // Ascending ids fill whole chunks instead of leaving each half empty.
        if chunks.is_empty() || at.row == ROWS {
            chunks.push(Chunk::new(Arc::new(vec![entity])));
            return values.push(Arc::new(vec![value]));
        }
        let ids = Arc::make_mut(&mut chunks[at.chunk].ids);
        let rows = Arc::make_mut(&mut values[at.chunk]);
        ids.insert(at.row, entity);
        rows.insert(at.row, value);
        if ids.len() > ROWS {
            let (ids, rows) = (ids.split_off(ROWS / 2), rows.split_off(ROWS / 2));
            chunks.insert(at.chunk + 1, Chunk::new(Arc::new(ids)));
            values.insert(at.chunk + 1, Arc::new(rows));
        }
        chunks[at.chunk] = Chunk::new(chunks[at.chunk].ids.clone());
    }

    /// Takes a row out, here and in `values`.
    pub(super) fn remove<T: Clone>(&mut self, values: &mut Vec<Arc<Vec<T>>>, at: Cursor) -> T {
        let chunks = Arc::make_mut(&mut self.chunks);
        self.len -= 1;
        Arc::make_mut(&mut chunks[at.chunk].ids).remove(at.row);
        let value = Arc::make_mut(&mut values[at.chunk]).remove(at.row);
        let left = chunks[at.chunk].len();
        if left == 0 {
            chunks.remove(at.chunk);
            values.remove(at.chunk);
            return value;
        }
        if chunks.get(at.chunk + 1).is_some_and(|next| left + next.len() <= ROWS / 2) {
            let (ids, rows) = (chunks.remove(at.chunk + 1), values.remove(at.chunk + 1));
            Arc::make_mut(&mut chunks[at.chunk].ids).extend_from_slice(&ids);
            Arc::make_mut(&mut values[at.chunk]).extend_from_slice(&rows);
        }
        chunks[at.chunk] = Chunk::new(chunks[at.chunk].ids.clone());
        value
    }

    /// Walks both lists in id order. Two chunks that share their ids come as one step.
    #[inline]
    pub(super) fn merge(&self, old: &Self, mut step: impl FnMut(Step)) {
        let (mut was, mut is) = (Cursor::default(), Cursor::default());
        loop {
            let chunks = old.chunks.get(was.chunk).zip(self.chunks.get(is.chunk));
            if was.row == 0
                && is.row == 0
                && chunks.is_some_and(|(a, b)| Arc::ptr_eq(&a.ids, &b.ids))
            {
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
        if !self.is_shared_with(old) {
            self.merge(old, |step| match step {
                Step::Row { entity, was, is } if was.is_some() != is.is_some() => out.push(entity),
                _ => {}
            });
        }
    }
}
