//! One player's inputs, and what each tick sees of them. Client and server use the same rule, so
//! they agree whenever the server has what the client sent.

use super::builtin::Seat;
use super::{Entity, Game, PlayerId, World};
use crate::field::{Input, InputOps, PressId};
use crate::limits::MAX_PRESS_DELAY;
use crate::time::{Tick, TickRate};
use std::collections::VecDeque;

/// An input, and the tick that its client meant it for.
pub(crate) struct Stamped<I> {
    pub stamp: Tick,
    pub input: I,
    has_events: bool,
}

pub(crate) struct InputLog<I> {
    /// Stamps ascend, with gaps where the client sent nothing.
    entries: VecDeque<Stamped<I>>,
    rate: TickRate,
    max_press_delay: u64,
}

impl<I: Input> InputLog<I> {
    pub fn new(rate: TickRate) -> Self {
        Self { entries: VecDeque::new(), rate, max_press_delay: rate.whole_ticks(MAX_PRESS_DELAY) }
    }

    pub fn newest(&self) -> Option<Tick> {
        self.entries.back().map(|entry| entry.stamp)
    }

    /// Adds an input that is newer than all others.
    pub fn push(&mut self, stamp: Tick, input: I) {
        debug_assert!(self.newest() < Some(stamp));
        self.entries.push_back(Stamped { stamp, has_events: input.has_events(), input });
    }

    pub fn after(&self, tick: Tick) -> impl DoubleEndedIterator<Item = &Stamped<I>> {
        self.entries.range(self.count_through(tick)..)
    }

    /// The inputs stamped `tick` or earlier. Searches from the newest, near which `tick` lies.
    fn count_through(&self, tick: Tick) -> usize {
        self.entries.iter().rposition(|entry| entry.stamp <= tick).map_or(0, |last| last + 1)
    }

    /// Drops what no tick from `tick` on can see.
    pub fn forget_before(&mut self, tick: Tick) {
        let horizon = tick - self.max_press_delay;
        while self.entries.get(1).is_some_and(|next| next.stamp <= horizon) {
            self.entries.pop_front();
        }
    }

    /// The input that `tick` sees. Notes in the player's seat which events it has used up.
    pub fn consume<G>(&self, game: &G, world: &World, player: PlayerId, tick: Tick) -> I
    where
        G: Game<Input = I>,
    {
        let arrived = self.count_through(tick);
        let Some(last) = arrived.checked_sub(1).map(|last| &self.entries[last]) else {
            return I::default();
        };
        let mut input = match tick.since(last.stamp) {
            0 => last.input.held(),
            missing => game.guess_input(&last.input.held(), self.rate.duration(missing)).held(),
        };

        let (seats, seat) = (world.typed::<Seat>(), Entity::seat(player));
        let Some(Seat { last_event: used }) = seats.get(seat) else { return input };
        let (horizon, mut last_event) = (used.max(tick - (self.max_press_delay + 1)), used);
        let first = self.entries.partition_point(|entry| entry.stamp <= horizon).min(arrived);
        for entry in self.entries.range(first..arrived).filter(|entry| entry.has_events) {
            if entry.input.has_press() {
                // Presses that arrive together each get a tick, in order.
                if input.has_press() {
                    break;
                }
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
