//! The ways in which two worlds of one game differ.

use super::builtin::{ALIVE, SEAT};
use super::{ComponentId, Entity, World};
use crate::field::{FieldMask, excerpts};

/// One thing that differs.
#[derive(Clone, Copy)]
pub(crate) struct Contrast {
    pub entity: Entity,
    pub component: ComponentId,
    /// Zero if only one of the worlds has the component.
    pub fields: FieldMask,
}

impl World {
    /// What says most comes first: whether an entity exists, then the game's own components, and last
    /// retick's.
    pub(crate) fn contrasts(&self, other: &Self) -> Vec<Contrast> {
        let mut all = Vec::new();
        for component in [ALIVE].into_iter().chain(SEAT + 1..self.columns.len()).chain(1..=SEAT) {
            let (ours, theirs) = (&*self.columns[component], &*other.columns[component]);
            let (mut lone, mut changes) = (Vec::new(), Vec::new());
            ours.ids().differences(&theirs.ids(), &mut lone);
            ours.changes(theirs, &mut changes);
            let changes = changes.into_iter().map(|change| (change.entity, change.fields));
            let both = lone.into_iter().map(|entity| (entity, 0)).chain(changes);
            all.extend(both.map(|(entity, fields)| Contrast { entity, component, fields }));
        }
        all
    }
}

impl Contrast {
    /// As `Body.position` for its first field, as `Body`, or as `existence`.
    pub fn name(self, world: &World) -> String {
        let fields = &world.schema.components[self.component].fields;
        match (self.component, self.fields) {
            (ALIVE, _) => "existence".into(),
            (_, 0) => fields.name.into(),
            _ => format!("{}.{}", fields.name, fields.first_name(self.fields)),
        }
    }

    /// What `world` has there.
    pub fn value(self, world: &World) -> String {
        let first = self.fields & self.fields.wrapping_neg();
        match world.columns[self.component].print(self.entity, first) {
            None => "absent".into(),
            Some(_) if first == 0 => "present".into(),
            Some(text) => text,
        }
    }

    /// What each world has there, cut short.
    pub fn values(self, worlds: [&World; 2]) -> [String; 2] {
        excerpts(worlds.map(|world| self.value(world)))
    }
}
