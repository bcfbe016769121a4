//! What a game says about who may know of an entity, and how urgently.

use super::builtin::{DELIVERY, EXCEPTIONS, Exceptions};
use super::{Entity, EntityMut, Owner, PlayerId, Scope, World};
use crate::State;
use smallvec::SmallVec;

pub(crate) type Point = [f32; 3];

/// What a player can see of the entities that are not visible to all.
/// [`Sim::set_viewpoint`](crate::Sim::set_viewpoint) sets it.
///
/// By default a player is in no room and sees nothing nearby.
#[derive(State, Clone, Debug, Default, PartialEq)]
#[net(server)]
pub struct Viewpoint {
    /// Where the player looks from.
    pub focus: Focus,
    /// Entities that are [visible nearby](EntityMut::visible_nearby) come into view at this distance.
    /// They leave it a tenth further out, so that one on the edge does not flicker.
    pub sight: f32,
    /// Those of them within this distance have four times their [`Priority`].
    pub attention: f32,
    /// The [rooms](EntityMut::set_room) that the player sees into.
    pub rooms: Vec<u32>,
}

/// The place that distances are measured from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Focus {
    /// Nowhere, so nothing is near.
    #[default]
    None,
    /// The `#[net(position)]` field of this entity, wherever it goes.
    Entity(Entity),
    /// A fixed point. In two dimensions, the third number is zero.
    Point([f32; 3]),
}

/// How often an entity is sent to a client whose budget does not cover everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Priority {
    /// About this many times as often as one of weight 1, which is the default.
    Weight(u8),
    /// Whenever the client's predicted entities are, which is in every snapshot if they all fit.
    Always,
}

impl Default for Priority {
    fn default() -> Self {
        Self::Weight(1)
    }
}

#[derive(State, Clone, Copy, Default, PartialEq)]
#[net(server)]
pub(crate) struct Delivery {
    pub room: Option<u32>,
    pub nearby: bool,
    pub priority: Priority,
    /// Entities that name the same one are applied together.
    pub unit: Entity,
}

/// Everything that stands between an entity and the players, from itself and its ancestors.
#[derive(Clone, Default)]
pub(crate) struct Screen {
    /// The entity is long gone, so nobody can say who saw it.
    pub is_closed: bool,
    pub owner: Option<PlayerId>,
    pub hidden_from: SmallVec<[PlayerId; 2]>,
    pub rooms: SmallVec<[u32; 2]>,
    /// What a player must be near, and where that is.
    pub near: SmallVec<[(Entity, Option<Point>); 1]>,
}

impl World {
    /// Whether any entity may be kept from any player.
    fn has_screens(&self) -> bool {
        [EXCEPTIONS, DELIVERY].iter().any(|&id| self.columns[id].ids().len() > 0)
    }

    pub(crate) fn screen(&self, entity: Entity) -> Screen {
        let mut screen = Screen::default();
        if !self.has_screens() {
            return screen;
        }
        screen.owner = self.get::<Owner>(entity).map(|owner| owner.player);
        let (exceptions, deliveries) = (
            self.columns[EXCEPTIONS].column::<Exceptions>(),
            self.columns[DELIVERY].column::<Delivery>(),
        );
        for entity in std::iter::successors(Some(entity), |&child| self.parent(child)) {
            screen.hidden_from.extend(
                exceptions.get(entity).into_iter().flat_map(|it| it.hidden_from.iter().copied()),
            );
            let delivery = deliveries.get(entity).copied().unwrap_or_default();
            screen.rooms.extend(delivery.room);
            screen.near.extend(delivery.nearby.then(|| (entity, self.position(entity))));
        }
        screen
    }

    pub(crate) fn position(&self, entity: Entity) -> Option<Point> {
        let mut position = [None];
        self.positions(&[entity], &mut position);
        position[0]
    }

    /// Sets those of `out` whose entity has a position. `entities` ascend.
    pub(crate) fn positions(&self, entities: &[Entity], out: &mut [Option<Point>]) {
        self.schema.positioned.iter().for_each(|&id| self.columns[id].positions(entities, out));
    }
}

impl Scope<'_> {
    pub(super) fn is_screened(&self) -> bool {
        self.guess().is_none() && self.journal.has_secrets.get()
    }

    /// That of an entity that may have been despawned.
    pub(super) fn screen(&self, entity: Entity) -> Screen {
        match self.journal.last_screens.borrow().get(&entity) {
            Some(last) => last.clone(),
            None if self.world.contains(entity) => self.world.screen(entity),
            None => Screen { is_closed: entity != Entity::NONE, ..Screen::default() },
        }
    }

    /// Call it before the entity is despawned, since it can still cause effects in this tick.
    pub(super) fn keep_screens(&self, entity: Entity) {
        let mut family = vec![entity];
        while let Some(entity) = family.pop().filter(|&it| self.world.contains(it)) {
            self.journal.last_screens.borrow_mut().insert(entity, self.world.screen(entity));
            family.extend(self.world.children(entity));
        }
    }
}

/// These take effect on the server. Whoever cannot see an entity cannot see its descendants either,
/// and gets none of their state or effects, nor any reference to them.
impl EntityMut<'_> {
    /// Keeps the entity from a player, even from its owner. If the client has it, it leaves as
    /// [`Departure::Hidden`](crate::Departure::Hidden).
    pub fn hide_from(self, player: PlayerId) -> Self {
        self.scope.journal.has_secrets.set(true);
        self.except(|exceptions| _ = exceptions.hidden_from.insert(player))
    }

    /// Undoes [`Self::hide_from`]. The entity comes back with the same id and its current values.
    pub fn show_to(self, player: PlayerId) -> Self {
        self.except(|exceptions| _ = exceptions.hidden_from.remove(&player))
    }

    /// Only its owner and the players whose [`Viewpoint`] has this room see the entity.
    pub fn set_room(self, room: Option<u32>) -> Self {
        self.scope.journal.has_secrets.update(|has| has || room.is_some());
        self.deliver(|delivery| delivery.room = room)
    }

    /// Only its owner and the players whose [`Viewpoint`] is near its `#[net(position)]` field see
    /// the entity.
    ///
    /// # Panics
    ///
    /// If no component in the schema has such a field.
    #[track_caller]
    pub fn visible_nearby(self, only_nearby: bool) -> Self {
        let marked = !self.scope.world.schema.positioned.is_empty();
        assert!(marked, "nothing says where an entity is: add `#[net(position)]` to a field");
        self.scope.journal.has_secrets.update(|has| has || only_nearby);
        self.deliver(|delivery| delivery.nearby = only_nearby)
    }

    /// Sets how often the entity is sent when a client's budget is tight.
    pub fn set_priority(self, priority: Priority) -> Self {
        self.deliver(|delivery| delivery.priority = priority)
    }

    /// The entities that name the same `leader` are always applied together, from the same tick. The
    /// leader is one of them only if it names itself. [`Entity::NONE`] ends that.
    pub fn send_with(self, leader: Entity) -> Self {
        self.deliver(|delivery| delivery.unit = leader)
    }

    fn deliver(self, change: impl FnOnce(&mut Delivery)) -> Self {
        self.tell_publisher(change)
    }
}
