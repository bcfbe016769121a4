use super::dim::rapier::control::{
    CharacterAutostep, CharacterLength, KinematicCharacterController,
};
use super::dim::rapier::math::{AngVector, Vector};
use super::dim::rapier::prelude::{ColliderBuilder, SharedShape};
use super::dim::*;
use super::mesh;
use retick::*;
use retick_lab::{Lab, Link};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Input, Clone, Default)]
struct Controls {
    walk: f32,
    fire: Press,
    #[net(at_press)]
    aim: f32,
}

#[derive(State, Clone, Default, Debug, PartialEq)]
struct Hits(u32);

type Rule = fn(&Physics, &Sim<Yard>);
/// By phase and tick, the bodies near the origin as that tick was last simulated.
type Record = BTreeMap<(bool, Tick), Vec<(Pose, Body)>>;

#[derive(Clone)]
struct Yard {
    physics: Physics,
    rule: Rule,
    record: Rc<RefCell<Record>>,
}

impl Game for Yard {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        Physics::schema(schema.state::<Hits>());
    }

    fn tick(&self, sim: &Sim<Self>) {
        (self.rule)(&self.physics, sim);
        self.physics.step(sim);
        let near = sim.iter::<Pose>().filter(|(_, pose)| pose.position.x < 50.0);
        let near = near.filter_map(|(entity, pose)| Some((pose, sim.get::<Body>(entity)?)));
        self.record.borrow_mut().insert((sim.is_server(), sim.tick()), near.collect());
    }
}

fn at(x: f32, y: f32) -> Vector {
    Vector::X * x + Vector::Y * y
}

fn slab() -> Vec<ColliderBuilder> {
    vec![
        ColliderBuilder::new(SharedShape::new(super::dim::rapier::prelude::Cuboid::new(
            Vector::splat(200.0),
        )))
        .translation(at(0.0, -200.0)),
    ]
}

/// Triangles: a slope, and then flat ground.
fn valley() -> Vec<ColliderBuilder> {
    [[at(-20.0, 4.0), at(-6.0, 0.0)], [at(-6.0, 0.0), at(6.0, 0.0)], [at(6.0, 0.0), at(200.0, 0.0)]]
        .map(mesh)
        .into()
}

fn yard(level: Vec<ColliderBuilder>, rule: Rule) -> (Lab<Yard>, PlayerId) {
    let game = Yard { physics: Physics::new(at(0.0, -9.81), level), rule, record: Rc::default() };
    let mut lab = Lab::new(game, Link::rtt_ms(150).jitter_ms(10), 1);
    let player = lab.join();
    lab.run(120);
    (lab, player)
}

fn cube(position: Vector) -> (Pose, Collider, Body) {
    (Pose::at(position), Collider::new(Shape::Cuboid(Vector::splat(0.5))), Body::default())
}

fn stack(sim: &Sim<Yard>, x: f32) -> Vec<Entity> {
    (0..6).map(|n| sim.spawn(cube(at(x, 0.5 + n as f32))).id()).collect()
}

fn pile(sim: &Sim<Yard>, x: f32) -> Vec<Entity> {
    let spawn = |n: u8| {
        let (pose, collider, body) =
            cube(at(x + f32::from(n % 3) * 0.7 + f32::from(n) * 0.05, 1.0 + f32::from(n) * 1.3));
        let spin = AngVector::default() + f32::from(n % 5) - 2.0;
        sim.spawn((pose, collider, Body { spin, ..body })).id()
    };
    (0..12).map(spawn).collect()
}

/// Four links that hang from a fixed block, and start out level.
fn chain(sim: &Sim<Yard>, x: f32) -> Vec<Entity> {
    let (pose, collider, body) = cube(at(x, 8.0));
    let mut links = vec![sim.spawn((pose, collider)).id()];
    for n in 1..=4 {
        let link = sim.spawn((
            Pose::at(at(x + 1.2 * n as f32, 8.0)),
            collider,
            Body { damping: 1.5, spin_damping: 1.5, ..body },
        ));
        let (ends, anchors) = ([links[n - 1], link.id()], [at(0.6, 0.0), at(-0.6, 0.0)]);
        links.push(
            link.insert(Joint { ends, anchors, kind: JointKind::Ball, ..Joint::default() }).id(),
        );
    }
    links
}

type Build = fn(&Sim<Yard>, f32) -> Vec<Entity>;

/// The client predicts one copy. The server has two more, far away, of which one is hidden.
fn predicted(level: Vec<ColliderBuilder>, build: Build) -> (Lab<Yard>, PlayerId, Vec<Entity>) {
    let (mut lab, player) = yard(level, |_, _| {});
    let own = lab.server_mut().edit(|sim| {
        pile(sim, 80.0).into_iter().for_each(|it| _ = sim.entity(it).hide_from(player));
        let own = build(sim, 0.0);
        pile(sim, 120.0);
        own.iter().for_each(|&it| _ = sim.entity(it).owned_by(player));
        own
    });
    // Their arrival is a surprise.
    lab.run(12);
    (lab, player, own)
}

fn bodies(lab: &Lab<Yard>, entities: &[Entity]) -> Vec<(Pose, Body)> {
    let world = lab.server().world();
    entities.iter().filter_map(|&it| world.get(it).zip(world.get(it))).collect()
}

fn is_asleep(lab: &Lab<Yard>, entities: &[Entity]) -> bool {
    bodies(lab, entities).iter().all(|(_, body)| body.is_asleep())
}

fn every_case() -> [(Vec<ColliderBuilder>, Build); 5] {
    [(slab(), stack), (slab(), pile), (slab(), chain), (valley(), stack), (valley(), pile)]
}

#[test]
fn a_right_prediction_never_rolls_back_and_ends_asleep_at_no_cost() {
    for (case, (level, build)) in every_case().into_iter().enumerate() {
        let (mut lab, player, own) = predicted(level, build);
        let before = lab.client(player).stats().rollbacks;
        lab.run(1_500);
        assert_eq!(lab.client(player).stats().rollbacks, before, "case {case}");
        assert!(is_asleep(&lab, &own), "case {case}: {:?}", bodies(&lab, &own));
        let bytes = lab.server().bytes_by_component(player);
        lab.run(60);
        assert_eq!(lab.server().bytes_by_component(player), bytes, "case {case}");
    }
}

#[test]
fn an_unforeseen_shove_costs_one_rollback_and_then_every_bit_agrees() {
    for (case, (level, build)) in every_case().into_iter().enumerate() {
        let (mut lab, player, own) = predicted(level, build);
        lab.run(45);
        let (physics, before) =
            (lab.server().game().physics.clone(), lab.client(player).stats().rollbacks);
        let (target, shoved) = (own[2], lab.server().tick() + 1);
        let point = bodies(&lab, &[target])[0].0.position + at(0.0, 0.3);
        lab.server_mut().edit(|sim| physics.push(sim, target, at(3.0, 0.0), point));
        lab.run(200);
        assert_eq!(lab.client(player).stats().rollbacks, before + 1, "case {case}");
        let record = lab.server().game().record.borrow();
        // The replay starts from the server's word on the tick of the shove, or on one that overtook it.
        for tick in (shoved.0 + 3..=lab.server().tick().0).map(Tick) {
            assert_eq!(record[&(false, tick)], record[&(true, tick)], "case {case}, {tick:?}");
        }
    }
}

#[test]
fn a_stack_stands_and_wakes_when_it_is_pushed_or_loses_a_box() {
    for level in [slab(), valley()] {
        let (mut lab, _, own) = predicted(level, stack);
        lab.run(120);
        let top = |lab: &Lab<Yard>| bodies(lab, &own).pop().unwrap().0.position;
        assert!(is_asleep(&lab, &own) && top(&lab).distance(at(0.0, 5.5)) < 0.1, "{}", top(&lab));
        lab.server_mut().edit(|sim| sim.update(own[5], |body: &mut Body| body.velocity.x = 0.01));
        lab.run(1);
        assert!(!bodies(&lab, &own)[0].1.is_asleep());
        lab.run(120);
        lab.server_mut().edit(|sim| sim.despawn(own[0]));
        lab.run(300);
        assert!(is_asleep(&lab, &own) && top(&lab).y < 4.6, "{}", top(&lab));
    }
}

#[test]
fn a_chain_holds_and_falls_when_its_joint_goes() {
    let (mut lab, _, own) = predicted(slab(), chain);
    lab.run(1_200);
    let end = |lab: &Lab<Yard>| bodies(lab, &own).pop().unwrap().0.position;
    assert!(is_asleep(&lab, &own) && end(&lab).distance(at(0.6, 3.8)) < 0.2, "{}", end(&lab));
    lab.server_mut().edit(|sim| _ = sim.entity(own[4]).remove::<Joint>());
    lab.run(240);
    assert!(end(&lab).y < 0.8, "{}", end(&lab));
}

#[test]
fn each_kind_of_joint_leaves_free_what_it_says() {
    let motor = Some(Motor { speed: 1.0, force: 100.0 });
    for (kind, limits, motor, expected) in [
        (JointKind::Fixed, None, None, at(0.0, 10.0)),
        (JointKind::Rope(3.0), None, None, at(0.0, 7.0)),
        (JointKind::Spring(2.0, 9.81, 5.0), None, None, at(0.0, 7.0)),
        (JointKind::Slider(Vector::Y), Some([-4.0, 0.0]), None, at(0.0, 6.0)),
        (JointKind::Slider(Vector::X), Some([0.0, 2.0]), motor, at(2.0, 10.0)),
        (JointKind::Hinge(Vector::Y), None, motor, at(0.0, 10.0)),
    ] {
        let (mut lab, _) = yard(slab(), |_, _| {});
        let hung = lab.server_mut().edit(|sim| {
            let (pose, collider, body) = cube(at(0.0, 10.0));
            let ends = [sim.spawn((pose, collider)).id(), sim.spawn((pose, collider, body)).id()];
            sim.spawn(Joint { ends, kind, limits, motor, ..Joint::default() });
            ends[1]
        });
        lab.run(400);
        let (pose, body) = bodies(&lab, &[hung])[0];
        assert!(pose.position.distance(expected) < 0.15, "{kind:?}: {}", pose.position);
        assert_eq!(
            body.spin != AngVector::default(),
            matches!(kind, JointKind::Hinge(_)),
            "{kind:?}"
        );
    }
}

#[test]
fn a_bounce_is_heard_once_and_a_fast_ball_does_not_pass_through_a_mesh() {
    let (mut lab, player) = yard(valley(), |_, _| {});
    let collider = Collider { is_loud: true, ..Collider::new(Shape::Ball(0.2)) };
    let body = Body { velocity: at(0.0, -60.0), ..Body::default() };
    let ball = lab
        .server_mut()
        .edit(|sim| sim.spawn((Pose::at(at(1.0, 40.0)), collider, body)).owned_by(player).id());
    lab.run(180);
    let impact = |event| {
        if let Event::Effect(it) = event {
            Some((it.is_predicted(), *it.get::<Impact>()?))
        } else {
            None
        }
    };
    let impacts: Vec<_> = lab.take_events(player).into_iter().filter_map(impact).collect();
    let [(true, Impact { entity, other: None, point, normal, speed })] = impacts[..] else {
        panic!("{impacts:?}")
    };
    assert!(
        entity == ball && point.distance(at(1.0, 0.0)) < 0.1 && normal.y < -0.99 && speed > 60.0,
        "{impacts:?}"
    );
    assert!((bodies(&lab, &[ball])[0].0.position.y - 0.2).abs() < 0.02);
}

#[test]
fn a_character_climbs_a_step_and_stops_at_a_wall_without_a_rollback() {
    let (mut lab, player) = yard(valley(), |physics, sim| {
        let step = CharacterAutostep {
            max_height: CharacterLength::Absolute(0.6),
            min_width: CharacterLength::Absolute(0.6),
            include_dynamic_bodies: false,
        };
        let (controller, scene) = (
            KinematicCharacterController {
                autostep: Some(step),
                min_slope_slide_angle: 1.4,
                ..Default::default()
            },
            physics.scene(sim),
        );
        sim.each_controlled(|entity, controls, body: &mut Body| {
            body.velocity =
                scene.move_character(entity, &controller, at(controls.walk, -3.0) * sim.dt()).0
                    / sim.dt();
        });
    });
    let walker = lab.server_mut().edit(|sim| {
        sim.spawn((Pose::at(at(6.0, -2.7)), Collider::new(Shape::Cuboid(Vector::splat(3.0)))));
        sim.spawn((Pose::at(at(10.0, 2.0)), Collider::new(Shape::Cuboid(Vector::splat(2.0)))));
        let (collider, body) = (
            Collider::new(Shape::Capsule(0.5, 0.4)),
            Body { is_kinematic: true, ..Body::default() },
        );
        sim.spawn((Pose::at(at(0.0, 1.0)), collider, body)).controlled_by(player).id()
    });
    lab.run(60);
    let before = lab.client(player).stats().rollbacks;
    lab.hold(player, Controls { walk: 4.0, ..Controls::default() });
    lab.run(240);
    let position = bodies(&lab, &[walker])[0].0.position;
    assert!(position.distance(at(7.6, 1.2)) < 0.08, "{position}");
    assert_eq!(lab.client(player).stats().rollbacks, before);
}

#[test]
fn a_shot_hits_a_fast_target_where_its_player_saw_it() {
    let (mut lab, player) = yard(slab(), |physics, sim| {
        sim.each_controlled(|_, controls, Hits(hits): &mut Hits| {
            let (Some(press), from) = (controls.fire.pressed(), at(controls.aim, 20.0)) else {
                return;
            };
            let seen = physics.scene_seen(sim, press);
            let ray = seen.cast_ray(from, at(0.0, -30.0)).unwrap();
            let ball = seen.cast_shape(Shape::Ball(0.1), Pose::at(from), at(0.0, -30.0)).unwrap();
            assert!(
                ray.normal.y > 0.99
                    && ray.point.distance(ball.point) < 0.02
                    && ball.normal.y > 0.99,
                "{ray:?} {ball:?}"
            );
            assert_eq!(physics.scene(sim).cast_ray(from, at(0.0, -30.0)).unwrap().entity, None);
            *hits += u32::from(ray.entity.is_some() && ball.entity == ray.entity);
        });
    });
    let (shooter, target) = lab.server_mut().edit(|sim| {
        let (pose, collider, body) = cube(at(-100.0, 5.0));
        let target = sim.spawn((
            pose,
            collider,
            Body { is_kinematic: true, velocity: at(30.0, 0.0), ..body },
        ));
        (sim.spawn(Hits(0)).controlled_by(player).id(), target.id())
    });
    lab.run(60);
    for _ in 0..10 {
        // The view is a frame old by the time that the input is read.
        let aim = lab.client(player).view().get::<Pose>(target).unwrap().position.x;
        lab.tap(player, Controls { fire: Press::when(true), aim, ..Controls::default() });
        lab.run(20);
    }
    assert_eq!(lab.server().world().get(shooter), Some(Hits(10)));
}

#[test]
fn sensors_layers_added_shapes_and_nonsense() {
    let mut physics = Physics::new(at(0.0, -9.81), slab());
    let added = physics.add_shape(SharedShape::ball(1.0));
    let mut lab = Lab::new(
        Yard { physics: physics.clone(), rule: |_, _| {}, record: Rc::default() },
        Link::rtt_ms(0),
        1,
    );
    let [sensor, ball] = lab.server_mut().edit(|sim| {
        for shape in [Shape::Ball(f32::NAN), Shape::Ball(-1.0), Shape::Added(7)] {
            sim.spawn((Pose::default(), Collider::new(shape), Body::default()));
        }
        let (pose, collider, body) = cube(at(30.0, 0.6));
        sim.spawn((
            pose,
            Collider { density: f32::NAN, ..collider },
            Body { velocity: Vector::NAN, ..body },
        ));
        let sensor = sim
            .spawn((Pose::at(at(0.0, 2.0)), Collider { collides_with: 0, layers: 2, ..collider }));
        [sensor.id(), sim.spawn((Pose::at(at(0.0, 6.0)), Collider::new(added), body)).id()]
    });
    lab.run(240);
    lab.server_mut().edit(|sim| {
        let (mut scene, probe) = (physics.scene(sim), Pose::at(at(0.0, 1.8)));
        assert_eq!(scene.overlaps(Shape::Ball(0.1), probe), [sensor, ball]);
        assert_eq!(scene.cast_ray(at(0.0, 9.0), at(0.0, -20.0)).unwrap().entity, Some(ball));
        assert_eq!(scene.except(ball).cast_ray(at(0.0, 9.0), at(0.0, -20.0)).unwrap().entity, None);
        assert_eq!(scene.on_layers(1).overlaps(Shape::Ball(0.1), probe), []);
        assert_eq!(scene.cast_ray(Vector::NAN, Vector::Y), None);
    });
}

fn walk(physics: &Physics, sim: &Sim<Yard>) {
    let (controller, scene) = (KinematicCharacterController::default(), physics.scene(sim));
    sim.each_controlled(|entity, controls, body: &mut Body| {
        let travel = at(controls.walk, -3.0) * sim.dt();
        body.velocity = scene.move_character(entity, &controller, travel).0 / sim.dt();
    });
}

fn walker(sim: &Sim<Yard>, player: PlayerId, position: Vector) -> Entity {
    let (collider, body) =
        (Collider::new(Shape::Capsule(0.5, 0.4)), Body { is_kinematic: true, ..Body::default() });
    sim.spawn((Pose::at(position), collider, body)).controlled_by(player).id()
}

#[test]
fn a_character_walks_evenly_both_ways_and_through_what_it_does_not_collide_with() {
    for speed in [-4.0, 4.0] {
        let sensor = ColliderBuilder::ball(2.0).translation(at(speed, 1.0)).sensor(true);
        let (mut lab, player) = yard([slab(), vec![sensor]].concat(), walk);
        let walker = lab.server_mut().edit(|sim| {
            let (pose, collider, _) = cube(at(2.0 * speed, 0.5));
            sim.spawn((pose, Collider { collides_with: 2, ..collider }));
            walker(sim, player, at(0.0, 1.0))
        });
        lab.hold(player, Controls { walk: speed, ..Controls::default() });
        lab.run(30);
        let start = bodies(&lab, &[walker])[0].0.position;
        lab.run(300);
        let way = bodies(&lab, &[walker])[0].0.position - start;
        assert!(way.distance(at(5.0 * speed, 0.0)) < 0.1, "{way}");
    }
}

#[test]
fn a_platform_carries_a_character() {
    for velocity in [at(0.0, 1.0), at(1.0, 0.0), at(-1.0, -1.0)] {
        let (mut lab, player) = yard(Vec::new(), walk);
        let both = lab.server_mut().edit(|sim| {
            let (pose, collider, body) = cube(Vector::ZERO);
            let platform =
                sim.spawn((pose, collider, Body { is_kinematic: true, velocity, ..body }));
            [platform.id(), walker(sim, player, at(0.0, 1.42))]
        });
        lab.run(180);
        let both = bodies(&lab, &both);
        let offset = both[1].0.position - both[0].0.position;
        assert!(offset.distance(at(0.0, 1.42)) < 0.1, "{offset} at {velocity}");
    }
}

#[test]
fn a_body_falls_whenever_it_loses_its_support() {
    for ticks in 25..40 {
        let mut lab =
            Lab::new(yard(Vec::new(), |_, _| {}).0.server().game().clone(), Link::rtt_ms(0), 1);
        let (pose, collider, body) = cube(Vector::ZERO);
        let [support, top] = lab.server_mut().edit(|sim| {
            [
                sim.spawn((pose, collider)).id(),
                sim.spawn((Pose::at(Vector::Y), collider, body)).id(),
            ]
        });
        lab.run(ticks);
        lab.server_mut().edit(|sim| match ticks % 3 {
            0 => _ = sim.update(top, |it: &mut Collider| it.collides_with = 0),
            _ => sim.despawn(support),
        });
        lab.run(60);
        assert!(bodies(&lab, &[top])[0].0.position.y < -3.0, "after {ticks} ticks");
    }
}

#[test]
fn light_damping_ends_in_sleep_and_an_upright_body_never_turns() {
    let (mut lab, _) = yard(Vec::new(), |_, _| {});
    let (pose, collider, body) = cube(Vector::ZERO);
    let (velocity, spin) = (at(0.5, 0.0), AngVector::default() + 1.0);
    let body = Body { velocity, spin, damping: 0.1, gravity_scale: 0.0, is_upright: true, ..body };
    let it = lab.server_mut().edit(|sim| sim.spawn((pose, collider, body)).id());
    lab.run(900);
    let (end, body) = bodies(&lab, &[it])[0];
    assert!(body.is_asleep() && end.rotation == pose.rotation, "{end:?} {body:?}");
}

#[test]
fn a_spinning_paddle_makes_an_impact() {
    let (mut lab, _) = yard(Vec::new(), |_, _| {});
    lab.server_mut().edit(|sim| {
        let (paddle, spin) =
            (Collider::new(Shape::Cuboid(at(2.0, 0.0) + 0.2)), AngVector::default() + 5.0);
        sim.spawn((
            Pose::default(),
            Collider { is_loud: true, ..paddle },
            Body { is_kinematic: true, spin, ..Body::default() },
        ));
        sim.spawn((
            Pose::at(at(1.8, 0.9)),
            Collider::default(),
            Body { gravity_scale: 0.0, ..Body::default() },
        ));
    });
    lab.run(60);
    assert!(lab.take_server_events().iter().any(|it| matches!(it, ServerEvent::Effect(_))));
}
