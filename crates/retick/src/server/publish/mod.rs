//! Turns the world's changes into block frames, once for all clients.
//!
//! A row for interpolation is exact while its entity rests and rounded while it moves. Since
//! precision belongs to the block, moving entities end up packed together, and the blocks of
//! resting ones cost nothing.

mod rows;

use super::audience::Audiences;
use super::blocks::{BlockId, Blocks, Placement};
use super::effects;
use super::faults::Faults;
use super::interest::{Interest, Sight};
use super::kind::Viewers;
use super::veils::Veils;
use crate::field::{FieldMask, Precision, ROWS, rows_of};
use crate::limits::HISTORY;
use crate::time::{Tick, TickRate};
use crate::wire::notice::Notice;
use crate::world::builtin::{EXCEPTIONS, LEAVE, OWNER, TELEPORTS};
use crate::world::{
    Change, Column, ComponentId, Cursor, Delivery, Emitted, Entity, Map, Owner, PlayerId, Screen,
    World,
};
use smallvec::SmallVec;
use std::time::Duration;

/// An entity that has not moved for one to two times this long is at rest.
const REST: Duration = Duration::from_millis(500);

#[derive(Clone)]
struct Record {
    /// When the entity was first published.
    born: Tick,
    placements: SmallVec<[Placement; 6]>,
}

/// This round's notices for each client.
#[derive(Clone, Copy)]
pub(super) struct Bulletin<'a> {
    players: &'a [PlayerId],
    mail: &'a [Vec<(Option<Tick>, Notice)>],
}

impl Bulletin<'_> {
    /// A client knows nothing of an entity that was born after `known`, and has no use for effects
    /// unless it is `listening`.
    pub fn of(
        self,
        player: PlayerId,
        known: Option<Tick>,
        listening: bool,
    ) -> impl Iterator<Item = Notice> {
        let mail = self.players.binary_search(&player).map_or(&[][..], |at| &self.mail[at]).iter();
        mail.filter(move |(born, _)| if born.is_some() { *born <= known } else { listening })
            .map(|it| it.1.clone())
    }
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
        self.blocks.find_woken(tick, self.rest_ticks, &mut self.repacked);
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

    pub fn bulletin(&self) -> Bulletin<'_> {
        Bulletin { players: &self.players, mail: &self.mail }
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
        self.blocks.write_queued((world, &self.veils), changes, faults);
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
}
