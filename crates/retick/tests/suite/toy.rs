//! A game on a line, whose rules each test can add to.

use retick::*;
use retick_lab::{Lab, Link};
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

#[derive(Input, Clone, Default, Debug)]
pub struct Controls {
    pub walk: f32,
    pub fire: Press,
    pub jump: Press,
    #[net(sum, step = 0.25)]
    pub look: f32,
    #[net(at_press)]
    pub aim: i32,
}

pub fn walk(walk: f32) -> Controls {
    Controls { walk, ..Controls::default() }
}

pub fn fire() -> Controls {
    Controls { fire: Press::when(true), ..Controls::default() }
}

#[derive(State, Clone, Default, Debug, PartialEq)]
pub struct Body {
    #[net(step = 0.001, interpolate, rewind)]
    pub x: f32,
    /// Added to `x` in each tick.
    pub drift: f32,
}

pub fn body(x: f32) -> Body {
    Body { x, drift: 0.0 }
}

/// What the input has done.
#[derive(State, Clone, Default, Debug, PartialEq)]
pub struct Tally {
    pub shots: u32,
    pub jumps: u32,
    pub look: f32,
    pub aim: i32,
}

#[derive(State, Clone, Default, Debug, PartialEq)]
pub struct Mark(pub i32);

#[derive(State, Clone, Default, Debug, PartialEq)]
#[net(local)]
pub struct Notes(pub Vec<u64>);

#[derive(State, Clone, Default, Debug, PartialEq)]
pub struct Health {
    #[net(always_rollback, notify)]
    pub points: i32,
    pub armour: i32,
    #[net(never_rollback)]
    pub flinches: u32,
}

pub fn health(points: i32) -> Health {
    Health { points, ..Health::default() }
}

#[derive(State, Clone, Default, Debug, PartialEq)]
#[net(client)]
pub struct Glow(pub u32);

#[derive(Effect, Clone, Default, Debug, PartialEq)]
pub struct Bang(pub i32);

pub type Rule = Rc<dyn Fn(&Sim<Toy>)>;

/// Each player controls a [`Body`] with a [`Tally`], and walks `walk` per tick.
#[derive(Clone)]
pub struct Toy {
    pub rule: Rule,
    pub before_rollback: Rule,
    pub after_restore: Rule,
}

impl Toy {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    /// `rule` runs for each shot, with the shooter.
    pub fn on_fire(rule: impl Fn(&Sim<Self>, Pressed, Entity) + 'static) -> Self {
        Self::with(move |sim| each_shot(sim, |press, shooter| rule(sim, press, shooter)))
    }

    /// `rule` runs at the end of each tick.
    pub fn with(rule: impl Fn(&Sim<Self>) + 'static) -> Self {
        Self {
            rule: Rc::new(rule),
            before_rollback: Rc::new(|_| {}),
            after_restore: Rc::new(|_| {}),
        }
    }
}

impl Game for Toy {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        schema.state::<Body>().state::<Notes>().state::<Tally>().state::<Mark>();
        schema.state::<Glow>().state::<Health>().effect::<Bang>();
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn((Body::default(), Tally::default())).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|_, controls, (body, tally): &mut (Body, Tally)| {
            body.x += controls.walk;
            tally.shots += u32::from(controls.fire.is_pressed());
            tally.jumps += u32::from(controls.jump.is_pressed());
            tally.look += controls.look;
            if controls.fire.is_pressed() {
                tally.aim = controls.aim;
            }
        });
        sim.each(|_, body: &mut Body| body.x += body.drift);
        (self.rule)(sim);
    }

    fn before_rollback(&self, sim: &Sim<Self>) {
        (self.before_rollback)(sim);
    }

    fn after_restore(&self, sim: &Sim<Self>) {
        (self.after_restore)(sim);
    }
}

pub fn each_shot(sim: &Sim<Toy>, mut rule: impl FnMut(Pressed, Entity)) {
    sim.each_controlled(|shooter, controls, _: &mut Tally| {
        controls.fire.pressed().into_iter().for_each(|press| rule(press, shooter));
    });
}

/// A link with a little of everything wrong.
pub fn rough() -> Link {
    Link::rtt_ms(120).jitter_ms(15).loss(0.05).duplicate(0.02).reorder(0.02)
}

pub fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

/// A list that a rule writes and its test reads.
pub type Log<T> = Rc<RefCell<Vec<T>>>;

pub fn log<T>() -> (Log<T>, Log<T>) {
    let log = Rc::default();
    (Rc::clone(&log), log)
}

pub trait LabExt<G: Game> {
    fn spawn(&mut self, components: impl Bundle) -> Entity;
    fn set<T: State>(&mut self, entity: Entity, change: impl FnOnce(&mut T));
    fn truth<T: State>(&self, entity: Entity) -> T;
    fn shown<T: State>(&self, player: PlayerId, entity: Entity) -> Option<T>;
    /// The first entity that the player controls.
    fn figure(&self, player: PlayerId) -> Entity;
    /// Runs for this many ticks, in each of which the server contradicts the player's prediction.
    fn run_contradicting(&mut self, player: PlayerId, ticks: u64);
    /// Loses every datagram in one direction for this many ticks.
    fn blackout(&mut self, to_server: bool, ticks: u64);
}

impl<G: Game> LabExt<G> for Lab<G> {
    fn spawn(&mut self, components: impl Bundle) -> Entity {
        self.server_mut().edit(|sim| sim.spawn(components).id())
    }

    fn set<T: State>(&mut self, entity: Entity, change: impl FnOnce(&mut T)) {
        self.server_mut()
            .edit(|sim| sim.update(entity, change))
            .expect("the entity has the component");
    }

    fn truth<T: State>(&self, entity: Entity) -> T {
        self.server().world().get(entity).expect("the entity has the component")
    }

    fn shown<T: State>(&self, player: PlayerId, entity: Entity) -> Option<T> {
        self.client(player).view().get(entity).cloned()
    }

    fn figure(&self, player: PlayerId) -> Entity {
        let mut owners = self.server().world().iter::<Owner>();
        owners.find(|(_, owner)| *owner == Owner { player, controls: true }).expect("a figure").0
    }

    fn run_contradicting(&mut self, player: PlayerId, ticks: u64) {
        for _ in 0..ticks {
            self.set(self.figure(player), |tally: &mut Tally| tally.jumps += 1);
            self.run(1);
        }
    }

    fn blackout(&mut self, to_server: bool, ticks: u64) {
        self.intercept(move |packet| {
            packet.channel != Channel::Datagram || packet.to_server != to_server
        });
        self.run(ticks);
        self.intercept(|_| true);
    }
}

/// A lab whose players have settled in, and have no events left.
pub fn settled<const N: usize>(game: Toy, link: Link, seed: u64) -> (Lab<Toy>, [PlayerId; N]) {
    let mut lab = Lab::new(game, link, seed);
    let players = [(); N].map(|()| lab.join());
    lab.run(240);
    players.iter().for_each(|&player| drop(lab.take_events(player)));
    lab.take_server_events();
    (lab, players)
}

/// Events in a few words each.
pub fn story(lab: &mut Lab<Toy>, player: PlayerId) -> Vec<String> {
    let tell = |event: Event| match event {
        Event::Appeared(_, how) => format!("appeared {how:?}"),
        Event::Left(_, why) => format!("left {why:?}"),
        Event::Changed(change) => change
            .get::<Health>()
            .map(|(old, new)| format!("{} to {}", old.points, new.points))
            .unwrap(),
        Event::Effect(it) => format!(
            "{} {}",
            if it.is_predicted() { "guess" } else { "bang" },
            it.get::<Bang>().unwrap().0
        ),
        Event::Confirmed(_) => "confirmed".into(),
        Event::Cancelled(_) => "cancelled".into(),
        other => format!("{other:?}"),
    };
    lab.take_events(player).into_iter().map(tell).collect()
}

pub fn shown_x(lab: &Lab<Toy>, player: PlayerId, entity: Entity) -> f32 {
    lab.shown::<Body>(player, entity).expect("the client shows the body").x
}

pub fn join_with(lab: &mut Lab<Toy>, config: ClientConfig) -> PlayerId {
    lab.join_with(Client::with_config(lab.server().game().clone(), config).unwrap())
}
