//! The names of entities, identities and players.

use crate::field::{Field, Leaves, Reader, Shape, Writer, field_as};
use std::fmt;

/// An entity. It has the same id on the server and on every client, and no id is used twice.
///
/// The default is [`Entity::NONE`].
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Entity(u64);

/// The top two bits of an id say where it comes from. They are zero for the server's counter.
const FIXED: u64 = 1 << 62;
const CAUSED: u64 = 2 << 62;
const CLIENT_ONLY: u64 = 3 << 62;

impl Entity {
    /// An id that no entity has.
    pub const NONE: Self = Self(0);

    /// The entity for world-wide singletons, such as a score. It always exists, and cannot be
    /// despawned.
    pub const WORLD: Self = Self(FIXED | 1 << 32);

    /// The id as a number, for an engine's maps and for logs.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`Self::to_bits`].
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The entity that holds a player's own bookkeeping.
    pub(crate) fn seat(player: PlayerId) -> Self {
        Self(FIXED | u64::from(player.0))
    }

    pub(crate) fn is_seat(self) -> bool {
        self.0 >> 32 == FIXED >> 32
    }

    pub(crate) fn caused(hash: u64) -> Self {
        Self(CAUSED | hash >> 2)
    }

    /// Whether the server's counter has made it, so that no client has predicted its spawn.
    pub(crate) fn is_counted(self) -> bool {
        self.0 < FIXED
    }

    /// The id for something that this entity has brought about.
    pub(crate) fn derived(self, hash: u64) -> Self {
        if self.is_client_only() { Self::client_only(hash) } else { Self::caused(hash) }
    }

    pub(crate) fn client_only(number: u64) -> Self {
        Self(CLIENT_ONLY | number)
    }

    /// Whether it exists on this client alone, having come from [`Client::edit`](crate::Client::edit).
    pub fn is_client_only(self) -> bool {
        self.0 >= CLIENT_ONLY
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_counted() {
            true => write!(f, "entity {}", self.0),
            false if *self == Self::WORLD => f.write_str("the world entity"),
            false => write!(f, "entity {:x}", self.0),
        }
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

/// The network id of an object that is never rolled back: it has an owner, observers, synced values
/// and RPCs.
///
/// It is the same on every peer, and no id is used twice. The server numbers them from one.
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
pub struct Identity(pub u64);

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "identity {}", self.0)
    }
}

field_as!(Identity, "Identity", u64, |identity: Identity| identity.0, Identity);

impl Field for Entity {
    const SHAPE: Shape = Shape { refers: true, ..u64::SHAPE };

    fn describe() -> String {
        "Entity".into()
    }

    fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self:?}")
    }

    fn same(&self, other: &Self) -> bool {
        self == other
    }

    fn write(&self, out: &mut Writer<'_>) {
        self.0.write(out);
    }

    fn read(from: &mut Reader<'_>) -> Self {
        Self(u64::read(from))
    }

    fn leaves(&mut self, _: &Self, visit: &mut impl Leaves) {
        visit.entity(&mut self.0);
    }
}

field_as!(PlayerId, "PlayerId", u32, |player: PlayerId| player.0, PlayerId);

/// How an entity came into a client's view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arrival {
    /// The server has sent it, for the first time or after it was hidden.
    Sent,
    /// This client has spawned it. If the server disagrees, it leaves as [`Departure::Refuted`].
    Predicted,
    /// This client had predicted its end, and was wrong.
    Returned,
}

/// Why an entity left a client's view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Departure {
    /// It was despawned, or this client predicts so.
    Despawned,
    /// This client had predicted its spawn, and was wrong.
    Refuted,
    /// It may still exist, but the server no longer tells this client about it.
    Hidden,
}
