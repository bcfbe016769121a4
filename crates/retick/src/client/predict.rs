//! The speculative history of the predicted set, and its repair.
//!
//! The whole set rolls back as one. So when the server corrects only some of it, the rest returns
//! to the same tick from this history, and they replay together.

use super::remote::Confirmed;
use super::verdict::Verdict;
use crate::time::{Tick, TickRate};
use crate::wire::Store;
use crate::world::{Game, InputLog, PlayerId, Role, Sim, World};
use std::collections::VecDeque;

/// Everything besides the world that running a tick takes.
pub(super) struct Rules<'a, G: Game> {
    pub game: &'a G,
    pub inputs: &'a InputLog<G::Input>,
    pub player: PlayerId,
    pub rate: TickRate,
    pub confirmed: Confirmed<'a>,
}

impl<G: Game> Rules<'_, G> {
    /// Makes `world` the state at `tick`, from the one before.
    fn simulate(&self, world: &mut World, previous: &World, tick: Tick, replaying: bool) {
        world.clone_from(previous);
        let inputs = [(self.player, self.inputs.consume(self.game, world, self.player, tick))];
        self.game.tick(&Sim { inputs: &inputs, previous, ..self.sim(world, tick, replaying) });
        world.snap(|_, _, _| {});
    }

    fn sim<'a>(&'a self, world: &'a World, tick: Tick, replaying: bool) -> Sim<'a, G> {
        let role = Role::Client { remote: &self.confirmed, replaying };
        Sim { world, previous: world, inputs: &[], tick, rate: self.rate, role }
    }

    fn verdict(&self, tick: Tick) -> Option<Verdict<'_>> {
        let receiver = self.confirmed.receiver;
        let whole = receiver.words.get(&tick).is_some_and(|word| word.is_whole());
        let ledger = &receiver.ledgers[Store::Predicted];
        (tick <= receiver.newest).then_some(Verdict { ledger, tick, whole })
    }
}

/// The last two ticks of a prediction. The view lies between them.
#[derive(Clone)]
pub(super) struct Tip {
    pub before: World,
    pub now: World,
}

pub(super) struct Predictor {
    /// One for each tick from `first`. Never fewer than two.
    worlds: VecDeque<World>,
    first: Tick,
    spare: Vec<World>,
    /// The tip as it was before the last rollback.
    pub wrong: Tip,
}

impl Predictor {
    pub fn new(empty: &World, tick: Tick) -> Self {
        Self {
            worlds: [empty.clone(), empty.clone()].into(),
            first: tick - 1,
            spare: Vec::new(),
            wrong: Tip { before: empty.clone(), now: empty.clone() },
        }
    }

    pub fn first(&self) -> Tick {
        self.first
    }

    /// The newest predicted tick.
    pub fn tick(&self) -> Tick {
        self.first + (self.worlds.len() as u64 - 1)
    }

    /// The worlds at the last two ticks.
    pub fn tip(&self) -> (&World, &World) {
        (&self.worlds[self.worlds.len() - 2], &self.worlds[self.worlds.len() - 1])
    }

    /// Takes the newest world for that of a later tick, without running those between. The next
    /// word from the server puts it right.
    pub fn skip_to(&mut self, tick: Tick) {
        self.forget_before(self.tick());
        self.worlds[0] = self.worlds[1].clone();
        self.first = tick - 1;
    }

    pub fn advance<G: Game>(&mut self, rules: &Rules<'_, G>) {
        let previous = &self.worlds[self.worlds.len() - 1];
        let mut world = self.spare.pop().unwrap_or_else(|| previous.clone());
        rules.simulate(&mut world, previous, self.tick() + 1, false);
        self.worlds.push_back(world);
    }

    /// The oldest tick at which news from the server contradicts the prediction.
    pub fn first_mismatch<G: Game>(&self, rules: &Rules<'_, G>) -> Option<Tick> {
        let words = rules.confirmed.receiver.words.range(self.first..=self.tick());
        words.filter(|(_, word)| !word.checked).map(|(&tick, _)| tick).find(|&tick| {
            let world = &self.worlds[tick.since(self.first) as usize];
            rules.verdict(tick).is_some_and(|verdict| !verdict.confirms(world))
        })
    }

    /// Returns to `from`, takes the server's values there, and runs the later ticks again.
    pub fn roll_back<G: Game>(&mut self, from: Tick, rules: &Rules<'_, G>) {
        let (newest, start) = (self.tick(), from.since(self.first) as usize);
        let worlds = self.worlds.make_contiguous();
        if let [.., before, now] = worlds {
            self.wrong.before.clone_from(before);
            self.wrong.now.clone_from(now);
            // The hook gets a copy, so that nothing it writes outlives the restore.
            let mut copy = self.spare.pop().unwrap_or_else(|| now.clone());
            copy.clone_from(now);
            rules.game.before_rollback(&rules.sim(&copy, newest, true));
            self.spare.push(copy);
        }
        rules.game.after_restore(&rules.sim(&worlds[start], from, true));
        for (index, tick) in (start..worlds.len()).zip((from.0..).map(Tick)) {
            let (earlier, [world, ..]) = worlds.split_at_mut(index) else { break };
            if let Some(previous) = earlier.last().filter(|_| tick > from) {
                rules.simulate(world, previous, tick, true);
            }
            rules.verdict(tick).inspect(|verdict| verdict.lay_over(world));
        }
    }

    /// Keeps the tip in any case.
    pub fn forget_before(&mut self, tick: Tick) {
        while self.first < tick && self.worlds.len() > 2 {
            // A spare world keeps old chunks alive, so there are few.
            self.spare.truncate(1);
            self.spare.extend(self.worlds.pop_front());
            self.first += 1;
        }
    }
}
