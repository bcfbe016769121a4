//! Runs scenarios on retick and on lightyear, and prints them side by side.

use crate::run::{Outcome, run};
use crate::scenario::Name;
use crate::session::Figures;
use anyhow::{Context, Result, ensure};
use std::process::{Command, Stdio};

const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../peers/lightyear/Cargo.toml");

type Figure = (&'static str, fn(&Figures) -> f64);

const FIGURES: [Figure; 6] = [
    ("server µs", |figures| figures.server_us),
    ("server p99", |figures| figures.server_p99_us),
    ("client µs", |figures| figures.client_us),
    ("client p99", |figures| figures.client_p99_us),
    ("bytes down", |figures| figures.down_bytes),
    ("bytes up", |figures| figures.up_bytes),
];

/// Prints a Markdown table of the medians of `runs` runs.
pub fn compare(scenarios: &[Name], runs: u32, in_bevy: bool) -> Result<()> {
    ensure!(
        scenarios.iter().all(|name| Name::SHARED.contains(name)),
        "lightyear has only crowd, city and rewind-*"
    );
    eprintln!(
        "lightyear takes some minutes to build the first time, and two for each run of city."
    );
    let mut table = format!(
        "| {:<12} | {:<10} | {:>9} | {:>8} | {:>6} |\n",
        "Scenario", "Figure", "lightyear", "retick", "Ratio"
    );
    table += "|--------------|------------|----------:|---------:|-------:|\n";
    for &name in scenarios {
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        for nth in 1..=runs {
            eprintln!("{name}: run {nth} of {runs}");
            theirs.push(verified(run_peer(name)?)?);
            ours.push(verified(run(name, 1, 1, in_bevy)?)?);
        }
        for (label, figure) in FIGURES {
            let (name, theirs, ours) =
                (name.to_string(), median(&theirs, figure), median(&ours, figure));
            table += &format!(
                "| {name:<12} | {label:<10} | {theirs:>9.1} | {ours:>8.1} | {:>5.1}× |\n",
                theirs / ours
            );
        }
    }
    print!("{table}");
    Ok(())
}

fn run_peer(name: Name) -> Result<Outcome> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["run", "--release", "--locked", "--manifest-path", PEER, "--", &name.to_string()])
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    serde_json::from_slice(&output.stdout).context("the lightyear benchmark printed no result")
}

fn verified(outcome: Outcome) -> Result<Figures> {
    ensure!(outcome.verified, "{} failed to verify {}", outcome.library, outcome.scenario);
    Ok(outcome.figures)
}

fn median(runs: &[Figures], figure: fn(&Figures) -> f64) -> f64 {
    let mut values: Vec<_> = runs.iter().map(figure).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
