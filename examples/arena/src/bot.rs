//! A player that needs no person. It sees what a person would: the view.

use crate::game::{Arena, Body, Controls};
use crate::level::HALF_SIZE;
use fastrand::Rng;
use glam::{Vec2, vec2};
use retick::{Client, Press};

/// Runs from one random spot to the next, and dashes now and then.
pub struct Bot {
    rng: Rng,
    goal: Vec2,
    frames_left: u32,
}

impl Bot {
    /// A bot whose every choice follows from `seed`.
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), goal: Vec2::ZERO, frames_left: 0 }
    }

    /// The input for this frame.
    pub fn play(&mut self, client: &Client<Arena>) -> Controls {
        let view = client.view();
        let Some((_, me)) = view.iter::<Body>().find(|(entity, _)| view.is_predicted(*entity))
        else {
            return Controls::default();
        };
        // A goal may lie in a wall, so it is given up after a while.
        if self.frames_left == 0 || me.position.distance(self.goal) < 1.0 {
            self.goal = (vec2(self.rng.f32(), self.rng.f32()) * 2.0 - 1.0) * HALF_SIZE;
            self.frames_left = self.rng.u32(30..150);
        }
        self.frames_left -= 1;
        let walk = (self.goal - me.position).normalize_or_zero();
        Controls { walk, dash: Press::when(self.rng.u32(..90) == 0) }
    }
}
