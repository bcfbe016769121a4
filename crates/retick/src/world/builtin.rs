//! The components that every world has. They roll back and replicate like a game's own.

use super::{ComponentId, Delivery, Entity, PlayerId, Schema, Viewpoint, World};
use crate::field::{Home, Record, Visitor};
use crate::{Field, State, Tick};
use std::collections::{BTreeMap, BTreeSet};

macro_rules! marker {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Default)]
        pub(crate) struct $name;

        impl Record for $name {
            const NAME: &'static str = stringify!($name);

            fn visit(_: &mut impl Visitor<Self>) {}
        }

        impl State for $name {
            const HOME: Home = Home::Each;
        }
    };
}

marker! {
    /// Every simulated entity has this, so that existing is state too.
    Alive
}

marker! {
    /// On a client, an entity that is not simulated but has client-only components or children.
    Guest
}

/// The players for whom an entity is not as it is for the rest.
#[derive(State, Clone, Default, PartialEq)]
#[net(server)]
pub(crate) struct Exceptions {
    /// Whether each has asked to predict it, or asked not to.
    pub wishes: BTreeMap<PlayerId, bool>,
    /// A bit for each group that a player is in.
    pub groups: BTreeMap<PlayerId, u8>,
    pub hidden_from: BTreeSet<PlayerId>,
}

impl Exceptions {
    pub const NONE: Self =
        Self { wishes: BTreeMap::new(), groups: BTreeMap::new(), hidden_from: BTreeSet::new() };

    pub fn forget(&mut self, player: PlayerId) {
        self.wishes.remove(&player);
        self.groups.remove(&player);
        self.hidden_from.remove(&player);
    }
}

/// The player that an entity belongs to.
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

/// Each child names its parent, so no list can get out of step.
#[derive(State, Clone, Copy, Default)]
pub(crate) struct Parent {
    pub entity: Entity,
    /// Siblings are sorted by this, and then by id.
    pub order: u32,
}

/// Which clients predict an entity.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Predictors {
    /// Its owner's, if it has one.
    #[default]
    Owner,
    /// Its owner's, and any that asks with [`Client::predict`](crate::Client::predict).
    OnRequest,
    /// All, except those that ask not to.
    Everyone,
    /// None. Even its owner interpolates it.
    Nobody,
}

impl Predictors {
    /// Whether a client predicts, given whether it is the owner's and what it has asked for.
    pub(crate) fn include(self, owns: bool, wish: Option<bool>) -> bool {
        match self {
            Self::Owner => owns && wish != Some(false),
            Self::OnRequest => wish.unwrap_or(owns),
            Self::Everyone => wish != Some(false),
            Self::Nobody => false,
        }
    }
}

/// An entity that is not simply predicted by its owner.
#[derive(State, Clone, Default)]
pub(crate) struct Leave {
    pub predictors: Predictors,
    /// The lanes of what its controller holds, for the other players who predict it.
    #[net(to = predictors)]
    pub input: Vec<i32>,
}

/// How many spawns and effects of each kind an entity has caused.
#[derive(State, Clone, Default)]
pub(crate) struct Counts(#[net(to = predictors)] pub BTreeMap<u32, u32>);

/// How far a player's input has been used. It is predicted, so a press that the server has not
/// used yet shows as a mismatch, and the replay carries that press forward.
#[derive(State, Clone, Default)]
pub(crate) struct Seat {
    /// The stamp of the last input whose presses or sums a tick has seen.
    #[net(to = predictors)]
    pub last_event: Tick,
}

pub(crate) const ALIVE: ComponentId = 0;
pub(crate) const GUEST: ComponentId = 1;
pub(crate) const EXCEPTIONS: ComponentId = 2;
pub(crate) const DELIVERY: ComponentId = 3;
pub(crate) const VIEWPOINT: ComponentId = 4;
pub(crate) const OWNER: ComponentId = 5;
pub(crate) const TELEPORTS: ComponentId = 6;
pub(crate) const PARENT: ComponentId = 7;
pub(crate) const LEAVE: ComponentId = 8;
/// The components below this one describe an entity, but are no reason to send it.
pub(crate) const SEAT: ComponentId = 10;

pub(super) fn register(schema: &mut Schema) {
    schema.state::<Alive>().state::<Guest>().state::<Exceptions>().state::<Delivery>();
    schema.state::<Viewpoint>().state::<Owner>();
    schema.state::<Teleports>().state::<Parent>().state::<Leave>().state::<Counts>();
    schema.state::<Seat>();
}

impl World {
    pub(crate) fn predictors(&self, entity: Entity) -> Predictors {
        let leaves = self.columns[LEAVE].column::<Leave>();
        leaves.get(entity).map_or(Predictors::Owner, |leave| leave.predictors)
    }

    /// On the server, tells which entities a player's client is to predict, as things stand now.
    pub(crate) fn predictions_of(&self, player: PlayerId) -> impl Fn(Entity) -> bool + use<> {
        let owners = self.columns[OWNER].column::<Owner>().clone();
        let leaves = self.columns[LEAVE].column::<Leave>().clone();
        let exceptions = self.columns[EXCEPTIONS].column::<Exceptions>().clone();
        move |entity| {
            let owns = owners.get(entity).is_some_and(|owner| owner.player == player);
            let wish = exceptions.get(entity).and_then(|it| it.wishes.get(&player).copied());
            leaves
                .get(entity)
                .map_or(Predictors::Owner, |leave| leave.predictors)
                .include(owns, wish)
        }
    }
}
