//! Decides whether the view has an entity, and from which source.

use super::display::Scene;
use super::ledger::{Ledger, Place};
use crate::time::Tick;
use crate::wire::Store;
use crate::world::{Arrival, Departure, Entity, Map, Source};
use std::collections::VecDeque;

#[derive(Clone, Copy)]
struct Departed {
    tick: Tick,
    was_shown: bool,
}

#[derive(Default)]
pub(super) struct Presence {
    /// The spawns that the server has not confirmed, with the tick at which each was first shown.
    speculative: Map<Entity, Tick>,
    /// Those of them that a replay has dropped. They stay until the server has passed their cause.
    pub doubted: Vec<Entity>,
    /// What has left by prediction and may come back, and the same in order.
    departed: Map<Entity, Departed>,
    expiry: VecDeque<(Tick, Entity)>,
}

impl Presence {
    /// Where the entity is to be shown from, or why it is not. `was` is its source so far.
    pub fn source(
        &mut self,
        entity: Entity,
        was: Option<Source>,
        scene: &Scene<'_>,
    ) -> Result<Source, Departure> {
        let (prediction, tick) = (scene.tip.1, scene.times.predicted.tick);
        let confirmed = scene.ledgers[Store::Predicted].tenure(entity, tick).is_some();
        if confirmed {
            self.speculative.remove(&entity);
        }
        if prediction.world.contains(entity) {
            // A prediction from old knowledge can spawn again what the server has ended.
            let until = if was.is_some() { tick } else { Tick(u64::MAX) };
            if scene
                .ledgers
                .iter()
                .any(|it| it.place(entity, until) == Some(Place::Gone(Departure::Despawned)))
            {
                return Err(self.depart(entity, Departure::Despawned, was, tick));
            }
            if !confirmed && !entity.is_client_only() {
                self.speculative.entry(entity).or_insert(tick);
            }
            return Ok(Source::Predicted);
        }
        if entity.is_client_only()
            || prediction.borrowed.is_despawned(entity)
            || scene.timeline.has_despawned(entity)
        {
            return Err(self.depart(entity, Departure::Despawned, was, tick));
        }
        if let Some(&born) = self.speculative.get(&entity) {
            if born > scene.settled.min(scene.times.shown.tick) {
                self.doubted.push(entity);
                return Ok(Source::Held);
            } else if scene.ledgers.iter().all(|ledger| ledger.latest(entity).is_none()) {
                return Err(self.depart(entity, Departure::Refuted, was, tick));
            }
            // The server has it, but not for this client to predict.
            self.speculative.remove(&entity);
        }
        // What has been seen to go does not come back to play out its end a second time.
        let newest = scene.ledgers[Store::Interpolated].latest(entity);
        match newest.filter(|_| was.is_none() && self.departed.contains_key(&entity)) {
            Some(Place::Gone(departure)) => Err(departure),
            _ => confirmed_source(entity, was, scene),
        }
    }

    fn depart(
        &mut self,
        entity: Entity,
        departure: Departure,
        was: Option<Source>,
        tick: Tick,
    ) -> Departure {
        self.speculative.remove(&entity);
        if was.is_some() || !self.departed.contains_key(&entity) {
            self.remember(entity, Departed { tick, was_shown: was.is_some() });
        }
        departure
    }

    /// How an entity that is entering the view has come.
    pub fn arrival(&mut self, entity: Entity) -> Arrival {
        match self.departed.remove(&entity).filter(|it| it.was_shown) {
            Some(_) => Arrival::Returned,
            None if entity.is_client_only() || self.speculative.contains_key(&entity) => {
                Arrival::Predicted
            }
            None => Arrival::Sent,
        }
    }

    /// Forgets old departures, except of what the server still has.
    pub fn forget_before(&mut self, horizon: Tick, scene: &Scene<'_>) {
        while let Some((tick, entity)) = self.expiry.pop_front_if(|(tick, _)| *tick < horizon) {
            let lives = |ledger: &Ledger| matches!(ledger.latest(entity), Some(Place::Row { .. }));
            if let Some(&old) = self.departed.get(&entity).filter(|it| it.tick == tick) {
                self.departed.remove(&entity);
                if scene.ledgers.iter().any(lives) {
                    self.remember(entity, Departed { tick: scene.times.predicted.tick, ..old });
                }
            }
        }
    }

    fn remember(&mut self, entity: Entity, departed: Departed) {
        self.departed.insert(entity, departed);
        self.expiry.push_back((departed.tick, entity));
    }
}

/// The source of an entity that the prediction neither has nor has despawned.
fn confirmed_source(
    entity: Entity,
    was: Option<Source>,
    scene: &Scene<'_>,
) -> Result<Source, Departure> {
    let (interpolated, shown) = (&scene.ledgers[Store::Interpolated], scene.times.shown.tick);
    let own = scene.ledgers[Store::Predicted].tenure(entity, scene.times.predicted.tick);
    let shared = interpolated.tenure(entity, shown);
    let (own_from, shared_from) = (own.map(|it| it.from), shared.map(|it| it.from));
    match (own.map(|it| it.place), shared.map(|it| it.place)) {
        // Its notice is still to come, or the prediction has yet to take it up.
        (Some(Place::Row { .. }), _) if was.is_none_or(|was| was == Source::Predicted) => {
            Ok(Source::Held)
        }
        (Some(Place::Gone(departure)), _) if own_from >= shared_from => Err(departure),
        (_, Some(Place::Gone(departure))) if shared_from >= own_from => Err(departure),
        (_, Some(Place::Row { block, row })) if interpolated.find(entity, shown).is_some() => {
            Ok(Source::Interpolated { block, row })
        }
        _ => Ok(Source::Held),
    }
}
