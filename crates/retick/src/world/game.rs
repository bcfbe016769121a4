//! What a game gives to retick.

use super::{PlayerId, Schema, Sim};
use crate::field::Input;
use std::time::Duration;

/// Names the static data that a [`Game`] holds, so that all peers can be sure to have the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Level {
    pub(crate) name: String,
    hash: u64,
}

impl Level {
    /// `name` tells a client what to load. `data` is hashed: give it the level's file, say.
    pub fn new(name: impl Into<String>, data: &[u8]) -> Self {
        Self { name: name.into(), hash: siphasher::sip::SipHasher13::new().hash(data) }
    }
}

/// The rules of a game. The server and every client hold a value of the same type.
///
/// The methods take `&self` because a client runs the same tick many times. Keep what never
/// changes, such as the level, in `self`, and everything that does in components.
///
/// The [crate's front page](crate) has a whole game.
#[allow(unused_variables)]
pub trait Game: Sized + 'static {
    /// What a player sends for each tick.
    type Input: Input;

    /// Lists the components, effects, RPCs, synced values and prefabs.
    fn schema(schema: &mut Schema);

    /// Advances the world by one tick.
    ///
    /// The server runs it once for each tick, on every entity. A client runs it ahead of the
    /// server on the entities that it predicts, and again whenever it guessed wrong. So the result
    /// must follow from `self` and `sim` alone.
    fn tick(&self, sim: &Sim<Self>);

    /// The level that this value holds. A client with another one is asked to
    /// [load](crate::Client::load) it, and one with other data under the same name is refused.
    fn level(&self) -> Level {
        Level::default()
    }

    /// Fills the world. Runs on the server, before the first tick of a level.
    fn start(&self, sim: &Sim<Self>) {}

    /// Runs on the server when a player has joined and has the level, and again in each new level.
    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {}

    /// Runs on the server when a player has left. What the player still owns afterwards is
    /// despawned.
    fn left(&self, sim: &Sim<Self>, player: PlayerId) {}

    /// The input for a tick whose own has not arrived. `last` is the latest that has, and
    /// `missing` is its age. Presses and sums in the result are ignored.
    ///
    /// By default `last` repeats for 200 ms, and then the input is neutral.
    fn guess_input(&self, last: &Self::Input, missing: Duration) -> Self::Input {
        if missing <= Duration::from_millis(200) { last.clone() } else { Self::Input::default() }
    }

    /// Runs on a client that is about to roll back. `sim` still holds the wrong prediction.
    fn before_rollback(&self, sim: &Sim<Self>) {}

    /// Runs on a client that has returned to an earlier tick, before the server's values are laid
    /// over it and the replay begins.
    fn after_restore(&self, sim: &Sim<Self>) {}
}
