//! How each client of a match fared.

use crate::repeats::Repeats;
use anyhow::{Result, bail};
use arena::game::Arena;
use retick::{Client, ClientStats, Event, Moment, PlayerId, PlayerStats, Server};
use std::io::Write;
use std::time::Duration;

/// Watches one client from frame to frame.
#[derive(Default)]
pub struct Watch {
    /// How many frames saw each round trip, by millisecond.
    round_trips: std::collections::BTreeMap<u128, u64>,
    times: [Moment; 2],
    view_reversals: u64,
    pub repeats: Repeats,
}

impl Watch {
    pub fn frame(&mut self, client: &Client<Arena>, events: &[Event]) {
        self.repeats.count(events, client.view());
        let times = [client.view().time(), client.view().predicted_time()];
        self.view_reversals += u64::from(times.iter().zip(self.times).any(|(new, old)| *new < old));
        self.times = times;
        if client.is_playing() {
            *self.round_trips.entry(client.stats().round_trip.as_millis()).or_default() += 1;
        }
    }

    fn median_round_trip_ms(&self) -> u128 {
        let mut rest = self.round_trips.values().sum::<u64>() / 2;
        let mut counts = self.round_trips.iter();
        let median =
            counts.find(|(_, count)| rest.checked_sub(**count).map(|left| rest = left).is_none());
        median.map_or(0, |(ms, _)| *ms)
    }

    /// The client's figures as play ends.
    pub fn finish(&self, client: &Client<Arena>, server: &Server<Arena>) -> Row {
        Row {
            round_trip_ms: self.median_round_trip_ms(),
            view_reversals: self.view_reversals,
            client: client.stats(),
            server: client.player().and_then(|player| server.stats(player)).unwrap_or_default(),
            problem: None,
        }
    }
}

pub struct Row {
    pub round_trip_ms: u128,
    pub view_reversals: u64,
    pub client: ClientStats,
    pub server: PlayerStats,
    /// Why the client did not end on the server's state.
    pub problem: Option<String>,
}

pub fn problem(client: &Client<Arena>, server: &Server<Arena>) -> Option<String> {
    let player: Option<PlayerId> = client.player().filter(|_| client.is_playing());
    match (client.disconnect_reason(), player) {
        (Some(reason), _) => Some(reason.to_string()),
        (None, None) => Some("it never finished joining".into()),
        (None, Some(player)) => server.difference(player, client.view()).map(|it| it.to_string()),
    }
}

pub fn print(rows: &[Row], played: Duration) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    let kbps = |bytes: u64| bytes as f64 * 8.0 / 1_000.0 / played.as_secs_f64().max(1e-9);
    writeln!(
        out,
        "client  round trip  down kbit/s  up kbit/s  rollbacks  late inputs  on server's state"
    )?;
    for (n, Row { round_trip_ms, client, server, problem, .. }) in rows.iter().enumerate() {
        let (down, up) = (kbps(server.traffic.bytes_sent), kbps(client.traffic.bytes_sent));
        let late = format!("{} of {}", server.late_inputs, server.inputs);
        let (rollbacks, agrees) = (client.rollbacks, if problem.is_none() { "yes" } else { "NO" });
        writeln!(
            out,
            "{n:>6}  {round_trip_ms:>7} ms  {down:>11.1}  {up:>9.1}  {rollbacks:>9}  {late:>11}  {agrees}"
        )?;
    }
    if verdict(rows).is_ok() {
        writeln!(out, "Every client ended on the server's state.")?;
    }
    Ok(())
}

pub fn verdict(rows: &[Row]) -> Result<()> {
    match rows.iter().enumerate().find_map(|(n, row)| Some((n, row.problem.as_ref()?))) {
        Some((n, problem)) => bail!("client {n} did not end on the server's state: {problem}"),
        None => Ok(()),
    }
}
