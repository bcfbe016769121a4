//! The soak's command.

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use retick_soak::{Soak, Tally};
use std::process::ExitCode;

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

/// Every queue has to fit in this, on the server and all clients together.
const MAX_HEAP_MB: f32 = 64.0;

/// Plays matches whose rules, settings and faults come from a seed, and checks them all along.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds are played.
    #[arg(long, default_value_t = 300)]
    count: u64,
    /// How long each match lasts on the virtual clock, before it is healed. The heap of each hour is
    /// printed, and its mean must not grow.
    #[arg(long, default_value_t = 12)]
    seconds: u64,
}

fn main() -> ExitCode {
    let (Arguments { seed, count, seconds }, mut all, mut failures) =
        (Arguments::parse(), Vec::new(), 0);
    for seed in seed..seed.saturating_add(count) {
        match std::panic::catch_unwind(|| play(seed, seconds))
            .unwrap_or_else(|_| Err(anyhow!("it has panicked")))
        {
            Ok(tally) => all.push(tally),
            Err(problem) => {
                failures += 1;
                println!("seed {seed}: {problem:#}");
                println!(
                    "  cargo run --release -p retick-soak -- --seed {seed} --count 1 --seconds {seconds}"
                );
            }
        }
    }
    let sum = |of: fn(&Tally) -> u64| all.iter().map(of).sum::<u64>();
    println!(
        "{failures} of {count} seeds have failed. The others had {} explained rollbacks, {} refuted spawns, {} effects and {} calls.",
        sum(|it| it.rollbacks),
        sum(|it| it.refuted_spawns),
        sum(|it| it.effects),
        sum(|it| it.calls),
    );
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn play(seed: u64, seconds: u64) -> Result<Tally> {
    let (base, mut soak) = (HEAP.current_usage_as_mb(), Soak::new(seed));
    let (mut mean, mut first_hour) = (0.0, None);
    for second in 1..=seconds {
        (0..soak.tick_rate()).try_for_each(|_| soak.play())?;
        let heap = HEAP.current_usage_as_mb() - base;
        ensure!(heap < MAX_HEAP_MB, "the heap has grown to {heap:.0} MB after {second} seconds");
        mean += heap / 3_600.0;
        if second % 3_600 == 0 {
            println!("hour {}: {mean:.2} MB", second / 3_600);
            ensure!(mean < *first_hour.get_or_insert(mean) * 1.25, "the heap grows");
            mean = 0.0;
        }
    }
    soak.finish()
}
