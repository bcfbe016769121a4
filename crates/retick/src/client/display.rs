//! Builds the view, and the events that say how it differs from the last.
//!
//! This runs once in a frame, after any rollback. So what a rollback takes away and the replay
//! brings back makes no event.

use super::Event;
use super::clock::Times;
use super::ledger::Ledger;
use super::overlay::Overlay;
use super::presence::Presence;
use super::sample::{self, Sampler};
use super::timeline::{Prediction, Timeline, Tip};
use crate::field::{FieldMask, Home};
use crate::time::{Moment, Tick};
use crate::wire::Store;
use crate::world::builtin::{ALIVE, Teleports};
use crate::world::{Entity, Ids, Source, Span, View, World};
use std::mem::discriminant;
use std::time::Duration;

/// What a frame is made from.
pub(super) struct Scene<'a> {
    pub ledgers: &'a [Ledger; 2],
    /// The last two predicted ticks.
    pub tip: (&'a Prediction, &'a Prediction),
    /// What they were before this frame's rollback, if it had one.
    pub wrong: Option<&'a Tip>,
    pub timeline: &'a Timeline,
    pub times: Times,
    /// The server's newest tick, and the one up to which it has vouched for every cause.
    pub newest: Tick,
    pub settled: Tick,
    pub elapsed: Duration,
    pub smoothing: Duration,
}

pub(super) struct Display {
    /// The entities to look at again in the next frame.
    pub unsettled: Vec<Entity>,
    pub presence: Presence,
    /// They come after all other events, so they wait here.
    pub departures: Vec<Event>,
    sampler: Sampler,
    overlay: Overlay,
    /// What the last frame showed: the predicted ticks, the borrowed despawns, the teleport counts.
    drawn: Tip,
    despawned: Ids,
    teleports: Vec<(Entity, u32)>,
}

impl Display {
    pub fn new(empty: &World, max_extrapolation_ticks: f64) -> Self {
        Self {
            unsettled: Vec::new(),
            presence: Presence::default(),
            departures: Vec::new(),
            sampler: Sampler::new(max_extrapolation_ticks),
            overlay: Overlay::new(empty.clone()),
            drawn: Tip { before: empty.clone(), now: empty.clone() },
            despawned: Ids::default(),
            teleports: Vec::new(),
        }
    }

    pub fn build(&mut self, view: &mut View, scene: &Scene<'_>, events: &mut Vec<Event>) {
        let (tip, fraction) =
            ((&scene.tip.0.world, &scene.tip.1.world), scene.times.predicted.fraction);
        set_times(view, scene.times);
        for (id, column) in view.columns.iter_mut().enumerate() {
            column.begin_frame(scene.elapsed, scene.smoothing);
            if let Some(wrong) = scene.wrong {
                column.ease_corrections(
                    Span::of((&wrong.before, &wrong.now), id, fraction),
                    &*tip.1.columns[id],
                );
            }
        }
        self.settle_all(view, scene, events);

        self.sampler.show_all(view, &scene.ledgers[Store::Interpolated], scene.times.shown);
        self.overlay.show(view, scene);
        let mut cuts = tip.1.teleported_since(tip.0);
        for (id, column) in view.columns.iter_mut().enumerate() {
            column.show_predicted(
                Span::of(tip, id, fraction),
                Span::of((&self.drawn.before, &self.drawn.now), id, 0.0),
                &cuts,
            );
        }
        self.drawn.before.clone_from(tip.0);
        self.drawn.now.clone_from(tip.1);

        self.add_shown_teleports(view, &mut cuts);
        for column in &mut view.columns {
            column.take_changes(&mut |changed| events.push(Event::Changed(changed)));
            cuts.iter().for_each(|&entity| column.cut(entity));
            column.end_frame(scene.smoothing);
        }
    }

    fn settle_all(&mut self, view: &mut View, scene: &Scene<'_>, events: &mut Vec<Event>) {
        let (mut entities, prediction) = (std::mem::take(&mut self.unsettled), scene.tip.1);
        entities.append(&mut self.presence.doubted);
        for (new, old) in prediction.world.columns.iter().zip(&self.drawn.now.columns) {
            new.ids().differences(&old.ids(), &mut entities);
        }
        let despawned = prediction.borrowed.values.columns[ALIVE].ids();
        despawned
            .differences(&std::mem::replace(&mut self.despawned, despawned.clone()), &mut entities);
        entities.sort_unstable();
        entities.dedup();
        entities
            .drain(..)
            .filter(|entity| !entity.is_seat())
            .for_each(|entity| self.settle(view, entity, scene, events));
        self.unsettled = entities;
    }

    /// Brings up to date whether the view has an entity, from which source, and with which
    /// components.
    fn settle(
        &mut self,
        view: &mut View,
        entity: Entity,
        scene: &Scene<'_>,
        events: &mut Vec<Event>,
    ) {
        let was = view.entities.get(&entity).copied();
        was.inspect(|&source| self.sampler.invalidate(source));
        match self.presence.source(entity, was, scene) {
            Ok(Source::Held) => _ = was.map(|_| view.entities.insert(entity, Source::Held)),
            Ok(source) => {
                view.entities.insert(entity, source);
                self.sampler.invalidate(source);
                events.extend(
                    was.is_none().then(|| Event::Appeared(entity, self.presence.arrival(entity))),
                );
                dress(view, entity, (was, source), scene);
            }
            Err(departure) if view.entities.remove(&entity).is_some() => {
                view.columns.iter_mut().for_each(|column| column.remove(entity));
                self.departures.push(Event::Left(entity, departure));
            }
            Err(_) => {}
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

/// Gives an entity the components that its source has.
fn dress(
    view: &mut View,
    entity: Entity,
    (was, source): (Option<Source>, Source),
    scene: &Scene<'_>,
) {
    let (interpolated, predicted) = (&scene.ledgers[Store::Interpolated], &scene.tip.1.world);
    let frame =
        interpolated.find(entity, scene.times.shown.tick).filter(|_| source != Source::Predicted);
    let switched = was.is_some_and(|was| discriminant(&was) != discriminant(&source));
    for (id, (column, component)) in
        view.columns.iter_mut().zip(&predicted.schema.components).enumerate()
    {
        let own = component.home != Home::Each && predicted.columns[id].contains(entity);
        if own || frame.is_some_and(|(frame, _)| frame.members.layout.part(id).is_some()) {
            column.admit(entity);
        } else if was.is_some() {
            column.remove(entity);
        }
        if switched {
            column.ease(entity);
        }
        // A client's own component may be older than its entity's place in the view.
        if own && frame.is_some() {
            column.show_fields(entity, &*predicted.columns[id], FieldMask::MAX);
        }
    }
    if frame.is_some() {
        sample::show_one(view, interpolated, entity, scene.times.shown);
    }
}

/// A new level has new clocks, which may start a little behind the old.
fn set_times(view: &mut View, Times { predicted: Moment { tick, fraction }, shown, .. }: Times) {
    let predicted = tick
        .0
        .checked_sub(1)
        .map_or(Moment::default(), |tick| Moment { tick: Tick(tick), fraction });
    for (time, new) in [(&mut view.time, shown), (&mut view.predicted_time, predicted)] {
        *time = if new > *time { new } else { *time };
    }
}
