//! The blocks that one client follows, under its own numbers, and what it has of each.

use super::blocks::{Block, BlockId, Blocks};
use super::packets::Carried;
use crate::time::Tick;
use crate::wire::Store;
use crate::wire::segment::{Baselines, Footing};
use crate::wire::snapshot::Position;
use crate::world::Map;
use std::num::NonZeroU64;

/// The server goes through these for every client in every tick, so each is one cache line.
#[repr(align(64))]
pub(super) struct Subscription {
    pub block: BlockId,
    /// The block's `opened`. If the two differ, the block has been closed.
    opened: Tick,
    acknowledged: Baselines,
    /// The frame that was sent last, unless one that it needs is known to be lost. Or tick zero.
    lender: Tick,
    /// The last frame that was sent without a lender.
    whole: Tick,
    /// The oldest frame that is a baseline or may become one.
    needed: Option<NonZeroU64>,
    /// The last snapshot that had a segment of it, or else the first that said that it is closed.
    pub last_sent: Tick,
    /// The ticks for which it has been passed over since.
    starved: u16,
    closed: bool,
    /// Whether a segment is on the bulk channel. The next has to build on it.
    pub in_bulk: bool,
}

impl Subscription {
    #[inline]
    pub fn open_block<'a>(&self, blocks: &'a Blocks) -> Option<&'a Block> {
        blocks.get(self.block).filter(|block| block.opened == self.opened)
    }

    #[inline]
    pub fn oldest_needed(&self, newest: Tick) -> Tick {
        self.needed.map_or(newest, |needed| Tick(needed.get()))
    }

    #[inline]
    pub fn note_sent(&mut self, Carried { frame, lender, .. }: Carried, tick: Tick) {
        self.whole = if lender == Tick(0) { frame } else { self.whole };
        (self.needed, self.last_sent) = (self.needed.or(NonZeroU64::new(frame.0)), tick);
        (self.lender, self.starved) = (frame, 0);
    }

    #[inline]
    pub fn footing(&self, may_borrow: bool) -> Footing {
        let lender = Some(self.lender).filter(|&it| may_borrow && it > self.acknowledged.base);
        Footing { acknowledged: self.acknowledged, lender }
    }

    /// Returns for how many ticks it has now been passed over.
    pub fn starve(&mut self, ticks: u64) -> u64 {
        self.starved = self.starved.saturating_add(ticks as u16);
        self.starved.into()
    }

    /// Whether the client has any frame of it.
    #[inline]
    pub fn is_known(&self) -> bool {
        self.acknowledged.base >= self.opened
    }

    /// Notes that a snapshot says that the block is closed.
    pub fn close(&mut self, tick: Tick) {
        if !std::mem::replace(&mut self.closed, true) {
            self.last_sent = tick;
        }
    }
}

/// A block's id, and [`BEHIND`] if the client was not up to date when that was last looked at. Most
/// blocks need no more than this in most rounds, so it is kept apart.
type Gate = u32;

const BEHIND: Gate = 1 << 31;

/// A block that has never been sent goes before one that is waiting for its acknowledgement.
const UNSENT_HEAD_START: u64 = 64;

#[derive(Default)]
struct List {
    /// Both by index.
    entries: Vec<Option<Subscription>>,
    gates: Vec<Gate>,
    free: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Subscriptions {
    lists: [List; 2],
    /// Where the newest subscription to each block id is.
    positions: Map<BlockId, Position>,
    /// When the gates were last looked at.
    checked: Tick,
}

impl Subscriptions {
    /// The highest number in use in either store, plus one.
    pub fn span(&self) -> usize {
        self.lists.iter().map(|list| list.entries.len()).max().unwrap_or(0)
    }

    pub fn add(&mut self, blocks: &Blocks, block: BlockId, tick: Tick) {
        let (list, opened) = (&mut self.lists[blocks[block].kind.store], blocks[block].opened);
        let index = list.free.pop().map_or(list.entries.len(), |index| index as usize);
        if index == list.entries.len() {
            list.entries.push(None);
            list.gates.push(0);
        }
        let acknowledged = Baselines::default();
        list.entries[index] = Some(Subscription {
            block,
            opened,
            acknowledged,
            lender: Tick(0),
            whole: Tick(0),
            needed: None,
            last_sent: tick - UNSENT_HEAD_START,
            starved: 0,
            closed: false,
            in_bulk: false,
        });
        list.gates[index] = block | BEHIND;
        self.positions
            .insert(block, Position { store: blocks[block].kind.store, index: index as u32 });
    }

    /// The newest frame of a block that the client has, or tick zero.
    pub fn acknowledged(&self, block: BlockId) -> Tick {
        let subscription = self.positions.get(&block).and_then(|&at| self.get(at));
        subscription.filter(|it| it.block == block).map_or(Tick(0), |it| it.acknowledged.base)
    }

    /// How much of 255 the client has of its blocks.
    pub fn known_share(&self, blocks: &Blocks) -> u8 {
        let open = self
            .lists
            .iter()
            .flat_map(|list| list.entries.iter().flatten())
            .filter(|it| it.open_block(blocks).is_some());
        let (known, all) =
            open.fold((0, 0), |(known, all), it| (known + usize::from(it.is_known()), all + 1));
        (known * 255).checked_div(all).unwrap_or(0) as u8
    }

    #[inline]
    pub fn get(&self, at: Position) -> Option<&Subscription> {
        self.lists[at.store].entries[at.index as usize].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, at: Position) -> Option<&mut Subscription> {
        self.lists[at.store].entries[at.index as usize].as_mut()
    }

    #[inline]
    pub fn acknowledge(&mut self, Carried { at, frame, lender }: Carried) {
        let (list, index) = (&mut self.lists[at.store], at.index as usize);
        let Some(subscription) = &mut list.entries[index] else { return };
        if subscription.closed && frame >= subscription.last_sent {
            list.entries[index] = None;
            list.free.push(at.index);
        } else if lender > subscription.acknowledged.base {
            // A later whole frame may have mended the chain already.
            if lender >= subscription.whole {
                subscription.lender = Tick(0);
            }
        } else if frame >= subscription.opened {
            subscription.acknowledged.acknowledge(frame, lender != Tick(0));
            let Baselines { base, older } = subscription.acknowledged;
            subscription.needed = NonZeroU64::new(older.0).or(NonZeroU64::new(base.0));
        }
    }

    /// Visits, in ascending order, the blocks that the client is not up to date with.
    #[inline]
    pub fn each_behind(
        &mut self,
        (blocks, tick): (&Blocks, Tick),
        mut visit: impl FnMut(Position, &Subscription),
    ) {
        let checked = std::mem::replace(&mut self.checked, tick);
        for store in Store::BOTH {
            let List { entries, gates, .. } = &mut self.lists[store];
            for (index, (gate, entry)) in (0..).zip(gates.iter_mut().zip(&*entries)) {
                let (block, changed) =
                    (*gate & !BEHIND, blocks.changed[(*gate & !BEHIND) as usize]);
                if *gate != block || changed > checked {
                    let behind = entry.as_ref().filter(|it| changed > it.acknowledged.base);
                    *gate = block | behind.map_or(0, |_| BEHIND);
                    behind.inspect(|it| visit(Position { store, index }, it));
                }
            }
        }
    }
}
