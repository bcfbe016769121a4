//! Values that cannot be sent as they are.

use super::ServerEvent;
use crate::field::{FieldMask, rows_of};
use crate::world::{ComponentId, Entity, Schema};

/// Reports each field once, because a bad value tends to stay for every later tick.
pub(super) struct Faults {
    /// By component.
    reported: Vec<FieldMask>,
    new: Vec<(Entity, ComponentId, FieldMask)>,
}

impl Faults {
    pub fn new(schema: &Schema) -> Self {
        Self { reported: vec![0; schema.components.len()], new: Vec::new() }
    }

    #[inline]
    pub fn note(&mut self, entity: Entity, component: ComponentId, fields: FieldMask) {
        if fields != 0 && fields & !self.reported[component] != 0 {
            self.new.push((entity, component, fields & !self.reported[component]));
            self.reported[component] |= fields;
        }
    }

    pub fn report(&mut self, schema: &Schema, events: &mut Vec<ServerEvent>) {
        for (entity, component, faulty) in self.new.drain(..) {
            let fields = &schema.components[component].fields;
            let names = rows_of(faulty).map(|field| (fields.name, fields.list[field].name));
            events.extend(names.map(|(component, field)| ServerEvent::BadValue {
                entity,
                component,
                field,
            }));
        }
    }
}
