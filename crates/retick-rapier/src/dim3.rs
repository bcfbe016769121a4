//! Physics in three dimensions. Y is up.

#[path = "shared/mod.rs"]
mod shared;

pub use rapier3d as rapier;
pub use shared::*;

use rapier::math::{Rotation as Turn, Vector};
use rapier::prelude::SharedShape;

/// Where an entity with a [`Collider`] is.
#[derive(retick::State, Clone, Copy, Debug, Default, PartialEq)]
pub struct Pose {
    /// In metres.
    #[net(snap = 1.0 / 4096.0, interpolate, rewind, position)]
    pub position: Vector,
    /// A quaternion.
    #[net(snap = 1.0 / 32768.0, interpolate = rotation, rewind)]
    pub rotation: Turn,
}

impl Pose {
    /// The same as Rapier has it.
    pub fn to_rapier(self) -> rapier::math::Pose {
        let is_valid = self.rotation.length_squared() > 0.25;
        let rotation = if is_valid { self.rotation.normalize() } else { Turn::IDENTITY };
        rapier::math::Pose::from_parts(self.position, rotation)
    }

    fn from_rapier(pose: &rapier::math::Pose) -> Self {
        Self { position: pose.translation, rotation: pose.rotation }
    }
}

fn magnitude(spin: Vector) -> f32 {
    spin.length()
}

fn cuboid(half: Vector) -> SharedShape {
    SharedShape::cuboid(half.x, half.y, half.z)
}

fn angles(pose: &Pose) -> [f32; 4] {
    pose.rotation.to_array()
}
