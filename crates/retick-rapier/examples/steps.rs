//! Times a step of falling, tumbling boxes beside plain Rapier with its default settings.
//!
//! Both start from the same state and run for two seconds, in which no body sleeps.

use retick::{Game, Schema, Server, Sim};
use retick_rapier::dim3::rapier::prelude::{
    ColliderBuilder, PhysicsWorld, RigidBodyBuilder, Vector,
};
use retick_rapier::dim3::{Body, Collider, Physics, Pose, Shape};
use std::time::{Duration, Instant};

const TICKS: u32 = 120;
const GRAVITY: Vector = Vector::new(0.0, -9.81, 0.0);

struct Yard;

impl Game for Yard {
    type Input = ();

    fn schema(schema: &mut Schema) {
        Physics::schema(schema);
    }

    fn tick(&self, _: &Sim<Self>) {}
}

fn floor() -> ColliderBuilder {
    ColliderBuilder::cuboid(200.0, 1.0, 200.0).translation(-Vector::Y)
}

/// Columns of five, this far apart, with each box's position and spin.
fn boxes(count: usize, spacing: f32) -> impl Iterator<Item = (Vector, Vector)> {
    let side = (count as f32 / 5.0).sqrt().ceil() as usize;
    (0..count).map(move |n| {
        let (column, wobble) = (n / 5, (n * 37 % 11) as f32 / 11.0 - 0.5);
        let [x, z] = [column % side, column / side].map(|at| at as f32 * spacing + wobble * 0.6);
        (Vector::new(x, 0.8 + (n % 5) as f32 * 1.3, z), Vector::new(wobble, 0.5, -wobble) * 3.0)
    })
}

fn plain(count: usize, spacing: f32) -> Duration {
    let mut world = PhysicsWorld::new();
    world.gravity = GRAVITY;
    world.insert_collider(floor(), None);
    for (at, spin) in boxes(count, spacing) {
        let body = RigidBodyBuilder::dynamic().translation(at).angvel(spin);
        world.insert(body, ColliderBuilder::cuboid(0.5, 0.5, 0.5));
    }
    let began = Instant::now();
    (0..TICKS).for_each(|_| world.step());
    began.elapsed() / TICKS
}

fn ours(count: usize, spacing: f32) -> Duration {
    let physics = Physics::new(GRAVITY, [floor()]);
    let mut server = Server::new(Yard);
    for (at, spin) in boxes(count, spacing) {
        let collider = Collider::new(Shape::Cuboid(Vector::splat(0.5)));
        server
            .edit(|sim| _ = sim.spawn((Pose::at(at), collider, Body { spin, ..Body::default() })));
    }
    let began = Instant::now();
    (0..TICKS).for_each(|_| _ = server.edit(|sim| physics.step(sim)));
    began.elapsed() / TICKS
}

fn main() {
    println!("layout     bodies  Rapier µs  retick µs  ratio");
    for (layout, spacing) in [("one pile", 1.7), ("many piles", 8.0)] {
        for count in [20, 200, 1_000] {
            let runs = [(); 5]
                .map(|()| [plain, ours].map(|step| step(count, spacing).as_secs_f64() * 1e6));
            let [plain, ours] =
                [0, 1].map(|which| runs.iter().map(|run| run[which]).fold(f64::MAX, f64::min));
            println!("{layout:10} {count:6} {plain:10.0} {ours:10.0} {:6.1}", ours / plain);
        }
    }
}
