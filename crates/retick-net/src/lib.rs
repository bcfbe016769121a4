//! Carries a [`retick`] game over QUIC and WebTransport: encrypted, with a verified server, and
//! no async code in the game.
//!
//! A [`Listener`] feeds a [`Server`](retick::Server), and a [`Connection`] a
//! [`Client`](retick::Client). Call their `update` in place of the server's and the client's own.
//! The sockets are served by background threads, and no method blocks unless it says so.
//!
//! ```
//! # use retick::*;
//! # struct Arena;
//! # impl Game for Arena { type Input = (); fn schema(_: &mut Schema) {} fn tick(&self, _: &Sim<Self>) {} }
//! use retick_net::{Certificate, Connection, Listener, Trust};
//!
//! let certificate = Certificate::self_signed()?;
//! let mut listener = Listener::bind("127.0.0.1:0", &certificate)?;
//! let trust = Trust::fingerprint(certificate.fingerprint());
//! let mut connection = Connection::open(&listener.address().to_string(), &trust)?;
//!
//! let (mut server, mut client) = (Server::new(Arena), Client::new(Arena));
//! while !client.is_playing() {
//!     listener.wait_for_tick(&server);
//!     listener.update(&mut server, &mut Vec::new());
//!     connection.update(&mut client, (), &mut Vec::new());
//!     assert_eq!(client.disconnect_reason(), None);
//! }
//! # Ok::<(), retick_net::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `tokens` | `TokenIssuer` and `TokenVerifier`, for signed join tokens |
//! | `prometheus` | `serve_metrics` |
//! | `agones` | `Agones`. It needs `protoc` to build |
//!
//! In a browser, this crate has only the client's end.

#[cfg(target_family = "wasm")]
mod browser;
mod connection;
mod fingerprint;
#[cfg(not(target_family = "wasm"))]
mod native;
mod pump;
mod ticket;
mod wire;

#[cfg(target_family = "wasm")]
use browser as platform;
#[cfg(not(target_family = "wasm"))]
use native as platform;

pub use connection::Connection;
pub use fingerprint::Fingerprint;
#[cfg(all(feature = "agones", not(target_family = "wasm")))]
pub use native::agones::Agones;
#[cfg(all(feature = "prometheus", not(target_family = "wasm")))]
pub use native::gauges::serve_metrics;
#[cfg(all(feature = "tokens", not(target_family = "wasm")))]
pub use native::tokens::{TokenIssuer, TokenVerifier};
#[cfg(not(target_family = "wasm"))]
pub use native::{
    certificate::Certificate, listener::Listener, port::Applicant, roster::ListenerConfig,
    stop::Stop,
};
pub use platform::Trust;
pub use ticket::Ticket;

/// Why a listener, a connection or a certificate could not be set up.
///
/// A connection that fails later is not an error of this kind. It ends the client with a
/// [`DisconnectReason`](retick::DisconnectReason).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a socket or a thread.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being done.
        action: String,
        /// What the system said.
        cause: std::io::Error,
    },
    /// An address is not of the form `host:port`.
    #[error(
        "{0:?} is not an address: write a host and a port, such as \"localhost:4433\" or \"[::1]:4433\""
    )]
    Address(String),
    /// A certificate or key cannot be used.
    #[error("cannot use the certificate: {0}")]
    Certificate(String),
    /// A text is not a fingerprint.
    #[error("a fingerprint is 64 hexadecimal digits, with or without colons")]
    Fingerprint,
    /// A text is not a key for join tokens.
    #[error("that is not the key: it should be one line that starts with `{0}`")]
    Key(&'static str),
    /// A ticket is too long.
    #[error("a ticket's match name and token may take 4,096 bytes together")]
    Ticket,
    /// The port has a match of this name.
    #[error("a match named {0:?} is running on this port already")]
    MatchName(String),
    /// The grace is out of range.
    #[error("`grace` is {0:?}, but must be from 3 seconds to a day")]
    Grace(std::time::Duration),
}

#[cfg(not(target_family = "wasm"))]
impl Error {
    fn certificate(cause: impl std::fmt::Display) -> Self {
        Self::Certificate(cause.to_string())
    }

    fn io(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }
}
