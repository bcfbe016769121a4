//! Spawns, effects and random numbers that a client and the server arrive at without talking.
//!
//! Each takes its id from its cause and from how many of its kind that cause has made before. The
//! tick is no part of it, so the id is the same even if the server runs the input late.

use super::builtin::{Alive, Counts};
use super::random::Random;
use super::{Bundle, EffectId, Emitted, Entity, EntityMut, Owner, PlayerId, Prefab, Scope, Screen};
use crate::field::{Effect, PressId, Pressed, RecordOps};
use std::sync::Arc;

/// Why something happens: a [press](Pressed), or an [`Entity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cause(Origin);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Origin {
    Press(PressId),
    Entity(Entity),
}

impl From<Pressed> for Cause {
    fn from(press: Pressed) -> Self {
        Self(Origin::Press(press.0))
    }
}

impl From<Entity> for Cause {
    fn from(entity: Entity) -> Self {
        Self(Origin::Entity(entity))
    }
}

/// The kinds that a cause counts apart, in their lowest bits. Counting apart keeps a wrong guess
/// about one from renaming the others.
const SPAWN: u32 = 0;
const EFFECT: u32 = 1;
const RANDOM: u32 = 2;
/// Marks an entity that a cause has spawned in this tick.
const NEWBORN: u32 = 3;

/// Does things because of one [`Cause`], so that a client can predict them. [`Sim::cause`](crate::Sim::cause) makes one.
///
/// A client predicts what its own presses and the entities that it simulates cause. For any other
/// entity it does nothing, and gets the outcome from the server.
///
/// ```
/// # use retick::*;
/// # #[derive(State, Clone, Default)] struct Pellet { angle: f32 }
/// # #[derive(Effect, Clone, Default)] struct Bang;
/// # fn fire(sim: &Sim<impl Game>, press: Pressed) {
/// let shot = sim.cause(press);
/// shot.spawn(Pellet { angle: shot.random().within(-0.1..0.1) });
/// shot.emit(Bang);
/// # }
/// ```
#[derive(Clone, Copy)]
pub struct Caused<'a> {
    scope: &'a Scope<'a>,
    origin: Origin,
    key: u32,
}

impl<'a> Caused<'a> {
    #[track_caller]
    pub(super) fn new(scope: &'a Scope<'a>, Cause(origin): Cause) -> Self {
        if let Origin::Press(press) = origin {
            scope.seen_at(press);
        }
        Self { scope, origin, key: 0 }
    }

    /// Numbers what follows apart from all that the cause does under other keys.
    ///
    /// A cause numbers its spawns and effects of one type in turn, so one that a client has not
    /// foreseen takes the number of the next. An effect is still known by its tick and value. A key for
    /// each reason also keeps spawns apart, and effects whose tick or value the client gets wrong.
    pub fn keyed(self, key: u8) -> Self {
        Self { key: u32::from(key).wrapping_mul(0x9e37_79b1) << 2, ..self }
    }

    /// Makes an entity that a predicting client shows at once, with the id that the server will give
    /// it.
    ///
    /// The player of a press owns it. If the cause is an entity, it gets that one's owner and
    /// predictors.
    #[track_caller]
    pub fn spawn<B: Bundle>(self, components: B) -> EntityMut<'a> {
        let (scope, mut kind) = (self.scope, 0u32);
        B::components(scope.world, &mut |id| {
            let shared = scope.world.schema.components[id].home.is_replicated();
            kind ^= if shared { (id as u32).wrapping_mul(0x9e37_79b1).rotate_left(13) } else { 0 };
        });
        self.spawn_as(kind, components)
    }

    /// Like [`Self::spawn`], for an instance of a prefab. Returns its root.
    #[track_caller]
    pub fn spawn_prefab<P: Prefab>(self) -> EntityMut<'a> {
        let prefab = self.scope.world.schema.prefab_kind::<P>();
        self.spawn_as(!prefab.wrapping_mul(0x9e37_79b1), Alive).build(prefab)
    }

    #[track_caller]
    fn spawn_as(self, kind: u32, components: impl Bundle) -> EntityMut<'a> {
        let (scope, entity) = (self.scope, self.mint(kind << 2 | SPAWN).unwrap_or(Entity::NONE));
        // A partial snapshot can bring the server's copy before the replay reaches its cause.
        if entity == Entity::NONE || scope.exists(entity) {
            return EntityMut::new(scope, entity);
        }
        scope.journal.counts.borrow_mut().insert((entity.to_bits(), NEWBORN), 0);
        let spawned = EntityMut::spawn(scope, entity, components);
        match self.origin {
            Origin::Press(press) => spawned.owned_by(PlayerId(press.player)),
            Origin::Entity(cause) => spawned.inherit(cause),
        }
    }

    /// Sends an effect to every presentation, once each, however often this tick is replayed.
    ///
    /// A client gets it only if it sees the entity that is the cause, or an entity that the player
    /// of the press controls.
    #[track_caller]
    pub fn emit<E: Effect>(self, effect: E) {
        self.anticipate(effect, || true);
    }

    /// Leaves an action to the server, and covers the wait with an effect.
    ///
    /// A client emits `effect` at once. The server runs `action`, and emits the effect only if that
    /// returns true. So the client learns the verdict when the effect is confirmed or cancelled.
    #[track_caller]
    pub fn anticipate<E: Effect>(self, effect: E, action: impl FnOnce() -> bool) {
        let kind = self.scope.world.schema.effect_kind::<E>();
        let id = self.mint((kind as u32) << 2 | EFFECT);
        if self.scope.guess().is_some() || action() {
            let emitter = if let Origin::Entity(it) = self.origin { Some(it) } else { None };
            self.scope.emit(id, (emitter, self.screens()), effect);
        }
    }

    /// Random numbers that are the same on the server and in every replay, whichever other entities
    /// a client knows. Each call in a tick gives another stream.
    ///
    /// A client can work these out in advance. For loot and the like, use
    /// [`Sim::secret_random`](crate::Sim::secret_random).
    pub fn random(self) -> Random {
        let key = self.scope.journal.terms.key;
        let tick = if let Origin::Entity(_) = self.origin { self.scope.tick.0 } else { 0 };
        let nth = self.count(RANDOM ^ self.key, || Some(0)).unwrap_or(0);
        Random::new(key, key.hash(&[self.name(), tick, u64::from(self.key) << 32 | u64::from(nth)]))
    }

    /// A client gets an effect if it gets through any of these, or there are none.
    fn screens(self) -> Vec<Screen> {
        match self.origin {
            _ if !self.scope.is_screened() => Vec::new(),
            Origin::Entity(entity) => vec![self.scope.screen(entity)],
            Origin::Press(press) => {
                let presser = Owner { player: PlayerId(press.player), controls: true };
                let controlled = self.scope.previous.iter::<Owner>().chain(self.scope.world.iter());
                controlled
                    .filter(|(_, owner)| *owner == presser)
                    .map(|(entity, _)| self.scope.screen(entity))
                    .collect()
            }
        }
    }

    fn name(self) -> u64 {
        match self.origin {
            Origin::Entity(entity) => entity.to_bits(),
            Origin::Press(PressId { player, stamp, index }) => self
                .scope
                .journal
                .terms
                .key
                .hash(&[stamp, u64::from(player) << 8 | u64::from(index)]),
        }
    }

    /// Takes the cause's next number of this kind. `first` gives its first in this tick.
    fn count(self, kind: u32, first: impl FnOnce() -> Option<u32>) -> Option<u32> {
        let (mut counts, key) = (self.scope.journal.counts.borrow_mut(), (self.name(), kind));
        let count = counts.get(&key).copied().or_else(first)?;
        counts.insert(key, count.wrapping_add(1));
        Some(count)
    }

    /// `None` if this is a client that does not simulate the cause.
    fn mint(self, kind: u32) -> Option<Entity> {
        let (Scope { world, previous, journal, .. }, kind) = (self.scope, kind ^ self.key);
        let Origin::Entity(cause) = self.origin else {
            let count = self.count(kind, || Some(0))?;
            return Some(Entity::caused(journal.terms.key.hash(&[
                self.name(),
                kind.into(),
                count.into(),
            ])));
        };
        // A rocket can still cause its explosion after it has been despawned, even at point blank.
        let newborn = journal.counts.borrow().get(&(self.name(), NEWBORN)).copied();
        let first = || {
            let source = [world, previous].into_iter().find(|world| world.contains(cause))?;
            Some(
                source
                    .get::<Counts>(cause)
                    .and_then(|counts| counts.0.get(&kind).copied())
                    .unwrap_or(0),
            )
        };
        let Some(count) = self.count(kind, || first().or(newborn)) else {
            return if kind & 3 == EFFECT {
                self.scope.next_effect_id()
            } else {
                self.scope.next_id()
            };
        };
        if world.contains(cause) {
            let mut counts = world.get::<Counts>(cause).unwrap_or_default();
            counts.0.insert(kind, count.wrapping_add(1));
            world.typed().insert(cause, counts);
        }
        let hash = journal.terms.key.hash(&[self.name(), kind.into(), count.into()]);
        Some(cause.derived(hash))
    }
}

impl Scope<'_> {
    #[track_caller]
    pub(super) fn emit<E: Effect>(
        &self,
        id: Option<Entity>,
        (emitter, causes): (Option<Entity>, Vec<Screen>),
        mut effect: E,
    ) {
        let (kind, mut targets) = (self.world.schema.effect_kind::<E>(), Vec::new());
        if self.is_screened() {
            effect.visit_ids(&mut |&mut id| {
                targets.push((Entity::from_bits(id), self.screen(Entity::from_bits(id))))
            });
        }
        self.journal.effects.borrow_mut().extend(id.map(|id| Emitted {
            id: EffectId(id),
            tick: self.tick,
            predicted: self.guess().is_some() && !id.is_client_only(),
            emitter,
            kind,
            name: E::NAME,
            causes,
            targets,
            value: Arc::new(effect),
        }));
    }
}
