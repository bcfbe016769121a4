//! Values that cannot be sent as they are.

use super::ServerEvent;
use crate::field::{FieldMask, rows_of};
use crate::world::{Entity, Fields};
use std::collections::BTreeSet;

/// Reports each field once, because a bad value tends to stay for every later tick.
#[derive(Default)]
pub(super) struct Faults {
    reported: BTreeSet<(&'static str, &'static str)>,
    pub new: Vec<ServerEvent>,
}

impl Faults {
    #[cold]
    pub fn note(&mut self, entity: Entity, of: &Fields, faulty: FieldMask) {
        for field in rows_of(faulty).map(|field| of.list[field].name) {
            if self.reported.insert((of.name, field)) {
                self.new.push(ServerEvent::BadValue { entity, component: of.name, field });
            }
        }
    }
}
