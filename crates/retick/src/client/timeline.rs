//! One predicted tick: how it is made, and what it did besides changing the world.

use super::remote::Confirmed;
use super::verdict::Verdict;
use crate::time::Tick;
use crate::world::builtin::GUEST;
use crate::world::{Borrowed, Emitted, Entity, Game, Guess, InputLog, Journal, Map, PlayerId};
use crate::world::{Role, Scope, Sim, View, World, share_inputs};

/// All that a client predicts of one tick.
#[derive(Clone)]
pub(super) struct Prediction {
    pub world: World,
    pub borrowed: Borrowed,
    /// Whether `tick` alone has made it from the one before.
    pub is_pure: bool,
    /// If rollbacks are explained, a hash of what that has read of unpredicted entities.
    pub digest: Option<u64>,
    /// How much was dropped as outdated before it ran.
    pub dropped: usize,
}

impl Prediction {
    pub fn new(empty: &World) -> Self {
        let borrowed = Borrowed::new(empty.clone());
        Self { world: empty.clone(), borrowed, is_pure: false, digest: None, dropped: 0 }
    }

    pub fn assign(&mut self, source: &Self) {
        self.world.clone_from(&source.world);
        self.borrowed.assign(&source.borrowed);
    }

    pub fn run_rollback_hooks(&self) {
        let columns = self.world.columns.iter().zip(&self.world.schema.components);
        columns
            .filter(|(_, component)| component.hooked != 0)
            .for_each(|(column, _)| column.run_rollback_hooks());
    }
}

/// The worlds of the last two predicted ticks. The view lies between them.
#[derive(Clone)]
pub(super) struct Tip {
    pub before: World,
    pub now: World,
}

/// Everything besides the world that running a tick takes.
pub(super) struct Rules<'a, G: Game> {
    pub game: &'a G,
    pub inputs: &'a InputLog<G::Input>,
    pub player: PlayerId,
    pub journal: &'a Journal,
    pub confirmed: Confirmed<'a>,
    /// The server has vouched for every cause up to this tick.
    pub settled: Tick,
    /// The last frame's. What the client has hung on an entity lasts while that is shown.
    pub view: &'a View,
}

impl<G: Game> Rules<'_, G> {
    /// Makes `next` the prediction of `tick`, from the one before.
    pub fn simulate(
        &self,
        next: &mut Prediction,
        previous: &Prediction,
        tick: Tick,
        replaying: bool,
    ) {
        next.assign(previous);
        next.is_pure = true;
        next.dropped = self.drop_outdated(next, tick);
        let (world, digest) = (&next.world, &self.confirmed.decoded.digest);
        digest.set(digest.get().map(|_| 0));
        let mut inputs = vec![(
            self.player,
            self.inputs.consume(self.game, (world, self.journal), self.player, tick),
        )];
        share_inputs(world, &mut inputs);
        let scope = Scope { previous: &previous.world, ..self.scope(next, tick, replaying, false) };
        self.game.tick(&Sim { scope, inputs: &inputs });
        next.digest = digest.get();
        next.world.snap(|_, _, _| {});
    }

    /// Drops the writes that the server has had its say on, and what hung on entities that are gone.
    /// Returns how many there were.
    fn drop_outdated(&self, Prediction { world, borrowed, .. }: &Prediction, tick: Tick) -> usize {
        let mut count = 0;
        for (component, entity, write) in borrowed.writes() {
            if write.tick <= self.settled && self.confirmed.has_news_of(entity, write.tick) {
                borrowed.forget(component, entity);
                count += 1;
            }
        }
        let guests = world.columns[GUEST].ids().clone();
        let mut gone: Vec<_> = guests
            .iter()
            .filter(|&id| !world.contains(id) && !self.view.contains(id))
            .filter(|&id| self.confirmed.is_gone(id, tick))
            .collect();
        count += gone.len();
        while let Some(entity) = gone.pop() {
            world.remove(entity);
            gone.extend(world.children(entity).into_iter().filter(|child| child.is_client_only()));
        }
        count
    }

    pub fn hook(&self, at: &mut Prediction, tick: Tick, hook: fn(&G, &Sim<'_, G>)) {
        hook(self.game, &Sim { scope: self.scope(at, tick, true, false), inputs: &[] });
    }

    pub fn edit<R>(
        &self,
        at: &mut Prediction,
        tick: Tick,
        replaying: bool,
        edit: &impl Fn(&Sim<'_, G>) -> R,
    ) -> R {
        let result = edit(&Sim { scope: self.scope(at, tick, replaying, true), inputs: &[] });
        at.world.snap(|_, _, _| {});
        at.is_pure = false;
        result
    }

    fn scope<'a>(
        &'a self,
        at: &'a Prediction,
        tick: Tick,
        replaying: bool,
        editing: bool,
    ) -> Scope<'a> {
        let role = Role::Client(Guess {
            remote: &self.confirmed,
            borrowed: &at.borrowed,
            replaying,
            editing,
        });
        Scope { world: &at.world, previous: &at.world, tick, journal: self.journal, role }
    }
}

/// The effects and despawns of the predicted ticks, as they stand after the last replay.
#[derive(Default)]
pub(super) struct Timeline {
    /// Both ascend by tick. A parent's despawn comes before its children's.
    pub effects: Vec<Emitted>,
    despawns: Vec<(Tick, Entity)>,
    despawned: Map<Entity, Tick>,
    /// The entities that have ceased to be among those, for the view to look at again.
    pub undone: Vec<Entity>,
}

impl Timeline {
    /// Takes what a tick has left in the journal.
    pub fn record(&mut self, journal: &Journal, tick: Tick) {
        journal.end_tick();
        self.effects.append(&mut journal.effects.borrow_mut());
        for entity in journal.entities.borrow_mut().drain(..) {
            self.despawns.push((tick, entity));
            self.despawned.insert(entity, tick);
        }
    }

    pub fn has_despawned(&self, entity: Entity) -> bool {
        self.despawned.contains_key(&entity)
    }

    pub fn forget_after(&mut self, tick: Tick) {
        self.effects.retain(|effect| effect.tick() <= tick);
        self.retain_despawns(|at, _| at <= tick);
    }

    pub fn forget_despawns_through(&mut self, tick: Tick) {
        self.retain_despawns(|at, _| at > tick);
    }

    fn retain_despawns(&mut self, mut keep: impl FnMut(Tick, Entity) -> bool) {
        self.despawns.retain(|&(tick, entity)| {
            let kept = keep(tick, entity);
            if !kept && self.despawned.get(&entity) == Some(&tick) {
                self.despawned.remove(&entity);
                self.undone.push(entity);
            }
            kept
        });
    }

    /// Brings back what was despawned although the server still has it, with its local state and its
    /// client-only children. `earlier` ends at the tick before the verdict's.
    pub fn revive(&mut self, verdict: Verdict<'_>, world: &World, earlier: &[Prediction]) {
        let mut revived = Map::default();
        self.retain_despawns(|tick, entity| {
            let before = earlier
                .len()
                .checked_sub(verdict.tick.since(tick) as usize + 1)
                .map(|at| &earlier[at].world);
            let follows_parent = |before: &World| {
                before.parent(entity).is_some_and(|it| revived.get(&it) == Some(&tick))
            };
            let wrong = match entity.is_client_only() {
                true => before.is_some_and(follows_parent),
                false => verdict.has(entity),
            };
            if wrong {
                revived.insert(entity, tick);
                before
                    .filter(|_| !world.contains(entity))
                    .inspect(|before| world.revive(entity, before));
            }
            !wrong
        });
    }
}
