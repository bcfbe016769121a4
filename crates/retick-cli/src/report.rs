//! A recording's totals, and their summary as text.

use retick::{Offenders, PlayerId, Recording, Sample, Tick};
use std::collections::BTreeMap;
use std::fmt;

/// What the traffic holds besides the values of components.
const OVERHEAD: &str = "headers, effects and RPCs";

pub struct Report<'a> {
    pub recording: &'a Recording,
    first: Tick,
    tick_rate: f64,
    pub seconds: f64,
    pub players: Vec<Player>,
    /// Each with its place in a sample and its bytes, most first. The overhead has no place.
    pub traffic: Vec<(&'a str, Option<usize>, f64)>,
    pub offenders: Offenders,
}

pub struct Player {
    pub id: PlayerId,
    pub name: String,
    /// The median and the worst, in milliseconds.
    pub round_trip: [f64; 2],
    pub kbps: f64,
    pub rollbacks: f64,
}

/// The bytes of one row of [`Report::traffic`].
pub fn bytes(sample: &Sample, place: Option<usize>) -> f64 {
    match place {
        Some(place) => sample.bytes_by_component.get(place).map_or(0.0, |&it| it as f64),
        None => (sample.bytes as f64
            - sample.bytes_by_component.iter().map(|&it| it as f64).sum::<f64>())
        .max(0.0),
    }
}

impl<'a> Report<'a> {
    pub fn new(recording: &'a Recording) -> Option<Self> {
        let ((first, last), tick_rate) =
            (recording.ticks()?.into_inner(), f64::from(recording.tick_rate()?));
        let mut samples: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut traffic: Vec<_> = recording
            .components()
            .enumerate()
            .map(|(place, it)| (it.0, Some(place), 0.0))
            .collect();
        for sample in recording.samples() {
            samples.entry(sample.player).or_default().push(sample);
            traffic
                .iter_mut()
                .zip(&sample.bytes_by_component)
                .for_each(|(row, &bytes)| row.2 += bytes as f64);
        }
        traffic.push((OVERHEAD, None, recording.samples().iter().map(|it| bytes(it, None)).sum()));
        traffic.retain(|row| row.2 > 0.0);
        traffic.sort_by(|a, b| b.2.total_cmp(&a.2));

        let player = |(id, samples): (PlayerId, Vec<&Sample>)| {
            let mut trips: Vec<_> = samples.iter().map(|it| it.round_trip).collect();
            trips.sort_unstable();
            let sum = |of: fn(&Sample) -> u64| samples.iter().map(|it| of(it) as f64).sum::<f64>();
            Player {
                id,
                name: recording.names().get(&id).cloned().unwrap_or_else(|| id.to_string()),
                round_trip: [trips.len() / 2, trips.len() - 1]
                    .map(|at| trips[at].as_secs_f64() * 1e3),
                kbps: sum(|it| it.bytes) * 8e-3 / (sum(|it| it.ticks).max(1.0) / tick_rate),
                rollbacks: sum(|it| it.rollbacks),
            }
        };
        let (players, mut offenders) =
            (samples.into_iter().map(player).collect(), Offenders::default());
        recording.explanations().iter().for_each(|it| offenders.add(it));
        Some(Self {
            recording,
            first,
            tick_rate,
            seconds: last.since(first).max(1) as f64 / tick_rate,
            players,
            traffic,
            offenders,
        })
    }

    /// How far into the recording a tick lies, from 0 to 1.
    pub fn progress(&self, tick: Tick) -> f64 {
        (self.length(tick.since(self.first)) / self.seconds).min(1.0)
    }

    /// In seconds.
    pub fn length(&self, ticks: u64) -> f64 {
        ticks as f64 / self.tick_rate
    }

    pub fn headline(&self) -> String {
        let by = self
            .recording
            .player()
            .map_or("the server".into(), |player| format!("the client of {player}"));
        let cut = if self.recording.is_cut_short() { " The file is cut short." } else { "" };
        format!(
            "{:.1} seconds from tick {} at {} ticks a second, recorded by {by}.{cut}",
            self.seconds, self.first, self.tick_rate
        )
    }

    /// A row's percentage of all bytes.
    pub fn share(&self, bytes: f64) -> f64 {
        100.0 * bytes / self.traffic.iter().map(|row| row.2).sum::<f64>()
    }

    /// Why there is no table of offenders.
    pub fn no_offenders(&self) -> &'static str {
        match self.players.iter().any(|it| it.rollbacks > 0.0) {
            true => {
                "No rollback is explained. Record on a client, with `Client::explain_rollbacks` on."
            }
            false => "There were no rollbacks.",
        }
    }
}

/// A name must not move a terminal's cursor, break its line or turn its direction.
fn printable(text: &str) -> String {
    let steers = |it| matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|it: char| it.is_control() || steers(it), "\u{fffd}")
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}\n\nplayer  round trip ms  worst  kbit/s down  rollbacks  name",
            self.headline()
        )?;
        for Player { id: PlayerId(id), name, round_trip: [median, worst], kbps, rollbacks } in
            &self.players
        {
            writeln!(
                f,
                "{id:>6}  {median:>13.0}  {worst:>5.0}  {kbps:>11.1}  {rollbacks:>9}  {}",
                printable(name)
            )?;
        }
        writeln!(f, "\n  bytes down  share  component")?;
        for &(name, _, bytes) in &self.traffic {
            writeln!(f, "{bytes:>12}  {:>4.0}%  {}", self.share(bytes), printable(name))?;
        }
        match self.recording.explanations() {
            [] => writeln!(f, "\n{}", self.no_offenders()),
            _ => writeln!(f, "\n{}", self.offenders),
        }
    }
}
