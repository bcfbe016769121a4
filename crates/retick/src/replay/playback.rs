//! Plays a recording into a view.

use super::format::{self, Layout, Stored};
use super::{Recording, RecordingError};
use crate::client::Event;
use crate::field::{Packed, Place, Shape};
use crate::time::{Moment, Tick, TickRate};
use crate::wire::message::quote;
use crate::world::builtin::SEAT;
use crate::world::{
    Arrival, Departure, EffectId, Emitted, Entity, Fields, Game, Map, Schema, Source, Span, View,
    World,
};
use std::sync::Arc;
use std::time::Duration;

/// Shows a [`Recording`] through a [`View`] and [`Event`]s, so that a game draws it as it draws a
/// client. It never runs `tick`, and no entity counts as predicted.
///
/// Components, effects and fields are matched by name. Those that the game has lost are left out, and
/// fields that it has gained have their defaults.
///
/// ```no_run
/// # fn watch<MyGame: retick::Game>() -> Result<(), Box<dyn std::error::Error>> {
/// let recording = retick::Recording::from_bytes(&std::fs::read("match.retick")?)?;
/// let (mut playback, mut events) = (retick::Playback::new::<MyGame>(recording)?, Vec::new());
/// playback.seek(retick::Tick(600), &mut events);
/// while !playback.is_over() {
///     playback.advance(std::time::Duration::from_millis(16), &mut events);
///     println!("{} entities", playback.view().entities().len());
/// }
/// # Ok(()) }
/// ```
pub struct Playback {
    recording: Recording,
    rate: TickRate,
    /// By their numbers in the recording.
    components: Vec<Option<Link>>,
    effects: Vec<Option<Link>>,
    rows: Vec<Map<Entity, Packed>>,
    /// The place of the last frame by the view's time, its world, and that of the frame after it.
    at: usize,
    worlds: [World; 2],
    /// The place of the last key frame by then.
    key: usize,
    drawn: [World; 2],
    level: String,
    /// The effects of the first frame, until the first seek or advance.
    opening: Vec<Event>,
    view: View,
}

/// The game's number for a recorded type, and where each of its fields lies in a recorded value.
struct Link(usize, Vec<Place>);

impl Playback {
    /// A playback for the game `G`. Its view is empty until the first seek or advance.
    ///
    /// # Errors
    ///
    /// If the recording is empty, or a field has changed its type or its step since.
    pub fn new<G: Game>(recording: Recording) -> Result<Self, RecordingError> {
        let header = recording
            .header
            .clone()
            .filter(|_| !recording.frames.is_empty())
            .ok_or(RecordingError::Empty)?;
        let schema = Arc::new(Schema::of::<G>());
        let empty = World::new(&schema);
        let mut playback = Self {
            rate: TickRate(header.tick_rate),
            components: link(
                &header.components,
                schema.recorded().map(|id| (id, &schema.components[id].fields)),
            )?,
            effects: link(&header.effects, schema.effects.iter().map(|it| &it.fields).enumerate())?,
            rows: vec![Map::default(); header.components.len()],
            recording,
            at: 0,
            key: 0,
            worlds: [empty.clone(), empty.clone()],
            drawn: [empty.clone(), empty],
            level: String::new(),
            opening: Vec::new(),
            view: View::new(&schema),
        };
        playback.jump(Tick(0));
        playback.opening = playback.effects_of(&playback.recording.frames[playback.at]).collect();
        Ok(playback)
    }

    /// What to draw. Its [`time`](View::time) goes back only with a seek.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// What it plays.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// Whether the view shows the last tick.
    pub fn is_over(&self) -> bool {
        self.at + 1 == self.recording.frames.len()
    }

    /// Jumps to a tick, or to the nearer end. It adds the entities that appear and leave, and any
    /// change of level, to `events`.
    pub fn seek(&mut self, tick: Tick, events: &mut Vec<Event>) {
        self.jump(tick);
        self.opening.clear();
        self.show(None, events);
    }

    /// Lets time pass, and adds effects and changes to `events` too. For slow motion, pass less.
    pub fn advance(&mut self, time: Duration, events: &mut Vec<Event>) {
        let (Moment { tick, fraction }, mut effects) =
            (self.view.time, std::mem::take(&mut self.opening));
        let ticks = (f64::from(fraction) + self.rate.ticks(time)).min(u32::MAX.into());
        self.run_to(Moment::after(tick, ticks), &mut effects);
        self.show(Some(effects), events);
    }

    fn jump(&mut self, tick: Tick) {
        let tick = self.recording.ticks().map_or(tick, |all| tick.max(*all.start()));
        let key = self.recording.key_frame_for(tick);
        self.apply(key);
        self.enter(key);
        // A client's frame lies a fraction past its tick.
        while self.recording.frames.get(self.at + 1).is_some_and(|next| next.tick <= tick) {
            self.enter(self.at + 1);
        }
        self.run_to(tick.into(), &mut Vec::new());
    }

    /// Goes to the frame whose world is the second, and makes the next.
    fn enter(&mut self, at: usize) {
        let [now, next] = &mut self.worlds;
        now.clone_from(next);
        self.at = at;
        self.key = if self.recording.frames[at].level.is_some() { at } else { self.key };
        self.apply(at + 1);
    }

    fn run_to(&mut self, time: Moment, effects: &mut Vec<Event>) {
        while let Some(next) = self.recording.frames.get(self.at + 1).filter(|it| it.time() <= time)
        {
            effects.extend(self.effects_of(next));
            self.enter(self.at + 1);
        }
        let start = self.recording.frames[self.at].time();
        self.view.time = if time < start || self.is_over() { start } else { time };
        self.view.predicted_time = self.view.time;
    }

    fn effects_of(&self, frame: &Stored) -> impl Iterator<Item = Event> {
        let effects = if frame.has_effects { frame.decode().effects } else { Vec::new() };
        let effects = effects.into_iter().filter_map(|(kind, id, tick, value)| {
            let Link(kind, places) = self.effects[kind as usize].as_ref()?;
            let schema = &self.worlds[0].schema;
            Some(Emitted::confirmed(
                schema,
                (*kind, EffectId(id), tick),
                schema.effects[*kind].unpack(&value, places),
            ))
        });
        let all = &self.recording.cancelled;
        let cancelled = all[all.partition_point(|it| it.0 < frame.tick)..].iter();
        let cancelled =
            cancelled.take_while(|it| it.0 == frame.tick).map(|it| Event::Cancelled(it.1));
        effects.map(Event::Effect).chain(cancelled)
    }

    /// Turns the second world into that of a frame, if there is one.
    fn apply(&mut self, at: usize) {
        let (Some(frame), world) = (self.recording.frames.get(at), &mut self.worlds[1]) else {
            return;
        };
        if frame.level.is_some() {
            *world = world.emptied();
            self.components
                .iter()
                .zip(&mut self.rows)
                .filter(|it| it.0.is_some())
                .for_each(|it| it.1.clear());
        }
        for delta in &frame.decode().deltas {
            let Some(Link(id, places)) = &self.components[delta.component as usize] else {
                continue;
            };
            let (column, rows) = (&world.columns[*id], &mut self.rows[delta.component as usize]);
            for entity in format::entities(&delta.removed) {
                rows.remove(&entity);
                column.remove(entity);
            }
            let lanes = delta.lanes.len().checked_div(delta.written.len()).unwrap_or(0);
            let mut patches = delta.patches.iter().peekable();
            for (n, entity) in format::entities(&delta.written).enumerate() {
                let row = rows.entry(entity).or_insert_with(|| Packed::new(lanes));
                let changes = row.lanes.iter_mut().zip(&delta.lanes[n * lanes..]);
                changes.for_each(|(lane, change)| *lane = lane.wrapping_add(*change));
                patches.next_if(|it| it.0 as usize == n).inspect(|it| it.1.apply(&mut row.blobs));
                column.unpack(entity, row, places);
            }
        }
    }

    /// `effects` is `None` after a jump.
    fn show(&mut self, effects: Option<Vec<Event>>, events: &mut Vec<Event>) {
        let frames = &self.recording.frames;
        let level = frames[self.key].level.as_ref();
        if let Some(level) = level.filter(|&level| *level != self.level) {
            self.level.clone_from(level);
            events.push(Event::LoadLevel(level.clone()));
        }
        let since = |time: Moment| {
            time.ticks_after(frames[self.at].tick) - f64::from(frames[self.at].fraction)
        };
        let lag = frames
            .get(self.at + 1)
            .map_or(0.0, |next| (since(self.view.time) / since(next.time())) as f32);

        let departures = self.settle(events);
        let ([now, next], [drawn_now, drawn_next]) = (&self.worlds, &self.drawn);
        let cuts = next.teleported_since(now);
        for (id, column) in self.view.columns.iter_mut().enumerate() {
            // A span blends from its `now` towards its other end, whichever way time runs.
            let span = |from, to, lag| Span::of((to, from), id, 1.0 - lag);
            column.show_predicted(span(now, next, lag), span(drawn_now, drawn_next, 0.0), &cuts);
            column.take_changes(&mut |it| {
                events.extend(effects.is_some().then_some(Event::Changed(it)))
            });
        }
        self.drawn.clone_from(&self.worlds);
        events.extend(effects.into_iter().flatten().chain(departures));
    }

    /// Gives the view the entities and components of the first world. Returns the departures.
    fn settle(&mut self, events: &mut Vec<Event>) -> Vec<Event> {
        let (world, view, mut entities) = (&self.worlds[0], &mut self.view, Vec::new());
        for (new, old) in world.columns.iter().zip(&self.drawn[0].columns) {
            new.ids().differences(&old.ids(), &mut entities);
        }
        entities.sort_unstable();
        entities.dedup();
        let mut departures = Vec::new();
        for entity in entities {
            let exists = world.columns[SEAT + 1..].iter().any(|column| column.contains(entity));
            for (shown, column) in view.columns.iter_mut().zip(&world.columns) {
                if exists && column.contains(entity) {
                    shown.admit(entity);
                    shown.show_fields(entity, &**column, u64::MAX);
                } else {
                    shown.remove(entity);
                }
            }
            if exists && view.entities.insert(entity, Source::Held).is_none() {
                events.push(Event::Appeared(entity, Arrival::Sent));
            } else if !exists && view.entities.remove(&entity).is_some() {
                departures.push(Event::Left(entity, Departure::Despawned));
            }
        }
        departures
    }
}

fn link<'a>(
    recorded: &[Layout],
    current: impl Iterator<Item = (usize, &'a Fields)>,
) -> Result<Vec<Option<Link>>, RecordingError> {
    let mut current: Vec<_> = current.map(|(id, fields)| (id, Layout::of(fields))).collect();
    let links = recorded.iter().map(|old| {
        // Types that share a name are paired in order.
        let Some(at) = current.iter().position(|(_, new)| new.name == old.name) else {
            return Ok(None);
        };
        let ((id, new), mut before, mut places) = (current.remove(at), Shape::EMPTY, Vec::new());
        for field in &old.fields {
            match new.fields.iter().position(|it| it.name == field.name) {
                Some(n) if new.fields[n] == *field => places.push((1 << n, before)),
                Some(n) => {
                    let [was, is] =
                        [field, &new.fields[n]].map(|it| quote(&format!("{}.{it}", old.name)));
                    return Err(RecordingError::Mismatch(format!(
                        "it has {was} where the game has {is}"
                    )));
                }
                None => {}
            }
            before.lanes = before.lanes.saturating_add(field.lanes as usize);
            before.blobs = before.blobs.saturating_add(field.blobs as usize);
        }
        Ok(Some(Link(id, places)))
    });
    links.collect()
}
