//! One connection: its handshake, its inputs and its feed.

use super::congestion::INITIAL_RATE;
use super::feed::Feed;
use super::post::Mailbox;
use super::round::{Desk, Round};
use crate::field::Input;
use crate::limits::HANDSHAKE_TIMEOUT;
use crate::time::{Tick, TickRate};
use crate::wire::report::{Context, Preamble, ROLLBACK_BITS, Report, Stamp};
use crate::wire::snapshot::Echo;
use crate::wire::{DisconnectReason, Dropped, Traffic};
use crate::world::{InputLog, PlayerId};
use std::time::Duration;

/// How one player's connection is doing. Counts run from its beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
    /// RPCs dropped because their target had gone, or was not the client's.
    pub refused_calls: u64,
    /// The smoothed time for a snapshot to reach the client and its acknowledgement to come back.
    pub round_trip: Duration,
    /// The share of the last few hundred packets to the client that were lost, from 0 to 1.
    pub loss: f32,
    /// How often the client says that it has rolled back.
    pub rollbacks: u64,
    /// The bytes that the client may get for each tick, as things stand.
    pub budget_bytes: usize,
    /// The longest that any changed entity has been waiting for its turn, as of the last snapshot.
    pub waiting_ticks: u64,
}

pub(super) struct Peer<I> {
    pub stage: Stage<I>,
    pub stats: PlayerStats,
    pub budget_bytes: Option<usize>,
    /// Whether it has completed a handshake, over this connection or an earlier one.
    pub has_joined: bool,
}

pub(super) enum Stage<I> {
    /// Since this time.
    Greeting(Duration),
    Loading,
    Playing(Box<Player<I>>),
}

/// A client that is in the level.
pub(super) struct Player<I> {
    pub inputs: InputLog<I>,
    /// Begins with the first report, which proves that the client can read a snapshot.
    pub feed: Option<Feed>,
    last_report: Option<Stamp>,
    /// For the next snapshot, with the time at which its report arrived.
    echo: Option<(Echo, Duration)>,
}

/// What reading a report needs from the server.
pub(super) struct Arrival<'a, I> {
    pub now: Duration,
    /// The last tick that has run.
    pub tick: Tick,
    pub epoch: u32,
    pub window_ticks: u64,
    pub input_lanes: usize,
    pub report: &'a mut Report<I>,
}

impl<I: Input> Player<I> {
    pub fn new(rate: TickRate) -> Self {
        Self { inputs: InputLog::new(rate), feed: None, last_report: None, echo: None }
    }
}

impl<I: Input> Peer<I> {
    pub fn playing(&mut self) -> Option<&mut Player<I>> {
        if let Stage::Playing(player) = &mut self.stage { Some(player) } else { None }
    }

    pub fn receive_report(
        &mut self,
        id: PlayerId,
        bytes: &[u8],
        arrival: Arrival<'_, I>,
    ) -> Result<(), Dropped> {
        let Arrival { now, tick, epoch, window_ticks, input_lanes, report } = arrival;
        let Stage::Playing(player) = &mut self.stage else { return Err(Dropped::Stale) };
        let context = Context {
            epoch,
            next_sequence: player.feed.as_ref().map_or(0, |feed| feed.in_flight.next_sequence()),
            window: tick - window_ticks..tick + window_ticks + 1,
            newest_input: player.inputs.newest(),
            lanes: input_lanes,
        };
        let (preamble @ Preamble { stamp, fresh, .. }, refused) = report.read(bytes, &context)?;
        let overtaken = report.newest.is_some() && report.newest < context.newest_input;
        self.stats.refused_inputs += refused;
        if overtaken || player.last_report.replace(stamp) == Some(stamp) {
            return Err(Dropped::Stale);
        }
        let feed = player.feed.get_or_insert_with(|| Feed::new(id, tick, now));
        feed.acknowledge(&report.acknowledged, &preamble, (now, tick + 1));
        self.stats.rollbacks +=
            preamble.rollbacks.wrapping_sub(self.stats.rollbacks) % (1 << ROLLBACK_BITS);

        // Of the reports since the last snapshot, echo the one whose input came closest to late.
        let missed = (report.inputs.len() as u64).saturating_sub(fresh) as u16;
        if player.echo.is_none_or(|(echo, _)| missed > echo.missed) {
            player.echo = Some((Echo { stamp, held: 0, missed }, now));
        }

        for (stamp, input) in report.inputs.drain(..).rev() {
            self.stats.inputs += 1;
            self.stats.late_inputs += u64::from(stamp <= tick);
            player.inputs.push(stamp, input);
        }
        Ok(())
    }

    pub fn send_snapshot(
        &mut self,
        id: PlayerId,
        mailbox: &mut Mailbox,
        round: &Round<'_>,
        desk: &mut Desk,
    ) {
        self.stats.refused_calls = mailbox.refused;
        let player =
            if let Stage::Playing(player) = &mut self.stage { Some(&mut **player) } else { None };
        let Some(Player { feed: Some(feed), inputs, echo, .. }) = player else {
            let allowance =
                (INITIAL_RATE * round.ticks as f64) as usize / round.config.tick_rate as usize;
            self.stats.traffic.bytes_sent += mailbox.flush(id, allowance, &mut desk.outbox);
            return;
        };
        let echo = echo.take().and_then(|(echo, arrived)| {
            let held = Stamp::units(round.now.saturating_sub(arrived)).try_into().ok()?;
            Some(Echo { held, ..echo })
        });
        self.stats.traffic.bytes_sent +=
            feed.send((round, desk), (self.budget_bytes, mailbox), (inputs.newest(), echo));
        self.stats.round_trip = Duration::from_secs_f64(feed.congestion.round_trip);
        (self.stats.loss, self.stats.waiting_ticks) = (feed.in_flight.loss, feed.waiting_ticks);
        self.stats.budget_bytes = feed.budget as usize;
    }

    /// Why it must go, if it must.
    pub fn offence(&self, now: Duration) -> Option<DisconnectReason> {
        match &self.stage {
            // One who is coming back has as long as its transport gives it.
            Stage::Greeting(_) if self.has_joined => None,
            Stage::Greeting(since) => (now.saturating_sub(*since) > HANDSHAKE_TIMEOUT)
                .then_some(DisconnectReason::HandshakeTimeout),
            Stage::Loading => None,
            Stage::Playing(player) => {
                player.feed.as_ref()?.is_over_limit().then_some(DisconnectReason::Backlog)
            }
        }
    }
}
