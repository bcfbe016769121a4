//! What one client has of the server's blocks, and the snapshots that bring it up to date.
//!
//! Nothing is ever retransmitted as such. Each snapshot holds the newest frame of every block whose
//! newest frame the client has not acknowledged, built on frames that it has.

use super::blocks::{BlockId, Blocks};
use super::packets::{InFlight, Output, Sent};
use super::publish::Publisher;
use crate::limits::{MAX_BACKLOG, MAX_BLOCKS};
use crate::time::Tick;
use crate::wire::segment::Baselines;
use crate::wire::snapshot::{Echo, Head, News, Packer, Position};
use crate::wire::{Outbox, Store};
use crate::world::PlayerId;
use std::ops::Range;

/// What the snapshots of one tick have in common.
pub(super) struct Round<'a> {
    pub publisher: &'a mut Publisher,
    pub outbox: &'a mut Outbox<PlayerId>,
    pub tick: Tick,
    /// Packets from before this tick are given up on.
    pub horizon: Tick,
    /// Whether a snapshot holds only the block that has waited longest.
    pub partial: bool,
}

struct Subscription {
    block: BlockId,
    /// The block's `opened`. If the two differ, the block has been closed.
    opened: Tick,
    acknowledged: Baselines,
    /// The first frame that the client was sent, and the last tick at which it was sent any.
    sent: Option<(Tick, Tick)>,
    /// When the client was first told that it is closed.
    closed: Option<Tick>,
    /// Whether a segment is on the bulk channel. The next has to build on it.
    in_bulk: bool,
}

pub(super) struct Feed {
    player: PlayerId,
    /// By store and index.
    subscriptions: [Vec<Option<Subscription>>; 2],
    free: [Vec<u32>; 2],
    /// The last tick whose blocks the client was offered, and whether that was the last round.
    offered: Option<Tick>,
    in_step: bool,
    /// The newest tick that the client has acknowledged, or the one at which it joined.
    heard: Tick,
    head: Head,
    in_flight: InFlight,
    packet: Vec<u8>,
}

impl Feed {
    pub fn new(player: PlayerId, tick: Tick) -> Self {
        Self {
            player,
            subscriptions: Default::default(),
            free: Default::default(),
            offered: None,
            in_step: false,
            heard: tick,
            head: Head::default(),
            in_flight: InFlight::default(),
            packet: Vec::new(),
        }
    }

    pub fn next_sequence(&self) -> u64 {
        self.in_flight.next_sequence()
    }

    pub fn is_over_limit(&self) -> bool {
        self.head.notices.len() > MAX_BACKLOG
            || self.subscriptions.iter().any(|store| store.len() > MAX_BLOCKS)
    }

    /// `runs` descend.
    pub fn acknowledge(&mut self, runs: &[Range<u64>]) {
        let first = self.in_flight.first;
        for sequence in runs.iter().rev().flat_map(|run| run.start.max(first)..run.end) {
            if let Some(sent) = self.in_flight.datagrams[(sequence - first) as usize].take() {
                self.received(sent);
            }
        }
        // The client reports on no packet before these again.
        let done = runs.last().map_or(first, |oldest| oldest.end);
        self.in_flight.drop_while(|sequence, sent| sequence < done || sent.is_none());
    }

    /// Returns false if nothing was on the bulk channel.
    pub fn bulk_done(&mut self, applied: bool) -> bool {
        let Some(sent) = self.in_flight.bulk.pop_front() else { return false };
        self.mark_in_bulk(&sent, false);
        if applied {
            self.received(sent);
        }
        true
    }

    fn mark_in_bulk(&mut self, sent: &Sent, in_bulk: bool) {
        for &(at, _) in &sent.frames {
            if let Some(subscription) = &mut self.subscriptions[at.store][at.index as usize] {
                subscription.in_bulk = in_bulk;
            }
        }
    }

    fn received(&mut self, sent: Sent) {
        self.heard = self.heard.max(sent.tick);
        for &(at, frame) in &sent.frames {
            if let Some(subscription) = &mut self.subscriptions[at.store][at.index as usize] {
                subscription.acknowledged.acknowledge(frame);
            }
        }
        let known = sent.notices.unwrap_or(0).saturating_sub(self.head.first_notice);
        self.head.notices.drain(..known as usize);
        self.head.first_notice += known;
        self.in_flight.spare.push(sent);
    }

    /// Queues this round's snapshot, and returns its size.
    pub fn send(&mut self, round: &mut Round<'_>, input: Option<Tick>, echo: Option<Echo>) -> u64 {
        let (player, tick) = (self.player, round.tick);
        // The client knows nothing of an entity that was born after its last snapshot.
        let moves = round.publisher.moves.iter().filter(|moved| Some(moved.born) <= self.offered);
        self.head.notices.extend(moves.flat_map(|moved| moved.notices(player, tick)));
        self.in_flight.drop_while(|_, sent| sent.is_none_or(|sent| sent.tick < round.horizon));

        // A silent client gets only a head. Its answer to one starts the rest again.
        let listening = self.heard >= round.horizon;
        if listening {
            self.subscribe(&round.publisher.blocks, tick);
        }
        self.in_step = listening;
        let in_bulk = self.in_flight.bulk.len();
        (self.head.newest_input, self.head.echo, self.head.bulk_pending) =
            (input, echo, in_bulk > 0);
        let notices = listening && self.in_flight.bulk.iter().all(|sent| sent.notices.is_none());

        let sequence = self.next_sequence();
        let mut sent = self.in_flight.blank(tick);
        sent.notices = notices.then(|| self.head.first_notice + self.head.notices.len() as u64);
        let packer = Packer::new(&mut self.packet, tick, sequence, &self.head, notices);
        let (in_flight, outbox) = (&mut self.in_flight, &mut *round.outbox);
        let mut out = Output { packer, sent, in_flight, outbox, player, bytes: 0 };

        let (blocks, schema) = (&mut round.publisher.blocks, &*round.publisher.world.schema);
        let turn = round.partial.then(|| longest_waiting(&self.subscriptions, blocks));
        for store in Store::BOTH.into_iter().filter(|_| listening) {
            for (index, slot) in (0..).zip(&mut self.subscriptions[store]) {
                let Some(subscription) = slot else { continue };
                let (at, block) = (Position { store, index }, subscription.block);
                match subscription.last_change(blocks) {
                    Some(change) if subscription.acknowledged.base >= Some(change) => {}
                    Some(change) => {
                        blocks.keep(block, subscription.oldest_needed(change));
                        if subscription.in_bulk || turn.is_some_and(|turn| turn != Some(block)) {
                            out.push(at, News::Starved, None);
                        } else {
                            let bytes =
                                blocks.segment(block, subscription.acknowledged, (schema, tick));
                            out.push(at, News::Segment(bytes), Some(change));
                            subscription.sent.get_or_insert((change, tick)).1 = tick;
                        }
                    }
                    None if subscription.acknowledged.base
                        >= Some(*subscription.closed.get_or_insert(tick)) =>
                    {
                        *slot = None;
                        self.free[store].push(index);
                    }
                    None => out.push(at, News::Closed, Some(tick)),
                }
            }
        }
        let bytes = out.finish(listening);

        let bulk = std::mem::take(&mut self.in_flight.bulk);
        bulk.range(in_bulk..).for_each(|sent| self.mark_in_bulk(sent, true));
        self.in_flight.bulk = bulk;
        bytes
    }

    /// Follows the blocks that have been opened for this client since it was last offered any.
    fn subscribe(&mut self, blocks: &Blocks, tick: Tick) {
        let missed = if self.in_step { 0..0 } else { blocks.ids() };
        let recent = if self.in_step { &blocks.opened[..] } else { &[] };
        for id in missed.chain(recent.iter().copied()) {
            let Some(block) = blocks.get(id) else { continue };
            if Some(block.opened) <= self.offered || !block.kind.viewers.include(self.player) {
                continue;
            }
            let subscription = Some(Subscription {
                block: id,
                opened: block.opened,
                acknowledged: Baselines::default(),
                sent: None,
                closed: None,
                in_bulk: false,
            });
            let store = block.kind.store;
            match self.free[store].pop() {
                Some(index) => self.subscriptions[store][index as usize] = subscription,
                None => self.subscriptions[store].push(subscription),
            }
        }
        self.offered = Some(tick);
    }
}

impl Subscription {
    /// `None` if the block is closed.
    #[inline]
    fn last_change(&self, blocks: &Blocks) -> Option<Tick> {
        blocks
            .get(self.block)
            .filter(|block| block.opened == self.opened)
            .map(|block| block.changed)
    }

    /// The oldest frame that is a baseline or may become one.
    #[inline]
    fn oldest_needed(&self, newest: Tick) -> Tick {
        let Baselines { base, older } = self.acknowledged;
        older.or(base).or(self.sent.map(|(first, _)| first)).unwrap_or(newest)
    }
}

fn longest_waiting(stores: &[Vec<Option<Subscription>>; 2], blocks: &Blocks) -> Option<BlockId> {
    let subscriptions = stores.iter().flatten().flatten();
    let waiting =
        subscriptions.filter(|s| !s.in_bulk && s.last_change(blocks) > s.acknowledged.base);
    waiting.min_by_key(|s| s.sent.map(|(_, last)| last)).map(|subscription| subscription.block)
}
