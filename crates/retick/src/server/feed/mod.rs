//! What one client has of the server's blocks, and the snapshots that bring it up to date.
//!
//! Nothing is ever retransmitted as such. Each snapshot holds the newest frame of the blocks whose
//! newest frame the client has not acknowledged, built on frames that it has.

mod write;

use super::blocks::{BlockId, Blocks};
use super::congestion::Congestion;
use super::notices::Notices;
use super::packets::{Carried, InFlight, Sent};
use super::post::Mailbox;
use super::ration::{Candidate, Class, Ration};
use super::round::{Desk, Round};
use super::subscriptions::Subscriptions;
use crate::limits::{MAX_BACKLOG, MAX_BLOCKS};
use crate::time::Tick;
use crate::wire::Store;
use crate::wire::fragment::MAX_PACKET_BYTES;
use crate::wire::report::Preamble;
use crate::wire::snapshot::{Echo, Head};
use crate::world::{Entity, PlayerId, Priority};
use std::ops::Range;
use std::time::Duration;

/// Effects and departures are never held back, but they leave this much of the budget to state.
const MIN_STATE_SHARE: f64 = 0.25;

/// RPCs and identities take up to this much of it, and wait beyond that.
const MAX_MAIL_SHARE: f64 = 0.5;

/// On a link that loses more, each change is repeated until it is acknowledged.
const MAX_LOSS_TO_BORROW: f32 = 0.03;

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
        (round, desk): (&Round<'_>, &mut Desk),
        (cap, mailbox): (Option<usize>, &mut Mailbox),
        (newest_input, echo): (Option<Tick>, Option<Echo>),
    ) -> u64 {
        let listening = self.is_listening(round.horizon);
        self.client.notices.extend(round.bulletin.of(self.player, self.offered, listening));
        self.in_flight.drop_while(|_, sent| sent.tick < round.horizon);
        desk.behind.clear();
        desk.candidates.clear();
        if listening {
            self.subscribe(round.blocks, round.tick);
            self.nominate(round, desk);
        }
        self.in_step = listening;

        let rate = round
            .config
            .adaptive_budget
            .then(|| self.congestion.rate / f64::from(round.config.tick_rate));
        self.budget = rate.unwrap_or(f64::MAX / 1e6).min(cap.map_or(f64::MAX, |cap| cap as f64));
        let budget = self.budget * round.ticks as f64;
        let mail = mailbox.flush(self.player, (MAX_MAIL_SHARE * budget) as usize, &mut desk.outbox);
        let for_state =
            (budget - mail as f64 - self.overhead - self.overrun).max(MIN_STATE_SHARE * budget);
        let left = self.choose(round, desk, for_state);
        let (starved_ticks, joining) = self.survey(round, &desk.candidates);

        let in_bulk = self.in_flight.bulk.len();
        let head = Head {
            newest_input,
            echo,
            bulk_pending: in_bulk > 0,
            starved_ticks,
            joining,
            notices: None,
        };
        let mut bytes = self.write(round, desk, head);
        for (sent, carried) in self.in_flight.bulk.range(in_bulk..) {
            self.client.mark_in_bulk(carried, true);
            sent.notices.inspect(|_| self.client.notices.sent_reliably());
        }
        let paced = self.in_flight.release_bulk(&mut desk.outbox, self.player, left as usize);
        self.in_flight.count_reliable(paced + mail);
        bytes += paced + mail;
        let limited = desk.candidates.iter().any(|it| !it.chosen)
            || self.in_flight.bulk_waiting() > 0
            || mailbox.outgoing.unsent() > 0 && !mailbox.outgoing.is_blocked();
        self.congestion.note_sent(
            round.now.as_secs_f64(),
            bytes,
            limited && rate == Some(self.budget),
        );
        bytes
    }

    /// Lists the blocks that the client is behind with, and those of them that can be sent.
    fn nominate(&mut self, round: &Round<'_>, desk: &mut Desk) {
        let (&Round { blocks, tick, .. }, mut held_units) = (round, Vec::new());
        let is_reliable = self.in_flight.loss < MAX_LOSS_TO_BORROW;
        self.client.subscriptions.each_behind((blocks, tick), |at, it| {
            desk.behind.push(at);
            let Some(block) = it.open_block(blocks) else { return };
            desk.encoder.keep(it.block, it.oldest_needed(blocks.changed[it.block as usize]));
            let (class, weight) = match block.kind.priority {
                Priority::Weight(weight) if at.store == Store::Interpolated => {
                    (if it.is_known() { Class::Known } else { Class::New }, weight)
                }
                _ => (Class::Urgent, 1),
            };
            let unit = block.kind.unit;
            match it.in_bulk {
                true => held_units.extend(Some(unit).filter(|&unit| unit != Entity::NONE)),
                false => desk.candidates.push(Candidate {
                    at,
                    class,
                    score: tick.since(it.last_sent) * u64::from(weight.max(1)),
                    unit,
                    may_borrow: is_reliable && block.may_borrow,
                    segment: None,
                    chosen: false,
                }),
            }
        });
        if !held_units.is_empty() {
            desk.candidates.retain(|it| !held_units.contains(&it.unit));
        }
    }

    /// Marks the candidates that are sent, and returns the bytes left for the bulk channel.
    fn choose(&mut self, round: &Round<'_>, desk: &mut Desk, budget: f64) -> f64 {
        let (Desk { encoder, candidates, .. }, subscriptions) = (desk, &self.client.subscriptions);
        let mut price = |candidate: &mut Candidate| {
            candidate.segment = candidate.segment.or_else(|| {
                let (it, from) =
                    (subscriptions.get(candidate.at)?, (round.blocks, round.schema, round.tick));
                Some(encoder.encode(from, it.block, it.footing(candidate.may_borrow)))
            });
            let len = candidate.segment.map_or(0, |it| encoder.get(it).0.bytes.len());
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
    fn survey(&mut self, round: &Round<'_>, candidates: &[Candidate]) -> (u64, Option<u8>) {
        let (mut starved_ticks, subscriptions) = (0, &mut self.client.subscriptions);
        self.waiting_ticks = 0;
        for candidate in candidates.iter().filter(|it| !it.chosen) {
            let waited = subscriptions.get_mut(candidate.at).map_or(0, |it| it.starve(round.ticks));
            self.waiting_ticks = self.waiting_ticks.max(waited);
            starved_ticks =
                starved_ticks.max(if candidate.class == Class::Known { waited } else { 0 });
        }
        let joining = (!self.has_joined).then(|| subscriptions.known_share(round.blocks));
        self.has_joined |= joining == Some(u8::MAX) && self.in_step;
        (starved_ticks, joining.filter(|_| !self.has_joined))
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
