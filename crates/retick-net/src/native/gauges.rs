//! What a match reports to the `metrics` crate.

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use retick::Refusal;

pub(super) struct Gauges {
    pub players: Gauge,
    pub ticks: Counter,
    pub update: Histogram,
    pub sent: Counter,
    pub received: Counter,
}

impl Gauges {
    pub fn new(name: &str) -> Self {
        let labels = [("match", name.to_owned())];
        Self {
            players: gauge!("retick_players", &labels),
            ticks: counter!("retick_ticks_total", &labels),
            update: histogram!("retick_update_seconds", &labels),
            sent: counter!("retick_sent_bytes_total", &labels),
            received: counter!("retick_received_bytes_total", &labels),
        }
    }

    pub fn count_refusal(name: &str, refusal: &Refusal) {
        // A host's own text could make any number of labels.
        let reason =
            if let Refusal::Denied(_) = refusal { "Denied".into() } else { format!("{refusal:?}") };
        counter!("retick_refusals_total", "match" => name.to_owned(), "reason" => reason)
            .increment(1);
    }
}

/// Serves the process's `metrics` over HTTP, for Prometheus. Call it once, before making any
/// [`Listener`](crate::Listener).
///
/// # Errors
///
/// If the port cannot be had, or the process has a recorder already.
#[cfg(feature = "prometheus")]
pub fn serve_metrics(address: std::net::SocketAddr) -> Result<(), crate::Error> {
    let _context = super::quic::runtime()?.enter();
    let exporter =
        metrics_exporter_prometheus::PrometheusBuilder::new().with_http_listener(address);
    let failed = crate::Error::io(format!("serve metrics on {address}"));
    exporter.install().map_err(|cause| failed(std::io::Error::other(cause)))
}
