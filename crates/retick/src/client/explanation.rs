//! Why a client has rolled back.

use crate::time::Tick;
use crate::world::Entity;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

/// The first thing that was wrong in a prediction. See
/// [`Client::explain_rollbacks`](crate::Client::explain_rollbacks).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The oldest tick that the server has contradicted.
    pub tick: Tick,
    /// Whose state was wrong.
    pub entity: Entity,
    /// As `Body.position`. It is `Body` if one side lacks the component, and `existence` if one lacks
    /// the entity.
    pub field: String,
    /// The client's value. A long one is cut down to where it differs.
    pub predicted: String,
    /// The server's.
    pub confirmed: String,
    /// How many ticks were replayed.
    pub depth: u64,
    /// The likely cause.
    pub blame: Blame,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tick, entity, field, predicted, confirmed, depth, blame } = self;
        write!(
            f,
            "tick {tick}, {entity}: `{field}` was predicted as {predicted}, but is {confirmed}. "
        )?;
        write!(f, "Replayed {depth} ticks. Likely cause: {blame}")
    }
}

/// The likely cause of a rollback.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Blame {
    /// This player's input reached the server after its tick, so the server guessed.
    OwnInputLate,
    /// The client predicts what another player controls, and has guessed that player's input.
    OtherInputGuessed,
    /// The server has written something that the client's `tick` does not.
    ServerWrite,
    /// `tick` has read an entity that the client does not predict, whose value was out of date.
    UnpredictedEntity,
    /// Run again on the same state and input, `tick` gives another result.
    NotDeterministic,
}

impl fmt::Display for Blame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OwnInputLate => "own input was late",
            Self::OtherInputGuessed => "another player's input was guessed",
            Self::ServerWrite => "only the server wrote it",
            Self::UnpredictedEntity => "`tick` read an entity that is not predicted",
            Self::NotDeterministic => "`tick` is not deterministic",
        })
    }
}

/// Counts [`Explanation`]s by field and cause. It displays as a ranked table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offenders(BTreeMap<(String, Blame), (u64, u64)>);

impl Offenders {
    /// Counts one more.
    pub fn add(&mut self, it: &Explanation) {
        let (rollbacks, ticks) = self.0.entry((it.field.clone(), it.blame)).or_default();
        (*rollbacks, *ticks) = (*rollbacks + 1, ticks.saturating_add(it.depth));
    }

    /// Each field and cause with its rollbacks and its replayed ticks, most rollbacks first.
    pub fn ranked(&self) -> Vec<(&str, Blame, u64, u64)> {
        let rows = self.0.iter().map(|((field, blame), it)| (&field[..], *blame, it.0, it.1));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|&(.., rollbacks, ticks)| Reverse((rollbacks, ticks)));
        rows
    }
}

impl fmt::Display for Offenders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rollbacks  replayed  {:<24}  likely cause", "field")?;
        self.ranked().into_iter().try_for_each(|(field, blame, rollbacks, ticks)| {
            let field = field.escape_debug().to_string();
            write!(f, "\n{rollbacks:>9}  {ticks:>8}  {field:<24}  {blame}")
        })
    }
}
