//! Rays, shape casts, overlaps and the character controller.

use super::physics::{Solid, entity_of};
use super::rapier::control::KinematicCharacterController;
use super::rapier::math::Vector;
use super::rapier::parry::bounding_volume::BoundingVolume;
use super::rapier::parry::partitioning::{Bvh, BvhBuildStrategy};
use super::rapier::parry::query::{DefaultQueryDispatcher, ShapeCastOptions};
use super::rapier::prelude::{Aabb, ColliderSet, QueryFilter, QueryPipeline, Ray, RigidBodySet};
use super::{Physics, Pose, Shape};
use retick::{Entity, Game, Pressed, Sim};

/// The controller keeps clear of what it slides along by a nudge, which has to outlast the rounding of
/// a pose.
const MIN_NUDGE: f32 = 0.001;

/// The colliders at one moment, to ask questions of. Making one reads them all, so make it once for
/// many questions.
pub struct Scene<'a> {
    physics: &'a Physics,
    solids: Vec<Solid>,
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
        self.within(swept(Aabb::new(from, from), travel)?, false, |queries| {
            let (handle, hit) =
                queries.cast_ray_and_get_normal(&Ray::new(from, travel), 1.0, true)?;
            let (entity, fraction) = (entity_of(&queries.colliders[handle]), hit.time_of_impact);
            Some(Hit { entity, fraction, point: from + travel * fraction, normal: hit.normal })
        })
    }

    /// The same for a shape.
    pub fn cast_shape(&self, shape: Shape, from: Pose, travel: Vector) -> Option<Hit> {
        let (shape, from) = (self.physics.shape(shape)?, from.to_rapier());
        self.within(swept(shape.compute_aabb(&from), travel)?, false, |queries| {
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
        let mut entities: Vec<_> = self.within(shape.compute_aabb(&at), true, |queries| {
            queries.intersect_shape(at, &*shape).filter_map(|(_, it)| entity_of(it)).collect()
        });
        entities.sort_unstable();
        entities
    }

    /// How far an entity gets if it wants to go by `travel`, sliding along walls and climbing slopes and
    /// steps, and whether it then stands on something. It moves nothing.
    pub fn move_character(
        &mut self,
        entity: Entity,
        controller: &KinematicCharacterController,
        travel: Vector,
    ) -> (Vector, bool) {
        let except = std::mem::replace(&mut self.except, entity);
        let normal_nudge_factor = controller.normal_nudge_factor.max(MIN_NUDGE);
        let controller = KinematicCharacterController { normal_nudge_factor, ..*controller };
        let at = self.solids.binary_search_by_key(&entity, |solid| solid.entity).ok();
        let moved = at.map(|at| &self.solids[at]).filter(|_| travel.is_finite()).map(|it| {
            // A slide can turn the travel, and a step or a snap adds to it.
            let reach = it.aabb.loosened(travel.length() + it.aabb.extents().length());
            self.within(reach, false, |queries| {
                controller.move_shape(self.dt, &queries, &*it.shape, &it.placement, travel, |_| {})
            })
        });
        self.except = except;
        moved.map_or((Vector::ZERO, false), |moved| (moved.translation, moved.grounded))
    }

    /// Asks of the colliders in a box alone, so that the answer does not depend on any others.
    fn within<R>(
        &self,
        aabb: Aabb,
        with_sensors: bool,
        ask: impl FnOnce(QueryPipeline<'_>) -> R,
    ) -> R {
        let (mut colliders, mut level) =
            (ColliderSet::new(), Vec::from_iter(self.physics.level_within(&aabb)));
        level.sort_unstable();
        level
            .into_iter()
            .for_each(|index| _ = colliders.insert(self.physics.level_collider(index)));
        for it in
            self.solids.iter().filter(|it| it.aabb.intersects(&aabb) && it.entity != self.except)
        {
            if it.collider.layers & self.layers != 0
                && (with_sensors || it.collider.collides_with != 0)
            {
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

fn swept(aabb: Aabb, travel: Vector) -> Option<Aabb> {
    (aabb.mins + travel).is_finite().then(|| aabb.merged(&aabb.translated(travel)))
}
