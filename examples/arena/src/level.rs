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
    /// Where the ball starts.
    pub ball: Vec2,
    /// Where the medkit lies.
    pub medkit: Vec2,
}

/// A stretch of a straight line.
#[derive(Clone, Copy)]
pub struct Ray {
    /// Where it starts.
    pub from: Vec2,
    /// A unit vector.
    pub direction: Vec2,
    /// How long it is.
    pub length: f32,
}

impl Ray {
    /// Where it ends.
    pub fn end(&self) -> Vec2 {
        self.from + self.direction * self.length
    }

    /// The distances at which the whole line enters and leaves a rectangle.
    fn crossing(&self, min: Vec2, max: Vec2) -> (f32, f32) {
        let (a, b) = ((min - self.from) / self.direction, (max - self.from) / self.direction);
        (a.min(b).max_element(), a.max(b).min_element())
    }

    fn distance_to_circle(&self, centre: Vec2, radius: f32) -> Option<f32> {
        let (along, across) = (
            (centre - self.from).dot(self.direction),
            (centre - self.from).perp_dot(self.direction),
        );
        let half_chord = (radius * radius - across * across).sqrt();
        (along + half_chord >= 0.0).then(|| (along - half_chord).max(0.0))
    }
}

impl Default for Level {
    /// A pillar in the middle, and the same cover in each quarter.
    fn default() -> Self {
        let wall = |a: Vec2, b: Vec2| Wall { min: a.min(b), max: a.max(b) };
        let mut level = Self {
            walls: vec![wall(vec2(-1.5, -1.5), vec2(1.5, 1.5))],
            starts: Vec::new(),
            ball: vec2(0.0, 4.0),
            medkit: vec2(0.0, -4.0),
        };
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
    /// All its numbers, for a hash.
    pub fn to_bytes(&self) -> Vec<u8> {
        let corners = self.walls.iter().flat_map(|wall| [wall.min, wall.max]);
        let points = corners.chain(self.starts.iter().copied()).chain([self.ball, self.medkit]);
        points.flat_map(|point| point.to_array()).flat_map(f32::to_le_bytes).collect()
    }

    /// Where a ray is stopped by a wall or by one of some circles, and by which circle.
    pub fn trace<T>(
        &self,
        mut ray: Ray,
        radius: f32,
        circles: impl Iterator<Item = (T, Vec2)>,
    ) -> (Vec2, Option<T>) {
        ray.length = ray.length.min(ray.crossing(-HALF_SIZE, HALF_SIZE).1.max(0.0));
        for wall in &self.walls {
            let (enters, leaves) = ray.crossing(wall.min, wall.max);
            if enters <= leaves && leaves >= 0.0 {
                ray.length = ray.length.min(enters.max(0.0));
            }
        }
        let mut hit = None;
        for (which, centre) in circles {
            if let Some(distance) =
                ray.distance_to_circle(centre, radius).filter(|&it| it < ray.length)
            {
                (ray.length, hit) = (distance, Some(which));
            }
        }
        (ray.end(), hit)
    }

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
