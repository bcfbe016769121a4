//! A live server, and a client that misbehaves.

#![no_main]

libfuzzer_sys::fuzz_target!(|faults: Vec<retick_fuzz::Fault>| {
    retick_fuzz::play(faults, true, |_, _| {});
});
