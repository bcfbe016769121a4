//! Parents and children.
//!
//! The truth is each child's [`Parent`]. An index by parent is built when it is first needed, and
//! is not part of a saved tick.

use super::builtin::{ALIVE, Alive, GUEST, Guest, PARENT, Parent};
use super::{Entity, World};
use crate::field::Home;
use std::cell::{RefCell, RefMut};
use std::collections::BTreeSet;

/// Parent, order and child.
type Link = (Entity, u32, Entity);

#[derive(Default)]
pub(super) struct Index(RefCell<Option<BTreeSet<Link>>>);

impl World {
    /// The entity's parent.
    pub fn parent(&self, entity: Entity) -> Option<Entity> {
        self.columns[PARENT].typed().get(entity).map(|parent: Parent| parent.entity)
    }

    /// The entity's children, in order.
    pub fn children(&self, entity: Entity) -> Vec<Entity> {
        self.links(entity).into_iter().map(|(_, child)| child).collect()
    }

    /// The order and id of each child, ascending.
    pub(crate) fn links(&self, parent: Entity) -> Vec<(u32, Entity)> {
        if self.columns[PARENT].ids().len() == 0 {
            return Vec::new();
        }
        self.index().range(all_links(parent)).map(|&(_, order, child)| (order, child)).collect()
    }

    pub(super) fn last_order(&self, parent: Entity) -> Option<u32> {
        self.index().range(all_links(parent)).next_back().map(|link| link.1)
    }

    fn index(&self) -> RefMut<'_, BTreeSet<Link>> {
        let links =
            || self.iter::<Parent>().map(|(child, it)| (it.entity, it.order, child)).collect();
        RefMut::map(self.tree.0.borrow_mut(), |index| index.get_or_insert_with(links))
    }

    /// Call it after writing to the column of parents in any other way than [`Self::set_parent`].
    pub(crate) fn forget_children(&self) {
        self.tree.0.take();
    }

    pub(super) fn set_parent(&self, child: Entity, parent: Option<Parent>) {
        let parents = self.columns[PARENT].typed::<Parent>();
        if let Some(index) = &mut *self.tree.0.borrow_mut() {
            parents.get(child).map(|old| index.remove(&(old.entity, old.order, child)));
            index.extend(parent.map(|new| (new.entity, new.order, child)));
        }
        match parent {
            Some(parent) => parents.insert(child, parent),
            None => parents.remove(child),
        }
    }

    pub(crate) fn create(&self, entity: Entity) {
        self.columns[ALIVE].typed().insert(entity, Alive);
    }

    /// Removes one entity, and leaves its children.
    pub(crate) fn remove(&self, entity: Entity) {
        self.set_parent(entity, None);
        self.columns.iter().for_each(|column| column.remove(entity));
    }

    /// On a client, stops simulating an entity, and keeps what is the client's own.
    pub(crate) fn release(&self, entity: Entity) {
        self.set_parent(entity, None);
        let mut has_guests = self.links(entity).iter().any(|(_, child)| child.is_client_only());
        for (column, component) in self.columns.iter().zip(&self.schema.components) {
            match component.home {
                Home::Client => has_guests |= column.contains(entity),
                _ => column.remove(entity),
            }
        }
        if has_guests {
            self.columns[GUEST].typed().insert(entity, Guest);
        }
    }

    /// Gives the entity the components that it has in `source`.
    pub(crate) fn revive(&self, entity: Entity, source: &Self) {
        for (ours, theirs) in self.columns.iter().zip(&source.columns) {
            ours.copy_row(entity, &**theirs);
        }
        self.forget_children();
    }
}

fn all_links(parent: Entity) -> std::ops::RangeInclusive<Link> {
    (parent, 0, Entity::NONE)..=(parent, u32::MAX, Entity::from_bits(u64::MAX))
}
