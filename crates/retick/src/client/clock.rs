//! The client's three clocks: for stamping input, for predicting, and for showing the rest.
//!
//! All are offsets from one *steady* clock, which is local time corrected for drift and never sped
//! up. Both directions of the link are measured against it, so no measurement depends on an earlier
//! adjustment and nothing can oscillate. Each clock then runs a little faster or slower until it
//! meets its target. Times here are seconds of the server's, from the tick of the handshake.

use super::latency::{Drift, Envelope, MAX_SPREAD};
use crate::config::ClientConfig;
use crate::limits::MAX_CATCH_UP;
use crate::time::{Moment, Tick, TickRate};
use crate::wire::report::Stamp;
use crate::wire::snapshot::Echo;
use crate::world::SEEN_STEPS;
use std::time::Duration;

/// A clock this far behind its target jumps there.
const JUMP: f64 = 0.4;
/// The share of an error that a clock makes up per second, when the error does harm and when it
/// only wastes time.
const URGENT: f64 = 6.0;
const RELAXED: f64 = 1.5;
/// Covers the timers of both machines.
const MARGIN: f64 = 0.002;
/// For how long after an outage a backlog may still be draining.
const RECONSIDER: f64 = 0.5;
/// Extra input margin while the link has hardly been measured.
const CAUTION: f64 = 0.05;

pub(super) struct Clock {
    origin: Tick,
    tick: f64,
    config: ClientConfig,
    /// The time of the last frame, and the steady clock then.
    last_frame: Duration,
    steady: f64,
    /// How long the last frame was.
    frame: f64,
    drift: Drift,
    /// How far the steady clock is past the newest snapshot.
    down: Envelope,
    /// How far the server's time is past the steady clock's when an input from then arrives.
    up: Envelope,
    /// How long blocks wait for their turn under a tight budget.
    starvation: Envelope,
    /// The newest snapshot that has arrived, and the newest that a frame has seen.
    arrived: Option<f64>,
    seen: Option<Seen>,
    /// The time that the server seemed to have let go in the last outage, and when that ended.
    assumed_lost: (f64, f64),
    echoes: Vec<f64>,
    pub round_trip: Option<Duration>,
    hands: Option<Hands>,
}

#[derive(Clone, Copy)]
struct Seen {
    snapshot: f64,
    /// The steady clock at the first and the latest frame that had this snapshot as its newest.
    first: f64,
    latest: f64,
}

#[derive(Clone, Copy)]
struct Hands {
    input: f64,
    predicted: f64,
    shown: f64,
}

/// The clocks at one frame. None of them ever goes back.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub input: Tick,
    /// Behind `input` only where prediction would otherwise be deeper than a rollback may be.
    pub predicted: Moment,
    pub shown: Moment,
}

impl Clock {
    pub fn new(now: Duration, origin: Tick, rate: TickRate, config: &ClientConfig) -> Self {
        Self {
            origin,
            tick: 1.0 / f64::from(rate.0),
            config: config.clone(),
            last_frame: now,
            steady: 0.0,
            frame: 0.0,
            assumed_lost: (0.0, 0.0),
            drift: Drift::default(),
            down: Envelope::default(),
            up: Envelope::default(),
            starvation: Envelope::default(),
            arrived: None,
            seen: None,
            echoes: Vec::new(),
            round_trip: None,
            hands: None,
        }
    }

    fn seconds(&self, tick: Tick) -> f64 {
        tick.offset_from(self.origin) as f64 * self.tick
    }

    fn steady_at(&self, time: Duration) -> f64 {
        self.steady + (time.as_secs_f64() - self.last_frame.as_secs_f64()) * self.drift.speed()
    }

    /// Notes that the snapshot of `tick` has ended.
    pub fn snapshot_arrived(&mut self, now: Duration, tick: Tick) {
        let snapshot = self.seconds(tick);
        if self.arrived.is_none_or(|newest| snapshot > newest) {
            self.arrived = Some(snapshot);
            self.drift.record(now.as_secs_f64(), snapshot);
        }
    }

    pub fn note_starvation(&mut self, ticks: u64) {
        self.starvation.record(self.steady, (ticks as f64 * self.tick).min(MAX_SPREAD));
    }

    pub fn echo_arrived(&mut self, now: Duration, tick: Tick, echo: Echo) {
        let Some(away) = Stamp::at(now).since(echo.stamp) else { return };
        // After a stall, the echo may have waited in a queue for any time at all.
        if self.is_stall(now.saturating_sub(self.last_frame).as_secs_f64()) {
            return;
        }
        let held = Stamp::UNIT * echo.held.into();
        let sample = away.saturating_sub(held);
        self.round_trip = Some(self.round_trip.map_or(sample, |smooth| (smooth * 7 + sample) / 8));
        let waited = (f64::from(echo.missed) * self.tick).min(MAX_SPREAD / 2.0);
        let arrival = self.seconds(tick) - held.as_secs_f64();
        self.echoes.push(arrival - self.steady_at(now.saturating_sub(away)) + waited);
    }

    /// Whether a frame or a silence this long is an exception, and not how things will go on.
    fn is_stall(&self, seconds: f64) -> bool {
        seconds > MAX_SPREAD + self.tick + 2.0 * self.frame
    }

    /// Starts a frame. `None` until both directions have been measured.
    pub fn advance(&mut self, now: Duration) -> Option<Times> {
        let now = now.max(self.last_frame);
        let elapsed = self.steady_at(now) - self.steady;
        (self.last_frame, self.steady) = (now, self.steady + elapsed);
        self.measure(elapsed);
        // One long frame says little about the next.
        self.frame = elapsed.min(2.0 * self.frame + MAX_SPREAD / 4.0);
        let (newest, config) = (self.arrived?, &self.config);
        let (up, down) = (self.up.range()?, self.down.range()?);

        let starved = self.starvation.range().map_or(0.0, |range| range.worst);
        let fixed = |margin: Option<Duration>| margin.map(|margin| margin.as_secs_f64());
        // The worst of a few seconds is not the worst there will be, the less so the wider the spread.
        let reserve = ((up.worst - up.best) / 2.0).min(self.tick) + CAUTION * self.up.ignorance();
        let lead = fixed(config.input_margin).map_or(up.worst + reserve + MARGIN, |m| up.best + m);
        let delay = fixed(config.interpolation_delay)
            .map_or(down.worst + starved + MARGIN, |d| down.best + d);
        let depth = f64::from(config.max_rollback_ticks) * self.tick;
        let (input, shown) = (self.steady + lead, self.steady - delay);
        let predicted = input.min(self.steady - down.worst + depth);

        // Without news from the server each clock runs on for a while, and then waits.
        let patience = lead + down.worst + MAX_CATCH_UP.as_secs_f64();
        let extrapolation = config.max_extrapolation.as_secs_f64();
        let old =
            self.hands.unwrap_or(Hands { input: f64::MIN, predicted: f64::MIN, shown: f64::MIN });
        let run =
            |from, to, limit: f64, gains| follow(from, to, elapsed, gains).min(limit).max(from);
        let input = run(old.input, input, newest + patience, (URGENT, RELAXED));
        let hands = *self.hands.insert(Hands {
            input,
            predicted: run(old.predicted, predicted, input.min(newest + depth), (URGENT, RELAXED)),
            shown: run(old.shown, shown, newest + extrapolation, (RELAXED, URGENT)),
        });
        let steps = |seconds: f64| (seconds / self.tick * SEEN_STEPS as f64).floor();
        let moment = |seconds| Moment::after(self.origin, steps(seconds) / SEEN_STEPS as f64);
        Some(Times {
            input: moment(hands.input).tick,
            predicted: moment(hands.predicted),
            shown: moment(hands.shown),
        })
    }

    fn measure(&mut self, elapsed: f64) {
        let steady = self.steady;
        if let Some(snapshot) = self.arrived.filter(|_| !self.is_stall(elapsed)) {
            match self.seen {
                Some(seen) if seen.snapshot == snapshot => {}
                Some(seen) if self.is_stall(seen.latest - seen.first) => self.resume(snapshot),
                // Only a wait that has ended counts, so an outage does not look like jitter.
                Some(seen) => self.down.record(steady, seen.latest - seen.snapshot),
                None => {}
            }
            let seen = self.seen.filter(|seen| seen.snapshot == snapshot);
            if seen.is_none() {
                self.reconsider(snapshot);
                self.down.record(steady, steady - snapshot);
            }
            let first = seen.map_or(steady, |seen| seen.first);
            self.seen = Some(Seen { snapshot, first, latest: steady });
        }
        // An input also waits for the frame that sends it.
        for delay in self.echoes.drain(..) {
            self.up.record(steady, delay + elapsed.min(self.tick.max(MAX_SPREAD / 2.0)));
        }
    }

    /// A server that has stalled for long lets time go. Its clock is then behind for good, while the
    /// link is as it was.
    fn resume(&mut self, snapshot: f64) {
        let Some(down) = self.down.range() else { return };
        if self.steady - snapshot > down.worst {
            self.assumed_lost = (0.0, self.steady);
            self.assume_lost(self.steady - snapshot - down.best);
        }
    }

    /// If fresher snapshots follow soon after, they had only been held up on the way.
    fn reconsider(&mut self, snapshot: f64) {
        let (lost, since) = self.assumed_lost;
        if let Some(down) = self.down.range().filter(|_| self.steady - since < RECONSIDER) {
            self.assume_lost((self.steady - snapshot - down.best).clamp(-lost.max(0.0), 0.0));
        }
    }

    fn assume_lost(&mut self, more: f64) {
        self.assumed_lost.0 += more;
        self.down.shift(more);
        self.up.shift(-more);
    }
}

/// Moves a clock on by about `elapsed`, towards `target`. `gains` apply when it is behind and ahead.
fn follow(clock: f64, target: f64, elapsed: f64, gains: (f64, f64)) -> f64 {
    let error = target - (clock + elapsed);
    if error > JUMP {
        return target;
    }
    let gain = if error > 0.0 { gains.0 } else { gains.1 };
    clock + elapsed + (error * (gain * elapsed).min(1.0)).clamp(-0.75 * elapsed, 0.5 * elapsed)
}
