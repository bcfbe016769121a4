//! A report: what a client sends after each frame that ran a tick.
//!
//! ```text
//! stamp:16 epoch:3
//! fresh              how many of the inputs are sent for the first time
//! rollbacks:6
//! held               milliseconds since the newest packet arrived
//! notices            how many the client has, while the server has yet to learn that
//! acknowledgements   runs of sequence numbers, newest first
//! inputs             all that the server has not acknowledged, newest first, each as its
//!                    difference from the one before
//! ```
//!
//! A report repeats whatever may have been lost, so the newest one makes all others redundant.

use super::bits::{BitReader, BitWriter, bit_length};
use super::snapshot::SEQUENCE_BITS;
use super::{Dropped, require};
use crate::field::{Input, InputOps, RecordOps};
use crate::limits::{MAX_DATAGRAM_BYTES, MAX_INPUT_NUMBERS};
use crate::time::{Moment, Tick, nearest};
use crate::world::{SEEN_STEPS, Stamped};
use std::ops::Range;
use std::time::Duration;

/// The most runs of acknowledged packets in a report.
pub(crate) const MAX_RUNS: usize = 32;
/// The most inputs in a report.
const MAX_INPUTS: usize = 256;
const TICK_BITS: u32 = 24;
const MAX_SEEN_AGE: u64 = 1 << 20;
const EPOCH_BITS: u32 = 3;

/// A client's clock, in quarters of a millisecond. It wraps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp(pub u16);

impl Stamp {
    pub const UNIT: Duration = Duration::from_micros(250);

    pub fn units(time: Duration) -> u128 {
        time.as_nanos() / Self::UNIT.as_nanos()
    }

    pub fn at(now: Duration) -> Self {
        Self(Self::units(now) as u16)
    }

    /// The time from `earlier` to this one, or `None` if `earlier` is later.
    pub fn since(self, earlier: Self) -> Option<Duration> {
        u32::try_from(self.0.wrapping_sub(earlier.0) as i16).ok().map(|units| Self::UNIT * units)
    }
}

/// What a report says besides its lists.
#[derive(Clone, Copy)]
pub(crate) struct Preamble {
    pub stamp: Stamp,
    /// Its lowest bits, so that a report from before a change of level is not taken for a new one.
    pub epoch: u32,
    pub fresh: u64,
    pub notices: Option<u64>,
    pub held: Duration,
    /// The lowest [`ROLLBACK_BITS`] bits of the client's count.
    pub rollbacks: u64,
}

pub(crate) const ROLLBACK_BITS: u32 = 6;

/// `runs` descend and do not touch. `inputs` descend too, and some are left out if not all fit.
pub(crate) fn write<'a, I: Input>(
    bytes: &mut Vec<u8>,
    Preamble { stamp, epoch, fresh, notices, held, rollbacks }: Preamble,
    runs: impl ExactSizeIterator<Item = Range<u64>>,
    inputs: impl Iterator<Item = &'a Stamped<I>>,
    lanes: usize,
) {
    let (start, mut out) = (bytes.len(), BitWriter::new(bytes));
    out.put(stamp.0.into(), 16);
    out.low(epoch.into(), EPOCH_BITS);
    out.number(fresh);
    out.low(rollbacks, ROLLBACK_BITS);
    out.number(held.as_millis().min(1 << 20) as u64);
    out.presence(notices).into_iter().for_each(|count| out.number(count));
    out.number(runs.len() as u64);
    let mut above = None;
    for run in runs {
        match above {
            None => out.low(run.end, SEQUENCE_BITS),
            Some(above) => out.number(above - run.end - 1),
        }
        out.number(run.end - run.start - 1);
        above = Some(run.start);
    }

    let (mut before, mut values) = ([0; MAX_INPUT_NUMBERS], [0; MAX_INPUT_NUMBERS]);
    let (before, values) = (&mut before[..lanes], &mut values[..lanes]);
    I::default().to_lanes(before);
    let (mut above, mut count) = (None, 0);
    for Stamped { stamp, input, seen, has_events } in inputs {
        input.to_lanes(values);
        let repeats = above == Some(*stamp + 1) && values == before && seen.is_none();
        let steps = values.iter().zip(&*before).map(|(value, before)| value.wrapping_sub(*before));
        let bits: u32 =
            steps.clone().map(|step| 2 * bit_length(step.unsigned_abs().into()) + 3).sum();
        let bytes = out.len() - start + bits as usize / 8 + 32;
        // As room runs out, it is kept for sums and presses, and then for presses alone.
        let quarters = 2 + usize::from(*has_events) + usize::from(seen.is_some());
        let fits = 4 * bytes <= quarters * MAX_DATAGRAM_BYTES && 4 * count < quarters * MAX_INPUTS;
        if above.is_some() && !fits {
            continue;
        } else if !out.flag(repeats) {
            out.flag(true);
            match above {
                None => out.low(stamp.0, TICK_BITS),
                Some(above) => out.number(Tick::since(above, *stamp) - 1),
            }
            steps.for_each(|step| out.signed(step.into()));
            if let Some(seen) = out.presence(*seen) {
                out.number(stamp.since(seen.tick).min(MAX_SEEN_AGE));
                out.put((seen.fraction * SEEN_STEPS as f32) as u64, SEEN_STEPS.ilog2());
            }
            before.copy_from_slice(values);
        }
        (above, count) = (Some(*stamp), count + 1);
    }
    out.put(0, 2);
    out.align();
}

/// A decoded report. Its lists are reused from one to the next.
pub(crate) struct Report<I> {
    /// The stamp of its newest input.
    pub newest: Option<Tick>,
    /// Descending.
    pub acknowledged: Vec<Range<u64>>,
    /// The inputs that the server did not have, newest first.
    pub inputs: Vec<(Tick, (I, Option<Moment>))>,
}

/// What the server knows that a report leaves out.
pub(crate) struct Context {
    pub epoch: u32,
    pub next_sequence: u64,
    /// Input stamped outside these ticks is refused.
    pub window: Range<Tick>,
    pub newest_input: Option<Tick>,
    pub lanes: usize,
}

impl<I: Input> Report<I> {
    pub fn new() -> Self {
        Self { newest: None, acknowledged: Vec::new(), inputs: Vec::new() }
    }

    /// Also returns how many inputs it refused for their stamp.
    pub fn read(&mut self, bytes: &[u8], context: &Context) -> Result<(Preamble, u64), Dropped> {
        require(bytes.len() <= MAX_DATAGRAM_BYTES, "it is too long")?;
        let mut from = BitReader::new(bytes);
        let (stamp, epoch, fresh) =
            (Stamp(from.take(16) as u16), from.take(EPOCH_BITS) as u32, from.number()?);
        let (rollbacks, held) = (from.take(ROLLBACK_BITS), Duration::from_millis(from.number()?));
        let notices = from.flag().then(|| from.number()).transpose()?;
        if epoch != context.epoch % (1 << EPOCH_BITS) {
            return Err(Dropped::Stale);
        }
        self.read_acknowledgements(&mut from, context.next_sequence)?;
        let refused = self.read_inputs(&mut from, context)?;
        from.finish()
            .map(|()| (Preamble { stamp, epoch, fresh, notices, held, rollbacks }, refused))
    }

    fn read_acknowledgements(
        &mut self,
        from: &mut BitReader<'_>,
        next: u64,
    ) -> Result<(), Dropped> {
        const UNSENT: Dropped = Dropped::Malformed("it acknowledges a packet that was never sent");
        self.acknowledged.clear();
        for _ in 0..from.count(MAX_RUNS, "too many acknowledgements")? {
            let end = match self.acknowledged.last() {
                None => Some(nearest(next, from.take(SEQUENCE_BITS), SEQUENCE_BITS)),
                Some(above) => above.start.checked_sub(from.number()? + 1),
            };
            let end = end.filter(|&end| end <= next).ok_or(UNSENT)?;
            self.acknowledged.push(end.checked_sub(from.number()? + 1).ok_or(UNSENT)?..end);
        }
        Ok(())
    }

    fn read_inputs(&mut self, from: &mut BitReader<'_>, context: &Context) -> Result<u64, Dropped> {
        let Context { window, lanes, .. } = context;
        let (mut values, mut check) = ([0; MAX_INPUT_NUMBERS], [0; MAX_INPUT_NUMBERS]);
        let (values, check) = (&mut values[..*lanes], &mut check[..*lanes]);
        I::default().to_lanes(values);
        self.inputs.clear();
        self.newest = None;
        let (mut above, mut refused) = (None, 0);
        for count in 0.. {
            let repeats = from.flag();
            if !repeats && !from.flag() {
                break;
            }
            require(count < MAX_INPUTS, "too many inputs")?;
            let stamp = match (above, repeats) {
                (None, true) => return Err(Dropped::Malformed("it repeats no input")),
                (None, false) => window.start.nearest(from.take(TICK_BITS), TICK_BITS),
                (Some(above), true) => super::segment::earlier(above, 1)?,
                (Some(above), false) => super::segment::earlier(above, from.number()? + 1)?,
            };
            for value in values.iter_mut().filter(|_| !repeats) {
                *value = value.wrapping_add(from.signed()? as i32);
            }
            let mut seen = None;
            if !repeats && from.flag() {
                let (tick, steps) = (stamp - from.number()?, from.take(SEEN_STEPS.ilog2()));
                seen = Some(Moment { tick, fraction: steps as f32 / SEEN_STEPS as f32 });
            }
            (above, self.newest) = (Some(stamp), self.newest.or(Some(stamp)));
            refused += u64::from(!window.contains(&stamp));
            if !window.contains(&stamp) || Some(stamp) <= context.newest_input {
                continue;
            }
            // Only a valid value is written back as the lanes that it was read from.
            let mut input = I::from_lanes(values);
            input.make_finite();
            input.to_lanes(check);
            require(values == check, "an input that its type cannot hold")?;
            require(seen.is_some() == input.has_press(), "a press without its time")?;
            self.inputs.push((stamp, (input, seen)));
        }
        Ok(refused)
    }
}
