//! One player's inputs, and what each tick sees of them. Client and server use the same rule, so
//! they agree whenever the server has what the client sent.

use super::builtin::{LEAVE, Leave, Owner, Predictors, Seat};
use super::{Entity, Game, Journal, PlayerId, World};
use crate::field::{Input, InputOps, PressId};
use crate::limits::MAX_PRESS_DELAY;
use crate::time::{Moment, Tick, TickRate};
use std::collections::VecDeque;

/// The view shows whole steps of this many to a tick, so that a press can name its time exactly.
pub(crate) const SEEN_STEPS: u64 = 1 << 10;

/// An input, and the tick that its client meant it for.
pub(crate) struct Stamped<I> {
    pub stamp: Tick,
    pub input: I,
    /// If it has a press, the time that the player was shown then.
    pub seen: Option<Moment>,
    pub has_events: bool,
}

pub(crate) struct InputLog<I> {
    /// Stamps ascend, with gaps where the client sent nothing.
    entries: VecDeque<Stamped<I>>,
    /// The stamp of the newest input that has events.
    newest_event: Tick,
    rate: TickRate,
    max_press_delay: u64,
}

impl<I: Input> InputLog<I> {
    pub fn new(rate: TickRate) -> Self {
        let max_press_delay = rate.whole_ticks(MAX_PRESS_DELAY);
        Self { entries: VecDeque::new(), newest_event: Tick(0), rate, max_press_delay }
    }

    pub fn newest(&self) -> Option<Tick> {
        self.entries.back().map(|entry| entry.stamp)
    }

    /// Adds an input that is newer than all others.
    pub fn push(&mut self, stamp: Tick, (input, seen): (I, Option<Moment>)) {
        debug_assert!(self.newest() < Some(stamp));
        let has_events = input.has_events();
        self.newest_event = if has_events { stamp } else { self.newest_event };
        self.entries.push_back(Stamped { stamp, input, seen, has_events });
    }

    pub fn after(&self, tick: Tick) -> impl DoubleEndedIterator<Item = &Stamped<I>> {
        self.entries.range(self.count_through(tick)..)
    }

    /// The inputs stamped `tick` or earlier. Searches from the newest, near which `tick` lies.
    fn count_through(&self, tick: Tick) -> usize {
        self.entries.iter().rposition(|entry| entry.stamp <= tick).map_or(0, |last| last + 1)
    }

    /// The inputs with events that are still waiting once `tick` has run and left this in the seat.
    pub fn unused(&self, tick: Tick, last_event: Tick) -> impl Iterator<Item = &Stamped<I>> {
        let horizon = last_event.max(tick - self.max_press_delay);
        self.after(if horizon < self.newest_event { horizon } else { Tick(u64::MAX) })
            .filter(|it| it.has_events)
    }

    /// Drops what no tick from `tick` on can see.
    pub fn forget_before(&mut self, tick: Tick) {
        let horizon = tick - self.max_press_delay;
        while self.entries.get(1).is_some_and(|next| next.stamp <= horizon) {
            self.entries.pop_front();
        }
    }

    /// What `tick` sees as held, if the inputs up to `newest` have arrived.
    pub fn held_at(&self, game: &impl Game<Input = I>, newest: Tick, tick: Tick) -> I {
        let Some(last) = self.count_through(newest).checked_sub(1).map(|at| &self.entries[at])
        else {
            return I::default();
        };
        match tick.since(last.stamp) {
            0 => last.input.held(),
            missing => game.guess_input(&last.input.held(), self.rate.duration(missing)).held(),
        }
    }

    /// The input that `tick` sees. Notes in the player's seat which events it has used up.
    pub fn consume<G>(
        &self,
        game: &G,
        (world, journal): (&World, &Journal),
        player: PlayerId,
        tick: Tick,
    ) -> I
    where
        G: Game<Input = I>,
    {
        let arrived = self.count_through(tick);
        let mut input = self.held_at(game, tick, tick);

        let expired = tick - (self.max_press_delay + 1);
        if self.newest_event <= expired {
            return input;
        }
        let (seats, seat) = (world.typed::<Seat>(), Entity::seat(player));
        let Some(Seat { last_event: used }) = seats.get(seat) else { return input };
        let (horizon, mut last_event) = (used.max(expired), used);
        let first = if horizon < self.newest_event {
            self.count_through(horizon).min(arrived)
        } else {
            arrived
        };
        for entry in self.entries.range(first..arrived).filter(|entry| entry.has_events) {
            if let Some(seen) = entry.seen {
                // Presses that arrive together each get a tick, in order.
                if input.has_press() {
                    break;
                }
                journal.presses.borrow_mut().push((player, entry.stamp, seen));
                input.take_presses(&entry.input);
                input.identify_presses(PressId {
                    player: player.0,
                    stamp: entry.stamp.0,
                    index: 0,
                });
            }
            input.add_sums(&entry.input, 1);
            last_event = entry.stamp;
        }
        if last_event != used {
            seats.insert(seat, Seat { last_event });
        }
        input
    }
}

/// Lets clients predict entities that other players control. A peer that has a controller's input
/// writes it into the entity, and one that lacks it reads it from there.
pub(crate) fn share_inputs<I: Input>(world: &World, inputs: &mut Vec<(PlayerId, I)>) {
    let leaves = world.columns[LEAVE].typed::<Leave>();
    if leaves.column.borrow().ids().len() == 0 {
        return;
    }
    let count = world.schema.input_lanes();
    for (entity, Owner { player, .. }) in world.iter::<Owner>().filter(|(_, owner)| owner.controls)
    {
        let Some(leave) = leaves.get(entity).filter(|it| it.predictors != Predictors::Nobody)
        else {
            continue;
        };
        match inputs.binary_search_by_key(&player, |(player, _)| *player) {
            Ok(at) => {
                let mut input = vec![0; count];
                inputs[at].1.held().to_lanes(&mut input);
                if input != leave.input {
                    leaves.insert(entity, Leave { input, ..leave });
                }
            }
            Err(at) if leave.input.len() == count => {
                inputs.insert(at, (player, I::from_lanes(&leave.input).held()))
            }
            Err(at) => inputs.insert(at, (player, I::default())),
        }
    }
}
