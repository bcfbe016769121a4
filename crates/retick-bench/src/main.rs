//! Measures retick through its public API, with default settings.

mod bevy;
mod chart;
mod compare;
mod features;
mod game;
mod messages;
mod replay;
mod run;
mod scenario;
mod session;
mod shapes;
mod trace;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use scenario::Name;
use std::path::PathBuf;
use std::process::ExitCode;

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

/// Runs a benchmark scenario, and prints its figures as a line of JSON.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Arguments {
    #[arg(required = true)]
    scenario: Option<Name>,
    /// Multiplies the number of entities, spawns, items, effects, targets, calls or prefabs.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    scale: u32,
    /// How many threads encode snapshots, in the scenarios with drones or bodies.
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Runs the server and each client in a Bevy App, through the plugins.
    #[arg(long, global = true)]
    bevy: bool,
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
    /// Reads the table of `compare` from standard input, and prints it as an SVG chart.
    Chart,
    /// Records a minute of `crowd`, and times that, its playback and seeks.
    Replay {
        /// A new file, which is left for `retick inspect`.
        file: PathBuf,
    },
    /// Plays recorded motion to one client, and also prints the bits for each live row.
    Trace {
        /// CSV with the columns tick,id,alive,px,py,pz,qx,qy,qz,qw,vx,vy,vz,wx,wy,wz.
        file: PathBuf,
    },
}

fn main() -> ExitCode {
    execute(Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute(Arguments { scenario, scale, threads, bevy, command }: Arguments) -> Result<ExitCode> {
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its times mean nothing. Add `--release`.");
    }
    let outcome = match (command, scenario) {
        (Some(Command::Compare { scenarios, runs }), _) => {
            compare::compare(
                if scenarios.is_empty() { &Name::SHARED } else { &scenarios },
                runs,
                bevy,
            )?;
            return Ok(ExitCode::SUCCESS);
        }
        (Some(Command::Chart), _) => {
            print!("{}", chart::draw(&std::io::read_to_string(std::io::stdin())?)?);
            return Ok(ExitCode::SUCCESS);
        }
        (Some(Command::Replay { file }), _) => {
            let figures = replay::run(&file)?;
            return report(&figures, figures.verified);
        }
        (Some(Command::Trace { file }), _) => run::Outcome::new("trace", trace::play(&file)?),
        (None, name) => run::run(name.context("name a scenario")?, scale, threads, bevy)?,
    };
    report(&outcome, outcome.verified)
}

fn report(figures: &impl serde::Serialize, verified: bool) -> Result<ExitCode> {
    println!("{}", serde_json::to_string(figures)?);
    Ok(if verified { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
