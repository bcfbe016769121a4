//! Gives each effect to the presentation once, and each predicted one its verdict.
//!
//! A guess is known by its id, which holds even if its tick moves. But an entity numbers its effects in
//! turn, so one that is added or dropped gives the later ones other ids. Those are known by their
//! *likeness*: the same type, tick and value.

use super::Event;
use crate::time::Tick;
use crate::world::{EffectId, Emitted, Entity, Map, Schema, View};
use foldhash::fast::FixedState;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::BuildHasher;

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
    /// After this tick, the prediction has counted every effect up to it, and gives none of their ids again.
    pub verified: Tick,
    pub rolled_back: bool,
}

/// An effect that is predicted and delivered.
struct Guess {
    /// What it was delivered with.
    id: EffectId,
    tick: Tick,
    /// The last frame whose timeline had it.
    frame: u64,
    /// Only if an entity has caused it.
    likeness: Option<u64>,
}

#[derive(Default)]
pub(super) struct Effects {
    /// By the id that each has now.
    guessed: BTreeMap<EffectId, Guess>,
    frame: u64,
    /// Those that a replay must not deliver again, and the same in the order of their coming.
    certain: Map<EffectId, ()>,
    expiry: VecDeque<(Tick, EffectId)>,
    /// The ids that guesses have been delivered with, and that their entity may yet give to another.
    spent: Map<EffectId, (Entity, Tick)>,
    made_up: u64,
    /// The server's, until the view reaches them.
    queued: VecDeque<Emitted>,
    verdicts: Vec<Event>,
}

impl Effects {
    pub fn update(
        &mut self,
        (arrived, timeline): (&mut Vec<Emitted>, &mut Vec<Emitted>),
        view: &View,
        progress: Progress,
        events: &mut Vec<Event>,
    ) {
        if progress.rolled_back || !arrived.is_empty() {
            let replayed =
                timeline.iter().filter(|it| progress.rolled_back && it.tick > progress.heard);
            self.renumber(arrived.iter().chain(replayed), &view.schema);
        }
        for effect in arrived.drain(..) {
            let id = effect.id;
            match self.guessed.remove(&id) {
                Some(guess) => self.verdicts.push(Event::Confirmed(guess.id)),
                None => {
                    let id = self.unspent(id);
                    self.queued.push_back(Emitted { id, ..effect });
                }
            }
            self.make_certain(id, progress.heard.max(progress.shown));
        }
        while let Some(effect) = self.queued.pop_front_if(|effect| effect.tick <= progress.shown) {
            events.push(Event::Effect(effect));
        }

        let decided = progress.heard.min(progress.settled);
        timeline.retain(|effect| effect.tick > decided.max(progress.horizon));
        self.frame += 1;
        let known = progress.heard.max(progress.verified);
        for effect in timeline.iter() {
            if let Some(guess) = self.guessed.get_mut(&effect.id) {
                guess.frame = self.frame;
            } else if effect.tick > known && !self.certain.contains_key(&effect.id) {
                events.push(Event::Effect(self.deliver(effect, &view.schema)));
            }
        }

        // An effect that a replay has dropped may yet be right, until the server has passed its tick.
        let wrong =
            self.guessed.extract_if(.., |_, it| it.frame != self.frame && it.tick <= decided);
        self.verdicts.extend(wrong.map(|(_, guess)| Event::Cancelled(guess.id)));
        events.append(&mut self.verdicts);
        let outgrown = progress.verified.min(progress.horizon);
        while let Some((_, id)) = self.expiry.pop_front_if(|(tick, _)| *tick < outgrown) {
            self.certain.remove(&id);
        }
        self.spent
            .retain(|_, (emitter, tick)| *tick >= progress.horizon || view.contains(*emitter));
    }

    fn deliver(&mut self, effect: &Emitted, schema: &Schema) -> Emitted {
        let (id, tick) = (self.unspent(effect.id), effect.tick);
        if effect.predicted {
            let likeness = effect.emitter.map(|_| likeness(effect, schema));
            self.guessed.insert(effect.id, Guess { id, tick, frame: self.frame, likeness });
            self.spent.extend(effect.emitter.map(|emitter| (effect.id, (emitter, tick))));
        } else {
            self.make_certain(effect.id, tick);
        }
        Emitted { id, ..effect.clone() }
    }

    /// Gives each guess the id under which its like is among the `news`.
    fn renumber<'a>(&mut self, news: impl Iterator<Item = &'a Emitted>, schema: &Schema) {
        let mut loose: BTreeSet<_> =
            self.guessed.iter().filter_map(|(&id, guess)| Some((guess.likeness?, id))).collect();
        if loose.is_empty() {
            return;
        }
        let is_by_press = |id| self.guessed.get(&id).is_some_and(|it| it.likeness.is_none());
        let strangers =
            news.filter(|it| !is_by_press(it.id)).map(|it| (likeness(it, schema), it.id));
        let strangers: Vec<_> = strangers.filter(|it| !loose.remove(it)).collect();
        let mut moved = Vec::new();
        for &(likeness, id) in &strangers {
            let like = loose.range((likeness, EffectId(Entity::NONE))..).next().copied();
            if let Some(like) = like.filter(|like| like.0 == likeness) {
                loose.remove(&like);
                moved.extend(self.guessed.remove(&like.1).map(|guess| (id, guess)));
            }
        }
        for (id, guess) in moved {
            // No effect has a made-up id, so this one is cancelled unless its like turns up.
            if let Some(ousted) = self.guessed.insert(id, guess) {
                let id = self.make_up_id(id);
                self.guessed.insert(id, ousted);
            }
        }
        for (likeness, id) in strangers {
            self.guessed.entry(id).and_modify(|guess| guess.likeness = Some(likeness));
        }
    }

    fn unspent(&mut self, id: EffectId) -> EffectId {
        if self.spent.contains_key(&id) { self.make_up_id(id) } else { id }
    }

    fn make_up_id(&mut self, from: EffectId) -> EffectId {
        self.made_up += 1;
        EffectId(Entity::caused(FixedState::default().hash_one((from, self.made_up))))
    }

    fn make_certain(&mut self, id: EffectId, tick: Tick) {
        self.certain.insert(id, ());
        self.expiry.push_back((tick, id));
        self.spent.remove(&id);
    }

    /// The level has ended, so no verdict will come.
    pub fn cancel_all(&self) -> impl Iterator<Item = Event> {
        self.guessed.values().map(|guess| Event::Cancelled(guess.id))
    }
}

fn likeness(effect: &Emitted, schema: &Schema) -> u64 {
    let value = schema.effects[effect.kind].pack(&*effect.value);
    FixedState::default().hash_one((effect.kind, effect.tick, value.lanes, value.blobs))
}
