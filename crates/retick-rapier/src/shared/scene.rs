//! Rays, shape casts, overlaps and the character controller.

use super::physics::{Solid, entity_of};
use super::rapier::control::KinematicCharacterController;
use super::rapier::math::{Pose as Placement, Vector};
use super::rapier::parry::bounding_volume::BoundingVolume;
use super::rapier::parry::partitioning::{Bvh, BvhBuildStrategy};
use super::rapier::parry::query::{DefaultQueryDispatcher, ShapeCastOptions};
use super::rapier::prelude::{Aabb, ColliderSet, QueryFilter, QueryPipeline, Ray, RigidBodySet};
use super::{Body, Physics, Pose, Shape};
use retick::{Entity, Game, Pressed, Sim};

/// The controller keeps clear of what it slides along by a nudge, which has to outlast the rounding of
/// a pose.
const MIN_NUDGE: f32 = 0.001;

/// The colliders at one moment, to ask questions of. Making one reads them all, so make it once for
/// many questions.
pub struct Scene<'a> {
    physics: &'a Physics,
    solids: Vec<Solid>,
    platforms: Vec<(Entity, Body)>,
    dt: f32,
    layers: u32,
    except: Entity,
}

/// What a ray or a moving shape has met first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// `None` for the level.
    pub entity: Option<Entity>,
    /// How much of the travel came before it, from 0 to 1.
    pub fraction: f32,
    /// Where.
    pub point: Vector,
    /// The direction out of what was hit.
    pub normal: Vector,
}

impl Physics {
    /// The colliders as they are now.
    pub fn scene(&self, sim: &Sim<impl Game>) -> Scene<'_> {
        self.scene_of(sim, sim.iter())
    }

    /// Lag compensation: the colliders where the player saw them at this press.
    ///
    /// # Panics
    ///
    /// If the press is not one of this tick.
    #[track_caller]
    pub fn scene_seen(&self, sim: &Sim<impl Game>, press: Pressed) -> Scene<'_> {
        self.scene_of(sim, sim.iter_seen(press))
    }

    fn scene_of(
        &self,
        sim: &Sim<impl Game>,
        poses: impl Iterator<Item = (Entity, Pose)>,
    ) -> Scene<'_> {
        Scene {
            physics: self,
            solids: self.solids(sim, poses),
            platforms: sim
                .iter::<Body>()
                .filter(|it| it.1.is_kinematic)
                .map(|it| (it.0, it.1.sound()))
                .collect(),
            dt: sim.dt(),
            layers: u32::MAX,
            except: Entity::NONE,
        }
    }
}

impl Scene<'_> {
    /// From now on it leaves out this entity, in place of any earlier one.
    pub fn except(&mut self, entity: Entity) -> &mut Self {
        self.except = entity;
        self
    }

    /// From now on it has only the level, and the entities on any of these layers.
    pub fn on_layers(&mut self, layers: u32) -> &mut Self {
        self.layers = layers;
        self
    }

    /// What lies first between `from` and `from + travel`. It passes through sensors.
    pub fn cast_ray(&self, from: Vector, travel: Vector) -> Option<Hit> {
        self.within(swept(Aabb::new(from, from), travel)?, is_solid, |queries| {
            let (handle, hit) =
                queries.cast_ray_and_get_normal(&Ray::new(from, travel), 1.0, true)?;
            let (entity, fraction) = (entity_of(&queries.colliders[handle]), hit.time_of_impact);
            Some(Hit { entity, fraction, point: from + travel * fraction, normal: hit.normal })
        })
    }

    /// The same for a shape.
    pub fn cast_shape(&self, shape: Shape, from: Pose, travel: Vector) -> Option<Hit> {
        let (shape, from) = (self.physics.shape(shape)?, from.to_rapier());
        self.within(swept(shape.compute_aabb(&from), travel)?, is_solid, |queries| {
            let options = ShapeCastOptions::with_max_time_of_impact(1.0);
            let (handle, hit) = queries.cast_shape(&from, travel, &*shape, options)?;
            let (entity, fraction) = (entity_of(&queries.colliders[handle]), hit.time_of_impact);
            Some(Hit { entity, fraction, point: hit.witness1, normal: hit.normal1 })
        })
    }

    /// The entities that a shape overlaps, sensors too, in ascending order.
    pub fn overlaps(&self, shape: Shape, at: Pose) -> Vec<Entity> {
        let (Some(shape), at) = (self.physics.shape(shape), at.to_rapier()) else {
            return Vec::new();
        };
        let mut entities: Vec<_> = self.within(
            shape.compute_aabb(&at),
            |_| true,
            |queries| {
                queries.intersect_shape(at, &*shape).filter_map(|(_, it)| entity_of(it)).collect()
            },
        );
        entities.sort_unstable();
        entities
    }

    /// How far an entity gets if it wants to go by `travel`, sliding along walls and climbing slopes and
    /// steps, and whether it then stands on something. While `travel` points down, a kinematic body under
    /// it carries it along. It moves nothing.
    pub fn move_character(
        &self,
        entity: Entity,
        controller: &KinematicCharacterController,
        travel: Vector,
    ) -> (Vector, bool) {
        let at = self.solids.binary_search_by_key(&entity, |solid| solid.entity).ok();
        let Some(it) = at.map(|at| &self.solids[at]).filter(|_| travel.is_finite()) else {
            return (Vector::ZERO, false);
        };
        let normal_nudge_factor = controller.normal_nudge_factor.max(MIN_NUDGE);
        let controller = KinematicCharacterController { normal_nudge_factor, ..*controller };
        // A slide can turn the travel, and a step, a snap or a platform adds to it.
        let reach = it.aabb.loosened(travel.length() + it.aabb.extents().length());
        self.within(
            reach,
            |other| other.entity != entity && it.collides_with(other),
            |queries| {
                let (mut gone, mut ground) = (Vector::ZERO, None);
                let mut go = |queries: QueryPipeline<'_>, by, ground: &mut Option<_>| {
                    let from = Placement::from_translation(gone) * it.placement;
                    let moved =
                        controller.move_shape(self.dt, &queries, &*it.shape, &from, by, |met| {
                            *ground = Some(met.handle)
                                .filter(|_| met.hit.normal1.dot(controller.up) > 0.5)
                                .or(*ground);
                        });
                    gone += moved.translation;
                    moved.grounded
                };
                // Going nowhere gets it out of an overlap. Going down and along at once makes it stick.
                let fall = controller.up * travel.dot(controller.up).min(0.0);
                let legs = [travel - fall, fall].into_iter().filter(|&leg| leg != Vector::ZERO);
                let is_grounded = legs.fold(go(queries, Vector::ZERO, &mut ground), |_, leg| {
                    go(queries, leg, &mut ground)
                });
                let platform = ground.and_then(|handle| {
                    let entity = entity_of(&queries.colliders[handle])?;
                    let (_, body) = self.platforms.iter().find(|platform| platform.0 == entity)?;
                    let offset = it.pose.position - queries.colliders[handle].translation();
                    Some((
                        QueryFilter::default().exclude_collider(handle),
                        body.velocity_at(offset) * self.dt,
                    ))
                });
                if let Some((filter, ride)) = platform.filter(|it| it.1 != Vector::ZERO) {
                    go(queries.with_filter(filter), ride, &mut None);
                }
                (gone, is_grounded)
            },
        )
    }

    /// Asks of the colliders in a box alone, so that the answer does not depend on any others.
    fn within<R>(
        &self,
        aabb: Aabb,
        counts: impl Fn(&Solid) -> bool,
        ask: impl FnOnce(QueryPipeline<'_>) -> R,
    ) -> R {
        let (mut colliders, mut level) =
            (ColliderSet::new(), Vec::from_iter(self.physics.level_within(&aabb)));
        level.sort_unstable();
        let level = level.into_iter().map(|index| self.physics.level_collider(index));
        level.filter(|it| !it.is_sensor()).for_each(|it| _ = colliders.insert(it));
        for it in
            self.solids.iter().filter(|it| it.aabb.intersects(&aabb) && it.entity != self.except)
        {
            if it.collider.layers & self.layers != 0 && counts(it) {
                colliders.insert(it.to_rapier().position(it.placement));
            }
        }
        let boxes: Vec<_> = colliders.iter().map(|(_, collider)| collider.compute_aabb()).collect();
        let (bvh, bodies) =
            (&Bvh::from_leaves(BvhBuildStrategy::Binned, &boxes), &RigidBodySet::new());
        let (dispatcher, filter) = (&DefaultQueryDispatcher, QueryFilter::default());
        ask(QueryPipeline { dispatcher, bvh, bodies, colliders: &colliders, filter })
    }
}

fn is_solid(it: &Solid) -> bool {
    it.collider.collides_with != 0
}

fn swept(aabb: Aabb, travel: Vector) -> Option<Aabb> {
    (aabb.mins + travel).is_finite().then(|| aabb.merged(&aabb.translated(travel)))
}
