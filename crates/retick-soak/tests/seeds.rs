//! The soak's command, on its usual seeds.

use std::process::{Command, Stdio};

#[test]
fn three_hundred_seeds_pass_and_test_something() {
    let start = |seed| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_retick-soak"));
        command.args(["--seed", seed, "--count", "150"]).stdout(Stdio::piped()).spawn().unwrap()
    };
    for half in ["0", "150"].map(start) {
        let output = half.wait_with_output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && !report.contains(" 0 "), "{report}");
    }
}

/// After a long stall, these predict from an old count of an entity's effects.
#[test]
fn an_old_id_is_not_delivered_again() {
    for seed in [2_244, 2_543, 3_936, 4_242] {
        let mut soak = retick_soak::Soak::new(seed);
        (0..12 * soak.tick_rate()).try_for_each(|_| soak.play()).unwrap();
        soak.finish().unwrap();
    }
}
