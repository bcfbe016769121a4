//! A player's end: predicts what the player owns, interpolates the rest, and makes a view of both.

mod clock;
mod display;
mod gather;
mod latency;
mod ledger;
mod predict;
mod receive;
mod remote;
mod sample;
mod session;
mod verdict;

use crate::config::{ClientConfig, ConfigError};
use crate::limits::{HANDSHAKE_TIMEOUT, MAX_SERVER_MESSAGE_BYTES, MAX_START_TICK, MAX_TICK_RATE};
use crate::time::TickRate;
use crate::wire::message::{self, PROTOCOL, ToClient, ToServer};
use crate::wire::{Channel, DisconnectReason, Dropped, Outbox, Traffic};
use crate::world::{Departure, Entity, Game, PlayerId, Schema, View, World};
use session::{Host, Session};
use std::sync::Arc;
use std::time::Duration;

/// Something that happened during a [`Client::update`].
///
/// The events of one update come in the order of these variants. So an entity has appeared before
/// anything else names it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The server has welcomed this client as this player.
    Connected(PlayerId),
    /// An entity is now in the view.
    Appeared(Entity),
    /// An entity is no longer in the view.
    Left(Entity, Departure),
    /// The connection has ended. The view stays as it was.
    Disconnected(DisconnectReason),
}

/// How a client is doing. Counts run from its creation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClientStats {
    /// Bytes and dropped packets.
    pub traffic: Traffic,
    /// The smoothed time for a datagram to reach the server and another to come back.
    pub round_trip: Duration,
    /// How often the server has contradicted the prediction.
    pub rollbacks: u64,
    /// The ticks that those rollbacks ran again.
    pub replayed_ticks: u64,
    /// How often the client fell further behind than it can replay, and started again from the
    /// server's newest state.
    pub resyncs: u64,
    /// How far the prediction is ahead of the newest snapshot.
    pub lead_ticks: u64,
    /// How long input waits before the prediction uses it. This is zero unless the latency exceeds
    /// [`ClientConfig::max_rollback_ticks`].
    pub input_delay_ticks: u64,
    /// How far the newest snapshot is ahead of the interpolated entities. It is negative while they
    /// are extrapolated.
    pub buffered_ticks: f32,
}

enum Status<G: Game> {
    /// With the time of the first call that had one.
    Connecting(Option<Duration>),
    Playing(Box<Session<G>>),
    Closed(DisconnectReason),
}

/// One player's end of a game, for one connection.
///
/// A client does no IO and reads no clock. Give it bytes, the time and the player's input, and take
/// bytes, events and a [`View`] from it. `retick-net` does that over QUIC, and `retick-lab` in
/// tests. Every `now` is the time since one instant of your choice.
///
/// ```
/// # use retick::*;
/// # #[derive(State, Clone, Default)] struct Body { position: [f32; 2] }
/// # fn draw(_: Entity, _: [f32; 2]) {}
/// # fn frame<G: Game>(client: &mut Client<G>, now: std::time::Duration, controls: G::Input) {
/// let mut events = Vec::new();
/// client.update(now, controls, &mut events);
/// for event in events.drain(..) {
///     println!("{event:?}");
/// }
/// for (entity, body) in client.view().iter::<Body>() {
///     draw(entity, body.position);
/// }
/// # }
/// ```
pub struct Client<G: Game> {
    host: Host<G>,
    status: Status<G>,
    /// Changes of status that no update has reported.
    events: Vec<Event>,
}

impl<G: Game> Client<G> {
    /// A client with the default settings. Its greeting is ready for the transport.
    pub fn new(game: G) -> Self {
        Self::with_config(game, ClientConfig::default()).expect("the defaults are valid")
    }

    /// A client with other settings.
    ///
    /// # Errors
    ///
    /// If a setting is out of range.
    pub fn with_config(game: G, config: ClientConfig) -> Result<Self, ConfigError> {
        config.check()?;
        let schema = Arc::new(Schema::of::<G>());
        let (empty, view) = (World::new(&schema), View::new(&schema));
        let host = Host {
            game,
            config,
            empty,
            view,
            outbox: Outbox::new(),
            stats: ClientStats::default(),
        };
        let mut client = Self { host, status: Status::Connecting(None), events: Vec::new() };
        client.send(&ToServer::Hello { protocol: PROTOCOL, schema: schema.describe() });
        Ok(client)
    }

    /// Runs one frame, at any frame rate, and adds to `events`.
    ///
    /// It runs the ticks that are due with `input`, queues that input for the server, rolls back
    /// and replays if the server has contradicted the prediction, and builds the view. Input is
    /// ignored until the client [is playing](Self::is_playing).
    pub fn update(&mut self, now: Duration, input: G::Input, events: &mut Vec<Event>) {
        if let Status::Connecting(began) = &mut self.status
            && now.saturating_sub(*began.get_or_insert(now)) > HANDSHAKE_TIMEOUT
        {
            self.disconnect(DisconnectReason::HandshakeTimeout);
        }
        events.append(&mut self.events);
        if let Status::Playing(session) = &mut self.status {
            session.frame(&mut self.host, now, input, events);
        }
    }

    /// Takes one message from the server. `now` is when it arrived.
    ///
    /// # Errors
    ///
    /// If it was dropped, which a transport can ignore. A reliable message that makes no sense also
    /// ends the connection.
    pub fn receive(
        &mut self,
        now: Duration,
        channel: Channel,
        bytes: &[u8],
    ) -> Result<(), Dropped> {
        let outcome = match (&mut self.status, channel) {
            (Status::Closed(_), _) => Err(Dropped::Stale),
            (_, Channel::Control) => message::decode(bytes, MAX_SERVER_MESSAGE_BYTES)
                .and_then(|message| self.handle(now, message)),
            (Status::Playing(session), _) => session.receive(now, channel, bytes),
            (Status::Connecting(_), _) => Err(Dropped::Stale),
        };
        self.host.stats.traffic.count_received(bytes, outcome);
        match (channel, outcome) {
            (Channel::Datagram, _) => {}
            (_, Err(malformed @ Dropped::Malformed(_))) => {
                self.disconnect(DisconnectReason::Protocol(malformed.to_string()));
            }
            (Channel::Bulk, _) => self.send(&ToServer::BulkDone { applied: outcome.is_ok() }),
            (Channel::Control, _) => {}
        }
        outcome
    }

    fn handle(&mut self, now: Duration, message: ToClient) -> Result<(), Dropped> {
        match (message, &self.status) {
            (ToClient::Goodbye(reason), _) => self.close(reason),
            (ToClient::Welcome { player, tick, tick_rate }, Status::Connecting(began))
                if (1..=MAX_TICK_RATE).contains(&tick_rate) && tick.0 / 3 * 2 < MAX_START_TICK =>
            {
                let welcome = (player, tick, TickRate(tick_rate));
                let session = Session::new(&self.host, began.unwrap_or(now), now, welcome);
                self.status = Status::Playing(Box::new(session));
                self.events.push(Event::Connected(player));
            }
            _ => return Err(Dropped::Malformed("a message out of turn")),
        }
        Ok(())
    }

    fn send(&mut self, message: &ToServer) {
        if self.disconnect_reason().is_none() {
            let write = |bytes: &mut Vec<u8>| bytes.extend(message::encode(message));
            self.host.stats.traffic.bytes_sent +=
                self.host.outbox.push((), Channel::Control, write);
        }
    }

    fn close(&mut self, reason: DisconnectReason) {
        if self.disconnect_reason().is_none() {
            self.events.push(Event::Disconnected(reason.clone()));
            self.status = Status::Closed(reason);
        }
    }

    /// Ends the connection, and queues a last message that tells the server. Does nothing if it has
    /// ended already. To connect again, make a new client.
    pub fn disconnect(&mut self, reason: DisconnectReason) {
        self.send(&ToServer::Goodbye);
        self.close(reason);
    }

    /// Why the connection has ended, if it has.
    pub fn disconnect_reason(&self) -> Option<&DisconnectReason> {
        match &self.status {
            Status::Closed(reason) => Some(reason),
            _ => None,
        }
    }

    /// The next message for the transport. Take them all after each [`Self::update`].
    pub fn poll_transmit(&mut self) -> Option<(Channel, &[u8])> {
        self.host.outbox.pop().map(|((), channel, bytes)| (channel, bytes))
    }

    /// What to draw.
    pub fn view(&self) -> &View {
        &self.host.view
    }

    /// Who this client is, while it is connected.
    pub fn player(&self) -> Option<PlayerId> {
        self.session().map(|session| session.player)
    }

    /// Whether this client is connected and has its first state, so that input takes effect.
    pub fn is_playing(&self) -> bool {
        self.session().is_some_and(Session::is_seated)
    }

    /// The server's ticks per second, while this client is connected.
    pub fn tick_rate(&self) -> Option<u32> {
        self.session().map(|session| session.rate.0)
    }

    fn session(&self) -> Option<&Session<G>> {
        match &self.status {
            Status::Playing(session) => Some(session),
            _ => None,
        }
    }

    /// The game.
    pub fn game(&self) -> &G {
        &self.host.game
    }

    /// How this client is doing.
    pub fn stats(&self) -> ClientStats {
        self.host.stats
    }
}
