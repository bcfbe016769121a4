//! References to entities that some clients may not know of. Such a client reads
//! [`Entity::NONE`] instead.

use super::interest::{Interest, Sight};
use crate::world::{Entity, Map, PlayerId, World};
use std::collections::BTreeSet;

/// What an entity refers to, and who sees each. A target that has been despawned keeps its last
/// sight, or its id would give away that it has gone.
type Targets = Vec<(Entity, Sight)>;

#[derive(Default)]
pub(super) struct Veils {
    targets: Map<Entity, Targets>,
    /// Each target, with an entity that refers to it.
    referrers: BTreeSet<(Entity, Entity)>,
    /// The journal's word that this level hides something. From then on, a new reference to
    /// something long gone could be to a secret, so no client gets it.
    pub has_secrets: bool,
}

impl Veils {
    pub fn referrers(&self, target: Entity) -> impl Iterator<Item = Entity> {
        self.referrers
            .range((target, Entity::NONE)..=(target, Entity::from_bits(u64::MAX)))
            .map(|pair| pair.1)
    }

    /// The entities that refer to one that some client may not know.
    pub fn all_referrers(&self) -> impl Iterator<Item = Entity> {
        let veiled = self
            .targets
            .iter()
            .filter(|(_, targets)| targets.iter().any(|it| it.1 != Sight::default()));
        veiled.map(|(entity, _)| *entity)
    }

    /// Takes up what an entity refers to now. Returns whether some client may not know one of those,
    /// and whether that is so for other clients or targets than before.
    pub fn update(
        &mut self,
        (world, previous): (&World, &World),
        interest: &Interest,
        entity: Entity,
    ) -> (bool, bool) {
        let mut ids = Vec::new();
        world
            .schema
            .referring
            .iter()
            .for_each(|&id| world.columns[id].references(entity, &mut ids));
        ids.sort_unstable();
        ids.dedup();
        let old = self.targets.remove(&entity).unwrap_or_default();
        old.iter().for_each(|(target, _)| _ = self.referrers.remove(&(*target, entity)));
        let sight = |target| match find(&old, target) {
            _ if world.contains(target) => interest.sight(&world.screen(target)),
            Some(last) => last.clone(),
            None if previous.contains(target) => interest.sight(&previous.screen(target)),
            None if self.has_secrets && target != Entity::NONE => Sight::nobody(),
            None => Sight::default(),
        };
        let new: Targets = ids.into_iter().map(|target| (target, sight(target))).collect();
        self.referrers.extend(new.iter().map(|(target, _)| (*target, entity)));
        let veiled = |(_, sight): &&(Entity, Sight)| *sight != Sight::default();
        let outcome = (
            new.iter().any(|it| veiled(&it)),
            !old.iter().filter(veiled).eq(new.iter().filter(veiled)),
        );
        self.targets.extend((!new.is_empty()).then_some((entity, new)));
        outcome
    }

    pub fn hides(&self, referrer: Entity, target: Entity, player: PlayerId) -> bool {
        self.targets
            .get(&referrer)
            .and_then(|targets| find(targets, target))
            .is_some_and(|sight| !sight.includes(player))
    }
}

fn find(targets: &Targets, target: Entity) -> Option<&Sight> {
    targets.binary_search_by_key(&target, |(id, _)| *id).ok().map(|at| &targets[at].1)
}
