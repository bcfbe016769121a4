//! The game that the scenarios play: drones that wander, and bodies that players steer.

use crate::scenario::{Rng, Scenario};
use bevy_ecs::component::Component;
use retick::{Focus, Game, Input, PlayerId, Schema, Sim, State, Viewpoint};
use std::cell::Cell;
use std::rc::Rc;

const DT: f32 = 1.0 / 60.0;
pub const PRECISION: f32 = 0.001;

#[derive(State, Component, Clone, Default, PartialEq)]
pub struct Drone {
    #[net(step = 0.001, interpolate, position)]
    pub position: [f32; 3],
    #[net(step = 0.001, interpolate)]
    pub yaw: f32,
    pub health: u16,
}

#[derive(State, Clone, Default)]
#[net(server)]
struct Wander {
    rng: Rng,
    velocity: [f32; 3],
}

#[derive(State, Component, Clone, Default, PartialEq)]
pub struct Body {
    #[net(snap = 0.001, interpolate, position)]
    pub position: [f32; 3],
    #[net(snap = 0.001, interpolate)]
    pub velocity: [f32; 3],
}

/// The number of a body that the server nudges.
#[derive(State, Clone, Default)]
#[net(server)]
struct Nudged(u32);

#[derive(Input, Clone, Copy, Default)]
pub struct Stick {
    pub x: i8,
    pub z: i8,
}

#[derive(Clone)]
pub struct Workload {
    pub scenario: Scenario,
    /// Shared by all peers, and cleared to verify the run. Clients then stop ahead of the server,
    /// so only a rollback can make them agree with it.
    pub moving: Rc<Cell<bool>>,
}

impl Workload {
    /// Drones beyond the first set start where those of the first did.
    fn spawn_drone(&self, sim: &Sim<Self>, n: u32) {
        let spot = n % self.scenario.drones;
        let position = [(2 * (spot % 100)) as f32, 0.0, (2 * (spot / 100)) as f32];
        let drone = sim.spawn(Drone { position, yaw: 0.0, health: 1000 });
        if n.is_multiple_of(self.scenario.moving_every) {
            drone.insert(Wander { rng: Rng::new(n), velocity: [0.0; 3] });
        }
        if self.scenario.sight.is_some() {
            drone.visible_nearby(true);
        }
    }

    /// Ids count up, so the first drones are the oldest.
    fn replace_oldest(&self, sim: &Sim<Self>) {
        let Scenario { drones, churn, .. } = self.scenario;
        let oldest: Vec<_> = sim.iter::<Drone>().take(churn as usize).collect();
        for (n, (old, _)) in (drones + (sim.tick().0 as u32 - 1) * churn..).zip(oldest) {
            sim.despawn(old);
            self.spawn_drone(sim, n);
        }
    }
}

impl Game for Workload {
    type Input = Stick;

    fn schema(schema: &mut Schema) {
        schema.state::<Drone>().state::<Body>().state::<Wander>().state::<Nudged>();
    }

    fn start(&self, sim: &Sim<Self>) {
        (0..self.scenario.drones).for_each(|n| self.spawn_drone(sim, n));
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        for n in 0..self.scenario.bodies {
            let body = sim.spawn(Body::default()).controlled_by(player);
            if self.scenario.nudge {
                body.insert(Nudged(n));
            }
            if let Some(sight) = self.scenario.sight {
                let (x, z) = (20 * (player.0 % 10) + 10, 40 * (player.0 / 10) + 20);
                body.insert(Body { position: [x as f32, 0.0, z as f32], ..Body::default() });
                let focus = Focus::Entity(body.visible_nearby(true).id());
                sim.set_viewpoint(player, Viewpoint { focus, sight, ..Viewpoint::default() });
            }
        }
    }

    fn tick(&self, sim: &Sim<Self>) {
        if !self.moving.get() {
            return;
        }
        if self.scenario.churn > 0 && sim.is_server() {
            self.replace_oldest(sim);
        }
        sim.each(|_, (wander, drone): &mut (Wander, Drone)| {
            let r = wander.rng.next();
            for k in 0..3 {
                wander.velocity[k] = 0.99 * wander.velocity[k] + 0.5 * noise(r, k);
                drone.position[k] += wander.velocity[k] * DT;
            }
            drone.yaw += 0.1 * noise(r, 3);
            drone.health -= u16::from(r % 251 == 0);
        });
        sim.each_controlled(|_, stick, body: &mut Body| {
            for (k, push) in [stick.x, 0, stick.z].into_iter().enumerate() {
                body.velocity[k] = 0.95 * body.velocity[k] + 20.0 * DT * f32::from(push);
                body.position[k] += body.velocity[k] * DT;
            }
        });
        sim.each(|_, (Nudged(n), body): &mut (Nudged, Body)| {
            if u64::from(*n % 10) == sim.tick().0 % 10 {
                body.position[0] += 0.01;
            }
        });
    }
}

fn noise(r: u32, k: usize) -> f32 {
    ((r >> (8 * k)) & 255) as f32 / 255.0 - 0.5
}
