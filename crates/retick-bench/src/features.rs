//! Scenarios that each lean on one feature. Eight clients press in every tick.

use crate::scenario::Name;
use crate::session::{Figures, Pilot, Session};
use anyhow::{Result, ensure};
use retick::{
    Effect, Entity, Event, Game, Input, PlayerId, Press, Pressed, Schema, Server, Sim, State,
    Timer, View,
};
use std::hint::black_box;

const CLIENTS: u32 = 8;
/// After this tick, nobody presses and nothing is added.
const LAST_BUSY_TICK: u32 = 900;

#[derive(State, Clone, Default)]
struct Mover {
    #[net(snap = 0.001, interpolate, rewind)]
    position: [f32; 2],
    #[net(to = predictors)]
    stops: Timer,
}

/// Is despawned when it stops.
#[derive(State, Clone, Default)]
struct Shard;

#[derive(State, Clone, Default)]
struct Inventory(Vec<u32>);

/// What a player's presses have come to.
#[derive(State, Clone, Default)]
struct Score {
    presses: u32,
    hits: u32,
}

#[derive(Effect, Clone, Default)]
struct Spark(#[net(step = 0.01)] [f32; 2]);

#[derive(Input, Clone, Default)]
struct Trigger(Press);

#[derive(Clone)]
struct Feature {
    name: Name,
    scale: u32,
}

impl Game for Feature {
    type Input = Trigger;

    fn schema(schema: &mut Schema) {
        schema
            .state::<Mover>()
            .state::<Shard>()
            .state::<Inventory>()
            .state::<Score>()
            .effect::<Spark>();
    }

    fn start(&self, sim: &Sim<Self>) {
        let stops = Timer::until(retick::Tick(LAST_BUSY_TICK.into()));
        for n in (0..100 * self.scale).filter(|_| self.name == Name::LagCompensation) {
            sim.spawn(Mover { position: [(n % 100) as f32, (n / 100) as f32], stops });
        }
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        let items = if self.name == Name::Collections { 1_000 * self.scale } else { 0 };
        sim.spawn((Score::default(), Inventory((0..items).collect()))).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each(|entity, mover: &mut Mover| match sim.is_running(mover.stops) {
            true => mover.position[0] += 0.01 * (entity.to_bits() % 7) as f32,
            false if self.name == Name::Churn => sim.despawn(entity),
            false => {}
        });
        sim.each_controlled(|entity, Trigger(press), score: &mut Score| {
            if let Some(press) = press.pressed() {
                score.presses += 1;
                score.hits += self.act(sim, press, entity);
            }
        });
    }
}

impl Feature {
    /// Returns how many things the press has touched.
    fn act(&self, sim: &Sim<Self>, press: Pressed, player: Entity) -> u32 {
        let (cause, count) = (sim.cause(press), self.scale);
        let mut random = cause.random();
        let mut spot = || [random.within(0.0..100.0), random.within(0.0..10.0)];
        match self.name {
            Name::Churn => (0..count).for_each(|_| {
                _ = cause.spawn((Mover { position: spot(), stops: sim.timer(0.5) }, Shard))
            }),
            Name::Effects => (0..count).for_each(|_| cause.emit(Spark(spot()))),
            Name::Collections => {
                sim.update(player, |Inventory(items): &mut Inventory| {
                    let at = random.below(items.len());
                    items[at] = random.bits() as u32;
                });
            }
            _ => {
                let [x, _] = spot();
                return sim
                    .iter_seen::<Mover>(press)
                    .filter(|(_, it)| (it.position[0] - x).abs() < 5.0)
                    .count() as u32;
            }
        }
        count
    }
}

/// Counts the effects and appearances that each client gets.
#[derive(Default)]
struct Players([u32; CLIENTS as usize]);

impl Pilot<Feature> for Players {
    fn input(&mut self, _: usize, tick: u32) -> Trigger {
        Trigger(Press::when((60..LAST_BUSY_TICK).contains(&tick)))
    }

    fn draw(view: &View) {
        view.iter::<Mover>().for_each(|(_, mover)| _ = black_box(mover.position));
    }

    fn hear(&mut self, client: usize, events: &[Event]) {
        self.0[client] +=
            events.iter().filter(|it| matches!(it, Event::Effect(_) | Event::Appeared(..))).count()
                as u32;
    }
}

/// Returns the figures, and whether the run has done its work.
pub fn run(name: Name, scale: u32) -> (Figures, Result<()>) {
    let links = (0..CLIENTS).map(|client| (2 + client % 4, 1));
    let mut session = Session::new(Server::new(Feature { name, scale }), Players::default(), links);
    session.run(LAST_BUSY_TICK - 600);
    let figures = session.measure(600);
    session.run(180);
    (figures, verify(&session, name, scale))
}

fn verify(session: &Session<Feature, Players>, name: Name, scale: u32) -> Result<()> {
    session.agree()?;
    let scores: Vec<_> = session.server.world().iter::<Score>().map(|(_, score)| score).collect();
    ensure!(
        scores.iter().all(|score| score.presses > 800 && score.hits >= score.presses),
        "presses were lost"
    );
    let expected = CLIENTS
        + match name {
            Name::Churn | Name::Effects => scores.iter().map(|score| score.hits).sum(),
            Name::LagCompensation => 100 * scale,
            _ => 0,
        };
    ensure!(
        session.pilot.0 == [expected; CLIENTS as usize],
        "clients got {:?} of {expected} events",
        session.pilot.0
    );
    Ok(())
}
