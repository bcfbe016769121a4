//! Says whether the view is ready for a letter about an entity.

use super::Event;
use super::inbox::Standing;
use super::ledger::Place;
use super::receive::Receiver;
use crate::limits::ENTITY_WAIT;
use crate::time::{Tick, TickRate};
use crate::wire::Store;
use crate::world::{Entity, Map, Source, View};
use std::collections::VecDeque;

/// The entities that have left the view lately. A letter that was lost and sent again can come after
/// its entity has gone, and is still delivered.
#[derive(Default)]
pub(super) struct Departed {
    times: Map<Entity, Tick>,
    in_order: VecDeque<(Tick, Entity)>,
}

impl Departed {
    pub fn note(&mut self, departures: &[Event], now: Tick, rate: TickRate) {
        for event in departures {
            if let Event::Left(entity, _) = *event {
                self.times.insert(entity, now);
                self.in_order.push_back((now, entity));
            }
        }
        let horizon = now - 3 * rate.whole_ticks(ENTITY_WAIT);
        while let Some((time, entity)) = self.in_order.pop_front_if(|(time, _)| *time < horizon) {
            if self.times.get(&entity) == Some(&time) {
                self.times.remove(&entity);
            }
        }
    }
}

pub(super) struct Router<'a> {
    pub view: &'a View,
    pub receiver: &'a Receiver,
    pub departed: &'a Departed,
    pub rate: TickRate,
    /// The newest predicted tick that is right as a whole.
    pub vouched: Tick,
}

impl Router<'_> {
    /// The server has had the entity for this client at about `tick`.
    pub fn standing(&self, entity: Entity, tick: Tick) -> Standing {
        let (Self { view, receiver, .. }, shown) = (self, self.view.time.tick);
        if view.contains(entity) {
            let is_current = match receiver.ledgers[Store::Interpolated].find(entity, shown) {
                _ if view.entities.get(&entity) == Some(&Source::Held) => false,
                _ if view.is_predicted(entity) => self.vouched >= tick,
                Some((frame, row)) => {
                    shown.min(frame.through) >= tick && frame.awaited >> row & 1 == 0
                }
                None => shown >= tick,
            };
            return if is_current { Standing::Ready } else { Standing::Behind };
        }
        let tenures = receiver.ledgers.iter().filter_map(|it| it.tenure(entity, Tick(u64::MAX)));
        let has_ended = tenures.max_by_key(|it| it.from).is_some_and(|it| {
            matches!(it.place, Place::Gone(_)) && (tick..=shown).contains(&it.from)
        });
        let left = self.departed.times.get(&entity);
        let has_ended = has_ended || left.is_some_and(|&left| left >= tick);
        // The ledger forgets a departure after a while, and a letter can be later than that.
        let is_overdue =
            receiver.joined == u8::MAX && shown.since(tick) > self.rate.whole_ticks(ENTITY_WAIT);
        match has_ended || is_overdue || tick <= receiver.first_tick() {
            false => Standing::Coming,
            true if left.is_some() => Standing::Ready,
            true => Standing::Unknown,
        }
    }
}
