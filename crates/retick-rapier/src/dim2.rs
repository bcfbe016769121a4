//! Physics in two dimensions. Y is up.

#[path = "shared/mod.rs"]
mod shared;

pub use rapier2d as rapier;
pub use shared::*;

use rapier::math::Vector;
use rapier::prelude::SharedShape;

/// Where an entity with a [`Collider`] is.
#[derive(retick::State, Clone, Copy, Debug, Default, PartialEq)]
pub struct Pose {
    /// In metres.
    #[net(snap = 1.0 / 4096.0, interpolate, rewind, position)]
    pub position: Vector,
    /// In radians, anticlockwise.
    #[net(snap = 1.0 / 16384.0, interpolate = angle, rewind)]
    pub rotation: f32,
}

impl Pose {
    /// The same as Rapier has it.
    pub fn to_rapier(self) -> rapier::math::Pose {
        rapier::math::Pose::new(self.position, self.rotation)
    }

    fn from_rapier(pose: &rapier::math::Pose) -> Self {
        Self { position: pose.translation, rotation: pose.rotation.angle() }
    }
}

fn magnitude(spin: f32) -> f32 {
    spin.abs()
}

fn cuboid(half: Vector) -> SharedShape {
    SharedShape::cuboid(half.x, half.y)
}

fn angles(pose: &Pose) -> [f32; 1] {
    [pose.rotation]
}
