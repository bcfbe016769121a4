//! What a client tells its host.

use crate::reliable::{Call, IdentityEvent, Reply};
use crate::wire::{DisconnectReason, Traffic};
use crate::world::{Arrival, Changed, Departure, EffectId, Emitted, Entity, Identity, PlayerId};
use std::time::Duration;

/// Something that happened during a [`Client::update`](super::Client::update).
///
/// Events are the net difference that the update has made, after any rollback. Appearances come
/// first, then changes, effects and verdicts, then RPCs and the news of identities in the order
/// in which the server sent them, and departures last. So an entity has appeared before
/// anything else names it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The server has welcomed this client as this player.
    Connected(PlayerId),
    /// The server is playing the level of this name. Load it, and pass it to
    /// [`Client::load`](super::Client::load).
    LoadLevel(String),
    /// An entity is now in the view.
    Appeared(Entity, Arrival),
    /// A field with `#[net(notify)]` differs from the last frame.
    Changed(Changed),
    /// An effect is due.
    Effect(Emitted),
    /// The server has emitted an effect that this client had predicted.
    Confirmed(EffectId),
    /// The server has not emitted an effect that this client had predicted.
    Cancelled(EffectId),
    /// The client has rolled back. It says so only [if asked](super::Client::explain_rollbacks).
    RolledBack(Box<super::Explanation>),
    /// The server has sent an RPC.
    Call(Call),
    /// A request has been answered, or never will be.
    Reply(Reply),
    /// Something has happened to an identity.
    Identity(Identity, IdentityEvent),
    /// An entity is no longer in the view.
    Left(Entity, Departure),
    /// The connection has ended. The view stays as it was, and every identity has been despawned.
    Disconnected(DisconnectReason),
}

/// How a client is doing. Counts run from its creation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClientStats {
    /// Bytes and dropped packets.
    pub traffic: Traffic,
    /// The smoothed time for a datagram to reach the server and another to come back.
    pub round_trip: Duration,
    /// How often the server has contradicted the prediction.
    pub rollbacks: u64,
    /// The ticks that those rollbacks ran again.
    pub replayed_ticks: u64,
    /// How often the client fell further behind than it can replay, and started again from the
    /// server's newest state.
    pub resyncs: u64,
    /// How far the prediction is ahead of the newest snapshot.
    pub lead_ticks: u64,
    /// How long input waits before the prediction uses it. This is zero unless the latency exceeds
    /// [`max_rollback_ticks`](crate::ClientConfig::max_rollback_ticks).
    pub input_delay_ticks: u64,
    /// How far the newest snapshot is ahead of the interpolated entities. It is negative while they
    /// are extrapolated.
    pub buffered_ticks: f32,
}
