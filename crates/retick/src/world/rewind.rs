//! Lag compensation: reading the world as a player was shown it.
//!
//! A client blends the two snapshots that its view did. The server keeps its own world of each
//! snapshot, and blends the same two. Both round the ends first, so they agree to the bit.

use super::builtin::{TELEPORTS, Teleports};
use super::{Entity, PlayerId, Role, Scope, World};
use crate::field::{self, Precision, PressId, RecordOps, State};
use crate::time::{Moment, Tick};
use std::collections::VecDeque;

/// The server's last snapshots, with only the components that can be rewound.
#[derive(Default)]
pub(crate) struct Past(VecDeque<(Tick, World)>);

impl Past {
    pub fn record(&mut self, world: &World, tick: Tick, keep_ticks: u32) {
        let components = world.schema.components.iter().enumerate();
        let mut rewound = components.filter(|(_, it)| it.rewound != 0).map(|(id, _)| id).peekable();
        if rewound.peek().is_none() {
            return;
        }
        let mut spare = None;
        while self.0.get(1).is_some_and(|(next, _)| *next <= tick - keep_ticks.into()) {
            spare = self.0.pop_front();
        }
        let mut saved = spare.map_or_else(|| World::new(&world.schema), |(_, world)| world);
        rewound.chain([TELEPORTS]).for_each(|id| saved.columns[id].assign(&*world.columns[id]));
        self.0.push_back((tick, saved));
    }

    /// The value at or before `time`, and the one to blend it towards.
    fn sample<T: State>(&self, entity: Entity, time: Moment) -> Option<(T, Option<(T, f32)>)> {
        let index = self.0.iter().rposition(|(tick, _)| *tick <= time.tick)?;
        let (tick, world) = &self.0[index];
        let teleports = |world: &World| world.get::<Teleports>(entity).map(|count| count.0);
        let next = self.0.get(index + 1).filter(|(_, next)| teleports(next) == teleports(world));
        let towards = next.filter(|_| time > (*tick).into()).and_then(|(next_tick, next)| {
            Some((
                next.get(entity)?,
                (time.ticks_after(*tick) / next_tick.since(*tick) as f64) as f32,
            ))
        });
        Some((world.get(entity)?, towards))
    }
}

impl Scope<'_> {
    /// The time that the player was shown at a press, within the limit.
    #[track_caller]
    pub(super) fn seen_at(&self, press: PressId) -> Moment {
        let presses = self.journal.presses.borrow();
        let this = presses
            .iter()
            .find(|(player, stamp, _)| (player.0, stamp.0) == (press.player, press.stamp));
        let Some(&(.., seen)) = this else {
            panic!(
                "a press is a cause only in the tick whose input has it: \
                 for something that happens later, write `sim.cause(entity)`"
            )
        };
        let (oldest, newest) =
            (self.tick - self.journal.terms.max_rewind_ticks.into(), self.tick - 1);
        if seen.tick >= newest {
            newest.into()
        } else if seen.tick < oldest {
            oldest.into()
        } else {
            seen
        }
    }

    /// Sets the `rewind` fields of `value` to what `player` was shown at `time`.
    pub(super) fn rewind<T: State>(
        &self,
        entity: Entity,
        mut value: T,
        (player, time): (PlayerId, Moment),
    ) -> Option<T> {
        let (mut seen, towards) = match self.role {
            // What a client predicts, it sees in the present.
            Role::Server { .. } if self.world.is_predicted_by(entity, player) => {
                (self.previous.get(entity)?, None)
            }
            Role::Client(_) if self.world.contains(entity) => (self.previous.get(entity)?, None),
            Role::Server { past, .. } => past.sample::<T>(entity, time)?,
            Role::Client(guess) => {
                let (rows, towards) =
                    guess.remote.sample(entity, self.world.schema.id::<T>(), time)?;
                (
                    T::from_row(&rows, 0),
                    towards.map(|(rows, fraction)| (T::from_row(&rows, 0), fraction)),
                )
            }
        };
        seen.round(Precision::Rounded);
        if let Some((mut next, fraction)) = towards {
            next.round(Precision::Rounded);
            field::blend(&mut seen, &next, fraction);
        }
        value.copy(&seen, T::mask(|policy, _, _| policy.rewind));
        Some(value)
    }
}
