//! A player's end: predicts what the player owns, interpolates the rest, and makes a view of both.

mod clock;
mod display;
mod effects;
mod event;
mod explain;
mod explanation;
mod handshake;
mod inbox;
mod latency;
mod ledger;
mod overlay;
mod post;
mod predict;
mod presence;
mod receive;
mod remote;
mod routing;
mod sample;
mod sequences;
mod session;
mod sticky;
mod timeline;
mod verdict;

pub use event::{ClientStats, Event};
pub use explanation::{Blame, Explanation, Offenders};

use crate::config::{ClientConfig, ConfigError};
use crate::field::{RecordOps, State};
use crate::limits::{HANDSHAKE_TIMEOUT, MAX_SERVER_MESSAGE_BYTES};
use crate::time::TickRate;
use crate::wire::message::{self, PROTOCOL, ToServer};
use crate::wire::{Channel, DisconnectReason, Dropped, Outbox};
use crate::world::{Entity, Game, Level, PlayerId, Schema, Sim, View, World};
use inbox::Standing;
use post::Post;
use session::{Host, Session};
use std::sync::Arc;
use std::time::Duration;

enum Status<G: Game> {
    Connecting,
    /// With the epoch and level that the client has yet to load, or else until the server starts it.
    Loading(Option<(u32, Level)>),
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
    post: Post,
    /// From the server's welcome on.
    welcome: Option<(PlayerId, TickRate)>,
    /// The time of the first call that had one.
    began: Option<Duration>,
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
            outbox: Outbox::default(),
            stats: ClientStats::default(),
            used_ids: 0,
            offenders: None,
        };
        let mut client = Self {
            host,
            status: Status::Connecting,
            post: Post::new(&schema),
            welcome: None,
            began: None,
            events: Vec::new(),
        };
        let rest = message::encode(&(schema.describe(), client.host.game.level()));
        client.tell(&ToServer::Hello { protocol: PROTOCOL, rest });
        Ok(client)
    }

    /// Runs one frame, at any frame rate, and adds to `events`.
    ///
    /// It runs the ticks that are due with `input`, queues that input for the server, rolls back
    /// and replays if the server has contradicted the prediction, and builds the view. Input is
    /// ignored until the client [is playing](Self::is_playing).
    pub fn update(&mut self, now: Duration, input: G::Input, events: &mut Vec<Event>) {
        let waited = now.saturating_sub(*self.began.get_or_insert(now));
        if matches!(self.status, Status::Connecting) && waited > HANDSHAKE_TIMEOUT {
            self.disconnect(DisconnectReason::HandshakeTimeout);
        }
        events.append(&mut self.events);
        if let Status::Playing(session) = &mut self.status {
            session.frame(&mut self.host, now, input, events);
        }
        self.exchange_letters(now, events);
        if let Status::Playing(session) = &mut self.status {
            events.append(&mut session.display.departures);
        }
    }

    fn exchange_letters(&mut self, now: Duration, events: &mut Vec<Event>) {
        let router = if let Status::Playing(it) = &self.status {
            Some(it.router(&self.host.view))
        } else {
            None
        };
        let standing = |entity, tick| {
            router.as_ref().map_or(Standing::Unknown, |it| it.standing(entity, tick))
        };
        if let Some(Err(malformed)) =
            self.welcome.map(|(me, _)| self.post.read(me, standing, events))
        {
            self.disconnect(DisconnectReason::Protocol(malformed.to_string()));
            events.append(&mut self.events);
        }
        events.extend(self.post.pending.expire(now).map(Event::Reply));
        self.post.allowance.refill(now);
        self.post.identities.end_update();
        self.flush_letters();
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
            (Status::Connecting | Status::Loading(_), _) => Err(Dropped::Stale),
        };
        self.host.stats.traffic.count_received(bytes, outcome);
        if let Err(malformed @ Dropped::Malformed(_)) = outcome
            && channel != Channel::Datagram
        {
            self.disconnect(DisconnectReason::Protocol(malformed.to_string()));
        } else if let Status::Playing(session) = &mut self.status
            && std::mem::take(&mut session.receiver.owes_bulk_answer)
        {
            self.tell(&ToServer::BulkDone { applied: outcome.is_ok() });
        }
        outcome
    }

    /// Answers [`Event::LoadLevel`] with a game that holds that level. If its data differs from the
    /// server's, the connection ends with [`DisconnectReason::Mismatch`].
    ///
    /// # Errors
    ///
    /// If the server is not waiting for a level of that name, which it may have been a moment ago.
    pub fn load(&mut self, game: G) -> Result<(), ConfigError> {
        let name = game.level().name;
        match &self.status {
            Status::Loading(Some((_, wanted))) if wanted.name == name => {
                self.host.game = game;
                self.check_level();
                Ok(())
            }
            _ => Err(ConfigError(format!(
                "the server is not waiting for the level {}",
                message::quote(&name)
            ))),
        }
    }

    /// Asks to predict an entity, or to interpolate it. The server grants what the entity's
    /// [`Predictors`](crate::Predictors) allow. A round trip later the view eases over to the other
    /// timeline.
    pub fn predict(&mut self, entity: Entity, predict: bool) {
        if self.session().is_some() {
            self.tell(&ToServer::Predict { entity, on: predict });
        }
    }

    /// Changes the predicted world from outside the game, to add client-only entities and
    /// `#[net(client)]` components. `tick` then simulates them with the rest. The view shows the
    /// change after the next update.
    ///
    /// A rollback runs `edit` again. Returns `None`, without running it, unless the client
    /// [is playing](Self::is_playing).
    pub fn edit<R>(&mut self, edit: impl Fn(&Sim<'_, G>) -> R + Send + 'static) -> Option<R> {
        let Status::Playing(session) = &mut self.status else { return None };
        session.is_seated().then(|| session.edit(&self.host, edit))
    }

    /// The latest frame's input, in which each `sum` is what the prediction has yet to use. Add
    /// that to the predicted aim to turn the camera at frame rate.
    pub fn live_input(&self) -> G::Input {
        self.session().map(Session::live_input).unwrap_or_default()
    }

    /// Changes [`ClientConfig::smoothing`].
    pub fn set_smoothing(&mut self, smoothing: Duration) {
        self.host.config.smoothing = smoothing;
    }

    /// Turns on an [`Event::RolledBack`] for each rollback, and the count of [`Self::offenders`].
    ///
    /// To find the cause, the client runs `tick` twice more for each tick since the last that was
    /// right. While it is off, which is the default, it costs nothing.
    pub fn explain_rollbacks(&mut self, on: bool) {
        self.host.offenders = on.then(|| self.host.offenders.take().unwrap_or_default());
    }

    /// What has caused rollbacks since they have been explained. `None` while they are not.
    pub fn offenders(&self) -> Option<&Offenders> {
        self.host.offenders.as_ref()
    }

    pub(crate) fn bits_by_component(&self) -> &[u64] {
        self.session().map_or(&[], |session| &session.receiver.bits)
    }

    pub(crate) fn level_name(&self) -> &str {
        self.session().map_or("", |session| &session.level)
    }

    /// An entity's component as the server has last sent it, without prediction or interpolation.
    /// It is for debug drawing.
    ///
    /// # Panics
    ///
    /// If [`Game::schema`] does not list `T`.
    #[track_caller]
    pub fn confirmed<T: State>(&self, entity: Entity) -> Option<T> {
        let (id, receiver) = (self.host.empty.schema.id::<T>(), &self.session()?.receiver);
        let (frame, row) =
            receiver.ledgers.iter().find_map(|it| it.find(entity, receiver.newest))?;
        Some(T::from_row(&frame.rows(id)?, row))
    }

    /// Ends the connection. Unless that [is an accident](DisconnectReason::is_accident), it queues a
    /// last message that tells the server. Does nothing if it has ended already. To connect again,
    /// make a new client.
    pub fn disconnect(&mut self, reason: DisconnectReason) {
        if !reason.is_accident() {
            self.flush_letters();
            self.tell(&ToServer::Goodbye);
        }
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
        self.welcome.map(|(player, _)| player)
    }

    /// Whether this client is connected and has its first state, so that input takes effect.
    pub fn is_playing(&self) -> bool {
        self.session().is_some_and(Session::is_seated)
    }

    /// How much of the level's entities have arrived, from 0 to 1. Play does not wait for it: the
    /// predicted entities come first, and the rest at the pace that the link allows.
    pub fn join_progress(&self) -> f32 {
        self.session()
            .map_or(0.0, |session| f32::from(session.receiver.joined) / f32::from(u8::MAX))
    }

    /// Whether the server is waiting for this client to [load](Self::load) a level.
    pub fn is_loading(&self) -> bool {
        matches!(self.status, Status::Loading(Some(_)))
    }

    /// The server's ticks per second, while this client is connected.
    pub fn tick_rate(&self) -> Option<u32> {
        self.welcome.map(|(_, rate)| rate.0)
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
