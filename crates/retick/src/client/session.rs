//! A client that is in a level.

use super::clock::{Clock, Times};
use super::display::{Display, Scene};
use super::effects::{Effects, Progress};
use super::explain::explain;
use super::predict::Predictor;
use super::receive::Receiver;
use super::remote::{Confirmed, Decoded};
use super::routing::{Departed, Router};
use super::timeline::Rules;
use super::{ClientStats, Event, Offenders};
use crate::config::ClientConfig;
use crate::field::InputOps;
use crate::limits::{HISTORY, MAX_PRESS_DELAY};
use crate::time::{Moment, Tick, TickRate};
use crate::wire::report::{self, Preamble, Stamp};
use crate::wire::{Channel, Dropped, Outbox, Store};
use crate::world::builtin::Seat;
use crate::world::{Entity, Game, Gatherer, InputLog, Journal, PlayerId, Sim, Terms, View, World};
use std::time::Duration;

/// A frame that is owed more time than this makes no input for the rest. The server has run those
/// ticks already.
const MAX_INPUT_BURST: Duration = Duration::from_millis(150);

/// For how long an entity that has left by prediction counts as returning if it comes back, and the
/// longest that the past is kept for a prediction that the server does not put right.
const MEMORY: Duration = Duration::from_secs(30);

/// The parts of a client that outlive a level.
pub(super) struct Host<G: Game> {
    pub game: G,
    pub config: ClientConfig,
    pub empty: World,
    pub view: View,
    pub outbox: Outbox<()>,
    pub stats: ClientStats,
    /// How many client-only ids earlier levels have used.
    pub used_ids: u64,
    /// Only while rollbacks are explained.
    pub offenders: Option<Offenders>,
}

/// What the server has said in letting the client in.
pub(super) struct Admission {
    pub player: PlayerId,
    pub level: String,
    pub rate: TickRate,
    pub epoch: u32,
    pub tick: Tick,
    pub terms: Terms,
    /// A time no later than when the server was at `tick`.
    pub since: Duration,
}

pub(super) struct Session<G: Game> {
    player: PlayerId,
    pub level: String,
    rate: TickRate,
    epoch: u32,
    clock: Clock,
    gatherer: Gatherer<G::Input>,
    inputs: InputLog<G::Input>,
    input_lanes: usize,
    pub receiver: Receiver,
    decoded: Decoded,
    pub journal: Journal,
    predictor: Predictor<G>,
    /// The newest tick that is right as a whole, but never more than [`MEMORY`] ago. The prediction may
    /// not know of what has happened since, and so do it again or keep what has ended.
    verified: Tick,
    /// That or the oldest that can be rolled back, and the one up to which the server has also used
    /// every press.
    vouched: Tick,
    settled: Tick,
    pub effects: Effects,
    pub display: Display,
    departed: Departed,
    shown: Moment,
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
            journal: &$session.journal,
            confirmed: Confirmed { receiver: &$session.receiver, decoded: &$session.decoded },
            settled: $session.settled,
            view: &$host.view,
        }
    };
}

impl<G: Game> Session<G> {
    pub fn new(
        Host { empty, config, used_ids, .. }: &Host<G>,
        now: Duration,
        admission: Admission,
    ) -> Self {
        let Admission { player, level, rate, epoch, tick, terms, since } = admission;
        let journal = Journal::new(terms, rate);
        journal.last_id.set(*used_ids);
        Self {
            player,
            level,
            rate,
            epoch,
            clock: Clock::new(now, tick, rate, config),
            gatherer: Gatherer::default(),
            inputs: InputLog::new(rate),
            input_lanes: empty.schema.input_lanes(),
            receiver: Receiver::new(&empty.schema, rate, since, tick),
            decoded: Decoded::new(empty.clone()),
            journal,
            predictor: Predictor::new(empty, tick),
            verified: tick,
            vouched: tick,
            settled: tick,
            effects: Effects::default(),
            display: Display::new(empty, rate.ticks(config.max_extrapolation)),
            departed: Departed::default(),
            shown: tick.into(),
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
        let mut explained = None;
        let rolled_back = self.reconcile(host, &mut explained);
        self.present(host, (times, elapsed, rolled_back), events);
        events.extend(explained);
        self.tidy(host, times);
    }

    /// Makes an input for each tick that is due. Returns how many it made.
    fn stamp_inputs(&mut self, now: Duration, input: G::Input, due: Tick) -> u64 {
        let expired = now.saturating_sub(MAX_PRESS_DELAY + self.rate.duration(1));
        self.gatherer.add_frame(now, expired, input, self.shown);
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
        self.predictor.tip().1.world.contains(Entity::seat(self.player))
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
        let preamble = Preamble {
            stamp: Stamp::at(now),
            epoch: self.epoch,
            fresh,
            notices: self.receiver.notices_to_report(),
            held: now.saturating_sub(self.receiver.last_arrival),
            rollbacks: host.stats.rollbacks,
        };
        let runs = self.receiver.sequences.take_acknowledgements();
        host.stats.traffic.bytes_sent += host.outbox.push((), Channel::Datagram, |bytes| {
            report::write(bytes, preamble, runs, inputs, self.input_lanes);
        });
    }

    /// Rolls back if the server has contradicted the prediction. Returns whether it had.
    fn reconcile(&mut self, host: &mut Host<G>, explained: &mut Option<Event>) -> bool {
        let receipts = self.receiver.receipts.take();
        self.receiver.receipts = host.offenders.as_ref().map(|_| receipts.unwrap_or_default());
        self.decoded.digest.set(host.offenders.as_ref().map(|_| 0));
        let (rules, tick) = (rules!(self, host), self.predictor.tick());
        let mismatch = self.predictor.first_mismatch(&rules.confirmed);
        if let Some(from) = mismatch {
            if self.is_seated() {
                host.stats.rollbacks += 1;
                host.stats.replayed_ticks += tick.since(from);
                if let Some(offenders) = &mut host.offenders {
                    let explanation =
                        explain(&self.predictor, &rules, from).inspect(|it| offenders.add(it));
                    *explained = explanation.map(|it| Event::RolledBack(Box::new(it)));
                }
            }
            self.predictor.roll_back(from, &rules);
        }
        self.predictor.adopt_sticky(&rules.confirmed, self.settled);
        for (&spoken, word) in self.receiver.words.range_mut(self.predictor.first()..=tick) {
            word.checked = true;
            self.verified = if word.is_whole() { self.verified.max(spoken) } else { self.verified };
        }
        // Without whole snapshots, what can no longer be rolled back has to count as settled.
        self.vouched = self.verified.max(self.predictor.first());
        self.settled =
            self.waiting_inputs().map(|(stamp, _)| stamp - 1).fold(self.vouched, Ord::min);
        self.verified = self.verified.max(self.settled - self.rate.whole_ticks(MEMORY));
        mismatch.is_some()
    }

    /// The stamp and view time of each input with events that the server had not used at the tick
    /// that it has vouched for.
    fn waiting_inputs(&self) -> impl Iterator<Item = (Tick, Option<Moment>)> {
        let seat =
            self.predictor.at(self.vouched).and_then(|it| it.world.get(Entity::seat(self.player)));
        let seat: Seat = seat.unwrap_or_default();
        self.inputs.unused(self.vouched, seat.last_event).map(|input| (input.stamp, input.seen))
    }

    fn present(
        &mut self,
        host: &mut Host<G>,
        (times, elapsed, rolled_back): (Times, Duration, bool),
        events: &mut Vec<Event>,
    ) {
        let Self { receiver, predictor, display, settled, .. } = self;
        receiver.ledgers[Store::Predicted]
            .take_agenda(times.predicted.tick, &mut display.unsettled);
        receiver.ledgers[Store::Interpolated].take_agenda(times.shown.tick, &mut display.unsettled);
        display.unsettled.append(&mut predictor.timeline.undone);
        let scene = Scene {
            ledgers: &receiver.ledgers,
            tip: predictor.tip(),
            wrong: rolled_back.then_some(&predictor.wrong),
            timeline: &predictor.timeline,
            times,
            newest: receiver.newest,
            settled: *settled,
            elapsed,
            smoothing: host.config.smoothing,
        };
        display.build(&mut host.view, &scene, events);
        display.presence.forget_before(*settled - self.rate.whole_ticks(MEMORY), &scene);
        let horizon = predictor.first().min(*settled) - self.rate.whole_ticks(HISTORY);
        let (heard, shown, verified) = (receiver.heard, times.shown.tick, self.verified);
        let progress = Progress { heard, settled: *settled, shown, horizon, verified, rolled_back };
        let effects = (&mut receiver.effects, &mut predictor.timeline.effects);
        self.effects.update(effects, &host.view, progress, events);
        let schema = &host.empty.schema;
        if !schema.rpcs.is_empty() || !schema.prefabs.is_empty() {
            self.departed.note(&display.departures, times.shown.tick, self.rate);
        }
        self.shown = times.shown;
    }

    fn tidy(&mut self, host: &mut Host<G>, times: Times) {
        // Nothing before a tick that is right as a whole can matter again.
        let depth = host.config.max_rollback_ticks.into();
        self.predictor.forget_before(self.vouched.max(self.predictor.tick() - depth));
        let first = self.predictor.first();
        self.receiver.words.retain(|&spoken, _| spoken >= first);
        self.inputs.forget_before(first);
        // A replay reads what its presses saw.
        let seen =
            self.waiting_inputs().filter_map(|(_, seen)| seen).chain(self.gatherer.oldest_seen());
        let oldest = seen.map(|seen| seen.tick).fold(first.min(times.shown.tick), Ord::min);
        self.receiver.read_from = [first.min(times.shown.tick), oldest - 1];
        self.receiver.forget_old_tenures(self.verified);

        host.stats.round_trip = self.clock.round_trip.unwrap_or_default();
        host.stats.lead_ticks = times.predicted.tick.since(self.receiver.newest);
        host.stats.input_delay_ticks = times.input.since(times.predicted.tick);
        host.stats.buffered_ticks = -times.shown.ticks_after(self.receiver.newest) as f32;
    }

    pub fn router<'a>(&'a self, view: &'a View) -> Router<'a> {
        let Self { receiver, departed, rate, vouched, .. } = self;
        Router { view, receiver, departed, rate: *rate, vouched: *vouched }
    }

    pub fn predicted_tick(&self) -> Tick {
        self.predictor.tick()
    }

    pub fn edit<R>(
        &mut self,
        host: &Host<G>,
        edit: impl Fn(&Sim<'_, G>) -> R + Send + 'static,
    ) -> R {
        self.predictor.edit(&rules!(self, host), edit)
    }

    pub fn live_input(&self) -> G::Input {
        let mut input = self.gatherer.pending().clone();
        self.inputs
            .after(self.predictor.tick())
            .for_each(|delayed| input.add_sums(&delayed.input, 1));
        input
    }
}
