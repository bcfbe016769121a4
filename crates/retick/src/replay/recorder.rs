//! Writes a recording.

use super::format::{self, Delta, Frame, Header, Layout, MAGIC, Patch, Record, Sample, VERSION};
use crate::client::{Client, Event};
use crate::field::Packed;
use crate::server::{Server, ServerEvent};
use crate::time::{Moment, Tick};
use crate::world::{ComponentId, Emitted, Entity, Game, Map, PlayerId, World};
use std::collections::BTreeMap;
use std::io::{Error, Result, Write};
use std::time::Duration;

const SAMPLES_PER_SECOND: u32 = 4;

/// A key frame comes once the frames since the last are this many times its size, and this many bytes.
/// That bounds both the cost of a seek and the share of the file that key frames take.
const KEY_RATIO: usize = 4;
const KEY_BYTES: usize = 16 << 10;

/// Records a match from a server or from a client, to a file or to a [`Recording`](super::Recording).
///
/// Each update is written whole and flushed, so a crash loses at most the last one. Once a write has
/// failed, it writes no more.
///
/// ```no_run
/// # fn serve(mut server: retick::Server<impl retick::Game>, now: std::time::Duration) -> std::io::Result<()> {
/// let mut recorder = retick::Recorder::new(std::fs::File::create_new("match.retick")?);
/// loop {
///     let mut events = Vec::new();
///     server.update(now, &mut events);
///     recorder.add_server(&server, &events)?;
/// }
/// # }
/// ```
pub struct Recorder<W> {
    out: W,
    /// What has yet to be written. Names wait here for the header.
    waiting: Vec<Record>,
    effects: Vec<Emitted>,
    last: Option<Last>,
    has_failed: bool,
    /// Each player's totals at its last sample, and the tick of that.
    totals: BTreeMap<PlayerId, Sample>,
    sampled: Tick,
}

/// The last frame.
struct Last {
    time: Moment,
    level: String,
    world: World,
    /// By component.
    rows: Vec<Map<Entity, Packed>>,
    key_bytes: usize,
    bytes_since_key: usize,
}

/// What a server and a client have in common.
struct Scene<'a> {
    time: Moment,
    tick_rate: u32,
    player: Option<PlayerId>,
    level: &'a str,
    world: &'a World,
}

impl<W: Write> Recorder<W> {
    /// It writes nothing until its first tick.
    pub fn new(out: W) -> Self {
        let (waiting, effects, totals, sampled) = Default::default();
        Self { out, waiting, effects, last: None, has_failed: false, totals, sampled }
    }

    /// Gives a player a name, for whoever reads the recording. It is written with the next tick.
    pub fn name(&mut self, player: PlayerId, name: &str) {
        self.waiting.push(Record::Name(player, name.into()));
    }

    /// Call it after each update, with that update's events. It records every field that is
    /// replicated, whoever may see it.
    ///
    /// # Errors
    ///
    /// If writing fails or has failed, or this is another match than before.
    pub fn add_server<G: Game>(
        &mut self,
        server: &Server<G>,
        events: &[ServerEvent],
    ) -> Result<()> {
        let effect = |it: &ServerEvent| {
            if let ServerEvent::Effect(it) = it { Some(it.clone()) } else { None }
        };
        self.effects.extend(events.iter().filter_map(effect));
        let (tick, tick_rate) = (server.tick(), server.tick_rate());
        if !self.is_new(tick, tick_rate)? {
            return Ok(());
        }
        let total = |player| {
            let (it, bits) = (server.stats(player)?, server.bits_by_component(player));
            Some(total(player, it.round_trip, it.rollbacks, it.traffic.bytes_sent, bits))
        };
        self.sample((tick, tick_rate), server.players().filter_map(total));
        let (level, world) = (server.level_name(), server.world());
        self.add(Scene { time: tick.into(), tick_rate, player: None, level, world })
    }

    /// Call it after each update, with that update's events. It records the view once in each tick, and
    /// the client's [explanations](Client::explain_rollbacks).
    ///
    /// # Errors
    ///
    /// If writing fails or has failed, or this is another match than before.
    pub fn add_client<G: Game>(&mut self, client: &Client<G>, events: &[Event]) -> Result<()> {
        for event in events {
            match event {
                Event::Effect(it) => self.effects.push(it.clone()),
                Event::RolledBack(it) => self.waiting.push(Record::Rollback((**it).clone())),
                Event::Cancelled(id) => self.waiting.push(Record::Cancelled(id.0)),
                _ => {}
            }
        }
        let time = client.view().time();
        let playing = client.player().zip(client.tick_rate()).filter(|_| client.is_playing());
        let Some((player, tick_rate)) = playing else { return Ok(()) };
        if !self.is_new(time.tick, tick_rate)? {
            return Ok(());
        }
        let (it, bits) = (client.stats(), client.bits_by_component());
        let total = || total(player, it.round_trip, it.rollbacks, it.traffic.bytes_received, bits);
        self.sample((time.tick, tick_rate), std::iter::once_with(total));
        let (level, world) = (client.level_name(), &client.view().to_world());
        self.add(Scene { time, tick_rate, player: Some(player), level, world })
    }

    /// What it writes to.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// A client that has reconnected may be a little behind the last.
    fn is_new(&self, tick: Tick, tick_rate: u32) -> Result<bool> {
        match self.last.as_ref().map(|last| last.time.tick) {
            _ if self.has_failed => {
                Err(Error::other("an earlier write has failed: make another recorder"))
            }
            Some(last) if last.since(tick) > tick_rate.into() => {
                Err(Error::other("time has gone back: make another recorder for each match"))
            }
            last => Ok(last < Some(tick)),
        }
    }

    /// `totals` count from the start of a connection or of a level.
    fn sample(&mut self, (tick, tick_rate): (Tick, u32), totals: impl Iterator<Item = Sample>) {
        let ticks = tick.since(self.sampled);
        if ticks < tick_rate.div_ceil(SAMPLES_PER_SECOND).into() && self.last.is_some() {
            return;
        }
        self.sampled = tick;
        let mut earlier =
            std::mem::replace(&mut self.totals, totals.map(|it| (it.player, it)).collect());
        let gain = |now: u64, then: u64| now.checked_sub(then).unwrap_or(now);
        // What came before the recording began belongs to no sample.
        for now in self.totals.values().filter(|_| self.last.is_some()) {
            let then = earlier.remove(&now.player).unwrap_or_default();
            let thens = then.bytes_by_component.into_iter().chain(std::iter::repeat(0));
            self.waiting.push(Record::Sample(Sample {
                tick,
                ticks,
                rollbacks: gain(now.rollbacks, then.rollbacks),
                bytes: gain(now.bytes, then.bytes),
                bytes_by_component: now
                    .bytes_by_component
                    .iter()
                    .zip(thens)
                    .map(|(&a, b)| gain(a, b))
                    .collect(),
                ..*now
            }));
        }
    }

    fn add(&mut self, Scene { time, tick_rate, player, level, world }: Scene<'_>) -> Result<()> {
        let (schema, mut bytes) = (&world.schema, Vec::new());
        if self.last.is_none() {
            let components = schema.components.iter().map(|it| Layout::of(&it.fields)).collect();
            let effects = schema.effects.iter().map(|it| Layout::of(&it.fields)).collect();
            bytes.extend(MAGIC.iter().chain(&VERSION.to_le_bytes()));
            format::write(
                &Record::Header(Header { tick_rate, player, components, effects }),
                &mut bytes,
            )?;
        } else if self.last.as_ref().is_some_and(|last| last.world.schema.game != schema.game) {
            return Err(Error::other("a recorder takes one type of game: make another"));
        }
        let is_current = |it: &Last| {
            it.level == level && it.bytes_since_key < KEY_BYTES.max(KEY_RATIO * it.key_bytes)
        };
        let kept = self.last.take().filter(is_current);
        let is_key = kept.is_none();
        let last = self.last.insert(kept.unwrap_or_else(|| {
            let (world, rows) = (world.emptied(), vec![Map::default(); schema.components.len()]);
            Last { time, level: level.into(), world, rows, key_bytes: 0, bytes_since_key: 0 }
        }));

        let deltas = schema.recorded().filter_map(|id| last.delta(id, world)).collect();
        let effects = self
            .effects
            .drain(..)
            .map(|it| (it.kind as u32, it.id.0, it.tick, schema.effects[it.kind].pack(&*it.value)));
        let (Moment { tick, fraction }, level) = (time, is_key.then(|| level.into()));
        let frame = Frame { tick, fraction, level, deltas, effects: effects.collect() };
        let length = format::write(&Record::Frame(frame), &mut bytes)?;
        *(if is_key { &mut last.key_bytes } else { &mut last.bytes_since_key }) += length;
        last.time = time;
        last.world.clone_from(world);
        self.waiting
            .drain(..)
            .try_for_each(|record| format::write(&record, &mut bytes).map(drop))?;
        // The next frame would build on this one.
        self.out
            .write_all(&bytes)
            .and_then(|()| self.out.flush())
            .inspect_err(|_| self.has_failed = true)
    }
}

fn total(
    player: PlayerId,
    round_trip: Duration,
    rollbacks: u64,
    bytes: u64,
    bits: &[u64],
) -> Sample {
    let bytes_by_component = bits.iter().map(|bits| bits / 8).collect();
    Sample { player, round_trip, rollbacks, bytes, bytes_by_component, ..Sample::default() }
}

impl Last {
    fn delta(&mut self, id: ComponentId, world: &World) -> Option<Delta> {
        let (now, then, rows) = (&*world.columns[id], &*self.world.columns[id], &mut self.rows[id]);
        let (mut touched, mut changes) = (Vec::new(), Vec::new());
        now.ids().differences(&then.ids(), &mut touched);
        now.changes(then, &mut changes);
        touched.extend(changes.iter().map(|change| change.entity));
        touched.sort();

        let (mut delta, mut removed, mut written) = (Delta::default(), Vec::new(), Vec::new());
        let mut new = Packed::new(world.schema.components[id].fields.shape(u64::MAX).lanes);
        for entity in touched {
            if !now.pack(entity, &mut new) {
                removed.extend(rows.remove(&entity).map(|_| entity));
                continue;
            }
            let mut is_new = false;
            let old = rows
                .entry(entity)
                .or_insert_with(|| (is_new = true, Packed::new(new.lanes.len())).1);
            // Comparing two unallocated vectors is very slow in glibc's `memcmp` for AVX-512.
            let has_blobs = !(old.blobs.is_empty() && new.blobs.is_empty());
            let is_patched = has_blobs && old.blobs != new.blobs;
            if is_new || is_patched || old.lanes != new.lanes {
                delta.lanes.extend(
                    new.lanes.iter().zip(&old.lanes).map(|(new, old)| new.wrapping_sub(*old)),
                );
                if is_patched {
                    delta
                        .patches
                        .push((written.len() as u32, Patch::between(&old.blobs, &new.blobs)));
                }
                written.push(entity);
                std::mem::swap(old, &mut new);
            }
        }
        let [removed, written] = [removed, written].map(|it| format::gaps(it.into_iter()));
        (removed.len() + written.len() > 0).then_some(Delta {
            component: id as u32,
            removed,
            written,
            ..delta
        })
    }
}
