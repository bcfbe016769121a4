//! The rules. This is all the netcode that the game has.

use crate::level::Level;
use glam::Vec2;
use retick::{Entity, Game, Input, PlayerId, Press, Schema, Sim, State};

/// The radius of a fighter.
pub const RADIUS: f32 = 0.5;
const WALK_SPEED: f32 = 7.0;
const DASH_SPEED: f32 = 20.0;
const ACCELERATION: f32 = 60.0;
const DASH_COOLDOWN: f32 = 1.0;
/// No step is longer than this, so that nobody passes through a wall at a low tick rate.
const MAX_STEP: f32 = 0.4;

/// What a player does.
#[derive(Input, Clone, Default)]
pub struct Controls {
    /// Where to walk. Its length is at most 1.
    #[net(step = 0.01)]
    pub walk: Vec2,
    /// A burst of speed.
    pub dash: Press,
}

/// Something that moves.
#[derive(State, Clone, Default)]
pub struct Body {
    /// Where it is.
    #[net(snap = 0.001, interpolate)]
    pub position: Vec2,
    /// Only its owner needs this, to predict it.
    #[net(snap = 0.01, to = predictors)]
    pub velocity: Vec2,
}

/// A player's figure.
#[derive(State, Clone, Default)]
pub struct Fighter {
    /// The seconds until it can dash again.
    #[net(snap = 0.001, to = owner)]
    pub dash_cooldown: f32,
}

/// The game.
#[derive(Clone, Default)]
pub struct Arena {
    /// Where it is played.
    pub level: Level,
}

impl Game for Arena {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        schema.state::<Body>().state::<Fighter>();
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        let position = self.level.starts[player.0 as usize % self.level.starts.len()];
        sim.spawn((Body { position, ..Body::default() }, Fighter::default())).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|entity, controls, (body, fighter): &mut (Body, Fighter)| {
            steer(controls, body, fighter, sim.dt());
            self.slide(sim, entity, body);
        });
    }
}

fn steer(controls: &Controls, body: &mut Body, fighter: &mut Fighter, dt: f32) {
    // A client can send any vector.
    let walk = controls.walk.clamp(Vec2::NEG_ONE, Vec2::ONE).clamp_length_max(1.0);
    body.velocity = body.velocity.move_towards(walk * WALK_SPEED, ACCELERATION * dt);
    fighter.dash_cooldown = (fighter.dash_cooldown - dt).max(0.0);
    if controls.dash.is_pressed() && fighter.dash_cooldown == 0.0 && walk != Vec2::ZERO {
        body.velocity = walk.normalize() * DASH_SPEED;
        fighter.dash_cooldown = DASH_COOLDOWN;
    }
}

impl Arena {
    /// Moves a body along walls and around other bodies. A client knows those only as they were a
    /// moment ago, so this is where it guesses wrong.
    fn slide(&self, sim: &Sim<Self>, entity: Entity, body: &mut Body) {
        let travel = body.velocity * sim.dt();
        let steps = (travel.length() / MAX_STEP).ceil();
        for _ in 0..steps as u32 {
            body.position += travel / steps;
            for (_, other) in sim.iter::<Body>().filter(|(other, _)| *other != entity) {
                let apart = body.position - other.position;
                body.position += apart.normalize_or_zero()
                    * (2.0 * RADIUS - apart.length()).clamp(0.0, MAX_STEP / 4.0);
            }
            body.position = self.level.push_out(body.position, RADIUS);
        }
    }
}
