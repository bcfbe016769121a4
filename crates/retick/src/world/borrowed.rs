//! What a client's prediction has done to entities that it does not simulate: writes to their
//! `always_rollback` fields, and despawns. Reads lay these over the confirmed values.

use super::builtin::{ALIVE, Alive};
use super::{Column, ComponentId, Entity, World};
use crate::field::{FieldMask, RecordOps, State};
use crate::time::Tick;
use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub(crate) struct Write {
    /// That of the latest write.
    pub tick: Tick,
    pub fields: FieldMask,
}

#[derive(Clone)]
pub(crate) struct Borrowed {
    /// A row in the column of [`Alive`] stands for a despawn.
    pub values: World,
    writes: RefCell<BTreeMap<(ComponentId, Entity), Write>>,
}

impl Borrowed {
    pub fn new(empty: World) -> Self {
        Self { values: empty, writes: RefCell::default() }
    }

    pub fn assign(&mut self, source: &Self) {
        if !self.writes.get_mut().is_empty() || !source.writes.borrow().is_empty() {
            self.values.clone_from(&source.values);
            self.writes.clone_from(&source.writes);
        }
    }

    pub fn writes(&self) -> Vec<(ComponentId, Entity, Write)> {
        self.writes
            .borrow()
            .iter()
            .map(|(&(component, entity), &write)| (component, entity, write))
            .collect()
    }

    pub fn forget(&self, component: ComponentId, entity: Entity) {
        self.writes.borrow_mut().remove(&(component, entity));
        self.values.columns[component].remove(entity);
    }

    pub fn is_despawned(&self, entity: Entity) -> bool {
        self.writes.borrow().contains_key(&(ALIVE, entity))
    }

    pub(super) fn despawn(&self, entity: Entity, tick: Tick) {
        self.write(ALIVE, entity, Alive, Write { tick, fields: 0 });
    }

    pub(super) fn write<T: State>(
        &self,
        component: ComponentId,
        entity: Entity,
        value: T,
        write: Write,
    ) {
        let mut writes = self.writes.borrow_mut();
        let earlier = writes.get(&(component, entity)).map_or(0, |write| write.fields);
        writes.insert((component, entity), Write { fields: write.fields | earlier, ..write });
        self.values.columns[component].typed().insert(entity, value);
    }

    pub(super) fn apply<T: State>(
        &self,
        component: ComponentId,
        entity: Entity,
        mut value: T,
    ) -> Option<T> {
        if let Some(write) = self.writes.borrow().get(&(component, entity)) {
            value.copy(self.values.columns[component].column::<T>().get(entity)?, write.fields);
        }
        Some(value).filter(|_| !self.is_despawned(entity))
    }

    pub(super) fn apply_all<T: State>(&self, component: ComponentId, column: &mut Column<T>) {
        for &(_, entity) in
            self.writes.borrow().keys().filter(|(id, _)| [ALIVE, component].contains(id))
        {
            let value =
                column.remove(entity).and_then(|value| self.apply(component, entity, value));
            value.map(|value| column.insert(entity, value));
        }
    }
}
