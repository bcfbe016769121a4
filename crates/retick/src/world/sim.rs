//! What `tick` sees.

use super::builtin::{ALIVE, Alive, OWNER, Owner, Parent};
use super::ids::Ids;
use super::{
    Bundle, Cause, Caused, Entity, EntityMut, Game, PlayerId, Prefab, Random, Role, Scope,
    Viewpoint,
};
use crate::field::{Effect, Pressed, RecordOps, State};
use crate::time::{Moment, Tick, Timer};

/// Where and why a tick is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// On the server, for real.
    Server,
    /// On a client, for the first time.
    Prediction,
    /// On a client, again, after a wrong prediction.
    Rollback,
}

/// The world, as [`Game::tick`] and the other hooks see it.
///
/// Every method takes `&self`, so any of them can be called inside a loop, and takes effect at
/// once. Entities are always visited in id order.
///
/// On the server every entity is *simulated*. On a client only the predicted ones are. Loops visit
/// only simulated entities, and most writes reach only those. Reads also see the others, at the latest values that
/// the server has confirmed at or before this tick.
///
/// ```
/// # use retick::*;
/// # #[derive(State, Clone, Default)] struct Body { position: f32, velocity: f32 }
/// # #[derive(State, Clone, Default)] struct Mine { armed: bool }
/// # fn tick(sim: &Sim<impl Game>) {
/// sim.each(|entity, (body, mine): &mut (Body, Mine)| {
///     let near = |other: &Body| (other.position - body.position).abs() < 2.0;
///     for (victim, _) in sim.iter::<Body>().filter(|(id, other)| *id != entity && near(other)) {
///         sim.update(victim, |other: &mut Body| other.velocity += 10.0);
///         sim.despawn(entity);
///     }
/// });
/// # }
/// ```
///
/// # Panics
///
/// Any method panics if it is given a component that [`Game::schema`] does not list.
pub struct Sim<'a, G: Game> {
    pub(crate) scope: Scope<'a>,
    /// Ascends by player.
    pub(crate) inputs: &'a [(PlayerId, G::Input)],
}

impl<'a, G: Game> Sim<'a, G> {
    /// The tick that is being made.
    pub fn tick(&self) -> Tick {
        self.scope.tick
    }

    /// The seconds that a tick lasts.
    #[inline]
    pub fn dt(&self) -> f32 {
        self.scope.journal.rate.dt()
    }

    /// A timer that runs out this many seconds from now, to the nearest tick.
    pub fn timer(&self, seconds: f32) -> Timer {
        Timer::until(self.tick() + u64::from((seconds / self.dt()).round() as u32))
    }

    /// Whether the timer has yet to run out.
    pub fn is_running(&self, timer: Timer) -> bool {
        self.tick() < timer.ends()
    }

    /// Where and why this tick is running.
    pub fn phase(&self) -> Phase {
        match self.scope.guess() {
            None => Phase::Server,
            Some(guess) if guess.replaying => Phase::Rollback,
            Some(_) => Phase::Prediction,
        }
    }

    /// Whether this is the server.
    pub fn is_server(&self) -> bool {
        self.phase() == Phase::Server
    }

    /// A player's input for this tick. Only `tick` has any. A client has its own, and what was
    /// last held by the controllers of the other entities that it predicts.
    #[inline]
    pub fn input(&self, player: PlayerId) -> Option<&'a G::Input> {
        let index = self.inputs.binary_search_by_key(&player, |(player, _)| *player).ok()?;
        Some(&self.inputs[index].1)
    }

    /// Visits each simulated entity that has the components `B`.
    ///
    /// An entity that is spawned during the loop is not visited, and neither is one that is
    /// despawned before its turn. `visit` works on copies, which are stored when it returns. If it
    /// also writes the visited entity through `self`, both writes are kept, and the copy wins in a
    /// field that both changed.
    #[inline]
    #[track_caller]
    pub fn each<B: Bundle>(&self, mut visit: impl FnMut(Entity, &mut B)) {
        let (ids, mut lenders) = (self.candidates::<B>(), B::lenders(self.scope.world));
        for chunk in ids.chunks() {
            B::lend(&mut lenders, chunk, &(), &mut |entity, (), it| visit(entity, it));
        }
    }

    /// Like [`Self::each`], for the entities that a player controls as the loop begins, with that
    /// player's input.
    #[inline]
    #[track_caller]
    pub fn each_controlled<B: Bundle>(&self, mut visit: impl FnMut(Entity, &G::Input, &mut B)) {
        let owners = self.scope.world.columns[OWNER].column::<Owner>().clone();
        let mut lenders = B::lenders(self.scope.world);
        for (mut ids, owners) in owners.chunks() {
            for run in owners.chunk_by(Owner::eq) {
                let owned = ids.split_off(..run.len()).unwrap_or_default();
                if let Some(input) = self.input(run[0].player).filter(|_| run[0].controls) {
                    B::lend(&mut lenders, owned, input, &mut visit);
                }
            }
        }
    }

    /// The entities of the shortest column among `B`.
    #[track_caller]
    fn candidates<B: Bundle>(&self) -> Ids {
        let mut shortest = self.scope.world.columns[ALIVE].ids();
        B::components(self.scope.world, &mut |id| {
            let ids = self.scope.world.columns[id].ids();
            if ids.len() <= shortest.len() {
                shortest = ids;
            }
        });
        shortest.clone()
    }

    /// Changes the components `B` of one entity. Returns `None` if it lacks them.
    ///
    /// If the entity is not simulated here, only what `change` does to its `always_rollback` fields
    /// is kept.
    #[track_caller]
    pub fn update<B: Bundle, R>(
        &self,
        entity: Entity,
        change: impl FnOnce(&mut B) -> R,
    ) -> Option<R> {
        let mut lenders = B::lenders(self.scope.world);
        if let Some(mut components) = B::take(&mut lenders, entity) {
            let result = change(&mut components);
            components.put(&mut lenders, entity);
            return Some(result);
        }
        let old = B::read(&self.scope, entity)?;
        let mut new = old.clone();
        let result = change(&mut new);
        new.write_remote(&old, &self.scope, entity);
        Some(result)
    }

    /// A copy of an entity's component.
    #[track_caller]
    pub fn get<T: State>(&self, entity: Entity) -> Option<T> {
        self.scope.get(entity)
    }

    /// A copy of an entity's component as the previous tick left it.
    #[track_caller]
    pub fn previous<T: State>(&self, entity: Entity) -> Option<T> {
        Scope { world: self.scope.previous, tick: self.tick() - 1, ..self.scope }.get(entity)
    }

    /// Copies of all components of a type, as they are at this call.
    #[track_caller]
    pub fn iter<T: State>(&self) -> impl Iterator<Item = (Entity, T)> + use<'a, G, T> {
        self.scope.iter()
    }

    /// Lag compensation: a copy of an entity's component, with its `rewind` fields as the player
    /// was shown them at this press. `None` if the player was not shown it, or it is gone by now.
    ///
    /// It looks back no further than [`ServerConfig::max_rewind`](crate::ServerConfig::max_rewind).
    /// What the player predicts is as the previous tick left it.
    ///
    /// # Panics
    ///
    /// If `T` has no `rewind` field, or the press is not one of this tick.
    #[track_caller]
    pub fn seen<T: State>(&self, press: Pressed, entity: Entity) -> Option<T> {
        self.scope.rewinder(self.vantage::<T>(press))(entity, self.get(entity)?)
    }

    /// Like [`Self::seen`], for all components of a type.
    #[track_caller]
    pub fn iter_seen<T: State>(&self, press: Pressed) -> impl Iterator<Item = (Entity, T)> {
        let mut rewind = self.scope.rewinder(self.vantage::<T>(press));
        self.iter().filter_map(move |(entity, value)| Some((entity, rewind(entity, value)?)))
    }

    #[track_caller]
    fn vantage<T: State>(&self, Pressed(press): Pressed) -> (PlayerId, Moment) {
        let marked = T::mask(|policy, _, _| policy.rewind) != 0;
        assert!(marked, "`{}` has nothing to rewind: add `#[net(rewind)]` to a field", T::NAME);
        (PlayerId(press.player), self.scope.seen_at(press))
    }

    /// Whether the entity exists, as far as this peer knows.
    pub fn contains(&self, entity: Entity) -> bool {
        self.scope.exists(entity)
    }

    /// Whether the entity is simulated here, so that all writes to it take effect.
    pub fn simulates(&self, entity: Entity) -> bool {
        self.scope.world.contains(entity)
    }

    /// The entity's parent.
    pub fn parent(&self, entity: Entity) -> Option<Entity> {
        self.get(entity).map(|parent: Parent| parent.entity)
    }

    /// The entity's children, in order.
    pub fn children(&self, entity: Entity) -> Vec<Entity> {
        self.scope.links(entity).into_iter().map(|(_, child)| child).collect()
    }

    /// Spawns, emits or draws random numbers because of a press or an entity, in a way that a client
    /// can predict.
    ///
    /// # Panics
    ///
    /// If the cause is a press that is not one of this tick.
    #[track_caller]
    pub fn cause(&self, cause: impl Into<Cause>) -> Caused<'_> {
        Caused::new(&self.scope, cause.into())
    }

    /// Makes an entity that no client predicts the spawn of. To predict one, use [`Self::cause`].
    ///
    /// In a client's `tick` it does nothing, and the id is [`Entity::NONE`]. In
    /// [`Client::edit`](crate::Client::edit) it makes a client-only entity.
    #[track_caller]
    pub fn spawn(&self, components: impl Bundle) -> EntityMut<'_> {
        match self.scope.next_id() {
            Some(entity) => EntityMut::spawn(&self.scope, entity, components),
            None => self.entity(Entity::NONE),
        }
    }

    /// Like [`Self::spawn`], for an instance of a prefab. Returns its root.
    #[track_caller]
    pub fn spawn_prefab<P: Prefab>(&self) -> EntityMut<'_> {
        let prefab = self.scope.world.schema.prefab_kind::<P>();
        self.spawn(Alive).build(prefab)
    }

    /// Sends an effect to all clients, none of which predicts it. In a client's `tick` it does nothing.
    #[track_caller]
    pub fn emit(&self, effect: impl Effect) {
        self.scope.emit(self.scope.next_effect_id(), (None, Vec::new()), effect);
    }

    /// On the server, random numbers that no client can work out. On a client, `None`.
    pub fn secret_random(&self) -> Option<Random> {
        let Role::Server { secret, draws, .. } = self.scope.role else { return None };
        Some(Random::new(secret, draws.replace(draws.get() + 1)))
    }

    /// On the server, sets what a player sees of the entities that are in rooms or visible nearby.
    pub fn set_viewpoint(&self, player: PlayerId, viewpoint: Viewpoint) {
        self.entity(Entity::seat(player)).insert(viewpoint);
    }

    /// On the server, a player's viewpoint.
    pub fn viewpoint(&self, player: PlayerId) -> Viewpoint {
        self.get(Entity::seat(player)).unwrap_or_default()
    }

    /// Removes an entity and its descendants. A client predicts this for any entity, and it comes
    /// back if the server disagrees.
    pub fn despawn(&self, entity: Entity) {
        self.scope.despawn(entity);
    }

    /// Changes what an entity is made of, who owns it, and where it hangs.
    pub fn entity(&self, entity: Entity) -> EntityMut<'_> {
        EntityMut::new(&self.scope, entity)
    }
}
