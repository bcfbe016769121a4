//! Finds the bodies that can affect each other in this tick.
//!
//! Whether two are linked depends on those two alone, and each group lists its members by id. So a
//! peer that knows more bodies, elsewhere, finds the same group.

use super::physics::Solid;
use super::rapier::parry::bounding_volume::BoundingVolume;
use super::rapier::parry::partitioning::{Bvh, BvhBuildStrategy};
use super::rapier::prelude::Aabb;
use super::{Body, Joint, magnitude};

/// Covers Rapier's speculative contacts, and what gravity adds within a tick.
const MARGIN: f32 = 0.03;

/// A solid, as the step sees it.
pub(super) struct Piece {
    pub solid: Solid,
    pub body: Option<Body>,
    /// All that it can reach in this tick.
    pub reach: Aabb,
}

impl Piece {
    pub fn new(solid: Solid, body: Option<Body>, dt: f32) -> Self {
        let body = body.map(Body::sound);
        let (travel, turn) =
            body.map(|it| (it.velocity * dt, magnitude(it.spin) * dt)).unwrap_or_default();
        let swept = solid.aabb.merged(&solid.aabb.translated(travel));
        let reach = swept.loosened(MARGIN + turn.min(1.0) * solid.aabb.half_extents().length());
        Self { solid, body, reach }
    }

    pub fn is_dynamic(&self) -> bool {
        self.body.is_some_and(|body| !body.is_kinematic)
    }
}

/// Indices of pieces, each list ascending.
#[derive(Default)]
pub(super) struct Group {
    pub bodies: Vec<usize>,
    /// The fixed and kinematic pieces near them, which other groups can have too.
    pub obstacles: Vec<usize>,
    pub joints: Vec<([usize; 2], Joint)>,
}

/// `pieces` ascend by entity.
pub(super) fn find(pieces: &[Piece], joints: impl Iterator<Item = Joint>) -> Vec<Group> {
    let index = |entity| pieces.binary_search_by_key(&entity, |piece| piece.solid.entity).ok();
    let joints =
        joints.filter_map(|joint| Some(([index(joint.ends[0])?, index(joint.ends[1])?], joint)));
    let joints: Vec<_> = joints.filter(|([a, b], _)| a != b).collect();
    let boxes: Vec<_> = pieces.iter().map(|piece| piece.reach).collect();
    let tree = Bvh::from_leaves(BvhBuildStrategy::Binned, &boxes);

    let mut links: Vec<_> = joints.iter().flat_map(|&([a, b], _)| [(a, b), (b, a)]).collect();
    links.retain(|&(body, _)| pieces[body].is_dynamic());
    for (body, piece) in pieces.iter().enumerate().filter(|(_, piece)| piece.is_dynamic()) {
        let near = tree.intersect_aabb(&piece.reach).map(|other| other as usize);
        links.extend(
            near.filter(|&it| it != body && piece.solid.collides_with(&pieces[it].solid))
                .map(|it| (body, it)),
        );
    }
    let mut leaders: Vec<_> = (0..pieces.len()).collect();
    for &(a, b) in links.iter().filter(|&&(_, other)| pieces[other].is_dynamic()) {
        let (a, b) = (leader(&mut leaders, a), leader(&mut leaders, b));
        leaders[a.max(b)] = a.min(b);
    }

    // A leader is its group's first member, so its place is known by the time that the others come.
    let (mut groups, mut places) = (Vec::<Group>::new(), vec![0; pieces.len()]);
    for body in (0..pieces.len()).filter(|&body| pieces[body].is_dynamic()) {
        let first = leader(&mut leaders, body);
        places[body] = if first == body { groups.len() } else { places[first] };
        groups.extend((first == body).then(Group::default));
        groups[places[body]].bodies.push(body);
    }
    for (body, obstacle) in links.into_iter().filter(|&(_, other)| !pieces[other].is_dynamic()) {
        groups[places[body]].obstacles.push(obstacle);
    }
    for (ends, joint) in joints {
        if let Some(body) = ends.into_iter().find(|&end| pieces[end].is_dynamic()) {
            groups[places[body]].joints.push((ends, joint));
        }
    }
    for group in &mut groups {
        group.obstacles.sort_unstable();
        group.obstacles.dedup();
    }
    groups
}

fn leader(leaders: &mut [usize], mut member: usize) -> usize {
    while leaders[member] != member {
        leaders[member] = leaders[leaders[member]];
        member = leaders[member];
    }
    member
}
