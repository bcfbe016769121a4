//! The server's blocks: who is in which, and their frames.

use super::faults::Faults;
use super::veils::Veils;
use crate::field::{FieldMask, Precision, ROWS, RowMask, Table, rows_of, rows_where};
use crate::time::Tick;
use crate::wire::segment::{self, Cost, Footing};
use crate::wire::{Frame, Frames, Layout, Members, Store};
use crate::world::{Change, ComponentId, Entity, Map, PlayerId, Priority, Schema, World, Writes};
use foldhash::fast::FixedState;
use smallvec::SmallVec;
use std::collections::HashSet;
use std::ops::{Index, IndexMut, Range};
use triomphe::Arc;

pub(super) type BlockId = u32;

/// The clients that get a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Viewers {
    All,
    AllBut(PlayerId),
    Only(PlayerId),
}

impl Viewers {
    pub fn include(self, player: PlayerId) -> bool {
        match self {
            Self::All => true,
            Self::AllBut(other) => player != other,
            Self::Only(other) => player == other,
        }
    }
}

/// What the entities of a block have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    pub store: Store,
    pub viewers: Viewers,
    pub precision: Precision,
    pub priority: Priority,
    pub unit: Entity,
    pub parts: Parts,
}

pub(super) type Parts = SmallVec<[(ComponentId, FieldMask); 6]>;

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
    /// The rows in which a field with a `step` has changed since rest was last checked.
    pub stirred: RowMask,
    /// The rows in which `table` and `members` differ from the newest frame.
    differing: RowMask,
    frames: Frames,
    /// The oldest frame that a client may still build on, once this round has looked at the block.
    needed: Option<Tick>,
    /// Whether a change may go out only once. Its loss then costs a round trip, which rows that
    /// must be exact or together cannot afford.
    may_borrow: bool,
    /// This round's segments, as indices of `Blocks::encoded`.
    encoded: SmallVec<[(Footing, u32); 4]>,
}

/// A segment of this round.
pub(super) struct Encoded {
    /// In `Blocks::segments`.
    pub bytes: Range<usize>,
    /// In `Blocks::costs`.
    pub costs: Range<usize>,
    /// The frame without which it is not whole.
    pub lender: Option<Tick>,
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
            faults.note(ids[row], &world.schema.components[component].fields, bad)
        });
    }
}

pub(super) struct Blocks {
    blocks: Vec<Option<Block>>,
    /// By block, the tick of its newest frame or of its closing. Every client reads all of these in
    /// every round, so they lie together.
    pub changed: Vec<Tick>,
    free: Vec<BlockId>,
    /// The blocks of each kind that have a free row.
    roomy: Map<Kind, Vec<BlockId>>,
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
    pub encoded: Vec<Encoded>,
    pub segments: Vec<u8>,
    pub costs: Vec<Cost>,
}

impl Blocks {
    pub fn new(max_rows: usize) -> Self {
        Self {
            blocks: Vec::new(),
            changed: Vec::new(),
            free: Vec::new(),
            roomy: Map::default(),
            layouts: HashSet::default(),
            max_rows,
            opened: Vec::new(),
            written: Vec::new(),
            waiting: Vec::new(),
            sources: Vec::new(),
            queued: Vec::new(),
            visited: Vec::new(),
            encoded: Vec::new(),
            segments: Vec::new(),
            costs: Vec::new(),
        }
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

    /// Writes the queued rows, and adds to `woken` those that were at rest and have moved.
    pub fn write_queued(
        &mut self,
        (world, veils): (&World, &Veils),
        (component, changes): (ComponentId, &[Change]),
        faults: &mut Faults,
        woken: &mut Vec<(Entity, BlockId)>,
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
                let unseen = if block.kind.precision == Precision::Exact {
                    rows
                } else {
                    rows & !block.stirred
                };
                let stirred = rows_where(unseen, |row| writes.change(row).fields & stepped != 0);
                block.stirred |= stirred;
                let resting = if block.kind.precision == Precision::Exact { stirred } else { 0 };
                woken.extend(rows_of(resting).map(|row| (block.members.ids[row], id)));
            }
        }
    }

    fn is_full(&self, id: BlockId) -> bool {
        let members = &self[id].members;
        members.live.count_ones() as usize == members.layout.capacity().min(self.max_rows)
    }

    /// Gives the entity a row of zeros.
    pub fn add(&mut self, schema: &Schema, kind: &Kind, entity: Entity, tick: Tick) -> Placement {
        let roomy = self.roomy.get(kind).and_then(|blocks| blocks.last().copied());
        let id = roomy.unwrap_or_else(|| self.open(schema, kind, tick));
        let block = self.write(id);
        let members = Arc::make_mut(&mut block.members);
        let row = members.live.trailing_ones() as usize;
        members.live |= 1 << row;
        block.differing |= 1 << row;
        (members.ids[row], members.since[row]) = (entity, tick);
        if row == block.table.width() {
            let narrow = std::mem::take(&mut block.table);
            block.table.copy_from(&narrow, members.layout.shape, row + Table::WIDTH_STEP);
        }
        if self.is_full(id) {
            self.roomy.get_mut(kind).and_then(Vec::pop);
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
            differing: 0,
            frames: Frames::default(),
            needed: None,
            encoded: SmallVec::new(),
        });
        self.roomy.entry(kind.clone()).or_default().push(id);
        self.opened.push(id);
        id
    }

    pub fn remove(&mut self, at: Placement) {
        let (id, row) = (at.block(), at.row());
        if self.is_full(id) {
            self.roomy.entry(self[id].kind.clone()).or_default().push(id);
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
        let roomy = self.roomy.entry(kind.clone()).or_default();
        roomy.retain(|&other| other != id);
        if roomy.is_empty() {
            self.roomy.remove(&kind);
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
    #[inline]
    pub fn keep(&mut self, id: BlockId, tick: Tick) {
        let needed = &mut self[id].needed;
        if needed.replace(needed.map_or(tick, |needed| needed.min(tick))).is_none() {
            self.visited.push(id);
        }
    }

    /// Encodes the block's newest frame, and returns its index in `encoded`. Call [`Self::keep`]
    /// first.
    #[inline]
    pub fn encode(
        &mut self,
        id: BlockId,
        mut footing: Footing,
        (schema, tick): (&Schema, Tick),
    ) -> u32 {
        let block = self.blocks[id as usize].as_mut().expect("a subscription's block is open");
        footing.lender = footing.lender.filter(|_| block.may_borrow);
        if let Some(&(_, index)) = block.encoded.iter().find(|(cached, _)| *cached == footing) {
            return index;
        }
        let (index, bytes, costs) =
            (self.encoded.len() as u32, self.segments.len(), self.costs.len());
        let out = (&mut self.segments, &mut self.costs);
        let lender = segment::write(out, schema, tick, &block.frames, footing);
        let (bytes, costs) = (bytes..self.segments.len(), costs..self.costs.len());
        self.encoded.push(Encoded { bytes, costs, lender });
        block.encoded.push((footing, index));
        index
    }

    /// Drops the frames that no client needs, and all that lie before `horizon`.
    pub fn end_round(&mut self, horizon: Tick) {
        for id in self.visited.drain(..) {
            let Some(block) = &mut self.blocks[id as usize] else { continue };
            block.frames.forget_before(block.needed.take().unwrap_or(horizon).max(horizon));
            block.encoded.clear();
        }
        self.opened.clear();
        self.encoded.clear();
        self.segments.clear();
        self.costs.clear();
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
