//! A client that the server has welcomed.

use super::clock::{Clock, Times};
use super::display::{Display, Scene};
use super::gather::Gatherer;
use super::predict::{Predictor, Rules};
use super::receive::Receiver;
use super::remote::{Confirmed, Decoded};
use super::{ClientStats, Event};
use crate::config::ClientConfig;
use crate::limits::MAX_PRESS_DELAY;
use crate::time::{Tick, TickRate};
use crate::wire::report::{self, Stamp};
use crate::wire::{Channel, Dropped, Outbox, Store};
use crate::world::{Entity, Game, InputLog, PlayerId, View, World};
use std::time::Duration;

/// A frame that is owed more time than this makes no input for the rest. The server has run those
/// ticks already.
const MAX_INPUT_BURST: Duration = Duration::from_millis(150);

/// The parts of a client that outlive its connection.
pub(super) struct Host<G: Game> {
    pub game: G,
    pub config: ClientConfig,
    pub empty: World,
    pub view: View,
    pub outbox: Outbox<()>,
    pub stats: ClientStats,
}

pub(super) struct Session<G: Game> {
    pub player: PlayerId,
    pub rate: TickRate,
    clock: Clock,
    gatherer: Gatherer<G::Input>,
    inputs: InputLog<G::Input>,
    input_lanes: usize,
    receiver: Receiver,
    decoded: Decoded,
    predictor: Predictor,
    display: Display,
    last_frame: Duration,
    last_report: Option<Duration>,
}

/// A macro, because a method would borrow the predictor too.
macro_rules! rules {
    ($session:ident, $host:ident) => {
        Rules {
            game: &$host.game,
            inputs: &$session.inputs,
            player: $session.player,
            rate: $session.rate,
            confirmed: Confirmed { receiver: &$session.receiver, decoded: &$session.decoded },
        }
    };
}

impl<G: Game> Session<G> {
    /// `began` is no later than when the server was at `tick`.
    pub fn new(
        host: &Host<G>,
        began: Duration,
        now: Duration,
        welcome: (PlayerId, Tick, TickRate),
    ) -> Self {
        let (Host { empty, config, .. }, (player, tick, rate)) = (host, welcome);
        Self {
            player,
            rate,
            clock: Clock::new(now, tick, rate, config),
            gatherer: Gatherer::default(),
            inputs: InputLog::new(rate),
            input_lanes: empty.schema.input_lanes(),
            receiver: Receiver::new(&empty.schema, rate, began, tick),
            decoded: Decoded::new(empty.clone()),
            predictor: Predictor::new(empty, tick),
            display: Display::new(empty, config.smoothing, rate.ticks(config.max_extrapolation)),
            last_frame: now,
            last_report: None,
        }
    }

    pub fn receive(
        &mut self,
        now: Duration,
        channel: Channel,
        bytes: &[u8],
    ) -> Result<(), Dropped> {
        self.receiver.receive(now, channel, bytes, &mut self.clock)
    }

    pub fn frame(
        &mut self,
        host: &mut Host<G>,
        now: Duration,
        input: G::Input,
        events: &mut Vec<Event>,
    ) {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.last_frame, now));
        let Some(times) = self.clock.advance(now) else {
            return self.send_report(host, now, 0);
        };
        let fresh = self.stamp_inputs(now, input, times.input);
        self.predict(host, times.predicted.tick);
        self.send_report(host, now, fresh);
        let rolled_back = self.reconcile(host);
        let (ledgers, tip) = (&mut self.receiver.ledgers, self.predictor.tip());
        let wrong = rolled_back.then_some(&self.predictor.wrong);
        self.display.build(&mut host.view, Scene { ledgers, tip, wrong, times, elapsed }, events);
        self.tidy(host, times);
    }

    /// Makes an input for each tick that is due. Returns how many it made.
    fn stamp_inputs(&mut self, now: Duration, input: G::Input, due: Tick) -> u64 {
        let expired = now.saturating_sub(MAX_PRESS_DELAY + self.rate.duration(1));
        self.gatherer.add_frame(now, expired, input);
        let burst = self.rate.whole_ticks(MAX_INPUT_BURST);
        let first = self.inputs.newest().map_or(due, |newest| (newest + 1).max(due + 1 - burst));
        (first.0..=due.0)
            .for_each(|stamp| self.inputs.push(Tick(stamp), self.gatherer.take_tick()));
        (due + 1).since(first)
    }

    fn predict(&mut self, host: &mut Host<G>, due: Tick) {
        let (depth, newest) =
            (host.config.max_rollback_ticks.into(), self.receiver.newest.min(due));
        let adrift = due.since(self.predictor.tick()) > depth || !self.is_seated();
        if adrift && newest > self.predictor.tick() {
            host.stats.resyncs += u64::from(self.is_seated());
            self.predictor.skip_to(newest);
        }
        while self.predictor.tick() < due {
            self.predictor.advance(&rules!(self, host));
        }
    }

    /// Whether the first state has arrived. Until then there is no prediction to be wrong.
    pub fn is_seated(&self) -> bool {
        self.predictor.tip().1.contains(Entity::seat(self.player))
    }

    /// Without new input, a report still goes out now and then, for its acknowledgements.
    fn send_report(&mut self, host: &mut Host<G>, now: Duration, fresh: u64) {
        let idle = |last| now.saturating_sub(last) >= self.rate.duration(2);
        if fresh == 0 && !self.last_report.is_none_or(idle) {
            return;
        }
        self.last_report = Some(now);
        // Older input could no longer change anything on the server.
        let useful = self.receiver.newest - self.rate.whole_ticks(MAX_PRESS_DELAY);
        let inputs =
            self.inputs.after(self.receiver.newest_input.unwrap_or_default().max(useful)).rev();
        let runs = self.receiver.take_acknowledgements();
        host.stats.traffic.bytes_sent += host.outbox.push((), Channel::Datagram, |bytes| {
            report::write(bytes, (Stamp::at(now), fresh), runs, inputs, self.input_lanes);
        });
    }

    /// Rolls back if the server has contradicted the prediction. Returns whether it had.
    fn reconcile(&mut self, host: &mut Host<G>) -> bool {
        let (rules, tick) = (rules!(self, host), self.predictor.tick());
        let mismatch = self.predictor.first_mismatch(&rules);
        if let Some(from) = mismatch {
            if self.is_seated() {
                host.stats.rollbacks += 1;
                host.stats.replayed_ticks += tick.since(from);
            }
            self.predictor.roll_back(from, &rules);
        }
        // Nothing at or before a tick that is right as a whole can matter again.
        let mut settled = tick - host.config.max_rollback_ticks.into();
        for (&spoken, word) in self.receiver.words.range_mut(..=tick) {
            word.checked = true;
            settled = if word.is_whole() { settled.max(spoken + 1) } else { settled };
        }
        self.predictor.forget_before(settled);
        self.receiver.words.retain(|&spoken, _| spoken >= self.predictor.first());
        mismatch.is_some()
    }

    fn tidy(&mut self, host: &mut Host<G>, times: Times) {
        let first = self.predictor.first();
        self.inputs.forget_before(first);
        self.receiver.read_from[Store::Predicted] = first.min(times.shown.tick);
        self.receiver.read_from[Store::Interpolated] = first.min(times.shown.tick) - 1;
        host.stats.round_trip = self.clock.round_trip.unwrap_or_default();
        host.stats.lead_ticks = times.predicted.tick.since(self.receiver.newest);
        host.stats.input_delay_ticks = times.input.since(times.predicted.tick);
        host.stats.buffered_ticks = -times.shown.ticks_after(self.receiver.newest) as f32;
    }
}
