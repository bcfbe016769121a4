//! What the server has said of one tick, set against the prediction of that tick.

use super::ledger::{Ledger, Place};
use crate::time::Tick;
use crate::wire::Frame;
use crate::world::builtin::ALIVE;
use crate::world::{ComponentId, Entity, World};
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub(super) struct Verdict<'a> {
    pub ledger: &'a Ledger,
    pub tick: Tick,
    /// Whether the server has vouched for the whole predicted set.
    pub whole: bool,
}

impl Verdict<'_> {
    /// Whether `world` agrees with it, within the tolerances.
    pub fn confirms(self, world: &World) -> bool {
        let agrees = self.ledger.covering(self.tick).all(|frame| {
            let members = &frame.members;
            members.layout.parts.iter().all(|part| {
                let column = &world.columns[part.component];
                column.matches(&members.ids, members.live, frame.part_rows(part))
            })
        });
        agrees && self.strays(world).is_empty()
    }

    /// Makes `world` agree with it. Where the server has not spoken, `world` stays as it is.
    pub fn lay_over(self, world: &mut World) {
        for frame in self.ledger.covering(self.tick) {
            let members = &frame.members;
            let nothing = frame.table.rows(0, 0, members.layout.precision);
            let parts = members.layout.parts.iter().map(|p| (p.component, frame.part_rows(p)));
            for (component, rows) in parts.chain([(ALIVE, nothing)]) {
                world.columns[component].lay_over(&members.ids, members.live, rows);
            }
        }
        for (entity, component) in self.strays(world) {
            match component {
                ALIVE => world.despawn(entity),
                _ => world.columns[component].remove(entity),
            }
        }
    }

    /// The entities and components that `world` has and the server does not. `world` has all that
    /// the server has, so a column of the right length has no strays.
    fn strays(self, world: &World) -> Vec<(Entity, ComponentId)> {
        let mut counts: SmallVec<[usize; 32]> = SmallVec::from_elem(0, world.columns.len());
        for frame in self.ledger.covering(self.tick) {
            let parts = frame.members.layout.parts.iter().map(|part| part.component);
            parts
                .chain([ALIVE])
                .for_each(|id| counts[id] += frame.members.live.count_ones() as usize);
        }
        let mut strays = Vec::new();
        for id in world.schema.replicated().map(|(id, _)| id).chain([ALIVE]) {
            let ids = world.columns[id].ids();
            if ids.len() != counts[id] {
                strays.extend(ids.iter().filter(|&e| self.denies(e, id)).map(|e| (e, id)));
            }
        }
        strays
    }

    fn denies(self, entity: Entity, component: ComponentId) -> bool {
        let spoken = |(frame, _): &(&Frame, _)| (frame.tick..=frame.through).contains(&self.tick);
        match self.ledger.find(entity, self.tick).filter(spoken) {
            Some((frame, _)) => {
                component != ALIVE && frame.members.layout.part(component).is_none()
            }
            None => {
                let place = self.ledger.place(entity, self.tick);
                self.whole || matches!(place, Some(Place::Gone(_) | Place::Released))
            }
        }
    }
}
