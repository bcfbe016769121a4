//! The rules. Nothing here asks whether it is being predicted or replayed.

use crate::level::Level;
use crate::state::*;
use crate::{movement, social, turret, weapons};
use glam::Vec2;
use retick::{Entity, Focus, Game, PlayerId, Predictors, Schema, Sim, Viewpoint};

/// The radius of a fighter, and of the ball.
pub const RADIUS: f32 = 0.5;
/// The health that a fighter starts with.
pub const FULL_HEALTH: u8 = 100;
/// The fog of war: a client is sent nothing of the fighters, turrets and projectiles further away than this.
pub const SIGHT: f32 = 14.0;
const RESPAWN_SECONDS: f32 = 2.0;
const RESTOCK_SECONDS: f32 = 4.0;

/// The game.
#[derive(Clone, Default)]
pub struct Arena {
    /// Where it is played.
    pub level: Level,
}

impl Game for Arena {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        schema.state::<Body>().state::<Fighter>().state::<Health>().state::<Projectile>();
        schema.state::<Ball>().state::<Medkit>().state::<Restock>().state::<Knockouts>();
        schema.effect::<Shot>().effect::<Blast>().effect::<Healed>().effect::<Zap>();
        schema.prefab::<turret::Turret>();
        social::schema(schema);
    }

    fn level(&self) -> retick::Level {
        retick::Level::new("arena", &self.level.to_bytes())
    }

    fn start(&self, sim: &Sim<Self>) {
        sim.spawn((resting_at(self.level.ball), Ball)).predicted_by(Predictors::Everyone);
        sim.entity(Entity::WORLD).insert((Restock::default(), Knockouts::default()));
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        let body = resting_at(self.level.starts[player.0 as usize % self.level.starts.len()]);
        let fighter = sim.spawn((body, Fighter::default(), Health { points: FULL_HEALTH }));
        let focus = Focus::Entity(fighter.controlled_by(player).visible_nearby(true).id());
        sim.set_viewpoint(player, Viewpoint { focus, sight: SIGHT, ..Viewpoint::default() });
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|entity, controls, (body, fighter): &mut (Body, Fighter)| {
            if fighter.respawn.is_none() {
                movement::walk(sim, &self.level, controls, (entity, body, fighter));
                weapons::fire(sim, &self.level, controls, (entity, body, fighter));
                turret::place(sim, controls, (entity, body, fighter));
            }
        });
        movement::roll_balls(sim, &self.level);
        weapons::fly(sim, &self.level);
        turret::guard(sim, &self.level);
        self.take_medkits(sim);
        self.knock_out_and_respawn(sim);
    }
}

impl Arena {
    /// Two clients can both predict that they get the medkit. The loser sees it go to the other.
    fn take_medkits(&self, sim: &Sim<Self>) {
        sim.each(|fighter, (body, health): &mut (Body, Health)| {
            let in_reach = |kit: &Body| kit.position.distance(body.position) < 2.0 * RADIUS;
            for (medkit, _) in sim.iter::<Medkit>() {
                if (1..FULL_HEALTH).contains(&health.points)
                    && sim.get(medkit).as_ref().is_some_and(in_reach)
                {
                    health.points = FULL_HEALTH;
                    sim.despawn(medkit);
                    sim.cause(fighter).emit(Healed(fighter));
                }
            }
        });
        sim.update(Entity::WORLD, |Restock(timer): &mut Restock| {
            if sim.iter::<Medkit>().next().is_some() {
                *timer = sim.timer(RESTOCK_SECONDS);
            } else if !sim.is_running(*timer) {
                sim.spawn((resting_at(self.level.medkit), Medkit));
            }
        });
    }

    fn knock_out_and_respawn(&self, sim: &Sim<Self>) {
        sim.each(|entity, (body, fighter, health): &mut (Body, Fighter, Health)| {
            match fighter.respawn {
                None if health.points == 0 => fighter.respawn = Some(sim.timer(RESPAWN_SECONDS)),
                Some(timer) if !sim.is_running(timer) => {
                    let start = sim.cause(entity).random().below(self.level.starts.len());
                    (*body, fighter.respawn, health.points) =
                        (resting_at(self.level.starts[start]), None, FULL_HEALTH);
                    sim.entity(entity).teleport();
                }
                _ => {}
            }
        });
    }
}

pub(crate) fn resting_at(position: Vec2) -> Body {
    Body { position, velocity: Vec2::ZERO }
}

/// The fighters that are up, and where.
pub(crate) fn standing(sim: &Sim<Arena>) -> impl Iterator<Item = (Entity, Vec2)> {
    let up = sim.iter::<Health>().filter(|(_, health)| health.points > 0);
    up.filter_map(|(entity, _)| Some((entity, sim.get::<Body>(entity)?.position)))
}
