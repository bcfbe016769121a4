//! Counts the effects and spawns that a client was given twice.
//!
//! It knows them by the shot numbers that the players send, not by retick's ids. So it would also
//! notice a prediction and its confirmation arriving as two things.

use arena::state::{Blast, Projectile, Shot, ShotId};
use retick::{Arrival, Departure, EffectId, Entity, Event, Tick, View};
use std::collections::HashMap;

/// Far longer than any rollback.
const MEMORY_TICKS: u64 = 20_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Thing {
    Shot(ShotId),
    Blast(ShotId),
    OtherEffect(EffectId),
    Projectile(ShotId, u8),
    OtherEntity(Entity),
}

#[derive(Default)]
pub struct Repeats {
    pub effects: u64,
    pub spawns: u64,
    seen: HashMap<Thing, Tick>,
    shown: HashMap<Entity, Thing>,
    guesses: HashMap<EffectId, Thing>,
    swept: Tick,
}

impl Repeats {
    /// `view` is that of the frame that made the events.
    pub fn count(&mut self, events: &[Event], view: &View) {
        let now = view.time().tick;
        for event in events {
            match event {
                // One that returns has left in between, and the game is told that it is the same.
                Event::Appeared(_, Arrival::Returned) => {}
                Event::Appeared(entity, _) => {
                    let projectile = view
                        .get::<Projectile>(*entity)
                        .map(|it| Thing::Projectile(it.shot, it.index));
                    let thing = projectile.unwrap_or(Thing::OtherEntity(*entity));
                    self.shown.insert(*entity, thing);
                    self.spawns += u64::from(self.seen.insert(thing, now).is_some());
                }
                Event::Left(entity, departure) => {
                    let hidden =
                        self.shown.remove(entity).filter(|_| *departure == Departure::Hidden);
                    hidden.inspect(|thing| _ = self.seen.remove(thing));
                }
                Event::Effect(effect) => {
                    let shot = effect.get::<Shot>().map(|shot| Thing::Shot(shot.id));
                    let blast = effect.get::<Blast>().map(|blast| Thing::Blast(blast.id));
                    let thing = shot.or(blast).unwrap_or(Thing::OtherEffect(effect.id()));
                    self.effects += u64::from(self.seen.insert(thing, now).is_some());
                    self.guesses.extend(effect.is_predicted().then_some((effect.id(), thing)));
                }
                Event::Confirmed(id) => _ = self.guesses.remove(id),
                // A rocket that did not explode after all has its explosion still to come.
                Event::Cancelled(id) => {
                    _ = self.guesses.remove(id).map(|thing| self.seen.remove(&thing))
                }
                _ => {}
            }
        }
        if now.since(self.swept) > MEMORY_TICKS {
            self.seen.retain(|_, tick| now.since(*tick) < MEMORY_TICKS);
            self.swept = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use arena::bot::Bot;
    use arena::game::Arena;
    use retick_lab::{Lab, Link};

    #[test]
    fn events_that_come_twice_are_counted() {
        let mut lab = Lab::new(Arena::default(), Link::rtt_ms(50), 1);
        let (player, _) = (lab.join(), lab.join());
        let (mut bot, mut repeats) = (Bot::new(1), Repeats::default());
        lab.run_with(600, |who, client, events| {
            if who == player {
                (0..2).for_each(|_| repeats.count(events, client.view()));
            }
            bot.play(client)
        });
        assert!(repeats.effects > 10 && repeats.spawns > 10);
    }
}
