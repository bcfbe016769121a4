//! The soak's command, on its usual seeds.

use std::process::Command;

#[test]
fn three_hundred_seeds_pass_and_test_something() {
    let output = Command::new(env!("CARGO_BIN_EXE_retick-soak")).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    assert!(!report.contains(" 0 "), "{report}");
}
