//! Plays the arena with bots: over QUIC in real time, or in the lab on a virtual clock.

mod live;
mod repeats;
mod simulate;
mod table;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Without a command, plays a 10-second match of 8 bots over QUIC on this machine, with a round trip
/// of 150 ms and 5% loss. Exits with 0 only if every client ends on the server's state.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Plays a match on a virtual clock, then heals the links, stops all input, and compares every
    /// client with the server.
    Simulate(simulate::Options),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        None => live::play(),
        Some(Command::Simulate(options)) => simulate::play(&options),
    };
    outcome.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
