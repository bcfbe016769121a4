//! The names of entities and players.

use crate::field::field_as;
use std::fmt;

/// An entity. It has the same id on the server and on every client, and no id is used twice.
///
/// The default is [`Entity::NONE`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entity(u64);

/// Set in the id of the entity that holds a player's own bookkeeping.
const SEAT: u64 = 1 << 62;

impl Entity {
    /// An id that no entity has.
    pub const NONE: Self = Self(0);

    /// The id as a number, for an engine's maps and for logs.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`Self::to_bits`].
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub(crate) fn seat(player: PlayerId) -> Self {
        Self(SEAT | u64::from(player.0))
    }

    pub(crate) fn is_seat(self) -> bool {
        self.0 >> 32 == SEAT >> 32
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "entity {}", self.0)
    }
}

impl fmt::Debug for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A player. The server numbers them from zero as they connect, and uses no number twice.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct PlayerId(pub u32);

impl fmt::Display for PlayerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "player {}", self.0)
    }
}

field_as!(Entity, "Entity", u64, Entity::to_bits, Entity);
field_as!(PlayerId, "PlayerId", u32, |player: PlayerId| player.0, PlayerId);

/// Why an entity left a client's view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Departure {
    /// It was despawned.
    Despawned,
    /// It may still exist, but the server no longer tells this client about it.
    Hidden,
}
