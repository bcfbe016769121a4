//! A match in the lab.

use crate::table::{self, Row, Watch};
use anyhow::Result;
use arena::bot::Bot;
use arena::game::Arena;
use arena::social::Host;
use arena::tape::Tape;
use clap::value_parser;
use retick::limits::{MAX_START_TICK, MAX_TICK_RATE, MIN_BUDGET_BYTES};
use retick::{Client, ServerConfig, Tick};
use retick_lab::{Lab, Link};
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

const STALL_PERIOD_TICKS: u64 = 1_000;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Options {
    /// Decides every fault and every move.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many bots play.
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u32).range(1..=1_000))]
    clients: u32,
    /// How long the match lasts.
    #[arg(long, default_value_t = 3_600, value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    ticks: u64,
    /// Ticks per second.
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u32).range(1..=i64::from(MAX_TICK_RATE)))]
    tick_rate: u32,
    /// The round trip.
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(..=3_000))]
    rtt_ms: u32,
    /// Each packet is early or late by up to this much.
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u32).range(..=1_000))]
    jitter_ms: u32,
    /// Packets lost, each way.
    #[arg(long, default_value_t = 0.0, value_parser = percent(0.0..=100.0))]
    loss_percent: f64,
    /// Packets that arrive twice, each way.
    #[arg(long, default_value_t = 0.0, value_parser = percent(0.0..=100.0))]
    duplicate_percent: f64,
    /// How fast the clients' clocks run, or how slow if negative.
    #[arg(long, default_value_t = 0.0, value_parser = percent(-20.0..=20.0))]
    drift_percent: f64,
    /// Every 1,000 ticks, each client runs no frame for this long.
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u64).range(..=3_600_000))]
    stall_client_ms: u64,
    /// Every 1,000 ticks, the server stands still for this long.
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u64).range(..=3_600_000))]
    stall_server_ms: u64,
    /// The most bytes that a client gets for each tick. Without it, as many as its link carries.
    #[arg(long, value_parser = value_parser!(u32).range(MIN_BUDGET_BYTES as i64..=1 << 30))]
    budget_bytes: Option<u32>,
    /// The server's tick before the first.
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u64).range(..=MAX_START_TICK))]
    start_tick: u64,
    /// Records the first client's match to a new file, with the cause of each rollback.
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Prints the totals as one line of JSON.
    #[arg(long)]
    json: bool,
}

fn percent(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let value = text.parse().ok().filter(|value| range.contains(value));
        value.ok_or_else(|| format!("write a number from {} to {}", range.start(), range.end()))
    }
}

/// Sums over all clients.
#[derive(serde::Serialize)]
struct Totals {
    converged: bool,
    inputs: u64,
    late_inputs: u64,
    rollbacks: u64,
    replayed_ticks: u64,
    resyncs: u64,
    view_reversals: u64,
    repeated_effects: u64,
    repeated_spawns: u64,
    down_bytes: u64,
    up_bytes: u64,
}

pub fn play(options: &Options) -> Result<()> {
    let config = ServerConfig {
        tick_rate: options.tick_rate,
        start_tick: Tick(options.start_tick),
        budget_bytes: options.budget_bytes.map(|bytes| bytes as usize),
        ..ServerConfig::default()
    };
    let link = Link::rtt_ms(options.rtt_ms)
        .jitter_ms(options.jitter_ms)
        .loss(options.loss_percent / 100.0)
        .duplicate(options.duplicate_percent / 100.0)
        .drift(options.drift_percent / 100.0);
    let mut lab = Lab::with_config(Arena::default(), config, link, options.seed);
    let players: Vec<_> =
        (0..options.clients).map(|_| lab.connect(Client::new(Arena::default()))).collect();
    let mut seeds = fastrand::Rng::with_seed(!options.seed);
    let mut bots: Vec<_> =
        players.iter().map(|_| (Bot::new(seeds.u64(..)), Watch::default())).collect();

    let (mut host, mut tape) = (Host::default(), Tape::new(options.record.as_deref())?);
    lab.client_mut(players[0]).explain_rollbacks(options.record.is_some());
    for tick in 1..=options.ticks {
        lab.run_with(1, |player, client, events| {
            let (bot, watch) = &mut bots[player.0 as usize];
            watch.frame(client, events);
            if player == players[0] {
                tape.add_client(client, events);
            }
            bot.play(client)
        });
        // The two kinds of stall take turns, so that each is seen alone.
        if tick % STALL_PERIOD_TICKS == STALL_PERIOD_TICKS / 4 {
            let stall = Duration::from_millis(options.stall_client_ms);
            players.iter().for_each(|&player| lab.stall_client(player, stall));
        } else if tick % STALL_PERIOD_TICKS == STALL_PERIOD_TICKS * 3 / 4 {
            lab.stall_server(Duration::from_millis(options.stall_server_ms));
        }
        let events = lab.take_server_events();
        host.update(lab.server_mut(), &events);
        for (&player, (bot, _)) in players.iter().zip(&mut bots) {
            lab.take_events(player);
            bot.talk(lab.client_mut(player));
        }
    }

    tape.finish()?;
    let played = lab.now();
    let finish =
        |(&player, (_, watch)): (_, &(_, Watch))| watch.finish(lab.client(player), lab.server());
    let mut rows: Vec<Row> = players.iter().zip(&bots).map(finish).collect();
    if lab.settle().is_err() {
        for (row, &player) in rows.iter_mut().zip(&players) {
            row.problem = table::problem(lab.client(player), lab.server());
        }
    }
    match options.json {
        true => writeln!(std::io::stdout(), "{}", serde_json::to_string(&totals(&rows, &bots))?)?,
        false => table::print(&rows, played)?,
    }
    table::verdict(&rows)
}

fn totals(rows: &[Row], bots: &[(Bot, Watch)]) -> Totals {
    let sum = |of: fn(&Row) -> u64| rows.iter().map(of).sum();
    Totals {
        converged: table::verdict(rows).is_ok(),
        inputs: sum(|row| row.server.inputs),
        late_inputs: sum(|row| row.server.late_inputs),
        rollbacks: sum(|row| row.client.rollbacks),
        replayed_ticks: sum(|row| row.client.replayed_ticks),
        resyncs: sum(|row| row.client.resyncs),
        view_reversals: sum(|row| row.view_reversals),
        repeated_effects: bots.iter().map(|(_, watch)| watch.repeats.effects).sum(),
        repeated_spawns: bots.iter().map(|(_, watch)| watch.repeats.spawns).sum(),
        down_bytes: sum(|row| row.server.traffic.bytes_sent),
        up_bytes: sum(|row| row.client.traffic.bytes_sent),
    }
}
