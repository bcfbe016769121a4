//! The speculative history of the predicted set, and its repair.
//!
//! The whole set rolls back as one. So when the server corrects only some of it, the rest returns
//! to the same tick from this history, and they replay together.

use super::remote::Confirmed;
use super::sticky::Sticky;
use super::timeline::{Prediction, Rules, Timeline, Tip};
use crate::time::Tick;
use crate::world::{Game, Sim, World};
use std::collections::VecDeque;

/// Something that the client's host did at the end of a tick. A replay does it again.
struct Edit<G: Game> {
    tick: Tick,
    /// The count of client-only ids before it, so that it makes the same ones.
    last_id: u64,
    run: Replayable<G>,
}

type Replayable<G> = Box<dyn Fn(&Sim<'_, G>) + Send>;

/// Some ticks, run a second time.
pub(super) struct Rehearsal {
    pub outcome: Prediction,
    /// Whether they have read other values of unpredicted entities than they did at first.
    pub has_read_news: bool,
    /// Whether they have otherwise had the same to go on.
    pub is_faithful: bool,
}

pub(super) struct Predictor<G: Game> {
    /// One for each tick from `first`. Never fewer than two.
    history: VecDeque<Prediction>,
    first: Tick,
    spare: Vec<Prediction>,
    edits: VecDeque<Edit<G>>,
    sticky: Sticky,
    pub timeline: Timeline,
    /// The tip as it was before the last rollback.
    pub wrong: Tip,
}

impl<G: Game> Predictor<G> {
    pub fn new(empty: &World, tick: Tick) -> Self {
        Self {
            history: [Prediction::new(empty), Prediction::new(empty)].into(),
            first: tick - 1,
            spare: Vec::new(),
            edits: VecDeque::new(),
            sticky: Sticky::new(&empty.schema),
            timeline: Timeline::default(),
            wrong: Tip { before: empty.clone(), now: empty.clone() },
        }
    }

    pub fn first(&self) -> Tick {
        self.first
    }

    /// The newest predicted tick.
    pub fn tick(&self) -> Tick {
        self.first + (self.history.len() as u64 - 1)
    }

    /// The last two ticks.
    pub fn tip(&self) -> (&Prediction, &Prediction) {
        (&self.history[self.history.len() - 2], &self.history[self.history.len() - 1])
    }

    pub fn at(&self, tick: Tick) -> Option<&Prediction> {
        self.history.get(tick.0.checked_sub(self.first.0)? as usize)
    }

    /// Runs the ticks up to `last` again, aside, from the last that anything but `tick` has shaped.
    pub fn rehearse(&self, last: Tick, rules: &Rules<'_, G>) -> Rehearsal {
        let (history, end) = (&self.history, last.since(self.first) as usize);
        let start = (0..end).rfind(|&at| !history[at].is_pure).unwrap_or(0);
        let mut it = Rehearsal {
            outcome: history[start].clone(),
            has_read_news: false,
            is_faithful: history[end].is_pure,
        };
        for (at, known) in history.iter().enumerate().take(end + 1).skip(start + 1) {
            let (previous, tick) = (it.outcome.clone(), self.first + at as u64);
            rules.simulate(&mut it.outcome, &previous, tick, true);
            Timeline::default().record(rules.journal, tick);
            it.has_read_news |= it.outcome.digest != known.digest.or(Some(0));
            it.is_faithful &= it.outcome.dropped == known.dropped
                && !self.sticky.differ(&it.outcome.world, &known.world)
                && !self.sticky.differ(&previous.world, &known.world);
        }
        it
    }

    /// Takes the newest world for that of a later tick, without running those between. The next
    /// word from the server puts it right.
    pub fn skip_to(&mut self, tick: Tick) {
        self.forget_before(self.tick());
        self.history[1].is_pure = false;
        self.history[0] = self.history[1].clone();
        self.first = tick - 1;
    }

    pub fn advance(&mut self, rules: &Rules<'_, G>) {
        let (previous, tick) = (&self.history[self.history.len() - 1], self.tick() + 1);
        let mut next = self.spare.pop().unwrap_or_else(|| previous.clone());
        rules.simulate(&mut next, previous, tick, false);
        self.timeline.record(rules.journal, tick);
        self.sticky.note_writes(&previous.world, &next.world, tick);
        self.history.push_back(next);
    }

    pub fn edit<R>(
        &mut self,
        rules: &Rules<'_, G>,
        edit: impl Fn(&Sim<'_, G>) -> R + Send + 'static,
    ) -> R {
        let (tick, last_id, newest) =
            (self.tick(), rules.journal.last_id.get(), self.history.len() - 1);
        let result = rules.edit(&mut self.history[newest], tick, false, &edit);
        self.timeline.record(rules.journal, tick);
        self.edits.push_back(Edit { tick, last_id, run: Box::new(move |sim| _ = edit(sim)) });
        result
    }

    /// The oldest tick at which news from the server contradicts the prediction.
    pub fn first_mismatch(&self, confirmed: &Confirmed<'_>) -> Option<Tick> {
        let words = confirmed.receiver.words.range(self.first..=self.tick());
        words.filter(|(_, word)| !word.checked).map(|(&tick, _)| tick).find(|&tick| {
            let prediction = &self.history[tick.since(self.first) as usize];
            confirmed.verdict(tick).is_some_and(|verdict| !verdict.confirms(prediction))
        })
    }

    /// Returns to `from`, takes the server's values there, and runs the later ticks again.
    pub fn roll_back(&mut self, from: Tick, rules: &Rules<'_, G>) {
        let (newest, last_id) = (self.tick(), rules.journal.last_id.get());
        self.keep_wrong_tip(rules);
        self.timeline.forget_after(from);
        let history = self.history.make_contiguous();
        for tick in (from.0..=newest.0).map(Tick) {
            let (earlier, [now, ..]) = history.split_at_mut(tick.since(self.first) as usize) else {
                break;
            };
            match earlier.last().filter(|_| tick > from) {
                Some(previous) => {
                    rules.simulate(now, previous, tick, true);
                    for edit in self.edits.iter().filter(|edit| edit.tick == tick) {
                        rules.journal.last_id.set(edit.last_id);
                        rules.edit(now, tick, true, &edit.run);
                    }
                }
                None => rules.hook(now, tick, G::after_restore),
            }
            self.timeline.record(rules.journal, tick);
            if let Some(verdict) = rules.confirmed.verdict(tick) {
                self.timeline.revive(verdict, &now.world, earlier);
                verdict.lay_over(now);
            }
            self.sticky.keep(&now.world, &self.wrong.now);
            if tick == from {
                now.run_rollback_hooks();
            }
        }
        rules.journal.last_id.set(last_id);
    }

    fn keep_wrong_tip(&mut self, rules: &Rules<'_, G>) {
        let newest = self.history.len() - 1;
        let (before, now) = (&self.history[newest - 1], &self.history[newest]);
        self.wrong.before.clone_from(&before.world);
        self.wrong.now.clone_from(&now.world);
        // The hook gets a copy, so that nothing it does outlives the restore.
        let mut copy = self.spare.pop().unwrap_or_else(|| now.clone());
        copy.assign(now);
        rules.hook(&mut copy, self.tick(), G::before_rollback);
        Timeline::default().record(rules.journal, self.tick());
        self.spare.push(copy);
    }

    /// Gives the `never_rollback` fields the server's values where those are new enough.
    pub fn adopt_sticky(&mut self, confirmed: &Confirmed<'_>, settled: Tick) {
        let (tick, newest) = (self.tick(), self.history.len() - 1);
        let tip = [&self.history[newest - 1].world, &self.history[newest].world];
        self.sticky.adopt(confirmed.receiver, tip, self.first..=tick, settled);
    }

    /// Keeps the tip in any case.
    pub fn forget_before(&mut self, tick: Tick) {
        while self.first < tick && self.history.len() > 2 {
            // A spare keeps old chunks alive, so there are few.
            self.spare.truncate(1);
            self.spare.extend(self.history.pop_front());
            self.first += 1;
        }
        while self.edits.pop_front_if(|edit| edit.tick <= self.first).is_some() {}
        self.timeline.forget_despawns_through(self.first);
    }
}
