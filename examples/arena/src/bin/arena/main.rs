//! The arena's commands.

mod bots;
mod credentials;
mod live;
mod play;
mod repeats;
mod serve;
mod simulate;
mod table;
mod tokens;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Without a command, plays a 10-second match of 8 bots over QUIC on this machine, with a round trip
/// of 150 ms and 5% loss. Exits with 0 only if every client ends on the server's state.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Arguments {
    /// Records the first client's match to a new file, with the cause of each rollback.
    #[arg(long, value_name = "FILE")]
    record: Option<std::path::PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Plays in a window, against bots or on a server. It needs the `window` feature.
    Play(play::Options),
    /// Runs a dedicated server, until SIGTERM or Ctrl-C.
    Serve(serve::Options),
    /// Sends bots to a server.
    Bots(bots::Options),
    /// Writes a new secret key for join tokens to a file, and prints its public key.
    Keygen { file: std::path::PathBuf },
    /// Prints a join token.
    Token(tokens::Options),
    /// Plays a match on a virtual clock, then heals the links, stops all input, and compares every
    /// client with the server.
    Simulate(simulate::Options),
}

fn main() -> ExitCode {
    let Arguments { record, command } = Arguments::parse();
    let outcome = match command {
        None => live::play(record.as_deref()),
        Some(Command::Play(options)) => play::play(&options),
        Some(Command::Serve(options)) => serve::serve(&options),
        Some(Command::Bots(options)) => bots::play(&options),
        Some(Command::Keygen { file }) => tokens::generate_key(&file),
        Some(Command::Token(options)) => tokens::issue(&options),
        Some(Command::Simulate(options)) => simulate::play(&options),
    };
    outcome.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
