//! What recent packets say about a link's delay and about the two machines' clocks. In seconds.

use std::collections::VecDeque;

/// The most jitter that is buffered for. Delay beyond it is taken for an outage, until it lasts.
pub(super) const MAX_SPREAD: f64 = 0.25;

const BUCKET: f64 = 0.25;
const BUCKETS: usize = 12;

#[derive(Clone, Copy)]
pub(super) struct Range {
    pub best: f64,
    pub worst: f64,
}

/// The extremes of a delay over the last three seconds.
#[derive(Default)]
pub(super) struct Envelope {
    /// Newest first.
    buckets: VecDeque<Range>,
    bucket_began: f64,
}

impl Envelope {
    pub fn record(&mut self, now: f64, delay: f64) {
        match self.buckets.front_mut().filter(|_| now - self.bucket_began < BUCKET) {
            Some(Range { best, worst }) => (*best, *worst) = (best.min(delay), worst.max(delay)),
            None => {
                self.buckets.truncate(BUCKETS - 1);
                self.buckets.push_front(Range { best: delay, worst: delay });
                self.bucket_began = now;
            }
        }
    }

    /// The best of late, and the worst to prepare for.
    pub fn range(&self) -> Option<Range> {
        let best = self.buckets.iter().take(2).map(|bucket| bucket.best).reduce(f64::min)?;
        let worsts = self.buckets.iter().map(|bucket| bucket.worst);
        let limit = best + MAX_SPREAD;
        // One or two spikes beyond the limit are an outage. More are how this link is.
        let wild = worsts.clone().filter(|&worst| worst > limit).count() > 2;
        let worst = worsts.filter(|&worst| worst <= limit).fold(best, f64::max);
        Some(Range { best, worst: if wild { limit } else { worst } })
    }

    /// Falls from 1 to 0 over the first second of samples.
    pub fn ignorance(&self) -> f64 {
        5usize.saturating_sub(self.buckets.len()) as f64 / 4.0
    }

    pub fn shift(&mut self, by: f64) {
        for Range { best, worst } in &mut self.buckets {
            (*best, *worst) = (*best + by, *worst + by);
        }
    }
}

const DRIFT_PERIOD: f64 = 1.0;
const DRIFT_SAMPLES: usize = 7;
const MAX_DRIFT: f64 = 0.25;

/// How fast the server's clock runs against ours.
///
/// The quickest packet of each second gives the offset between the clocks, and the offset's slope
/// is the drift. A change in latency bends the slope only once, so the median ignores it.
#[derive(Default)]
pub(super) struct Drift {
    /// When this period began, and its highest offset.
    period: Option<(f64, f64)>,
    /// The same for the period before.
    last: Option<(f64, f64)>,
    slopes: [f64; DRIFT_SAMPLES],
    periods: usize,
    drift: f64,
}

impl Drift {
    pub fn speed(&self) -> f64 {
        1.0 + self.drift
    }

    pub fn record(&mut self, local: f64, server: f64) {
        let (began, offset) = self.period.get_or_insert((local, server - local));
        if local - *began < DRIFT_PERIOD {
            *offset = offset.max(server - local);
            return;
        }
        if let Some((last_began, last_offset)) = self.last.replace((*began, *offset)) {
            self.slopes[self.periods % DRIFT_SAMPLES] =
                (*offset - last_offset) / (*began - last_began);
            self.periods += 1;
            let mut slopes = self.slopes;
            let median = *slopes.select_nth_unstable_by(DRIFT_SAMPLES / 2, f64::total_cmp).1;
            self.drift = median.clamp(-MAX_DRIFT, MAX_DRIFT);
        }
        self.period = Some((local, server - local));
    }
}
