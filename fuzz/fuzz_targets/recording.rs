//! A recording whose records are damaged but pass their checks: read, played and inspected.

#![no_main]

#[path = "../../crates/retick-cli/src/chart.rs"]
mod chart;
#[path = "../../crates/retick-cli/src/page.rs"]
mod page;
#[path = "../../crates/retick-cli/src/report.rs"]
mod report;

use retick::{Playback, Recorder, Recording, Tick};
use retick_fuzz::{Fault, damage};
use std::sync::LazyLock;
use std::time::Duration;

static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut recorder = Recorder::new(Vec::new());
    recorder.name(retick::PlayerId(0), "red");
    retick_fuzz::play(Vec::new(), true, |client, events| {
        recorder.add_client(client, events).unwrap()
    });
    recorder.get_mut().clone()
});

fn check(bytes: &[u8]) -> [u8; 4] {
    (siphasher::sip::SipHasher13::new().hash(bytes) as u32 | 1 << 31).to_le_bytes()
}

libfuzzer_sys::fuzz_target!(|faults: Vec<Fault>| {
    let (mut file, mut rest, mut numbers) = (SOUND[..10].to_vec(), &SOUND[10..], 1..);
    while let Some(length) = rest.first_chunk().map(|it| u32::from_le_bytes(*it) as usize) {
        let mut body = rest[8..8 + length].to_vec();
        rest = &rest[12 + length..];
        damage(&faults, numbers.next().unwrap(), &mut body);
        let length = (body.len() as u32).to_le_bytes();
        file.extend([&length, &check(&length), &body[..], &check(&body)].concat());
    }
    damage(&faults, 0, &mut file);

    let Ok(recording) = Recording::from_bytes(&file) else { return };
    let report = report::Report::new(&recording).unwrap();
    assert!(!(report.to_string() + &page::render(&report, "")).contains("<script"));
    let Ok(mut playback) = Playback::new::<retick_soak::game::Fair>(recording) else { return };
    (0..60).for_each(|_| playback.advance(Duration::from_millis(27), &mut Vec::new()));
    [40, u64::MAX, 0].into_iter().for_each(|tick| playback.seek(Tick(tick), &mut Vec::new()));
    retick_fuzz::check_heap();
});
