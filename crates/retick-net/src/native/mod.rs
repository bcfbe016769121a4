//! Everything that needs sockets and threads.

#[cfg(feature = "agones")]
pub(crate) mod agones;
pub(crate) mod certificate;
mod dial;
pub(crate) mod gauges;
pub(crate) mod listener;
mod local;
pub(crate) mod port;
mod quic;
pub(crate) mod roster;
mod session;
pub(crate) mod stop;
#[cfg(feature = "tokens")]
pub(crate) mod tokens;
mod trust;

pub(crate) use dial::{dial, flush};
pub(crate) use session::*;
pub use trust::Trust;
