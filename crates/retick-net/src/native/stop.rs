//! Asks a server to stop.

use super::quic;
use crate::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

/// Tells [`Listener::run`](crate::Listener::run) to drain. Its clones are the same one.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicU32>);

impl Stop {
    /// One that SIGTERM and Ctrl-C request. From now on, they no longer end the process.
    ///
    /// # Errors
    ///
    /// If the system refuses a handler.
    pub fn on_signals() -> Result<Self, Error> {
        let (stop, runtime) = (Self::default(), quic::runtime()?);
        let _context = runtime.enter();
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [SignalKind::terminate(), SignalKind::interrupt()].map(signal)
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()];
        for signal in signals {
            let (mut signal, stop) = (signal.map_err(Error::io("handle signals"))?, stop.clone());
            runtime.spawn(async move {
                while signal.recv().await.is_some() {
                    stop.request();
                }
            });
        }
        Ok(stop)
    }

    /// The first request starts the draining, and the second ends it.
    pub fn request(&self) {
        self.0.update(Ordering::Relaxed, Ordering::Relaxed, |count| count.saturating_add(1));
    }

    /// Whether it has been requested.
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 1
    }
}
