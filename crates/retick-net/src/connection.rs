//! The client's end.

use crate::wire::{Limits, Wire};
use crate::{Error, Ticket, Trust, platform, pump};
use retick::{Channel, Client, DisconnectReason, Event, Game};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::oneshot;
use url::Url;
use web_time::Instant;

/// How long a server may stay silent, at first or later, before the client gives up.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// A frame counts for no more than this, so a client that was itself stopped blames nobody.
const LONGEST_FRAME: Duration = Duration::from_millis(250);

/// Connects one [`Client`] to a server: over QUIC, over WebTransport in a browser, or
/// within the server's own process.
///
/// If the server cannot be reached or verified, refuses the client, or is silent for 10 seconds, the
/// client ends with a [`DisconnectReason`] that says so.
///
/// ```
/// # use retick::*;
/// # use retick_net::{Connection, Error, Trust};
/// # fn play<G: Game>(game: G, controls: impl Fn() -> G::Input, draw: impl Fn(&View)) -> Result<(), Error> {
/// let mut connection = Connection::open("eu.example.com:4433", &Trust::system()?)?;
/// let mut client = Client::new(game);
/// while client.disconnect_reason().is_none() {
///     connection.update(&mut client, controls(), &mut Vec::new());
///     draw(client.view());
/// }
/// # Ok(()) }
/// ```
pub struct Connection {
    /// `None` once the client has ended.
    wire: Option<Wire>,
    ticket: Ticket,
    resume: Arc<OnceLock<u128>>,
    /// Ends when the network's side has closed.
    pub(crate) closed: Option<oneshot::Receiver<()>>,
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
        Self::open_with(address, trust, Ticket::default())
    }

    /// The same, for a certain match, with a token, or to reconnect.
    ///
    /// # Errors
    ///
    /// Also if the ticket holds over 4 KiB of text.
    pub fn open_with(address: &str, trust: &Trust, ticket: Ticket) -> Result<Self, Error> {
        let url = parse(address).ok_or_else(|| Error::Address(address.into()))?;
        if ticket.match_name.len() + ticket.token.len() > crate::ticket::MAX_BYTES / 2 {
            return Err(Error::Ticket);
        }
        let ((wire, inlet, outlet), trust) = (Wire::new(Limits::OF_CLIENT), trust.clone());
        let (mut connection, (done, closed)) = (Self::over(wire), oneshot::channel());
        (connection.ticket, connection.closed) = (ticket.clone(), Some(closed));
        let resume = connection.resume.clone();
        platform::spawn(async move {
            let enter = |session| async move {
                match pump::present(&session, &ticket).await {
                    Ok(key) => Ok((resume.set(key), session).1),
                    Err(reason) => Err((platform::close(&session), reason).1),
                }
            };
            let admitted = async {
                let (session, socket) = platform::dial(url, &trust).await?;
                Ok((enter(session).await?, socket))
            };
            match platform::patiently(admitted).await {
                Ok((session, socket)) => {
                    pump::run(session, inlet, outlet).await;
                    platform::flush(socket).await;
                }
                Err(reason) => inlet.end(reason),
            }
            drop(done);
        })?;
        Ok(connection)
    }

    pub(crate) fn over(wire: Wire) -> Self {
        Self {
            wire: Some(wire),
            ticket: Ticket::default(),
            resume: Arc::default(),
            closed: None,
            began: Instant::now(),
            last_frame: Duration::ZERO,
            silence: Duration::ZERO,
        }
    }

    /// What lets a new connection and a new client be this player again, if this one
    /// [fails](DisconnectReason::is_accident). Keep it secret.
    pub fn ticket(&self) -> Ticket {
        Ticket { resume: self.resume.get().copied().or(self.ticket.resume), ..self.ticket.clone() }
    }

    /// Gives the client what has arrived, [updates](Client::update) it, and sends what it has
    /// queued. Pass the same client each time.
    pub fn update<G: Game>(
        &mut self,
        client: &mut Client<G>,
        input: G::Input,
        events: &mut Vec<Event>,
    ) {
        let is_loading = client.is_loading();
        if let Err(reason) =
            self.receive(is_loading, |at, channel, bytes| _ = client.receive(at, channel, bytes))
        {
            client.disconnect(reason);
        }
        client.update(self.now(), input, events);
        self.flush(client);
    }

    fn flush(&mut self, client: &mut Client<impl Game>) {
        while let Some((channel, bytes)) = client.poll_transmit() {
            self.send(channel, bytes);
        }
        if client.disconnect_reason().is_some() {
            self.wire = None;
        }
    }

    /// Leaves the game. Outside a browser it blocks for up to a few seconds, until the server has
    /// heard, so that the process can then exit.
    pub fn close(mut self, client: &mut Client<impl Game>) {
        client.disconnect(DisconnectReason::Left);
        self.flush(client);
        self.closed.into_iter().for_each(platform::wait_for);
    }
}

/// The parts of [`Connection::update`], for a game that puts something of its own in between.
impl Connection {
    /// The time to update the client with.
    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    /// Gives `take` each message that has arrived, with the time at which it did. Call it once in
    /// each frame. A server sends nothing to a client that [`is_loading`](Client::is_loading).
    ///
    /// # Errors
    ///
    /// If the connection has ended.
    pub fn receive(
        &mut self,
        is_loading: bool,
        mut take: impl FnMut(Duration, Channel, &[u8]),
    ) -> Result<(), DisconnectReason> {
        let (began, now) = (self.began, self.now());
        let frame = now - std::mem::replace(&mut self.last_frame, now);
        self.silence += if is_loading { Duration::ZERO } else { frame.min(LONGEST_FRAME) };
        self.wire.as_mut().ok_or(DisconnectReason::Left)?.receive(|it| {
            self.silence = Duration::ZERO;
            take(it.at.duration_since(began), it.channel, &it.bytes);
        })?;
        (self.silence <= PATIENCE).then_some(()).ok_or(DisconnectReason::TimedOut)
    }

    /// Sends one message, or keeps it until the server has let the client in.
    pub fn send(&mut self, channel: Channel, bytes: &[u8]) {
        self.wire.as_ref().inspect(|wire| wire.send(channel, bytes));
    }
}

fn parse(address: &str) -> Option<Url> {
    let (host, port) = address.trim().rsplit_once(':')?;
    let (host, port) = (url::Host::parse(host).ok()?, port.parse::<u16>().ok()?);
    Url::parse(&format!("https://{host}:{port}/")).ok()
}
