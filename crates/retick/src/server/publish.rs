//! Turns the world's changes into block frames, once for all clients.
//!
//! A row for interpolation is exact while its entity rests and rounded while it moves. Since
//! precision belongs to the block, moving entities end up packed together, and the blocks of
//! resting ones cost nothing.

use super::audience::Audiences;
use super::blocks::{BlockId, Blocks, Kind, Placement, Viewers};
use super::effects;
use super::faults::Faults;
use super::interest::{Interest, Sight};
use super::veils::Veils;
use crate::field::{FieldMask, Precision, ROWS, rows_of};
use crate::limits::HISTORY;
use crate::time::{Tick, TickRate};
use crate::wire::Store;
use crate::wire::notice::{Notice, What};
use crate::world::builtin::{EXCEPTIONS, LEAVE, OWNER, TELEPORTS};
use crate::world::{
    Change, Column, ComponentId, Cursor, Delivery, Departure, Emitted, Entity, Map, Owner,
    PlayerId, Screen, World, Writes,
};
use smallvec::SmallVec;
use std::time::Duration;

/// An entity that has not moved for one to two times this long is at rest.
const REST: Duration = Duration::from_millis(500);

/// How many entities a client may get twice, once to predict and once in a shared block.
const MAX_DOUBLES: usize = 16;

#[derive(Clone)]
struct Record {
    /// When the entity was first published.
    born: Tick,
    placements: SmallVec<[Placement; 6]>,
}

pub(super) struct Publisher {
    pub blocks: Blocks,
    /// The world as the blocks have it.
    pub world: World,
    pub tick: Tick,
    pub rate: TickRate,
    /// The clients that are in the level, ascending.
    players: Vec<PlayerId>,
    /// For each of them, this round's notices. A departure comes with the birth of its entity.
    mail: Vec<Vec<(Option<Tick>, Notice)>>,
    interest: Interest,
    pub veils: Veils,
    records: Column<Record>,
    audiences: Audiences,
    /// How many rows each client has of its own to predict.
    predicted: Map<PlayerId, usize>,
    rest_ticks: u64,
    history_ticks: u64,
    changes: Vec<Change>,
    /// The entities whose rows may no longer be of the right kinds.
    pub restructured: Vec<Entity>,
    /// Those that this round has dealt with, ascending.
    pub rehoused: Vec<Entity>,
    /// The rows that change precision.
    repacked: Vec<(Entity, BlockId)>,
}

impl Publisher {
    pub fn new(empty: World, tick: Tick, rate: TickRate, max_rows: Option<usize>) -> Self {
        Self {
            blocks: Blocks::new(max_rows.unwrap_or(ROWS)),
            audiences: Audiences::new(&empty.schema),
            world: empty,
            tick,
            rate,
            players: Vec::new(),
            mail: Vec::new(),
            interest: Interest::default(),
            veils: Veils::default(),
            records: Column::default(),
            predicted: Map::default(),
            rest_ticks: rate.whole_ticks(REST),
            history_ticks: rate.whole_ticks(HISTORY),
            changes: Vec::new(),
            restructured: Vec::new(),
            rehoused: Vec::new(),
            repacked: Vec::new(),
        }
    }

    /// Notes that a client has entered the level, or has left it.
    pub fn set_present(&mut self, player: PlayerId, present: bool) {
        match (self.players.binary_search(&player), present) {
            (Err(at), true) => self.players.insert(at, player),
            (Ok(at), false) => _ = self.players.remove(at),
            _ => return,
        }
        self.mail.resize_with(self.players.len(), Vec::new);
        // What a lone player owns may have no row for others.
        let was_lone = present && self.players.len() == 2;
        let owned =
            self.world.iter::<Owner>().filter(|(_, owner)| owner.player == player || was_lone);
        self.restructured.extend(owned.map(|(entity, _)| entity));
        self.restructured
            .extend(self.world.columns[EXCEPTIONS].ids().iter().chain(self.veils.all_referrers()));
        let blocks = self.blocks.ids().filter_map(|id| self.blocks.get(id));
        for block in blocks.filter(|block| block.kind.viewers == Viewers::Only(player)) {
            self.restructured.extend(rows_of(block.members.live).map(|row| block.members.ids[row]));
        }
    }

    /// Begins a round: brings the blocks up to `world`, which is the state at `tick`.
    pub fn publish(&mut self, world: &World, tick: Tick, effects: &[Emitted], faults: &mut Faults) {
        let last = std::mem::replace(&mut self.tick, tick);
        for (component, _) in world.schema.replicated() {
            let (new, old) = (&world.columns[component], &self.world.columns[component]);
            new.ids().differences(&old.ids(), &mut self.restructured);
            new.changes(&**old, &mut self.changes);
            self.write_changes(world, component, faults);
        }
        let due: SmallVec<[_; 16]> =
            self.blocks.ids().filter(|&id| self.check_is_due(id, last)).collect();
        due.iter().for_each(|&id| self.find_resting(id));
        self.repack(world, faults);
        let gone = self.update_interest(world, last);
        for effect in effects {
            let post = |at: usize, notice| self.mail[at].push((None, notice));
            effects::address(effect, (world, &self.interest, &self.players), faults, post);
        }
        gone.into_iter().for_each(|entity| self.interest.forget(entity));
        self.restructure(world, faults);
        self.blocks.freeze(tick);
        for id in due {
            let idle = tick.since(self.blocks.changed[id as usize]);
            if self.blocks[id].members.live == 0 && idle > self.history_ticks {
                self.blocks.close(id, tick);
            }
        }
        self.world.clone_from(world);
    }

    /// This round's notices for a client. It knows nothing of an entity that was born after `known`,
    /// and has no use for effects unless it is `listening`.
    pub fn mail(
        &self,
        player: PlayerId,
        known: Option<Tick>,
        listening: bool,
    ) -> impl Iterator<Item = Notice> {
        let mail = self.players.binary_search(&player).into_iter().flat_map(|at| &self.mail[at]);
        mail.filter(move |(born, _)| if born.is_some() { *born <= known } else { listening })
            .map(|it| it.1.clone())
    }

    /// Adds to `restructured` what other clients see than before. Returns those of it that are no
    /// longer visible nearby.
    fn update_interest(&mut self, world: &World, last: Tick) -> Vec<Entity> {
        let mut changed = self.restructured.clone();
        self.interest.update(world, &self.players, (last, self.tick), &mut self.restructured);
        changed.sort_unstable();
        changed.dedup();
        // What has just been spawned or has teleported cannot wait for its turn.
        let is_nearby = |entity: &Entity| world.get(*entity).is_some_and(|it: Delivery| it.nearby);
        let (nearby, others): (Vec<_>, _) = changed.into_iter().partition(is_nearby);
        self.interest.measure(world, &nearby, &mut self.restructured);
        others
    }

    /// Frames and packets from before this tick are given up on.
    pub fn horizon(&self) -> Tick {
        self.tick - self.history_ticks
    }

    pub fn end_round(&mut self) {
        self.blocks.end_round(self.horizon());
        self.mail.iter_mut().for_each(Vec::clear);
    }

    pub fn placements(&self, entity: Entity) -> &[Placement] {
        self.records.get(entity).map_or(&[], |record| &record.placements)
    }

    /// The one of an entity's rows from which `player` should display it.
    pub fn row_for(&self, placements: &[Placement], player: PlayerId) -> Option<Placement> {
        let kind = |at: &Placement| &self.blocks[at.block()].kind;
        let own = placements.iter().copied().filter(|at| kind(at).viewers.include(player));
        own.min_by_key(|at| kind(at).store).filter(|_| self.is_present(player))
    }

    pub fn is_present(&self, player: PlayerId) -> bool {
        self.players.binary_search(&player).is_ok()
    }

    pub fn sight(&self, screen: &Screen) -> Sight {
        self.interest.sight(screen)
    }

    /// The rooms whose members this round has changed.
    pub fn changed_rooms(&self) -> &[u32] {
        &self.interest.changed_rooms
    }

    fn write_changes(&mut self, world: &World, component: ComponentId, faults: &mut Faults) {
        // The first field of `Leave` says who predicts.
        let refers = world.schema.components[component].fields.mask(|field| field.shape.refers)
            | FieldMask::from(component == LEAVE);
        let mut cursor = Cursor::default();
        for (change, &Change { entity, fields, .. }) in (0..).zip(&self.changes) {
            if matches!(component, OWNER | TELEPORTS) || fields & refers != 0 {
                self.restructured.push(entity);
            }
            let record = self.records.seek(&mut cursor, entity);
            cursor.row += 1;
            for at in record.map_or(&[][..], |record| &record.placements) {
                self.blocks.queue(*at, change);
            }
        }
        let changes = (component, &self.changes[..]);
        self.blocks.write_queued((world, &self.veils), changes, faults, &mut self.repacked);
        self.changes.clear();
    }

    /// Each block is checked once in `rest_ticks`, counted from its own opening.
    fn check_is_due(&self, id: BlockId, last: Tick) -> bool {
        self.blocks.get(id).is_some_and(|block| {
            let idle = block.members.live == 0 || block.kind.precision == Precision::Rounded;
            let checks = |tick: Tick| tick.since(block.opened) / self.rest_ticks;
            idle && checks(self.tick) != checks(last)
        })
    }

    fn find_resting(&mut self, id: BlockId) {
        let block = &mut self.blocks[id];
        let resting = block.members.live & !std::mem::take(&mut block.stirred);
        self.repacked.extend(rows_of(resting).map(|row| (block.members.ids[row], id)));
    }

    /// Moves each row that has come to rest or has stirred to a block of the other precision.
    fn repack(&mut self, world: &World, faults: &mut Faults) {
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

    fn restructure(&mut self, world: &World, faults: &mut Faults) {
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
        if old.iter().any(|at| self.blocks[at.block()].kind.precision == Precision::Rounded) {
            let interpolated = kinds.iter_mut().filter(|kind| kind.store == Store::Interpolated);
            interpolated.for_each(|kind| kind.precision = Precision::Rounded);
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
        self.blocks[at.block()].stirred |= 1 << at.row();
        self.fill(world, entity, at, faults);
        at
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
