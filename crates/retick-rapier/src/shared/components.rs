//! What entities are made of.

use super::Pose;
use super::rapier::math::{AngVector, Vector};
use super::rapier::prelude::RigidBodyVelocity;
use retick::{Effect, Entity, Field, State};

impl Pose {
    /// Unrotated, at this position.
    pub fn at(position: Vector) -> Self {
        Self { position, ..Self::default() }
    }
}

/// The form of a collider. Lengths are in metres.
#[derive(Field, Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// With this radius.
    Ball(f32),
    /// With these half sizes.
    Cuboid(Vector),
    /// Along y, with this half length and radius.
    Capsule(f32, f32),
    /// One from [`Physics::add_shape`](super::Physics::add_shape): a hull, a compound or a mesh.
    Added(u32),
}

/// Makes an entity with a [`Pose`] solid. Without a [`Body`], nothing moves it.
///
/// One whose shape has no size, or has not been added, is left out of everything.
#[derive(State, Clone, Copy, Debug, PartialEq)]
pub struct Collider {
    /// Its form.
    pub shape: Shape,
    /// Mass for each unit of volume, or of area. The default is 1.
    pub density: f32,
    /// The default is 0.5.
    pub friction: f32,
    /// How much speed a bounce keeps. The default is 0.
    pub restitution: f32,
    /// The layers that it is on, a bit for each. The default is the first.
    pub layers: u32,
    /// Two collide only if each is on one of these layers of the other. The default is all. With
    /// none, it is a sensor that only a [`Scene`](super::Scene) finds.
    pub collides_with: u32,
    /// Whether an [`Impact`] on it is emitted as an effect.
    pub is_loud: bool,
}

impl Collider {
    /// The defaults, with this shape.
    pub fn new(shape: Shape) -> Self {
        let (density, friction, restitution) = (1.0, 0.5, 0.0);
        Self {
            shape,
            density,
            friction,
            restitution,
            layers: 1,
            collides_with: u32::MAX,
            is_loud: false,
        }
    }
}

impl Default for Collider {
    fn default() -> Self {
        Self::new(Shape::Ball(0.5))
    }
}

/// Lets an entity with a [`Pose`] and a [`Collider`] move. To push it, change its velocity.
#[derive(State, Clone, Copy, Debug, PartialEq)]
pub struct Body {
    /// In metres a second.
    #[net(snap = 1.0 / 1024.0)]
    pub velocity: Vector,
    /// In radians a second.
    #[net(snap = 1.0 / 1024.0)]
    pub spin: AngVector,
    /// Whether it keeps its velocity whatever it meets, as a platform or a character does.
    pub is_kinematic: bool,
    /// Whether nothing can turn it.
    pub is_upright: bool,
    /// What gravity is multiplied by. The default is 1.
    pub gravity_scale: f32,
    /// About the share of its velocity that it loses in a second.
    pub damping: f32,
    /// The same for its spin.
    pub spin_damping: f32,
    /// How long it has been slow, and whether it sleeps. The step keeps this.
    pub rest: Rest,
}

impl Default for Body {
    fn default() -> Self {
        Self {
            velocity: Vector::ZERO,
            spin: AngVector::default(),
            is_kinematic: false,
            is_upright: false,
            gravity_scale: 1.0,
            damping: 0.0,
            spin_damping: 0.0,
            rest: Rest::default(),
        }
    }
}

impl Body {
    /// Whether it has come to rest, and so costs no bytes and next to no time.
    pub fn is_asleep(&self) -> bool {
        self.rest.bed != 0
    }

    /// That of the point at this offset from its origin.
    pub(super) fn velocity_at(&self, offset: Vector) -> Vector {
        let velocity = RigidBodyVelocity { linvel: self.velocity, angvel: self.spin };
        velocity.velocity_at_point(offset, Vector::ZERO)
    }

    /// Without NaN, infinity, or a spin that it may not have.
    pub(super) fn sound(self) -> Self {
        let spins = self.spin.is_finite() && (self.is_kinematic || !self.is_upright);
        let velocity = if self.velocity.is_finite() { self.velocity } else { Vector::ZERO };
        Self { velocity, spin: if spins { self.spin } else { AngVector::default() }, ..self }
    }
}

/// How still a [`Body`] has been.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub struct Rest {
    pub(super) ticks: u16,
    /// While it sleeps, a hash of all that it rests with and on. Any change to those wakes it.
    pub(super) bed: u32,
}

/// Holds two entities together. Put it on either of them, or on a third.
#[derive(State, Clone, Copy, Debug, Default, PartialEq)]
pub struct Joint {
    /// Each has a collider. The joint does nothing while either is missing.
    pub ends: [Entity; 2],
    /// Where it is fixed to each, in that one's own space.
    pub anchors: [Vector; 2],
    /// How they can still move.
    pub kind: JointKind,
    /// For a hinge or a slider, the least and greatest angle or distance.
    pub limits: Option<[f32; 2]>,
    /// What drives a hinge or a slider.
    pub motor: Option<Motor>,
    /// Whether the two collide with each other.
    pub collides: bool,
}

/// What a [`Joint`] leaves free.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub enum JointKind {
    /// Nothing.
    #[default]
    Fixed,
    /// Turning in any direction.
    Ball,
    /// Turning about this axis. In two dimensions the axis does not matter.
    Hinge(Vector),
    /// Moving along this axis.
    Slider(Vector),
    /// Everything, up to this distance.
    Rope(f32),
    /// Everything, against a spring with this length, stiffness and damping.
    Spring(f32, f32, f32),
}

/// Drives a joint.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub struct Motor {
    /// What it aims for, in radians or metres a second.
    pub speed: f32,
    /// The most force or torque that it has.
    pub force: f32,
}

/// Two colliders have struck each other. Resting and rolling contacts make none.
#[derive(Effect, Clone, Copy, Debug, Default, PartialEq)]
pub struct Impact {
    /// A body.
    pub entity: Entity,
    /// What it has struck, or `None` for the level.
    pub other: Option<Entity>,
    /// Where.
    #[net(step = 0.01)]
    pub point: Vector,
    /// The direction from `entity` to the other.
    #[net(step = 0.01)]
    pub normal: Vector,
    /// How fast they were closing, in metres a second.
    #[net(step = 0.01)]
    pub speed: f32,
}
