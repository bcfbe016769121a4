//! How fighters and the ball move.

use crate::game::{Arena, RADIUS, standing};
use crate::level::Level;
use crate::state::{Ball, Body, Controls, Fighter};
use glam::Vec2;
use retick::{Entity, Sim};

const WALK_SPEED: f32 = 7.0;
const DASH_SPEED: f32 = 20.0;
const ACCELERATION: f32 = 60.0;
const DASH_SECONDS: f32 = 1.0;
const KICK: f32 = 1.5;
const BALL_FRICTION: f32 = 6.0;
/// No step is longer than this, so that nothing passes through a wall at a low tick rate.
const MAX_STEP: f32 = 0.4;

pub fn walk(
    sim: &Sim<Arena>,
    level: &Level,
    controls: &Controls,
    (entity, body, fighter): (Entity, &mut Body, &mut Fighter),
) {
    // A client can send any vector.
    let walk = controls.walk.clamp(Vec2::NEG_ONE, Vec2::ONE).clamp_length_max(1.0);
    body.velocity = body.velocity.move_towards(walk * WALK_SPEED, ACCELERATION * sim.dt());
    if controls.dash.is_pressed() && !sim.is_running(fighter.dash) && walk != Vec2::ZERO {
        body.velocity = walk.normalize() * DASH_SPEED;
        fighter.dash = sim.timer(DASH_SECONDS);
    }
    for step in steps(body.velocity * sim.dt()) {
        body.position += step;
        // A client knows the others only as they were a moment ago, so here it can guess wrong.
        for (_, other) in standing(sim).filter(|(other, _)| *other != entity) {
            let apart = body.position - other;
            body.position += apart.normalize_or_zero()
                * (2.0 * RADIUS - apart.length()).clamp(0.0, MAX_STEP / 4.0);
        }
        body.position = level.push_out(body.position, RADIUS);
        sim.each(|_, (_, ball): &mut (Ball, Body)| {
            let apart = ball.position - body.position;
            if apart.length() < 2.0 * RADIUS {
                ball.velocity = apart.normalize_or_zero() * body.velocity.length() * KICK;
            }
        });
    }
}

pub fn roll_balls(sim: &Sim<Arena>, level: &Level) {
    sim.each(|_, (_, ball): &mut (Ball, Body)| {
        ball.velocity = ball.velocity.move_towards(Vec2::ZERO, BALL_FRICTION * sim.dt() + 0.01);
        for step in steps(ball.velocity * sim.dt()) {
            let wanted = ball.position + step;
            ball.position = level.push_out(wanted, RADIUS);
            if let Some(normal) = (ball.position - wanted).try_normalize() {
                ball.velocity = ball.velocity.reflect(normal);
                break;
            }
        }
    });
}

fn steps(travel: Vec2) -> impl Iterator<Item = Vec2> {
    let count = (travel.length() / MAX_STEP).ceil();
    std::iter::repeat_n(travel / count, count as usize)
}
