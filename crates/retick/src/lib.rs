//! Client-side prediction and rollback for server-authoritative games, in any engine.

// Lets this crate use its own derives.
extern crate self as retick;

mod client;
mod config;
mod field;
pub mod limits;
mod server;
mod time;
mod wire;
mod world;

pub use client::{Client, ClientStats, Event};
pub use config::{ClientConfig, ConfigError, ServerConfig};
pub use field::{Cause, Field, Input, Press, State};
pub use retick_derive::{Field, Input, State};
pub use server::{Difference, PlayerStats, Server, ServerEvent};
pub use time::{Moment, Tick};
pub use wire::{Channel, DisconnectReason, Dropped, Traffic};
pub use world::{Bundle, Departure, Entity, EntityMut, Game, Owner, Phase, PlayerId};
pub use world::{Schema, Sim, View, World};

/// What the derives expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::field::{Audience, Blend, Gather, Leaves, Member, Policy, Reader, Record};
    pub use crate::field::{Visitor, Writer, describe_variant};
}
