//! One tick's access to the world, apart from the game's own types.

use super::borrowed::{Borrowed, Write};
use super::builtin::{GUEST, Guest};
use super::random::Key;
use super::rewind::Past;
use super::{
    AnyColumn, Column, ComponentId, Emitted, Entity, Map, PlayerId, Screen, Towards, World,
};
use crate::field::{RecordOps, Rollback, Rows, State};
use crate::time::{Moment, Tick, TickRate};
use std::cell::{Cell, RefCell};

/// The entities that a client knows of but does not predict, as the server last confirmed them at
/// or before a tick. In each `Rows`, the first is the entity's.
pub(crate) trait Remote {
    fn contains(&self, entity: Entity, tick: Tick) -> bool;

    fn row(&self, entity: Entity, component: ComponentId, tick: Tick) -> Option<Rows<'_>>;

    fn column(&self, component: ComponentId, tick: Tick) -> &dyn AnyColumn;

    /// The order and id of each child, ascending.
    fn links(&self, parent: Entity, tick: Tick) -> Vec<(u32, Entity)>;

    /// The two rows that the view blends at `time`.
    fn sample(
        &self,
        entity: Entity,
        component: ComponentId,
        time: Moment,
    ) -> Option<(Rows<'_>, Towards<'_>)>;
}

/// What the server and its clients agree on for the length of a level.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Terms {
    pub key: Key,
    pub max_rewind_ticks: u32,
}

/// What a tick does besides changing the world.
#[derive(Clone)]
pub(crate) struct Journal {
    pub terms: Terms,
    pub rate: TickRate,
    /// Counts the ids that no cause makes.
    pub last_id: Cell<u64>,
    last_effect: Cell<u64>,
    /// This tick's presses: whose, their stamp, and the time that their player was shown.
    pub presses: RefCell<Vec<(PlayerId, Tick, Moment)>>,
    /// By cause and kind, how many ids it has made by this point in the tick.
    pub counts: RefCell<Map<(u64, u32), u32>>,
    pub effects: RefCell<Vec<Emitted>>,
    /// On a client, what has been despawned. On the server, the entities whose exceptions have
    /// changed.
    pub entities: RefCell<Vec<Entity>>,
    /// Whether any entity of this level has been kept from any player, and if so, the screens of
    /// what this tick has despawned.
    pub has_secrets: Cell<bool>,
    pub last_screens: RefCell<Map<Entity, Screen>>,
}

impl Journal {
    pub fn new(terms: Terms, rate: TickRate) -> Self {
        let (last_id, last_effect, presses, counts, effects, entities) = Default::default();
        let (has_secrets, last_screens) = Default::default();
        Self {
            terms,
            rate,
            last_id,
            last_effect,
            presses,
            counts,
            effects,
            entities,
            has_secrets,
            last_screens,
        }
    }

    pub fn end_tick(&self) {
        self.presses.borrow_mut().clear();
        self.counts.borrow_mut().clear();
        self.last_screens.borrow_mut().clear();
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Role<'a> {
    Server { past: &'a Past, secret: Key, draws: &'a Cell<u64> },
    Client(Guess<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct Guess<'a> {
    pub remote: &'a dyn Remote,
    pub borrowed: &'a Borrowed,
    pub replaying: bool,
    /// Whether this is the client's own edit, in which a plain spawn makes a client-only entity.
    pub editing: bool,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub(crate) world: &'a World,
    pub(crate) previous: &'a World,
    pub(crate) tick: Tick,
    pub(crate) journal: &'a Journal,
    pub(crate) role: Role<'a>,
}

impl<'a> Scope<'a> {
    pub(super) fn guess(&self) -> Option<&Guess<'a>> {
        match &self.role {
            Role::Server { .. } => None,
            Role::Client(guess) => Some(guess),
        }
    }

    /// An edit acts on what the view shows, which need not exist at the predicted tick.
    pub(super) fn is_editing(&self) -> bool {
        self.guess().is_some_and(|guess| guess.editing)
    }

    pub(super) fn exists(&self, entity: Entity) -> bool {
        let remote = |it: &Guess<'_>| {
            it.remote.contains(entity, self.tick) && !it.borrowed.is_despawned(entity)
        };
        self.world.contains(entity) || self.guess().is_some_and(remote)
    }

    #[track_caller]
    pub(super) fn get<T: State>(&self, entity: Entity) -> Option<T> {
        let id = self.world.schema.id::<T>();
        self.world.columns[id].typed().get(entity).or_else(|| {
            let Guess { remote, borrowed, .. } = self.guess()?;
            borrowed.apply(id, entity, T::from_row(&remote.row(entity, id, self.tick)?, 0))
        })
    }

    #[track_caller]
    pub(super) fn iter<T: State>(&self) -> impl Iterator<Item = (Entity, T)> + use<T> {
        let id = self.world.schema.id::<T>();
        let simulated: Column<T> = self.world.columns[id].column().clone();
        let remote = self.guess().map(|Guess { remote, borrowed, .. }| {
            let mut column = remote.column(id, self.tick).column().clone();
            borrowed.apply_all(id, &mut column);
            column
        });
        simulated.into_union(remote.unwrap_or_default())
    }

    /// Stores what may be stored of a write to an entity that is not simulated.
    pub(super) fn write_remote<T: State>(&self, entity: Entity, old: &T, new: T) {
        let id = self.world.schema.id::<T>();
        let fields = new.diff(old) & T::mask(|policy, _, _| policy.rollback == Rollback::Always);
        if self.world.columns[id].contains(entity) {
            self.world.columns[id].typed().insert(entity, new);
        } else if let (Some(guess), Some(mut value), true) =
            (self.guess(), self.get::<T>(entity), fields != 0)
        {
            value.copy(&new, fields);
            guess.borrowed.write(id, entity, value, Write { tick: self.tick, fields });
        }
    }

    /// Notes that the client has hung something of its own on the entity.
    pub(super) fn host(&self, entity: Entity) {
        if !self.world.contains(entity) {
            self.world.columns[GUEST].typed().insert(entity, Guest);
        }
    }

    /// The order and id of each child, ascending.
    pub(super) fn links(&self, parent: Entity) -> Vec<(u32, Entity)> {
        let mut links = self.world.links(parent);
        if let Some(guess) = self.guess() {
            let remote = guess.remote.links(parent, self.tick).into_iter();
            links.extend(remote.filter(|&(_, id)| !self.world.contains(id) && self.exists(id)));
            links.sort_unstable();
        }
        links
    }

    /// Despawns an entity, and then its descendants.
    pub(crate) fn despawn(&self, entity: Entity) {
        if self.is_screened() {
            self.keep_screens(entity);
        }
        let mut doomed = smallvec::SmallVec::<[_; 4]>::from_elem(entity, 1);
        while let Some(entity) = doomed.pop() {
            if entity == Entity::WORLD || !self.exists(entity) {
                continue;
            }
            match self.guess() {
                Some(guess) if !self.world.contains(entity) => {
                    guess.borrowed.despawn(entity, self.tick)
                }
                _ => self.world.remove(entity),
            }
            self.journal.entities.borrow_mut().extend(self.guess().map(|_| entity));
            doomed.extend(self.links(entity).into_iter().map(|(_, child)| child));
        }
    }

    /// Effects count apart from entities, so that an entity's id says nothing about them.
    pub(super) fn next_effect_id(&self) -> Option<Entity> {
        if self.guess().is_some() {
            return self.next_id();
        }
        self.journal.last_effect.set(self.journal.last_effect.get() + 1);
        Some(Entity::from_bits(self.journal.last_effect.get()))
    }

    /// A new id that no cause makes: the server's next, or a client-only one.
    pub(super) fn next_id(&self) -> Option<Entity> {
        if self.guess().is_some_and(|guess| !guess.editing) {
            return None;
        }
        let count = self.journal.last_id.get() + 1;
        self.journal.last_id.set(count);
        Some(if self.guess().is_some() {
            Entity::client_only(count)
        } else {
            Entity::from_bits(count)
        })
    }
}
