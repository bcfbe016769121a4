//! What a frame draws.

use super::builtin::Parent;
use super::shown::{AnyShown, Shown};
use super::{Entity, Map, PrefabNode, Schema, World};
use crate::field::State;
use crate::time::Moment;
use std::any::Any;
use std::sync::Arc;

/// The entities as a client should draw them in this frame.
///
/// Predicted entities lie between their last two ticks, with corrections eased in. All others lie
/// between two states from the server, at one common [`time`](Self::time). Nothing in a view feeds
/// back into the simulation.
///
/// ```
/// # use retick::*;
/// # #[derive(State, Clone, Default)] struct Body { position: [f32; 2] }
/// # fn draw(view: &View) {
/// for (entity, body) in view.iter::<Body>() {
///     let player = view.get::<Owner>(entity).map(|owner| owner.player);
///     println!("{entity} of {player:?} is at {:?}", body.position);
/// }
/// # }
/// ```
///
/// # Panics
///
/// Any method panics if it is given a component that [`Game::schema`](crate::Game::schema) does
/// not list.
pub struct View {
    pub(crate) schema: Arc<Schema>,
    /// By component.
    pub(crate) columns: Vec<Box<dyn AnyShown>>,
    pub(crate) entities: Map<Entity, Source>,
    pub(crate) time: Moment,
    pub(crate) predicted_time: Moment,
}

/// Where an entity's displayed values come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Predicted,
    Interpolated {
        block: u32,
        row: u8,
    },
    /// Nowhere, for now: it has left one store, and has not yet arrived in the other.
    Held,
}

impl View {
    pub(crate) fn new(schema: &Arc<Schema>) -> Self {
        Self {
            schema: schema.clone(),
            columns: schema.components.iter().map(|component| (component.new_shown)()).collect(),
            entities: Map::default(),
            time: Moment::default(),
            predicted_time: Moment::default(),
        }
    }

    /// Empties the view, and returns what was in it, in id order.
    pub(crate) fn clear(&mut self) -> Vec<Entity> {
        let mut entities: Vec<_> = self.entities().collect();
        entities.sort_unstable();
        *self = Self {
            time: self.time,
            predicted_time: self.predicted_time,
            ..Self::new(&self.schema)
        };
        entities
    }

    /// An entity's component.
    #[track_caller]
    pub fn get<T: State>(&self, entity: Entity) -> Option<&T> {
        self.typed().get(entity)
    }

    /// All components of a type, in no particular order.
    #[inline]
    #[track_caller]
    pub fn iter<T: State>(&self) -> impl Iterator<Item = (Entity, &T)> {
        self.typed().iter()
    }

    /// All entities, in no particular order.
    pub fn entities(&self) -> impl ExactSizeIterator<Item = Entity> {
        self.entities.keys().copied()
    }

    /// Whether the entity is in the view.
    pub fn contains(&self, entity: Entity) -> bool {
        self.entities.contains_key(&entity)
    }

    /// Whether the entity is in the view and this client predicts it.
    pub fn is_predicted(&self, entity: Entity) -> bool {
        self.entities.get(&entity) == Some(&Source::Predicted)
    }

    /// The entities that this client predicts, in no particular order.
    pub fn predicted(&self) -> impl Iterator<Item = Entity> {
        self.entities.iter().filter(|it| *it.1 == Source::Predicted).map(|(&entity, _)| entity)
    }

    /// The entity's parent, which may itself be missing from the view.
    pub fn parent(&self, entity: Entity) -> Option<Entity> {
        self.get(entity).map(|parent: &Parent| parent.entity)
    }

    /// The entity's children, in order. This looks at every child in the view.
    pub fn children(&self, entity: Entity) -> Vec<Entity> {
        let children = self.iter::<Parent>().filter(|(_, parent)| parent.entity == entity);
        let mut links: Vec<_> = children.map(|(child, parent)| (parent.order, child)).collect();
        links.sort_unstable();
        links.into_iter().map(|(_, child)| child).collect()
    }

    /// The server's time at which interpolated entities are shown. It never goes back.
    pub fn time(&self) -> Moment {
        self.time
    }

    /// The server's time at which predicted entities are shown. It never goes back.
    pub fn predicted_time(&self) -> Moment {
        self.predicted_time
    }

    /// The displayed values of the components that are recorded.
    pub(crate) fn to_world(&self) -> World {
        let world = World::new(&self.schema);
        self.schema.recorded().for_each(|id| self.columns[id].copy_into(&*world.columns[id]));
        world
    }

    pub(crate) fn prefab_node(&self, entity: Entity) -> Option<PrefabNode> {
        self.schema.prefabs.first().and_then(|_| self.get(entity).copied())
    }

    #[track_caller]
    fn typed<T: State>(&self) -> &Shown<T> {
        let column: &dyn Any = &*self.columns[self.schema.id::<T>()];
        column.downcast_ref().expect("a component's id leads to its own column")
    }
}
