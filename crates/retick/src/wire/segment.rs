//! A segment: one frame of one block, as its difference from frames that the client has.
//!
//! ```text
//! age        ticks from the frame to the snapshot
//! base       ticks from the baseline to the frame, or 0 if there is none
//! older      with a baseline: ticks from a second one to it, or 0
//! layout     without a baseline
//! members    a flag, then: width, rows left, rows joined, and each newcomer's id and age
//! changed    which of the other rows have changed
//! borrowed   a flag, then: ticks from the lender to the frame, and the rows that it has already
//! lanes      for each component: of the remaining changed rows, then of the newcomers
//! blobs      after its lanes: which rows differ in each, and a patch for each of those
//! ```
//!
//! A segment does not depend on who receives it, so clients with the same baselines share one.
//!
//! The *lender* is a frame that is on its way. Borrowing from it sends a change once, and not in
//! every tick of a round trip. If it is lost, the other rows can still be read.

use super::bits::{BitReader, BitWriter};
use super::residual::{self, Guess, REACH_ONE, first_rows};
use super::{Dropped, Frame, Frames, Layout, Members, patch, require};
use crate::field::{Precision, ROWS, RowMask, Table, is_same_blob, rows_of, rows_where};
use crate::time::Tick;
use crate::world::{Entity, Schema};
use std::ops::Range;
use triomphe::Arc;

/// Beyond this many ticks, a slope says nothing about the present.
const MAX_SLOPE_TICKS: u64 = 128;

/// How often the older baseline moves in a block whose rows change at different ticks.
const UNEVEN_TICKS: u64 = 4;

/// The newest frame of a block that a client has acknowledged, and an earlier one. They start at tick zero, which
/// is before every frame.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Baselines {
    pub base: Tick,
    pub older: Tick,
}

impl Baselines {
    /// Both only ever move forward, so a client can drop what lies before them.
    ///
    /// If the frame has `borrowed`, its rows change at different ticks, and two frames in a row show
    /// no slope for most of them. `older` then moves less often, and at the same ticks for all clients.
    #[inline]
    pub fn acknowledge(&mut self, frame: Tick, borrowed: bool) {
        if frame > self.base {
            let stays = borrowed
                && self.older != Tick(0)
                && self.base.0 / UNEVEN_TICKS == self.older.0 / UNEVEN_TICKS;
            *self = Self { base: frame, older: if stays { self.older } else { self.base } };
        }
    }
}

/// What a segment builds on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Footing {
    pub acknowledged: Baselines,
    pub lender: Option<Tick>,
}

/// Room for some rows of three lanes.
pub(crate) struct Gathered([[i32; ROWS]; 3]);

impl Default for Gathered {
    fn default() -> Self {
        Self([[0; ROWS]; 3])
    }
}

/// A component, and the bits of its values in a segment.
pub(crate) type Cost = (u32, u32);

/// Appends the newest of `frames`, as part of the snapshot of `tick`, and a cost for each part.
/// Returns the lender, if it has borrowed any row.
pub(crate) fn write(
    (bytes, costs, Gathered(gathered)): (&mut Vec<u8>, &mut Vec<Cost>, &mut Gathered),
    schema: &Schema,
    tick: Tick,
    frames: &Frames,
    Footing { acknowledged, lender }: Footing,
) -> Option<Tick> {
    let frame = frames.newest().expect("a block is sent after its first frame");
    let base = frames.exactly(acknowledged.base);
    let older = frames.exactly(acknowledged.older).filter(|older| {
        frame.tick.since(older.tick) <= MAX_SLOPE_TICKS
            && base.is_some_and(|base| base.table.width() == older.table.width())
    });

    let (mut out, members) = (BitWriter::new(bytes), &*frame.members);
    out.number(tick.since(frame.tick));
    out.number(base.map_or(0, |base| frame.tick.since(base.tick)));
    match base {
        Some(base) => out.number(older.map_or(0, |older| base.tick.since(older.tick))),
        None => write_layout(&mut out, schema, &members.layout),
    }
    let same_members = base.is_some_and(|base| Arc::ptr_eq(&base.members, &frame.members));
    let joined = if out.flag(same_members) { 0 } else { write_members(&mut out, frame, base) };

    let (kept, mut changed) = (members.live & !joined, 0);
    let mut lender = lender.filter(|&lender| base.is_some_and(|base| base.tick < lender));
    if let Some(base) = base {
        changed = frames.changed_since(base.tick, frames.len(), kept);
        out.rows(changed, kept);
        let borrowed =
            lender.map_or(0, |it| changed & !frames.changed_since(it, frames.len(), changed));
        lender = out.presence(lender.filter(|_| borrowed != 0));
        if let Some(lender) = lender {
            out.number(frame.tick.since(lender));
            out.rows(borrowed, changed);
            changed &= !borrowed;
        }
    }
    let (changed, joined) = (Selection::new(changed), Selection::new(joined));
    let (known, slope) = (base.unwrap_or(frame), Slope::new(frame.tick, base, older));
    [base, older].into_iter().flatten().for_each(|it| changed.warm(it));
    for part in &members.layout.parts {
        let start = out.bit_len();
        for lane in changed.if_any(part.lanes()) {
            let lanes = [frame, known, older.unwrap_or(known)].map(|it| it.table.lane(lane));
            let [values, base, older] = changed.gather(lanes, gathered);
            residual::write(&mut out, values, slope.guess(base, older));
        }
        for lane in joined.if_any(part.lanes()) {
            let [values] = joined.gather([frame.table.lane(lane)], gathered);
            residual::write(&mut out, values, Guess::Fresh);
        }
        for lane in part.blobs() {
            let (blobs, bases) = (frame.table.blobs(lane), known.table.blobs(lane));
            let known = |row: usize| if kept >> row & 1 != 0 { &bases[row] } else { &None };
            let changed = rows_where(members.live, |row| !is_same_blob(&blobs[row], known(row)));
            out.rows(changed, members.live);
            rows_of(changed).for_each(|row| patch::write(&mut out, known(row), &blobs[row]));
        }
        let bits = (out.bit_len() - start) as u32;
        costs.extend((bits > 0).then_some((part.component as u32, bits)));
    }
    out.align();
    lender
}

/// A decoded segment.
pub(crate) struct Segment {
    pub frame: Frame,
    /// The rows whose entities are new since the baseline.
    pub joined: RowMask,
    /// The server builds on no frame before this one again.
    pub floor: Option<Tick>,
}

/// Reads a segment of the snapshot of `tick`. `table` is storage for the frame. It adds to the `bits`
/// of each component.
pub(super) fn read(
    (from, bits, Gathered([values, olders, _])): (&mut BitReader<'_>, &mut [u64], &mut Gathered),
    schema: &Schema,
    tick: Tick,
    frames: &Frames,
    mut table: Table,
) -> Result<Segment, Dropped> {
    let frame_tick = earlier(tick, from.number()?)?;
    let mut baseline = |of: Tick| match from.number()? {
        0 => Ok(None),
        ticks => frames.exactly(earlier(of, ticks)?).map(Some).ok_or(Dropped::Stale),
    };
    let base = baseline(frame_tick)?;
    let older = base.map(|base| baseline(base.tick)).transpose()?.flatten();
    let width_of = |frame: Option<&Frame>| frame.map_or(0, |frame| frame.table.width());
    require(older.is_none() || width_of(older) == width_of(base), "its baselines do not match")?;

    let mut members = match base {
        Some(base) => base.members.clone(),
        None => Arc::new(Members::new(Arc::new(read_layout(from, schema)?))),
    };
    let (was_live, shape) = (members.live, members.layout.shape);
    let (width, joined) = match from.flag() {
        true => (width_of(base), 0),
        false => read_members(from, frame_tick, width_of(base), Arc::make_mut(&mut members))?,
    };
    require(width > 0, "a new block has no members")?;

    let (kept, mut changed, mut borrowed, mut lender) = (members.live & !joined, 0, 0, frame_tick);
    match base {
        None => table.reset(shape, width),
        Some(base) => {
            table.copy_from(&base.table, shape, width);
            rows_of(was_live & !kept).for_each(|row| table.clear_row(row));
            changed = from.rows(kept)?;
            if from.flag() {
                (lender, borrowed) = (earlier(frame_tick, from.number()?)?, from.rows(changed)?);
                require(lender > base.tick && shape.blobs == 0, "it cannot borrow from that")?;
            }
        }
    }
    let (sent, newcomers) = (Selection::new(changed & !borrowed), Selection::new(joined));
    let slope = Slope::new(frame_tick, base, older);
    older.inspect(|it| sent.warm(it));
    for part in &members.layout.parts {
        let start = from.bit_position();
        for lane in sent.if_any(part.lanes()) {
            if from.flag() {
                let olders = std::slice::from_mut(olders);
                let older =
                    older.map_or(&[][..], |it| sent.gather([it.table.lane(lane)], olders)[0]);
                let guess = slope.guess(&[], older);
                sent.edit(table.lane_mut(lane), values, |lane| residual::read(from, lane, guess))?;
            }
        }
        for lane in newcomers.if_any(part.lanes()) {
            if from.flag() {
                let read = |lane: &mut [i32]| residual::read(from, lane, Guess::Fresh);
                newcomers.edit(table.lane_mut(lane), values, read)?;
            }
        }
        for lane in part.blobs() {
            for row in rows_of(from.rows(members.live)?) {
                patch::read(from, &mut table.blobs_mut(lane)[row])?;
                changed |= 1 << row;
            }
        }
        bits[part.component] += (from.bit_position() - start) as u64;
    }
    from.align()?;
    let whole = Frame::new(frame_tick, members, table, changed | joined);
    let mut frame = Frame { through: tick, awaited: borrowed, lender, ..whole };
    if borrowed != 0 {
        frames.at_or_before(lender).inspect(|source| frame.borrow(source));
    }
    Ok(Segment { frame, joined, floor: older.or(base).map(|frame| frame.tick) })
}

pub(super) fn earlier(tick: Tick, by: u64) -> Result<Tick, Dropped> {
    tick.0.checked_sub(by).map(Tick).ok_or(Dropped::Malformed("a tick before zero"))
}

fn write_layout(out: &mut BitWriter<'_>, schema: &Schema, layout: &Layout) {
    out.flag(layout.precision == Precision::Exact);
    out.number(layout.parts.len() as u64);
    let mut next = 0;
    for part in &layout.parts {
        out.number((part.component - next) as u64);
        out.rows(part.fields, first_rows(schema.components[part.component].fields.list.len()));
        next = part.component + 1;
    }
}

fn read_layout(from: &mut BitReader<'_>, schema: &Schema) -> Result<Layout, Dropped> {
    const UNKNOWN: &str = "a component that does not exist";
    let precision = if from.flag() { Precision::Exact } else { Precision::Rounded };
    let (mut parts, mut next, all) = (Vec::new(), 0, &schema.components);
    for _ in 0..from.count(all.len(), UNKNOWN)? {
        let id = next + from.count(all.len(), UNKNOWN)?;
        let component =
            all.get(id).filter(|c| c.home.is_replicated()).ok_or(Dropped::Malformed(UNKNOWN))?;
        parts.push((id, from.rows(first_rows(component.fields.list.len()))?));
        next = id + 1;
    }
    Ok(Layout::new(schema, precision, parts))
}

/// Returns the rows that joined.
fn write_members(out: &mut BitWriter<'_>, frame: &Frame, base: Option<&Frame>) -> RowMask {
    let (members, was_live) = (&*frame.members, base.map_or(0, |base| base.members.live));
    let joined =
        rows_where(members.live, |row| base.is_none_or(|base| members.since[row] > base.tick));
    let (width, kept) = (frame.table.width(), members.live & !joined);
    out.put((width / Table::WIDTH_STEP - 1) as u64, 3);
    out.rows(kept, was_live);
    out.rows(joined, first_rows(width) & !kept);
    let (mut previous, mut since) = (Entity::NONE, frame.tick);
    for row in rows_of(joined) {
        out.entity(members.ids[row], &mut previous);
        out.signed(members.since[row].offset_from(since));
        since = members.since[row];
    }
    joined
}

/// Returns the width, and the rows that joined.
fn read_members(
    from: &mut BitReader<'_>,
    tick: Tick,
    old_width: usize,
    members: &mut Members,
) -> Result<(usize, RowMask), Dropped> {
    let width = (from.take(3) as usize + 1) * Table::WIDTH_STEP;
    require((old_width..=members.layout.capacity()).contains(&width), "a block of the wrong size")?;
    let kept = from.rows(members.live)?;
    let joined = from.rows(first_rows(width) & !kept)?;
    members.live = kept | joined;
    let (mut previous, mut since) = (Entity::NONE, tick);
    for row in rows_of(joined) {
        members.ids[row] = from.entity(&mut previous)?;
        since = Tick(since.0.wrapping_add_signed(from.signed()?));
        require(since <= tick, "an entity from the future")?;
        members.since[row] = since;
    }
    Ok((width, joined))
}

/// The `reach` of a [`Guess::Slope`], if there are two baselines.
struct Slope(Option<i32>);

impl Slope {
    fn new(tick: Tick, base: Option<&Frame>, older: Option<&Frame>) -> Self {
        Self(base.zip(older).map(|(base, older)| {
            (tick.since(base.tick) * REACH_ONE / base.tick.since(older.tick)) as i32
        }))
    }

    #[inline]
    fn guess<'a>(&self, base: &'a [i32], older: &'a [i32]) -> Guess<'a> {
        self.0.map_or(Guess::Base(base), |reach| Guess::Slope { base, older, reach })
    }
}

/// Some rows of a lane, as a dense slice.
struct Selection {
    count: usize,
    /// `None` if the rows are the first `count`, which need no copy.
    scattered: Option<[u8; ROWS]>,
}

impl Selection {
    #[inline(always)]
    fn new(rows: RowMask) -> Self {
        if rows & rows.wrapping_add(1) == 0 {
            return Self { count: rows.trailing_ones() as usize, scattered: None };
        }
        let mut list = [0; ROWS];
        let count = list.iter_mut().zip(rows_of(rows)).map(|(to, row)| *to = row as u8).count();
        Self { count, scattered: Some(list) }
    }

    /// A few rows need only a few of its cache lines.
    #[inline]
    fn warm(&self, frame: &Frame) {
        if self.count >= 8 {
            frame.table.warm();
        }
    }

    #[inline]
    fn if_any(&self, lanes: Range<usize>) -> Range<usize> {
        if self.count == 0 { 0..0 } else { lanes }
    }

    /// One loop for several lanes waits for all their cache misses at once.
    #[inline(always)]
    fn gather<'a, const N: usize>(
        &self,
        lanes: [&'a [i32]; N],
        scratch: &'a mut [[i32; ROWS]],
    ) -> [&'a [i32]; N] {
        let Some(rows) = &self.scattered else { return lanes.map(|lane| &lane[..self.count]) };
        let rows = &rows[..self.count];
        let width = rows.last().map_or(0, |&last| usize::from(last) + 1);
        let (lanes, scratch) = (lanes.map(|lane| &lane[..width]), &mut scratch[..N]);
        for (to, &row) in rows.iter().enumerate() {
            (0..N).for_each(|lane| scratch[lane][to] = lanes[lane][usize::from(row)]);
        }
        std::array::from_fn(|lane| &scratch[lane][..self.count])
    }

    #[inline]
    fn edit<R>(
        &self,
        lane: &mut [i32],
        scratch: &mut [i32; ROWS],
        edit: impl FnOnce(&mut [i32]) -> R,
    ) -> R {
        let Some(rows) = &self.scattered else { return edit(&mut lane[..self.count]) };
        self.gather([lane], std::slice::from_mut(scratch));
        let result = edit(&mut scratch[..self.count]);
        for (&value, &row) in scratch.iter().zip(&rows[..self.count]) {
            lane[usize::from(row)] = value;
        }
        result
    }
}
