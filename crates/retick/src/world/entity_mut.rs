//! Changing what an entity is made of, who owns it, and where it hangs.

use super::builtin::{Exceptions, Leave, Owner, Parent, Predictors, Teleports};
use super::{Bundle, Entity, PlayerId, Scope};
use crate::field::{Home, State};
use crate::limits::GROUPS;

/// Changes what an entity is made of, who owns it, and where it hangs.
///
/// A method does nothing if the entity is not simulated here, except that a client can add and
/// remove its `#[net(client)]` components on any entity.
///
/// Owner and predictors pass down to the descendants, except to those that a player controls.
///
/// ```
/// # use retick::*;
/// # #[derive(State, Clone, Default)] struct Body { position: [f32; 2] }
/// # #[derive(State, Clone, Default)] struct Gun;
/// # fn joined(sim: &Sim<impl Game>, player: PlayerId) {
/// let soldier = sim.spawn(Body::default()).controlled_by(player).id();
/// sim.spawn(Gun).child_of(soldier);
/// sim.entity(soldier).insert(Body { position: [10.0, 0.0] }).teleport();
/// # }
/// ```
#[derive(Clone, Copy)]
pub struct EntityMut<'a> {
    pub(super) scope: &'a Scope<'a>,
    entity: Entity,
}

impl<'a> EntityMut<'a> {
    pub(super) fn new(scope: &'a Scope<'a>, entity: Entity) -> Self {
        Self { scope, entity }
    }

    #[track_caller]
    pub(crate) fn spawn(scope: &'a Scope<'a>, entity: Entity, components: impl Bundle) -> Self {
        scope.world.create(entity);
        Self { scope, entity }.insert(components)
    }

    /// The entity.
    pub fn id(self) -> Entity {
        self.entity
    }

    /// Adds components, or replaces them.
    #[track_caller]
    pub fn insert(self, components: impl Bundle) -> Self {
        let Self { scope, entity } = self;
        if scope.world.contains(entity) {
            let foreign = if scope.guess().is_some() { Home::Server } else { Home::Client };
            components.insert(scope.world, entity, &|home| home != foreign);
        } else if scope.exists(entity) || scope.is_editing() {
            components.insert(scope.world, entity, &|home| home == Home::Client);
            scope.host(entity);
        }
        self
    }

    /// Removes the components `B`.
    #[track_caller]
    pub fn remove<B: Bundle>(self) -> Self {
        B::components(self.scope.world, &mut |id| self.scope.world.columns[id].remove(self.entity));
        self
    }

    fn set<T: State>(self, value: Option<T>) -> Self {
        match value {
            Some(value) => self.insert(value),
            None => self.remove::<T>(),
        }
    }

    /// Gives the entity to a player, whose client then predicts it.
    pub fn owned_by(self, player: PlayerId) -> Self {
        self.insert(Owner { player, controls: false }).pass_down()
    }

    /// Like [`Self::owned_by`], and [`Sim::each_controlled`](crate::Sim::each_controlled) gives the
    /// entity that player's input.
    pub fn controlled_by(self, player: PlayerId) -> Self {
        self.insert(Owner { player, controls: true }).pass_down()
    }

    /// Gives the entity back to the server.
    pub fn disown(self) -> Self {
        self.remove::<Owner>().pass_down()
    }

    /// Sets which clients predict the entity. If a player controls it, the others who predict it are
    /// sent that player's held input.
    pub fn predicted_by(self, predictors: Predictors) -> Self {
        self.set_predictors(predictors).pass_down()
    }

    fn set_predictors(self, predictors: Predictors) -> Self {
        if self.scope.world.predictors(self.entity) == predictors {
            return self;
        }
        self.set((predictors != Predictors::Owner).then(|| Leave { predictors, input: Vec::new() }))
    }

    /// On the server, lets a player have the entity's fields with `to = group(n)`, or no longer.
    ///
    /// # Panics
    ///
    /// If `group` is above 7.
    #[track_caller]
    pub fn set_group(self, group: u8, player: PlayerId, member: bool) -> Self {
        assert!(group < GROUPS, "there is no group {group}: they are numbered from 0 to 7");
        self.except(|Exceptions { groups, .. }| {
            let others = groups.remove(&player).unwrap_or(0) & !(1 << group);
            groups.extend(
                Some(others | u8::from(member) << group)
                    .filter(|&all| all != 0)
                    .map(|all| (player, all)),
            );
        })
    }

    /// Records a client's wish to predict the entity or not.
    pub(crate) fn wish(self, player: PlayerId, predict: bool) -> Self {
        let owns =
            self.scope.world.get(self.entity).is_some_and(|owner: Owner| owner.player == player);
        match self.scope.world.predictors(self.entity) {
            Predictors::Nobody => self,
            Predictors::Owner if !owns => self,
            _ => {
                self.except(|exceptions| _ = exceptions.wishes.insert(player, predict)).pass_down()
            }
        }
    }

    pub(crate) fn except(self, change: impl FnOnce(&mut Exceptions)) -> Self {
        self.tell_publisher(change)
    }

    /// Changes one of the server's own components that decide what rows the entity has.
    pub(super) fn tell_publisher<T: State + PartialEq>(self, change: impl FnOnce(&mut T)) -> Self {
        let Self { scope, entity } = self;
        if scope.guess().is_some() || !scope.world.contains(entity) {
            return self;
        }
        let old = scope.world.get::<T>(entity).unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        if new == old {
            return self;
        }
        scope.journal.entities.borrow_mut().push(entity);
        self.set(Some(new).filter(|new| *new != T::default()))
    }

    /// Takes the owner and predictors of `source`, which may have been despawned in this tick.
    pub(super) fn inherit(self, source: Entity) -> Self {
        let scope = match self.scope.exists(source) {
            true => *self.scope,
            false => Scope { world: self.scope.previous, ..*self.scope },
        };
        let wishes = scope.world.get::<Exceptions>(source).unwrap_or_default().wishes;
        self.set(scope.get(source).map(|owner| Owner { controls: false, ..owner }))
            .set_predictors(scope.get::<Leave>(source).unwrap_or_default().predictors)
            .except(|exceptions| exceptions.wishes = wishes)
    }

    fn is_controlled(self) -> bool {
        self.scope.world.get(self.entity).is_some_and(|owner: Owner| owner.controls)
    }

    fn pass_down(self) -> Self {
        let world = self.scope.world;
        let mut waiting = world.children(self.entity);
        while let Some(entity) = waiting.pop() {
            let child = Self { entity, ..self };
            // A client's partial knowledge can hold a cycle.
            if entity != self.entity && !child.is_controlled() {
                child.inherit(world.parent(entity).unwrap_or_default());
                waiting.extend(world.children(entity));
            }
        }
        self
    }

    /// Makes the entity the last child of `parent`. It takes the parent's owner and predictors,
    /// unless a player controls it, and is despawned with the parent.
    ///
    /// Does nothing if `parent` does not exist, or is this entity or one of its descendants. In
    /// [`Client::edit`](crate::Client::edit), a client-only child lasts while its parent is shown.
    pub fn child_of(self, parent: Entity) -> Self {
        let last = match self.scope.guess() {
            None => self.scope.world.last_order(parent),
            Some(_) => self.siblings(parent).last().map(|(order, _)| *order),
        };
        self.attach(Parent { entity: parent, order: last.map_or(1, |last| last.saturating_add(1)) })
    }

    /// Like [`Self::child_of`], at this index among the children. It also reorders a child.
    pub fn child_at(self, parent: Entity, index: usize) -> Self {
        let mut later =
            self.siblings(parent).into_iter().filter(|(_, id)| *id != self.entity).skip(index);
        let Some((mut order, first)) = later.next() else { return self.child_of(parent) };
        if self.can_hang_from(parent) {
            // A client-only child sorts after the server's of the same order, and moves none of them.
            self.attach(Parent {
                entity: parent,
                order: order.saturating_sub(self.entity.is_client_only().into()),
            });
            let moved = [first].into_iter().chain(later.map(|(_, sibling)| sibling));
            for sibling in
                moved.filter(|id| self.scope.world.contains(*id) && !self.entity.is_client_only())
            {
                order = order.saturating_add(1);
                self.scope.world.set_parent(sibling, Some(Parent { entity: parent, order }));
            }
        }
        self
    }

    /// The children whose order this entity's has to fit. The server's own know nothing of
    /// client-only ones.
    fn siblings(self, parent: Entity) -> Vec<(u32, Entity)> {
        let mut links = self.scope.links(parent);
        links.retain(|(_, sibling)| self.entity.is_client_only() || !sibling.is_client_only());
        links
    }

    fn can_hang_from(self, parent: Entity) -> bool {
        let Self { scope, entity } = self;
        let above = |id: &Entity| scope.get(*id).map(|parent: Parent| parent.entity);
        let mut seen = std::collections::BTreeSet::from([entity]);
        scope.world.contains(entity)
            && (scope.exists(parent) || scope.is_editing() && entity.is_client_only())
            && std::iter::successors(Some(parent), above).all(|ancestor| seen.insert(ancestor))
    }

    fn attach(self, parent: Parent) -> Self {
        if !self.can_hang_from(parent.entity) {
            return self;
        }
        self.scope.world.set_parent(self.entity, Some(parent));
        self.scope.host(parent.entity);
        if self.is_controlled() { self } else { self.inherit(parent.entity).pass_down() }
    }

    /// Takes the entity from its parent. It keeps its owner until [`Self::disown`].
    pub fn detach(self) -> Self {
        self.scope.world.set_parent(self.entity, None);
        self
    }

    /// Says that the entity jumps in this tick. Every view cuts to the new values instead of
    /// sliding there.
    pub fn teleport(self) -> Self {
        let Teleports(count) = self.scope.world.get(self.entity).unwrap_or_default();
        self.insert(Teleports(count.wrapping_add(1)))
    }
}
