//! A live client, and a server that misbehaves.

#![no_main]

libfuzzer_sys::fuzz_target!(|faults: Vec<retick_fuzz::Fault>| {
    retick_fuzz::play(faults, false, |_, _| {});
});
