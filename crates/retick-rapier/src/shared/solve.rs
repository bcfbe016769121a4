//! Steps one group, in a Rapier world that is made for it and then thrown away.

use super::groups::{Group, Piece};
use super::physics::{Solid, entity_of};
use super::rapier::math::{DIM, Vector};
use super::rapier::prelude::{
    ContactPair, GenericJointBuilder, JointAxesMask, JointAxis, MotorModel,
};
use super::rapier::prelude::{PhysicsWorld, RigidBodyBuilder};
use super::{Body, Impact, Joint, JointKind, Physics, Pose};

/// Enough for a stack of twenty.
const MAX_SUBSTEPS: usize = 16;

/// Slower meetings are not impacts.
const IMPACT_SPEED: f32 = 0.7;

pub(super) fn run(
    physics: &Physics,
    (group, level): (&Group, &[u32]),
    pieces: &[Piece],
    dt: f32,
    impacts: &mut Vec<Impact>,
    mut store: impl FnMut(Pose, Body),
) {
    let mut world = PhysicsWorld::new();
    world.physics_pipeline.counters.disable();
    world.gravity = physics.gravity;
    let settings = &mut world.integration_parameters;
    (settings.dt, settings.contact_recycling) = (dt, false);
    let down = physics.gravity.normalize_or(Vector::Y);
    settings.num_solver_iterations = substeps(group, pieces, down).max(physics.min_substeps);

    level.iter().for_each(|&index| _ = world.insert_collider(physics.level_collider(index), None));
    let members = group.bodies.iter().chain(&group.obstacles);
    let insert = |&at: &usize| {
        (
            at,
            world
                .insert(
                    rigid_body(&pieces[at].solid, pieces[at].body.as_ref()),
                    pieces[at].solid.to_rapier(),
                )
                .0,
        )
    };
    let mut handles: Vec<_> = members.map(insert).collect();
    handles.sort_unstable_by_key(|&(at, _)| at);
    let handle = |at: usize| handles[handles.partition_point(|it| it.0 < at)].1;
    for ([a, b], joint) in &group.joints {
        world.insert_impulse_joint(handle(*a), handle(*b), to_rapier(joint));
    }
    world.step();

    for (piece, moved) in group.bodies.iter().map(|&at| (&pieces[at], &world.bodies[handle(at)])) {
        let body = Body {
            velocity: moved.linvel(),
            spin: moved.angvel(),
            ..piece.body.unwrap_or_default()
        };
        store(Pose::from_rapier(moved.position()), body);
    }
    let known = impacts.len();
    impacts.extend(world.contact_pairs().filter_map(|pair| impact(pair, &world, pieces)));
    impacts[known..].sort_by_key(|it| (it.entity, it.other));
}

/// The solver starts cold, so weight takes more substeps to get through a taller stack or a longer
/// chain.
fn substeps(group: &Group, pieces: &[Piece], down: Vector) -> usize {
    let (mut top, mut bottom, mut thinnest) = (f32::MAX, f32::MIN, f32::MAX);
    for aabb in group.bodies.iter().map(|&at| &pieces[at].solid.aabb) {
        let (middle, half) = (aabb.center().dot(down), aabb.half_extents().dot(down.abs()));
        (top, bottom, thinnest) =
            (top.min(middle - half), bottom.max(middle + half), thinnest.min(2.0 * half));
    }
    let layers = (((bottom - top) / thinnest + 0.5) as usize).min(group.bodies.len());
    (2 * layers).saturating_sub(6).max(4 * group.joints.len()).min(MAX_SUBSTEPS)
}

pub(super) fn rigid_body(solid: &Solid, body: Option<&Body>) -> RigidBodyBuilder {
    let Some(body) = body else { return RigidBodyBuilder::fixed().pose(solid.placement) };
    let kind = if body.is_kinematic {
        RigidBodyBuilder::kinematic_velocity_based()
    } else {
        RigidBodyBuilder::dynamic()
    };
    let kind = if body.is_upright { kind.lock_rotations() } else { kind };
    kind.pose(solid.placement)
        .linvel(body.velocity)
        .angvel(body.spin)
        .gravity_scale(body.gravity_scale)
        .linear_damping(body.damping)
        .angular_damping(body.spin_damping)
        .can_sleep(false)
}

fn to_rapier(joint: &Joint) -> GenericJointBuilder {
    let (new, free) = (GenericJointBuilder::new, GenericJointBuilder::new(JointAxesMask::empty()));
    let along = |it: GenericJointBuilder, axis: Vector| {
        it.local_axis1(axis.normalize_or(Vector::X)).local_axis2(axis.normalize_or(Vector::X))
    };
    let (mut it, axis) = match joint.kind {
        JointKind::Fixed => (new(JointAxesMask::LOCKED_FIXED_AXES), None),
        JointKind::Ball => (new(JointAxesMask::LIN_AXES), None),
        JointKind::Hinge(axis) => {
            let axis = if DIM == 2 { Vector::X } else { axis };
            (along(new(JointAxesMask::LOCKED_REVOLUTE_AXES), axis), Some(JointAxis::AngX))
        }
        JointKind::Slider(axis) => {
            (along(new(JointAxesMask::LOCKED_PRISMATIC_AXES), axis), Some(JointAxis::LinX))
        }
        JointKind::Rope(length) => (
            free.coupled_axes(JointAxesMask::LIN_AXES).limits(JointAxis::LinX, [0.0, length]),
            None,
        ),
        JointKind::Spring(length, stiffness, damping) => {
            let spring = free
                .coupled_axes(JointAxesMask::LIN_AXES)
                .motor_model(JointAxis::LinX, MotorModel::ForceBased);
            (spring.motor_position(JointAxis::LinX, length, stiffness, damping), None)
        }
    };
    if let Some((axis, limits)) = axis.zip(joint.limits) {
        it = it.limits(axis, limits);
    }
    if let Some((axis, motor)) = axis.zip(joint.motor) {
        it = it.motor_velocity(axis, motor.speed, 1e4).motor_max_force(axis, motor.force);
    }
    it.local_anchor1(joint.anchors[0])
        .local_anchor2(joint.anchors[1])
        .contacts_enabled(joint.collides)
}

/// All that decides how a joint holds.
pub(super) fn numbers(joint: &Joint) -> impl Iterator<Item = f32> {
    let (axis, sizes) = match joint.kind {
        JointKind::Fixed => (Vector::ZERO, [0.0; 4]),
        JointKind::Ball => (Vector::ZERO, [1.0; 4]),
        JointKind::Hinge(axis) => (axis, [2.0; 4]),
        JointKind::Slider(axis) => (axis, [3.0; 4]),
        JointKind::Rope(length) => (Vector::ZERO, [4.0, length, 0.0, 0.0]),
        JointKind::Spring(length, stiffness, damping) => {
            (Vector::ZERO, [5.0, length, stiffness, damping])
        }
    };
    let vectors = joint.anchors.into_iter().chain([axis]).flat_map(|vector| vector.to_array());
    vectors
        .chain(sizes)
        .chain(joint.limits.into_iter().flatten())
        .chain(joint.motor.map(|it| it.force))
}

/// `pieces` have the velocities from before the step.
fn impact(pair: &ContactPair, world: &PhysicsWorld, pieces: &[Piece]) -> Option<Impact> {
    let (manifold, contact) =
        pair.find_deepest_contact().filter(|_| pair.has_any_active_contact())?;
    let colliders = [pair.collider1, pair.collider2].map(|handle| &world.colliders[handle]);
    let piece = |entity| pieces.binary_search_by_key(&entity, |piece| piece.solid.entity).ok();
    let [a, b] = colliders.map(|it| entity_of(it).and_then(piece).map(|at| &pieces[at]));
    let placement = a.map_or(*colliders[0].position(), |it| it.solid.placement);
    let point = placement
        * manifold.subshape_pos1().map_or(contact.local_p1, |inner| *inner * contact.local_p1);
    let velocity = |piece: Option<&Piece>| {
        piece
            .and_then(|it| Some(it.body?.velocity_at(point - it.solid.pose.position)))
            .unwrap_or_default()
    };
    let normal = manifold.data.normal;
    let speed = (velocity(a) - velocity(b)).dot(normal);
    if speed < IMPACT_SPEED || pair.total_impulse_magnitude() == 0.0 {
        return None;
    }
    // The first body by id comes first, whichever way round Rapier has them.
    let rank = |piece: Option<&Piece>| {
        piece.filter(|it| it.is_dynamic()).map(|it| std::cmp::Reverse(it.solid.entity))
    };
    let (body, other, normal) = if rank(a) > rank(b) { (a?, b, normal) } else { (b?, a, -normal) };
    Some(Impact {
        entity: body.solid.entity,
        other: other.map(|it| it.solid.entity),
        point,
        normal,
        speed,
    })
}
