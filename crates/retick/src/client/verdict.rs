//! What the server has said of one tick, set against the prediction of that tick.

use super::ledger::{Ledger, Place};
use super::timeline::Prediction;
use crate::field::{FieldMask, Rows};
use crate::time::Tick;
use crate::wire::Store;
use crate::world::builtin::ALIVE;
use crate::world::{ComponentId, Entity, World};
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub(super) struct Verdict<'a> {
    pub ledgers: &'a [Ledger; 2],
    pub tick: Tick,
    /// Whether the server has vouched for the whole predicted set.
    pub whole: bool,
}

impl Verdict<'_> {
    /// Whether the server says that the entity exists.
    pub fn has(self, entity: Entity) -> bool {
        self.ledgers.iter().any(|ledger| ledger.spoken(entity, self.tick).is_some())
    }

    /// Whether the prediction agrees with it, within the tolerances.
    pub fn confirms(self, Prediction { world, borrowed, .. }: &Prediction) -> bool {
        let own = self.ledgers[Store::Predicted].covering(self.tick).all(|frame| {
            let members = &frame.members;
            members.layout.parts.iter().all(|part| {
                let (column, sticky) = (
                    &world.columns[part.component],
                    world.schema.components[part.component].sticky,
                );
                column.matches(&members.ids, members.live, frame.part_rows(part), !sticky)
            })
        });
        let others = || {
            borrowed.writes().into_iter().all(|(id, entity, write)| {
                self.ledgers[Store::Interpolated].spoken(entity, self.tick).is_none_or(
                    |(frame, row)| {
                        let matches = |rows: Rows<'_>| {
                            borrowed.values.columns[id].matches(
                                &[entity],
                                1,
                                rows.starting_at(row),
                                write.fields,
                            )
                        };
                        frame.rows(id).is_some_and(matches)
                    },
                )
            })
        };
        own && self.strays(world).is_empty() && others()
    }

    /// Makes the prediction agree with it. Where the server has not spoken, that stays as it is.
    pub fn lay_over(self, Prediction { world, borrowed, is_pure, .. }: &mut Prediction) {
        *is_pure = false;
        for frame in self.ledgers[Store::Predicted].covering(self.tick) {
            let members = &frame.members;
            let parts =
                members.layout.parts.iter().map(|part| (part.component, frame.part_rows(part)));
            for (component, rows) in parts.chain([(ALIVE, Rows::EMPTY)]) {
                world.columns[component].lay_over(
                    &members.ids,
                    members.live,
                    rows,
                    FieldMask::MAX,
                    true,
                );
            }
        }
        world.forget_children();
        for (entity, component) in self.strays(world) {
            match component {
                ALIVE => world.release(entity),
                _ => world.columns[component].remove(entity),
            }
        }
        world.forget_children();
        for (component, entity, _) in borrowed.writes() {
            if self.has(entity) {
                borrowed.forget(component, entity);
            }
        }
    }

    /// The entities and components that `world` has and the server does not. `world` has all that
    /// the server has, so a column of the right length has no strays.
    fn strays(self, world: &World) -> Vec<(Entity, ComponentId)> {
        let mut counts: SmallVec<[usize; 32]> = SmallVec::from_elem(0, world.columns.len());
        for frame in self.ledgers[Store::Predicted].covering(self.tick) {
            let (parts, live) =
                (frame.members.layout.parts.iter(), frame.members.live.count_ones());
            parts
                .map(|part| part.component)
                .chain([ALIVE])
                .for_each(|id| counts[id] += live as usize);
        }
        let mut strays = Vec::new();
        for id in world.schema.replicated().map(|(id, _)| id).chain([ALIVE]) {
            let ids = world.columns[id].ids();
            // Client-only ids sort last.
            let own = || ids.iter().rev().take_while(|entity| entity.is_client_only()).count();
            if ids.len() != counts[id] && ids.len() - own() != counts[id] {
                let servers = ids.iter().take_while(|entity| !entity.is_client_only());
                strays.extend(
                    servers.filter(|&entity| self.denies(entity, id)).map(|entity| (entity, id)),
                );
            }
        }
        strays
    }

    fn denies(self, entity: Entity, component: ComponentId) -> bool {
        let ledger = &self.ledgers[Store::Predicted];
        match ledger.spoken(entity, self.tick) {
            Some((frame, _)) => {
                component != ALIVE && frame.members.layout.part(component).is_none()
            }
            None => {
                self.whole
                    || matches!(
                        ledger.place(entity, self.tick),
                        Some(Place::Gone(_) | Place::Released)
                    )
            }
        }
    }
}
