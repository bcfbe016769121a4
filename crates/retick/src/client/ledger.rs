//! One store of confirmed state: its blocks, and where each entity was at each tick.
//!
//! Only packets write here. An entity's *tenures* come from the blocks that it joins and from the
//! notices that it has left. They carry the server's own ticks, so the order in which they arrive
//! does not matter.

use crate::field::{Rows, rows_of};
use crate::time::{Moment, Tick};
use crate::wire::segment::Segment;
use crate::wire::{Frame, Frames};
use crate::world::{ComponentId, Departure, Entity, Map, Towards};
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use triomphe::Arc;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Row {
        block: u32,
        row: u8,
    },
    /// In the other store.
    Released,
    Gone(Departure),
}

#[derive(Clone, Copy)]
pub(super) struct Tenure {
    pub from: Tick,
    /// The tick of the packet that told of it, which is no earlier.
    pub learned: Tick,
    pub place: Place,
}

#[derive(Default)]
pub(super) struct Block {
    pub frames: Frames,
    /// The server builds on no frame before this one again.
    floor: Tick,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub blocks: Vec<Block>,
    /// Each list ascends.
    tenures: Map<Entity, SmallVec<[Tenure; 2]>>,
    /// The tenures that the view has not acted on.
    agenda: BinaryHeap<Reverse<(Tick, Entity)>>,
    /// The entities that have a tenure to forget, and the tick after which they do.
    expiry: VecDeque<(Tick, Entity)>,
}

/// An entity's row at some time, and the next one with how far towards it that time lies.
pub(super) struct Sample<'a> {
    pub frame: &'a Frame,
    row: usize,
    towards: Option<(&'a Frame, usize, f32)>,
}

impl<'a> Sample<'a> {
    /// In each `Rows`, the first is the entity's.
    pub fn component(&self, component: ComponentId) -> Option<(Rows<'a>, Towards<'a>)> {
        let rows = self.frame.rows(component)?;
        let towards = self.towards.and_then(|(to, row, fraction)| {
            Some((
                to.rows(component)
                    .filter(|to| to.fields & rows.fields == rows.fields)?
                    .starting_at(row),
                fraction,
            ))
        });
        Some((rows.starting_at(self.row), towards))
    }
}

/// How much history to keep.
#[derive(Clone, Copy)]
pub(super) struct Retention {
    /// The client itself reads nothing before this tick.
    pub read_from: Tick,
    /// How far before a block's floor an overtaken packet may still reach.
    pub reorder_ticks: u64,
    /// Nobody needs anything before this tick.
    pub horizon: Tick,
}

impl Ledger {
    pub fn insert(&mut self, index: u32, segment: Segment, keep: Retention) {
        let Segment { mut frame, joined, floor } = segment;
        if self.blocks.len() <= index as usize {
            self.blocks.resize_with(index as usize + 1, Block::default);
        }
        // A change of members is repeated until it is acknowledged. Keeping one copy lets readers
        // tell by a pointer that nothing has changed.
        let known = self.blocks[index as usize].frames.at_or_before(frame.tick);
        let (mut new, members) = (joined, &frame.members);
        if let Some(known) =
            known.map(|known| &known.members).filter(|known| !Arc::ptr_eq(known, members))
        {
            new &= !known.common_rows(members, joined);
            if new == 0 && (known.live, &known.layout) == (members.live, &members.layout) {
                frame.members = known.clone();
            }
        }
        for row in rows_of(new) {
            let (from, place) =
                (frame.members.since[row], Place::Row { block: index, row: row as u8 });
            self.enter(frame.members.ids[row], Tenure { from, learned: frame.through, place });
        }
        let block = &mut self.blocks[index as usize];
        block.floor = block.floor.max(floor.unwrap_or_default());
        block.frames.insert(frame);
        let needed = keep.read_from.min(block.floor - keep.reorder_ticks);
        block.frames.forget_before(needed.max(keep.horizon));
    }

    /// Empties a block that the server had closed by `tick`, unless its number is in use again.
    pub fn close(&mut self, index: u32, tick: Tick) {
        let block = self.blocks.get_mut(index as usize);
        if let Some(block) =
            block.filter(|block| block.frames.newest().is_some_and(|f| f.tick <= tick))
        {
            *block = Block::default();
        }
    }

    pub fn enter(&mut self, entity: Entity, tenure: Tenure) {
        let tenures = self.tenures.entry(entity).or_default();
        if let Err(at) = tenures.binary_search_by_key(&tenure.from, |tenure| tenure.from) {
            tenures.insert(at, tenure);
            self.agenda.push(Reverse((tenure.from, entity)));
            if tenures.len() > 1 || !matches!(tenure.place, Place::Row { .. }) {
                self.expiry.push_back((tenure.learned, entity));
            }
        }
    }

    pub fn forget_before(&mut self, horizon: Tick) {
        while let Some((_, entity)) = self.expiry.pop_front_if(|(tick, _)| *tick < horizon) {
            let Some(tenures) = self.tenures.get_mut(&entity) else { continue };
            let past = tenures.iter().take_while(|tenure| tenure.learned < horizon).count();
            let still_holds = past > 0 && matches!(tenures[past - 1].place, Place::Row { .. });
            tenures.drain(..past - usize::from(still_holds));
            if tenures.is_empty() {
                self.tenures.remove(&entity);
            }
        }
    }

    /// Adds to `out` the entities whose tenure has changed by `tick`.
    pub fn take_agenda(&mut self, tick: Tick, out: &mut Vec<Entity>) {
        while self.agenda.peek().is_some_and(|Reverse((from, _))| *from <= tick) {
            out.extend(self.agenda.pop().map(|Reverse((_, entity))| entity));
        }
    }

    pub fn tenure(&self, entity: Entity, tick: Tick) -> Option<Tenure> {
        self.tenures.get(&entity)?.iter().rfind(|tenure| tenure.from <= tick).copied()
    }

    pub fn next_tenure(&self, entity: Entity, tick: Tick) -> Option<Tenure> {
        self.tenures.get(&entity)?.iter().find(|tenure| tenure.from > tick).copied()
    }

    pub fn latest(&self, entity: Entity) -> Option<Place> {
        self.tenures.get(&entity)?.last().map(|tenure| tenure.place)
    }

    pub fn place(&self, entity: Entity, tick: Tick) -> Option<Place> {
        self.tenure(entity, tick).map(|tenure| tenure.place)
    }

    /// The entity's latest frame at or before `tick`, or else its first, and its row there.
    pub fn find(&self, entity: Entity, tick: Tick) -> Option<(&Frame, usize)> {
        let Place::Row { block, row } = self.place(entity, tick)? else { return None };
        let frames = self.blocks[block as usize].frames.iter();
        let mut frames = frames.filter(|frame| frame.members.holds(row.into(), entity));
        let frame = frames.clone().rfind(|frame| frame.tick <= tick).or_else(|| frames.next())?;
        Some((frame, row.into()))
    }

    /// The frame that is known to hold the entity at `tick`, and its row there.
    pub fn spoken(&self, entity: Entity, tick: Tick) -> Option<(&Frame, usize)> {
        self.find(entity, tick).filter(|(frame, _)| (frame.tick..=frame.through).contains(&tick))
    }

    /// The rows of an entity that `time` lies between, following it into its next block if need be.
    pub fn sample(&self, entity: Entity, time: Moment) -> Option<Sample<'_>> {
        let (frame, row) = self.find(entity, time.tick)?;
        let past = time.ticks_after(frame.through);
        let next = (past > 0.0).then(|| {
            let Place::Row { block, .. } = self.place(entity, time.tick)? else { return None };
            let frames = &self.blocks[block as usize].frames;
            let same_block = frames
                .get(frames.count_through(frame.tick))
                .filter(|next| next.members.holds(row, entity));
            let moved = || self.find(entity, self.next_tenure(entity, time.tick)?.from);
            same_block.map(|next| (next, row)).or_else(moved)
        });
        let teleports = |frame: &Frame, row: usize| frame.teleports().map(|counts| counts[row]);
        let next = next.flatten().filter(|&(to, at)| teleports(to, at) == teleports(frame, row));
        let towards = next
            .map(|(to, at)| (to, at, (past / to.tick.since(frame.through).max(1) as f64) as f32));
        Some(Sample { frame, row, towards })
    }

    /// The frames that are known to hold at `tick`.
    pub fn covering(&self, tick: Tick) -> impl Iterator<Item = &Frame> {
        self.blocks.iter().filter_map(move |block| block.frames.covering(tick))
    }
}
