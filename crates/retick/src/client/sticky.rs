//! The fields with `never_rollback`. Only a first prediction or the server changes one.

use super::receive::Receiver;
use crate::field::{FieldMask, rows_of};
use crate::time::Tick;
use crate::wire::Store;
use crate::world::{Change, ComponentId, Entity, Map, Schema, World};
use std::ops::RangeInclusive;

pub(super) struct Sticky {
    /// The components that have such fields, and which.
    components: Vec<(ComponentId, FieldMask)>,
    /// The client's writes that the server has yet to pass.
    written: Map<(ComponentId, Entity), Vec<(Tick, FieldMask)>>,
    changes: Vec<Change>,
}

impl Sticky {
    pub fn new(schema: &Schema) -> Self {
        let masks = schema.components.iter().map(|component| component.sticky).enumerate();
        Self {
            components: masks.filter(|(_, mask)| *mask != 0).collect(),
            written: Map::default(),
            changes: Vec::new(),
        }
    }

    pub fn note_writes(&mut self, before: &World, now: &World, tick: Tick) {
        for &(id, sticky) in &self.components {
            now.columns[id].changes(&*before.columns[id], &mut self.changes);
            for change in self.changes.drain(..).filter(|change| change.fields & sticky != 0) {
                self.written.entry((id, change.entity)).or_default().push((tick, change.fields));
            }
        }
    }

    pub fn differ(&self, a: &World, b: &World) -> bool {
        self.components.iter().any(|&(id, sticky)| {
            let mut changes = Vec::new();
            a.columns[id].changes(&*b.columns[id], &mut changes);
            changes.iter().any(|change| change.fields & sticky != 0)
        })
    }

    /// Undoes what a restore or a replay has done to them in `world`.
    pub fn keep(&self, world: &World, from: &World) {
        for &(id, sticky) in &self.components {
            world.columns[id].copy_fields(&*from.columns[id], sticky);
        }
    }

    /// Takes the server's values, except where the client has written since, or because of a press
    /// that the server has yet to use.
    pub fn adopt(
        &mut self,
        receiver: &Receiver,
        worlds: [&World; 2],
        predicted: RangeInclusive<Tick>,
        settled: Tick,
    ) {
        for &(id, sticky) in &self.components {
            let blocks = receiver.ledgers[Store::Predicted].blocks.iter();
            for frame in blocks.filter_map(|block| block.frames.at_or_before(*predicted.end())) {
                let Some(rows) = frame.rows(id).filter(|_| frame.through >= *predicted.start())
                else {
                    continue;
                };
                for row in rows_of(frame.members.live) {
                    let writes =
                        self.written.get(&(id, frame.members.ids[row])).into_iter().flatten();
                    let free = writes
                        .filter(|(tick, _)| *tick > frame.through.min(settled))
                        .fold(sticky, |free, (_, it)| free & !it);
                    for world in worlds {
                        world.columns[id].lay_over(&frame.members.ids, 1 << row, rows, free, false);
                    }
                }
            }
        }
        self.written.retain(|_, writes| {
            writes.retain(|(tick, _)| *tick > settled.min(*predicted.start()));
            !writes.is_empty()
        });
    }
}
