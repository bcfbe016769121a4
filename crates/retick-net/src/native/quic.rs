//! QUIC as a game needs it, and the threads that run it.

use crate::{Certificate, Error, Trust};
use quinn::TransportConfig;
use quinn::congestion::{Controller, ControllerFactory};
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::crypto::CryptoProvider;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};

pub(super) const ALPN: &[u8] = b"retick";

/// What a client can make a server hold before it has been let in, in streams and in datagrams.
const SERVER_BUFFER_BYTES: u32 = 128 << 10;
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// The most bytes in flight: 56 Mbit/s at a round trip of 150 ms.
const WINDOW_BYTES: u64 = 1 << 20;
/// Two ticks of a very busy game. Beyond it the oldest datagrams give way.
const SEND_BUFFER_BYTES: usize = 256 << 10;

/// One runtime serves every listener and connection in the process.
pub(crate) fn runtime() -> Result<&'static Runtime, Error> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    // The game's own threads need the other cores.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4));
    let built = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("retick-net")
        .enable_all()
        .build();
    let mut built = Some(built.map_err(Error::io("start the network threads"))?);
    let runtime = RUNTIME.get_or_init(|| built.take().expect("it is taken once"));
    // Another thread got there first.
    built.into_iter().for_each(Runtime::shutdown_background);
    Ok(runtime)
}

/// rustls discourages ring for its lack of post-quantum key exchange. It builds in seconds and
/// everywhere, which matters more for the traffic of a game.
#[allow(deprecated)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn server_config(
    certificate: &Certificate,
    idle: Duration,
) -> Result<quinn::ServerConfig, Error> {
    let mut tls = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(Error::certificate)?
        .with_no_client_auth()
        .with_single_cert(certificate.chain.clone(), certificate.key.clone_key())
        .map_err(Error::certificate)?;
    tls.alpn_protocols = vec![ALPN.into(), web_transport_quinn::ALPN.into()];
    let tls = QuicServerConfig::try_from(tls).map_err(Error::certificate)?;
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(tls));
    let mut transport = transport();
    transport
        .max_idle_timeout(idle.try_into().ok())
        .receive_window(SERVER_BUFFER_BYTES.into())
        .datagram_receive_buffer_size(Some(SERVER_BUFFER_BYTES as usize));
    config.transport_config(Arc::new(transport));
    Ok(config)
}

pub(crate) fn client_config(trust: &Trust) -> Result<quinn::ClientConfig, Error> {
    let mut tls = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(Error::certificate)?
        .dangerous()
        .with_custom_certificate_verifier(trust.0.clone())
        .with_no_client_auth();
    tls.alpn_protocols = vec![ALPN.into()];
    let tls = QuicClientConfig::try_from(tls).map_err(Error::certificate)?;
    let mut config = quinn::ClientConfig::new(Arc::new(tls));
    config.transport_config(Arc::new(transport()));
    Ok(config)
}

fn transport() -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .congestion_controller_factory(Arc::new(FixedWindow))
        .datagram_send_buffer_size(SEND_BUFFER_BYTES)
        .initial_rtt(Duration::from_millis(100))
        .keep_alive_interval(Some(KEEP_ALIVE))
        // The shorter of the two sides' timeouts holds, and it is the server's to choose.
        .max_idle_timeout(None)
        // For the ticket and the two channels, besides those of HTTP/3 itself.
        .max_concurrent_bidi_streams(2u8.into())
        .max_concurrent_uni_streams(8u8.into())
        // retick's datagrams fit the smallest packet, so probing for a larger one gains nothing.
        .mtu_discovery_config(None);
    config
}

/// A loss-based controller takes a radio link's random loss for congestion, and then holds
/// snapshots back until they are worthless. A game sends at its own pace instead.
#[derive(Clone, Copy)]
struct FixedWindow;

impl Controller for FixedWindow {
    fn on_congestion_event(&mut self, _: Instant, _: Instant, _: bool, _: u64) {}

    fn on_mtu_update(&mut self, _: u16) {}

    fn window(&self) -> u64 {
        WINDOW_BYTES
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(*self)
    }

    fn initial_window(&self) -> u64 {
        WINDOW_BYTES
    }

    fn into_any(self: Box<Self>) -> Box<dyn std::any::Any> {
        self
    }
}

impl ControllerFactory for FixedWindow {
    fn build(self: Arc<Self>, _: Instant, _: u16) -> Box<dyn Controller> {
        Box::new(*self)
    }
}
