//! Reuses the presentation's objects from one instance of a prefab to the next.

use crate::world::{Entity, Map, PrefabNode, View};

/// Holds an engine object for each entity of a prefab, and keeps it for the next instance when that
/// entity leaves. Each piece and child of each prefab has its own spares.
///
/// Ids, owners, observers and synced values are never stored in the object, so it cannot carry one
/// into its next life. `reset` is for what the game itself has put there.
///
/// ```
/// # use retick::*;
/// # #[derive(Default)] struct Sprite { label: String, visible: bool }
/// # fn frame(view: &View, events: &[Event]) {
/// let mut pool = Pool::new(|sprite: &mut Sprite| (sprite.label, sprite.visible) = ("".into(), false));
/// for event in events {
///     match *event {
///         Event::Appeared(entity, _) => {
///             pool.acquire(view, entity, Sprite::default).map(|sprite| sprite.visible = true);
///         }
///         Event::Left(entity, _) => pool.release(entity),
///         _ => {}
///     }
/// }
/// # }
/// ```
pub struct Pool<T> {
    used: Map<Entity, (PrefabNode, T)>,
    spare: Map<PrefabNode, Vec<T>>,
    reset: Box<dyn FnMut(&mut T) + Send + Sync>,
}

impl<T> Pool<T> {
    /// An empty pool. `reset` runs on each object that is released.
    pub fn new(reset: impl FnMut(&mut T) + Send + Sync + 'static) -> Self {
        Self { used: Map::default(), spare: Map::default(), reset: Box::new(reset) }
    }

    /// The entity's object: the one that it has, or a spare, or else a new one from `create`. `None`
    /// if the view has no such entity, or it is not from a prefab.
    pub fn acquire(
        &mut self,
        view: &View,
        entity: Entity,
        create: impl FnOnce() -> T,
    ) -> Option<&mut T> {
        let node = view.prefab_node(entity)?;
        let spare = || (node, self.spare.get_mut(&node).and_then(Vec::pop).unwrap_or_else(create));
        Some(&mut self.used.entry(entity).or_insert_with(spare).1)
    }

    /// Resets the entity's object, if it has one, and keeps it as a spare.
    pub fn release(&mut self, entity: Entity) {
        if let Some((node, mut object)) = self.used.remove(&entity) {
            (self.reset)(&mut object);
            self.spare.entry(node).or_default().push(object);
        }
    }

    /// The entity's object.
    pub fn get_mut(&mut self, entity: Entity) -> Option<&mut T> {
        self.used.get_mut(&entity).map(|(_, object)| object)
    }
}
