//! Times the recording and the playback of a minute of `crowd`, without its clients.

use crate::game::{Drone, PRECISION, Workload};
use crate::scenario::{Name, Rng, Scenario};
use crate::session::{mean_and_p99, megabytes};
use anyhow::{Context, Result};
use retick::{Playback, Recorder, Recording, Server, Tick};
use std::cell::Cell;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

const TICKS: u32 = 3_600;
const SEEKS: u32 = 200;

/// Each pair is a mean and a p99.
#[derive(serde::Serialize)]
pub struct Figures {
    record_us: (f64, f64),
    file_mb: f64,
    open_ms: u128,
    memory_mb: f64,
    play_us: (f64, f64),
    seek_us: (f64, f64),
    pub verified: bool,
}

fn time(count: u32, mut work: impl FnMut(u32)) -> (f64, f64) {
    let times = (0..count).map(|n| {
        let began = Instant::now();
        work(n);
        began.elapsed()
    });
    mean_and_p99(&mut times.collect::<Vec<_>>())
}

pub fn run(path: &Path) -> Result<Figures> {
    let scenario = Scenario::new(Name::Crowd, 1).context("it has no drones")?;
    let mut server = Server::new(Workload { scenario, moving: Rc::new(Cell::new(true)) });
    let file = File::create_new(path).with_context(|| format!("cannot make {}", path.display()))?;
    let (mut recorder, mut times) = (Recorder::new(file), Vec::new());
    for tick in 0..TICKS {
        server.update(Duration::from_secs(tick.into()) / 60, &mut Vec::new());
        let began = Instant::now();
        recorder.add_server(&server, &[])?;
        times.push(began.elapsed());
    }

    let bytes = std::fs::read(path)?;
    let (heap, began) = (crate::HEAP.current_usage(), Instant::now());
    let mut playback = Playback::new::<Workload>(Recording::from_bytes(&bytes)?)?;
    let (open_ms, memory_mb) =
        (began.elapsed().as_millis(), megabytes(crate::HEAP.current_usage() - heap));
    let play_us = time(TICKS, |_| playback.advance(Duration::from_secs(1) / 59, &mut Vec::new()));
    let verified = server.world().iter::<Drone>().all(|(entity, truth)| {
        let shown = playback.view().get::<Drone>(entity);
        shown.is_some_and(|it| (it.position[0] - truth.position[0]).abs() <= PRECISION)
    });
    let target = |n| Tick((Rng::new(n).next() % TICKS).into());
    let seek_us = time(SEEKS, |n| playback.seek(target(n), &mut Vec::new()));
    let (record_us, file_mb) = (mean_and_p99(&mut times), megabytes(bytes.len()));
    Ok(Figures { record_us, file_mb, open_ms, memory_mb, play_us, seek_us, verified })
}
