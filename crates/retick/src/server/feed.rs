//! What one client has of the server's blocks, and the snapshots that bring it up to date.
//!
//! Nothing is ever retransmitted as such. Each snapshot holds the newest frame of every block whose
//! newest frame the client has not acknowledged, built on frames that it has.

use super::blocks::Blocks;
use super::notices::Notices;
use super::packets::{Carried, InFlight, Output, Sent};
use super::publish::Publisher;
use super::subscriptions::Subscriptions;
use crate::limits::{MAX_BACKLOG, MAX_BLOCKS};
use crate::time::Tick;
use crate::wire::Outbox;
use crate::wire::notice::Notice;
use crate::wire::snapshot::{Echo, Head, News, Packer, Position};
use crate::world::PlayerId;
use std::ops::Range;

/// What the snapshots of one tick have in common.
pub(super) struct Round<'a> {
    pub publisher: &'a mut Publisher,
    pub outbox: &'a mut Outbox<PlayerId>,
    pub scratch: &'a mut Scratch,
    pub effects: &'a [Notice],
    pub tick: Tick,
    /// Packets from before this tick are given up on.
    pub horizon: Tick,
    /// Whether a snapshot holds only the block that has waited longest.
    pub partial: bool,
}

/// Storage that each snapshot uses in turn.
#[derive(Default)]
pub(super) struct Scratch {
    packet: Vec<u8>,
    behind: Vec<Position>,
}

/// What the client has acknowledged, and what it has yet to.
struct Knowledge {
    subscriptions: Subscriptions,
    notices: Notices,
    /// The newest tick that it has acknowledged, or the one at which it joined.
    heard: Tick,
}

pub(super) struct Feed {
    player: PlayerId,
    client: Knowledge,
    /// The last tick whose blocks the client was offered, and whether that was the last round.
    offered: Option<Tick>,
    in_step: bool,
    in_flight: InFlight,
}

impl Feed {
    pub fn new(player: PlayerId, tick: Tick) -> Self {
        let client = Knowledge {
            subscriptions: Subscriptions::default(),
            notices: Notices::default(),
            heard: tick,
        };
        Self { player, client, offered: None, in_step: false, in_flight: InFlight::default() }
    }

    pub fn next_sequence(&self) -> u64 {
        self.in_flight.next_sequence()
    }

    pub fn is_over_limit(&self) -> bool {
        self.client.notices.len() > MAX_BACKLOG || self.client.subscriptions.span() > MAX_BLOCKS
    }

    /// `runs` descend. `next` is the tick of the next snapshot.
    pub fn acknowledge(&mut self, runs: &[Range<u64>], notices: Option<u64>, next: Tick) {
        self.client.notices.acknowledge(notices.unwrap_or(0));
        self.in_flight.acknowledge(runs, |sent, carried| self.client.received(sent, carried, next));
    }

    /// `None` if nothing was on the bulk channel.
    pub fn bulk_done(&mut self, applied: bool, next: Tick) -> Option<()> {
        let (sent, carried) = self.in_flight.bulk.pop_front()?;
        self.client.mark_in_bulk(&carried, false);
        if applied {
            // Whether the client took its notices is for a report to say.
            self.client.received(Sent { notices: None, ..sent }, carried.iter(), next);
        }
        Some(())
    }

    /// Queues this round's snapshot, and returns its size.
    pub fn send(
        &mut self,
        round: &mut Round<'_>,
        newest_input: Option<Tick>,
        echo: Option<Echo>,
    ) -> u64 {
        // The client knows nothing of an entity that was born after its last snapshot.
        self.client.notices.extend(round.publisher.departures(self.player, self.offered));
        self.in_flight.drop_while(|_, sent| sent.tick < round.horizon);

        // A silent client gets only a head. Its answer to one starts the rest again.
        let listening = self.client.heard >= round.horizon;
        round.scratch.behind.clear();
        if listening {
            self.client.notices.extend(round.effects.iter().cloned());
            self.subscribe(&round.publisher.blocks, round.tick);
            self.client.subscriptions.behind(&round.publisher.blocks, &mut round.scratch.behind);
        }
        self.in_step = listening;

        let in_bulk = self.in_flight.bulk.len();
        let bytes = self
            .write(round, Head { newest_input, echo, bulk_pending: in_bulk > 0, notices: None });
        for (sent, carried) in self.in_flight.bulk.range(in_bulk..) {
            self.client.mark_in_bulk(carried, true);
            sent.notices.inspect(|_| self.client.notices.sent_reliably());
        }
        bytes
    }

    fn write(&mut self, round: &mut Round<'_>, head: Head<&[Notice]>) -> u64 {
        let (tick, Scratch { packet, behind }) = (round.tick, &mut *round.scratch);
        let (blocks, schema) = (&mut round.publisher.blocks, &*round.publisher.world.schema);
        let (turn, sequence) =
            (round.partial.then(|| self.longest_waiting(behind)), self.next_sequence());

        let notices =
            self.in_step && self.in_flight.bulk.iter().all(|(sent, _)| sent.notices.is_none());
        let sent = Sent { tick, notices: notices.then(|| self.client.notices.total()) };
        let head = Head { notices: notices.then(|| self.client.notices.next_window()), ..head };
        let packer = Packer::new(packet, tick, sequence, &head);
        let (in_flight, outbox) = (&mut self.in_flight, &mut *round.outbox);
        let mut out = Output { packer, sent, in_flight, outbox, player: self.player, bytes: 0 };

        for &at in behind.iter() {
            let Some(subscription) = self.client.subscriptions.get_mut(at) else { continue };
            if !subscription.is_open(blocks) {
                subscription.close(tick);
                out.push(at, News::Closed, Some(tick));
                continue;
            }
            let (block, baselines) = (subscription.block, subscription.acknowledged);
            let frame = blocks.changed[block as usize];
            blocks.keep(block, subscription.oldest_needed(frame));
            if subscription.in_bulk || turn.is_some_and(|turn| turn != Some(at)) {
                out.push(at, News::Starved, None);
            } else {
                let segment = blocks.segment(block, baselines, (schema, tick));
                out.push(at, News::Segment(segment), Some(frame));
                subscription.note_sent(frame, tick);
            }
        }
        out.flush(self.in_step);
        out.bytes
    }

    fn longest_waiting(&mut self, behind: &[Position]) -> Option<Position> {
        let last_sent =
            |&at: &Position| self.client.subscriptions.get_mut(at).map(|it| it.last_sent);
        behind.iter().copied().min_by_key(last_sent)
    }

    /// Follows the blocks that have been opened for this client since it was last offered any.
    fn subscribe(&mut self, blocks: &Blocks, tick: Tick) {
        let missed = if self.in_step { 0..0 } else { blocks.ids() };
        let recent = if self.in_step { &blocks.opened[..] } else { &[] };
        for id in missed.chain(recent.iter().copied()) {
            let new = blocks.get(id).filter(|block| Some(block.opened) > self.offered);
            if new.is_some_and(|block| block.kind.viewers.include(self.player)) {
                self.client.subscriptions.add(blocks, id);
            }
        }
        self.offered = Some(tick);
    }
}

impl Knowledge {
    fn received<'a>(&mut self, sent: Sent, carried: impl Iterator<Item = &'a Carried>, next: Tick) {
        self.heard = self.heard.max(sent.tick);
        carried.for_each(|&(at, frame)| self.subscriptions.acknowledge(at, frame));
        sent.notices.inspect(|&total| self.notices.check(total, sent.tick, next));
    }

    fn mark_in_bulk(&mut self, carried: &[Carried], in_bulk: bool) {
        for &(at, _) in carried {
            self.subscriptions.get_mut(at).into_iter().for_each(|it| it.in_bulk = in_bulk);
        }
    }
}
