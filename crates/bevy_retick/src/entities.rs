//! Which Bevy entity stands for which of retick's.

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::{CommandQueue, DeferredWorld};
use bevy_platform::collections::HashMap;

/// Marks a Bevy entity that stands for one of retick's. On an entity that comes from retick, it
/// is inserted after the mirrored components, so an observer of `On<Add, Networked>` sees them all.
#[derive(Component, Debug)]
#[component(immutable, on_remove = forget)]
pub struct Networked(pub(crate) retick::Entity);

impl Networked {
    /// The entity's id in retick, which is the same on every peer.
    pub fn id(&self) -> retick::Entity {
        self.0
    }
}

fn forget(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let Some(&Networked(id)) = world.get(entity) else { return };
    let mut map = world.resource_mut::<EntityMap>();
    if map.get(id) == Some(entity) {
        map.entities.remove(&id);
        map.lost.push(id);
    }
}

/// Finds the Bevy entity for an id of retick's. [`Networked`] leads the other way.
#[derive(Resource, Default)]
pub struct EntityMap {
    pub(crate) entities: HashMap<retick::Entity, Entity>,
    /// Those that the game has despawned in Bevy.
    pub(crate) lost: Vec<retick::Entity>,
    /// Whether it has had all of retick's entities since it was cleared.
    pub(crate) is_filled: bool,
}

impl EntityMap {
    /// The Bevy entity, while there is one.
    pub fn get(&self, id: retick::Entity) -> Option<Entity> {
        self.entities.get(&id).copied()
    }

    /// Gives `id` an empty Bevy entity if it has none. `marks` makes that [`Networked`].
    pub(crate) fn admit(
        &mut self,
        id: retick::Entity,
        world: &mut World,
        marks: &mut CommandQueue,
    ) {
        self.entities.entry(id).or_insert_with(|| {
            let entity = world.spawn_empty().id();
            marks.push(edit(entity, move |mut it| _ = it.insert(Networked(id))));
            entity
        });
    }

    pub(crate) fn dismiss(&mut self, id: retick::Entity, queue: &mut CommandQueue) {
        if let Some(entity) = self.entities.remove(&id) {
            queue.push(edit(entity, |it| it.despawn()));
        }
    }

    /// Despawns them all.
    pub(crate) fn clear(world: &mut World) {
        let old = std::mem::take(&mut *world.resource_mut::<Self>());
        old.entities.into_values().for_each(|entity| edit(entity, |it| it.despawn())(world));
    }
}

/// A command that does nothing if an observer has despawned the entity by then.
pub(crate) fn edit(
    entity: Entity,
    change: impl FnOnce(EntityWorldMut) + Send + 'static,
) -> impl FnOnce(&mut World) + Send + 'static {
    move |world| _ = world.get_entity_mut(entity).map(change)
}
