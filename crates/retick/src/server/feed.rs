//! What one client has of the server's blocks, and the snapshots that bring it up to date.
//!
//! Nothing is ever retransmitted as such. Each snapshot holds the newest frame of the blocks whose
//! newest frame the client has not acknowledged, built on frames that it has.

use super::blocks::{BlockId, Blocks, Encoded};
use super::congestion::Congestion;
use super::notices::Notices;
use super::packets::{Carried, InFlight, Output, Sent};
use super::post::Mailbox;
use super::publish::Publisher;
use super::ration::{Candidate, Class, Ration};
use super::subscriptions::Subscriptions;
use crate::config::ServerConfig;
use crate::limits::{MAX_BACKLOG, MAX_BLOCKS};
use crate::time::Tick;
use crate::wire::fragment::MAX_PACKET_BYTES;
use crate::wire::notice::Notice;
use crate::wire::report::Preamble;
use crate::wire::snapshot::{Echo, Head, News, Packer, Position};
use crate::wire::{Outbox, Store};
use crate::world::{Entity, PlayerId, Priority};
use std::ops::Range;
use std::time::Duration;

/// Effects and departures are never held back, but they leave this much of the budget to state.
const MIN_STATE_SHARE: f64 = 0.25;

/// RPCs and identities take up to this much of it, and wait beyond that.
const MAX_MAIL_SHARE: f64 = 0.5;

/// On a link that loses more, each change is repeated until it is acknowledged.
const MAX_LOSS_TO_BORROW: f32 = 0.03;

/// What the snapshots of one tick have in common.
pub(super) struct Round<'a> {
    pub publisher: &'a mut Publisher,
    pub outbox: &'a mut Outbox<PlayerId>,
    pub scratch: &'a mut Scratch,
    pub config: &'a ServerConfig,
    pub now: Duration,
    pub tick: Tick,
    /// How many ticks have run since the last round.
    pub ticks: u64,
    /// Packets from before this tick are given up on.
    pub horizon: Tick,
}

/// Storage that each snapshot uses in turn.
#[derive(Default)]
pub(super) struct Scratch {
    packet: Vec<u8>,
    behind: Vec<Position>,
    candidates: Vec<Candidate>,
    /// The chosen blocks that have to arrive together, by unit.
    apart: Vec<(Entity, Position, Option<u32>)>,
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
    pub in_flight: InFlight,
    pub congestion: Congestion,
    ration: Ration,
    /// The bytes of the last snapshot besides its segments, and by how many it overran its budget.
    overhead: f64,
    overrun: f64,
    /// The last snapshot's budget for each tick, and the longest that a block had waited after it.
    pub budget: f64,
    pub waiting_ticks: u64,
    /// Whether the client has had every block at least once.
    has_joined: bool,
    /// By component.
    pub bits: Vec<u64>,
}

impl Feed {
    pub fn new(player: PlayerId, tick: Tick, now: Duration) -> Self {
        Self {
            player,
            client: Knowledge {
                subscriptions: Subscriptions::default(),
                notices: Notices::default(),
                heard: tick,
            },
            offered: None,
            in_step: false,
            in_flight: InFlight::default(),
            congestion: Congestion::new(now.as_secs_f64()),
            ration: Ration::default(),
            overhead: 0.0,
            overrun: 0.0,
            budget: 0.0,
            waiting_ticks: 0,
            has_joined: false,
            bits: Vec::new(),
        }
    }

    pub fn is_over_limit(&self) -> bool {
        self.client.notices.len() > MAX_BACKLOG || self.client.subscriptions.span() > MAX_BLOCKS
    }

    /// A silent client gets only a head. Its answer to one starts the rest again.
    pub fn is_listening(&self, horizon: Tick) -> bool {
        self.client.heard >= horizon
    }

    pub fn acknowledged(&self, block: BlockId) -> Tick {
        self.client.subscriptions.acknowledged(block)
    }

    /// `runs` descend. `next` is the tick of the next snapshot.
    pub fn acknowledge(
        &mut self,
        runs: &[Range<u64>],
        report: &Preamble,
        (now, next): (Duration, Tick),
    ) {
        self.client.notices.acknowledge(report.notices.unwrap_or(0));
        let mut newest = None;
        self.in_flight.acknowledge(runs, |sequence, sent, carried| {
            self.congestion.note_delivered(sent.bytes);
            self.client.received(sent, carried, next);
            newest = runs.first().filter(|run| run.end == sequence + 1).map(|_| sent.at);
        });
        if let Some(sent_at) = newest {
            self.congestion
                .note_round_trip(now.saturating_sub(sent_at + report.held).as_secs_f64());
        }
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

    /// Queues this round's letters and snapshot, and returns their size. `cap` is in bytes for each
    /// tick.
    pub fn send(
        &mut self,
        round: &mut Round<'_>,
        (cap, mailbox): (Option<usize>, &mut Mailbox),
        (newest_input, echo): (Option<Tick>, Option<Echo>),
    ) -> u64 {
        let listening = self.is_listening(round.horizon);
        self.client.notices.extend(round.publisher.mail(self.player, self.offered, listening));
        self.in_flight.drop_while(|_, sent| sent.tick < round.horizon);
        round.scratch.behind.clear();
        if listening {
            self.subscribe(&round.publisher.blocks, round.tick);
            self.client.subscriptions.behind(&round.publisher.blocks, &mut round.scratch.behind);
        }
        self.in_step = listening;

        let rate = round
            .config
            .adaptive_budget
            .then(|| self.congestion.rate / f64::from(round.config.tick_rate));
        self.budget = rate.unwrap_or(f64::MAX / 1e6).min(cap.map_or(f64::MAX, |cap| cap as f64));
        let budget = self.budget * round.ticks as f64;
        let mail = mailbox.flush(self.player, (MAX_MAIL_SHARE * budget) as usize, round.outbox);
        let for_state =
            (budget - mail as f64 - self.overhead - self.overrun).max(MIN_STATE_SHARE * budget);
        let left = self.choose(round, for_state);
        let (starved_ticks, joining) = self.survey(round);

        let in_bulk = self.in_flight.bulk.len();
        let head = Head {
            newest_input,
            echo,
            bulk_pending: in_bulk > 0,
            starved_ticks,
            joining,
            notices: None,
        };
        let mut bytes = self.write(round, head);
        for (sent, carried) in self.in_flight.bulk.range(in_bulk..) {
            self.client.mark_in_bulk(carried, true);
            sent.notices.inspect(|_| self.client.notices.sent_reliably());
        }
        let paced = self.in_flight.release_bulk(round.outbox, self.player, left as usize);
        self.in_flight.count_reliable(paced + mail);
        bytes += paced + mail;
        let limited = round.scratch.candidates.iter().any(|it| !it.chosen)
            || self.in_flight.bulk_waiting() > 0
            || mailbox.outgoing.unsent() > 0 && !mailbox.outgoing.is_blocked();
        self.congestion.note_sent(
            round.now.as_secs_f64(),
            bytes,
            limited && rate == Some(self.budget),
        );
        bytes
    }

    /// Fills the round's candidates, and returns the bytes left for the bulk channel.
    fn choose(&mut self, round: &mut Round<'_>, budget: f64) -> f64 {
        let (tick, Scratch { behind, candidates, .. }) = (round.tick, &mut *round.scratch);
        let (blocks, subscriptions) = (&mut round.publisher.blocks, &self.client.subscriptions);
        let mut held_units = Vec::new();
        candidates.clear();
        for &at in behind.iter() {
            let Some(it) = subscriptions.get(at).filter(|it| it.is_open(blocks)) else { continue };
            blocks.keep(it.block, it.oldest_needed(blocks.changed[it.block as usize]));
            let (priority, unit) = (blocks[it.block].kind.priority, blocks[it.block].kind.unit);
            let (class, weight) = match priority {
                Priority::Weight(weight) if at.store == Store::Interpolated => {
                    (if it.is_known() { Class::Known } else { Class::New }, weight)
                }
                _ => (Class::Urgent, 1),
            };
            match it.in_bulk {
                true => held_units.extend(Some(unit).filter(|&unit| unit != Entity::NONE)),
                false => candidates.push(Candidate {
                    at,
                    class,
                    score: tick.since(it.last_sent) * u64::from(weight.max(1)),
                    unit,
                    segment: None,
                    chosen: false,
                }),
            }
        }
        candidates.retain(|it| !held_units.contains(&it.unit));

        let (schema, may_borrow) =
            (&*round.publisher.world.schema, self.in_flight.loss < MAX_LOSS_TO_BORROW);
        let mut price = |candidate: &mut Candidate| {
            candidate.segment = candidate.segment.or_else(|| {
                let it = subscriptions.get(candidate.at)?;
                Some(blocks.encode(it.block, it.footing(may_borrow), (schema, tick)))
            });
            let len = candidate.segment.map_or(0, |it| blocks.encoded[it as usize].bytes.len());
            // The bulk channel is paid for as it drains.
            if len > MAX_PACKET_BYTES { 0.0 } else { len as f64 }
        };
        if round.config.partial_snapshots.is_some() {
            let turn = candidates
                .iter()
                .max_by_key(|it| (it.score, std::cmp::Reverse(it.at)))
                .map(|it| (it.at, it.unit));
            let has_turn = |it: &Candidate| {
                turn.is_some_and(|(at, unit)| {
                    it.at == at || (it.unit == unit && unit != Entity::NONE)
                })
            };
            for it in candidates.iter_mut().filter(|it| has_turn(it)) {
                price(it);
                it.chosen = true;
            }
            return budget;
        }
        self.ration.choose(candidates, (budget, self.in_flight.bulk_waiting() as f64), price)
    }

    /// The longest that a block in view has waited, and how much of a join is done.
    fn survey(&mut self, round: &Round<'_>) -> (u64, Option<u8>) {
        let (mut starved_ticks, subscriptions) = (0, &mut self.client.subscriptions);
        self.waiting_ticks = 0;
        for candidate in round.scratch.candidates.iter().filter(|it| !it.chosen) {
            let waited = subscriptions.get_mut(candidate.at).map_or(0, |it| it.starve(round.ticks));
            self.waiting_ticks = self.waiting_ticks.max(waited);
            starved_ticks =
                starved_ticks.max(if candidate.class == Class::Known { waited } else { 0 });
        }
        let joining =
            (!self.has_joined).then(|| subscriptions.known_share(&round.publisher.blocks));
        self.has_joined |= joining == Some(u8::MAX) && self.in_step;
        (starved_ticks, joining.filter(|_| !self.has_joined))
    }

    fn write(&mut self, round: &mut Round<'_>, head: Head<&[Notice]>) -> u64 {
        let (tick, Scratch { packet, behind, candidates, apart }) =
            (round.tick, &mut *round.scratch);
        let (blocks, schema) = (&round.publisher.blocks, &*round.publisher.world.schema);
        apart.clear();
        apart.extend(
            candidates
                .iter()
                .filter(|it| it.chosen && it.unit != Entity::NONE)
                .map(|it| (it.unit, it.at, it.segment)),
        );
        apart.sort_unstable();

        let notices =
            self.in_step && self.in_flight.bulk.iter().all(|(sent, _)| sent.notices.is_none());
        let sent = Sent {
            tick,
            at: round.now,
            bytes: 0,
            notices: notices.then(|| self.client.notices.total()),
        };
        let head = Head { notices: notices.then(|| self.client.notices.next_window()), ..head };
        let packer = Packer::new(packet, tick, self.in_flight.next_sequence(), &head);
        let mut out = Output {
            packer,
            sent,
            in_flight: &mut self.in_flight,
            outbox: round.outbox,
            player: self.player,
            bytes: 0,
        };
        self.bits.resize(schema.components.len(), 0);
        let mut writer = Writer {
            blocks,
            tick,
            subscriptions: &mut self.client.subscriptions,
            bits: &mut self.bits,
            paid: 0,
        };

        let mut inline =
            candidates.iter().filter(|it| it.chosen && it.unit == Entity::NONE).peekable();
        behind.iter().for_each(|&at| {
            writer.push(&mut out, at, inline.next_if(|it| it.at == at).and_then(|it| it.segment))
        });
        out.flush(self.in_step);
        for unit in apart.chunk_by(|a, b| a.0 == b.0) {
            out.begin_unit();
            unit.iter().for_each(|&(_, at, segment)| writer.push(&mut out, at, segment));
            out.flush(false);
        }

        // The next snapshot's overhead is taken to be the same, and pays for any excess of this one's.
        let overhead = out.bytes.saturating_sub(writer.paid) as f64;
        let unpaid = (self.overrun + self.overhead - self.budget * round.ticks as f64).max(0.0);
        self.overrun = (unpaid + overhead - self.overhead).clamp(0.0, 8.0 * self.budget);
        self.overhead = overhead.min(self.budget * round.ticks as f64 / 2.0);
        out.bytes
    }

    /// Follows the blocks that have been opened for this client since it was last offered any.
    fn subscribe(&mut self, blocks: &Blocks, tick: Tick) {
        let missed = if self.in_step { 0..0 } else { blocks.ids() };
        let recent = if self.in_step { &blocks.opened[..] } else { &[] };
        for id in missed.chain(recent.iter().copied()) {
            let new = blocks.get(id).filter(|block| Some(block.opened) > self.offered);
            if new.is_some_and(|block| block.kind.viewers.include(self.player)) {
                self.client.subscriptions.add(blocks, id, tick);
            }
        }
        self.offered = Some(tick);
    }
}

/// Says what there is to say of each block.
struct Writer<'a> {
    blocks: &'a Blocks,
    tick: Tick,
    subscriptions: &'a mut Subscriptions,
    bits: &'a mut [u64],
    /// The bytes of the segments that went into datagrams.
    paid: u64,
}

impl Writer<'_> {
    #[inline]
    fn push(&mut self, out: &mut Output<'_>, at: Position, segment: Option<u32>) {
        let Some(subscription) = self.subscriptions.get_mut(at) else { return };
        if let Some(index) = segment {
            let Encoded { bytes, costs, lender } = &self.blocks.encoded[index as usize];
            for &(component, bits) in &self.blocks.costs[costs.clone()] {
                self.bits[component as usize] += u64::from(bits);
            }
            self.paid += if bytes.len() > MAX_PACKET_BYTES { 0 } else { bytes.len() as u64 };
            let frame = self.blocks.changed[subscription.block as usize];
            let carried = Carried { at, frame, lender: lender.unwrap_or_default() };
            out.push(at, News::Segment(&self.blocks.segments[bytes.clone()]), Some(carried));
            subscription.note_sent(carried, self.tick);
        } else if subscription.is_open(self.blocks) {
            out.push(at, News::Starved(1), None);
        } else {
            subscription.close(self.tick);
            out.push(at, News::Closed, Some(Carried { at, frame: self.tick, lender: Tick(0) }));
        }
    }
}

impl Knowledge {
    fn received<'a>(&mut self, sent: Sent, carried: impl Iterator<Item = &'a Carried>, next: Tick) {
        self.heard = self.heard.max(sent.tick);
        carried.for_each(|&it| self.subscriptions.acknowledge(it));
        sent.notices.inspect(|&total| self.notices.check(total, sent.tick, next));
    }

    fn mark_in_bulk(&mut self, carried: &[Carried], in_bulk: bool) {
        for &Carried { at, .. } in carried {
            self.subscriptions.get_mut(at).into_iter().for_each(|it| it.in_bulk = in_bulk);
        }
    }
}
