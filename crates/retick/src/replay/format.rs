//! The bytes of a recording. They do not depend on the wire format, which is free to change.
//!
//! ```text
//! file      magic:8 version:2 record*
//! record    length:4 check:4 body check:4
//! ```
//!
//! Numbers are little-endian, and a body is a [`Record`] in postcard's format. The length has a check
//! of its own, so that a damaged file is told from one that is cut short. A change to any type here,
//! or to how a field becomes lanes and blobs, needs a new version and a reader for the old one.

use crate::client::Explanation;
use crate::field::Packed;
use crate::time::{Moment, Tick};
use crate::world::{Entity, Fields, PlayerId};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(super) const MAGIC: &[u8; 8] = b"\x89retick\n";
pub(super) const VERSION: u16 = 1;

#[derive(Serialize, Deserialize)]
pub(super) enum Record {
    /// First, and only there.
    Header(Header),
    Frame(Frame),
    Name(PlayerId, String),
    Sample(Sample),
    Rollback(Explanation),
    /// The id of a predicted effect that was cancelled by the last frame.
    Cancelled(Entity),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub tick_rate: u32,
    /// `None` for the server.
    pub player: Option<PlayerId>,
    pub components: Vec<Layout>,
    pub effects: Vec<Layout>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Layout {
    pub name: String,
    pub fields: Vec<FieldLayout>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct FieldLayout {
    pub name: String,
    pub kind: String,
    pub step: Option<f64>,
    pub lanes: u32,
    pub blobs: u32,
}

impl Layout {
    pub fn of(fields: &Fields) -> Self {
        let list = fields.list.iter().map(|it| FieldLayout {
            name: it.name.into(),
            kind: it.kind.clone(),
            step: it.policy.snap.or(it.policy.step),
            lanes: it.shape.lanes as u32,
            blobs: it.shape.blobs as u32,
        });
        Self { name: fields.name.into(), fields: list.collect() }
    }

    pub fn lanes(&self) -> usize {
        self.fields.iter().fold(0, |sum, it| sum.saturating_add(it.lanes as usize))
    }
}

impl std::fmt::Display for FieldLayout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.name, self.kind)?;
        self.step.map_or(Ok(()), |step| write!(f, ", step = {step}"))
    }
}

/// The world at one moment, as its difference from the frame before.
#[derive(Serialize, Deserialize)]
pub(super) struct Frame {
    pub tick: Tick,
    pub fraction: f32,
    /// Only in a *key frame*, which differs from an empty world, and so can be sought.
    pub level: Option<String>,
    pub deltas: Vec<Delta>,
    /// The kind, id, tick and value of each.
    pub effects: Vec<(u32, Entity, Tick, Packed)>,
}

/// A frame in memory. It stays the body of its record, which takes a quarter of the room.
pub(super) struct Stored {
    pub tick: Tick,
    pub fraction: f32,
    pub level: Option<String>,
    pub has_effects: bool,
    body: Box<[u8]>,
}

impl Stored {
    pub fn new(Frame { tick, fraction, level, effects, .. }: Frame, body: &[u8]) -> Self {
        Self { tick, fraction, level, has_effects: !effects.is_empty(), body: body.into() }
    }

    pub fn time(&self) -> Moment {
        Moment { tick: self.tick, fraction: self.fraction }
    }

    pub fn decode(&self) -> Frame {
        match postcard::from_bytes(&self.body) {
            Ok(Record::Frame(frame)) => frame,
            _ => unreachable!("the frame was read from these bytes"),
        }
    }
}

/// What has happened to one component.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Delta {
    pub component: u32,
    /// Each id as its distance from the one before.
    pub removed: Vec<u64>,
    pub written: Vec<u64>,
    /// For each written row, what to add to its lanes.
    pub lanes: Vec<i32>,
    /// For the written rows whose blobs differ, by their place among those.
    pub patches: Vec<(u32, Patch)>,
}

pub(super) fn gaps(entities: impl Iterator<Item = Entity>) -> Vec<u64> {
    let gap = |last: &mut u64, it: Entity| {
        Some(it.to_bits().wrapping_sub(std::mem::replace(last, it.to_bits())))
    };
    entities.scan(0, gap).collect()
}

pub(super) fn entities(gaps: &[u64]) -> impl Iterator<Item = Entity> {
    gaps.iter().scan(0u64, |last, &gap| {
        *last = last.wrapping_add(gap);
        Some(Entity::from_bits(*last))
    })
}

/// How many bytes stay at the front and at the back, and what comes between.
#[derive(Serialize, Deserialize)]
pub(super) struct Patch(usize, usize, #[serde(with = "serde_bytes")] Vec<u8>);

impl Patch {
    pub fn between(old: &[u8], new: &[u8]) -> Self {
        let front = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let (old, new) = (&old[front..], &new[front..]);
        let back = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
        Self(front, back, new[..new.len() - back].into())
    }

    pub fn apply(&self, bytes: &mut Vec<u8>) {
        let front = self.0.min(bytes.len());
        bytes.splice(front..bytes.len().saturating_sub(self.1).max(front), self.2.iter().copied());
    }
}

/// How one player's connection has done since its last sample, about a quarter of a second before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// When it was taken.
    pub tick: Tick,
    /// How many ticks it covers.
    pub ticks: u64,
    /// Whose connection it is.
    pub player: PlayerId,
    /// The smoothed round trip.
    pub round_trip: Duration,
    /// How often the client has rolled back.
    pub rollbacks: u64,
    /// All bytes to the client.
    pub bytes: u64,
    /// Those of them that were values, in the order of
    /// [`Recording::components`](super::Recording::components).
    pub bytes_by_component: Vec<u64>,
}

/// Its last byte is never zero, so zeros at the end of a file were never written.
fn check(bytes: &[u8]) -> [u8; 4] {
    (siphasher::sip::SipHasher13::new().hash(bytes) as u32 | 1 << 31).to_le_bytes()
}

/// Returns the length of the body.
pub(super) fn write(record: &Record, out: &mut Vec<u8>) -> std::io::Result<usize> {
    let body = postcard::to_stdvec(record).map_err(std::io::Error::other)?;
    let length = u32::try_from(body.len()).map_err(std::io::Error::other)?.to_le_bytes();
    [&length, &check(&length), &body[..], &check(&body)]
        .iter()
        .for_each(|it| out.extend_from_slice(it));
    Ok(body.len())
}

pub(super) struct Damaged;

/// Takes a record off the front, if all of it is there. It comes with its body.
pub(super) fn read<'a>(bytes: &mut &'a [u8]) -> Result<Option<(Record, &'a [u8])>, Damaged> {
    let Some((&[a, b, c, d, ref checked @ ..], rest)) = bytes.split_first_chunk::<8>() else {
        return Ok(None);
    };
    (check(&[a, b, c, d]) == *checked).then_some(()).ok_or(Damaged)?;
    let Some((body, rest)) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)
    else {
        return Ok(None);
    };
    let Some((checked, rest)) = rest.split_first_chunk() else { return Ok(None) };
    (check(body) == *checked).then_some(()).ok_or(Damaged)?;
    *bytes = rest;
    match postcard::take_from_bytes(body) {
        Ok((record, [])) => Ok(Some((record, body))),
        _ => Err(Damaged),
    }
}
