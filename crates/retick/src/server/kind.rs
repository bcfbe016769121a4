//! What decides which entities share a block.

use crate::field::{FieldMask, Precision};
use crate::wire::Store;
use crate::world::{ComponentId, Entity, PlayerId, Priority};
use smallvec::SmallVec;

/// The clients that get a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Viewers {
    All,
    AllBut(PlayerId),
    Only(PlayerId),
}

impl Viewers {
    pub fn include(self, player: PlayerId) -> bool {
        match self {
            Self::All => true,
            Self::AllBut(other) => player != other,
            Self::Only(other) => player == other,
        }
    }
}

/// What the entities of a block have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    pub store: Store,
    pub viewers: Viewers,
    pub precision: Precision,
    pub priority: Priority,
    pub unit: Entity,
    pub parts: Parts,
}

pub(super) type Parts = SmallVec<[(ComponentId, FieldMask); 6]>;
