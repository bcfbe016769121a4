//! The state of a game at one tick, what `tick` sees of it, and what a frame shows of it.

pub(crate) mod builtin;
mod bundle;
mod column;
mod entity;
mod erased;
mod game;
mod ids;
mod inputs;
mod schema;
mod shared;
mod shown;
mod sim;
mod view;

pub use builtin::Owner;
pub use bundle::Bundle;
pub(crate) use column::Column;
pub use entity::{Departure, Entity, PlayerId};
pub(crate) use erased::{AnyColumn, Change};
pub use game::Game;
pub(crate) use ids::Cursor;
pub(crate) use inputs::{InputLog, Stamped};
pub(crate) use schema::ComponentId;
pub use schema::Schema;
pub(crate) use shown::{Slot, Span, Truth};
pub use sim::{EntityMut, Phase, Sim};
pub(crate) use sim::{Remote, Role};
pub(crate) use view::Source;
pub use view::View;

use crate::field::{FieldMask, State};
use shared::Shared;
use std::sync::Arc;

/// Keys are ids that the server hands out or hashes, so a fixed seed is safe, and it keeps runs
/// repeatable.
pub(crate) type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// Every entity and its components at one tick.
///
/// A clone shares its data with the original, so it is cheap.
pub struct World {
    pub(crate) schema: Arc<Schema>,
    /// By [`ComponentId`].
    pub(crate) columns: Vec<Box<dyn AnyColumn>>,
}

impl World {
    pub(crate) fn new(schema: &Arc<Schema>) -> Self {
        let columns = schema.components.iter().map(|component| (component.new_column)()).collect();
        Self { schema: schema.clone(), columns }
    }

    /// Whether the entity exists.
    pub fn contains(&self, entity: Entity) -> bool {
        self.columns[builtin::ALIVE].contains(entity)
    }

    /// A copy of an entity's component.
    #[track_caller]
    pub fn get<T: State>(&self, entity: Entity) -> Option<T> {
        self.typed().get(entity)
    }

    /// Copies of all components of a type, in id order.
    #[track_caller]
    pub fn iter<T: State>(&self) -> impl Iterator<Item = (Entity, T)> + use<T> {
        self.typed().column.borrow().clone().into_union(Column::default())
    }

    #[inline]
    #[track_caller]
    pub(crate) fn typed<T: State>(&self) -> &Shared<T> {
        self.columns[self.schema.id::<T>()].typed()
    }

    pub(crate) fn spawn(&self, entity: Entity) {
        self.columns[builtin::ALIVE].typed().insert(entity, builtin::Alive);
    }

    pub(crate) fn despawn(&self, entity: Entity) {
        self.columns.iter().for_each(|column| column.remove(entity));
    }

    /// Rounds the `snap` fields written since the world was last cloned, and reports those that
    /// did not fit.
    pub(crate) fn snap(&mut self, mut fault: impl FnMut(Entity, ComponentId, FieldMask)) {
        for (id, column) in self.columns.iter_mut().enumerate() {
            if self.schema.components[id].fields.list.iter().any(|f| f.policy.snap.is_some()) {
                column.snap(&mut |entity, fields| fault(entity, id, fields));
            }
        }
    }
}

impl Clone for World {
    fn clone(&self) -> Self {
        let mut copy = Self::new(&self.schema);
        copy.clone_from(self);
        copy
    }

    fn clone_from(&mut self, source: &Self) {
        if !Arc::ptr_eq(&self.schema, &source.schema) {
            *self = Self::new(&source.schema);
        }
        for (ours, theirs) in self.columns.iter_mut().zip(&source.columns) {
            ours.assign(&**theirs);
        }
    }
}
