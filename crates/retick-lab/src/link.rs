//! What can go wrong between a client and the server.

use std::time::Duration;

/// The conditions between one client and the server. Each fault applies in both directions, and
/// independently.
///
/// ```
/// let bad_wifi = retick_lab::Link::rtt_ms(80).jitter_ms(20).loss(0.02).burst_loss(0.005, 150);
/// ```
///
/// # Panics
///
/// A method panics if it is given a chance outside 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Link {
    pub(crate) delay: Duration,
    pub(crate) jitter: Duration,
    pub(crate) loss: f64,
    pub(crate) burst_chance: f64,
    pub(crate) burst: Duration,
    pub(crate) hiccup_chance: f64,
    pub(crate) hiccup: Duration,
    pub(crate) duplicate: f64,
    pub(crate) reorder: f64,
    pub(crate) bits_per_second: Option<u64>,
    pub(crate) drift: f64,
}

impl Link {
    /// A link with this round trip and no faults.
    pub fn rtt_ms(ms: u32) -> Self {
        Self { delay: millis(ms) / 2, ..Self::default() }
    }

    /// Each packet is early or late by up to this much, so packets can overtake each other.
    pub fn jitter_ms(self, ms: u32) -> Self {
        Self { jitter: millis(ms), ..self }
    }

    /// Each packet is lost with this chance. A reliable message is then late instead.
    #[track_caller]
    pub fn loss(self, chance: f64) -> Self {
        Self { loss: checked(chance), ..self }
    }

    /// Each packet has this chance of starting an outage of `ms`.
    #[track_caller]
    pub fn burst_loss(self, chance: f64, ms: u32) -> Self {
        Self { burst_chance: checked(chance), burst: millis(ms), ..self }
    }

    /// Each packet has this chance of starting a pause of `ms`, as on Wi-Fi. The link holds its
    /// packets meanwhile, and then delivers them a millisecond apart.
    #[track_caller]
    pub fn hiccups(self, chance: f64, ms: u32) -> Self {
        Self { hiccup_chance: checked(chance), hiccup: millis(ms), ..self }
    }

    /// Each datagram arrives twice with this chance.
    #[track_caller]
    pub fn duplicate(self, chance: f64) -> Self {
        Self { duplicate: checked(chance), ..self }
    }

    /// Each datagram has this chance of being held back for up to 100 ms.
    #[track_caller]
    pub fn reorder(self, chance: f64) -> Self {
        Self { reorder: checked(chance), ..self }
    }

    /// The link carries this many kilobits a second, UDP and IP headers included. Packets queue for
    /// up to 300 ms, and are dropped beyond that.
    pub fn bandwidth_kbps(self, kbps: u32) -> Self {
        Self { bits_per_second: Some(u64::from(kbps.max(1)) * 1_000), ..self }
    }

    /// The client's clock runs fast by this share, or slow if it is negative: 0.02 is 2% fast.
    /// A client corrects for up to 0.2 either way.
    ///
    /// # Panics
    ///
    /// If `share` is outside -0.5 to 0.5.
    #[track_caller]
    pub fn drift(self, share: f64) -> Self {
        assert!(share.abs() <= 0.5, "a drift of {share} is out of range: for 2%, write 0.02");
        Self { drift: share, ..self }
    }

    /// The same round trip, without any fault.
    pub fn healed(self) -> Self {
        Self { delay: self.delay, ..Self::default() }
    }
}

fn millis(ms: u32) -> Duration {
    Duration::from_millis(ms.into())
}

#[track_caller]
fn checked(chance: f64) -> f64 {
    assert!(
        (0.0..=1.0).contains(&chance),
        "a chance of {chance} is out of range: for 5%, write 0.05"
    );
    chance
}
