//! The segments of one round, each encoded once for all clients that build on the same frames.

use super::blocks::{BlockId, Blocks};
use crate::time::Tick;
use crate::wire::segment::{self, Cost, Footing, Gathered};
use crate::world::Schema;
use std::ops::Range;

/// The place of a segment among those of its round.
pub(super) type SegmentId = u32;

pub(super) struct Encoded {
    footing: Footing,
    /// Another segment of the same block.
    sibling: Option<SegmentId>,
    pub bytes: Range<usize>,
    costs: Range<usize>,
    /// The frame without which it is not whole.
    pub lender: Option<Tick>,
}

/// What this round has wanted of a block.
#[derive(Clone, Copy)]
struct Visit {
    /// The oldest frame that a client may still build on.
    needed: Tick,
    last: Option<SegmentId>,
}

#[derive(Default)]
pub(super) struct Encoder {
    /// By block, and then the blocks that have one.
    visits: Vec<Option<Visit>>,
    visited: Vec<BlockId>,
    encoded: Vec<Encoded>,
    bytes: Vec<u8>,
    costs: Vec<Cost>,
    gathered: Gathered,
}

impl Encoder {
    pub fn begin_round(&mut self, blocks: &Blocks) {
        self.visits.resize(blocks.ids().len(), None);
    }

    /// Keeps the block's frames from `tick` on, past the end of this round.
    #[inline]
    pub fn keep(&mut self, id: BlockId, tick: Tick) {
        let visit = self.visits[id as usize].get_or_insert_with(|| {
            self.visited.push(id);
            Visit { needed: tick, last: None }
        });
        visit.needed = visit.needed.min(tick);
    }

    /// Encodes the newest frame of a block that is [kept](Self::keep).
    #[inline]
    pub fn encode(
        &mut self,
        (blocks, schema, tick): (&Blocks, &Schema, Tick),
        id: BlockId,
        footing: Footing,
    ) -> SegmentId {
        let visit = self.visits[id as usize].as_mut().expect("the block is kept");
        let mut known = std::iter::successors(visit.last, |&it| self.encoded[it as usize].sibling);
        if let Some(same) = known.find(|&it| self.encoded[it as usize].footing == footing) {
            return same;
        }
        let (new, bytes, costs) = (self.encoded.len() as u32, self.bytes.len(), self.costs.len());
        let out = (&mut self.bytes, &mut self.costs, &mut self.gathered);
        let lender = segment::write(out, schema, tick, &blocks[id].frames, footing);
        let (bytes, costs) = (bytes..self.bytes.len(), costs..self.costs.len());
        self.encoded.push(Encoded {
            footing,
            sibling: visit.last.replace(new),
            bytes,
            costs,
            lender,
        });
        new
    }

    #[inline]
    pub fn get(&self, id: SegmentId) -> (&Encoded, &[u8], &[Cost]) {
        let it = &self.encoded[id as usize];
        (it, &self.bytes[it.bytes.clone()], &self.costs[it.costs.clone()])
    }

    /// Tells the blocks which frames to keep.
    pub fn end_round(&mut self, blocks: &mut Blocks) {
        for id in self.visited.drain(..) {
            self.visits[id as usize].take().inspect(|visit| blocks.keep(id, visit.needed));
        }
        self.encoded.clear();
        self.bytes.clear();
        self.costs.clear();
    }
}
