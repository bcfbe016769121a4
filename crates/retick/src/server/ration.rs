//! Chooses what one snapshot carries when the budget does not cover everything.
//!
//! The urgent blocks go all together or not at all, since a predicted set whose members take turns
//! never settles. They may use three quarters of the budget. The rest is shared between blocks that
//! the client has and blocks that are new to it, so a join neither stalls nor holds up play. Each
//! class saves what it could not spend, so the rate follows the budget smoothly.

use super::encoder::SegmentId;
use crate::wire::snapshot::Position;
use crate::world::Entity;

const RESERVED: f64 = 0.25;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Urgent,
    Known,
    New,
}

/// A block that the client is not up to date with.
pub(super) struct Candidate {
    pub at: Position,
    pub class: Class,
    /// Its priority times the ticks since it was last sent.
    pub score: u64,
    /// Blocks with the same one, other than none, go together.
    pub unit: Entity,
    pub may_borrow: bool,
    /// Once it has been priced.
    pub segment: Option<SegmentId>,
    pub chosen: bool,
}

#[derive(Default)]
pub(super) struct Ration {
    /// By class.
    saved: [f64; 3],
}

impl Ration {
    /// Marks what is chosen, and returns the bytes that are left. `cost` encodes a block. `bulk` is
    /// how much waits for the bulk channel, which takes up to half of what the new blocks could.
    pub fn choose(
        &mut self,
        candidates: &mut [Candidate],
        (budget, bulk): (f64, f64),
        mut cost: impl FnMut(&mut Candidate) -> f64,
    ) -> f64 {
        let mut total = bulk;
        let mut fits = |it: &mut Candidate| {
            total += cost(it);
            total <= budget
        };
        if bulk <= budget && candidates.iter_mut().all(&mut fits) {
            candidates.iter_mut().for_each(|it| it.chosen = true);
            self.saved = [0.0; 3];
            return budget - total + bulk;
        }

        share_within_units(candidates);
        candidates
            .sort_unstable_by_key(|it| (it.class, std::cmp::Reverse(it.score), it.unit, it.at));
        let (urgent, rest) =
            candidates.split_at_mut(candidates.partition_point(|it| it.class == Class::Urgent));
        let (known, new) = rest.split_at_mut(rest.partition_point(|it| it.class == Class::Known));
        let others_wait = !known.is_empty() || !new.is_empty() || bulk > 0.0;
        let reserve = if others_wait { RESERVED * budget } else { 0.0 };
        let mut left = reserve + self.spend(Class::Urgent, urgent, budget - reserve, &mut cost);

        let reserve = if new.is_empty() && bulk == 0.0 { 0.0 } else { left / 2.0 };
        left = reserve + self.spend(Class::Known, known, left - reserve, &mut cost);
        let for_bulk = bulk.min(left / 2.0);
        left = for_bulk + self.spend(Class::New, new, left - for_bulk, &mut cost);
        candidates.sort_unstable_by_key(|it| it.at);
        left
    }

    /// Chooses from the front of `queue`, and returns what is left of `income`.
    fn spend(
        &mut self,
        class: Class,
        queue: &mut [Candidate],
        income: f64,
        cost: &mut impl FnMut(&mut Candidate) -> f64,
    ) -> f64 {
        let saved = &mut self.saved[class as usize];
        let mut funds = std::mem::take(saved) + income;
        let together = |a: &Candidate, b: &Candidate| {
            class == Class::Urgent || (a.unit == b.unit && a.unit != Entity::NONE)
        };
        for unit in queue.chunk_by_mut(together) {
            let price: f64 = unit.iter_mut().map(&mut *cost).sum();
            if price > funds {
                *saved = funds;
                break;
            }
            funds -= price;
            unit.iter_mut().for_each(|it| it.chosen = true);
        }
        (funds - *saved).min(income)
    }
}

/// Gives the blocks of each unit the most pressing class and score among them.
fn share_within_units(candidates: &mut [Candidate]) {
    candidates.sort_unstable_by_key(|it| (it.unit, it.class, std::cmp::Reverse(it.score)));
    for unit in
        candidates.chunk_by_mut(|a, b| a.unit == b.unit).filter(|unit| unit[0].unit != Entity::NONE)
    {
        let (class, score) = (unit[0].class, unit[0].score);
        unit.iter_mut().for_each(|it| (it.class, it.score) = (class, score));
    }
}
