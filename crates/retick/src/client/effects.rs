//! Gives each effect to the presentation once, and each predicted one its verdict.

use super::Event;
use crate::time::Tick;
use crate::world::{EffectId, Emitted, Map};
use std::collections::{BTreeMap, VecDeque};

/// How far the server's word and the view have come.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// Every effect of the server's up to this tick has arrived.
    pub heard: Tick,
    /// The server has vouched for every cause up to this tick.
    pub settled: Tick,
    pub shown: Tick,
    /// No replay reaches this far back.
    pub horizon: Tick,
}

#[derive(Default)]
pub(super) struct Effects {
    /// Predicted and delivered, with the tick at which each first was, and the last frame whose
    /// timeline had it.
    guessed: BTreeMap<EffectId, (Tick, u64)>,
    frame: u64,
    /// Those that a replay must not deliver again, and the same in the order of their coming.
    certain: Map<EffectId, ()>,
    expiry: VecDeque<(Tick, EffectId)>,
    /// The server's, until the view reaches them.
    queued: VecDeque<Emitted>,
    verdicts: Vec<Event>,
}

impl Effects {
    pub fn update(
        &mut self,
        arrived: &mut Vec<Emitted>,
        timeline: &mut Vec<Emitted>,
        progress: Progress,
        events: &mut Vec<Event>,
    ) {
        for effect in arrived.drain(..) {
            self.make_certain(&effect);
            match self.guessed.remove(&effect.id()) {
                Some(_) => self.verdicts.push(Event::Confirmed(effect.id())),
                None => self.queued.push_back(effect),
            }
        }
        while let Some(effect) = self.queued.pop_front_if(|effect| effect.tick() <= progress.shown)
        {
            events.push(Event::Effect(effect));
        }

        let decided = progress.heard.min(progress.settled);
        timeline.retain(|effect| effect.tick() > decided.max(progress.horizon));
        self.frame += 1;
        for effect in timeline.iter() {
            if let Some((_, frame)) = self.guessed.get_mut(&effect.id()) {
                *frame = self.frame;
            } else if effect.tick() > progress.heard && !self.certain.contains_key(&effect.id()) {
                match effect.is_predicted() {
                    true => _ = self.guessed.insert(effect.id(), (effect.tick(), self.frame)),
                    false => self.make_certain(effect),
                }
                events.push(Event::Effect(effect.clone()));
            }
        }

        // An effect that a replay has dropped may yet be right, until the server has passed its tick.
        let wrong = self
            .guessed
            .extract_if(.., |_, (tick, frame)| *frame != self.frame && *tick <= decided);
        self.verdicts.extend(wrong.map(|(id, _)| Event::Cancelled(id)));
        events.append(&mut self.verdicts);
        while let Some((_, id)) = self.expiry.pop_front_if(|(tick, _)| *tick < progress.horizon) {
            self.certain.remove(&id);
        }
    }

    fn make_certain(&mut self, effect: &Emitted) {
        self.certain.insert(effect.id(), ());
        self.expiry.push_back((effect.tick(), effect.id()));
    }

    /// The level has ended, so no verdict will come.
    pub fn cancel_all(&self) -> impl Iterator<Item = Event> {
        self.guessed.keys().map(|&id| Event::Cancelled(id))
    }
}
