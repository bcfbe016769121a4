//! The true world, and the game that advances it.

use super::faults::Faults;
use crate::time::{Tick, TickRate};
use crate::world::builtin::Seat;
use crate::world::{Entity, Game, InputLog, Owner, PlayerId, Role, Sim, World};
use std::cell::Cell;

pub(super) struct Authority<G: Game> {
    pub game: G,
    pub world: World,
    /// The last tick that has run.
    pub tick: Tick,
    pub rate: TickRate,
    pub faults: Faults,
    /// The world as `tick` left it, without the edits since.
    previous: World,
    last_id: Cell<u64>,
    /// Empty between ticks.
    inputs: Vec<(PlayerId, G::Input)>,
}

impl<G: Game> Authority<G> {
    pub fn new(game: G, empty: World, tick: Tick, rate: TickRate) -> Self {
        let mut authority = Self {
            game,
            faults: Faults::new(&empty.schema),
            previous: empty.clone(),
            world: empty,
            tick,
            rate,
            last_id: Cell::new(0),
            inputs: Vec::new(),
        };
        authority.edit(G::start);
        authority
    }

    /// Changes the world as part of the next tick.
    pub fn edit<R>(&mut self, edit: impl FnOnce(&G, &Sim<'_, G>) -> R) -> R {
        let sim = Sim {
            world: &self.world,
            previous: &self.previous,
            inputs: &self.inputs,
            tick: self.tick + 1,
            rate: self.rate,
            role: Role::Server { last_id: &self.last_id },
        };
        let result = edit(&self.game, &sim);
        self.world.snap(|entity, component, fields| self.faults.note(entity, component, fields));
        result
    }

    /// `players` ascend.
    pub fn run_tick<'a>(
        &mut self,
        players: impl Iterator<Item = (PlayerId, &'a mut InputLog<G::Input>)>,
    ) {
        let tick = self.tick + 1;
        for (player, log) in players {
            self.inputs.push((player, log.consume(&self.game, &self.world, player, tick)));
            log.forget_before(tick);
        }
        self.edit(G::tick);
        self.inputs.clear();
        self.previous.clone_from(&self.world);
        self.tick = tick;
    }

    pub fn join(&mut self, player: PlayerId) {
        self.edit(|game, sim| {
            sim.world.spawn(Entity::seat(player));
            sim.entity(Entity::seat(player)).insert(Seat::default()).owned_by(player);
            game.joined(sim, player);
        });
    }

    pub fn leave(&mut self, player: PlayerId) {
        self.edit(|game, sim| {
            sim.despawn(Entity::seat(player));
            game.left(sim, player);
            let owned = sim.iter::<Owner>().filter(|(_, owner)| owner.player == player);
            owned.for_each(|(entity, _)| sim.despawn(entity));
        });
    }
}
