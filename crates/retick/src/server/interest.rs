//! Which clients see each entity that is not visible to all.
//!
//! There are far fewer viewers than entities, and viewers move less in all. So the spatial index
//! holds the viewers, is rebuilt in every round, and each entity looks itself up in it in turn.

use crate::field::{ROWS, RowMask, rows_of};
use crate::time::Tick;
use crate::world::builtin::{DELIVERY, VIEWPOINT};
use crate::world::{
    Column, Cursor, Delivery, Entity, Focus, Map, PlayerId, Point, Screen, Viewpoint, World,
};
use smallvec::SmallVec;

/// Each entity's distances are measured once in this many ticks.
const SWEEP_TICKS: u64 = 4;
/// How much further out than it came in an entity leaves.
const HYSTERESIS: f32 = 1.1;

/// A client that is near an entity.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Watcher {
    pub player: PlayerId,
    pub attentive: bool,
}

/// Ascends by player.
type Watchers = SmallVec<[Watcher; 4]>;

/// The clients that see an entity.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Sight {
    /// `None` is all of them.
    pub only: Option<Watchers>,
    pub except: SmallVec<[PlayerId; 2]>,
}

impl Sight {
    pub fn nobody() -> Self {
        Self { only: Some(Watchers::new()), ..Self::default() }
    }

    pub fn includes(&self, player: PlayerId) -> bool {
        !self.except.contains(&player)
            && self.only.as_ref().is_none_or(|only| only.iter().any(|it| it.player == player))
    }
}

#[derive(Clone, Copy)]
struct Eye {
    player: PlayerId,
    at: Point,
    /// Both squared.
    sight: f32,
    attention: f32,
}

#[derive(Default)]
pub(super) struct Interest {
    rooms: Map<u32, Watchers>,
    pub changed_rooms: Vec<u32>,
    /// The eyes that reach into each cell, ascending by player.
    grid: Map<[i32; 3], Vec<Eye>>,
    cells_per_unit: f32,
    watchers: Column<Watchers>,
}

impl Interest {
    /// Adds to `changed` the entities that other clients see than before. `players` ascend.
    pub fn update(
        &mut self,
        world: &World,
        players: &[PlayerId],
        (last, tick): (Tick, Tick),
        changed: &mut Vec<Entity>,
    ) {
        let deliveries = world.columns[DELIVERY].column::<Delivery>();
        let is_watched = world.columns[VIEWPOINT].ids().len() > 0
            || !(self.rooms.is_empty() && self.grid.is_empty());
        let rooms = if is_watched { self.look(world, players) } else { Vec::new() };
        let mut due = Vec::new();
        for (ids, deliveries) in deliveries.chunks() {
            let entities = ids.iter().zip(deliveries);
            if !rooms.is_empty() {
                changed.extend(
                    entities
                        .clone()
                        .filter(|(_, it)| it.room.is_some_and(|room| rooms.contains(&room)))
                        .map(|it| it.0),
                );
            }
            // An entity's turn depends on its id alone, so no other entity can give itself away by it.
            let is_due = |entity: Entity| {
                (tick.0.wrapping_add(entity.to_bits() >> 6)) % SWEEP_TICKS < tick.since(last)
            };
            due.extend(entities.filter(|(id, it)| is_due(**id) && it.nearby).map(|it| *it.0));
        }
        self.measure(world, &due, changed);
        self.changed_rooms = rooms;
    }

    /// Takes up the viewpoints, and returns the rooms whose members have changed.
    fn look(&mut self, world: &World, players: &[PlayerId]) -> Vec<u32> {
        let of = |&player: &PlayerId| Some((player, world.get::<Viewpoint>(Entity::seat(player))?));
        let viewpoints: Vec<_> = players.iter().filter_map(of).collect();
        let reach = |viewpoint: &Viewpoint| viewpoint.sight * HYSTERESIS;
        // No eye spans more than two cells along an axis. With an endless sight there is one cell.
        self.cells_per_unit = 0.5 / viewpoints.iter().map(|(_, it)| reach(it)).fold(1e-3, f32::max);
        let mut cells = std::mem::take(&mut self.grid);
        cells.retain(|_, eyes| !std::mem::take(eyes).is_empty());
        let mut rooms = Map::<u32, Watchers>::default();
        for (player, viewpoint) in &viewpoints {
            let member = Watcher { player: *player, attentive: false };
            viewpoint.rooms.iter().for_each(|&room| rooms.entry(room).or_default().push(member));
            let at = match viewpoint.focus {
                Focus::None => None,
                Focus::Entity(entity) => world.position(entity),
                Focus::Point(point) => Some(point),
            };
            let Some(at) = at.filter(|_| viewpoint.sight > 0.0) else { continue };
            let eye = Eye {
                player: *player,
                at,
                sight: viewpoint.sight.powi(2),
                attention: viewpoint.attention.max(0.0).powi(2),
            };
            let [low, high] =
                [-1.0, 1.0].map(|side| self.cell(at.map(|along| along + side * reach(viewpoint))));
            // At the ends of the range of floats, the sum above can overflow.
            let high: [_; 3] =
                std::array::from_fn(|axis| high[axis].min(low[axis].saturating_add(2)));
            for (x, y) in (low[0]..=high[0]).flat_map(|x| (low[1]..=high[1]).map(move |y| (x, y))) {
                (low[2]..=high[2]).for_each(|z| cells.entry([x, y, z]).or_default().push(eye));
            }
        }
        self.grid = cells;
        let old = std::mem::replace(&mut self.rooms, rooms);
        old.keys()
            .chain(self.rooms.keys())
            .filter(|room| old.get(room) != self.rooms.get(room))
            .copied()
            .collect()
    }

    /// NaN, which an endless sight makes, is cell zero.
    #[inline]
    fn cell(&self, point: Point) -> [i32; 3] {
        point
            .map(|along| along * self.cells_per_unit)
            .map(|cells| (cells as i32).saturating_sub(i32::from(cells < 0.0)))
    }

    /// Works out who is near each of `entities`, which ascend and are visible nearby.
    pub fn measure(&mut self, world: &World, entities: &[Entity], changed: &mut Vec<Entity>) {
        let (mut at, mut new) = (Cursor::default(), Watchers::new());
        for entities in entities.chunks(ROWS) {
            let mut positions = [None; ROWS];
            world.positions(entities, &mut positions);
            for (&entity, position) in entities.iter().zip(positions) {
                let old = self.watchers.seek(&mut at, entity);
                self.watchers_of(position, old.map_or(&[], |old| old), &mut new);
                if old != Some(&new) {
                    self.watchers.insert(entity, new.clone());
                    changed.push(entity);
                }
            }
        }
    }

    #[inline]
    fn watchers_of(&self, position: Option<Point>, old: &[Watcher], out: &mut Watchers) {
        out.clear();
        let Some((at, eyes)) = position.and_then(|at| Some((at, self.grid.get(&self.cell(at))?)))
        else {
            return;
        };
        let distance =
            |eye: &Eye| (0..3).map(|axis| (at[axis] - eye.at[axis]).powi(2)).sum::<f32>();
        // Which eyes are in reach is too random for a branch on each.
        let in_reach = eyes.chunks(ROWS).flat_map(|eyes| {
            let reaches = |eye: &Eye| distance(eye) <= eye.sight * HYSTERESIS.powi(2);
            let near = eyes.iter().rfold(0, |near, eye| near << 1 | RowMask::from(reaches(eye)));
            rows_of(near).map(|at| &eyes[at])
        });
        for eye in in_reach {
            let distance = distance(eye);
            let was = old.iter().find(|watcher| watcher.player == eye.player);
            let stretch =
                if was.is_some_and(|was| was.attentive) { HYSTERESIS.powi(2) } else { 1.0 };
            if distance <= eye.sight || was.is_some() {
                out.push(Watcher {
                    player: eye.player,
                    attentive: distance < eye.attention * stretch,
                });
            }
        }
    }

    pub fn forget(&mut self, entity: Entity) {
        self.watchers.remove(entity);
    }

    /// Who gets through a screen.
    pub fn sight(&self, screen: &Screen) -> Sight {
        if screen.is_closed {
            return Sight::nobody();
        }
        let near = screen.near.iter().map(|&(entity, position)| {
            self.watchers.get(entity).cloned().unwrap_or_else(|| {
                let mut watchers = Watchers::new();
                self.watchers_of(position, &[], &mut watchers);
                watchers
            })
        });
        let rooms =
            screen.rooms.iter().map(|room| self.rooms.get(room).cloned().unwrap_or_default());
        let mut only = near.chain(rooms).reduce(|mut all, others| {
            all.retain(|watcher| others.iter().any(|other| other.player == watcher.player));
            all
        });
        if let (Some(only), Some(player)) = (&mut only, screen.owner) {
            only.dedup();
            if let Err(at) = only.binary_search_by_key(&player, |watcher| watcher.player) {
                only.insert(at, Watcher { player, attentive: false });
            }
        }
        Sight { only, except: screen.hidden_from.clone() }
    }
}
