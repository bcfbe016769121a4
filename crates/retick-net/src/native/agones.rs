//! Tells an Agones sidecar how the server is doing.

use super::quic;
use crate::Error;
use std::time::{Duration, Instant};
use tokio::sync::mpsc::Sender;

const HEALTH_INTERVAL: Duration = Duration::from_secs(1);

/// A game server's link to its [Agones](https://agones.dev) sidecar, through the official SDK.
///
/// Every method but [`Self::health`] blocks, so none may be called from async code.
pub struct Agones {
    sdk: ::agones::Sdk,
    health: Sender<()>,
    last_health: Option<Instant>,
}

impl Agones {
    /// Connects to the sidecar on this host, at `port` or else at `AGONES_SDK_GRPC_PORT`.
    ///
    /// # Errors
    ///
    /// If it has not answered within 30 seconds.
    pub fn connect(port: Option<u16>) -> Result<Self, Error> {
        quic::runtime()?.block_on(async {
            let sdk = ::agones::Sdk::new(port, None).await.map_err(failed("reach"))?;
            Ok(Self { health: sdk.health_check(), sdk, last_health: None })
        })
    }

    /// Says that the server can be given players. Call it once the listener is bound.
    ///
    /// # Errors
    ///
    /// If the sidecar does not take it.
    pub fn ready(&mut self) -> Result<(), Error> {
        quic::runtime()?.block_on(self.sdk.ready()).map_err(failed("report ready to"))
    }

    /// Says that the server is alive, at most once a second. Call it in each tick, so that a server
    /// whose game has hung is replaced.
    pub fn health(&mut self) {
        if self.last_health.is_some_and(|last| last.elapsed() < HEALTH_INTERVAL) {
            return;
        }
        self.last_health = Some(Instant::now());
        // The stream ends if the sidecar restarts.
        if let (true, Ok(runtime)) = (self.health.is_closed(), quic::runtime()) {
            let _context = runtime.enter();
            self.health = self.sdk.health_check();
        }
        _ = self.health.try_send(());
    }

    /// Says that the match is over, so that the server is deleted.
    ///
    /// # Errors
    ///
    /// If the sidecar does not take it.
    pub fn shut_down(mut self) -> Result<(), Error> {
        quic::runtime()?.block_on(self.sdk.shutdown()).map_err(failed("report the end to"))
    }
}

fn failed(action: &str) -> impl FnOnce(::agones::errors::Error) -> Error {
    let io = Error::io(format!("{action} the Agones sidecar"));
    |cause| io(std::io::Error::other(cause.to_string()))
}
