//! The turret: a prefab that a player places by prediction, and that fires at whoever moves.

use crate::game::{Arena, RADIUS, resting_at, standing};
use crate::level::{Level, Ray};
use crate::state::{Barrel, Base, Body, Controls, Fighter, Means, Zap};
use crate::weapons::hurt;
use glam::Vec2;
use retick::{Entity, Owner, Prefab, Sim, Template};

/// How far a turret reaches.
pub const RANGE: f32 = 7.0;
const DAMAGE: u8 = 6;
const RELOAD_SECONDS: f32 = 0.6;
const PLACE_SECONDS: f32 = 5.0;

/// A base, whose identity has the turret's name, and a barrel, whose identity has its score.
pub struct Turret;

impl Prefab for Turret {
    fn template() -> Template {
        let barrel = Template::new(Barrel::default()).identity();
        Template::new((Body::default(), Base)).identity().piece(barrel)
    }
}

/// A new turret takes the place of its player's old ones.
pub(crate) fn place(
    sim: &Sim<Arena>,
    controls: &Controls,
    (entity, body, fighter): (Entity, &Body, &mut Fighter),
) {
    let Some(press) = controls.place.pressed().filter(|_| !sim.is_running(fighter.place)) else {
        return;
    };
    let owner = |entity| sim.get(entity).map(|owner: Owner| owner.player);
    let old = sim.iter::<Base>().filter(|(old, _)| owner(*old) == owner(entity));
    old.for_each(|(old, _)| sim.despawn(old));
    sim.cause(press)
        .spawn_prefab::<Turret>()
        .insert(resting_at(body.position))
        .visible_nearby(true);
    fighter.place = sim.timer(PLACE_SECONDS);
}

/// A client knows its enemies only as they were, so the server alone aims.
pub(crate) fn guard(sim: &Sim<Arena>, level: &Level) {
    sim.each(|entity, barrel: &mut Barrel| {
        let base =
            sim.parent(entity).and_then(|base| sim.get::<Body>(base)).filter(|_| sim.is_server());
        let (Some(Body { position: from, .. }), Some(Owner { player, .. })) =
            (base, sim.get(entity))
        else {
            return;
        };
        let is_prey = |&(target, at): &(Entity, Vec2)| {
            at.distance(from) < RANGE
                && sim.get::<Owner>(target).is_some_and(|it| it.player != player)
                && sim.get::<Body>(target).is_some_and(|it| it.velocity != Vec2::ZERO)
        };
        let nearest = standing(sim)
            .filter(is_prey)
            .min_by(|a, b| a.1.distance(from).total_cmp(&b.1.distance(from)));
        let Some(prey @ (_, at)) = nearest else { return };
        let ray = Ray { from, direction: (at - from).normalize_or(Vec2::X), length: RANGE };
        barrel.angle = ray.direction.to_angle();
        if let (end, Some(target)) = level.trace(ray, RADIUS, [prey].into_iter())
            && !sim.is_running(barrel.reload)
        {
            hurt(sim, target, DAMAGE, (player, Means::Turret(entity)));
            barrel.reload = sim.timer(RELOAD_SECONDS);
            sim.cause(entity).emit(Zap([from, end]));
        }
    });
}
