//! retick as its users see it: through the public API, over faulty links.

mod clock;
mod connection;
mod display;
mod fields;
mod input;
mod packets;
mod prediction;
mod replication;
mod sim;
mod toy;

#[test]
fn misuse_is_a_compile_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
