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
