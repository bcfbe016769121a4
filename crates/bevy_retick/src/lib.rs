//! Bevy plugins for a [`retick`] client and server.
//!
//! The predicted world stays in retick, where it can be rolled back cheaply. A plugin runs it once in
//! each frame, and mirrors the components that you [name](AppExt) onto ordinary Bevy entities.
//!
//! A client's App has a [`ClientPlugin`] and a [`NetClient`]. A server's has a [`ServerPlugin`] and a
//! [`NetServer`].

mod client;
mod entities;
mod messages;
mod mirror;
mod server;

pub use client::{ClientPlugin, ConnectionState, NetClient, Predicted};
pub use entities::{EntityMap, Networked};
pub use messages::{FieldChanged, Net, Played, Received};
pub use server::{NetServer, Replicate, ServerPlugin};

use bevy_app::{App, Last, MainScheduleOrder, PreUpdate};
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::ScheduleLabel;
use bevy_time::{Real, Time};
use retick::{Effect, Rpc, State};
use std::time::Duration;

/// The schedule of both plugins. It runs once in each frame, right after `PreUpdate`.
#[derive(ScheduleLabel, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NetUpdate;

/// After `Last`, in which closing a window writes `AppExit`.
#[derive(ScheduleLabel, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct NetExit;

/// The steps of [`NetUpdate`], in order. On a server, write replicated components before the first or
/// after the last: `tick`'s results replace what is written in between.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NetSystems {
    /// A client reads its input. A server takes what Bevy's systems have written.
    Input,
    /// Packets come in, ticks run, and packets go out.
    Network,
    /// Bevy's entities are brought up to date, and the messages are written.
    Mirror,
}

/// Names what reaches Bevy. A client and a server can share these calls, before or after their
/// plugin. Each type must also be in [`Game::schema`](retick::Game::schema).
pub trait AppExt {
    /// Mirrors a component. On a server, Bevy's systems can also write, insert and remove it.
    fn replicate<T>(&mut self) -> &mut Self
    where
        T: State + Component<Mutability = Mutable> + PartialEq;

    /// Mirrors a component into a Bevy component of another type, such as `Transform`. What `write`
    /// does not touch stays as it is. This goes one way, on a server too.
    fn replicate_as<T, C>(
        &mut self,
        write: impl Fn(&T, &mut C) + Copy + Send + Sync + 'static,
    ) -> &mut Self
    where
        T: State,
        C: Component<Mutability = Mutable> + Clone + Default + PartialEq;

    /// Writes a [`Played<E>`] message for each such effect.
    fn add_effect<E: Effect>(&mut self) -> &mut Self;

    /// On a client, writes a [`FieldChanged<T>`] message when a `#[net(notify)]` field changes.
    fn add_change<T: State>(&mut self) -> &mut Self;

    /// Writes a [`Received<R>`] message for each such RPC.
    fn add_rpc<R: Rpc>(&mut self) -> &mut Self;
}

impl AppExt for App {
    fn replicate<T>(&mut self) -> &mut Self
    where
        T: State + Component<Mutability = Mutable> + PartialEq,
    {
        mirror::add(self, |new: &T, old: &T| (new != old).then(|| new.clone()));
        server::add_collector::<T>(self);
        self
    }

    fn replicate_as<T, C>(
        &mut self,
        write: impl Fn(&T, &mut C) + Copy + Send + Sync + 'static,
    ) -> &mut Self
    where
        T: State,
        C: Component<Mutability = Mutable> + Clone + Default + PartialEq,
    {
        mirror::add(self, move |value: &T, old: &C| {
            let mut new = old.clone();
            write(value, &mut new);
            (new != *old).then_some(new)
        });
        self
    }

    fn add_effect<E: Effect>(&mut self) -> &mut Self {
        messages::add(self, Played::<E>::translate)
    }

    fn add_change<T: State>(&mut self) -> &mut Self {
        messages::add(self, FieldChanged::<T>::translate)
    }

    fn add_rpc<R: Rpc>(&mut self) -> &mut Self {
        messages::add(self, Received::<R>::translate)
    }
}

/// What both plugins need.
fn prepare(app: &mut App) {
    assert!(
        !app.world().contains_resource::<EntityMap>(),
        "an App has one retick plugin: run a host's server in an App or a thread of its own"
    );
    let mut order = app.world_mut().resource_mut::<MainScheduleOrder>();
    order.insert_after(PreUpdate, NetUpdate);
    order.insert_after(Last, NetExit);
    app.init_resource::<EntityMap>().init_resource::<mirror::Mirrors>();
    app.init_resource::<messages::Translators>();
    let steps = (NetSystems::Input, NetSystems::Network, NetSystems::Mirror);
    app.configure_sets(NetUpdate, steps.chain());
}

/// The clock for a transport of the game's own.
fn now(time: Option<Res<Time<Real>>>) -> Duration {
    time.expect("without a retick-net transport, the App needs Bevy's `TimePlugin`").elapsed()
}

/// Compiles the code in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/bevy.md")]
struct Manual;
