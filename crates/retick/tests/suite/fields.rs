use crate::toy::{LabExt, rough};
use retick::*;
use retick_lab::{Lab, Link};
use std::f32::consts::PI;
use std::marker::PhantomData;

/// A game of one component that does nothing by itself.
#[derive(Clone, Default)]
pub struct Still<T>(PhantomData<T>);

impl<T: State> Game for Still<T> {
    type Input = ();

    fn schema(schema: &mut Schema) {
        schema.state::<T>();
    }

    fn tick(&self, _: &Sim<Self>) {}
}

#[derive(Field, Clone, Default, Debug, PartialEq)]
enum Order {
    #[default]
    Wait,
    Go(f32, Point<i16>),
    Follow {
        target: Entity,
        gap: Option<u8>,
    },
}

#[derive(Field, Clone, Default, Debug, PartialEq)]
struct Point<T> {
    x: T,
    y: T,
}

#[derive(State, Clone, Default, Debug, PartialEq)]
struct Everything {
    small: (i8, u8, i16, u16),
    large: (i32, u32, i64, u64),
    sizes: (isize, usize),
    floats: (f32, f64),
    flag: bool,
    letter: char,
    ids: (Entity, PlayerId, Tick),
    orders: [Order; 2],
    maybe: Option<Option<f32>>,
    vectors: (glam032::Vec3, glam033::DVec2, glam034::IVec2),
}

impl Everything {
    fn random(rng: &mut fastrand::Rng) -> Self {
        let mut bits = || match rng.u8(..4) {
            0 => rng.u64(..4).wrapping_sub(2),
            1 => (1u64 << rng.u32(..64)).wrapping_sub(rng.u64(..2)),
            _ => rng.u64(..),
        };
        let float = |bits: u64| {
            Some(f32::from_bits(bits as u32)).filter(|it| !it.is_nan()).unwrap_or(f32::INFINITY)
        };
        let order = |bits: u64| match bits % 3 {
            0 => Order::Wait,
            1 => Order::Go(float(bits >> 8), Point { x: bits as i16, y: (bits >> 48) as i16 }),
            _ => Order::Follow {
                target: Entity::from_bits(bits),
                gap: (bits & 4 == 0).then_some(bits as u8),
            },
        };
        Self {
            small: (bits() as _, bits() as _, bits() as _, bits() as _),
            large: (bits() as _, bits() as _, bits() as _, bits()),
            sizes: (bits() as _, bits() as _),
            floats: (float(bits()), f64::from_bits(bits() & !(1 << 62))),
            flag: bits() & 1 == 0,
            letter: char::from_u32(bits() as u32 % 0x11_0000).unwrap_or('é'),
            ids: (Entity::from_bits(bits()), PlayerId(bits() as _), Tick(bits())),
            orders: [order(bits()), order(bits())],
            maybe: [None, Some(None), Some(Some(float(bits())))][bits() as usize % 3],
            vectors: (
                [float(bits()); 3].into(),
                [bits() as f64; 2].into(),
                [bits() as i32; 2].into(),
            ),
        }
    }
}

#[test]
fn every_kind_of_field_arrives_exactly() {
    let mut lab = Lab::new(Still::<Everything>::default(), rough(), 1);
    let (owner, other, mut rng) = (lab.join(), lab.join(), fastrand::Rng::with_seed(1));
    let spawn =
        |_| lab.server_mut().edit(|sim| sim.spawn(Everything::default()).owned_by(owner).id());
    let entities: Vec<_> = (0..70).map(spawn).collect();
    for round in 0..12 {
        for _ in 0..20 {
            let changed = entities.iter().step_by(1 + round % 4 * 9);
            changed.for_each(|&entity| lab.set(entity, |it| *it = Everything::random(&mut rng)));
            lab.run(1);
        }
        lab.run(40);
        for (player, &entity) in [owner, other]
            .into_iter()
            .flat_map(|player| entities.iter().map(move |it| (player, it)))
        {
            assert_eq!(lab.shown(player, entity), Some(lab.truth::<Everything>(entity)));
        }
    }
}

#[test]
fn a_component_larger_than_many_datagrams_arrives() {
    #[derive(State, Clone, Default, PartialEq, Debug)]
    struct Terrain([[[u32; 16]; 16]; 16]);

    let mut lab = Lab::new(Still::<Terrain>::default(), rough(), 1);
    let (player, entity, mut rng) =
        (lab.join(), lab.spawn(Terrain::default()), fastrand::Rng::with_seed(1));
    for cells in [4_096, 1_000, 1, 4_096] {
        for _ in 0..30 {
            lab.set(entity, |Terrain(all)| {
                all.as_flattened_mut().as_flattened_mut()[..cells].fill_with(|| rng.u32(..))
            });
            lab.run(1);
        }
        lab.run(60);
        assert!(lab.shown(player, entity) == Some(lab.truth::<Terrain>(entity)), "{cells} cells");
    }
}

#[test]
fn each_field_reaches_only_its_audience() {
    #[derive(State, Clone, Default, PartialEq, Debug)]
    struct Secrets {
        all: u8,
        #[net(to = owner)]
        owner: u8,
        #[net(to = others)]
        others: u8,
        #[net(to = predictors)]
        predictors: u8,
        #[net(to = server)]
        server: String,
    }

    let mut lab = Lab::new(Still::<Secrets>::default(), rough(), 1);
    let (first, second) = (lab.join(), lab.join());
    let entity =
        lab.spawn(Secrets { all: 1, owner: 2, others: 3, predictors: 4, server: "x".into() });
    let public = Secrets { all: 1, others: 3, ..Secrets::default() };
    for (owner, other) in [(first, second), (second, first)] {
        lab.server_mut().edit(|sim| sim.entity(entity).owned_by(owner).id());
        lab.settle().unwrap();
        assert_eq!(
            lab.shown(owner, entity),
            Some(Secrets { all: 1, owner: 2, predictors: 4, ..Secrets::default() })
        );
        assert_eq!(lab.shown(other, entity), Some(public.clone()));
    }
}

#[test]
fn a_bad_value_on_the_server_is_named_once_and_does_no_harm() {
    #[derive(State, Clone, Default, Debug)]
    struct Probe {
        plain: f32,
        #[net(step = 0.001, interpolate)]
        stepped: f32,
        #[net(snap = 0.001, interpolate)]
        snapped: [f32; 2],
    }

    for (bad, clamped) in [(f32::NAN, 0.0), (3e9, 2e6), (f32::NEG_INFINITY, -2e6)] {
        let mut lab = Lab::new(Still::<Probe>::default(), Link::rtt_ms(100), 1);
        let (owner, other) = (lab.join(), lab.join());
        let entity = lab.server_mut().edit(|sim| sim.spawn(Probe::default()).owned_by(owner).id());
        lab.run(30);
        lab.take_server_events();
        let rollbacks = lab.client(owner).stats().rollbacks;
        lab.set(entity, |probe| *probe = Probe { plain: bad, stepped: bad, snapped: [1.0, bad] });
        lab.run(15);
        for _ in 0..150 {
            let shown = lab.shown::<Probe>(other, entity).unwrap();
            assert_eq!((shown.stepped, shown.snapped), (clamped, [1.0, clamped]));
            lab.run(1);
        }
        lab.settle().unwrap();
        assert_eq!(lab.client(owner).stats().rollbacks, rollbacks + 1);

        let named = |field| ServerEvent::BadValue { entity, component: "Probe", field };
        let events = lab.take_server_events();
        let expected = ["snapped", "stepped", "plain"].map(named);
        let expected = &expected[..if bad.is_nan() { 3 } else { 2 }];
        assert!(
            events.len() == expected.len() && expected.iter().all(|it| events.contains(it)),
            "{events:?}"
        );
    }
}

#[test]
fn each_field_interpolates_in_its_own_way() {
    #[derive(State, Clone, Default, Debug)]
    struct Pose {
        #[net(interpolate)]
        linear: f64,
        #[net(interpolate = angle)]
        angle: f32,
        #[net(interpolate = rotation)]
        rotation: glam034::Quat,
        #[net(interpolate = count_up)]
        custom: i32,
        held: f32,
    }

    fn count_up(from: &i32, to: &i32, fraction: f32) -> i32 {
        from + ((to - from) as f32 * fraction).round() as i32
    }

    let turned = glam034::Quat::from_rotation_z;
    let config = ServerConfig { tick_rate: 5, ..ServerConfig::default() };
    let mut lab = Lab::with_config(Still::<Pose>::default(), config, Link::rtt_ms(20), 1);
    let (player, entity) = (lab.join(), lab.spawn(Pose { angle: PI - 0.1, ..Pose::default() }));
    lab.set_frame_rate(player, 100.0);
    lab.run(30);
    // The negated quaternion is the same rotation, and the long way round if taken as it is.
    lab.set(entity, |pose| {
        *pose =
            Pose { linear: 1.0, angle: 0.1 - PI, rotation: -turned(0.2), custom: 100, held: 1.0 }
    });
    let mut between = 0;
    lab.run_with(5, |_, client, _| {
        let pose = client.view().get::<Pose>(entity).unwrap();
        let fraction = pose.linear as f32;
        if 0.0 < fraction && fraction < 1.0 {
            between += 1;
            assert!((pose.angle - (PI - 0.1 + 0.2 * fraction)).abs() < 1e-4, "{pose:?}");
            assert!(
                pose.rotation.is_normalized()
                    && pose.rotation.angle_between(turned(0.2 * fraction)) < 2e-3,
                "{pose:?}"
            );
            assert_eq!((pose.custom, pose.held), (count_up(&0, &100, fraction), 0.0));
        }
    });
    assert!(between >= 18);
}
