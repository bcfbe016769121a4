//! Advances all bodies by a tick, and decides which sleep.

use super::groups::{self, Group, Piece};
use super::physics::lookup;
use super::rapier::math::{Vector, rotation_from_angle};
use super::{Body, Impact, Joint, Physics, Pose, Rest, Shape, angles, magnitude, solve};
use retick::{Game, Sim};

/// A group sleeps once all its bodies have been under these speeds for this long.
const SLOW_VELOCITY: f32 = 0.06;
const SLOW_SPIN: f32 = 0.12;
const REST_SECONDS: f32 = 0.5;

/// What velocities snap to.
const GRAIN: f32 = 1.0 / 1024.0;

impl Physics {
    /// Moves every body on by one tick, and returns the impacts. Call it once in [`Game::tick`].
    ///
    /// On a client, a body that is not predicted takes part as the server last sent it, but stays
    /// where it is.
    pub fn step(&self, sim: &Sim<impl Game>) -> Vec<Impact> {
        let (dt, mut body) = (sim.dt(), lookup(sim.iter::<Body>()));
        let solids = self.solids(sim, sim.iter::<Pose>()).into_iter();
        let pieces: Vec<_> = solids
            .map(|it| (body(it.entity), it))
            .map(|(body, it)| Piece::new(it, body, dt))
            .collect();
        let store = |piece: &Piece, pose: Pose, body: Body| {
            sim.update(piece.solid.entity, |old: &mut (Pose, Body)| *old = (pose, body));
        };

        let (mut impacts, rest_ticks) = (Vec::new(), (REST_SECONDS / dt) as u16);
        let mut moved = Vec::new();
        for group in groups::find(&pieces, sim.iter::<Joint>().map(|(_, joint)| joint)) {
            let members =
                || group.bodies.iter().filter_map(|&at| Some((&pieces[at], pieces[at].body?)));
            if !members().any(|(piece, _)| sim.simulates(piece.solid.entity)) {
                continue;
            }
            let is_still =
                members().all(|(_, body)| body.rest.ticks >= rest_ticks && is_slow(&body));
            let bed = is_still.then(|| bed(&group, &pieces)).flatten();
            if members().all(|(_, body)| Some(body.rest.bed) == bed && !is_moving(&body)) {
                continue;
            }
            moved.clear();
            self.advance(&group, &pieces, dt, &mut impacts, |pose, body| moved.push((pose, body)));
            // Only the solver knows whether anything still holds a body up.
            let is_held = |old: Body, new: &Body| {
                let fall = (self.gravity * old.gravity_scale * dt).length();
                is_slow(new) && new.velocity.distance(old.velocity) <= fall / 2.0 + 4.0 * GRAIN
            };
            let bed = bed.filter(|&bed| {
                let is_ready =
                    |old: Body| !old.is_asleep() || old.rest.bed == bed && !is_moving(&old);
                members().zip(&moved).all(|((_, old), new)| is_ready(old) && is_held(old, &new.1))
            });
            for ((piece, old), &(pose, body)) in members().zip(&moved) {
                if let Some(bed) = bed {
                    let (Body { velocity, spin, .. }, rest) =
                        (Body::default(), Rest { bed, ..old.rest });
                    store(piece, piece.solid.pose, Body { velocity, spin, rest, ..old });
                } else {
                    let is_resting = is_slow(&body) && !old.is_asleep();
                    let ticks = if is_resting {
                        rest_ticks.min(old.rest.ticks.saturating_add(1))
                    } else {
                        0
                    };
                    store(piece, pose, Body { rest: Rest { ticks, bed: 0 }, ..braked(body) });
                }
            }
        }
        for piece in &pieces {
            if let Some(body) = piece.body.filter(|body| body.is_kinematic && is_moving(body)) {
                store(piece, drift(piece, body.velocity * dt, &body, dt), body);
            }
        }
        impacts.iter().for_each(|impact| announce(sim, impact));
        impacts
    }

    /// Calls `store` with each body's new state, in the group's order.
    fn advance(
        &self,
        group: &Group,
        pieces: &[Piece],
        dt: f32,
        impacts: &mut Vec<Impact>,
        mut store: impl FnMut(Pose, Body),
    ) {
        let mut level = Vec::new();
        group.bodies.iter().for_each(|&at| level.extend(self.level_within(&pieces[at].reach)));
        level.sort_unstable();
        level.dedup();
        let first = &pieces[group.bodies[0]];
        let is_alone = group.bodies.len() == 1 && level.is_empty() && group.obstacles.is_empty();
        // A body that touches nothing needs no solver, if it turns about its origin.
        match first
            .body
            .filter(|_| is_alone && !matches!(first.solid.collider.shape, Shape::Added(_)))
        {
            Some(mut body) => {
                let gain = self.gravity * body.gravity_scale * dt;
                let travel = (body.velocity + gain / 2.0) * dt;
                body.velocity = (body.velocity + gain) / (1.0 + dt * body.damping);
                body.spin /= 1.0 + dt * body.spin_damping;
                store(drift(first, travel, &body, dt), body);
            }
            None => solve::run(self, (group, &level), pieces, dt, impacts, store),
        }
    }
}

fn drift(piece: &Piece, travel: Vector, body: &Body, dt: f32) -> Pose {
    let mut placement = piece.solid.placement;
    placement.translation += travel;
    if magnitude(body.spin) == 0.0 {
        return Pose { position: placement.translation, ..piece.solid.pose };
    }
    placement.rotation = rotation_from_angle(body.spin * dt) * placement.rotation;
    Pose::from_rapier(&placement)
}

/// Rounds towards zero, or the snap would give back what light damping takes.
fn braked(mut body: Body) -> Body {
    if body.damping > 0.0 {
        body.velocity = (body.velocity / GRAIN).trunc() * GRAIN;
    }
    if body.spin_damping > 0.0 {
        body.spin = (body.spin / GRAIN).trunc() * GRAIN;
    }
    body
}

fn is_slow(body: &Body) -> bool {
    body.velocity.length() < SLOW_VELOCITY && magnitude(body.spin) < SLOW_SPIN
}

fn is_moving(body: &Body) -> bool {
    body.velocity != Vector::ZERO || magnitude(body.spin) != 0.0
}

/// A hash of all that a group rests with and on, and never zero. `None` if any of that moves.
fn bed(group: &Group, pieces: &[Piece]) -> Option<u32> {
    let mut hash = Stable(0);
    for Piece { solid, body, .. } in
        group.bodies.iter().chain(&group.obstacles).map(|&at| &pieces[at])
    {
        if body.is_some_and(|body| body.is_kinematic && is_moving(&body)) {
            return None;
        }
        let corners =
            [solid.aabb.mins, solid.aabb.maxs].into_iter().flat_map(|corner| corner.to_array());
        let numbers = corners.chain(angles(&solid.pose)).chain(body.map(|body| body.gravity_scale));
        let it = solid.collider;
        numbers
            .chain([it.density, it.friction])
            .for_each(|number| hash.add(number.to_bits().into()));
        let flags =
            body.map_or(4, |body| u32::from(body.is_upright) + 2 * u32::from(body.is_kinematic));
        [it.layers, it.collides_with, flags].into_iter().for_each(|word| hash.add(word.into()));
        hash.add(solid.entity.to_bits());
    }
    for (_, joint) in &group.joints {
        joint.motor.is_none_or(|motor| motor.speed == 0.0).then_some(())?;
        hash.add(joint.collides.into());
        solve::numbers(joint).for_each(|number| hash.add(number.to_bits().into()));
    }
    Some((hash.0 >> 32) as u32 | 1)
}

/// The same on every platform and with every compiler, which the standard library's is not.
struct Stable(u64);

impl Stable {
    fn add(&mut self, word: u64) {
        self.0 = (self.0.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
}

/// The key keeps impacts with different entities from taking each other's ids.
fn announce(sim: &Sim<impl Game>, impact: &Impact) {
    let is_loud = |entity| sim.get(entity).is_some_and(|it: super::Collider| it.is_loud);
    if is_loud(impact.entity) || impact.other.is_some_and(is_loud) {
        let key = impact.other.map_or(0, |other| other.to_bits() % 15 + 1);
        sim.cause(impact.entity).keyed(key as u8).emit(*impact);
    }
}
