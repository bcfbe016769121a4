//! Reads a recording, without knowing its game.

use super::RecordingError;
use super::format::{self, Damaged, Frame, Header, MAGIC, Record, Sample, Stored, VERSION};
use crate::client::Explanation;
use crate::limits::{MAX_FIELDS, MAX_START_TICK, MAX_TICK_RATE};
use crate::time::Tick;
use crate::world::{EffectId, PlayerId};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// A recorded match, in memory. A [`Playback`](super::Playback) shows it.
///
/// The default is empty. A [`Recorder`](super::Recorder) can write straight to one, as for a kill cam.
/// A clone shares the frames.
#[derive(Clone, Default)]
pub struct Recording {
    pub(super) header: Option<Arc<Header>>,
    /// They ascend, and the first is a key frame.
    pub(super) frames: VecDeque<Arc<Stored>>,
    /// The ticks of the key frames.
    keys: VecDeque<Tick>,
    /// The frames before this tick only lead up to it.
    start: Tick,
    /// Each with the tick of its frame.
    pub(super) cancelled: Vec<(Tick, EffectId)>,
    names: BTreeMap<PlayerId, String>,
    samples: Vec<Sample>,
    explanations: Vec<Explanation>,
    /// How many bytes have been understood, and those that follow.
    taken: u64,
    rest: Vec<u8>,
}

impl Recording {
    /// Reads a file's bytes. One that was cut short is read up to its last whole tick.
    ///
    /// # Errors
    ///
    /// If it is not a recording, is corrupt, is of a newer format, or holds no tick.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, RecordingError> {
        // After a power cut, a file can end in zeros that were never written.
        let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let mut recording = Self::default();
        // In pieces, since each is copied.
        bytes[..length].chunks(1 << 20).try_for_each(|piece| recording.extend(piece))?;
        recording.ticks().map(|_| recording).ok_or(RecordingError::Empty)
    }

    fn extend(&mut self, bytes: &[u8]) -> Result<(), RecordingError> {
        let (mut all, before) = (std::mem::take(&mut self.rest), self.taken);
        all.extend_from_slice(bytes);
        let outcome = self.take(&mut &all[..]);
        all.drain(..(self.taken - before) as usize);
        all.shrink_to(2 * all.len());
        self.rest = all;
        outcome
    }

    fn take(&mut self, rest: &mut &[u8]) -> Result<(), RecordingError> {
        if self.taken == 0 {
            if MAGIC.iter().zip(*rest).any(|(expected, found)| expected != found) {
                return Err(RecordingError::NotARecording);
            }
            let Some((&[.., low, high], records)) = rest.split_first_chunk::<10>() else {
                return Ok(());
            };
            match u16::from_le_bytes([low, high]) {
                0 => return Err(RecordingError::Corrupt(MAGIC.len() as u64)),
                VERSION => (self.taken, *rest) = (10, records),
                newer => return Err(RecordingError::Newer(newer)),
            }
        }
        loop {
            let (mut after, corrupt) = (*rest, RecordingError::Corrupt(self.taken));
            let Some((record, body)) =
                format::read(&mut after).map_err(|Damaged| corrupt.clone())?
            else {
                return Ok(());
            };
            self.add(record, body).ok_or(corrupt)?;
            self.taken += (rest.len() - after.len()) as u64;
            *rest = after;
        }
    }

    /// `None` if it makes no sense.
    fn add(&mut self, record: Record, body: &[u8]) -> Option<()> {
        match (record, &self.header) {
            (Record::Header(header), None) if is_sound(&header) => {
                self.header = Some(Arc::new(header))
            }
            (Record::Frame(frame), Some(header)) if self.fits(&frame, header) => {
                self.keys.extend(frame.level.is_some().then_some(frame.tick));
                self.frames.push_back(Arc::new(Stored::new(frame, body)))
            }
            (Record::Name(player, name), Some(_)) => _ = self.names.insert(player, name),
            (Record::Sample(it), Some(header))
                if it.bytes_by_component.len() <= header.components.len() =>
            {
                self.samples.push(it)
            }
            (Record::Rollback(explanation), Some(_)) => self.explanations.push(explanation),
            (Record::Cancelled(id), _) => {
                self.cancelled.push((self.frames.back()?.tick, EffectId(id)))
            }
            _ => return None,
        }
        Some(())
    }

    fn fits(&self, frame: &Frame, header: &Header) -> bool {
        let follows =
            self.frames.back().map_or(frame.level.is_some(), |last| last.tick < frame.tick);
        let deltas_fit = frame.deltas.iter().all(|delta| {
            let lanes = header.components.get(delta.component as usize).map(|it| it.lanes());
            lanes.and_then(|lanes| lanes.checked_mul(delta.written.len()))
                == Some(delta.lanes.len())
        });
        let effects_fit = frame.effects.iter().all(|(kind, .., value)| {
            header.effects.get(*kind as usize).is_some_and(|it| it.lanes() == value.lanes.len())
        });
        let is_in_time =
            (0.0..1.0).contains(&frame.fraction) && frame.tick.0 / 3 * 2 < MAX_START_TICK;
        follows && deltas_fit && effects_fit && is_in_time
    }

    /// Makes it begin at `tick`, and frees what that does not need.
    pub fn forget_before(&mut self, tick: Tick) {
        self.start = self.start.max(tick);
        self.frames.drain(..self.key_frame_for(tick));
        self.keys.drain(..self.keys.partition_point(|&key| key <= tick).saturating_sub(1));
        self.cancelled.retain(|it| it.0 >= tick);
        self.samples.retain(|it| it.tick >= tick);
        self.explanations.retain(|it| it.tick >= tick);
    }

    /// The place of the last key frame by `tick`, or else of the first.
    pub(super) fn key_frame_for(&self, tick: Tick) -> usize {
        let key = self.keys.partition_point(|&key| key <= tick).checked_sub(1);
        key.map_or(0, |key| self.frames.partition_point(|frame| frame.tick < self.keys[key]))
    }

    /// Its first tick and its last, unless it is empty.
    pub fn ticks(&self) -> Option<RangeInclusive<Tick>> {
        let (first, last) = (self.frames.front()?.tick, self.frames.back()?.tick);
        Some(self.start.clamp(first, last)..=last)
    }

    /// Ticks per second, unless it is empty.
    pub fn tick_rate(&self) -> Option<u32> {
        Some(self.header.as_ref()?.tick_rate)
    }

    /// Whose client has recorded it. `None` for the server.
    pub fn player(&self) -> Option<PlayerId> {
        self.header.as_ref()?.player
    }

    /// Whether it ends in the middle of a tick.
    pub fn is_cut_short(&self) -> bool {
        !self.rest.is_empty()
    }

    /// The name of each component, retick's own included, with a description of each of its fields.
    pub fn components(&self) -> impl Iterator<Item = (&str, Vec<String>)> {
        let all = self.header.iter().flat_map(|header| &header.components);
        all.map(|it| (&it.name[..], it.fields.iter().map(ToString::to_string).collect()))
    }

    /// The last name that each player was [given](super::Recorder::name).
    pub fn names(&self) -> &BTreeMap<PlayerId, String> {
        &self.names
    }

    /// How the connections have done, in order of time.
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// The recording client's rollbacks, if it has explained them.
    pub fn explanations(&self) -> &[Explanation] {
        &self.explanations
    }
}

fn is_sound(header: &Header) -> bool {
    let mut layouts = header.components.iter().chain(&header.effects);
    (1..=MAX_TICK_RATE).contains(&header.tick_rate)
        && layouts.all(|it| it.fields.len() <= MAX_FIELDS)
}

/// Takes a recording's bytes, in pieces of any size.
impl io::Write for Recording {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
