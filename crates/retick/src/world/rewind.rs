//! Lag compensation: reading the world as a player was shown it.
//!
//! A client blends the two snapshots that its view did. The server keeps its own world of each
//! snapshot, and blends the same two. Both round the ends first, so they agree to the bit.

use super::builtin::{TELEPORTS, Teleports};
use super::{ComponentId, Cursor, Entity, PlayerId, Role, Scope, World};
use crate::field::{self, Precision, PressId, RecordOps, State};
use crate::time::{Moment, Tick};
use std::collections::VecDeque;

/// The server's last snapshots, with only the components that can be rewound.
#[derive(Clone, Default)]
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

    /// Gives the value of each entity at or before `time`, and the one to blend it towards.
    fn sampler<T: State>(
        &self,
        id: ComponentId,
        time: Moment,
    ) -> impl FnMut(Entity) -> Option<Ends<T>> {
        let index = self.0.iter().rposition(|(tick, _)| *tick <= time.tick);
        let mut ends = [0, 1].map(|later| {
            let (tick, world) = self.0.get(index? + later)?;
            let columns =
                (world.columns[id].column::<T>(), world.columns[TELEPORTS].column::<Teleports>());
            Some((*tick, columns, Cursor::default()))
        });
        move |entity| {
            let [from, to] = ends.each_mut().map(|end| {
                let (tick, (values, teleports), at) = end.as_mut()?;
                let value = values.seek(at, entity)?.clone();
                at.row += 1;
                Some((*tick, value, teleports.get(entity).map(|count| count.0)))
            });
            let (tick, value, teleports) = from?;
            let to = to.filter(|to| to.2 == teleports && time > tick.into());
            Some((
                value,
                to.map(|(next, to, _)| {
                    (to, (time.ticks_after(tick) / next.since(tick) as f64) as f32)
                }),
            ))
        }
    }
}

/// A value, and the next one with how far to blend towards it.
type Ends<T> = (T, Option<(T, f32)>);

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
                 for something that happens later, or for a press that `tick` has made up, \
                 write `sim.cause(entity)`"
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

    /// Sets the `rewind` fields of each value to what `player` was shown at `time`.
    pub(super) fn rewinder<T: State>(
        &self,
        (player, time): (PlayerId, Moment),
    ) -> impl FnMut(Entity, T) -> Option<T> {
        let id = self.world.schema.id::<T>();
        let mut server = match self.role {
            Role::Server { past, .. } => {
                Some((past.sampler::<T>(id, time), self.world.predictions_of(player)))
            }
            Role::Client(_) => None,
        };
        move |entity, mut value| {
            let (mut seen, towards): Ends<T> = match (&mut server, self.guess()) {
                (Some((sample, predicts)), _) if !predicts(entity) => sample(entity)?,
                (_, Some(guess)) if !self.world.contains(entity) => {
                    let (rows, towards) = guess.remote.sample(entity, id, time)?;
                    (
                        T::from_row(&rows, 0),
                        towards.map(|(rows, fraction)| (T::from_row(&rows, 0), fraction)),
                    )
                }
                // What a client predicts, it sees in the present.
                _ => (self.previous.get(entity)?, None),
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
}
