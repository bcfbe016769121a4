//! retick as its users see it: through the public API, over faulty links.

mod budgets;
mod calls;
mod camp;
mod clock;
mod collections;
mod connection;
mod determinism;
mod display;
mod effects;
mod explanations;
mod fields;
mod host;
mod identities;
mod input;
mod limits;
mod packets;
mod policies;
mod prediction;
mod prefabs;
mod recordings;
mod replication;
mod rewind;
mod sharing;
mod sim;
mod spawns;
mod sporadic;
mod structure;
mod toy;
mod visibility;

#[test]
fn misuse_is_a_compile_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
