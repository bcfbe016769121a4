//! Copies retick's components onto Bevy's entities.
//!
//! Insertions and removals are queued, so that observers run when every resource is back in place.

use crate::EntityMap;
use crate::entities::edit;
use bevy_app::App;
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bevy_ecs::world::CommandQueue;
use retick::{State, View};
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

/// Runs `copy` with the non-send resource `N` taken out of the world, and then applies the queue.
pub(crate) fn run<N: 'static>(
    world: &mut World,
    copy: impl FnOnce(Option<&mut N>, &mut [Box<dyn Mirror>], &mut Target),
) {
    let (mut net, mut queue) = (world.remove_non_send::<N>(), CommandQueue::default());
    let mut map = std::mem::take(&mut *world.resource_mut::<EntityMap>());
    let mut mirrors = std::mem::take(&mut *world.resource_mut::<Mirrors>());
    copy(net.as_mut(), &mut mirrors.0, &mut Target { world, map: &mut map, queue: &mut queue });
    *world.resource_mut() = map;
    *world.resource_mut() = mirrors;
    net.into_iter().for_each(|net| world.insert_non_send(net));
    queue.apply(world);
}

/// `update` gives the new value for a `C`, unless it is up to date.
pub(crate) fn add<T: State, C: Component<Mutability = Mutable> + Clone + Default>(
    app: &mut App,
    update: impl Fn(&T, &C) -> Option<C> + Copy + Send + Sync + 'static,
) {
    let query = app.world_mut().query_filtered();
    app.world_mut().get_resource_or_init::<Mirrors>().0.push(Box::new(Pair { query, update }));
}

/// Says that an entity's `C` comes from its `T`. Other entities may get theirs from elsewhere.
#[derive(Component)]
struct Mirrored<T: State, C: Component>(PhantomData<(T, C)>);

type Copies<T, C> = QueryState<(Entity, &'static mut C), With<Mirrored<T, C>>>;

struct Pair<T: State, C: Component<Mutability = Mutable>, F> {
    query: Copies<T, C>,
    update: F,
}

fn insert<T: State, C: Component + Clone + Default>(
    entity: Entity,
    value: T,
    update: impl Fn(&T, &C) -> Option<C> + Send + 'static,
) -> impl FnOnce(&mut World) + Send + 'static {
    edit(entity, move |mut it| {
        let old = it.get::<C>().cloned().unwrap_or_default();
        it.insert((update(&value, &old).unwrap_or(old), Mirrored::<T, C>(PhantomData)));
    })
}

fn remove<T: State, C: Component>(entity: Entity) -> impl FnOnce(&mut World) + Send + 'static {
    edit(entity, |mut it| _ = it.remove::<(C, Mirrored<T, C>)>())
}

impl<T, C, F> Mirror for Pair<T, C, F>
where
    T: State,
    C: Component<Mutability = Mutable> + Clone + Default,
    F: Fn(&T, &C) -> Option<C> + Copy + Send + Sync + 'static,
{
    fn show(&mut self, view: &View, Target { world, map, queue }: &mut Target) {
        let (mut copies, mut found) = (self.query.query_mut(world), 0);
        for (id, value) in view.iter::<T>() {
            let Some(entity) = map.get(id) else { continue };
            if let Ok((_, mut copy)) = copies.get_mut(entity) {
                found += 1;
                (self.update)(value, &copy).into_iter().for_each(|new| *copy = new);
            } else {
                queue.push(insert(entity, value.clone(), self.update));
            }
        }
        if found < copies.iter().len() {
            for (entity, _) in self.query.iter(world) {
                // One that is leaving keeps its components, for the observers of that.
                let id = world.get(entity).map(crate::Networked::id).unwrap_or_default();
                if view.contains(id) && view.get::<T>(id).is_none() {
                    queue.push(remove::<T, C>(entity));
                }
            }
        }
    }

    fn follow(&mut self, now: &retick::World, earlier: [&retick::World; 2], to: &mut Target) {
        let mut copies = self.query.query_mut(to.world);
        let mut written = earlier.map(|earlier| now.written_since::<T>(earlier)).concat();
        written.sort();
        written.dedup();
        for id in written {
            let Some(entity) = to.map.get(id).filter(|_| now.contains(id)) else { continue };
            match (now.get::<T>(id), copies.get_mut(entity)) {
                (Some(value), Ok((_, mut copy))) => {
                    (self.update)(&value, &copy).into_iter().for_each(|new| *copy = new);
                }
                (Some(value), Err(_)) => to.queue.push(insert(entity, value, self.update)),
                (None, _) => to.queue.push(remove::<T, C>(entity)),
            }
        }
    }
}
