//! The server's end.

use crate::wire::{Limits, Wire};
use crate::{Certificate, Error, quic};
use quinn::{Endpoint, EndpointConfig, TokioRuntime};
use retick::limits::{HANDSHAKE_TIMEOUT, MAX_CLIENT_MESSAGE_BYTES};
use retick::{DisconnectReason, Game, PlayerId, Server, ServerEvent};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::AbortHandle;

/// A second of reports, at any frame rate that is likely.
const LIMITS: Limits = Limits { message_bytes: MAX_CLIENT_MESSAGE_BYTES, queued_datagrams: 256 };
/// The most connections that are being set up or wait for an update. More are refused.
const MAX_PENDING: usize = 1_024;

/// Accepts clients on a UDP port, and connects them to one [`Server`].
///
/// A server's whole loop is this:
///
/// ```no_run
/// # fn serve(mut listener: retick_net::Listener, mut server: retick::Server<impl retick::Game>) {
/// let mut events = Vec::new();
/// loop {
///     listener.wait_for_tick(&server);
///     listener.update(&mut server, &mut events);
///     events.drain(..).for_each(|event| println!("{event:?}"));
/// }
/// # }
/// ```
pub struct Listener {
    endpoint: Endpoint,
    address: SocketAddr,
    began: Instant,
    accepting: AbortHandle,
    accepted: Receiver<Wire>,
    wires: BTreeMap<PlayerId, Wire>,
}

impl Listener {
    /// Listens on `address`. Use `"0.0.0.0:4433"` to be reachable from other machines, and port 0
    /// for any free port.
    ///
    /// # Errors
    ///
    /// If the port cannot be had, or the certificate does not go with its key.
    pub fn bind(
        address: impl ToSocketAddrs + Debug,
        certificate: &Certificate,
    ) -> Result<Self, Error> {
        let (config, runtime) = (quic::server_config(certificate)?, quic::runtime()?);
        let _context = runtime.enter();
        let open = || {
            let socket = UdpSocket::bind(&address)?;
            let endpoint = Endpoint::new(
                EndpointConfig::default(),
                Some(config),
                socket,
                Arc::new(TokioRuntime),
            )?;
            Ok((endpoint.local_addr()?, endpoint))
        };
        let (address, endpoint) = open().map_err(Error::io(format!("listen on {address:?}")))?;
        let (queue, accepted) = mpsc::channel(MAX_PENDING);
        let accepting = runtime.spawn(accept(endpoint.clone(), queue)).abort_handle();
        Ok(Self {
            endpoint,
            address,
            began: Instant::now(),
            accepting,
            accepted,
            wires: BTreeMap::new(),
        })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sleeps until the server's next tick is due.
    pub fn wait_for_tick(&self, server: &Server<impl Game>) {
        std::thread::sleep(server.next_tick_at().saturating_sub(self.began.elapsed()));
    }

    /// Gives the server what has arrived, [updates](Server::update) it, and sends what it has
    /// queued. Pass the same server each time.
    pub fn update(&mut self, server: &mut Server<impl Game>, events: &mut Vec<ServerEvent>) {
        let began = self.began;
        while let Ok(wire) = self.accepted.try_recv() {
            self.wires.insert(server.connect(began.elapsed()), wire);
        }
        for (&player, wire) in &mut self.wires {
            let open = wire.receive(|it| {
                let _ = server.receive(it.at.duration_since(began), player, it.channel, &it.bytes);
            });
            if let Err(cause) = open {
                server.disconnect(player, DisconnectReason::Transport(cause));
            }
        }
        server.update(began.elapsed(), events);
        self.send(server);
    }

    fn send(&mut self, server: &mut Server<impl Game>) {
        while let Some((player, channel, bytes)) = server.poll_transmit() {
            self.wires.get(&player).inspect(|wire| wire.send(channel, bytes));
        }
        self.wires.retain(|&player, _| server.is_connected(player));
    }

    /// Tells every client that the server is going, with `reason`. Blocks for up to a few seconds,
    /// until they have heard, so that the process can then exit.
    pub fn close(mut self, server: &mut Server<impl Game>, reason: &str) {
        for &player in self.wires.keys() {
            server.disconnect(player, DisconnectReason::Kicked(reason.into()));
        }
        self.send(server);
        let endpoint = self.endpoint.clone();
        drop(self);
        crate::wire::wait_until_closed(endpoint);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.accepting.abort();
        self.endpoint.set_server_config(None);
    }
}

async fn accept(endpoint: Endpoint, queue: Sender<Wire>) {
    while let Some(incoming) = endpoint.accept().await {
        // Dropping `incoming` refuses it.
        let Ok(place) = queue.clone().try_reserve_owned() else { continue };
        tokio::spawn(async move {
            if let Ok(Ok(connection)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, incoming).await {
                place.send(Wire::start(connection, LIMITS));
            }
        });
    }
}
