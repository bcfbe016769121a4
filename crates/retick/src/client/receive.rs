//! Takes snapshots into the ledgers, and keeps what the next report acknowledges.

use super::clock::Clock;
use super::ledger::{Ledger, Place, Retention, Tenure};
use crate::field::Table;
use crate::limits::{HANDSHAKE_TIMEOUT, HISTORY, MAX_DATAGRAM_BYTES, MAX_SERVER_MESSAGE_BYTES};
use crate::time::{Tick, TickRate, nearest};
use crate::wire::fragment::{self, Assembler};
use crate::wire::report::MAX_RUNS;
use crate::wire::snapshot::{Body, Entry, Head, Header, Known, News, Position, SEQUENCE_BITS};
use crate::wire::{Channel, Dropped, Frames, Store, require};
use crate::world::Schema;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// How many reports in a row acknowledge a packet.
const ACK_REPEATS: usize = 4;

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
    /// By store, the oldest tick that the client still reads.
    pub read_from: [Tick; 2],
    schema: Arc<Schema>,
    rate: TickRate,
    history_ticks: u64,
    /// A time, and a tick that the server had not passed then.
    anchor: (Duration, Tick),
    /// The sequence numbers received, as ascending runs that do not touch.
    received: VecDeque<Range<u64>>,
    /// The end of `received` at each of the last reports.
    reported: [u64; ACK_REPEATS],
    notices: u64,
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
            read_from: [Tick(0); 2],
            schema: schema.clone(),
            rate,
            history_ticks: rate.whole_ticks(HISTORY),
            anchor: (began, tick),
            received: VecDeque::new(),
            reported: [0; ACK_REPEATS],
            notices: 0,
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
        let reliable = channel != Channel::Datagram;
        let max_bytes = if reliable { MAX_SERVER_MESSAGE_BYTES } else { MAX_DATAGRAM_BYTES };
        require(bytes.len() <= max_bytes, "it is too long")?;
        if reliable || !fragment::is_fragment(bytes) {
            return self.apply(now, bytes, reliable, clock);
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
        let running = now.saturating_sub(self.anchor.0).saturating_add(HANDSHAKE_TIMEOUT);
        require(
            tick.since(self.anchor.1) as f64 <= 2.0 * self.rate.ticks(running),
            "it is from the future",
        )?;
        let sequence = self.expand(header.sequence, tick);
        if !reliable && (self.newest.since(tick) > self.history_ticks / 2 || self.has(sequence)) {
            return Err(Dropped::Stale);
        }
        self.entries.clear();
        let (none, entries) = (Frames::default(), &mut self.entries);
        let body =
            header.read_body(&self.schema, &mut Blocks(&mut self.ledgers, &none), entries)?;
        require(
            body.head.as_ref().is_none_or(|h| h.first_notice <= self.notices),
            "it skips notices",
        )?;

        self.newest = self.newest.max(tick);
        self.version += 1;
        if !reliable {
            self.note_received(sequence);
            if let Some(echo) = body.head.as_ref().and_then(|head| head.echo) {
                clock.echo_arrived(now, tick, echo);
            }
            if last || body.covers.is_empty() {
                clock.snapshot_arrived(now, tick);
            }
        }
        self.apply_blocks(tick, &body);
        body.head.into_iter().for_each(|head| self.apply_head(head));
        Ok(())
    }

    fn apply_head(&mut self, head: Head) {
        self.newest_input = self.newest_input.max(head.newest_input);
        for notice in head.notices.iter().skip((self.notices - head.first_notice) as usize) {
            let place = notice.departure.map_or(Place::Released, Place::Gone);
            self.ledgers[notice.store].enter(notice.entity, Tenure { from: notice.tick, place });
            self.notices += 1;
        }
        // A packet on the bulk channel can be of any age, and must not bring back what has left.
        if !head.bulk_pending {
            for store in Store::BOTH {
                let horizon = self.read_from[store].min(self.newest - self.history_ticks);
                self.ledgers[store].forget_before(horizon);
            }
        }
    }

    fn apply_blocks(&mut self, tick: Tick, Body { covers, predicted_end, .. }: &Body) {
        let reorder_ticks = self.newest.since(self.read_from[Store::Interpolated]);
        let (horizon, mut next, mut starved) = (self.newest - self.history_ticks, covers.start, 0);
        for (at, news) in self.entries.drain(..) {
            vouch(&mut self.ledgers, next..at, tick);
            next = at.next();
            let keep = Retention { read_from: self.read_from[at.store], reorder_ticks, horizon };
            match news {
                News::Segment(segment) => self.ledgers[at.store].insert(at.index, segment, keep),
                News::Closed => self.ledgers[at.store].close(at.index, tick),
                News::Starved => starved += u32::from(at.store == Store::Predicted),
            }
        }
        vouch(&mut self.ledgers, next..covers.end, tick);

        if covers.start.store == Store::Predicted {
            let word = self.words.entry(tick).or_default();
            let spoken = predicted_end.unwrap_or(covers.end.index) - covers.start.index - starved;
            word.spoken = word.spoken.saturating_add(spoken);
            (word.total, word.checked) = (word.total.or(*predicted_end), false);
            while self.words.first_key_value().is_some_and(|(&oldest, _)| oldest < horizon) {
                self.words.pop_first();
            }
        }
    }

    /// A later tick has a later number, however many packets were missed.
    fn expand(&self, low: u64, tick: Tick) -> u64 {
        let next = self.received.back().map_or(0, |run| run.end);
        let sequence = nearest(next, low, SEQUENCE_BITS);
        sequence + if tick > self.newest && sequence < next { 1 << SEQUENCE_BITS } else { 0 }
    }

    /// Whether the packet has been received, or is too old to tell.
    fn has(&self, sequence: u64) -> bool {
        let run = self.received.iter().rfind(|run| run.start <= sequence);
        run.map_or(self.received.len() == 4 * MAX_RUNS, |run| sequence < run.end)
    }

    fn note_received(&mut self, sequence: u64) {
        let runs = &mut self.received;
        let at = runs.partition_point(|run| run.end <= sequence);
        let joins_next = runs.get(at).is_some_and(|next| next.start == sequence + 1);
        let end =
            if joins_next { runs.remove(at).map_or(0, |next| next.end) } else { sequence + 1 };
        match at.checked_sub(1).map(|before| &mut runs[before]).filter(|run| run.end == sequence) {
            Some(before) => before.end = end,
            None => runs.insert(at, sequence..end),
        }
        runs.drain(..runs.len().saturating_sub(4 * MAX_RUNS));
        self.assembler.forget_behind(sequence);
    }

    /// The packets to acknowledge in a report, newest first.
    pub fn take_acknowledgements(&mut self) -> impl ExactSizeIterator<Item = Range<u64>> {
        let next = self.received.back().map_or(0, |run| run.end);
        let from = self.reported[0].min(next.saturating_sub(1));
        self.reported.rotate_left(1);
        self.reported[ACK_REPEATS - 1] = next;
        let recent = self.received.range(self.received.partition_point(|run| run.end <= from)..);
        recent.rev().take(MAX_RUNS).map(move |run| run.start.max(from)..run.end)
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
