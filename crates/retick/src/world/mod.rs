//! The state of a game at one tick, what `tick` sees of it, and what a frame shows of it.

mod borrowed;
pub(crate) mod builtin;
mod bundle;
mod cause;
mod codec;
mod column;
mod contrast;
mod effect;
mod entity;
mod entity_mut;
mod erased;
mod game;
mod gather;
mod ids;
mod inputs;
mod prefab;
mod random;
mod rewind;
mod schema;
mod scope;
mod shared;
mod shown;
mod sim;
mod tree;
mod view;
mod visibility;

pub(crate) use borrowed::Borrowed;
pub use builtin::{Owner, Predictors};
pub use bundle::Bundle;
pub use cause::{Cause, Caused};
pub(crate) use codec::{Codec, Erased, Veil};
pub(crate) use column::Column;
pub(crate) use contrast::Contrast;
pub use effect::{Changed, EffectId, Emitted};
pub use entity::{Arrival, Departure, Entity, Identity, PlayerId};
pub use entity_mut::EntityMut;
pub(crate) use erased::{AnyColumn, Change, Writes};
pub use game::{Game, Level};
pub(crate) use gather::Gatherer;
pub(crate) use ids::{Cursor, Ids};
pub(crate) use inputs::{InputLog, SEEN_STEPS, Stamped, share_inputs};
pub(crate) use prefab::{Blueprint, PrefabNode};
pub use prefab::{Prefab, Template};
pub(crate) use random::Key;
pub use random::Random;
pub(crate) use rewind::Past;
pub use schema::Schema;
pub(crate) use schema::{ComponentId, Fields};
pub(crate) use scope::{Guess, Journal, Remote, Role, Scope, Terms};
pub(crate) use shown::{Slot, Span, Towards, Truth};
pub use sim::{Phase, Sim};
pub(crate) use view::Source;
pub use view::View;
pub(crate) use visibility::{Delivery, Point, Screen};
pub use visibility::{Focus, Priority, Viewpoint};

use crate::field::{FieldMask, State};
use shared::Shared;
use std::sync::Arc;

/// Keys are ids that the server hands out or hashes, so a fixed seed is safe, and it keeps runs
/// repeatable.
pub(crate) type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// Every entity and its components at one tick.
///
/// A clone shares its data with the original, so it is cheap.
///
/// ```
/// # use retick::*;
/// # #[derive(State, Clone, Default)] struct Body { position: [f32; 2] }
/// # fn watch(server: &Server<impl Game>) {
/// let saved = server.world().clone();
/// let east = saved.iter::<Body>().filter(|(_, body)| body.position[0] > 0.0).count();
/// # }
/// ```
pub struct World {
    pub(crate) schema: Arc<Schema>,
    /// By [`ComponentId`].
    pub(crate) columns: Vec<Box<dyn AnyColumn>>,
    tree: tree::Index,
}

impl World {
    pub(crate) fn new(schema: &Arc<Schema>) -> Self {
        let columns = schema.components.iter().map(|component| (component.new_column)()).collect();
        Self { schema: schema.clone(), columns, tree: tree::Index::default() }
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

    /// A world of the same game with nothing in it.
    #[must_use]
    pub fn emptied(&self) -> Self {
        Self::new(&self.schema)
    }

    /// For mirroring into an engine: the entities that only one of the two worlds has, in id order.
    /// `earlier` is a clone of this world, or an [emptied](Self::emptied) one.
    pub fn spawned_or_despawned_since(&self, earlier: &Self) -> Vec<Entity> {
        let (mut entities, [now, then]) =
            (Vec::new(), [self, earlier].map(|it| it.columns[builtin::ALIVE].ids()));
        now.differences(&then, &mut entities);
        entities.retain(|entity| !entity.is_seat());
        entities
    }

    /// Visits each entity whose `T` has been inserted, written or removed since then, with what it
    /// has now. It may visit some more. Its cost follows what has changed.
    #[track_caller]
    pub fn each_written_since<T: State>(
        &self,
        earlier: &Self,
        mut visit: impl FnMut(Entity, Option<&T>),
    ) {
        let (mut added_or_removed, [now, then]) =
            (Vec::new(), [self, earlier].map(|it| it.typed::<T>().column.borrow()));
        now.ids().differences(then.ids(), &mut added_or_removed);
        added_or_removed.into_iter().for_each(|entity| visit(entity, now.get(entity)));
        now.compare(&then, |entity, _, _, value| visit(entity, Some(value)));
    }

    #[inline]
    #[track_caller]
    pub(crate) fn typed<T: State>(&self) -> &Shared<T> {
        self.columns[self.schema.id::<T>()].typed()
    }

    /// The entities that have teleported since then, in id order.
    pub(crate) fn teleported_since(&self, earlier: &Self) -> Vec<Entity> {
        let [now, before] = [self, earlier].map(|it| &*it.columns[builtin::TELEPORTS]);
        let (mut entities, mut changes) = (Vec::new(), Vec::new());
        now.ids().differences(&before.ids(), &mut entities);
        now.changes(before, &mut changes);
        entities.extend(changes.iter().map(|change| change.entity));
        entities.sort_unstable();
        entities
    }

    /// Rounds the `snap` fields written since the world was last cloned, and reports those that
    /// did not fit.
    pub(crate) fn snap(&mut self, mut fault: impl FnMut(Entity, ComponentId, FieldMask)) {
        for (id, column) in self.columns.iter_mut().enumerate() {
            if self.schema.components[id].snapped != 0 {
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
        self.forget_children();
    }
}
