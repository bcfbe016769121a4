//! Everything that crosses the network, and nothing about when it is sent.
//!
//! The server sends a [`snapshot`] after each tick, and the client answers with a [`report`]. Both
//! are datagrams. The handshake is a [`message`] on a reliable channel, and so are the pieces of a
//! stream of [`letter`]s.

mod bits;
mod block;
pub(crate) mod fragment;
pub(crate) mod letter;
pub(crate) mod message;
pub(crate) mod notice;
mod outbox;
mod packing;
mod patch;
pub(crate) mod report;
mod residual;
pub(crate) mod segment;
pub(crate) mod snapshot;

pub(crate) use block::{Frame, Frames, Layout, Members, Store};
pub use message::{DisconnectReason, Refusal};
pub(crate) use outbox::Outbox;

/// The ways in which a transport carries retick's bytes. Each keeps the boundaries of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    /// May be lost, repeated or reordered. At most
    /// [`MAX_DATAGRAM_BYTES`](crate::limits::MAX_DATAGRAM_BYTES) long.
    Datagram,
    /// Reliable and ordered, for small messages.
    Control,
    /// Reliable and ordered, for state that is too large for datagrams. It is separate so that it
    /// never holds up `Control`.
    Bulk,
}

/// Why received bytes were dropped. They have been counted, and have changed nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Dropped {
    /// No peer that follows the protocol sends these bytes.
    #[error("malformed packet: {0}")]
    Malformed(&'static str),
    /// A duplicate, or a packet that came too early or too late to be of use. Any network makes
    /// some.
    #[error("stale packet")]
    Stale,
}

pub(crate) fn require(holds: bool, problem: &'static str) -> Result<(), Dropped> {
    if holds { Ok(()) } else { Err(Dropped::Malformed(problem)) }
}

/// Counts of what went over one connection, as one end saw it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes given to the transport, on all channels.
    pub bytes_sent: u64,
    /// Bytes taken from the transport, on all channels.
    pub bytes_received: u64,
    /// Packets dropped as [`Dropped::Malformed`].
    pub malformed: u64,
    /// Packets dropped as [`Dropped::Stale`].
    pub stale: u64,
}

impl Traffic {
    pub(crate) fn count_received(&mut self, bytes: &[u8], outcome: Result<(), Dropped>) {
        self.bytes_received += bytes.len() as u64;
        match outcome {
            Ok(()) => {}
            Err(Dropped::Malformed(_)) => self.malformed += 1,
            Err(Dropped::Stale) => self.stale += 1,
        }
    }
}
