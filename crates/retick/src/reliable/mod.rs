//! What both ends have in common of the reliable layer: identities, RPCs and synced values.
//!
//! These happen exactly once and are never rolled back. A [`Sim`](crate::Sim) leads to none of
//! them, so a replay cannot repeat one.

mod call;
mod identities;
mod pending;
mod pool;

pub(crate) use call::{Allowance, encode};
pub use call::{Call, CallId, Reply, Responder};
pub(crate) use identities::{Held, Record};
pub use identities::{Identities, IdentityEvent, SyncedChange};
pub(crate) use pending::Pending;
pub use pool::Pool;

use crate::limits::{CALLS_PER_SECOND, MAX_CALL_BYTES, REPLY_TIMEOUT};
use crate::wire::letter::Rejection;

/// Why an RPC was not sent or not answered, or why an identity was not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MessageError {
    /// It takes this many bytes, which is over [`MAX_CALL_BYTES`].
    #[error("it takes {0} bytes, and may take {MAX_CALL_BYTES}: send it in parts")]
    TooLarge(usize),
    /// The client has used up [`CALL_BURST`](crate::limits::CALL_BURST). Try again in a later frame.
    #[error("a client may send {CALLS_PER_SECOND} RPCs a second: send it in a later frame")]
    TooFast,
    /// Too much is waiting for the receiver already. Try again later.
    #[error("too much is waiting for the receiver: send it later")]
    Backlog,
    /// The identity or entity does not exist, or is not visible to the client.
    #[error("the identity or entity is gone, or is hidden from the player")]
    Gone,
    /// The client does not own what it has addressed.
    #[error("only the owner may send this: give the RPC `#[net(from = anyone)]` to allow others")]
    NotOwner,
    /// There is no such connection, or it has ended.
    #[error("the receiver is not connected")]
    Disconnected,
    /// No reply came within [`REPLY_TIMEOUT`].
    #[error("no reply came within {REPLY_TIMEOUT:?}")]
    TimedOut,
    /// The identity belongs to a prefab, whose entities decide its life and visibility.
    #[error("the identity mirrors a prefab: despawn or hide its entity instead")]
    Mirrored,
    /// A buffered RPC was addressed to an entity.
    #[error("an entity keeps no buffered RPC: address one of its identities instead")]
    BufferedToEntity,
}

impl From<Rejection> for MessageError {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Gone => Self::Gone,
            Rejection::NotOwner => Self::NotOwner,
        }
    }
}
