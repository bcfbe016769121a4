//! The true world, the game that advances it, and what the host does to it.

use super::faults::Faults;
use super::rehearsal::Take;
use crate::config::ServerConfig;
use crate::field::Input;
use crate::time::{Tick, TickRate};
use crate::world::builtin::{EXCEPTIONS, Seat};
use crate::world::{
    Entity, EntityMut, Game, Gatherer, InputLog, Journal, Key, Owner, Past, PlayerId,
};
use crate::world::{Role, Scope, Sim, Terms, World, share_inputs};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

pub(super) type Hook<G> = Box<dyn FnMut(&Sim<'_, G>, &mut Bots<<G as Game>::Input>) + Send>;
pub(super) type Command<G> = Box<dyn FnOnce(&Sim<'_, G>) + Send>;

/// The players that the server's host plays, as [`Server::on_tick`](crate::Server::on_tick) sees
/// them.
pub struct Bots<I>(pub(super) BTreeMap<PlayerId, (Gatherer<I>, InputLog<I>)>);

impl<I: Input> Bots<I> {
    /// The bots, in ascending order.
    pub fn players(&self) -> Vec<PlayerId> {
        self.0.keys().copied().collect()
    }

    /// Gives a bot its input for this tick. What it holds lasts until the next call. Does nothing
    /// for a player who is not a bot.
    pub fn drive(&mut self, bot: PlayerId, input: I) {
        if let Some((gatherer, _)) = self.0.get_mut(&bot) {
            // A bot sees the present, so the latest time is asked for.
            gatherer.add_frame(Duration::ZERO, Duration::ZERO, input, Tick(u64::MAX).into());
        }
    }
}

pub(super) struct Authority<G: Game> {
    pub game: G,
    pub world: World,
    /// The last tick that has run.
    pub tick: Tick,
    pub journal: Journal,
    pub past: Past,
    pub faults: Faults,
    pub bots: Bots<G::Input>,
    pub hook: Option<Hook<G>>,
    pub commands: BTreeMap<Tick, Vec<Command<G>>>,
    /// Only while a test checks determinism.
    pub takes: Option<Vec<Take<G>>>,
    /// The world as `tick` left it, without the edits since.
    previous: World,
    secret: Key,
    secret_draws: Cell<u64>,
    /// Empty between ticks.
    inputs: Vec<(PlayerId, G::Input)>,
}

impl<G: Game> Authority<G> {
    pub fn new(game: G, empty: World, config: &ServerConfig) -> Self {
        // The standard library seeds its hashers from the operating system.
        let unguessable = || Key(RandomState::new().hash_one(0), RandomState::new().hash_one(1));
        let secret =
            config.seed.map_or_else(unguessable, |seed| Key(seed as u64, (seed >> 64) as u64));
        let rate = TickRate(config.tick_rate);
        let terms = Terms {
            key: secret.derive(0),
            max_rewind_ticks: rate.whole_ticks(config.max_rewind) as u32,
        };
        let mut authority = Self {
            game,
            faults: Faults::default(),
            previous: empty.clone(),
            world: empty,
            tick: config.start_tick,
            journal: Journal::new(terms, rate),
            past: Past::default(),
            bots: Bots(BTreeMap::new()),
            hook: None,
            commands: BTreeMap::new(),
            takes: None,
            secret: secret.derive(1),
            secret_draws: Cell::new(0),
            inputs: Vec::new(),
        };
        authority.start();
        authority
    }

    fn start(&mut self) {
        self.edit(|game, sim| {
            sim.scope.world.create(Entity::WORLD);
            game.start(sim);
        });
        self.bots.players().into_iter().for_each(|bot| self.add_bot(bot));
    }

    /// Starts afresh with another game. Ticks and the server's ids count on.
    pub fn change_level(&mut self, game: G) {
        let empty = World::new(&self.world.schema);
        (self.game, self.previous, self.world, self.past) =
            (game, empty.clone(), empty, Past::default());
        // Another key gives each cause other ids.
        self.journal.terms.key = self.journal.terms.key.derive(0);
        self.journal.effects.get_mut().clear();
        self.journal.has_secrets.set(false);
        self.commands.clear();
        self.takes = None;
        self.start();
    }

    /// Changes the world as part of the next tick.
    pub fn edit<R>(&mut self, edit: impl FnOnce(&G, &Sim<'_, G>) -> R) -> R {
        let role =
            Role::Server { past: &self.past, secret: self.secret, draws: &self.secret_draws };
        let scope = Scope {
            world: &self.world,
            previous: &self.previous,
            tick: self.tick + 1,
            journal: &self.journal,
            role,
        };
        let result = edit(&self.game, &Sim { scope, inputs: &self.inputs });
        let schema = self.world.schema.clone();
        self.world.snap(|entity, id, fields| {
            self.faults.note(entity, &schema.components[id].fields, fields)
        });
        result
    }

    pub fn run_tick<'a>(
        &mut self,
        clients: impl Iterator<Item = (PlayerId, &'a mut InputLog<G::Input>)>,
    ) {
        let tick = self.tick + 1;
        self.let_the_outside_in(tick);
        let mut consume = |player, log: &mut InputLog<G::Input>| {
            self.inputs.push((
                player,
                log.consume(&self.game, (&self.world, &self.journal), player, tick),
            ));
            log.forget_before(tick);
        };
        clients.for_each(|(player, log)| consume(player, log));
        for (&bot, (gatherer, log)) in &mut self.bots.0 {
            log.push(tick, gatherer.take_tick());
            consume(bot, log);
        }
        self.inputs.sort_unstable_by_key(|(player, _)| *player);
        share_inputs(&self.world, &mut self.inputs);
        if let Some(takes) = &mut self.takes {
            takes.push(Take {
                tick,
                before: self.world.clone(),
                previous: self.previous.clone(),
                inputs: self.inputs.clone(),
                journal: self.journal.clone(),
                past: self.past.clone(),
                secret: (self.secret, self.secret_draws.get()),
                after: None,
            });
        }
        self.edit(G::tick);
        if let Some(take) = self.takes.as_mut().and_then(|takes| takes.last_mut()) {
            take.after = Some((self.world.clone(), self.journal.effects.borrow().clone()));
        }
        self.inputs.clear();
        self.journal.end_tick();
        self.previous.clone_from(&self.world);
        self.tick = tick;
    }

    fn let_the_outside_in(&mut self, tick: Tick) {
        while let Some(due) = self.commands.first_entry().filter(|first| *first.key() <= tick) {
            due.remove().into_iter().for_each(|command| self.edit(|_, sim| command(sim)));
        }
        if let Some(mut hook) = self.hook.take() {
            let mut bots = std::mem::replace(&mut self.bots, Bots(BTreeMap::new()));
            self.edit(|_, sim| hook(sim, &mut bots));
            (self.hook, self.bots) = (Some(hook), bots);
        }
    }

    pub fn add_bot(&mut self, bot: PlayerId) {
        self.bots.0.insert(bot, (Gatherer::default(), InputLog::new(self.journal.rate)));
        self.join(bot);
    }

    pub fn join(&mut self, player: PlayerId) {
        self.edit(|game, sim| {
            EntityMut::spawn(&sim.scope, Entity::seat(player), Seat::default()).owned_by(player);
            game.joined(sim, player);
        });
    }

    pub fn leave(&mut self, player: PlayerId) {
        self.edit(|game, sim| {
            sim.despawn(Entity::seat(player));
            game.left(sim, player);
            let (owned, others): (Vec<_>, _) =
                sim.iter::<Owner>().partition(|(_, owner)| owner.player == player);
            let is_doomed = |it| sim.get(it).is_some_and(|owner: Owner| owner.player == player);
            for (passenger, _) in others.into_iter().filter(|(_, owner)| owner.controls) {
                if sim.parent(passenger).is_some_and(is_doomed) {
                    sim.entity(passenger).detach();
                }
            }
            owned.into_iter().for_each(|(entity, _)| sim.despawn(entity));
            let exceptional = sim.scope.world.columns[EXCEPTIONS].ids().clone();
            exceptional
                .iter()
                .for_each(|entity| _ = sim.entity(entity).except(|it| it.forget(player)));
        });
    }
}
