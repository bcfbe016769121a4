//! Measures retick through its public API, with default settings.

mod compare;
mod features;
mod game;
mod run;
mod scenario;
mod session;

use anyhow::Result;
use clap::{Parser, Subcommand};
use scenario::Name;
use std::process::ExitCode;

/// Runs a benchmark scenario, and prints its figures as a line of JSON.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Arguments {
    #[arg(required = true)]
    scenario: Option<Name>,
    /// Multiplies the number of drones, bodies, spawns, items, effects or targets.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    scale: u32,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Runs scenarios on retick and on lightyear, and prints a table of both.
    Compare {
        /// All that lightyear has, if none is given.
        scenarios: Vec<Name>,
        /// How many runs each median is taken from.
        #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=99))]
        runs: u32,
    },
}

fn main() -> ExitCode {
    execute(Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute(Arguments { scenario, scale, command }: Arguments) -> Result<ExitCode> {
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its times mean nothing. Add `--release`.");
    }
    if let Some(Command::Compare { scenarios, runs }) = command {
        compare::compare(if scenarios.is_empty() { &Name::SHARED } else { &scenarios }, runs)?;
    }
    let Some(outcome) = scenario.map(|name| run::run(name, scale)).transpose()? else {
        return Ok(ExitCode::SUCCESS);
    };
    println!("{}", serde_json::to_string(&outcome)?);
    Ok(if outcome.verified { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
