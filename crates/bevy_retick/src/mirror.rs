//! Copies retick's components onto Bevy's entities.
//!
//! Insertions and removals are queued, so that observers run when every resource is back in place.

use crate::entities::edit;
use crate::{EntityMap, Networked};
use bevy_app::App;
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bevy_ecs::world::CommandQueue;
use retick::{State, View};
use std::any::TypeId;
use std::marker::PhantomData;

/// Bevy's side of a copy.
pub(crate) struct Target<'a> {
    pub world: &'a mut World,
    pub map: &'a mut EntityMap,
    pub queue: &'a mut CommandQueue,
}

pub(crate) trait Mirror: Send + Sync {
    /// On a client: copies all that the view has.
    fn show(&mut self, view: &View, to: &mut Target);

    /// On a server: copies what has changed since either of `earlier`.
    fn follow(&mut self, now: &retick::World, earlier: [&retick::World; 2], to: &mut Target);
}

#[derive(Resource, Default)]
pub(crate) struct Mirrors(Vec<Box<dyn Mirror>>);

/// Runs `copy` with the non-send resource `N`, if there is one, and then applies the queue.
pub(crate) fn run<N: 'static>(
    world: &mut World,
    copy: impl FnOnce(&mut N, &mut [Box<dyn Mirror>], &mut Target),
) {
    let Some(mut net) = world.remove_non_send::<N>() else { return };
    let mut map = std::mem::take(&mut *world.resource_mut::<EntityMap>());
    let mut mirrors = std::mem::take(&mut *world.resource_mut::<Mirrors>());
    let mut queue = CommandQueue::default();
    copy(&mut net, &mut mirrors.0, &mut Target { world, map: &mut map, queue: &mut queue });
    *world.resource_mut() = map;
    *world.resource_mut() = mirrors;
    world.insert_non_send(net);
    queue.apply(world);
}

/// `update` gives the new value for a `C`, unless it is up to date.
pub(crate) fn add<T: State, C: Component<Mutability = Mutable> + Clone + Default>(
    app: &mut App,
    update: impl Fn(&T, &C) -> Option<C> + Copy + Send + Sync + 'static,
) {
    let query = app.world_mut().query_filtered();
    app.world_mut().get_resource_or_init::<Mirrors>().0.push(Box::new(Pair {
        query,
        update,
        order: Vec::new(),
    }));
}

/// Says that an entity's `C` comes from its `T`. Other entities may get theirs from elsewhere.
#[derive(Component)]
struct Mirrored<T: State, C: Component>(PhantomData<(T, C)>);

/// How many keep an entity's `C`: each of its sources, and the game if it had put one there first.
#[derive(Component)]
struct Keepers<C: Component>(usize, PhantomData<C>);

type Copies<T, C> = QueryState<(Entity, &'static mut C), (With<Mirrored<T, C>>, With<Networked>)>;

struct Pair<T: State, C: Component<Mutability = Mutable>, F> {
    query: Copies<T, C>,
    update: F,
    /// The entities as the last frame met them. Most frames meet the same, and so need no hashing.
    order: Vec<(retick::Entity, Entity)>,
}

fn insert<T: State, C: Component + Clone + Default>(
    entity: Entity,
    value: T,
    update: impl Fn(&T, &C) -> Option<C> + Send + 'static,
) -> impl FnOnce(&mut World) + Send + 'static {
    edit(entity, move |mut it| {
        let is_own = it.contains::<C>() && TypeId::of::<T>() != TypeId::of::<C>();
        let others = it.get::<Keepers<C>>().map_or(is_own.into(), |keepers| keepers.0);
        let keepers =
            Keepers::<C>(others + usize::from(!it.contains::<Mirrored<T, C>>()), PhantomData);
        let old = it.get::<C>().cloned().unwrap_or_default();
        it.insert((update(&value, &old).unwrap_or(old), Mirrored::<T, C>(PhantomData), keepers));
    })
}

fn remove<T: State, C: Component>(entity: Entity) -> impl FnOnce(&mut World) + Send + 'static {
    edit(entity, |mut it| {
        let was_source = it.take::<Mirrored<T, C>>().is_some();
        match it.get_mut::<Keepers<C>>().filter(|_| was_source) {
            Some(mut keepers) if keepers.0 > 1 => keepers.0 -= 1,
            Some(_) => _ = it.remove::<(C, Keepers<C>)>(),
            None if TypeId::of::<T>() == TypeId::of::<C>() => _ = it.remove::<C>(),
            None => {}
        }
    })
}

impl<T, C, F> Pair<T, C, F>
where
    T: State,
    C: Component<Mutability = Mutable> + Clone + Default,
    F: Fn(&T, &C) -> Option<C> + Copy + Send + Sync + 'static,
{
    /// Returns a function that copies one value, and says whether the entity had a copy already.
    fn copier<'a>(&'a mut self, to: &'a mut Target) -> impl FnMut(retick::Entity, &T) -> bool {
        let (Self { query, update, order }, Target { world, map, queue }) = (self, to);
        let (mut copies, mut nth) = (query.query_mut(world), 0);
        move |id, value| {
            if nth == order.len() {
                order.push((retick::Entity::NONE, Entity::PLACEHOLDER));
            }
            let (known, entity) = &mut order[nth];
            nth += 1;
            let mut write = |entity| {
                let copy = copies.get_mut(entity).ok().map(|(_, copy)| copy);
                copy.map(|mut copy| update(value, &copy).map(|new| *copy = new)).is_some()
            };
            if *known == id && write(*entity) {
                return true;
            }
            let Some(found) = map.get(id) else { return false };
            (*known, *entity) = (id, found);
            write(found) || {
                queue.push(insert(found, value.clone(), *update));
                false
            }
        }
    }
}

impl<T, C, F> Mirror for Pair<T, C, F>
where
    T: State,
    C: Component<Mutability = Mutable> + Clone + Default,
    F: Fn(&T, &C) -> Option<C> + Copy + Send + Sync + 'static,
{
    fn show(&mut self, view: &View, to: &mut Target) {
        let found = {
            let mut copy = self.copier(to);
            view.iter::<T>().filter(|&(id, value)| copy(id, value)).count()
        };
        let copies = self.query.iter(to.world);
        if found < copies.len() {
            for (entity, _) in copies {
                // One that is leaving keeps its components, for the observers of that.
                let id = to.world.get(entity).map(Networked::id).unwrap_or_default();
                if view.contains(id) && view.get::<T>(id).is_none() {
                    to.queue.push(remove::<T, C>(entity));
                }
            }
        }
    }

    fn follow(
        &mut self,
        now: &retick::World,
        [shown, collected]: [&retick::World; 2],
        to: &mut Target,
    ) {
        let mut removed = Vec::new();
        {
            let mut copy = self.copier(to);
            let mut visit = |id, value: Option<&T>| match value {
                Some(value) => _ = copy(id, value),
                None => removed.push(id),
            };
            now.each_written_since(collected, &mut visit);
            collected.each_written_since::<T>(shown, |id, _| visit(id, now.get(id).as_ref()));
            now.get(retick::Entity::WORLD).inspect(|it| visit(retick::Entity::WORLD, Some(it)));
        }
        for entity in
            removed.into_iter().filter(|&id| now.contains(id)).filter_map(|id| to.map.get(id))
        {
            to.queue.push(remove::<T, C>(entity));
        }
    }
}
