//! The part of a game's physics that never changes.

use super::rapier::math::{Pose as Placement, Vector};
use super::rapier::parry::partitioning::{Bvh, BvhBuildStrategy};
use super::rapier::prelude::{self as rapier, Aabb, ColliderBuilder, Group, InteractionGroups};
use super::rapier::prelude::{InteractionTestMode, SharedShape};
use super::{Body, Collider, Impact, Joint, Pose, Shape, cuboid};
use retick::{Entity, Game, Schema, Sim};
use std::sync::Arc;

/// Gravity, the level's geometry and the game's own shapes. Keep it in your [`Game`], and build it
/// alike on every peer. A clone is cheap.
#[derive(Clone)]
pub struct Physics {
    pub(super) gravity: Vector,
    pub(super) min_substeps: usize,
    level: Arc<(Vec<rapier::Collider>, Bvh)>,
    shapes: Vec<SharedShape>,
}

/// An entity with a collider, as one tick has it.
pub(super) struct Solid {
    pub entity: Entity,
    pub pose: Pose,
    pub placement: Placement,
    pub collider: Collider,
    pub shape: SharedShape,
    pub aabb: Aabb,
}

impl Physics {
    /// Adds the components and the effect. Call it from [`Game::schema`].
    pub fn schema(schema: &mut Schema) {
        schema
            .state::<Pose>()
            .state::<Collider>()
            .state::<Body>()
            .state::<Joint>()
            .effect::<Impact>();
    }

    /// `level` is what never moves: any of Rapier's colliders, triangle meshes too.
    pub fn new(
        gravity: Vector,
        level: impl IntoIterator<Item = impl Into<rapier::Collider>>,
    ) -> Self {
        let colliders: Vec<rapier::Collider> = level.into_iter().map(Into::into).collect();
        let boxes: Vec<_> = colliders.iter().map(rapier::Collider::compute_aabb).collect();
        let level = Arc::new((colliders, Bvh::from_leaves(BvhBuildStrategy::Binned, &boxes)));
        Self { gravity, min_substeps: 4, level, shapes: Vec::new() }
    }

    /// Solves each tick in at least this many substeps, from 1 to 64. The default is 4, and stacks and
    /// joints get more by themselves. Raise it if heavy bodies rest on light ones.
    #[must_use]
    pub fn with_min_substeps(self, substeps: usize) -> Self {
        Self { min_substeps: substeps.clamp(1, 64), ..self }
    }

    /// Lets colliders have one of Rapier's shapes that is too large to send.
    pub fn add_shape(&mut self, shape: SharedShape) -> Shape {
        self.shapes.push(shape);
        Shape::Added(self.shapes.len() as u32 - 1)
    }

    /// Changes a body's velocity and spin as an impulse at a point of the world does.
    pub fn push(&self, sim: &Sim<impl Game>, entity: Entity, impulse: Vector, point: Vector) {
        sim.update(entity, |(body, pose, collider): &mut (Body, Pose, Collider)| {
            let Some(solid) = self.solid(entity, *pose, *collider) else { return };
            let mut world = rapier::PhysicsWorld::new();
            let (handle, _) =
                world.insert(super::solve::rigid_body(&solid, Some(body)), solid.to_rapier());
            let pushed = &mut world.bodies[handle];
            pushed.recompute_mass_properties_from_colliders(&world.colliders);
            pushed.apply_impulse_at_point(impulse, point, true);
            (body.velocity, body.spin) = (pushed.linvel(), pushed.angvel());
        });
    }

    pub(super) fn shape(&self, shape: Shape) -> Option<SharedShape> {
        let is_size = |size: f32| (1e-4..1e6).contains(&size);
        match shape {
            Shape::Ball(radius) => is_size(radius).then(|| SharedShape::ball(radius)),
            Shape::Cuboid(half) => half.to_array().into_iter().all(is_size).then(|| cuboid(half)),
            Shape::Capsule(half, radius) => {
                (is_size(half) && is_size(radius)).then(|| SharedShape::capsule_y(half, radius))
            }
            Shape::Added(index) => self.shapes.get(index as usize).cloned(),
        }
    }

    fn solid(&self, entity: Entity, pose: Pose, collider: Collider) -> Option<Solid> {
        let (shape, placement) = (self.shape(collider.shape)?, pose.to_rapier());
        let aabb = Some(shape.compute_aabb(&placement))
            .filter(|it| it.mins.is_finite() && it.maxs.is_finite())?;
        Some(Solid { entity, pose, placement, collider, shape, aabb })
    }

    /// Those of `poses` that have a collider. Both ascend by entity.
    pub(super) fn solids(
        &self,
        sim: &Sim<impl Game>,
        poses: impl Iterator<Item = (Entity, Pose)>,
    ) -> Vec<Solid> {
        let mut collider = lookup(sim.iter::<Collider>());
        poses.filter_map(|(entity, pose)| self.solid(entity, pose, collider(entity)?)).collect()
    }

    /// The indices of the level's colliders that reach into a box.
    pub(super) fn level_within<'a>(&'a self, aabb: &'a Aabb) -> impl Iterator<Item = u32> {
        self.level.1.intersect_aabb(aabb)
    }

    pub(super) fn level_collider(&self, index: u32) -> rapier::Collider {
        let mut collider = self.level.0[index as usize].clone();
        collider.user_data = 0;
        collider
    }
}

impl Solid {
    pub fn collides_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.collider, &other.collider);
        ours.layers & theirs.collides_with != 0 && theirs.layers & ours.collides_with != 0
    }

    /// At the origin of its parent.
    pub fn to_rapier(&self) -> ColliderBuilder {
        let Collider { density, friction, restitution, layers, collides_with, .. } = self.collider;
        let [layers, filter] = [layers, collides_with].map(Group::from_bits_retain);
        ColliderBuilder::new(self.shape.clone())
            .density(density)
            .friction(friction)
            .restitution(restitution)
            .restitution_combine_rule(rapier::CoefficientCombineRule::Max)
            .collision_groups(InteractionGroups::new(layers, filter, InteractionTestMode::And))
            .user_data(self.entity.to_bits().into())
    }
}

/// The entity that a collider was made for. `None` for the level.
pub(super) fn entity_of(collider: &rapier::Collider) -> Option<Entity> {
    Some(Entity::from_bits(collider.user_data as u64)).filter(|&entity| entity != Entity::NONE)
}

/// Finds entities in a list that ascends, if they are asked for in ascending order.
pub(super) fn lookup<T>(
    rows: impl Iterator<Item = (Entity, T)>,
) -> impl FnMut(Entity) -> Option<T> {
    let mut rows = rows.peekable();
    move |entity| {
        while rows.next_if(|row| row.0 < entity).is_some() {}
        rows.next_if(|row| row.0 == entity).map(|row| row.1)
    }
}
