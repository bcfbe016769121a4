//! Scenarios whose worlds have another shape than a swarm of drones. Sixteen clients watch.

use crate::scenario::{Name, Rng};
use crate::session::{Figures, Pilot, Session};
use anyhow::{Result, ensure};
use retick::{Entity, Game, Schema, Server, Sim, State, View};
use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;

#[derive(State, Clone, Default)]
struct Spot(#[net(step = 0.001, interpolate)] [f32; 3]);

/// 48 numbers, of which the pose changes in every tick and the rest now and then.
#[derive(State, Clone, Default)]
struct Skeleton {
    #[net(step = 0.001, interpolate)]
    joints: [f32; 16],
    stats: [u16; 24],
    #[net(step = 0.01)]
    gauges: [f32; 8],
}

macro_rules! traits {
    ($($name:ident)*) => {
        $(#[derive(State, Clone, Default)] struct $name(u8);)*

        fn list_traits(schema: &mut Schema) {
            $(schema.state::<$name>();)*
        }

        /// One for each bit of `bits`.
        fn add_traits(sim: &Sim<Shape>, entity: Entity, bits: u32) {
            let mut bits = (0..).map(|bit| bits >> bit & 1 == 1);
            $(if bits.next() == Some(true) { sim.entity(entity).insert($name(1)); })*
        }
    };
}

traits!(Armed Burning Cursed Dazed Elite Flying Guarded Hasted);

#[derive(Clone)]
struct Shape {
    name: Name,
    count: u32,
    moving: Rc<Cell<bool>>,
}

impl Game for Shape {
    type Input = ();

    fn schema(schema: &mut Schema) {
        list_traits(schema.state::<Spot>().state::<Skeleton>());
    }

    fn start(&self, sim: &Sim<Self>) {
        for n in 0..self.count {
            let entity = sim.spawn(Spot([(n % 100) as f32, 0.0, (n / 100) as f32]));
            match self.name {
                Name::Wide => _ = entity.insert(Skeleton::default()),
                Name::Kinds => add_traits(sim, entity.id(), n),
                _ => {}
            }
        }
    }

    fn tick(&self, sim: &Sim<Self>) {
        if !self.moving.get() || !sim.is_server() {
            return;
        }
        let (tick, mut rng) = (sim.tick().0 as u32, Rng::new(sim.tick().0 as u32));
        let mut wander = |x: &mut f32| *x += 0.02 + (rng.next() % 16) as f32 * 0.001;
        if self.name == Name::Sporadic {
            let mut picks = Rng::new(1_000_000 + tick);
            for _ in 0..self.count / 100 {
                let entity = Entity::from_bits((1 + picks.next() % self.count).into());
                sim.update(entity, |Spot(at): &mut Spot| at.iter_mut().for_each(&mut wander));
            }
            return;
        }
        sim.each(|_, Spot(at): &mut Spot| at.iter_mut().for_each(&mut wander));
        sim.each(|entity, skeleton: &mut Skeleton| {
            skeleton.joints.iter_mut().for_each(&mut wander);
            let turn = entity.to_bits() as usize + tick as usize;
            skeleton.stats.get_mut(turn % 480).into_iter().for_each(|stat| *stat += 1);
            skeleton.gauges.get_mut(turn % 160).into_iter().for_each(|gauge| *gauge += 0.5);
        });
    }
}

struct Watchers;

impl Pilot<Shape> for Watchers {
    fn input(&mut self, _: usize, _: u32) {}

    fn draw(view: &View) {
        view.iter::<Spot>().for_each(|(_, spot)| _ = black_box(spot.0));
    }
}

/// Returns the figures, and whether the run has done its work.
pub fn run(name: Name, scale: u32) -> Result<(Figures, Result<()>)> {
    let count = scale * if name == Name::Sporadic { 10_000 } else { 1_000 };
    let moving = Rc::new(Cell::new(true));
    let server = Server::new(Shape { name, count, moving: moving.clone() });
    let mut session = Session::new(server, Watchers, (0..16).map(|client| (2 + client % 4, 1)));
    let figures = session.join_and_measure()?;
    moving.set(false);
    session.settle();
    let verdict = session.agree().map_err(Into::into).and_then(|()| {
        let moved = session.server.world().iter::<Spot>().filter(|(_, spot)| spot.0[1] > 0.0);
        ensure!(moved.count() > count as usize * 9 / 10, "too few have moved");
        Ok(())
    });
    Ok((figures, verdict))
}
