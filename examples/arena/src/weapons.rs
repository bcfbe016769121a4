//! Shots, and what they do.

use crate::game::{Arena, RADIUS, standing};
use crate::level::{Level, Ray};
use crate::state::*;
use glam::Vec2;
use retick::{Entity, Owner, PlayerId, Sim};

/// How far a rifle reaches.
pub const RIFLE_RANGE: f32 = 30.0;
const RIFLE_DAMAGE: u8 = 20;
const ROCKET_SPEED: f32 = 16.0;
const BLAST_RADIUS: f32 = 3.0;
const BLAST_DAMAGE: f32 = 50.0;
const BLAST_PUSH: f32 = 15.0;
const PELLETS: u8 = 12;
const PELLET_SPEED: f32 = 30.0;
const PELLET_DAMAGE: u8 = 5;
/// How far from a fighter its player may claim to have seen it.
const MUZZLE_SLACK: f32 = 1.0;

pub(crate) fn fire(
    sim: &Sim<Arena>,
    level: &Level,
    controls: &Controls,
    (entity, body, fighter): (Entity, &Body, &mut Fighter),
) {
    let Aim { weapon, from, towards, number } = controls.shot;
    let ready = controls.fire.pressed().filter(|_| !sim.is_running(fighter.reload));
    let (Some(press), Some(direction), Some(owner)) =
        (ready, towards.try_normalize(), sim.get::<Owner>(entity))
    else {
        return;
    };
    let from = if from.distance(body.position) <= MUZZLE_SLACK { from } else { body.position };
    let (cause, mut shot) = (
        sim.cause(press),
        Shot { id: (owner.player, number), weapon, trail: [from; 2], hit: None },
    );
    let launch = |index, velocity, seconds| {
        cause
            .spawn((
                Body { position: from, velocity },
                Projectile { weapon, shot: shot.id, index, fuse: sim.timer(seconds) },
            ))
            .visible_nearby(true);
    };
    match weapon {
        Weapon::Rifle => {
            let targets = standing(sim).filter(|(target, _)| *target != entity);
            let seen = targets.filter_map(|(target, _)| {
                Some((target, sim.seen::<Body>(press, target)?.position))
            });
            (shot.trail[1], shot.hit) =
                level.trace(Ray { from, direction, length: RIFLE_RANGE }, RADIUS, seen);
            shot.hit.inspect(|&target| {
                hurt(sim, target, RIFLE_DAMAGE, (owner.player, Means::Weapon(weapon)))
            });
        }
        Weapon::Rocket => launch(0, direction * ROCKET_SPEED, 2.0),
        Weapon::Shotgun => {
            let mut random = cause.random();
            for index in 0..PELLETS {
                launch(
                    index,
                    (direction + direction.perp() * random.within(-0.2..0.2)) * PELLET_SPEED,
                    0.3,
                );
            }
        }
    }
    fighter.reload = sim.timer(if weapon == Weapon::Rifle { 0.25 } else { 0.8 });
    cause.emit(shot);
}

pub(crate) fn fly(sim: &Sim<Arena>, level: &Level) {
    sim.each(|entity, (projectile, body): &mut (Projectile, Body)| {
        let (direction, speed) = body.velocity.normalize_and_length();
        let ray = Ray { from: body.position, direction, length: speed * sim.dt() };
        let is_enemy = |&(target, _): &(Entity, Vec2)| {
            sim.get::<Owner>(target).is_none_or(|it| it.player != projectile.shot.0)
        };
        let (end, hit) = level.trace(ray, RADIUS, standing(sim).filter(is_enemy));
        body.position = end;
        if end == ray.end() && sim.is_running(projectile.fuse) {
            return;
        }
        sim.despawn(entity);
        let blame = (projectile.shot.0, Means::Weapon(projectile.weapon));
        if projectile.weapon == Weapon::Rocket {
            explode(sim, end, blame);
            sim.cause(entity).emit(Blast { id: projectile.shot, at: end });
        } else if let Some(target) = hit {
            hurt(sim, target, PELLET_DAMAGE, blame);
        }
    });
}

/// On a client, the push reaches what it predicts, and the damage reaches everyone. A turret
/// does not survive.
fn explode(sim: &Sim<Arena>, at: Vec2, blame: (PlayerId, Means)) {
    for (target, Body { position, .. }) in sim.iter::<Body>() {
        let strength = 1.0 - position.distance(at) / BLAST_RADIUS;
        let is_loose =
            sim.get::<Projectile>(target).is_none() && sim.get::<Medkit>(target).is_none();
        if strength > 0.0 && sim.get::<Base>(target).is_some() {
            sim.despawn(target);
        } else if strength > 0.0 && is_loose {
            let push = (position - at).normalize_or_zero() * BLAST_PUSH * strength;
            sim.update(target, |body: &mut Body| body.velocity += push);
            hurt(sim, target, (BLAST_DAMAGE * strength) as u8, blame);
        }
    }
}

pub(crate) fn hurt(sim: &Sim<Arena>, target: Entity, damage: u8, (by, means): (PlayerId, Means)) {
    let fell = sim.update(target, |Health { points }: &mut Health| {
        (1..=damage).contains(&std::mem::replace(points, points.saturating_sub(damage)))
    });
    if let (Some(true), Some(Owner { player: victim, .. })) = (fell, sim.get(target)) {
        sim.update(Entity::WORLD, |Knockouts(list): &mut Knockouts| {
            list.push(Knockout { by, means, victim })
        });
    }
}
