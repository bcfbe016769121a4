//! The components that every world has. They roll back and replicate like a game's own.

use super::{ComponentId, PlayerId, Schema};
use crate::field::{Home, Record, Visitor};
use crate::{State, Tick};

/// Every entity has this, so that existing is state too.
#[derive(Clone, Default)]
pub(crate) struct Alive;

impl Record for Alive {
    const NAME: &'static str = "Alive";

    fn visit(_: &mut impl Visitor<Self>) {}
}

impl State for Alive {
    const HOME: Home = Home::Each;
}

/// The player that an entity belongs to. That player's client predicts it.
///
/// Read it like any component. [`EntityMut`](crate::EntityMut) sets it.
#[derive(State, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    /// The owner.
    pub player: PlayerId,
    /// Whether [`Sim::each_controlled`](crate::Sim::each_controlled) gives the entity the owner's
    /// input.
    pub controls: bool,
}

/// Counts an entity's teleports. A count survives lost packets, which a flag would not.
#[derive(State, Clone, Default)]
pub(crate) struct Teleports(pub u32);

/// How far a player's input has been used. It is predicted, so a press that the server has not
/// used yet shows as a mismatch, and the replay carries that press forward.
#[derive(State, Clone, Default)]
pub(crate) struct Seat {
    /// The stamp of the last input whose presses or sums a tick has seen.
    #[net(to = predictors)]
    pub last_event: Tick,
}

pub(crate) const ALIVE: ComponentId = 0;
pub(crate) const OWNER: ComponentId = 1;
pub(crate) const TELEPORTS: ComponentId = 2;
/// The components below this one describe an entity, but are no reason to send it.
pub(crate) const SEAT: ComponentId = 3;

pub(super) fn register(schema: &mut Schema) {
    schema.state::<Alive>().state::<Owner>().state::<Teleports>().state::<Seat>();
}
