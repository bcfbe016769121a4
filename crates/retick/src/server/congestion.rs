//! How fast one client's link can be fed.
//!
//! A full link queues packets before it drops them, so the signal is the round trip rising above
//! its base. Loss alone is not a signal: radio links lose packets at any rate. Rates are bytes per
//! second, and times are seconds.

pub(super) const INITIAL_RATE: f64 = 256e3;
const MIN_RATE: f64 = 4e3;
/// How often the rate is reconsidered.
const INTERVAL: f64 = 0.1;
/// A queue shorter than this, plus the link's jitter, is left alone.
const MAX_QUEUE: f64 = 0.025;
/// Shares of the measured capacity: to drain a queue, and to go on with afterwards.
const DRAIN: f64 = 0.6;
const CRUISE: f64 = 0.85;
/// The growth in a round trip: just after a queue has formed, and at the most. It creeps from one
/// to the other, so the rate passes the last known capacity slowly and leaves it behind quickly.
const PROBE: f64 = 0.005;
const RAMP: f64 = 0.25;
const CREEP: f64 = 1.08;

#[derive(Clone, Copy, Default)]
struct Interval {
    seconds: f64,
    /// The quickest round trip, which is free of jitter as far as can be.
    round_trip: Option<f64>,
    sent: f64,
    delivered: f64,
    limited: bool,
}

/// The rate has been cut, and the queue should be going down.
#[derive(Clone, Copy)]
struct Drain {
    /// When the cut has had time to show.
    review_at: f64,
    peak: f64,
    cuts: u32,
    /// The most that the link has delivered since the last cut.
    capacity: f64,
    rate_before: f64,
}

pub(super) struct Congestion {
    pub rate: f64,
    pub round_trip: f64,
    base: f64,
    last_sample: Option<f64>,
    jitter: f64,
    began: f64,
    current: Interval,
    previous: Interval,
    growth: f64,
    drain: Option<Drain>,
}

impl Congestion {
    pub fn new(now: f64) -> Self {
        Self {
            rate: INITIAL_RATE,
            round_trip: 0.0,
            base: f64::INFINITY,
            last_sample: None,
            jitter: 0.0,
            began: now,
            current: Interval::default(),
            previous: Interval::default(),
            growth: RAMP,
            drain: None,
        }
    }

    pub fn note_round_trip(&mut self, sample: f64) {
        // A growing queue raises one sample after another. Only jitter lowers them as fast.
        let fall = self.last_sample.replace(sample).map(|last| (last - sample).clamp(0.0, 0.1));
        if self.drain.is_none() {
            self.jitter += (fall.unwrap_or(0.0) - self.jitter) / 32.0;
        }
        self.round_trip += (sample - self.round_trip) / if fall.is_some() { 8.0 } else { 1.0 };
        self.base = self.base.min(sample);
        self.current.round_trip =
            Some(self.current.round_trip.map_or(sample, |best| best.min(sample)));
    }

    pub fn note_delivered(&mut self, bytes: usize) {
        self.current.delivered += bytes as f64;
    }

    /// `limited` says that the rate, and nothing else, has held something back.
    pub fn note_sent(&mut self, now: f64, bytes: u64, limited: bool) {
        self.current.sent += bytes as f64;
        self.current.limited |= limited;
        if now - self.began >= INTERVAL - 1e-6 {
            self.current.seconds = now - std::mem::replace(&mut self.began, now);
            self.reconsider(now);
            self.previous = std::mem::take(&mut self.current);
        }
    }

    fn reconsider(&mut self, now: f64) {
        let (current, previous) = (self.current, self.previous);
        let Some(round_trip) = current.round_trip else { return };
        let (queue, allowed) = (round_trip - self.base, MAX_QUEUE + 10.0 * self.jitter);
        let seconds = current.seconds + previous.seconds;
        let (sent, delivered) = (
            (current.sent + previous.sent) / seconds,
            (current.delivered + previous.delivered) / seconds,
        );
        let review_at = now + round_trip + 3.0 * INTERVAL;
        let cut = |this: &mut Self, drain: Drain| {
            (this.growth, this.rate) = (PROBE, (DRAIN * delivered).max(MIN_RATE));
            this.drain = Some(Drain { review_at, peak: queue, capacity: 0.0, ..drain });
        };
        self.drain.iter_mut().for_each(|drain| drain.capacity = drain.capacity.max(delivered));
        let earlier = previous.round_trip.map_or(0.0, |earlier| earlier - self.base);
        match self.drain {
            None if queue <= allowed / 2.0 || queue <= allowed.min(earlier) => self.grow(sent),
            None if queue > allowed && earlier > allowed / 2.0 => {
                let rate_before = self.rate;
                cut(self, Drain { review_at, peak: queue, cuts: 1, capacity: 0.0, rate_before });
            }
            None => {}
            Some(drain) if queue <= MAX_QUEUE.max(allowed / 2.0) => {
                let capacity = drain.capacity.min(drain.rate_before);
                (self.rate, self.drain) = (self.rate.max(CRUISE * capacity), None);
            }
            Some(drain) if now < drain.review_at => {
                self.drain = Some(Drain { peak: drain.peak.max(queue), ..drain })
            }
            Some(drain) if queue < drain.peak - MAX_QUEUE => {
                self.drain = Some(Drain { review_at: now + 3.0 * INTERVAL, peak: queue, ..drain });
            }
            Some(drain) if delivered < 0.8 * sent && drain.cuts < 3 => {
                cut(self, Drain { cuts: drain.cuts + 1, ..drain })
            }
            // Sending less has changed nothing, so the route has got longer.
            Some(drain) => {
                (self.base, self.rate, self.drain) = (round_trip, drain.rate_before, None)
            }
        }
    }

    /// A rate that is not being used has not been shown to be safe, so it does not grow.
    fn grow(&mut self, sent: f64) {
        if self.current.limited || sent > 0.6 * self.rate {
            let round_trips = (INTERVAL / self.round_trip).min(1.0);
            self.rate = (self.rate * (1.0 + self.growth * round_trips)).min(1e10);
            self.growth = (self.growth * CREEP).min(RAMP);
        }
    }
}
