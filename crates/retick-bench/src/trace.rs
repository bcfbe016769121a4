//! Plays recorded motion from a CSV file, to measure the codec on it.

use crate::session::{Figures, Pilot, Session};
use anyhow::{Context, Result, bail, ensure};
use retick::{Entity, Game, Schema, Server, ServerConfig, Sim, State, View};
use std::collections::BTreeMap;
use std::hint::black_box;
use std::path::Path;

const COLUMNS: &str = "tick,id,alive,px,py,pz,qx,qy,qz,qw,vx,vy,vz,wx,wy,wz";
const MAX_TICKS: u64 = 1_000_000;

#[derive(State, Clone, Default)]
struct Motion {
    #[net(step = 0.01, interpolate)]
    position: [f32; 3],
    #[net(step = 0.00001, interpolate)]
    rotation: [f32; 4],
    #[net(step = 0.01, interpolate)]
    velocity: [f32; 3],
    #[net(step = 0.01, interpolate)]
    spin: [f32; 3],
}

struct Row {
    tick: u64,
    id: u64,
    /// `None` for a despawn.
    motion: Option<Motion>,
}

#[derive(Clone)]
struct Playback;

impl Game for Playback {
    type Input = ();

    fn schema(schema: &mut Schema) {
        schema.state::<Motion>();
    }

    fn tick(&self, _: &Sim<Self>) {}
}

impl Pilot<Self> for Playback {
    fn input(&mut self, _: usize, _: u32) {}

    fn draw(view: &View) {
        view.iter::<Motion>().for_each(|(_, motion)| _ = black_box(motion.position));
    }
}

/// Returns the figures, and whether the client has ended on the file's last values.
pub fn play(path: &Path) -> Result<(Figures, Result<()>)> {
    let rows = read(path).with_context(|| format!("cannot play {}", path.display()))?;
    let live_rows = rows.iter().filter(|row| row.motion.is_some()).count();
    let (first, last) = (rows[0].tick, rows[rows.len() - 1].tick);
    let config = ServerConfig { tick_rate: 30, ..ServerConfig::default() };
    let mut session =
        Session::new(Server::with_config(Playback, config)?, Playback, [(2, 1)].into_iter());
    session.run(60);

    let (mut rows, mut tick) = (rows.into_iter().peekable(), first);
    let mut entities = BTreeMap::<u64, Entity>::new();
    session.server.on_tick(move |sim, _| {
        while let Some(Row { id, motion, .. }) = rows.next_if(|row| row.tick == tick) {
            match (motion, entities.get(&id)) {
                (Some(motion), Some(&entity)) => _ = sim.entity(entity).insert(motion),
                (Some(motion), None) => _ = entities.insert(id, sim.spawn(motion).id()),
                (None, _) => entities.remove(&id).into_iter().for_each(|it| sim.despawn(it)),
            }
        }
        tick = tick.saturating_add(1);
    });
    let before = session.peers[0].bytes_down();
    let mut figures = session.measure((last - first + 1) as u32);
    let bits = 8.0 * (session.peers[0].bytes_down() - before) as f64;
    figures.bits_per_row = Some((bits / live_rows as f64 * 10.0).round() / 10.0);
    session.run(60);
    Ok((figures, session.agree().map_err(Into::into)))
}

fn read(path: &Path) -> Result<Vec<Row>> {
    let mut reader =
        csv::ReaderBuilder::new().trim(csv::Trim::All).flexible(true).from_path(path)?;
    let headers = reader.headers()?.clone();
    let place = |name| {
        let place = headers.iter().position(|header| header.eq_ignore_ascii_case(name));
        place.with_context(|| format!("line 1: `{name}` is missing from the columns {COLUMNS}"))
    };
    let places = COLUMNS.split(',').map(place).collect::<Result<Vec<_>>>()?;
    let mut rows = Vec::<Row>::new();
    for record in reader.records() {
        let record = record?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        let line = record.position().map_or(0, csv::Position::line);
        let (found, needed) = (record.len(), headers.len());
        ensure!(found == needed, "line {line}: {found} values under {needed} columns");
        let cells: Vec<_> = places.iter().map(|&at| &record[at]).collect();
        let row = parse(&cells).with_context(|| format!("line {line}"))?;
        if let (Some(first), Some(last)) = (rows.first(), rows.last()) {
            ensure!(row.tick >= last.tick, "line {line}: the tick goes back");
            let fits = row.tick - first.tick < MAX_TICKS;
            ensure!(fits, "line {line}: a trace spans at most {MAX_TICKS} ticks");
        }
        rows.push(row);
    }
    ensure!(rows.iter().any(|row| row.motion.is_some()), "it has no live row");
    Ok(rows)
}

/// `record` is in the order of [`COLUMNS`].
fn parse(record: &[&str]) -> Result<Row> {
    let wrong = |at: usize, wanted: &str| {
        let column = COLUMNS.split(',').nth(at).unwrap_or_default();
        format!("`{column}` is {:?}, which is not {wanted}", record[at])
    };
    let whole = |at: usize| record[at].parse::<u64>().with_context(|| wrong(at, "a whole number"));
    let (tick, id) = (whole(0)?, whole(1)?);
    match record[2] {
        "0" => return Ok(Row { tick, id, motion: None }),
        "1" => {}
        _ => bail!(wrong(2, "0 or 1")),
    }
    let mut it = Motion::default();
    let values = it.position.iter_mut().chain(&mut it.rotation);
    for (at, value) in (3..).zip(values.chain(&mut it.velocity).chain(&mut it.spin)) {
        let limit = if (6..10).contains(&at) { 2.0 } else { 1e7 };
        let number = record[at].parse().ok().filter(|it: &f32| it.abs() <= limit);
        *value = number.with_context(|| wrong(at, &format!("a number within ±{limit}")))?;
    }
    Ok(Row { tick, id, motion: Some(it) })
}
