//! Turns the world's changes into block frames, once for all clients.
//!
//! An entity has up to two rows: an exact one for the client that predicts it, and a shared one for
//! those that interpolate it. The shared row is exact while the entity rests and rounded while it
//! moves. Since precision belongs to the block, moving entities end up packed together, and the
//! blocks of resting ones cost nothing.

use super::blocks::{BlockId, Blocks, Kind, Placement, Viewers};
use super::faults::Faults;
use crate::field::{Audience, FieldMask, Home, Precision, ROWS, RowMask, rows_of};
use crate::limits::HISTORY;
use crate::time::{Tick, TickRate};
use crate::wire::Store;
use crate::wire::snapshot::Notice;
use crate::world::builtin::{OWNER, SEAT};
use crate::world::{
    Change, Column, ComponentId, Cursor, Departure, Entity, Map, Owner, PlayerId, World,
};
use smallvec::SmallVec;
use std::time::Duration;

/// An entity that has not moved for one to two times this long is at rest.
const REST: Duration = Duration::from_millis(500);

/// A player's first few entities share blocks with everyone's, although their owner then gets them
/// twice. That is cheaper than blocks that leave out one client.
const SHARED_PER_OWNER: usize = 16;

#[derive(Clone)]
struct Record {
    /// When the entity was first published.
    born: Tick,
    placements: [Option<Placement>; 2],
}

/// An entity that some clients may no longer find where they had it.
pub(super) struct Move {
    entity: Entity,
    pub born: Tick,
    alive: bool,
    was: [Option<Viewers>; 2],
    is: [Option<Viewers>; 2],
}

impl Move {
    /// What `player` must be told.
    pub fn notices(&self, player: PlayerId, tick: Tick) -> impl Iterator<Item = Notice> {
        let sees = move |viewers: Option<Viewers>| viewers.is_some_and(|v| v.include(player));
        let left = move |&store: &Store| sees(self.was[store]) && !sees(self.is[store]);
        Store::BOTH.into_iter().filter(left).map(move |store| {
            let departure = if self.alive { Departure::Hidden } else { Departure::Despawned };
            let departure = (!self.is.into_iter().any(sees)).then_some(departure);
            Notice { tick, store, entity: self.entity, departure }
        })
    }
}

/// The fields of one component that each kind of client gets.
struct Masks {
    predictor: FieldMask,
    /// `None` if such a client does not even learn that the component is there.
    other: Option<FieldMask>,
    /// Whether the owner must not get the row that the others get.
    hidden_from_owner: bool,
    /// Those of `other` that have a `step`.
    stepped: FieldMask,
}

/// Changed rows of one component that go to the same block. Neighbours in a column tend to be
/// neighbours in a block, so most runs are long.
#[derive(Default)]
struct Run {
    block: BlockId,
    rows: Vec<(Cursor, usize)>,
    /// The rows in which a shared field with a `step` has changed.
    stirred: RowMask,
}

impl Run {
    fn flush(
        &mut self,
        blocks: &mut Blocks,
        world: &World,
        component: ComponentId,
        faults: &mut Faults,
        repacked: &mut Vec<(Entity, Precision)>,
    ) {
        if self.rows.is_empty() {
            return;
        }
        let (block, stirred) = (blocks.write(self.block), std::mem::take(&mut self.stirred));
        block.fill(world, component, &self.rows, faults);
        block.stirred |= stirred;
        if (block.kind.store, block.kind.precision) == (Store::Interpolated, Precision::Exact) {
            repacked
                .extend(rows_of(stirred).map(|row| (block.members.ids[row], Precision::Rounded)));
        }
        self.rows.clear();
    }
}

pub(super) struct Publisher {
    pub blocks: Blocks,
    /// Those of this round.
    pub moves: Vec<Move>,
    /// The world as the blocks have it.
    pub world: World,
    tick: Tick,
    records: Column<Record>,
    /// By component. `None` for those that are not replicated.
    masks: Vec<Option<Masks>>,
    /// How many entities each player predicts.
    owned: Map<PlayerId, usize>,
    rest_ticks: u64,
    history_ticks: u64,
    changes: Vec<Change>,
    /// By store.
    runs: [Run; 2],
    restructured: Vec<Entity>,
    /// Entities whose shared row changes precision.
    repacked: Vec<(Entity, Precision)>,
}

impl Publisher {
    pub fn new(empty: World, tick: Tick, rate: TickRate, max_rows: Option<usize>) -> Self {
        let masks = empty.schema.components.iter().map(|component| {
            let fields = &component.fields;
            let other = fields.mask(|f| matches!(f.policy.to, Audience::All | Audience::Others));
            let public =
                other != 0 || (fields.list.is_empty() && component.home == Home::Everywhere);
            component.home.is_replicated().then(|| Masks {
                predictor: fields.mask(|field| field.policy.to != Audience::Others),
                other: public.then_some(other),
                hidden_from_owner: fields.mask(|field| field.policy.to == Audience::Others) != 0,
                stepped: other & fields.mask(|field| field.policy.step.is_some()),
            })
        });
        Self {
            blocks: Blocks::new(max_rows.unwrap_or(ROWS)),
            moves: Vec::new(),
            masks: masks.collect(),
            world: empty,
            tick,
            records: Column::default(),
            owned: Map::default(),
            rest_ticks: rate.whole_ticks(REST),
            history_ticks: rate.whole_ticks(HISTORY),
            changes: Vec::new(),
            runs: Default::default(),
            restructured: Vec::new(),
            repacked: Vec::new(),
        }
    }

    /// Begins a round: brings the blocks up to `world`, which is the state at `tick`.
    pub fn publish(&mut self, world: &World, tick: Tick, faults: &mut Faults) {
        let last = std::mem::replace(&mut self.tick, tick);
        for (component, _) in world.schema.replicated() {
            let (new, old) = (&world.columns[component], &self.world.columns[component]);
            new.ids().differences(&old.ids(), &mut self.restructured);
            new.changes(&**old, &mut self.changes);
            self.write_changes(world, component, faults);
        }
        let due = self.blocks.ids().filter(|&id| self.check_is_due(id, last));
        let due: SmallVec<[BlockId; 16]> = due.collect();
        due.iter().for_each(|&id| self.find_resting(id));
        self.rehouse(world, faults);
        self.blocks.freeze(tick);
        for id in due {
            let idle = tick.since(self.blocks.changed[id as usize]);
            if self.blocks[id].members.live == 0 && idle > self.history_ticks {
                self.blocks.close(id, tick);
            }
        }
        self.world.clone_from(world);
    }

    pub fn end_round(&mut self) {
        self.blocks.end_round(self.tick - self.history_ticks);
        self.moves.clear();
    }

    /// The kind of row from which `player` should display the entity.
    pub fn kind_for(&self, entity: Entity, player: PlayerId) -> Option<&Kind> {
        let placements = self.records.get(entity)?.placements.into_iter().flatten();
        placements.map(|at| &self.blocks[at.block].kind).find(|kind| kind.viewers.include(player))
    }

    fn write_changes(&mut self, world: &World, component: ComponentId, faults: &mut Faults) {
        let mut runs = std::mem::take(&mut self.runs);
        let stepped = self.masks[component].as_ref().map_or(0, |masks| masks.stepped);
        let mut cursor = Cursor::default();
        for Change { entity, at, fields } in self.changes.drain(..) {
            if component == OWNER {
                self.restructured.push(entity);
            }
            let Some(record) = self.records.seek(&mut cursor, entity) else { continue };
            cursor.row += 1;
            for (placement, run) in record.placements.iter().zip(&mut runs) {
                let Some(Placement { block, row }) = *placement else { continue };
                if block != run.block {
                    run.flush(&mut self.blocks, world, component, faults, &mut self.repacked);
                    run.block = block;
                }
                run.rows.push((at, row.into()));
                run.stirred |= RowMask::from(fields & stepped != 0) << row;
            }
        }
        for run in &mut runs {
            run.flush(&mut self.blocks, world, component, faults, &mut self.repacked);
        }
        self.runs = runs;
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
        self.repacked
            .extend(rows_of(resting).map(|row| (block.members.ids[row], Precision::Exact)));
    }

    /// Moves the entities that no longer fit their blocks.
    fn rehouse(&mut self, world: &World, faults: &mut Faults) {
        let mut entities = std::mem::take(&mut self.restructured);
        entities.sort_unstable();
        entities.dedup();
        for entity in entities.drain(..) {
            let kinds = self.kinds(world, entity);
            let was = Store::BOTH.map(|store| self.kind(entity, store).map(|kind| kind.viewers));
            let is = Store::BOTH.map(|store| kinds[store].as_ref().map(|kind| kind.viewers));
            if let Some(record) = self.records.get(entity).filter(|_| was != is) {
                let (born, alive) = (record.born, world.contains(entity));
                self.moves.push(Move { entity, born, alive, was, is });
            }
            for (store, kind) in Store::BOTH.into_iter().zip(kinds) {
                self.place(world, entity, store, kind, faults);
            }
            if is == [None; 2] {
                self.records.remove(entity);
            }
        }
        self.restructured = entities;

        let mut repacked = std::mem::take(&mut self.repacked);
        for (entity, precision) in repacked.drain(..) {
            if let Some(kind) = self.kind(entity, Store::Interpolated) {
                let kind = Kind { precision, ..kind.clone() };
                self.place(world, entity, Store::Interpolated, Some(kind), faults);
            }
        }
        self.repacked = repacked;
    }

    fn kind(&self, entity: Entity, store: Store) -> Option<&Kind> {
        Some(&self.blocks[self.records.get(entity)?.placements[store]?.block].kind)
    }

    /// The kind of block that the entity belongs in, for each store.
    fn kinds(&self, world: &World, entity: Entity) -> [Option<Kind>; 2] {
        let masks = self.masks.iter().enumerate().filter_map(|(id, m)| Some((id, m.as_ref()?)));
        let present: SmallVec<[_; 8]> =
            masks.filter(|(id, _)| world.columns[*id].contains(entity)).collect();
        let owner = world.get::<Owner>(entity).map(|owner| owner.player);
        let predicted = owner.map(|owner| Kind {
            store: Store::Predicted,
            viewers: Viewers::Only(owner),
            precision: Precision::Exact,
            parts: present.iter().map(|(id, masks)| (*id, masks.predictor)).collect(),
        });
        let apart = |owner: &PlayerId| {
            self.owned.get(owner).is_some_and(|&count| count >= SHARED_PER_OWNER)
                || present.iter().any(|(_, masks)| masks.hidden_from_owner)
        };
        let shared = self.kind(entity, Store::Interpolated);
        let interpolated = Kind {
            store: Store::Interpolated,
            viewers: owner.filter(apart).map_or(Viewers::All, Viewers::AllBut),
            precision: shared.map_or(Precision::Exact, |kind| kind.precision),
            parts: present.iter().filter_map(|(id, masks)| Some((*id, masks.other?))).collect(),
        };
        let worth_sending = |kind: &Kind| kind.parts.last().is_some_and(|&(id, _)| id >= SEAT);
        [predicted, Some(interpolated)].map(|kind| kind.filter(worth_sending))
    }

    /// Gives the entity a row of this kind in `store`, or none.
    fn place(
        &mut self,
        world: &World,
        entity: Entity,
        store: Store,
        kind: Option<Kind>,
        faults: &mut Faults,
    ) {
        if self.kind(entity, store) == kind.as_ref() {
            return;
        }
        let new = Record { born: self.tick, placements: [None; 2] };
        let mut record = self.records.get(entity).cloned().unwrap_or(new);
        if let Some(old) = record.placements[store].take() {
            if let Viewers::Only(owner) = self.blocks[old.block].kind.viewers
                && let Some(count @ 2..) = self.owned.remove(&owner)
            {
                self.owned.insert(owner, count - 1);
            }
            self.blocks.remove(old);
        }
        if let Some(kind) = kind {
            if let Viewers::Only(owner) = kind.viewers {
                *self.owned.entry(owner).or_default() += 1;
            }
            let at = *record.placements[store].insert(self.blocks.add(
                &world.schema,
                &kind,
                entity,
                self.tick,
            ));
            let block = &mut self.blocks[at.block];
            block.stirred |= 1 << at.row;
            for &(component, _) in &kind.parts {
                let from =
                    world.columns[component].ids().find(entity).map(|from| (from, at.row.into()));
                block.fill(world, component, from.as_slice(), faults);
            }
        }
        self.records.insert(entity, record);
    }
}
