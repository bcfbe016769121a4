//! The walls, which never change. Lengths are metres, with the origin in the middle.

use glam::{Vec2, vec2};

/// Half the width and height of the floor.
pub const HALF_SIZE: Vec2 = vec2(20.0, 14.0);

/// A solid rectangle.
#[derive(Clone, Copy)]
pub struct Wall {
    /// Its lowest corner.
    pub min: Vec2,
    /// Its highest corner.
    pub max: Vec2,
}

/// The walls of an arena, and where players start.
#[derive(Clone)]
pub struct Level {
    /// The walls inside the floor.
    pub walls: Vec<Wall>,
    /// Free spots.
    pub starts: Vec<Vec2>,
}

impl Default for Level {
    /// A pillar in the middle, and the same cover in each quarter.
    fn default() -> Self {
        let wall = |a: Vec2, b: Vec2| Wall { min: a.min(b), max: a.max(b) };
        let mut level =
            Self { walls: vec![wall(vec2(-1.5, -1.5), vec2(1.5, 1.5))], starts: Vec::new() };
        for flip in [vec2(1.0, 1.0), vec2(-1.0, -1.0), vec2(1.0, -1.0), vec2(-1.0, 1.0)] {
            level.walls.push(wall(vec2(5.0, 5.0) * flip, vec2(11.0, 6.0) * flip));
            level.walls.push(wall(vec2(14.0, 2.0) * flip, vec2(15.0, 9.0) * flip));
            level
                .starts
                .extend([vec2(17.5, 11.5), vec2(8.0, 2.5), vec2(3.0, 10.0)].map(|at| at * flip));
        }
        level
    }
}

impl Level {
    /// Where a circle ends up once the walls and the edge of the floor have pushed it out.
    pub fn push_out(&self, mut centre: Vec2, radius: f32) -> Vec2 {
        for wall in &self.walls {
            let nearest = centre.clamp(wall.min, wall.max);
            if centre.distance_squared(nearest) < radius * radius {
                centre = nearest + wall.normal(centre) * radius;
            }
        }
        centre.clamp(radius - HALF_SIZE, HALF_SIZE - radius)
    }
}

impl Wall {
    /// The direction from the wall to `point`.
    fn normal(&self, point: Vec2) -> Vec2 {
        let from_middle = point - self.min.midpoint(self.max);
        (point - point.clamp(self.min, self.max)).normalize_or(from_middle.normalize_or(Vec2::X))
    }
}
