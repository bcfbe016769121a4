//! The same stories in both dimensions, over a link with delay and jitter.

#![allow(clippy::duplicate_mod)]

#[path = "."]
mod flat {
    use retick_rapier::dim2 as dim;

    fn mesh(points: [dim::rapier::math::Vector; 2]) -> dim::rapier::prelude::ColliderBuilder {
        let under = points.map(|point| point - dim::rapier::math::Vector::Y);
        dim::rapier::prelude::ColliderBuilder::trimesh(
            [points, under].concat(),
            vec![[0, 2, 1], [1, 2, 3]],
        )
        .unwrap()
    }

    #[path = "stories/mod.rs"]
    mod stories;
}

#[path = "."]
mod solid {
    use retick_rapier::dim3 as dim;

    fn mesh(points: [dim::rapier::math::Vector; 2]) -> dim::rapier::prelude::ColliderBuilder {
        let [near, far] = [-20.0, 20.0].map(|z| points.map(|point| point.with_z(z)));
        dim::rapier::prelude::ColliderBuilder::trimesh(
            [near, far].concat(),
            vec![[0, 2, 1], [1, 2, 3]],
        )
        .unwrap()
    }

    #[path = "stories/mod.rs"]
    mod stories;
}
