//! Tests a [`retick`] game: a server and any number of clients on a virtual clock, over faulty
//! links. A seed decides every fault, so a failure repeats, and a minute of play takes
//! milliseconds.
//!
//! ```
//! # use retick::*;
//! # #[derive(State, Clone, Default)] struct Body { x: f32 }
//! # #[derive(Input, Clone, Default)] struct Walk { speed: f32 }
//! # #[derive(Clone)] struct Walker;
//! # impl Game for Walker {
//! #     type Input = Walk;
//! #     fn schema(schema: &mut Schema) { schema.state::<Body>(); }
//! #     fn joined(&self, sim: &Sim<Self>, player: PlayerId) { sim.spawn(Body::default()).controlled_by(player); }
//! #     fn tick(&self, sim: &Sim<Self>) { sim.each_controlled(|_, walk, body: &mut Body| body.x += walk.speed * sim.dt()); }
//! # }
//! use retick_lab::{Lab, Link};
//!
//! let mut lab = Lab::new(Walker, Link::rtt_ms(150).jitter_ms(20).loss(0.05), 7);
//! let (walker, _watcher) = (lab.join(), lab.join());
//! lab.hold(walker, Walk { speed: 2.0 });
//! lab.run(600);
//! lab.settle().unwrap();
//! ```

mod link;
mod machine;
mod pipe;
mod relay;

pub use link::Link;
pub use pipe::Pipe;
pub use relay::Relay;

use fastrand::Rng;
use machine::Machine;
use retick::{Channel, Client, Difference, DisconnectReason, Event, Game, PlayerId};
use retick::{Server, ServerConfig, ServerEvent};
use std::collections::BTreeMap;
use std::time::Duration;

/// How long [`Lab::join`] and [`Lab::settle`] wait, in seconds.
const PATIENCE: u64 = 30;

/// A message on its way, as [`Lab::intercept`] sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Packet {
    /// Whose link it is on.
    pub player: PlayerId,
    /// Whether the client sent it.
    pub to_server: bool,
    /// How it travels.
    pub channel: Channel,
    /// What it holds.
    pub bytes: Vec<u8>,
}

/// Why the clients did not end on the server's state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unsettled {
    /// A view differs from the server's world, or the world has not come to rest.
    #[error("{0} differs from the server in {1}")]
    Differs(PlayerId, Difference),
    /// A client has lost its connection.
    #[error("{0} is disconnected: {1}")]
    Disconnected(PlayerId, DisconnectReason),
    /// A client has never shown anything.
    #[error("{0} has not finished joining")]
    Joining(PlayerId),
}

type Interceptor = Box<dyn FnMut(&mut Packet) -> bool>;

/// A server and its clients, on a virtual clock.
///
/// Each client has its own clock, and by default one frame for each tick, at a random phase.
///
/// # Panics
///
/// A method panics if it is given a player who is not in the lab.
pub struct Lab<G: Game> {
    server: Server<G>,
    server_events: Vec<ServerEvent>,
    server_stalled_until: Duration,
    machines: BTreeMap<PlayerId, Machine<G>>,
    /// For clients that join.
    link: Link,
    interceptor: Interceptor,
    rng: Rng,
    ticks: u64,
}

impl<G: Game> Lab<G> {
    /// A lab with a default server and no clients. Those that join get `link`.
    pub fn new(game: G, link: Link, seed: u64) -> Self {
        Self::with_config(game, ServerConfig::default(), link, seed)
    }

    /// The same, with other settings for the server. Unless they have a seed, they get this one.
    ///
    /// # Panics
    ///
    /// If a setting is out of range.
    #[track_caller]
    pub fn with_config(game: G, config: ServerConfig, link: Link, seed: u64) -> Self {
        let config = ServerConfig { seed: config.seed.or(Some(seed.into())), ..config };
        let server = Server::with_config(game, config).unwrap_or_else(|error| panic!("{error}"));
        Self {
            server,
            server_events: Vec::new(),
            server_stalled_until: Duration::ZERO,
            machines: BTreeMap::new(),
            link,
            interceptor: Box::new(|_| true),
            rng: Rng::with_seed(seed),
            ticks: 0,
        }
    }

    /// Adds a default client, with a clone of the server's game, and runs until it is playing.
    ///
    /// # Panics
    ///
    /// If it is not playing after 30 seconds.
    #[track_caller]
    pub fn join(&mut self) -> PlayerId
    where
        G: Clone,
    {
        self.join_with(Client::new(self.server.game().clone()))
    }

    /// The same, with a client that you have set up.
    #[track_caller]
    pub fn join_with(&mut self, client: Client<G>) -> PlayerId {
        let player = self.connect(client);
        if let Err(problem) = self.run_until(1, |lab| lab.is_playing(player)) {
            panic!("{problem}");
        }
        player
    }

    /// Adds a client without running the lab. Its handshake begins in its first frame.
    pub fn connect(&mut self, client: Client<G>) -> PlayerId {
        let (now, frame) = (self.now(), self.duration(1));
        let player = self.server.connect(now);
        self.machines.insert(player, Machine::new(client, self.link, now, frame, &mut self.rng));
        player
    }

    /// Gives a player a new client over a new connection, in place of its old one.
    ///
    /// # Panics
    ///
    /// If the server has let the player go.
    #[track_caller]
    pub fn reconnect(&mut self, player: PlayerId, client: Client<G>) {
        let (now, frame) = (self.now(), self.duration(1));
        assert!(self.server.reconnect(now, player), "{player} has left: use `connect`");
        self.machines.insert(player, Machine::new(client, self.link, now, frame, &mut self.rng));
    }

    /// Takes a client away, as if its process had died and the server had noticed.
    pub fn kill(&mut self, player: PlayerId) {
        self.machines.remove(&player);
        self.server.disconnect(player, DisconnectReason::Transport("the client died".into()));
    }

    /// Gives a client this input in every frame from now on.
    #[track_caller]
    pub fn hold(&mut self, player: PlayerId, input: G::Input) {
        self.machine_mut(player).held = input;
    }

    /// Gives a client this input in its next frame only, in place of any other.
    #[track_caller]
    pub fn tap(&mut self, player: PlayerId, input: G::Input) {
        self.machine_mut(player).tapped = Some(input);
    }

    /// Lets the time of this many ticks pass.
    pub fn run(&mut self, ticks: u64) {
        self.advance(ticks, |_, _, _| None);
    }

    /// The same, and `play` gives the input for each frame of each client. It sees the view and the
    /// events of that client's last frame.
    pub fn run_with(
        &mut self,
        ticks: u64,
        mut play: impl FnMut(PlayerId, &Client<G>, &[Event]) -> G::Input,
    ) {
        self.advance(ticks, |player, client, events| Some(play(player, client, events)));
    }

    fn advance(
        &mut self,
        ticks: u64,
        mut play: impl FnMut(PlayerId, &Client<G>, &[Event]) -> Option<G::Input>,
    ) {
        let (mut now, end) = (self.now(), self.duration(self.ticks + ticks));
        self.ticks += ticks;
        loop {
            let frames = self.machines.iter().map(|(&player, it)| (it.frame_at(), Some(player)));
            let tick = (self.server.next_tick_at().max(self.server_stalled_until), None);
            let (due, who) = frames.fold(tick, Ord::min);
            now = now.max(due);
            match who {
                _ if now >= end => return,
                None => self.update_server(now),
                Some(player) => {
                    self.update_client(now, player, |client, events| play(player, client, events))
                }
            }
        }
    }

    fn update_server(&mut self, now: Duration) {
        for (&player, machine) in &mut self.machines {
            while let Some((arrival, channel, bytes)) = machine.up.receive(now) {
                let arrival = arrival.max(self.server_stalled_until);
                let _ = self.server.receive(arrival, player, channel, &bytes);
            }
        }
        self.server.update(now, &mut self.server_events);
        while let Some((player, channel, bytes)) = self.server.poll_transmit() {
            let mut packet = Packet { player, to_server: false, channel, bytes: bytes.to_vec() };
            if let Some(machine) = self.machines.get_mut(&player)
                && (self.interceptor)(&mut packet)
            {
                machine.down.send(now, packet.channel, packet.bytes);
            }
        }
    }

    fn update_client(
        &mut self,
        now: Duration,
        player: PlayerId,
        play: impl FnOnce(&Client<G>, &[Event]) -> Option<G::Input>,
    ) {
        let Some(machine) = self.machines.get_mut(&player) else { return };
        machine.run_frame(now, play);
        while let Some((channel, bytes)) = machine.client.poll_transmit() {
            let mut packet = Packet { player, to_server: true, channel, bytes: bytes.to_vec() };
            if (self.interceptor)(&mut packet) {
                machine.up.send(now, packet.channel, packet.bytes);
            }
        }
    }

    /// Ends every fault and stall, and the interceptor. Round trips stay.
    pub fn heal(&mut self) {
        let now = self.now();
        self.link = self.link.healed();
        self.interceptor = Box::new(|_| true);
        self.server_stalled_until = self.server_stalled_until.min(now);
        for machine in self.machines.values_mut() {
            machine.set_link(now, machine.up.link.healed());
            machine.stalled_until = machine.stalled_until.min(now);
        }
    }

    /// Heals the links, lets go of all input, and runs until every client has shown the server's
    /// state for a second. For that, the game must come to rest when nobody plays.
    ///
    /// # Errors
    ///
    /// What is still wrong after 30 seconds.
    pub fn settle(&mut self) -> Result<(), Unsettled> {
        self.heal();
        for machine in self.machines.values_mut() {
            machine.held = G::Input::default();
        }
        self.run_until(self.server.tick_rate().into(), |lab| {
            lab.machines.iter().try_for_each(|(&player, machine)| {
                lab.is_playing(player)?;
                let difference = lab.server.difference(player, machine.client.view());
                difference.map_or(Ok(()), |difference| Err(Unsettled::Differs(player, difference)))
            })
        })
    }

    /// Checks that `tick` is deterministic. It keeps every tick of the server while `play` runs the lab.
    /// Then `twin` runs each twice more, on the same state and input.
    ///
    /// Build `twin` afresh, as another peer would: a clone may share hidden state, and has the same
    /// hash maps. The check sleeps for a second in between, so that a clock in `tick` has moved.
    ///
    /// # Errors
    ///
    /// The first field or effect that differs, with its tick and both values.
    ///
    /// # Panics
    ///
    /// If `play` changes the level.
    #[track_caller]
    pub fn check_determinism(
        &mut self,
        twin: &G,
        play: impl FnOnce(&mut Self),
    ) -> Result<(), Difference> {
        self.server.keep_ticks();
        play(self);
        std::thread::sleep(Duration::from_secs(1));
        self.server.replay_kept_ticks(twin).map_or(Ok(()), Err)
    }

    /// Runs until `check` has passed for `ticks` in a row.
    fn run_until(
        &mut self,
        ticks: u64,
        check: impl Fn(&Self) -> Result<(), Unsettled>,
    ) -> Result<(), Unsettled> {
        let (deadline, mut streak) =
            (self.ticks + PATIENCE * u64::from(self.server.tick_rate()), 0);
        while streak < ticks {
            self.run(1);
            streak = match check(self) {
                Ok(()) => streak + 1,
                Err(problem) if self.ticks >= deadline => return Err(problem),
                Err(_) => 0,
            };
        }
        Ok(())
    }

    fn is_playing(&self, player: PlayerId) -> Result<(), Unsettled> {
        let client = self.client(player);
        match client.disconnect_reason() {
            Some(reason) => Err(Unsettled::Disconnected(player, reason.clone())),
            None => client.is_playing().then_some(()).ok_or(Unsettled::Joining(player)),
        }
    }

    /// Changes a client's link for the packets that follow.
    #[track_caller]
    pub fn set_link(&mut self, player: PlayerId, link: Link) {
        let now = self.now();
        self.machine_mut(player).set_link(now, link);
    }

    /// Sets a client's frames per second.
    ///
    /// # Panics
    ///
    /// If that is not from 0.01 to 100,000.
    #[track_caller]
    pub fn set_frame_rate(&mut self, player: PlayerId, per_second: f64) {
        assert!((0.01..=1e5).contains(&per_second), "{per_second} frames a second is out of range");
        self.machine_mut(player).frame = Duration::from_secs_f64(1.0 / per_second);
    }

    /// The client runs no frame for this long. Its packets queue up.
    #[track_caller]
    pub fn stall_client(&mut self, player: PlayerId, time: Duration) {
        self.machine_mut(player).stalled_until = self.now() + time;
    }

    /// The server is not updated for this long. Its packets queue up.
    pub fn stall_server(&mut self, time: Duration) {
        self.server_stalled_until = self.now() + time;
    }

    /// Shows `interceptor` each message before the link gets it. It can change the message, or drop
    /// it by returning `false`.
    pub fn intercept(&mut self, interceptor: impl FnMut(&mut Packet) -> bool + 'static) {
        self.interceptor = Box::new(interceptor);
    }

    /// The time on the server's clock.
    pub fn now(&self) -> Duration {
        self.duration(self.ticks)
    }

    fn duration(&self, ticks: u64) -> Duration {
        Duration::from_secs(ticks) / self.server.tick_rate()
    }

    /// The server.
    pub fn server(&self) -> &Server<G> {
        &self.server
    }

    /// The server, to edit its world or disconnect a player.
    pub fn server_mut(&mut self) -> &mut Server<G> {
        &mut self.server
    }

    /// The players in the lab, in the order in which they came.
    pub fn players(&self) -> Vec<PlayerId> {
        self.machines.keys().copied().collect()
    }

    /// A player's client.
    #[track_caller]
    pub fn client(&self, player: PlayerId) -> &Client<G> {
        &self.machines.get(&player).unwrap_or_else(|| unknown(player)).client
    }

    /// A player's client, to disconnect it.
    #[track_caller]
    pub fn client_mut(&mut self, player: PlayerId) -> &mut Client<G> {
        &mut self.machine_mut(player).client
    }

    /// A client's events since the last call.
    #[track_caller]
    pub fn take_events(&mut self, player: PlayerId) -> Vec<Event> {
        std::mem::take(&mut self.machine_mut(player).events)
    }

    /// The server's events since the last call.
    pub fn take_server_events(&mut self) -> Vec<ServerEvent> {
        std::mem::take(&mut self.server_events)
    }

    #[track_caller]
    fn machine_mut(&mut self, player: PlayerId) -> &mut Machine<G> {
        self.machines.get_mut(&player).unwrap_or_else(|| unknown(player))
    }
}

fn unknown(player: PlayerId) -> ! {
    panic!("{player} is not in this lab: use an id from `join` or `connect`")
}
