//! Client-side prediction and rollback for server-authoritative games, in any engine.
//!
//! A game implements [`Game`]: it lists its [`State`] components, names its [`Input`], and writes
//! one `tick` function. A [`Server`] runs that for real. Each [`Client`] runs it ahead for what its
//! player owns, rolls back when it guessed wrong, and builds a [`View`] to draw.
//!
//! ```
//! use retick::{Game, Input, PlayerId, Schema, Sim, State};
//!
//! #[derive(State, Clone, Default)]
//! struct Runner {
//!     #[net(step = 0.001, interpolate)]
//!     metres: f32,
//! }
//!
//! #[derive(Input, Clone, Default)]
//! struct Controls {
//!     run: bool,
//! }
//!
//! struct Race;
//!
//! impl Game for Race {
//!     type Input = Controls;
//!
//!     fn schema(schema: &mut Schema) {
//!         schema.state::<Runner>();
//!     }
//!
//!     fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
//!         sim.spawn(Runner::default()).controlled_by(player);
//!     }
//!
//!     fn tick(&self, sim: &Sim<Self>) {
//!         sim.each_controlled(|_entity, controls, runner: &mut Runner| {
//!             runner.metres += if controls.run { 8.0 * sim.dt() } else { 0.0 };
//!         });
//!     }
//! }
//! ```
//!
//! This crate has no sockets or clocks: bytes and time go in, and bytes, events and a view
//! come out. `retick-net` carries the bytes over QUIC, and `retick-lab` over simulated links.
//!
//! | To | Start at |
//! |---|---|
//! | write the rules | [`Game`], [`Sim`], [`State`], [`Input`] |
//! | fire, play sounds and roll dice in predicted code | [`Sim::cause`], [`Effect`] |
//! | draw | [`Client`], [`View`], [`Event`] |
//! | host | [`Server`], [`ServerEvent`], [`Viewpoint`] |
//! | send what must happen once | [`Rpc`], [`Identities`], [`Prefab`] |
//! | debug and replay | [`Explanation`], [`Recorder`], [`Playback`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `glam032`, `glam033`, `glam034` | that version's vectors and quaternions as [`Field`]s |
//! | `rayon` | [`ServerConfig::encoding_threads`] above 1 |

// Lets this crate use its own derives.
extern crate self as retick;

mod client;
mod config;
mod field;
pub mod limits;
mod reliable;
mod replay;
mod server;
mod time;
mod wire;
mod world;

pub use client::{Blame, Client, ClientStats, Event, Explanation, Offenders};
pub use config::{ClientConfig, ConfigError, ServerConfig};
pub use field::{CustomField, Effect, Field, Input, Press, Pressed, Request, Rpc, State, Synced};
pub use reliable::{Call, CallId, Identities, IdentityEvent, MessageError, Pool, Reply};
pub use reliable::{Responder, SyncedChange};
pub use replay::{Playback, Recorder, Recording, RecordingError, Sample};
pub use retick_derive::{Effect, Field, Input, Rpc, State, Synced};
pub use server::{Bots, Difference, IdentityMut, PlayerStats, Server, ServerEvent, To};
pub use time::{Moment, Tick, Timer};
pub use wire::letter::Target;
pub use wire::{Channel, DisconnectReason, Dropped, Refusal, Traffic};
pub use world::{Arrival, Bundle, Cause, Caused, Changed, Departure, EffectId, Emitted, Entity};
pub use world::{EntityMut, Game, Level, Owner, Phase, PlayerId, Predictors, Random, Schema};
pub use world::{Focus, Identity, Prefab, Priority, Sim, Template, View, Viewpoint, World};

/// What the derives expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::field::{
        Audience, Blend, Gather, Home, Leaves, Member, Policy, Printed, Reader, Record,
    };
    pub use crate::field::{Rollback, RpcRules, Shape, Visitor, Writer, describe_variant};
}
