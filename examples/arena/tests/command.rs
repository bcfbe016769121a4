//! The `arena` command, as a user runs it.

use serde_json::Value;
use std::process::{Command, Output};

fn arena(arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_arena")).args(arguments.split_whitespace()).output().unwrap()
}

fn simulate(flags: &str) -> Value {
    let output = arena(&format!("simulate --json {flags}"));
    let totals: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(totals["converged"], output.status.success(), "{flags}");
    totals
}

#[test]
fn a_match_over_quic_ends_on_the_servers_state() {
    let output = arena("");
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{table}{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(table.lines().filter(|line| line.ends_with("yes")).count(), 8, "{table}");
}

#[test]
fn every_fault_converges_and_time_never_goes_back() {
    for flags in [
        "--rtt-ms 0",
        "--rtt-ms 200 --jitter-ms 30 --loss-percent 10 --duplicate-percent 5",
        "--rtt-ms 3000 --jitter-ms 300",
        "--loss-percent 60",
        "--budget-bytes 32 --loss-percent 5",
        "--drift-percent -2 --tick-rate 20",
        "--drift-percent 20 --tick-rate 240",
        "--stall-client-ms 5000 --stall-server-ms 2000",
        "--stall-client-ms 60000",
        "--stall-server-ms 60000",
        "--start-tick 4294966296",
        "--start-tick 9223372036854775808 --tick-rate 1",
    ] {
        let totals = simulate(&format!("--clients 4 --ticks 2000 {flags}"));
        assert_eq!(
            (&totals["converged"], &totals["view_reversals"]),
            (&true.into(), &0.into()),
            "{flags}"
        );
    }
}

#[test]
fn no_effect_or_spawn_comes_twice_on_a_bad_link() {
    for seed in 0..100 {
        let totals = simulate(&format!(
            "--clients 4 --ticks 600 --rtt-ms 200 --jitter-ms 30 --loss-percent 10 --seed {seed}"
        ));
        let figures =
            ["converged", "repeated_effects", "repeated_spawns"].map(|key| totals[key].to_string());
        assert_eq!(figures, ["true", "0", "0"], "seed {seed}");
    }
}

#[test]
fn a_lone_player_on_a_clean_link_is_never_late_or_wrong() {
    let totals = simulate("--clients 1 --ticks 3000 --rtt-ms 150");
    assert!(totals["inputs"].as_u64() > Some(2_950));
    assert_eq!((&totals["late_inputs"], &totals["rollbacks"]), (&0.into(), &0.into()));
}

#[test]
fn a_seed_repeats_its_match() {
    let play =
        |seed| simulate(&format!("--ticks 600 --jitter-ms 20 --loss-percent 5 --seed {seed}"));
    assert_eq!(play(1), play(1));
    assert_ne!(play(1), play(2));
}

#[test]
fn clients_that_could_never_join_have_not_converged() {
    assert_eq!(simulate("--loss-percent 100")["converged"], false);
}

#[test]
fn a_bad_flag_value_is_named() {
    for flag in [
        "--clients 0",
        "--tick-rate 0",
        "--ticks x",
        "--rtt-ms -1",
        "--loss-percent 101",
        "--drift-percent NaN",
    ] {
        let output = arena(&format!("simulate {flag}"));
        let (message, name) =
            (String::from_utf8(output.stderr).unwrap(), flag.split(' ').next().unwrap());
        assert_eq!(output.status.code(), Some(2));
        assert!(message.starts_with("error: invalid value") && message.contains(name), "{message}");
    }
}

#[test]
fn a_match_is_recorded_with_its_rollbacks_explained() {
    let path = format!("{}/simulated.retick", env!("CARGO_TARGET_TMPDIR"));
    _ = std::fs::remove_file(&path);
    let mut command = Command::new(env!("CARGO_BIN_EXE_arena"));
    command.args(["simulate", "--ticks=600", "--loss-percent=5", "--record", &path]);
    assert!(command.output().unwrap().status.success());
    let recording = retick::Recording::from_bytes(&std::fs::read(path).unwrap()).unwrap();
    let (first, last) = recording.ticks().unwrap().into_inner();
    assert!(last.since(first) > 500 && !recording.explanations().is_empty());
    retick::Playback::new::<arena::game::Arena>(recording).unwrap();
}
