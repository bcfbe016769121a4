//! A snapshot: what the server sends one client after a tick, as one packet or several.
//!
//! ```text
//! 0:1 first:1 last:1 apart:1 more:1 sequence:16 tick:24
//! head       in the first packet: input acknowledgement, echo, notices
//! start      in the others: the first block that this one covers
//! entries    each byte-aligned: blocks passed over, then a segment or a word on the next block
//! ```
//!
//! Each packet covers a range of the client's blocks and can be applied alone. A block that it
//! passes over is unchanged since a frame that the client has acknowledged, so resting costs
//! nothing and is still told apart from starving. A packet that is *apart* covers nothing but its
//! entries: it holds blocks that must be applied together.

use super::bits::{BitReader, BitWriter};
use super::notice::{self, Notice, Window};
use super::report::Stamp;
use super::segment::{self, Gathered, Segment};
use super::{Dropped, Frames, Store, require};
use crate::field::Table;
use crate::limits::{MAX_BLOCKS, MAX_DATAGRAM_BYTES};
use crate::time::Tick;
use crate::world::Schema;

pub(crate) const SEQUENCE_BITS: u32 = 16;
const TICK_BITS: u32 = 24;
/// Bits of the first byte, which are set once they are known.
const LAST: u8 = 1 << 2;
const APART: u8 = 1 << 3;
/// Says that an entry follows, in the first byte of the packet and of each entry.
const MORE: u8 = 1 << 4;
/// The most that an entry adds to a packet, besides the segment.
const ENTRY_BYTES: usize = 22;

const SEGMENT: u64 = 0;
const STARVED: u64 = 1;
const CLOSED: u64 = 2;
const KIND_BITS: u32 = 2;

/// What a packet says of a block that the client is not up to date with.
pub(crate) enum News<S> {
    Segment(S),
    /// This many blocks from this one on have changed, but are not in this packet.
    Starved(u32),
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

    /// The first block that news of this one says nothing about.
    pub fn after<S>(self, news: &News<S>) -> Self {
        Self {
            index: self.index + if let News::Starved(count) = news { *count } else { 1 },
            ..self
        }
    }
}

/// What the first packet of a snapshot says besides state. `L` is a list of notices.
pub(crate) struct Head<L> {
    /// The newest input that the server has.
    pub newest_input: Option<Tick>,
    pub echo: Option<Echo>,
    /// Whether an older packet is still on its way over the bulk channel.
    pub bulk_pending: bool,
    /// The longest that a block which the client shows has waited for its turn.
    pub starved_ticks: u64,
    /// Until the client has had every block, how much of 255 it has.
    pub joining: Option<u8>,
    /// `None` says nothing about them.
    pub notices: Option<Window<L>>,
}

/// Tells the client when one of its reports arrived.
#[derive(Clone, Copy)]
pub(crate) struct Echo {
    pub stamp: Stamp,
    /// The time from then until this snapshot, in the units of a stamp.
    pub held: u16,
    /// For how many ticks it delivered input that an earlier report should have.
    pub missed: u16,
}

impl Head<&[Notice]> {
    fn write(&self, out: &mut BitWriter<'_>, tick: Tick) {
        if let Some(input) = out.presence(self.newest_input) {
            out.signed(input.offset_from(tick));
        }
        if let Some(echo) = out.presence(self.echo) {
            out.put(echo.stamp.0.into(), 16);
            out.number(echo.held.into());
            out.number(echo.missed.into());
        }
        out.flag(self.bulk_pending);
        out.number(self.starved_ticks);
        out.presence(self.joining).into_iter().for_each(|share| out.put(share.into(), 8));
        if let Some(window) = out.presence(self.notices.as_ref()) {
            notice::write(out, tick, window);
        }
    }
}

impl Head<Vec<Notice>> {
    fn read(from: &mut BitReader<'_>, tick: Tick, schema: &Schema) -> Result<Self, Dropped> {
        let newest_input = from.flag().then(|| from.signed()).transpose()?;
        let echo = from.flag().then(|| {
            let stamp = Stamp(from.take(16) as u16);
            let mut short = || from.count(u16::MAX.into(), "an echo is too old");
            Ok(Echo { stamp, held: short()? as u16, missed: short()? as u16 })
        });
        Ok(Self {
            newest_input: newest_input.map(|offset| Tick(tick.0.saturating_add_signed(offset))),
            echo: echo.transpose()?,
            bulk_pending: from.flag(),
            starved_ticks: from.number()?,
            joining: from.flag().then(|| from.take(8) as u8),
            notices: from.flag().then(|| notice::read(from, tick, schema)).transpose()?,
        })
    }
}

/// The blocks that lie between two entries.
#[derive(Clone, Copy)]
struct Gap {
    /// Whether it takes in the rest of the predicted store. `blocks` are then those of the other.
    crosses: bool,
    blocks: u32,
}

/// Builds the packets of one snapshot, one at a time. Blocks must come in ascending order.
pub(crate) struct Packer<'a> {
    bytes: &'a mut Vec<u8>,
    tick: Tick,
    /// The first block that no entry has covered.
    next: Position,
    /// A run of starved blocks that ends there and is not yet written: its gap and its length.
    starved: Option<(Gap, u32)>,
    /// Where the last entry starts, or else the packet.
    last_entry: usize,
}

impl<'a> Packer<'a> {
    pub fn new(bytes: &'a mut Vec<u8>, tick: Tick, sequence: u64, head: &Head<&[Notice]>) -> Self {
        let mut packer = Self { bytes, tick, next: Position::FIRST, starved: None, last_entry: 0 };
        packer.open(sequence, Some(head));
        packer
    }

    /// Begins the packet that follows the one just closed.
    pub fn reopen(&mut self, sequence: u64) {
        self.open(sequence, None);
    }

    /// Begins a packet that is apart, once the others are done.
    pub fn open_apart(&mut self, sequence: u64) {
        self.next = Position::FIRST;
        self.open(sequence, None);
        self.bytes[0] |= APART;
    }

    fn open(&mut self, sequence: u64, head: Option<&Head<&[Notice]>>) {
        self.bytes.clear();
        self.last_entry = 0;
        let mut out = BitWriter::new(self.bytes);
        out.put(u64::from(head.is_some()) << 1, 5);
        out.low(sequence, SEQUENCE_BITS);
        out.low(self.tick.0, TICK_BITS);
        match head {
            Some(head) => head.write(&mut out, self.tick),
            None => {
                out.flag(self.next.store == Store::Predicted);
                out.number(self.next.index.into());
            }
        }
        out.align();
    }

    pub fn is_apart(&self) -> bool {
        self.bytes[0] & APART != 0
    }

    /// Whether the packet is still one datagram with a segment of this length in it.
    #[inline]
    pub fn fits(&self, segment: usize) -> bool {
        self.bytes.len() + segment + ENTRY_BYTES <= MAX_DATAGRAM_BYTES
    }

    #[inline]
    pub fn push(&mut self, block: Position, news: News<&[u8]>) {
        let from = std::mem::replace(&mut self.next, block.after(&news));
        let crosses = block.store != from.store;
        let passed = Gap { crosses, blocks: block.index - if crosses { 0 } else { from.index } };
        match (news, &mut self.starved) {
            (News::Starved(more), Some((_, count))) if !crosses && passed.blocks == 0 => {
                *count += more
            }
            (News::Starved(count), _) => {
                self.end_starved();
                self.starved = Some((passed, count));
            }
            (News::Closed, _) => self.entry(passed, CLOSED),
            (News::Segment(segment), _) => {
                self.entry(passed, SEGMENT);
                self.bytes.extend_from_slice(segment);
            }
        }
    }

    #[inline]
    fn entry(&mut self, passed: Gap, kind: u64) {
        self.end_starved();
        let start = self.bytes.len();
        self.bytes[std::mem::replace(&mut self.last_entry, start)] |= MORE;
        let mut out = BitWriter::new(self.bytes);
        out.put(kind, KIND_BITS);
        out.flag(passed.crosses);
        out.flag(passed.blocks > 0);
        out.flag(false);
        passed.blocks.checked_sub(1).inspect(|&more| out.number(more.into()));
        out.align();
    }

    #[inline]
    fn end_starved(&mut self) {
        if let Some((passed, count)) = self.starved.take() {
            self.entry(passed, STARVED);
            let mut out = BitWriter::new(self.bytes);
            out.number((count - 1).into());
            out.align();
        }
    }

    /// Ends the packet after its last entry. The `last` one covers all the remaining blocks too.
    pub fn close(&mut self, last: bool) -> &[u8] {
        self.end_starved();
        self.bytes[0] |= if last { LAST } else { 0 };
        self.bytes
    }
}

/// A packet whose header has been read.
pub(crate) struct Header<'a> {
    rest: BitReader<'a>,
    first: bool,
    pub last: bool,
    apart: bool,
    more: bool,
    /// Its lowest [`SEQUENCE_BITS`] bits.
    pub sequence: u64,
    pub tick: Tick,
}

/// The rest of a packet. Nothing takes effect until all of it has been read.
pub(crate) struct Body {
    pub head: Option<Head<Vec<Notice>>>,
    /// `None` if the packet is apart.
    pub covers: Option<std::ops::Range<Position>>,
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
        let (first, last, apart, more) = (rest.flag(), rest.flag(), rest.flag(), rest.flag());
        let sequence = rest.take(SEQUENCE_BITS);
        let tick = near.nearest(rest.take(TICK_BITS), TICK_BITS);
        Ok(Self { rest, first, last, apart, more, sequence, tick })
    }

    pub fn read_body(
        self,
        schema: &Schema,
        known: &mut impl Known,
        (entries, bits): (&mut Vec<Entry>, &mut [u64]),
    ) -> Result<Body, Dropped> {
        const TOO_FAR: &str = "a block beyond the limit";
        let Self { rest: mut from, tick, mut more, .. } = self;
        let head = self.first.then(|| Head::read(&mut from, tick, schema)).transpose()?;
        let mut start = Position::FIRST;
        if head.is_none() {
            start.store = if from.flag() { Store::Predicted } else { Store::Interpolated };
            start.index = from.count(MAX_BLOCKS, TOO_FAR)? as u32;
        }
        from.align()?;

        let (mut next, mut predicted_end, mut gathered) = (start, None, Gathered::default());
        while more {
            let (kind, crosses, passes) = (from.take(KIND_BITS), from.flag(), from.flag());
            more = from.flag();
            if crosses {
                require(next.store == Store::Predicted, "a third store")?;
                predicted_end = Some(next.index);
                next = Position { store: Store::Interpolated, index: 0 };
            }
            next.index += if passes { from.count(MAX_BLOCKS, TOO_FAR)? as u32 + 1 } else { 0 };
            from.align()?;
            let news = match kind {
                SEGMENT => {
                    let (frames, table) = known.block(next);
                    News::Segment(segment::read(
                        (&mut from, bits, &mut gathered),
                        schema,
                        tick,
                        frames,
                        table,
                    )?)
                }
                STARVED => {
                    let more = from.count(MAX_BLOCKS, TOO_FAR)? as u32;
                    from.align().map(|()| News::Starved(more + 1))?
                }
                CLOSED => News::Closed,
                _ => return Err(Dropped::Malformed("an unknown kind of entry")),
            };
            let after = next.after(&news);
            require(after.index as usize <= MAX_BLOCKS, TOO_FAR)?;
            entries.push((std::mem::replace(&mut next, after), news));
        }
        from.finish()?;
        if self.last && next.store == Store::Predicted {
            predicted_end = Some(next.index);
        }
        let end = if self.last { Position::BEYOND } else { next };
        Ok(Body { head, covers: (!self.apart).then_some(start..end), predicted_end })
    }
}
