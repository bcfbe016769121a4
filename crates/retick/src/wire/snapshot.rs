//! A snapshot: what the server sends one client after a tick, as one packet or several.
//!
//! ```text
//! 0:1 first:1 last:1 sequence:16 tick:24
//! head       in the first packet: input acknowledgement, echo, notices
//! start      in the others: the first block that this one covers
//! entries    each byte-aligned: blocks passed over, then a segment or a word on the next block
//! end
//! ```
//!
//! Each packet covers a range of the client's blocks and can be applied alone. A block that it
//! passes over is unchanged since a frame that the client has acknowledged, so resting costs
//! nothing and is still told apart from starving.

use super::bits::{BitReader, BitWriter};
use super::segment::{self, Segment, earlier};
use super::{Dropped, Frames, Store, require};
use crate::field::Table;
use crate::limits::{MAX_BACKLOG, MAX_BLOCKS, MAX_DATAGRAM_BYTES};
use crate::time::Tick;
use crate::world::{Departure, Entity, Schema};

pub(crate) const SEQUENCE_BITS: u32 = 16;
const TICK_BITS: u32 = 24;
/// Its place in the first byte. It is set once the packet is full.
const LAST: u8 = 1 << 2;
/// The most that an entry and the end add to a packet, besides the segment.
const ENTRY_BYTES: usize = 10;

const SEGMENT: u64 = 0;
const STARVED: u64 = 1;
const CLOSED: u64 = 2;
const NEXT_STORE: u64 = 3;
const END: u64 = 4;
const KIND_BITS: u32 = 3;

/// What a packet says of a block that the client is not up to date with.
pub(crate) enum News<S> {
    Segment(S),
    /// The block has changed, but has to wait.
    Starved,
    /// The block is no more, and its number will be used again.
    Closed,
}

/// A block's number for one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub store: Store,
    pub index: u32,
}

impl Position {
    const FIRST: Self = Self { store: Store::Predicted, index: 0 };
    const BEYOND: Self = Self { store: Store::Interpolated, index: u32::MAX };

    pub fn next(self) -> Self {
        Self { index: self.index + 1, ..self }
    }
}

/// What the first packet of a snapshot says besides state.
#[derive(Default)]
pub(crate) struct Head {
    /// The newest input that the server has.
    pub newest_input: Option<Tick>,
    pub echo: Option<Echo>,
    /// Whether an older packet is still on its way over the bulk channel.
    pub bulk_pending: bool,
    /// How many notices came before `notices`.
    pub first_notice: u64,
    /// Every notice that the client has not acknowledged, so those of one tick come together.
    pub notices: Vec<Notice>,
}

/// Tells the client when one of its reports arrived.
#[derive(Clone, Copy)]
pub(crate) struct Echo {
    pub stamp: super::report::Stamp,
    /// The time from then until this snapshot, in the units of a stamp.
    pub held: u16,
    /// For how many ticks it delivered input that an earlier report should have.
    pub missed: u16,
}

/// Says that an entity left a store.
#[derive(Clone, Copy)]
pub(crate) struct Notice {
    pub tick: Tick,
    pub store: Store,
    pub entity: Entity,
    /// `None` if the other store has it.
    pub departure: Option<Departure>,
}

const DEPARTURES: [Option<Departure>; 3] =
    [Some(Departure::Despawned), Some(Departure::Hidden), None];

impl Head {
    fn write(&self, out: &mut BitWriter<'_>, tick: Tick, with_notices: bool) {
        let notices = if with_notices { &self.notices[..] } else { &[] };
        if let Some(input) = out.presence(self.newest_input) {
            out.signed(input.offset_from(tick));
        }
        if let Some(echo) = out.presence(self.echo) {
            out.put(echo.stamp.0.into(), 16);
            out.number(echo.held.into());
            out.number(echo.missed.into());
        }
        out.flag(self.bulk_pending);
        out.number(notices.len() as u64);
        let (mut previous, mut age) = (Entity::NONE, 0);
        if !notices.is_empty() {
            out.number(self.first_notice);
        }
        for notice in notices {
            out.signed(tick.since(notice.tick) as i64 - age);
            age = tick.since(notice.tick) as i64;
            out.flag(notice.store == Store::Predicted);
            out.number(DEPARTURES.iter().take_while(|d| **d != notice.departure).count() as u64);
            out.entity(notice.entity, &mut previous);
        }
    }

    fn read(from: &mut BitReader<'_>, tick: Tick) -> Result<Self, Dropped> {
        let mut head = Self::default();
        if from.flag() {
            head.newest_input = Some(Tick(tick.0.saturating_add_signed(from.signed()?)));
        }
        if from.flag() {
            let stamp = super::report::Stamp(from.take(16) as u16);
            let mut short = || from.count(u16::MAX.into(), "an echo is too old");
            head.echo = Some(Echo { stamp, held: short()? as u16, missed: short()? as u16 });
        }
        head.bulk_pending = from.flag();
        let count = from.count(MAX_BACKLOG, "too many notices")?;
        let (mut previous, mut age) = (Entity::NONE, 0u64);
        if count > 0 {
            head.first_notice = from.number()?;
        }
        for _ in 0..count {
            age = age.wrapping_add_signed(from.signed()?);
            head.notices.push(Notice {
                tick: earlier(tick, age)?,
                store: if from.flag() { Store::Predicted } else { Store::Interpolated },
                departure: DEPARTURES[from.count(DEPARTURES.len() - 1, "an unknown departure")?],
                entity: from.entity(&mut previous)?,
            });
        }
        Ok(head)
    }
}

/// Builds the packets of one snapshot, one at a time. Blocks must come in ascending order.
pub(crate) struct Packer<'a> {
    bytes: &'a mut Vec<u8>,
    tick: Tick,
    /// The first block that no entry has covered.
    next: Position,
}

impl<'a> Packer<'a> {
    pub fn new(
        bytes: &'a mut Vec<u8>,
        tick: Tick,
        sequence: u64,
        head: &Head,
        with_notices: bool,
    ) -> Self {
        let mut packer = Self { bytes, tick, next: Position::FIRST };
        packer.open(sequence, Some((head, with_notices)));
        packer
    }

    /// Begins the packet that follows the one just closed.
    pub fn reopen(&mut self, sequence: u64) {
        self.open(sequence, None);
    }

    fn open(&mut self, sequence: u64, head: Option<(&Head, bool)>) {
        self.bytes.clear();
        let mut out = BitWriter::new(self.bytes);
        out.put(u64::from(head.is_some()) << 1, 3);
        out.low(sequence, SEQUENCE_BITS);
        out.low(self.tick.0, TICK_BITS);
        match head {
            Some((head, with_notices)) => head.write(&mut out, self.tick, with_notices),
            None => {
                out.flag(self.next.store == Store::Predicted);
                out.number(self.next.index.into());
            }
        }
        out.align();
    }

    /// Whether the packet is still one datagram with a segment of this length in it.
    #[inline]
    pub fn fits(&self, segment: usize) -> bool {
        self.bytes.len() + segment + ENTRY_BYTES <= MAX_DATAGRAM_BYTES
    }

    #[inline]
    pub fn push(&mut self, block: Position, news: News<&[u8]>) {
        if block.store != self.next.store {
            self.entry(0, NEXT_STORE);
            self.next = Position { store: block.store, index: 0 };
        }
        let (kind, segment) = match news {
            News::Segment(segment) => (SEGMENT, segment),
            News::Starved => (STARVED, &[][..]),
            News::Closed => (CLOSED, &[][..]),
        };
        self.entry(block.index - self.next.index, kind);
        self.bytes.extend_from_slice(segment);
        self.next = block.next();
    }

    #[inline]
    fn entry(&mut self, passed: u32, kind: u64) {
        let mut out = BitWriter::new(self.bytes);
        out.put(kind, KIND_BITS);
        out.number(passed.into());
        out.align();
    }

    /// Ends the packet after its last entry. The `last` one covers all the remaining blocks too.
    pub fn close(&mut self, last: bool) -> &[u8] {
        self.entry(0, END);
        self.bytes[0] |= if last { LAST } else { 0 };
        self.bytes
    }
}

/// A packet whose header has been read.
pub(crate) struct Header<'a> {
    rest: BitReader<'a>,
    first: bool,
    pub last: bool,
    /// Its lowest [`SEQUENCE_BITS`] bits.
    pub sequence: u64,
    pub tick: Tick,
}

/// The rest of a packet. Nothing takes effect until all of it has been read.
pub(crate) struct Body {
    pub head: Option<Head>,
    pub covers: std::ops::Range<Position>,
    /// If the packet reaches the end of the predicted store, the index of its last entry there,
    /// plus one.
    pub predicted_end: Option<u32>,
}

pub(crate) type Entry = (Position, News<Segment>);

/// The client's blocks, as reading a packet needs them.
pub(crate) trait Known {
    /// The block's history, and storage for one more frame.
    fn block(&mut self, block: Position) -> (&Frames, Table);
}

impl<'a> Header<'a> {
    /// `near` is any tick within hours of the packet's.
    pub fn read(bytes: &'a [u8], near: Tick) -> Result<Self, Dropped> {
        require(bytes.len() > 6, "it is cut short")?;
        let mut rest = BitReader::new(bytes);
        require(!rest.flag(), "a fragment of a fragment")?;
        let (first, last, sequence) = (rest.flag(), rest.flag(), rest.take(SEQUENCE_BITS));
        let tick = near.nearest(rest.take(TICK_BITS), TICK_BITS);
        Ok(Self { rest, first, last, sequence, tick })
    }

    pub fn read_body(
        self,
        schema: &Schema,
        known: &mut impl Known,
        entries: &mut Vec<Entry>,
    ) -> Result<Body, Dropped> {
        const TOO_FAR: &str = "a block beyond the limit";
        let Self { rest: mut from, tick, .. } = self;
        let head = self.first.then(|| Head::read(&mut from, tick)).transpose()?;
        let mut start = Position::FIRST;
        if head.is_none() {
            start.store = if from.flag() { Store::Predicted } else { Store::Interpolated };
            start.index = from.count(MAX_BLOCKS, TOO_FAR)? as u32;
        }
        from.align()?;

        let (mut next, mut predicted_end) = (start, None);
        loop {
            let kind = from.take(KIND_BITS);
            next.index += from.count(MAX_BLOCKS, TOO_FAR)? as u32;
            from.align()?;
            let news = match kind {
                END => break,
                NEXT_STORE => {
                    require(next.store == Store::Predicted, "a third store")?;
                    predicted_end = Some(next.index);
                    next = Position { store: Store::Interpolated, index: 0 };
                    continue;
                }
                SEGMENT => {
                    let (frames, table) = known.block(next);
                    News::Segment(segment::read(&mut from, schema, tick, frames, table)?)
                }
                STARVED => News::Starved,
                CLOSED => News::Closed,
                _ => return Err(Dropped::Malformed("an unknown kind of entry")),
            };
            require((next.index as usize) < MAX_BLOCKS, TOO_FAR)?;
            entries.push((next, news));
            next = next.next();
        }
        from.finish()?;
        if self.last && next.store == Store::Predicted {
            predicted_end = Some(next.index);
        }
        let end = if self.last { Position::BEYOND } else { next };
        Ok(Body { head, covers: start..end, predicted_end })
    }
}
