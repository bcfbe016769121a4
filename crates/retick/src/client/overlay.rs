//! Shows what the prediction has written to `always_rollback` fields of interpolated entities.
//!
//! Once the server has had its say the write is dropped, but the view is then still a little before
//! that tick. It shows the server's newest value until it gets there, so the field does not bounce.

use super::display::Scene;
use super::sample;
use crate::field::FieldMask;
use crate::time::Tick;
use crate::wire::Store;
use crate::world::builtin::ALIVE;
use crate::world::{ComponentId, Entity, View, World};
use std::collections::BTreeMap;

struct Patch {
    fields: FieldMask,
    /// Once the write is dropped, the tick at which the view takes over.
    until: Option<Tick>,
    written: bool,
}

pub(super) struct Overlay {
    patches: BTreeMap<(ComponentId, Entity), Patch>,
    values: World,
}

impl Overlay {
    pub fn new(empty: World) -> Self {
        Self { patches: BTreeMap::new(), values: empty }
    }

    pub fn show(&mut self, view: &mut View, scene: &Scene<'_>) {
        let (borrowed, ledger) = (&scene.tip.1.borrowed, &scene.ledgers[Store::Interpolated]);
        for (id, entity, write) in borrowed.writes().into_iter().filter(|(id, ..)| *id != ALIVE) {
            self.values.columns[id].copy_row(entity, &*borrowed.values.columns[id]);
            self.patches
                .insert((id, entity), Patch { fields: write.fields, until: None, written: true });
        }
        self.patches.retain(|&(id, entity), patch| {
            let column = &self.values.columns[id];
            if !std::mem::take(&mut patch.written) {
                let until = *patch.until.get_or_insert(scene.newest);
                if let Some((rows, row)) =
                    ledger.find(entity, until).and_then(|(frame, row)| Some((frame.rows(id)?, row)))
                {
                    column.lay_over(&[entity], 1, rows.starting_at(row), patch.fields, false);
                }
            }
            let over = patch.until.is_some_and(|until| scene.times.shown.tick >= until);
            match (view.is_predicted(entity), over) {
                (true, _) => {}
                (false, true) => sample::show_one(view, ledger, entity, scene.times.shown),
                (false, false) => view.columns[id].show_fields(entity, &**column, patch.fields),
            }
            if over {
                column.remove(entity);
            }
            !over
        });
    }
}
