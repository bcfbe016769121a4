//! Takes snapshots into the ledgers.

use super::clock::Clock;
use super::explain::Receipts;
use super::ledger::{Ledger, Place, Retention, Tenure};
use super::sequences::Sequences;
use crate::field::{FieldMask, Table};
use crate::limits::{HANDSHAKE_TIMEOUT, HISTORY, MAX_DATAGRAM_BYTES, MAX_SERVER_MESSAGE_BYTES};
use crate::time::{Tick, TickRate};
use crate::wire::fragment::{self, Assembler};
use crate::wire::notice::{Notice, What, Window};
use crate::wire::snapshot::{Body, Entry, Head, Header, Known, News, Position};
use crate::wire::{Channel, Dropped, Frames, Store, require};
use crate::world::{EffectId, Emitted, Schema};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// What has arrived of one tick's predicted blocks.
#[derive(Default)]
pub(super) struct Word {
    spoken: u32,
    total: Option<u32>,
    /// Whether the prediction has been compared with all of it.
    pub checked: bool,
}

impl Word {
    /// Whether the server has vouched for the whole predicted set, so that what is not in it does
    /// not exist.
    pub fn is_whole(&self) -> bool {
        self.total == Some(self.spoken)
    }
}

pub(super) struct Receiver {
    pub ledgers: [Ledger; 2],
    /// The ticks of which the server has said something about the predicted set.
    pub words: BTreeMap<Tick, Word>,
    pub newest: Tick,
    /// Grows with every packet.
    pub version: u64,
    pub newest_input: Option<Tick>,
    /// Kept only while rollbacks are explained.
    pub receipts: Option<Receipts>,
    /// By component, the bits of its values.
    pub bits: Vec<u64>,
    /// By store, the oldest tick that the client still reads.
    pub read_from: [Tick; 2],
    schema: Arc<Schema>,
    rate: TickRate,
    history_ticks: u64,
    /// A time, and the tick at which the client was let in, which the server had not passed then.
    anchor: (Duration, Tick),
    pub sequences: Sequences,
    /// How many notices have been taken, and whether the server has yet to learn that.
    notices: (u64, bool),
    /// Every notice up to this tick has been taken.
    pub heard: Tick,
    /// The server's, since the last frame.
    pub effects: Vec<Emitted>,
    pub owes_bulk_answer: bool,
    bulk_pending: bool,
    /// How much of 255 the client has of the world.
    pub joined: u8,
    /// When the packet with the highest number arrived.
    pub last_arrival: Duration,
    /// The pieces so far of a packet on the bulk channel.
    bulk: Vec<u8>,
    assembler: Assembler,
    entries: Vec<Entry>,
}

struct Blocks<'a>(&'a mut [Ledger; 2], &'a Frames);

impl Known for Blocks<'_> {
    fn block(&mut self, at: Position) -> (&Frames, Table) {
        let Some(block) = self.0[at.store].blocks.get_mut(at.index as usize) else {
            return (self.1, Table::default());
        };
        let table = block.frames.take_spare();
        (&block.frames, table)
    }
}

impl Receiver {
    pub fn new(schema: &Arc<Schema>, rate: TickRate, began: Duration, tick: Tick) -> Self {
        Self {
            ledgers: Default::default(),
            words: BTreeMap::new(),
            newest: tick,
            version: 0,
            newest_input: None,
            receipts: None,
            bits: vec![0; schema.components.len()],
            read_from: [Tick(0); 2],
            schema: schema.clone(),
            rate,
            history_ticks: rate.whole_ticks(HISTORY),
            anchor: (began, tick),
            sequences: Sequences::default(),
            notices: (0, false),
            heard: tick,
            effects: Vec::new(),
            owes_bulk_answer: false,
            bulk_pending: false,
            joined: 0,
            last_arrival: began,
            bulk: Vec::new(),
            assembler: Assembler::default(),
            entries: Vec::new(),
        }
    }

    pub fn receive(
        &mut self,
        now: Duration,
        channel: Channel,
        bytes: &[u8],
        clock: &mut Clock,
    ) -> Result<(), Dropped> {
        if channel != Channel::Datagram {
            let (last, piece) = bytes.split_first().ok_or(Dropped::Malformed("it is cut short"))?;
            require(self.bulk.len() + piece.len() <= MAX_SERVER_MESSAGE_BYTES, "it is too long")?;
            self.bulk.extend_from_slice(piece);
            let packet = (*last != 0).then(|| std::mem::take(&mut self.bulk));
            return packet.map_or(Ok(()), |packet| self.apply(now, &packet, true, clock));
        }
        require(bytes.len() <= MAX_DATAGRAM_BYTES, "it is too long")?;
        if !fragment::is_fragment(bytes) {
            return self.apply(now, bytes, false, clock);
        }
        self.assembler.push(bytes)?.map_or(Ok(()), |packet| self.apply(now, &packet, false, clock))
    }

    fn apply(
        &mut self,
        now: Duration,
        packet: &[u8],
        reliable: bool,
        clock: &mut Clock,
    ) -> Result<(), Dropped> {
        let header = Header::read(packet, self.newest)?;
        let (tick, last) = (header.tick, header.last);
        if tick <= self.first_tick() {
            return Err(Dropped::Stale);
        }
        self.owes_bulk_answer = reliable;
        let running = now.saturating_sub(self.anchor.0).saturating_add(HANDSHAKE_TIMEOUT);
        require(
            tick.since(self.anchor.1) as f64 <= 2.0 * self.rate.ticks(running),
            "it is from the future",
        )?;
        let sequence = self.sequences.expand(header.sequence, tick > self.newest);
        if !reliable
            && (self.newest.since(tick) > self.history_ticks / 2 || self.sequences.has(sequence))
        {
            return Err(Dropped::Stale);
        }
        self.entries.clear();
        let (none, entries) = (Frames::default(), &mut self.entries);
        let body = header.read_body(
            &self.schema,
            &mut Blocks(&mut self.ledgers, &none),
            (entries, &mut self.bits),
        )?;

        self.newest = self.newest.max(tick);
        self.version += 1;
        if !reliable {
            if self.sequences.insert(sequence) {
                self.last_arrival = now;
            }
            body.head.as_ref().inspect(|head| clock.note_starvation(head.starved_ticks));
            self.assembler.forget_behind(sequence);
            if let Some(echo) = body.head.as_ref().and_then(|head| head.echo) {
                clock.echo_arrived(now, tick, echo);
            }
            if last || body.covers.as_ref().is_some_and(Range::is_empty) {
                clock.snapshot_arrived(now, tick);
            }
        }
        self.apply_blocks(tick, &body);
        body.head.into_iter().for_each(|head| self.apply_head(tick, head));
        Ok(())
    }

    /// Anything up to this tick belongs to an earlier level.
    pub fn first_tick(&self) -> Tick {
        self.anchor.1
    }

    pub fn notices_to_report(&self) -> Option<u64> {
        self.notices.1.then_some(self.notices.0)
    }

    fn apply_notices(&mut self, tick: Tick, Window { total, newest }: Window<Vec<Notice>>) {
        self.notices.1 = total.is_some() || (self.notices.1 && tick < self.newest);
        let missing = total.unwrap_or(0).saturating_sub(self.notices.0);
        let Some(known) = (newest.len() as u64).checked_sub(missing) else { return };
        self.heard = self.heard.max(tick);
        self.notices.0 += missing;
        for Notice { tick, id, what } in newest.into_iter().skip(known as usize) {
            match what {
                What::Left(store, departure) => {
                    let place = departure.map_or(Place::Released, Place::Gone);
                    self.ledgers[store]
                        .enter(id, Tenure { from: tick, learned: self.newest, place });
                }
                What::Effect { kind, bytes } => {
                    let value = self.schema.effects[kind].decode(&bytes, FieldMask::MAX);
                    self.effects.push(Emitted::confirmed(
                        &self.schema,
                        (kind, EffectId(id), tick),
                        value,
                    ));
                }
            }
        }
    }

    fn apply_head(&mut self, tick: Tick, head: Head<Vec<Notice>>) {
        self.newest_input = self.newest_input.max(head.newest_input);
        if let Some(receipts) = &mut self.receipts {
            receipts.insert(tick, head.newest_input.unwrap_or_default());
            *receipts = receipts.split_off(&(self.newest - 2 * self.history_ticks));
        }
        self.joined = self.joined.max(head.joining.unwrap_or(u8::MAX));
        head.notices.into_iter().for_each(|window| self.apply_notices(tick, window));
        if tick == self.newest {
            self.bulk_pending = head.bulk_pending;
        }
    }

    /// Call it once the view has acted on them. The prediction knows of those up to `verified`.
    pub fn forget_old_tenures(&mut self, verified: Tick) {
        let horizon = verified.min(self.heard - self.history_ticks);
        // A packet on the bulk channel can be of any age, and must not bring back what has left.
        for store in Store::BOTH.into_iter().filter(|_| !self.bulk_pending) {
            self.ledgers[store].forget_before(self.read_from[store].min(horizon));
        }
    }

    fn apply_blocks(&mut self, tick: Tick, Body { covers, predicted_end, .. }: &Body) {
        let reorder_ticks = self.newest.since(self.read_from[Store::Interpolated]);
        let (horizon, mut next) =
            (self.newest - self.history_ticks, covers.as_ref().map(|covers| covers.start));
        let (mut starved, mut segments) = (0, 0);
        for (at, news) in self.entries.drain(..) {
            if let Some(next) = &mut next {
                vouch(&mut self.ledgers, std::mem::replace(next, at.after(&news))..at, tick);
            }
            let keep = Retention { read_from: self.read_from[at.store], reorder_ticks, horizon };
            let predicted = u32::from(at.store == Store::Predicted);
            match news {
                News::Segment(segment) => {
                    self.ledgers[at.store].insert(at.index, segment, keep);
                    segments += predicted;
                }
                News::Closed => self.ledgers[at.store].close(at.index, tick),
                News::Starved(count) => starved += count * predicted,
            }
        }
        let (spoken, total) = match covers.as_ref().zip(next) {
            Some((covers, next)) => {
                vouch(&mut self.ledgers, next..covers.end, tick);
                let spoken =
                    || predicted_end.unwrap_or(covers.end.index) - covers.start.index - starved;
                ((covers.start.store == Store::Predicted).then(spoken), *predicted_end)
            }
            None => ((segments > 0).then_some(segments), None),
        };
        if let Some(spoken) = spoken {
            let word = self.words.entry(tick).or_default();
            word.spoken = word.spoken.saturating_add(spoken);
            (word.total, word.checked) = (word.total.or(total), false);
            while self.words.first_key_value().is_some_and(|(&oldest, _)| oldest < horizon) {
                self.words.pop_first();
            }
        }
    }
}

/// Notes that the blocks in `range` are unchanged at `tick`.
#[inline]
fn vouch(ledgers: &mut [Ledger; 2], range: Range<Position>, tick: Tick) {
    for store in Store::BOTH.into_iter().filter(|&s| range.start.store <= s && s <= range.end.store)
    {
        let start = if store == range.start.store { range.start.index } else { 0 };
        let end = if store == range.end.store { range.end.index } else { u32::MAX };
        let blocks = ledgers[store].blocks.iter_mut().take(end as usize).skip(start as usize);
        blocks.for_each(|block| block.frames.vouch(tick));
    }
}
