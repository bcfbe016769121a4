//! Checks that each entity's and each effect's events form a legal life, and that the view agrees.

use crate::game::{Body, Fair, Mark};
use anyhow::{Result, ensure};
use retick::{Arrival, Blame, Client, Departure, EffectId, Entity, Event, Moment, Tick};
use std::collections::{BTreeMap, BTreeSet};

/// For how many ticks the past is remembered.
const MEMORY: u64 = 10_000;

#[derive(Default)]
pub struct Lives {
    pub present: BTreeSet<Entity>,
    /// The effects that wait for a verdict.
    pub guessed: BTreeSet<EffectId>,
    pub explained: u64,
    gone: BTreeMap<Entity, (Departure, Tick)>,
    played: BTreeMap<EffectId, Tick>,
    time: Moment,
    next_purge: Tick,
}

impl Lives {
    pub fn check(&mut self, events: &[Event], client: &Client<Fair>) -> Result<()> {
        let view = client.view();
        ensure!(
            view.time() >= std::mem::replace(&mut self.time, view.time()),
            "time has run backwards"
        );
        for event in events {
            ensure!(self.is_legal(event), "{event:?} is illegal");
        }
        for (entity, mark) in view.iter::<Mark>() {
            ensure!(mark.0 % 1_000 == entity.to_bits() % 1_000, "{mark:?} of {entity} is garbage");
        }
        // A change of level empties the view as it arrives, ahead of the update that says so.
        if !client.is_playing() {
            return Ok(());
        }
        ensure!(
            view.entities().len() == self.present.len()
                && view.entities().all(|it| self.present.contains(&it)),
            "the events are not the view"
        );
        ensure!(view.iter::<Body>().count() == self.present.len(), "an entity lacks its body");
        if self.time.tick > self.next_purge {
            self.next_purge = self.time.tick + MEMORY / 10;
            self.gone.retain(|_, it| self.time.tick.since(it.1) < MEMORY);
            self.played.retain(|_, tick| self.time.tick.since(*tick) < MEMORY);
        }
        Ok(())
    }

    fn is_legal(&mut self, event: &Event) -> bool {
        let now = self.time.tick;
        match event {
            Event::Appeared(entity, arrival) => {
                let had_ended =
                    self.gone.remove(entity).is_some_and(|it| it.0 != Departure::Hidden);
                had_ended == (*arrival == Arrival::Returned) && self.present.insert(*entity)
            }
            Event::Left(entity, why) => {
                self.present.remove(entity) && self.gone.insert(*entity, (*why, now)).is_none()
            }
            Event::Changed(change) => self.present.contains(&change.entity()),
            Event::Call(call) => call
                .entity()
                .is_none_or(|it| self.present.contains(&it) || self.gone.contains_key(&it)),
            Event::Effect(it) => {
                self.played.insert(it.id(), now).is_none()
                    && (!it.is_predicted() || self.guessed.insert(it.id()))
            }
            Event::Confirmed(id) => self.guessed.remove(id),
            Event::Cancelled(id) => self.guessed.remove(id) && self.played.remove(id).is_some(),
            Event::RolledBack(it) => {
                self.explained += 1;
                it.blame != Blame::NotDeterministic && it.predicted != it.confirmed
            }
            Event::Disconnected(_) => false,
            _ => true,
        }
    }
}
