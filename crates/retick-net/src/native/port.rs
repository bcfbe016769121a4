//! A UDP port, and the connections on it that no match has taken yet.

use super::gauges::Gauges;
use super::{Session, describe, linger, quic};
use crate::pump::{self, Outcome};
use crate::ticket::Verdict;
use crate::wire::{Inlet, Limits, Outlet, Wire};
use crate::{Certificate, Error, Ticket};
use futures_util::future::{Either, select};
use quinn::crypto::rustls::HandshakeData;
use quinn::{Endpoint, EndpointConfig, Incoming, TokioRuntime};
use retick::limits::MAX_CLIENT_MESSAGE_BYTES;
use retick::{DisconnectReason, Refusal};
use std::collections::HashMap;
use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use web_transport_quinn::{Request, SessionError};

/// A second of reports, at any frame rate that is likely.
pub(super) const LIMITS: Limits =
    Limits { message_bytes: MAX_CLIENT_MESSAGE_BYTES, queued_messages: 16, queued_datagrams: 256 };

/// The most connections that have yet to be let in, in all and from one IP address.
const MAX_PENDING: usize = 1_024;
const MAX_PENDING_PER_ADDRESS: usize = 128;
/// From this many on, a client first has to prove that its address is its own.
const MAX_UNPROVEN: usize = 32;

/// A client that asks to join.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Applicant {
    /// Where it connects from.
    pub address: SocketAddr,
    /// What it presents. `match_name` is that of this match.
    pub ticket: Ticket,
}

pub(super) struct Knock {
    pub applicant: Applicant,
    pub wire: Wire,
    pub verdict: oneshot::Sender<Verdict>,
}

#[derive(Default)]
struct Lobby {
    /// The first match is here under the empty name too.
    matches: HashMap<String, mpsc::Sender<Knock>>,
    pending: HashMap<IpAddr, usize>,
}

#[derive(Debug, PartialEq)]
enum Answer {
    /// It now counts as pending.
    Wait,
    ProveAddress,
    Busy,
}

impl Lobby {
    fn answer(&mut self, ip: IpAddr, is_proven: bool) -> Answer {
        let (all, own) = (self.pending.values().sum::<usize>(), self.pending.get(&ip).copied());
        if all >= MAX_UNPROVEN && !is_proven {
            Answer::ProveAddress
        } else if all >= MAX_PENDING || own >= Some(MAX_PENDING_PER_ADDRESS) {
            Answer::Busy
        } else {
            *self.pending.entry(ip).or_default() += 1;
            Answer::Wait
        }
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Lobby>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Lobby> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts a connection as pending for as long as it lives.
struct Place(Shared, IpAddr);

impl Drop for Place {
    fn drop(&mut self) {
        let mut lobby = self.0.lock();
        let others = lobby.pending.remove(&self.1).map(|count| count - 1);
        lobby.pending.extend(others.filter(|&count| count > 0).map(|count| (self.1, count)));
    }
}

/// Stops accepting when it is dropped.
pub(super) struct Port {
    pub endpoint: Endpoint,
    pub address: SocketAddr,
    lobby: Shared,
    accepting: AbortHandle,
}

impl Port {
    pub fn bind(
        address: impl ToSocketAddrs + Debug,
        certificate: &Certificate,
        idle: Duration,
    ) -> Result<Self, Error> {
        let (config, runtime) = (quic::server_config(certificate, idle)?, quic::runtime()?);
        let _context = runtime.enter();
        let open = || {
            let (socket, tokio) = (UdpSocket::bind(&address)?, Arc::new(TokioRuntime));
            let endpoint = Endpoint::new(EndpointConfig::default(), Some(config), socket, tokio)?;
            Ok((endpoint.local_addr()?, endpoint))
        };
        let (address, endpoint) = open().map_err(Error::io(format!("listen on {address:?}")))?;
        let lobby = Shared::default();
        let accepting = runtime.spawn(accept(endpoint.clone(), lobby.clone())).abort_handle();
        Ok(Self { endpoint, address, lobby, accepting })
    }

    pub fn open_match(&self, names: &[&str]) -> Result<mpsc::Receiver<Knock>, Error> {
        let (mut lobby, (door, knocks)) = (self.lobby.lock(), mpsc::channel(MAX_PENDING));
        lobby.matches.retain(|_, door| !door.is_closed());
        if let Some(&taken) = names.iter().find(|&&name| lobby.matches.contains_key(name)) {
            return Err(Error::MatchName(taken.into()));
        }
        lobby.matches.extend(names.iter().map(|&name| (name.into(), door.clone())));
        Ok(knocks)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.accepting.abort();
        self.endpoint.set_server_config(None);
    }
}

async fn accept(endpoint: Endpoint, shared: Shared) {
    while let Some(incoming) = endpoint.accept().await {
        let ip = household(incoming.remote_address());
        let answer = shared.lock().answer(ip, incoming.remote_address_validated());
        match answer {
            Answer::Wait => _ = tokio::spawn(serve(incoming, Place(shared.clone(), ip))),
            Answer::ProveAddress => _ = incoming.retry(),
            Answer::Busy => {
                metrics::counter!("retick_connections_shed_total").increment(1);
                incoming.refuse();
            }
        }
    }
}

/// One subscriber has a whole /64 of IPv6.
fn household(address: SocketAddr) -> IpAddr {
    match address.ip().to_canonical() {
        IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() >> 64 << 64).into()),
        ip => ip,
    }
}

async fn serve(incoming: Incoming, place: Place) {
    let address = incoming.remote_address();
    let admitted = super::patiently(admit(incoming, &place.0)).await;
    drop(place);
    match admitted {
        Ok((session, inlet, outlet)) => pump::run(session, inlet, outlet).await,
        Err(reason) => tracing::debug!(%address, %reason, "a connection was not let in"),
    }
}

async fn admit(incoming: Incoming, shared: &Shared) -> Outcome<(Session, Inlet, Outlet)> {
    let (address, session) = (incoming.remote_address(), shake_hands(incoming).await?);
    let (mut answer, mut request) = session.accept_bi().await.map_err(describe)?;
    let ticket: Ticket = pump::read_whole(&mut request).await?;
    let ((wire, inlet, outlet), (verdict, decided)) = (Wire::new(LIMITS), oneshot::channel());
    let door = shared.lock().matches.get(&ticket.match_name).cloned();
    let knock = Knock { applicant: Applicant { address, ticket }, wire, verdict };
    // A client that has gone drops its knock's other end, so that its token is not used up.
    let verdict = match door.as_ref().map(mpsc::Sender::try_reserve) {
        Some(Err(TrySendError::Full(()))) => Err(Refusal::Busy),
        Some(Ok(room)) => {
            room.send(knock);
            match select(decided, pin!(session.closed())).await {
                Either::Left((verdict, _)) => verdict.unwrap_or(Err(Refusal::NoSuchMatch)),
                Either::Right((error, _)) => return Err(describe(error)),
            }
        }
        _ => {
            tracing::info!(%address, refusal = ?Refusal::NoSuchMatch, "refused");
            Gauges::count_refusal("", &Refusal::NoSuchMatch);
            Err(Refusal::NoSuchMatch)
        }
    };
    pump::write_whole(&mut answer, &verdict).await?;
    if let Err(refusal) = verdict {
        // The client closes once it has read why.
        linger(session.closed()).await;
        super::close(&session);
        return Err(DisconnectReason::Refused(refusal));
    }
    Ok((session, inlet, outlet))
}

/// Native clients and browsers share the port, and are told apart by the protocol that they ask for.
async fn shake_hands(incoming: Incoming) -> Outcome<Session> {
    let connection =
        incoming.await.map_err(|error| describe(SessionError::ConnectionError(error)))?;
    let data = connection.handshake_data().and_then(|data| data.downcast::<HandshakeData>().ok());
    if data.is_some_and(|data| data.protocol.as_deref() == Some(quic::ALPN)) {
        return Ok(Session::raw(connection));
    }
    let session = async { Request::accept(connection).await?.ok().await };
    session.await.map_err(|_| DisconnectReason::Protocol("it is not a WebTransport request".into()))
}

/// These limits take more addresses than a test can connect from.
#[cfg(test)]
mod tests {
    use super::*;

    /// How many are left waiting, and what the next one is told.
    fn fill(address: fn(u16) -> [u16; 8], is_proven: bool) -> Option<(u16, Answer)> {
        let mut lobby = Lobby::default();
        let mut answer = |n| lobby.answer(household((address(n), 1).into()), is_proven);
        (0..2_000).map(|n| (n, answer(n))).find(|(_, answer)| *answer != Answer::Wait)
    }

    #[test]
    fn the_lobby_fills_at_its_limits() {
        let (subnet, host) = (|n| [1, 0, 0, n, 0, 0, 0, 1], |n| [1, 0, 0, 0, n, 0, 0, 1]);
        assert_eq!(fill(subnet, false), Some((32, Answer::ProveAddress)));
        assert_eq!(fill(subnet, true), Some((1_024, Answer::Busy)));
        assert_eq!(fill(host, true), Some((128, Answer::Busy)));
    }
}
