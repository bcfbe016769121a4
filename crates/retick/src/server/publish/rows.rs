//! Gives each entity its rows, and tells the clients that lose one.

use super::{Publisher, Record};
use crate::field::{FieldMask, Precision, ROWS};
use crate::server::blocks::Placement;
use crate::server::faults::Faults;
use crate::server::kind::{Kind, Viewers};
use crate::time::Tick;
use crate::wire::Store;
use crate::wire::notice::{Notice, What};
use crate::world::{Change, Departure, Entity, World, Writes};
use smallvec::SmallVec;

/// How many entities a client may get twice, once to predict and once in a shared block.
const MAX_DOUBLES: usize = 16;

impl Publisher {
    /// Moves each row that has come to rest or has stirred to a block of the other precision.
    pub(super) fn repack(&mut self, world: &World, faults: &mut Faults) {
        let mut repacked = std::mem::take(&mut self.repacked);
        for (entity, block) in repacked.drain(..) {
            let Some(at) = self.records.ids().find(entity) else { continue };
            let Some(index) =
                self.records.row(at).placements.iter().position(|it| it.block() == block)
            else {
                continue;
            };
            let mut kind = self.blocks[block].kind.clone();
            kind.precision = if kind.precision == Precision::Exact {
                Precision::Rounded
            } else {
                Precision::Exact
            };
            self.blocks.remove(self.records.row(at).placements[index]);
            self.records.row_mut(at).placements[index] = self.place(world, entity, &kind, faults);
        }
        self.repacked = repacked;
    }

    pub(super) fn restructure(&mut self, world: &World, faults: &mut Faults) {
        let mut entities = std::mem::take(&mut self.restructured);
        entities.sort_unstable();
        entities.dedup();
        // Descendants are screened with their ancestors, and a reference with its target.
        let (roots, mut next) = (entities.len(), 0);
        while let Some(&entity) = entities.get(next) {
            let mut children = world.children(entity);
            children.retain(|child| entities[..roots].binary_search(child).is_err());
            entities.append(&mut children);
            next += 1;
        }
        (0..next).for_each(|at| entities.extend(self.veils.referrers(entities[at])));
        entities.sort_unstable();
        entities.dedup();
        entities.iter().for_each(|&entity| self.rehouse(world, entity, faults));
        self.restructured = std::mem::replace(&mut self.rehoused, entities);
        self.restructured.clear();
    }

    /// Gives the entity the rows that it needs, and keeps those that it has already.
    fn rehouse(&mut self, world: &World, entity: Entity, faults: &mut Faults) {
        let new = || Record { born: self.tick, placements: SmallVec::new() };
        let Record { born, placements: old } =
            self.records.get(entity).cloned().unwrap_or_else(new);
        let (personal, reveiled) = self.veils.update((world, &self.world), &self.interest, entity);
        let doubled = old.iter().any(|at| self.blocks[at.block()].kind.viewers == Viewers::All);
        let may_double = |player| {
            self.predicted
                .get(&player)
                .is_none_or(|&count| count < MAX_DOUBLES + usize::from(doubled))
        };
        let sight = self.interest.sight(&world.screen(entity));
        let mut kinds =
            self.audiences.kinds(world, entity, (&self.players, &sight, personal), may_double);
        let had = old.iter().map(|at| &self.blocks[at.block()].kind);
        let moves = had.clone().any(|kind| kind.precision == Precision::Rounded);
        for kind in kinds.iter_mut().filter(|kind| kind.store == Store::Interpolated) {
            // Rows come to rest one by one, and must not wake each other.
            let rests = || had.clone().any(|old| old == kind);
            if moves && !rests() || old.is_empty() && self.blocks.is_restless(kind) {
                kind.precision = Precision::Rounded;
            }
        }

        let mut placements = SmallVec::new();
        let mut missing: SmallVec<[_; 2]> = kinds.iter().collect();
        for at in old {
            let kind = &self.blocks[at.block()].kind;
            if let Some(kept) = missing.iter().position(|wanted| *wanted == kind) {
                missing.remove(kept);
                placements.push(at);
                if reveiled {
                    self.fill(world, entity, at, faults);
                }
                continue;
            }
            let (store, viewers) = (kind.store, kind.viewers);
            self.post_departures((entity, born, world.contains(entity)), (store, viewers), &kinds);
            self.count_predicted(store, viewers, -1);
            self.blocks.remove(at);
        }
        for kind in missing {
            self.count_predicted(kind.store, kind.viewers, 1);
            placements.push(self.place(world, entity, kind, faults));
        }
        match placements.is_empty() {
            true => self.records.remove(entity),
            false => self.records.insert(entity, Record { born, placements }),
        };
    }

    /// Tells those of `viewers` for whom no new row takes over in `store`.
    fn post_departures(
        &mut self,
        (id, born, alive): (Entity, Tick, bool),
        (store, viewers): (Store, Viewers),
        kinds: &[Kind],
    ) {
        let candidates = match viewers {
            Viewers::Only(player) => {
                self.players.binary_search(&player).map_or(0..0, |at| at..at + 1)
            }
            _ => 0..self.players.len(),
        };
        for at in candidates.filter(|&at| viewers.include(self.players[at])) {
            let mut remaining = kinds.iter().filter(|kind| kind.viewers.include(self.players[at]));
            let departure = if alive { Departure::Hidden } else { Departure::Despawned };
            let departure = remaining.clone().next().is_none().then_some(departure);
            if remaining.all(|kind| kind.store != store) {
                self.mail[at].push((
                    Some(born),
                    Notice { tick: self.tick, id, what: What::Left(store, departure) },
                ));
            }
        }
    }

    fn count_predicted(&mut self, store: Store, viewers: Viewers, change: isize) {
        if let (Store::Predicted, Viewers::Only(player)) = (store, viewers) {
            let count = self.predicted.remove(&player).unwrap_or(0).saturating_add_signed(change);
            self.predicted.extend((count > 0).then_some((player, count)));
        }
    }

    /// Gives the entity a row of this kind, and fills it with what the entity has of that kind.
    fn place(
        &mut self,
        world: &World,
        entity: Entity,
        kind: &Kind,
        faults: &mut Faults,
    ) -> Placement {
        let at = self.blocks.add(&world.schema, kind, entity, self.tick);
        self.fill(world, entity, at, faults);
        if !self.blocks.needs_rounding(at) {
            return at;
        }
        self.blocks.remove(at);
        self.place(world, entity, &Kind { precision: Precision::Rounded, ..kind.clone() }, faults)
    }

    fn fill(&mut self, world: &World, entity: Entity, at: Placement, faults: &mut Faults) {
        let block = self.blocks.write(at.block());
        for part in 0..block.kind.parts.len() {
            let component = block.kind.parts[part].0;
            let from = world.columns[component].ids().find(entity);
            if let Some(from) = from {
                let changes = &[Change { entity, at: from, fields: FieldMask::MAX }];
                let writes = Writes { rows: 1 << at.row(), sources: &[0; ROWS], changes };
                block.fill((world, &self.veils), component, writes, faults);
            }
        }
    }
}
