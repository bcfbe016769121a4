//! A server and its clients in lock step, with a stopwatch around everything that they do.
//!
//! The lab is not used here, because its links and timing must be those of the peers.

use crate::scenario::Rng;
use retick::{Channel, Client, Difference, Event, Game, PlayerId, Server, ServerEvent, View};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

const WARM_UP_TICKS: u32 = 120;
const MEASURED_TICKS: u32 = 600;
const SETTLE_TICKS: u32 = 120;

/// One direction of a link.
struct Pipe {
    delay: u32,
    loss_percent: u32,
    rng: Rng,
    in_flight: VecDeque<(u32, Channel, Vec<u8>)>,
    /// Lost ones included.
    bytes: usize,
}

impl Pipe {
    fn new((delay, loss_percent): (u32, u32), seed: u32) -> Self {
        Self { delay, loss_percent, rng: Rng::new(seed), in_flight: VecDeque::new(), bytes: 0 }
    }

    fn send(&mut self, tick: u32, channel: Channel, bytes: &[u8]) {
        assert!(channel != Channel::Datagram || bytes.len() <= 1_200, "an oversized datagram");
        self.bytes += bytes.len();
        if channel != Channel::Datagram || self.rng.next() % 100 >= self.loss_percent {
            self.in_flight.push_back((tick + self.delay, channel, bytes.to_vec()));
        }
    }

    fn arrived(&self, tick: u32) -> impl Iterator<Item = (Channel, &[u8])> {
        let arrived = self.in_flight.iter().take_while(move |(due, ..)| *due <= tick);
        arrived.map(|(_, channel, bytes)| (*channel, &bytes[..]))
    }

    fn discard_arrived(&mut self, tick: u32) {
        self.in_flight.retain(|(due, ..)| *due > tick);
    }
}

pub struct Peer<G: Game> {
    pub client: Client<G>,
    pub player: PlayerId,
    down: Pipe,
    up: Pipe,
}

impl<G: Game> Peer<G> {
    pub fn bytes_down(&self) -> usize {
        self.down.bytes
    }
}

/// What the players of a workload do.
pub trait Pilot<G: Game> {
    fn input(&mut self, client: usize, tick: u32) -> G::Input;

    /// Reads every displayed position once.
    fn draw(view: &View);

    /// What the host does before a tick. This counts as the server's time.
    fn host(&mut self, _server: &mut Server<G>) {}

    /// The server's update.
    fn serve(&mut self, server: &mut Server<G>, now: Duration, events: &mut Vec<ServerEvent>) {
        self.host(server);
        server.update(now, events);
    }

    /// A client's frame.
    fn frame(
        &mut self,
        (_, client): (usize, &mut Client<G>),
        now: Duration,
        input: G::Input,
        events: &mut Vec<Event>,
    ) {
        client.update(now, input, events);
        Self::draw(client.view());
    }

    /// Whether what a client draws from is the same as its view.
    fn shows(&self, _client: usize, _view: &View) -> bool {
        true
    }

    /// Looks at the events of a frame. This is not timed.
    fn hear(&mut self, _client: usize, _events: &[Event]) {}
}

/// Means over the measured ticks, for one client where that applies.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Figures {
    pub server_us: f64,
    pub client_us: f64,
    /// What one tick or frame in a hundred exceeds.
    pub server_p99_us: f64,
    pub client_p99_us: f64,
    pub down_bytes: f64,
    pub up_bytes: f64,
    pub rollbacks: f64,
    pub replayed_ticks: f64,
    /// The longest that a changed entity went unsent.
    #[serde(default)]
    pub longest_wait_ticks: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits_per_row: Option<f64>,
    /// How many RPCs the server would send to all clients if it did nothing else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spawn: Option<crate::messages::Spawn>,
    /// The `server_us` of the same world without its identities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub without_identities_us: Option<f64>,
    /// The most heap that the server and all clients held together, in MB.
    #[serde(default)]
    pub peak_mb: f64,
    /// What the server and one client hold at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_mb: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_mb: Option<f64>,
}

pub struct Session<G: Game, P> {
    pub server: Server<G>,
    pub peers: Vec<Peer<G>>,
    pub tick: u32,
    pub pilot: P,
    /// The time of each tick and each frame.
    server_times: Vec<Duration>,
    client_times: Vec<Duration>,
    events: (Vec<ServerEvent>, Vec<Event>),
}

impl<G: Game + Clone, P: Pilot<G>> Session<G, P> {
    /// Each link is a one-way delay in ticks and a loss in percent.
    pub fn new(mut server: Server<G>, pilot: P, links: impl Iterator<Item = (u32, u32)>) -> Self {
        let peers = (0..).zip(links).map(|(n, link)| Peer {
            client: Client::new(server.game().clone()),
            player: server.connect(Duration::ZERO),
            down: Pipe::new(link, 2_000_000 + n),
            up: Pipe::new(link, 3_000_000 + n),
        });
        Self {
            peers: peers.collect(),
            server,
            tick: 0,
            pilot,
            server_times: Vec::new(),
            client_times: Vec::new(),
            events: Default::default(),
        }
    }

    pub fn run(&mut self, ticks: u32) {
        (0..ticks).for_each(|_| self.step());
    }

    pub fn join_and_measure(&mut self) -> anyhow::Result<Figures> {
        while self.peers.iter().any(|peer| peer.client.join_progress() < 1.0) {
            anyhow::ensure!(self.tick < 12_000, "the clients never got the whole world");
            self.step();
        }
        self.run(WARM_UP_TICKS);
        Ok(self.measure(MEASURED_TICKS))
    }

    /// Call it once all motion has stopped.
    pub fn settle(&mut self) {
        self.run(SETTLE_TICKS);
    }

    fn step(&mut self) {
        let now = Duration::from_secs(self.tick.into()) / self.server.tick_rate();
        self.tick += 1;
        let (tick, server) = (self.tick, &mut self.server);
        let began = Instant::now();
        for peer in &self.peers {
            for (channel, bytes) in peer.up.arrived(tick) {
                let _ = server.receive(now, peer.player, channel, bytes);
            }
        }
        self.pilot.serve(server, now, &mut self.events.0);
        self.server_times.push(began.elapsed());
        while let Some((player, channel, bytes)) = server.poll_transmit() {
            self.peers[player.0 as usize].down.send(tick, channel, bytes);
        }

        for (n, Peer { client, down, up, .. }) in self.peers.iter_mut().enumerate() {
            let input = self.pilot.input(n, tick);
            let began = Instant::now();
            for (channel, bytes) in down.arrived(tick) {
                let _ = client.receive(now, channel, bytes);
            }
            self.pilot.frame((n, client), now, input, &mut self.events.1);
            self.client_times.push(began.elapsed());
            self.pilot.hear(n, &self.events.1);
            self.events.1.clear();
            down.discard_arrived(tick);
            up.discard_arrived(tick);
            while let Some((channel, bytes)) = client.poll_transmit() {
                up.send(tick, channel, bytes);
            }
        }
        self.events.0.clear();
    }

    /// Checks that every client shows the server's state.
    pub fn agree(&self) -> Result<(), Difference> {
        let mut differences =
            self.peers.iter().filter_map(|it| self.server.difference(it.player, it.client.view()));
        differences.next().map_or(Ok(()), Err)
    }

    #[inline(never)] // So that a profile can leave out the joining.
    pub fn measure(&mut self, ticks: u32) -> Figures {
        let before = self.totals();
        (self.server_times, self.client_times) = Default::default();
        let mut longest_wait_ticks = 0;
        for _ in 0..ticks {
            self.step();
            let stats = self.peers.iter().filter_map(|peer| self.server.stats(peer.player));
            longest_wait_ticks =
                stats.map(|it| it.waiting_ticks).fold(longest_wait_ticks, Ord::max);
        }
        let after = self.totals();
        let (clients, ticks) = (self.peers.len() as f64, f64::from(ticks));
        let mean =
            |total: usize, over: f64| ((after[total] - before[total]) / over * 10.0).round() / 10.0;
        let [(server_us, server_p99_us), (client_us, client_p99_us)] =
            [&mut self.server_times, &mut self.client_times].map(|times| mean_and_p99(times));
        Figures {
            server_us,
            client_us,
            server_p99_us,
            client_p99_us,
            down_bytes: mean(0, ticks * clients),
            up_bytes: mean(1, ticks * clients),
            rollbacks: mean(2, clients),
            replayed_ticks: mean(3, clients),
            longest_wait_ticks,
            bits_per_row: None,
            calls_per_second: None,
            spawn: None,
            without_identities_us: None,
            server_mb: None,
            client_mb: None,
            peak_mb: megabytes(crate::HEAP.peak_usage()),
        }
    }

    /// The heap that the server holds, and one client, in MB.
    pub fn weigh(self) -> (f64, f64) {
        fn freed(value: impl Sized) -> usize {
            let before = crate::HEAP.current_usage();
            drop(value);
            before - crate::HEAP.current_usage()
        }
        let clients = self.peers.len();
        (megabytes(freed(self.server)), megabytes(freed(self.peers) / clients))
    }

    /// In the order of [`Figures`].
    fn totals(&self) -> [f64; 4] {
        let sum = |of: fn(&Peer<G>) -> u64| self.peers.iter().map(of).sum::<u64>() as f64;
        [
            sum(|peer| peer.down.bytes as u64),
            sum(|peer| peer.up.bytes as u64),
            sum(|peer| peer.client.stats().rollbacks),
            sum(|peer| peer.client.stats().replayed_ticks),
        ]
    }
}

/// In microseconds.
pub fn mean_and_p99(times: &mut [Duration]) -> (f64, f64) {
    times.sort_unstable();
    let micros = |time: Duration| (time.as_secs_f64() * 1e7).round() / 10.0;
    let mean = times.iter().sum::<Duration>() / times.len() as u32;
    (micros(mean), micros(times[times.len() * 99 / 100]))
}

pub fn megabytes(bytes: usize) -> f64 {
    (bytes as f64 / 1e5).round() / 10.0
}
