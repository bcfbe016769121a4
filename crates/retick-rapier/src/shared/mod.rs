mod components;
mod groups;
mod physics;
mod scene;
mod solve;
mod step;

pub use components::{Body, Collider, Impact, Joint, JointKind, Motor, Rest, Shape};
pub use physics::Physics;
pub use scene::{Hit, Scene};

use super::{Pose, angles, cuboid, magnitude, rapier};
