//! Works out what was wrong in a prediction, and why.

use super::explanation::{Blame, Explanation};
use super::predict::Predictor;
use super::timeline::{Prediction, Rules};
use super::verdict::Verdict;
use crate::field::{InputOps, RecordOps};
use crate::time::Tick;
use crate::wire::Store;
use crate::world::builtin::{ALIVE, LEAVE, SEAT};
use crate::world::{Contrast, Game, Owner, World};
use std::collections::BTreeMap;

/// With no snapshot for more ticks than this, the link was down, and input is taken to be late.
const OUTAGE_TICKS: u64 = 12;

/// By the tick of a snapshot, the newest input that the server had then.
pub(super) type Receipts = BTreeMap<Tick, Tick>;

/// Call it before the rollback from `tick`.
pub(super) fn explain<G: Game>(
    predictor: &Predictor<G>,
    rules: &Rules<'_, G>,
    tick: Tick,
) -> Option<Explanation> {
    let (wrong, verdict) = (predictor.at(tick)?, rules.confirmed.verdict(tick)?);
    let right = corrected(wrong, verdict);
    let own = faults(&wrong.world, &right.world);
    let is_borrowed = own.is_empty();
    let side: fn(&Prediction) -> &World =
        if is_borrowed { |it| &it.borrowed.values } else { |it| &it.world };
    let all = if is_borrowed { faults(side(wrong), side(&right)) } else { own };
    let fault = *all.first()?;

    let [again, once_more] = [(); 2].map(|()| predictor.rehearse(tick, rules));
    let [first, second] = [&again, &once_more].map(|it| fault.value(side(&it.outcome)));
    let has_changed = first != fault.value(side(wrong));
    let is_about = |component| all.iter().any(|it| it.component == component && it.fields != 0);
    let blame = if first != second {
        Blame::NotDeterministic
    } else if is_about(SEAT) || was_late(rules, predictor.first(), tick) {
        Blame::OwnInputLate
    } else if is_about(LEAVE) || may_be_anothers_event(rules, &right.world, fault) {
        Blame::OtherInputGuessed
    } else if has_changed && again.has_read_news {
        Blame::UnpredictedEntity
    } else if has_changed && again.is_faithful {
        Blame::NotDeterministic
    } else {
        Blame::ServerWrite
    };

    let [mut predicted, mut confirmed] = fault.values([side(wrong), side(&right)]);
    // What is borrowed of an entity's existence is its despawn.
    if is_borrowed && fault.component == ALIVE {
        std::mem::swap(&mut predicted, &mut confirmed);
    }
    let (field, depth) = (fault.name(&wrong.world), predictor.tick().since(tick));
    Some(Explanation { tick, entity: fault.entity, field, predicted, confirmed, depth, blame })
}

/// With the server's values, also in place of what the client has written to other entities.
fn corrected(wrong: &Prediction, verdict: Verdict<'_>) -> Prediction {
    let mut right = wrong.clone();
    verdict.lay_over(&mut right);
    for (id, entity, write) in wrong.borrowed.writes() {
        let spoken = verdict.ledgers[Store::Interpolated].spoken(entity, verdict.tick);
        if let Some(rows) = spoken.and_then(|(frame, row)| Some(frame.rows(id)?.starting_at(row))) {
            let column = &right.borrowed.values.columns[id];
            column.copy_row(entity, &*wrong.borrowed.values.columns[id]);
            column.lay_over(&[entity], 1, rows, write.fields, false);
        }
    }
    right
}

/// The differences that are reason enough to roll back.
fn faults(wrong: &World, right: &World) -> Vec<Contrast> {
    let mut all = wrong.contrasts(right);
    all.retain_mut(|it| {
        let component = &wrong.schema.components[it.component];
        if it.fields == 0 {
            return !it.entity.is_client_only()
                && (it.component == ALIVE || component.home.is_replicated());
        }
        let theirs = &*right.columns[it.component];
        it.fields = wrong.columns[it.component].mismatch(it.entity, theirs) & !component.sticky;
        it.fields != 0
    });
    all
}

/// Whether the server has run a tick after `good`, and up to `bad`, on a guess that was not the input.
fn was_late<G: Game>(rules: &Rules<'_, G>, good: Tick, bad: Tick) -> bool {
    let Some(receipts) = &rules.confirmed.receiver.receipts else { return false };
    rules.inputs.after(good).take_while(|it| it.stamp <= bad).any(|it| {
        let before = receipts.range(..=it.stamp).next_back();
        let after = receipts.range(it.stamp..).next();
        let Some(((&since, &surely), (&until, &at_most))) = before.zip(after) else { return false };
        let had = if until.since(since) > OUTAGE_TICKS { surely } else { at_most };
        let guess = rules.inputs.held_at(rules.game, had, it.stamp);
        had < it.stamp && (it.has_events || guess.diff(&it.input.held()) != 0)
    })
}

/// A client is told what other players hold, but not what they press or sum.
fn may_be_anothers_event<G: Game>(rules: &Rules<'_, G>, world: &World, fault: Contrast) -> bool {
    let owner = world.get::<Owner>(fault.entity);
    G::Input::can_have_events()
        && fault.component != ALIVE
        && owner.is_some_and(|it| it.controls && it.player != rules.player)
}
