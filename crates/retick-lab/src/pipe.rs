//! One direction of a link.

use crate::Link;
use fastrand::Rng;
use retick::Channel;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

const HEADER_BYTES: u64 = 28;
const MAX_QUEUE: Duration = Duration::from_millis(300);
const MAX_HOLD_BACK: Duration = Duration::from_millis(100);
/// How long a reliable channel takes to notice a loss, besides the round trip.
const LOSS_DETECTION: Duration = Duration::from_millis(25);

/// A reliable message, which arrives when it and all before it have got through.
struct Reliable {
    bytes: Vec<u8>,
    /// When it arrives, or else when it is sent again.
    fate: Result<Duration, Duration>,
}

/// One direction of a [`Link`], for messages that you carry yourself. Put two between a real
/// client and its transport to feel a bad network.
pub struct Pipe {
    /// The faults for the messages that follow.
    pub link: Link,
    rng: Rng,
    /// By arrival, then in the order of sending.
    datagrams: BTreeMap<(Duration, u64), Vec<u8>>,
    sent: u64,
    streams: [(Channel, VecDeque<Reliable>); 2],
    last_arrival: Duration,
    outage_until: Duration,
    held_until: Duration,
    busy_until: Duration,
}

impl Pipe {
    /// An empty pipe, whose every fault follows from `seed`.
    pub fn new(link: Link, seed: u64) -> Self {
        Self {
            link,
            rng: Rng::with_seed(seed),
            datagrams: BTreeMap::new(),
            sent: 0,
            streams: [Channel::Control, Channel::Bulk].map(|channel| (channel, VecDeque::new())),
            last_arrival: Duration::ZERO,
            outage_until: Duration::ZERO,
            held_until: Duration::ZERO,
            busy_until: Duration::ZERO,
        }
    }

    /// Takes a message. Every `now` is the time since one instant of your choice.
    pub fn send(&mut self, now: Duration, channel: Channel, bytes: Vec<u8>) {
        if let Some(stream) = self.streams.iter().position(|(its, _)| *its == channel) {
            let fate = self.attempt(now, bytes.len());
            return self.streams[stream].1.push_back(Reliable { bytes, fate });
        }
        let copies = if self.happens(self.link.duplicate) { 2 } else { 1 };
        for bytes in std::iter::repeat_n(bytes, copies) {
            let Ok(mut arrival) = self.attempt(now, bytes.len()) else { continue };
            if self.happens(self.link.reorder) {
                arrival += MAX_HOLD_BACK.mul_f64(self.rng.f64());
            }
            self.sent += 1;
            self.datagrams.insert((arrival, self.sent), bytes);
        }
    }

    fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.f64() < chance
    }

    /// When a packet that is sent now arrives, or else when its loss is noticed.
    fn attempt(&mut self, now: Duration, bytes: usize) -> Result<Duration, Duration> {
        let link = self.link;
        let noticed = now + link.delay * 2 + LOSS_DETECTION;
        let mut departure = now;
        if let Some(rate) = link.bits_per_second {
            if self.busy_until > now + MAX_QUEUE {
                return Err(noticed);
            }
            let seconds = ((bytes as u64 + HEADER_BYTES) * 8) as f64 / rate as f64;
            departure = self.busy_until.max(now) + Duration::from_secs_f64(seconds);
            self.busy_until = departure;
        }
        if now >= self.outage_until && self.happens(link.burst_chance) {
            self.outage_until = now + link.burst;
        }
        if now < self.outage_until || self.happens(link.loss) {
            return Err(noticed);
        }
        if now >= self.held_until && self.happens(link.hiccup_chance) {
            self.held_until = now + link.hiccup;
        }
        if departure < self.held_until {
            departure = self.held_until;
            self.held_until += Duration::from_millis(1);
        }
        let delay = link.delay + link.jitter.mul_f64(2.0 * self.rng.f64());
        Ok(departure + delay.saturating_sub(link.jitter))
    }

    pub(crate) fn next_datagram_at(&self) -> Option<Duration> {
        self.datagrams.first_key_value().map(|((arrival, _), _)| *arrival)
    }

    /// The next message that has arrived by `now`, and when it did.
    pub fn receive(&mut self, now: Duration) -> Option<(Duration, Channel, Vec<u8>)> {
        self.resend(now);
        let heads = self.streams.iter().enumerate();
        let heads =
            heads.filter_map(|(at, (_, queue))| Some((queue.front()?.fate.ok()?, Some(at))));
        let first = heads.chain(self.next_datagram_at().map(|arrival| (arrival, None))).min();
        let (arrival, stream) = first.filter(|(arrival, _)| *arrival <= now)?;
        self.last_arrival = self.last_arrival.max(arrival);
        let (channel, bytes) = match stream.map(|stream| &mut self.streams[stream]) {
            Some((channel, queue)) => (*channel, queue.pop_front()?.bytes),
            None => (Channel::Datagram, self.datagrams.pop_first()?.1),
        };
        Some((self.last_arrival, channel, bytes))
    }

    fn resend(&mut self, now: Duration) {
        for stream in 0..self.streams.len() {
            let mut queue = std::mem::take(&mut self.streams[stream].1);
            for message in &mut queue {
                if message.fate.is_err_and(|due| due <= now) {
                    message.fate = self.attempt(now, message.bytes.len());
                }
            }
            self.streams[stream].1 = queue;
        }
    }
}
