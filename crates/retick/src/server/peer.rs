//! One connection: its handshake, its inputs and its feed.

use super::feed::{Feed, Round};
use crate::field::Input;
use crate::time::{Tick, TickRate};
use crate::wire::report::{Context, Report, Stamp};
use crate::wire::snapshot::Echo;
use crate::wire::{Dropped, Traffic};
use crate::world::{InputLog, PlayerId};
use std::time::Duration;

/// Counts of what one player's connection has done, since it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlayerStats {
    /// Bytes and dropped packets.
    pub traffic: Traffic,
    /// Inputs received, each counted once.
    pub inputs: u64,
    /// Those of `inputs` that arrived after their tick had run.
    pub late_inputs: u64,
    /// Inputs dropped for a stamp outside [`INPUT_WINDOW`](crate::limits::INPUT_WINDOW).
    pub refused_inputs: u64,
}

pub(super) struct Peer<I> {
    pub connected_at: Duration,
    /// Whether the handshake is done.
    pub joined: bool,
    pub inputs: InputLog<I>,
    /// Begins with the first report, which proves that the client can read a snapshot.
    pub feed: Option<Feed>,
    pub stats: PlayerStats,
    last_report: Option<Stamp>,
    /// For the next snapshot, with the time at which its report arrived.
    echo: Option<(Echo, Duration)>,
}

/// What reading a report needs from the server.
pub(super) struct Arrival<'a, I> {
    pub now: Duration,
    /// The last tick that has run.
    pub tick: Tick,
    pub window_ticks: u64,
    pub input_lanes: usize,
    pub report: &'a mut Report<I>,
}

impl<I: Input> Peer<I> {
    pub fn new(now: Duration, rate: TickRate) -> Self {
        Self {
            connected_at: now,
            joined: false,
            inputs: InputLog::new(rate),
            feed: None,
            stats: PlayerStats::default(),
            last_report: None,
            echo: None,
        }
    }

    pub fn receive_report(
        &mut self,
        player: PlayerId,
        bytes: &[u8],
        Arrival { now, tick, window_ticks, input_lanes, report }: Arrival<'_, I>,
    ) -> Result<(), Dropped> {
        let context = Context {
            next_sequence: self.feed.as_ref().map_or(0, Feed::next_sequence),
            window: tick - window_ticks..tick + window_ticks + 1,
            newest_input: self.inputs.newest(),
            lanes: input_lanes,
        };
        let refused = report.read(bytes, &context)?;
        let overtaken = report.newest.is_some() && report.newest < context.newest_input;
        self.stats.refused_inputs += refused;
        if !self.joined || overtaken || self.last_report == Some(report.stamp) {
            return Err(Dropped::Stale);
        }
        self.last_report = Some(report.stamp);
        self.feed.get_or_insert_with(|| Feed::new(player, tick)).acknowledge(&report.acknowledged);

        // Of the reports since the last snapshot, echo the one whose input came closest to late.
        let missed = (report.inputs.len() as u64).saturating_sub(report.fresh) as u16;
        if self.echo.is_none_or(|(echo, _)| missed > echo.missed) {
            self.echo = Some((Echo { stamp: report.stamp, held: 0, missed }, now));
        }

        for (stamp, input) in report.inputs.drain(..).rev() {
            self.stats.inputs += 1;
            self.stats.late_inputs += u64::from(stamp <= tick);
            self.inputs.push(stamp, input);
        }
        Ok(())
    }

    pub fn send_snapshot(&mut self, now: Duration, round: &mut Round<'_>) {
        let Some(feed) = &mut self.feed else { return };
        let echo = self.echo.take().and_then(|(echo, arrived)| {
            let held = Stamp::units(now.saturating_sub(arrived)).try_into().ok()?;
            Some(Echo { held, ..echo })
        });
        self.stats.traffic.bytes_sent += feed.send(round, self.inputs.newest(), echo);
    }
}
