//! The settings of a server and of a client.

use crate::limits::{MAX_BUFFER, MAX_REWIND, MAX_START_TICK, MAX_TICK_RATE, MIN_BUDGET_BYTES};
use crate::time::Tick;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::time::Duration;

/// The settings of a [`Server`](crate::Server). Write the ones that you change, and then
/// `..Default::default()`.
///
/// ```
/// # use retick::*;
/// # fn start<G: Game>(game: G) -> Result<Server<G>, ConfigError> {
/// Server::with_config(game, ServerConfig { tick_rate: 30, ..Default::default() })
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct ServerConfig {
    /// Ticks per second. Clients learn it in the handshake. The default is 60.
    pub tick_rate: u32,
    /// The tick before the first that runs. The default is 0.
    pub start_tick: Tick,
    /// Clients get a snapshot after every this many ticks. More than 1 has to leave five snapshots a
    /// second. The default is 1.
    pub ticks_per_snapshot: u32,
    /// The most bytes that a client gets for each tick, on average. The default is `None`.
    pub budget_bytes: Option<usize>,
    /// Whether a client's budget also backs off when its link is full. The default is `true`.
    pub adaptive_budget: bool,
    /// How many threads encode snapshots, each for a share of the clients. Any number gives the same
    /// bytes. More than one needs the `rayon` feature, and borrows from rayon's pool. The default is 1.
    pub encoding_threads: usize,
    /// How far back lag compensation looks. A player with more latency has to lead targets by the
    /// excess. The default is 500 ms.
    pub max_rewind: Duration,
    /// Decides all random numbers, the secret ones too, so set it only in tests. The default,
    /// `None`, takes one that nobody can guess.
    pub seed: Option<u128>,
    /// For tests: each snapshot updates at most this many entities, from 1 to 64. The others wait
    /// their turn, as they would on a link that is full. The default is `None`.
    pub partial_snapshots: Option<usize>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            tick_rate: 60,
            start_tick: Tick(0),
            max_rewind: Duration::from_millis(500),
            ticks_per_snapshot: 1,
            budget_bytes: None,
            adaptive_budget: true,
            encoding_threads: 1,
            seed: None,
            partial_snapshots: None,
        }
    }
}

impl ServerConfig {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        within("tick_rate", self.tick_rate, 1..=MAX_TICK_RATE)?;
        within("start_tick", self.start_tick.0, 0..=MAX_START_TICK)?;
        within("ticks_per_snapshot", self.ticks_per_snapshot, 1..=(self.tick_rate / 5).max(1))?;
        within(
            "budget_bytes",
            self.budget_bytes.unwrap_or(MIN_BUDGET_BYTES),
            MIN_BUDGET_BYTES..=1 << 30,
        )?;
        within("encoding_threads", self.encoding_threads, 1..=256)?;
        if self.encoding_threads > 1 && !cfg!(feature = "rayon") {
            return Err(ConfigError(
                "`encoding_threads` above 1 needs retick's `rayon` feature".into(),
            ));
        }
        within("max_rewind", self.max_rewind, Duration::ZERO..=MAX_REWIND)?;
        within("partial_snapshots", self.partial_snapshots.unwrap_or(1), 1..=64)
    }
}

/// The settings of a [`Client`](crate::Client). Write the ones that you change, and then
/// `..Default::default()`.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    /// The most ticks that a rollback replays, from 1 to 1,024. Latency beyond that becomes input
    /// delay. The default is 64.
    pub max_rollback_ticks: u32,
    /// How long the view takes to ease a correction away. Zero shows corrections at once. The
    /// default is 200 ms.
    pub smoothing: Duration,
    /// How long interpolated entities keep moving when the server's data runs out. The default is
    /// 100 ms.
    pub max_extrapolation: Duration,
    /// How far interpolated entities are shown behind the arrival of their state. The default,
    /// `None`, keeps the least delay that covers the link's jitter and loss.
    pub interpolation_delay: Option<Duration>,
    /// How early inputs aim to reach the server when they meet no jitter or loss. The default,
    /// `None`, keeps the least margin that gets them there in time.
    pub input_margin: Option<Duration>,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            max_rollback_ticks: 64,
            smoothing: Duration::from_millis(200),
            max_extrapolation: Duration::from_millis(100),
            interpolation_delay: None,
            input_margin: None,
        }
    }
}

impl ClientConfig {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let buffer = |name, time| within(name, time, Duration::ZERO..=MAX_BUFFER);
        within("max_rollback_ticks", self.max_rollback_ticks, 1..=1_024)?;
        buffer("max_extrapolation", self.max_extrapolation)?;
        buffer("interpolation_delay", self.interpolation_delay.unwrap_or_default())?;
        buffer("input_margin", self.input_margin.unwrap_or_default())
    }
}

/// A setting is out of range, or a level is not the one asked for. The message says which.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

fn within<T: PartialOrd + Debug>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), ConfigError> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    Err(ConfigError(format!("`{name}` is {value:?}, but must be from {low:?} to {high:?}")))
}
