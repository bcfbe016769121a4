//! The server's blocks: who is in which, and their frames.

use super::faults::Faults;
use super::kind::{Kind, Viewers};
use super::veils::Veils;
use crate::field::{FieldMask, Precision, ROWS, RowMask, Table, rows_of, rows_where};
use crate::time::Tick;
use crate::wire::{Frame, Frames, Layout, Members, Store};
use crate::world::{Change, ComponentId, Entity, Map, Priority, Schema, World, Writes};
use foldhash::fast::FixedState;
use std::collections::HashSet;
use std::ops::{Index, IndexMut, Range};
use triomphe::Arc;

pub(super) type BlockId = u32;

/// A row of a block. An entity that many clients see has many, so it takes one word.
#[derive(Clone, Copy)]
pub(super) struct Placement(u32);

impl Placement {
    #[inline]
    pub fn block(self) -> BlockId {
        self.0 / ROWS as u32
    }

    #[inline]
    pub fn row(self) -> u8 {
        (self.0 % ROWS as u32) as u8
    }
}

pub(super) struct Block {
    pub kind: Kind,
    /// Tells this block from earlier ones with its id.
    pub opened: Tick,
    pub members: Arc<Members>,
    /// The lanes of the next frame.
    pub table: Table,
    /// The rows in which a field with a `step` has changed since that was last looked at.
    pub stirred: RowMask,
    /// In an exact block, the rows that have stirred in one round and in two, since this tick.
    stirs: ([RowMask; 2], Tick),
    /// The rows that this round has given a bad value, which only rounding mends.
    faulty: RowMask,
    /// The rows in which `table` and `members` differ from the newest frame.
    differing: RowMask,
    pub frames: Frames,
    /// The oldest frame that a client may still build on, once this round has looked at the block.
    needed: Option<Tick>,
    /// Whether a change may go out only once. Its loss then costs a round trip, which rows that
    /// must be exact or together cannot afford.
    pub may_borrow: bool,
}

impl Block {
    /// Writes one component of some rows, if the block has that component.
    pub fn fill(
        &mut self,
        (world, veils): (&World, &Veils),
        component: ComponentId,
        writes: Writes<'_>,
        faults: &mut Faults,
    ) {
        let Members { layout, ids, .. } = &*self.members;
        let Some(part) = layout.part(component) else { return };
        let out = self.table.rows_mut(part.before, part.fields, layout.precision);
        let veil = |row: usize, target| matches!(self.kind.viewers, Viewers::Only(player) if veils.hides(ids[row], target, player));
        self.differing |= world.columns[component].write(writes, out, &veil, &mut |row, bad| {
            self.faulty |= 1 << row;
            faults.note(ids[row], &world.schema.components[component].fields, bad)
        });
    }
}

/// The open blocks of one kind.
#[derive(Default)]
struct Shelf {
    count: usize,
    /// Those that have a free row.
    roomy: Vec<BlockId>,
}

#[derive(Default)]
pub(super) struct Blocks {
    blocks: Vec<Option<Block>>,
    /// By block, the tick of its newest frame or of its closing. Every client reads all of these in
    /// every round, so they lie together.
    pub changed: Vec<Tick>,
    free: Vec<BlockId>,
    shelves: Map<Kind, Shelf>,
    /// Blocks that are alike share one, which then stays in the cache.
    layouts: HashSet<Arc<Layout>, FixedState>,
    max_rows: usize,
    /// The blocks opened in this round. A round is one publication and its snapshots.
    pub opened: Vec<BlockId>,
    written: Vec<BlockId>,
    /// By block, the rows of one component that wait to be written and the change that goes into
    /// each. Then the blocks that have any.
    waiting: Vec<RowMask>,
    sources: Vec<[u32; ROWS]>,
    queued: Vec<BlockId>,
    /// The blocks whose `needed` is set.
    visited: Vec<BlockId>,
}

impl Blocks {
    pub fn new(max_rows: usize) -> Self {
        Self { max_rows, ..Self::default() }
    }

    /// Every id that a block may have.
    pub fn ids(&self) -> Range<BlockId> {
        0..self.blocks.len() as BlockId
    }

    #[inline]
    pub fn get(&self, id: BlockId) -> Option<&Block> {
        self.blocks[id as usize].as_ref()
    }

    pub fn was_open_at(&self, id: BlockId, tick: Tick) -> bool {
        self.get(id).is_some_and(|block| block.opened <= tick)
    }

    /// The tick at which a row got its entity.
    pub fn since(&self, at: Placement) -> Tick {
        self[at.block()].members.since[usize::from(at.row())]
    }

    /// The block, which is going to get a frame if its lanes or members change.
    #[inline]
    pub fn write(&mut self, id: BlockId) -> &mut Block {
        self.written.push(id);
        &mut self[id]
    }

    #[inline]
    pub fn queue(&mut self, at: Placement, change: u32) {
        let (id, row) = (at.block() as usize, at.row());
        if self.waiting[id] == 0 {
            self.queued.push(at.block());
        }
        self.waiting[id] |= 1 << row;
        self.sources[id][usize::from(row)] = change;
    }

    pub fn write_queued(
        &mut self,
        (world, veils): (&World, &Veils),
        (component, changes): (ComponentId, &[Change]),
        faults: &mut Faults,
    ) {
        let stepped = world.schema.components[component].stepped;
        self.written.extend(&self.queued);
        for id in self.queued.drain(..) {
            let rows = std::mem::take(&mut self.waiting[id as usize]);
            let writes = Writes { rows, sources: &self.sources[id as usize], changes };
            let block = self.blocks[id as usize].as_mut().expect("a placement's block is open");
            block.fill((world, veils), component, writes, faults);
            let stepped =
                block.members.layout.part(component).map_or(0, |part| part.fields & stepped);
            if stepped != 0 && block.kind.store == Store::Interpolated {
                let has_stirred = |row| writes.change(row).fields & stepped != 0;
                block.stirred |= rows_where(rows & !block.stirred, has_stirred);
            }
        }
    }

    /// Adds to `out` the exact rows that have stirred for the third time within `window` ticks.
    /// Moving a row costs more than a few exact changes do.
    pub fn find_woken(&mut self, tick: Tick, window: u64, out: &mut Vec<(Entity, BlockId)>) {
        for &id in &self.written {
            let is_exact = |it: &&mut Block| it.kind.precision == Precision::Exact;
            let Some(block) = self.blocks[id as usize].as_mut().filter(is_exact) else { continue };
            let (stirred, (rows, since)) = (std::mem::take(&mut block.stirred), block.stirs);
            let ([once, twice], since) =
                if tick.since(since) > window { ([0; 2], tick) } else { (rows, since) };
            block.stirs = ([once | stirred, twice | once & stirred], since);
            let woken = stirred & (twice | std::mem::take(&mut block.faulty));
            out.extend(rows_of(woken).map(|row| (block.members.ids[row], id)));
        }
    }

    /// Whether a row that has just been filled would show a bad value.
    pub fn needs_rounding(&self, at: Placement) -> bool {
        let Block { kind, faulty, .. } = &self[at.block()];
        (kind.store, kind.precision) == (Store::Interpolated, Precision::Exact)
            && faulty >> at.row() & 1 != 0
    }

    /// Whether a newcomer of this kind is likely to move, going by the others.
    pub fn is_restless(&self, kind: &Kind) -> bool {
        let [moving, resting] = [Precision::Rounded, Precision::Exact].map(|precision| {
            self.shelves.get(&Kind { precision, ..kind.clone() }).map_or(0, |shelf| shelf.count)
        });
        moving >= resting.max(1)
    }

    fn is_full(&self, id: BlockId) -> bool {
        let members = &self[id].members;
        members.live.count_ones() as usize == members.layout.capacity().min(self.max_rows)
    }

    /// Gives the entity a row of zeros.
    pub fn add(&mut self, schema: &Schema, kind: &Kind, entity: Entity, tick: Tick) -> Placement {
        let roomy = self.shelves.get(kind).and_then(|shelf| shelf.roomy.last().copied());
        let id = roomy.unwrap_or_else(|| self.open(schema, kind, tick));
        let block = self.write(id);
        let members = Arc::make_mut(&mut block.members);
        let row = members.live.trailing_ones() as usize;
        members.live |= 1 << row;
        block.differing |= 1 << row;
        block.stirs.0 = block.stirs.0.map(|rows| rows & !(1 << row));
        block.stirred &= !(1 << row);
        block.faulty &= !(1 << row);
        block.stirred |= RowMask::from(kind.precision == Precision::Rounded) << row;
        (members.ids[row], members.since[row]) = (entity, tick);
        if row == block.table.width() {
            let narrow = std::mem::take(&mut block.table);
            block.table.copy_from(&narrow, members.layout.shape, row + Table::WIDTH_STEP);
        }
        if self.is_full(id) {
            self.shelves.get_mut(kind).and_then(|shelf| shelf.roomy.pop());
        }
        Placement(id * ROWS as u32 + row as u32)
    }

    fn open(&mut self, schema: &Schema, kind: &Kind, tick: Tick) -> BlockId {
        let layout = Layout::new(schema, kind.precision, kind.parts.iter().copied());
        let layout = self.layouts.get(&layout).cloned().unwrap_or_else(|| Arc::new(layout));
        self.layouts.insert(layout.clone());
        let mut table = Table::default();
        table.reset(layout.shape, Table::WIDTH_STEP);
        let id = self.free.pop().unwrap_or_else(|| {
            self.blocks.push(None);
            self.changed.push(tick);
            self.waiting.push(0);
            self.sources.push([0; ROWS]);
            self.ids().end - 1
        });
        let is_rewound = |&(component, fields): &(ComponentId, FieldMask)| {
            schema.components[component].rewound & fields != 0
        };
        self.blocks[id as usize] = Some(Block {
            may_borrow: kind.store == Store::Interpolated
                && kind.priority != Priority::Always
                && kind.unit == Entity::NONE
                && layout.shape.blobs == 0
                && !kind.parts.iter().any(is_rewound),
            kind: kind.clone(),
            opened: tick,
            members: Arc::new(Members::new(layout)),
            table,
            stirred: 0,
            stirs: ([0; 2], tick),
            faulty: 0,
            differing: 0,
            frames: Frames::default(),
            needed: None,
        });
        let shelf = self.shelves.entry(kind.clone()).or_default();
        shelf.count += 1;
        shelf.roomy.push(id);
        self.opened.push(id);
        id
    }

    pub fn remove(&mut self, at: Placement) {
        let (id, row) = (at.block(), at.row());
        if self.is_full(id) {
            self.shelves.entry(self[id].kind.clone()).or_default().roomy.push(id);
        }
        let block = self.write(id);
        Arc::make_mut(&mut block.members).live &= !(1 << row);
        block.table.clear_row(row.into());
        block.differing |= 1 << row;
    }

    /// Frees an empty block. No block may be opened before the round ends.
    pub fn close(&mut self, id: BlockId, tick: Tick) {
        self.changed[id as usize] = tick;
        let Some(Block { kind, .. }) = self.blocks[id as usize].take() else { return };
        let shelf = self.shelves.entry(kind.clone()).or_default();
        shelf.roomy.retain(|&other| other != id);
        shelf.count -= 1;
        if shelf.count == 0 {
            self.shelves.remove(&kind);
        }
        self.free.push(id);
        self.layouts.retain(|layout| !layout.is_unique());
    }

    /// Makes a frame of each block that has changed.
    pub fn freeze(&mut self, tick: Tick) {
        let mut written = std::mem::take(&mut self.written);
        for id in written.drain(..) {
            let block = &mut self[id];
            let changed = std::mem::take(&mut block.differing);
            if changed != 0 {
                let (mut copy, members) = (block.frames.take_spare(), block.members.clone());
                copy.copy_from(&block.table, members.layout.shape, block.table.width());
                block.frames.insert(Frame::new(tick, members, copy, changed));
                self.changed[id as usize] = tick;
                self.keep(id, tick);
            }
        }
        self.written = written;
    }

    /// Keeps the block's frames from `tick` on, past the end of this round.
    pub fn keep(&mut self, id: BlockId, tick: Tick) {
        let needed = &mut self[id].needed;
        if needed.replace(needed.map_or(tick, |needed| needed.min(tick))).is_none() {
            self.visited.push(id);
        }
    }

    /// Drops the frames that no client needs, and all that lie before `horizon`.
    pub fn end_round(&mut self, horizon: Tick) {
        for id in self.visited.drain(..) {
            let Some(block) = &mut self.blocks[id as usize] else { continue };
            block.frames.forget_before(block.needed.take().unwrap_or(horizon).max(horizon));
        }
        self.opened.clear();
    }
}

impl Index<BlockId> for Blocks {
    type Output = Block;

    #[inline]
    fn index(&self, id: BlockId) -> &Block {
        self.get(id).expect("the block is open")
    }
}

impl IndexMut<BlockId> for Blocks {
    #[inline]
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        self.blocks[id as usize].as_mut().expect("the block is open")
    }
}
