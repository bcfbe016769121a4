//! Car football: six cars and a ball, which every client predicts. Bots play it on a virtual
//! clock, and their rollbacks are timed.

use retick::*;
use retick_lab::{Link, Pipe};
use retick_rapier::dim3::rapier::prelude::{ColliderBuilder, Vector};
use retick_rapier::dim3::{Body, Collider, Impact, Physics, Pose, Shape};
use std::time::{Duration, Instant};

/// Half the pitch's length and width, and half a goal's width.
const LENGTH: f32 = 30.0;
const WIDTH: f32 = 20.0;
const GOAL: f32 = 7.0;
const CAR: Vector = Vector::new(1.0, 0.35, 0.6);
const KICK_OFF: Vector = Vector::new(0.0, 3.0, 0.0);

#[derive(Input, Clone, Default)]
struct Controls {
    #[net(step = 0.05)]
    throttle: f32,
    #[net(step = 0.05)]
    steer: f32,
    jump: Press,
}

#[derive(State, Clone, Default)]
struct Ball {
    goals: [u32; 2],
}

#[derive(Clone)]
struct Football(Physics);

impl Football {
    fn new() -> Self {
        let wall = |at: Vector, half: Vector| {
            ColliderBuilder::cuboid(half.x, half.y, half.z).translation(at)
        };
        let mut level = vec![wall(-Vector::Y, Vector::new(LENGTH, 1.0, WIDTH))];
        for side in [-1.0, 1.0] {
            level.push(wall(Vector::X * side * (LENGTH + 1.0), Vector::new(1.0, 40.0, WIDTH)));
            level.push(wall(Vector::Z * side * (WIDTH + 1.0), Vector::new(LENGTH, 40.0, 1.0)));
        }
        Self(Physics::new(Vector::new(0.0, -14.0, 0.0), level))
    }
}

/// Even players attack along x.
fn side(player: PlayerId) -> f32 {
    if player.0.is_multiple_of(2) { 1.0 } else { -1.0 }
}

impl Game for Football {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        Physics::schema(schema.state::<Ball>());
    }

    fn start(&self, sim: &Sim<Self>) {
        let ball = Collider {
            density: 0.05,
            restitution: 0.6,
            is_loud: true,
            ..Collider::new(Shape::Ball(1.0))
        };
        let body = Body { damping: 0.3, spin_damping: 0.8, ..Body::default() };
        sim.spawn((Ball::default(), Pose::at(KICK_OFF), ball, body))
            .predicted_by(Predictors::Everyone);
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        let at = Vector::new(-15.0 * side(player), 0.5, (player.0 / 2) as f32 * 8.0 - 8.0);
        let car = (Pose::at(at), Collider { friction: 0.0, ..Collider::new(Shape::Cuboid(CAR)) });
        let body = Body { damping: 0.5, spin_damping: 2.0, ..Body::default() };
        sim.spawn((car, body)).controlled_by(player).predicted_by(Predictors::Everyone);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|_, controls, (pose, body): &mut (Pose, Body)| {
            let [forward, up, right] =
                [Vector::X, Vector::Y, Vector::Z].map(|axis| pose.rotation * axis);
            if up.y < 0.7 {
                body.spin +=
                    (up + forward * 0.1).cross(Vector::Y).normalize_or_zero() * 40.0 * sim.dt();
            } else if pose.position.y < CAR.y + 0.1 {
                body.velocity += forward * controls.throttle.clamp(-1.0, 1.0) * 16.0 * sim.dt();
                body.velocity -= right * body.velocity.dot(right) * 8.0 * sim.dt();
                body.velocity.y += if controls.jump.is_pressed() { 7.0 } else { 0.0 };
                body.spin.y = controls.steer.clamp(-1.0, 1.0) * 3.0;
            }
        });
        self.0.step(sim);
        sim.each(|entity, (ball, pose, body): &mut (Ball, Pose, Body)| {
            if pose.position.x.abs() > LENGTH - 1.5 && pose.position.z.abs() < GOAL {
                ball.goals[usize::from(pose.position.x < 0.0)] += 1;
                (*pose, body.velocity) = (Pose::at(KICK_OFF), Vector::ZERO);
                sim.entity(entity).teleport();
            }
        });
    }
}

/// Drives at the ball, from the side of its own goal.
fn drive(player: PlayerId, view: &View) -> Option<Controls> {
    let car = view.get::<Pose>(view.iter::<Owner>().find(|it| it.1.player == player)?.0)?;
    let ball = view.get::<Pose>(view.iter::<Ball>().next()?.0)?.position;
    let behind = ball - (Vector::X * side(player) * LENGTH - ball).normalize_or_zero() * 1.2;
    let way = car.rotation.inverse() * (behind - car.position);
    let jump = Press::when(way.length() < 4.0 && way.y > 2.0);
    Some(Controls { throttle: 1.0, steer: -way.z.atan2(way.x) * 2.0, jump })
}

/// Six clients with a round trip of 160 ms. Returns the time of each frame
/// of a client that has replayed twelve ticks, and how many impacts the clients have heard.
fn play(server: &mut Server<Football>, ticks: u32) -> (Vec<Duration>, usize) {
    let pipe = |seed| Pipe::new(Link::rtt_ms(160).loss(0.02), seed);
    let mut seats: Vec<_> = (0..6)
        .map(|n| (server.connect(Duration::ZERO), Client::new(Football::new()), pipe(n), pipe(!n)))
        .collect();
    let (mut rollbacks, mut impacts) = (Vec::new(), 0);
    for now in (0..ticks).map(|tick| Duration::from_secs(tick.into()) / 60) {
        server.update(now, &mut Vec::new());
        while let Some((player, channel, bytes)) = server.poll_transmit() {
            seats[player.0 as usize].3.send(now, channel, bytes.into());
        }
        for (player, client, up, down) in &mut seats {
            let (controls, before, mut events) =
                (drive(*player, client.view()), client.stats(), Vec::new());
            let began = Instant::now();
            while let Some((at, channel, bytes)) = down.receive(now) {
                _ = client.receive(at, channel, &bytes);
            }
            client.update(now, controls.unwrap_or_default(), &mut events);
            rollbacks.extend(
                (client.stats().replayed_ticks == before.replayed_ticks + 12)
                    .then(|| began.elapsed()),
            );
            impacts += events
                .iter()
                .filter(|it| matches!(it, Event::Effect(it) if it.get::<Impact>().is_some()))
                .count();
            while let Some((channel, bytes)) = client.poll_transmit() {
                up.send(now, channel, bytes.into());
            }
            while let Some((at, channel, bytes)) = up.receive(now) {
                _ = server.receive(at, *player, channel, &bytes);
            }
        }
    }
    (rollbacks, impacts)
}

fn main() {
    let mut server = Server::new(Football::new());
    let (mut rollbacks, impacts) = play(&mut server, 3_600);
    for (_, Ball { goals: [even, odd] }) in server.world().iter() {
        println!(
            "After a minute it is {even}:{odd}, and each player has heard {} impacts.",
            impacts / 6
        );
    }
    rollbacks.sort_unstable();
    let [median, worst] = [50, 99]
        .map(|percent| rollbacks.get(rollbacks.len() * percent / 100).copied().unwrap_or_default());
    println!("{} frames replayed 12 ticks: p50 {median:.0?}, p99 {worst:.0?}.", rollbacks.len());
}
