//! What `tick` sees.

use super::builtin::{ALIVE, OWNER, Owner, Teleports};
use super::ids::Ids;
use super::{AnyColumn, Bundle, Column, ComponentId, Entity, Game, PlayerId, World};
use crate::field::{Home, RecordOps, Rows, State};
use crate::time::{Tick, TickRate};
use std::cell::Cell;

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

/// The entities that a client knows of but does not predict, as the server last confirmed them at
/// or before a tick.
pub(crate) trait Remote {
    fn contains(&self, entity: Entity, tick: Tick) -> bool;

    /// Rows whose first is the entity's.
    fn row(&self, entity: Entity, component: ComponentId, tick: Tick) -> Option<Rows<'_>>;

    fn column(&self, component: ComponentId, tick: Tick) -> &dyn AnyColumn;
}

#[derive(Clone, Copy)]
pub(crate) enum Role<'a> {
    Server { last_id: &'a Cell<u64> },
    Client { remote: &'a dyn Remote, replaying: bool },
}

/// The world, as [`Game::tick`] and the other hooks see it.
///
/// Every method takes `&self`, so any of them can be called inside a loop, and takes effect at
/// once. Entities are always visited in id order.
///
/// On the server every entity is *simulated*. On a client only the predicted ones are. Loops visit
/// and writes reach only simulated entities. Reads also see the others, at the latest values that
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
    pub(crate) world: &'a World,
    pub(crate) previous: &'a World,
    /// Ascends by player.
    pub(crate) inputs: &'a [(PlayerId, G::Input)],
    pub(crate) tick: Tick,
    pub(crate) rate: TickRate,
    pub(crate) role: Role<'a>,
}

impl<'a, G: Game> Sim<'a, G> {
    /// The tick that is being made.
    pub fn tick(&self) -> Tick {
        self.tick
    }

    /// The seconds that a tick lasts.
    #[inline]
    pub fn dt(&self) -> f32 {
        self.rate.dt()
    }

    /// Where and why this tick is running.
    pub fn phase(&self) -> Phase {
        match self.role {
            Role::Server { .. } => Phase::Server,
            Role::Client { replaying: false, .. } => Phase::Prediction,
            Role::Client { replaying: true, .. } => Phase::Rollback,
        }
    }

    /// Whether this is the server.
    pub fn is_server(&self) -> bool {
        self.phase() == Phase::Server
    }

    /// A player's input for this tick. A client has only its own, and only `tick` has any.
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
        let (ids, mut lenders) = (self.candidates::<B>(), B::lenders(self.world));
        for chunk in ids.chunks() {
            for &entity in chunk.iter() {
                if let Some(mut components) = B::take(&mut lenders, entity) {
                    visit(entity, &mut components);
                    components.put(&mut lenders, entity);
                }
            }
        }
    }

    /// Like [`Self::each`], for the entities that a player controls as the loop begins, with that
    /// player's input.
    #[inline]
    #[track_caller]
    pub fn each_controlled<B: Bundle>(&self, mut visit: impl FnMut(Entity, &G::Input, &mut B)) {
        let owners = self.world.columns[OWNER].column::<Owner>().clone();
        let (mut lenders, mut known) = (B::lenders(self.world), (Owner::default(), None));
        for (ids, owners) in owners.chunks() {
            for (&entity, &owner) in ids.iter().zip(owners) {
                if owner != known.0 {
                    known = (owner, self.input(owner.player).filter(|_| owner.controls));
                }
                if let Some(input) = known.1
                    && let Some(mut components) = B::take(&mut lenders, entity)
                {
                    visit(entity, input, &mut components);
                    components.put(&mut lenders, entity);
                }
            }
        }
    }

    /// The entities of the shortest column among `B`.
    #[track_caller]
    fn candidates<B: Bundle>(&self) -> Ids {
        let mut shortest = self.world.columns[ALIVE].ids();
        B::components(self.world, &mut |id| {
            let ids = self.world.columns[id].ids();
            if ids.len() <= shortest.len() {
                shortest = ids;
            }
        });
        shortest.clone()
    }

    /// Changes the components `B` of one entity. Does nothing and returns `None` if the entity
    /// lacks them or is not simulated.
    #[track_caller]
    pub fn update<B: Bundle, R>(
        &self,
        entity: Entity,
        change: impl FnOnce(&mut B) -> R,
    ) -> Option<R> {
        let mut lenders = B::lenders(self.world);
        let mut components = B::take(&mut lenders, entity)?;
        let result = change(&mut components);
        components.put(&mut lenders, entity);
        Some(result)
    }

    /// A copy of an entity's component.
    #[track_caller]
    pub fn get<T: State>(&self, entity: Entity) -> Option<T> {
        self.read(self.world, entity, self.tick)
    }

    /// A copy of an entity's component as the previous tick left it.
    #[track_caller]
    pub fn previous<T: State>(&self, entity: Entity) -> Option<T> {
        self.read(self.previous, entity, self.tick - 1)
    }

    #[track_caller]
    fn read<T: State>(&self, world: &World, entity: Entity, tick: Tick) -> Option<T> {
        let id = world.schema.id::<T>();
        let simulated = world.columns[id].typed().get(entity);
        simulated.or_else(|| Some(T::from_row(&self.remote()?.row(entity, id, tick)?, 0)))
    }

    /// Copies of all components of a type, as they are at this call.
    #[track_caller]
    pub fn iter<T: State>(&self) -> impl Iterator<Item = (Entity, T)> + use<'a, G, T> {
        let id = self.world.schema.id::<T>();
        let remote = self.remote().map(|remote| remote.column(id, self.tick).column().clone());
        let simulated: Column<T> = self.world.columns[id].column().clone();
        simulated.into_union(remote.unwrap_or_default())
    }

    /// Whether the entity exists, as far as this peer knows.
    pub fn exists(&self, entity: Entity) -> bool {
        self.simulates(entity) || self.remote().is_some_and(|them| them.contains(entity, self.tick))
    }

    /// Whether the entity is simulated here, so that writes to it take effect.
    pub fn simulates(&self, entity: Entity) -> bool {
        self.world.contains(entity)
    }

    fn remote(&self) -> Option<&'a dyn Remote> {
        match self.role {
            Role::Server { .. } => None,
            Role::Client { remote, .. } => Some(remote),
        }
    }

    /// Makes an entity on the server, which sends it to the clients. On a client it does nothing,
    /// and the id is [`Entity::NONE`].
    #[track_caller]
    pub fn spawn(&self, components: impl Bundle) -> EntityMut<'a> {
        let Role::Server { last_id } = self.role else { return self.entity(Entity::NONE) };
        last_id.set(last_id.get() + 1);
        let entity = Entity::from_bits(last_id.get());
        self.world.spawn(entity);
        self.entity(entity).insert(components)
    }

    /// Removes an entity.
    pub fn despawn(&self, entity: Entity) {
        self.world.despawn(entity);
    }

    /// Changes what an entity is made of and who owns it.
    pub fn entity(&self, entity: Entity) -> EntityMut<'a> {
        let foreign = if self.is_server() { Home::Client } else { Home::Server };
        EntityMut { world: self.world, entity, foreign }
    }
}

/// Changes what an entity is made of and who owns it. Each method does nothing if the entity is
/// not simulated here.
#[derive(Clone, Copy)]
pub struct EntityMut<'a> {
    world: &'a World,
    entity: Entity,
    foreign: Home,
}

impl EntityMut<'_> {
    /// The entity.
    pub fn id(self) -> Entity {
        self.entity
    }

    /// Adds components, or replaces them.
    #[track_caller]
    pub fn insert(self, components: impl Bundle) -> Self {
        if self.world.contains(self.entity) {
            components.insert(self.world, self.entity, self.foreign);
        }
        self
    }

    /// Removes the components `B`.
    #[track_caller]
    pub fn remove<B: Bundle>(self) -> Self {
        B::components(self.world, &mut |id| self.world.columns[id].remove(self.entity));
        self
    }

    /// Gives the entity to a player, whose client then predicts it.
    pub fn owned_by(self, player: PlayerId) -> Self {
        self.insert(Owner { player, controls: false })
    }

    /// Like [`Self::owned_by`], and [`Sim::each_controlled`] gives the entity that player's input.
    pub fn controlled_by(self, player: PlayerId) -> Self {
        self.insert(Owner { player, controls: true })
    }

    /// Gives the entity back to the server.
    pub fn disown(self) -> Self {
        self.remove::<Owner>()
    }

    /// Says that the entity jumps in this tick. Every view cuts to the new values instead of
    /// sliding there.
    pub fn teleport(self) -> Self {
        let Teleports(count) = self.world.get(self.entity).unwrap_or_default();
        self.insert(Teleports(count.wrapping_add(1)))
    }
}
