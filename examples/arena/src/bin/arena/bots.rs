//! Bots that join a server from outside, as a load.

use crate::credentials::Credentials;
use anyhow::{Result, bail, ensure};
use arena::crew::Crew;
use retick::ClientStats;
use retick_net::Connection;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Options {
    /// The server's host and port.
    address: String,
    #[command(flatten)]
    credentials: Credentials,
    /// How many bots join.
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=128))]
    count: u16,
    /// How long they play, once all have joined.
    #[arg(long, default_value_t = 60)]
    seconds: u32,
}

pub fn play(Options { address, credentials, count, seconds }: &Options) -> Result<()> {
    let trust = credentials.trust()?;
    ensure!(
        *count == 1 || credentials.ticket().token.is_empty(),
        "a token lets one in: give --count 1"
    );
    let connections =
        (0..*count).map(|_| Connection::open_with(address, &trust, credentials.ticket()));
    let mut crew = Crew::new(connections.collect::<Result<Vec<_>, _>>()?);
    let outcome = run(&mut crew, Duration::from_secs((*seconds).into()));
    crew.close();
    outcome
}

fn run(crew: &mut Crew, length: Duration) -> Result<()> {
    let mut next = Instant::now();
    let mut frame = |crew: &mut Crew| {
        next = Instant::now().max(next + Duration::from_secs(1) / 60);
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
        crew.update();
        match crew.clients().find_map(|client| client.disconnect_reason()) {
            Some(reason) => bail!("{reason}"),
            None => Ok(()),
        }
    };
    while !crew.clients().all(|client| client.is_playing()) {
        frame(crew)?;
    }
    println!("{} joined", crew.clients().count());
    let tick =
        |crew: &Crew| crew.clients().map(|client| client.view().time().tick.0).max().unwrap_or(0);
    let (began, first, mut frames) = (Instant::now(), tick(crew), 0);
    while began.elapsed() < length {
        frame(crew)?;
        frames += 1;
    }
    ensure!(frames > 0, "nothing was played: give --seconds above 0");
    let (seconds, count) = (began.elapsed().as_secs_f64(), crew.clients().count() as f64);
    let mean = |of: fn(ClientStats) -> f64| {
        crew.clients().map(|client| of(client.stats())).sum::<f64>() / count
    };
    println!(
        "{:.1} server ticks and {:.1} frames a second. Each bot: a round trip of {:.1} ms, {:.0} kbit/s down",
        (tick(crew) - first) as f64 / seconds,
        f64::from(frames) / seconds,
        mean(|it| it.round_trip.as_secs_f64() * 1e3),
        mean(|it| it.traffic.bytes_received as f64) * 8e-3 / seconds,
    );
    Ok(())
}
