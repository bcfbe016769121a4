//! A client, with a clock and a link of its own.

use crate::Link;
use crate::pipe::Pipe;
use fastrand::Rng;
use retick::{Client, Event, Game};
use std::time::Duration;

pub(crate) struct Machine<G: Game> {
    pub client: Client<G>,
    pub up: Pipe,
    pub down: Pipe,
    pub held: G::Input,
    pub tapped: Option<G::Input>,
    /// Those that the test has not taken, and those of the last frame.
    pub events: Vec<Event>,
    latest: Vec<Event>,
    /// On the machine's own clock.
    pub frame: Duration,
    /// On the lab's clock.
    pub next_frame: Duration,
    pub stalled_until: Duration,
    /// One instant, on the lab's clock and on this machine's.
    anchor: (Duration, Duration),
}

impl<G: Game> Machine<G> {
    pub fn new(
        client: Client<G>,
        link: Link,
        now: Duration,
        frame: Duration,
        rng: &mut Rng,
    ) -> Self {
        Self {
            client,
            up: Pipe::new(link, rng.fork().get_seed()),
            down: Pipe::new(link, rng.fork().get_seed()),
            held: G::Input::default(),
            tapped: None,
            events: Vec::new(),
            latest: Vec::new(),
            frame,
            next_frame: now + frame.mul_f64(rng.f64()),
            stalled_until: Duration::ZERO,
            // No two machines agree on what time it is.
            anchor: (now, Duration::from_millis(rng.u64(..100_000_000))),
        }
    }

    fn speed(&self) -> f64 {
        1.0 + self.up.link.drift
    }

    /// What this machine's clock shows at the lab's `time`.
    pub fn clock(&self, time: Duration) -> Duration {
        self.anchor.1 + time.saturating_sub(self.anchor.0).mul_f64(self.speed())
    }

    pub fn set_link(&mut self, now: Duration, link: Link) {
        if link.drift != self.up.link.drift {
            self.anchor = (now, self.clock(now));
        }
        (self.up.link, self.down.link) = (link, link);
    }

    pub fn frame_at(&self) -> Duration {
        self.next_frame.max(self.stalled_until)
    }

    /// Takes what has arrived, and runs a frame with the input that `play` gives.
    pub fn run_frame(
        &mut self,
        now: Duration,
        play: impl FnOnce(&Client<G>, &[Event]) -> Option<G::Input>,
    ) {
        while let Some((arrival, channel, bytes)) = self.down.receive(now) {
            // A stalled process cannot tell when its packets came.
            let _ =
                self.client.receive(self.clock(arrival.max(self.stalled_until)), channel, &bytes);
        }
        let played = play(&self.client, &self.latest);
        let input = self.tapped.take().or(played).unwrap_or_else(|| self.held.clone());
        self.latest.clear();
        self.client.update(self.clock(now), input, &mut self.latest);
        self.events.extend_from_slice(&self.latest);
        self.next_frame = now + self.frame.div_f64(self.speed());
    }
}
