//! The server's end.

use super::gauges::Gauges;
use super::port::{Applicant, Knock, LIMITS, Port};
use super::roster::{ListenerConfig, Roster};
use super::{local, spawn, wait_for};
use crate::wire::{Limits, Wire};
use crate::{Certificate, Connection, Error, Stop};
use retick::{DisconnectReason, Game, PlayerId, Refusal, Server, ServerEvent};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc::Receiver;

/// Both ends send a sign of life each second.
const GRACE: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(3)..=Duration::from_secs(86_400);
/// So that a crowd at the door does not make a tick late.
const KNOCKS_PER_UPDATE: usize = 8;

/// Accepts native clients and browsers on a UDP port, and connects them to one [`Server`].
///
/// A server's whole loop is this, or else a call of [`Self::run`]:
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
    port: Arc<Port>,
    knocks: Receiver<Knock>,
    /// The players in this process whom the server has yet to meet.
    locals: Vec<Wire>,
    roster: Roster,
    /// The accounts of those who have left in the last update.
    departed: BTreeMap<PlayerId, String>,
    gauges: Gauges,
    began: Instant,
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
        Self::with_config(address, certificate, ListenerConfig::default())
    }

    /// The same, with other settings.
    ///
    /// # Errors
    ///
    /// Also if the grace is out of range.
    pub fn with_config(
        address: impl ToSocketAddrs + Debug,
        certificate: &Certificate,
        config: ListenerConfig,
    ) -> Result<Self, Error> {
        if !GRACE.contains(&config.grace) {
            return Err(Error::Grace(config.grace));
        }
        let port = Arc::new(Port::bind(address, certificate, config.grace)?);
        Ok(Self::new(port.open_match(&["", &config.name])?, port, config))
    }

    /// A listener for another match on the same port, with a server of its own and perhaps a thread.
    /// It has this one's grace and drain, and no admission hook.
    ///
    /// # Errors
    ///
    /// If a match of that name is running.
    pub fn open_match(&self, name: &str, max_players: usize) -> Result<Self, Error> {
        let config = ListenerConfig { name: name.into(), max_players, ..self.roster.config };
        Ok(Self::new(self.port.open_match(&[name])?, self.port.clone(), config))
    }

    fn new(knocks: Receiver<Knock>, port: Arc<Port>, config: ListenerConfig) -> Self {
        let (gauges, began) = (Gauges::new(&config.name), Instant::now());
        let (locals, roster, departed) = (Vec::new(), Roster::new(config), BTreeMap::new());
        Self { port, knocks, locals, roster, departed, gauges, began }
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Sets who may join. `hook` returns the player's [account](Self::account), or why it may not.
    /// Without one, anyone may.
    ///
    /// It runs inside [`Self::update`], before the game hears of the client, and only if there is
    /// room. It does not run for a player who reconnects, or who is in this process.
    pub fn on_admit(
        &mut self,
        hook: impl FnMut(&Applicant) -> Result<String, Refusal> + Send + 'static,
    ) {
        self.roster.hook = Box::new(hook);
    }

    /// What the admission hook has returned for a player who is here, or has left in the last update.
    pub fn account(&self, player: PlayerId) -> Option<&str> {
        let here = self.roster.seats.get(&player).map(|seat| &seat.account);
        here.or(self.departed.get(&player)).map(String::as_str)
    }

    /// Whether a player has lost its connection or has sent nothing for two seconds, and may yet
    /// come back. That includes one who is loading, is in a background tab, or has hung.
    pub fn is_away(&self, player: PlayerId) -> bool {
        self.roster.seats.get(&player).is_some_and(|seat| seat.is_away(self.began.elapsed()))
    }

    /// Host mode: a connection for a player in this process, on any thread. No limit and no hook
    /// keeps it out.
    pub fn connect_local(&mut self) -> Connection {
        let ((ours, to_server, from_server), (theirs, to_client, from_client)) =
            (Wire::new(LIMITS), Wire::new(Limits::OF_CLIENT));
        for (from, to) in [(from_client, to_server), (from_server, to_client)] {
            spawn(local::carry(from, to)).expect("the port has started the threads");
        }
        self.locals.push(ours);
        Connection::over(theirs)
    }

    /// Sleeps until the server's next tick is due.
    pub fn wait_for_tick(&self, server: &Server<impl Game>) {
        std::thread::sleep(server.next_tick_at().saturating_sub(self.began.elapsed()));
    }

    /// Gives the server what has arrived, [updates](Server::update) it, and sends what it has
    /// queued. Pass the same server each time.
    pub fn update(&mut self, server: &mut Server<impl Game>, events: &mut Vec<ServerEvent>) {
        let (now, known, tick) = (self.began.elapsed(), events.len(), server.tick());
        for wire in self.locals.drain(..) {
            self.roster.seat(server.connect(now), (wire, None), String::new(), now);
        }
        let knocks = std::iter::from_fn(|| self.knocks.try_recv().ok());
        for knock in knocks.filter(|it| !it.verdict.is_closed()).take(KNOCKS_PER_UPDATE) {
            if let Err(refusal) = self.roster.answer(knock, server, now) {
                Gauges::count_refusal(&self.roster.config.name, &refusal);
            }
        }
        self.gauges.received.increment(self.roster.receive(server, self.began));
        server.update(self.began.elapsed(), events);
        events[known..].iter().for_each(|event| self.note(event));
        self.send(server);
        if server.tick() > tick {
            self.gauges.ticks.increment(server.tick().since(tick));
            self.gauges.update.record(self.began.elapsed() - now);
        }
    }

    fn note(&mut self, event: &ServerEvent) {
        let game = &self.roster.config.name;
        match event {
            ServerEvent::Joined(player) | ServerEvent::Rejoined(player) => {
                if let Some(seat) = self.roster.seats.get_mut(player) {
                    let again = std::mem::replace(&mut seat.has_joined, true);
                    tracing::info!(
                        game,
                        player = player.0,
                        account = seat.account,
                        again,
                        "joined"
                    );
                }
            }
            ServerEvent::Left(player, reason) | ServerEvent::Refused(player, reason) => {
                tracing::info!(game, player = player.0, reason = reason.to_string(), "left");
            }
            ServerEvent::FellBehind(lost) => {
                tracing::warn!(game, ?lost, "the server has fallen behind")
            }
            ServerEvent::BadValue { .. } | ServerEvent::BadPiece { .. } => {
                tracing::warn!(game, ?event)
            }
            _ => {}
        }
    }

    fn send(&mut self, server: &mut Server<impl Game>) {
        let mut sent = 0;
        while let Some((player, channel, bytes)) = server.poll_transmit() {
            if let Some(Ok(wire)) = self.roster.seats.get(&player).map(|seat| &seat.wire) {
                wire.send(channel, bytes);
                sent += bytes.len() as u64;
            }
        }
        let gone = self.roster.seats.extract_if(.., |&player, _| !server.is_connected(player));
        self.departed = gone.map(|(player, seat)| (player, seat.account)).collect();
        self.gauges.sent.increment(sent);
        self.gauges.players.set(self.roster.seats.len() as f64);
    }

    /// Runs the match, and calls `host` with the events of each update, until `stop` is requested.
    ///
    /// It then drains: it refuses newcomers, and goes on until the last player has left, or
    /// [`ListenerConfig::drain`] has passed, or `stop` is requested again. Last, it
    /// [closes](Self::close), and `host` hears of those who were still there.
    pub fn run<G: Game>(
        mut self,
        server: &mut Server<G>,
        stop: &Stop,
        mut host: impl FnMut(&mut Server<G>, &mut Self, &[ServerEvent]),
    ) {
        let (mut events, mut draining) = (Vec::new(), None);
        loop {
            self.wait_for_tick(server);
            self.update(server, &mut events);
            host(server, &mut self, &events);
            events.clear();
            if stop.is_requested() {
                let since = draining.get_or_insert_with(|| {
                    tracing::info!(game = self.roster.config.name, "draining");
                    Instant::now()
                });
                self.roster.is_draining = true;
                let is_over = stop.is_urgent() || since.elapsed() >= self.roster.config.drain;
                if is_over || self.roster.seats.values().all(|seat| seat.is_local()) {
                    let events = self.dismiss(server, "it was asked to stop");
                    host(server, &mut self, &events);
                    return self.release();
                }
            }
        }
    }

    /// Tells every client that the server is going, with `reason`, and returns the last events. If
    /// this is the port's last match, it blocks for up to a few seconds, until they have heard, so
    /// that the process can then exit.
    pub fn close(mut self, server: &mut Server<impl Game>, reason: &str) -> Vec<ServerEvent> {
        let events = self.dismiss(server, reason);
        self.release();
        events
    }

    fn dismiss(&mut self, server: &mut Server<impl Game>, reason: &str) -> Vec<ServerEvent> {
        for &player in self.roster.seats.keys() {
            server.disconnect(player, DisconnectReason::ShutDown(reason.into()));
        }
        let mut events = Vec::new();
        self.roster.is_draining = true;
        self.update(server, &mut events);
        events
    }

    fn release(self) {
        if let Some(endpoint) = Arc::into_inner(self.port).map(|port| port.endpoint.clone()) {
            wait_for(async move { endpoint.wait_idle().await });
        }
    }
}
