//! The client's end.

use crate::wire::{self, Limits, Wire};
use crate::{Error, Trust, quic};
use quinn::Endpoint;
use retick::limits::MAX_SERVER_MESSAGE_BYTES;
use retick::{Client, DisconnectReason, Event, Game};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::task::JoinSet;

const LIMITS: Limits = Limits { message_bytes: MAX_SERVER_MESSAGE_BYTES, queued_datagrams: 4_096 };
/// How long a server may stay silent, at first or later, before the client gives up.
const PATIENCE: Duration = Duration::from_secs(10);
/// A frame counts for no more than this, so a client that was itself stopped blames nobody.
const LONGEST_FRAME: Duration = Duration::from_millis(250);

enum Stage {
    Opening(oneshot::Receiver<Result<(Endpoint, Wire), String>>),
    Open(Endpoint, Wire),
    Closed(Option<Endpoint>),
}

/// Connects one [`Client`] to a server.
///
/// If the server cannot be reached or verified, or is silent for 10 seconds, the client ends with
/// [`DisconnectReason::Transport`] and a text that says why.
pub struct Connection {
    stage: Stage,
    began: Instant,
    last_frame: Duration,
    silence: Duration,
}

impl Connection {
    /// Starts to connect to `address`, which is a host name or an IP address, and a port.
    ///
    /// # Errors
    ///
    /// If `address` is not of that form.
    pub fn open(address: &str, trust: &Trust) -> Result<Self, Error> {
        let parts = address.trim().rsplit_once(':').and_then(|(host, port)| {
            let host =
                host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
            rustls::pki_types::ServerName::try_from(host).ok()?;
            Some((host.to_owned(), port.parse::<u16>().ok()?))
        });
        let (host, port) = parts.ok_or_else(|| Error::Address(address.into()))?;
        let (config, (done, opening)) = (quic::client_config(trust)?, oneshot::channel());
        quic::runtime()?.spawn(async move {
            let attempt = tokio::time::timeout(PATIENCE, connect(&host, port, config)).await;
            let result = attempt.unwrap_or_else(|_| Err("no answer".into()));
            done.send(result.map_err(|cause| format!("{host}, port {port}: {cause}"))).is_ok()
        });
        let (last_frame, silence) = (Duration::ZERO, Duration::ZERO);
        Ok(Self { stage: Stage::Opening(opening), began: Instant::now(), last_frame, silence })
    }

    /// Gives the client what has arrived, [updates](Client::update) it, and sends what it has
    /// queued. Pass the same client each time.
    pub fn update<G: Game>(
        &mut self,
        client: &mut Client<G>,
        input: G::Input,
        events: &mut Vec<Event>,
    ) {
        if let Err(cause) = self.receive(client) {
            client.disconnect(DisconnectReason::Transport(cause));
        }
        client.update(self.began.elapsed(), input, events);
        self.send(client);
    }

    fn receive(&mut self, client: &mut Client<impl Game>) -> Result<(), String> {
        let (began, now) = (self.began, self.began.elapsed());
        let frame = now - std::mem::replace(&mut self.last_frame, now);
        match &mut self.stage {
            Stage::Opening(opening) => match opening.try_recv() {
                Ok(result) => {
                    result.map(|(endpoint, wire)| self.stage = Stage::Open(endpoint, wire))
                }
                Err(TryRecvError::Empty) => Ok(()),
                Err(TryRecvError::Closed) => Err("the network thread has stopped".into()),
            },
            Stage::Open(_, wire) => {
                // A server sends nothing to a client that is loading.
                self.silence +=
                    if client.is_loading() { Duration::ZERO } else { frame.min(LONGEST_FRAME) };
                wire.receive(|it| {
                    self.silence = Duration::ZERO;
                    let _ = client.receive(it.at.duration_since(began), it.channel, &it.bytes);
                })?;
                let silent = || format!("the server has been silent for {PATIENCE:?}");
                (self.silence <= PATIENCE).then_some(()).ok_or_else(silent)
            }
            Stage::Closed(_) => Ok(()),
        }
    }

    fn send(&mut self, client: &mut Client<impl Game>) {
        let mut endpoint = None;
        match &self.stage {
            Stage::Opening(_) => {}
            Stage::Open(its_endpoint, wire) => {
                while let Some((channel, bytes)) = client.poll_transmit() {
                    wire.send(channel, bytes);
                }
                endpoint = Some(its_endpoint);
            }
            Stage::Closed(_) => return,
        }
        if client.disconnect_reason().is_some() {
            self.stage = Stage::Closed(endpoint.cloned());
        }
    }

    /// Leaves the game. Blocks for up to a few seconds, until the server has heard, so that the
    /// process can then exit.
    pub fn close(mut self, client: &mut Client<impl Game>) {
        client.disconnect(DisconnectReason::Left);
        self.send(client);
        if let Stage::Closed(Some(endpoint)) = self.stage {
            wire::wait_until_closed(endpoint);
        }
    }
}

/// Tries all of the host's addresses, since a server often listens on only one family.
async fn connect(
    host: &str,
    port: u16,
    config: quinn::ClientConfig,
) -> Result<(Endpoint, Wire), String> {
    let addresses =
        tokio::net::lookup_host((host, port)).await.map_err(|cause| cause.to_string())?;
    let mut attempts = JoinSet::new();
    for (nth, address) in (0..).zip(addresses) {
        let (host, config) = (host.to_owned(), config.clone());
        attempts.spawn(async move {
            // The head start usually spares a server with several addresses a second handshake.
            tokio::time::sleep(Duration::from_millis(250) * nth).await;
            connect_to(address, &host, config).await
        });
    }
    let mut failure = "the host has no address".to_owned();
    while let Some(Ok(attempt)) = attempts.join_next().await {
        match attempt {
            Ok(Ok((endpoint, connection))) => {
                return Ok((endpoint, Wire::start(connection, LIMITS)));
            }
            // The server has answered, and another address leads to the same one.
            Ok(Err(refusal)) => return Err(wire::describe(&refusal)),
            Err(cause) => failure = cause.to_string(),
        }
    }
    Err(failure)
}

async fn connect_to(
    address: SocketAddr,
    host: &str,
    config: quinn::ClientConfig,
) -> std::io::Result<Result<(Endpoint, quinn::Connection), quinn::ConnectionError>> {
    let any =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let endpoint = Endpoint::client(SocketAddr::new(any, 0))?;
    let connecting = endpoint.connect_with(config, address, host).map_err(std::io::Error::other)?;
    Ok(connecting.await.map(|connection| (endpoint, connection)))
}
