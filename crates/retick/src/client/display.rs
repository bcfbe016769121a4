//! Builds the view, and the events that say how it differs from the last.
//!
//! This runs once in a frame, after any rollback. So an entity that a rollback takes away and the
//! replay brings back makes no event.

use super::Event;
use super::clock::Times;
use super::ledger::{Ledger, Place};
use super::predict::Tip;
use super::sample::{self, Sampler};
use crate::time::{Moment, Tick};
use crate::wire::Store;
use crate::world::builtin::{TELEPORTS, Teleports};
use crate::world::{ComponentId, Departure, Entity, Source, Span, View, World};
use std::time::Duration;

/// What a frame is made from.
pub(super) struct Scene<'a> {
    pub ledgers: &'a mut [Ledger; 2],
    /// The last two predicted ticks.
    pub tip: (&'a World, &'a World),
    /// What they were before this frame's rollback, if it had one.
    pub wrong: Option<&'a Tip>,
    pub times: Times,
    pub elapsed: Duration,
}

pub(super) struct Display {
    sampler: Sampler,
    smoothing: Duration,
    /// The predicted ticks that the last frame showed.
    drawn: Tip,
    /// The teleport counts that the last frame showed.
    teleports: Vec<(Entity, u32)>,
    entities: Vec<Entity>,
    departures: Vec<Event>,
}

impl Display {
    pub fn new(empty: &World, smoothing: Duration, max_extrapolation_ticks: f64) -> Self {
        Self {
            sampler: Sampler::new(max_extrapolation_ticks),
            smoothing,
            drawn: Tip { before: empty.clone(), now: empty.clone() },
            teleports: Vec::new(),
            entities: Vec::new(),
            departures: Vec::new(),
        }
    }

    pub fn build(&mut self, view: &mut View, scene: Scene<'_>, events: &mut Vec<Event>) {
        let Scene { ledgers, tip: (before, now), wrong, times, elapsed } = scene;
        let Moment { tick, fraction } = times.predicted;
        view.time = times.shown;
        view.predicted_time =
            tick.0.checked_sub(1).map_or(Moment::default(), |t| Moment { tick: Tick(t), fraction });
        view.columns.iter_mut().for_each(|column| column.begin_frame(elapsed, self.smoothing));
        if let Some(wrong) = wrong {
            for (id, column) in view.columns.iter_mut().enumerate() {
                let wrong = span((&wrong.before, &wrong.now), id, fraction);
                column.ease_corrections(wrong, &*now.columns[id]);
            }
        }

        let mut entities = std::mem::take(&mut self.entities);
        ledgers[Store::Predicted].take_agenda(tick, &mut entities);
        ledgers[Store::Interpolated].take_agenda(times.shown.tick, &mut entities);
        for (new, old) in now.columns.iter().zip(&self.drawn.now.columns) {
            new.ids().differences(&old.ids(), &mut entities);
        }
        entities.sort_unstable();
        entities.dedup();
        for entity in entities.drain(..).filter(|entity| !entity.is_seat()) {
            self.settle(view, entity, ledgers, now, times, events);
        }

        self.sampler.show_all(view, &ledgers[Store::Interpolated], times.shown);
        teleported(before, now, &mut entities);
        for (id, column) in view.columns.iter_mut().enumerate() {
            let drawn = span((&self.drawn.before, &self.drawn.now), id, 0.0);
            column.show_predicted(span((before, now), id, fraction), drawn, &entities);
        }
        self.drawn.before.clone_from(before);
        self.drawn.now.clone_from(now);

        self.add_shown_teleports(view, &mut entities);
        for column in &mut view.columns {
            entities.iter().for_each(|&entity| column.cut(entity));
            column.end_frame(self.smoothing);
        }
        entities.clear();
        self.entities = entities;
        events.append(&mut self.departures);
    }

    /// Brings up to date whether the view has an entity, from which source, and with which
    /// components.
    fn settle(
        &mut self,
        view: &mut View,
        entity: Entity,
        ledgers: &[Ledger; 2],
        predicted: &World,
        times: Times,
        events: &mut Vec<Event>,
    ) {
        let was = view.entities.get(&entity).copied();
        was.inspect(|&source| self.sampler.invalidate(source));
        let source = match source(entity, was, ledgers, predicted, times) {
            Ok(Source::Held) if was.is_none() => return,
            Ok(source) => source,
            Err(departure) => {
                if view.entities.remove(&entity).is_some() {
                    view.columns.iter_mut().for_each(|column| column.remove(entity));
                    self.departures.push(Event::Left(entity, departure));
                }
                return;
            }
        };
        view.entities.insert(entity, source);
        self.sampler.invalidate(source);
        events.extend(was.is_none().then_some(Event::Appeared(entity)));
        if source == Source::Held {
            return;
        }

        let interpolated = &ledgers[Store::Interpolated];
        let frame =
            interpolated.find(entity, times.shown.tick).filter(|_| source != Source::Predicted);
        let switched =
            was.is_some_and(|was| std::mem::discriminant(&was) != std::mem::discriminant(&source));
        for (id, column) in view.columns.iter_mut().enumerate() {
            let present = match frame {
                Some((frame, _)) => frame.members.layout.part(id).is_some(),
                None => predicted.columns[id].contains(entity),
            };
            if present {
                column.admit(entity);
            } else if was.is_some() {
                column.remove(entity);
            }
            if switched {
                column.ease(entity);
            }
        }
        if frame.is_some() {
            sample::show_one(view, interpolated, entity, times.shown);
        }
    }

    /// Adds the entities whose shown count of teleports has changed since the last frame.
    fn add_shown_teleports(&mut self, view: &View, out: &mut Vec<Entity>) {
        let counts = || view.iter::<Teleports>().map(|(entity, count)| (entity, count.0));
        if !counts().eq(self.teleports.iter().copied()) {
            self.teleports.sort_unstable();
            let changed = counts().filter(|count| self.teleports.binary_search(count).is_err());
            out.extend(changed.map(|(entity, _)| entity));
            self.teleports.clear();
            self.teleports.extend(counts());
        }
    }
}

/// Where the entity is to be shown from, or why it is not.
fn source(
    entity: Entity,
    was: Option<Source>,
    ledgers: &[Ledger; 2],
    predicted: &World,
    times: Times,
) -> Result<Source, Departure> {
    if predicted.contains(entity) {
        return Ok(Source::Predicted);
    }
    let own = ledgers[Store::Predicted].tenure(entity, times.predicted.tick);
    let shared = ledgers[Store::Interpolated].tenure(entity, times.shown.tick);
    match own.map(|own| (own.place, shared.is_some_and(|shared| shared.from > own.from))) {
        // The prediction has despawned it, unless it has yet to take it over.
        Some((Place::Row { .. }, _)) if was.is_none_or(|was| was == Source::Predicted) => {
            return Err(Departure::Despawned);
        }
        // It does not come back to play out its end a second time.
        Some((Place::Gone(departure), false)) => return Err(departure),
        _ => {}
    }
    match shared.map(|shared| shared.place) {
        Some(Place::Gone(departure))
            if own.is_none_or(|own| Some(own.from) <= shared.map(|it| it.from)) =>
        {
            Err(departure)
        }
        Some(Place::Row { block, row })
            if ledgers[Store::Interpolated].find(entity, times.shown.tick).is_some() =>
        {
            Ok(Source::Interpolated { block, row })
        }
        None if own.is_none() => Err(Departure::Despawned),
        _ => Ok(Source::Held),
    }
}

fn span<'a>((before, now): (&'a World, &'a World), id: ComponentId, fraction: f32) -> Span<'a> {
    Span { before: &*before.columns[id], now: &*now.columns[id], lag: 1.0 - fraction }
}

/// Fills `out` with the entities that teleport between two ticks, in id order.
fn teleported(before: &World, now: &World, out: &mut Vec<Entity>) {
    let (before, now, mut changes) =
        (&before.columns[TELEPORTS], &now.columns[TELEPORTS], Vec::new());
    now.ids().differences(&before.ids(), out);
    now.changes(&**before, &mut changes);
    out.extend(changes.iter().map(|change| change.entity));
    out.sort_unstable();
}
