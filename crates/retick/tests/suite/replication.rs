use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};
use std::collections::BTreeSet;

fn quiet_lab() -> (Lab<Toy>, PlayerId) {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100), 1);
    let player = lab.join();
    (lab, player)
}

#[test]
fn a_last_change_arrives_although_its_packet_is_lost() {
    let (mut lab, player) = quiet_lab();
    let entity = lab.spawn(Mark(1));
    lab.hold(player, walk(1.0));
    lab.run(60);
    lab.set(entity, |mark: &mut Mark| mark.0 = 2);
    lab.blackout(false, 3);
    lab.run(15);
    assert_eq!(lab.shown(player, entity), Some(Mark(2)));
}

#[test]
fn no_stale_value_survives_a_rough_join() {
    for seed in 0..40 {
        let mut lab =
            Lab::new(Toy::new(), Link::rtt_ms(100).jitter_ms(40).loss(0.4).reorder(0.5), seed);
        let entities: Vec<_> = (0..200).map(|n| lab.spawn((body(n as f32), Mark(0)))).collect();
        lab.connect(Client::new(Toy::new()));
        for &entity in entities.iter().step_by(4) {
            lab.set(entity, |mark: &mut Mark| mark.0 += 1);
            lab.run(1);
        }
        lab.settle().unwrap_or_else(|problem| panic!("seed {seed}: {problem}"));
    }
}

#[test]
fn a_value_that_returns_before_it_is_acknowledged_ends_where_it_began() {
    let (mut lab, player) = quiet_lab();
    let entity = lab.spawn(Mark(1));
    lab.run(60);
    lab.set(entity, |mark: &mut Mark| mark.0 = 2);
    lab.blackout(true, 12);
    assert_eq!(lab.shown(player, entity), Some(Mark(2)));
    lab.set(entity, |mark: &mut Mark| mark.0 = 1);
    lab.blackout(true, 12);
    assert_eq!(lab.shown(player, entity), Some(Mark(1)));
    lab.settle().unwrap();
}

#[test]
fn an_entity_that_lives_within_one_tick_is_never_seen() {
    let (mut lab, player) = quiet_lab();
    lab.run(30);
    lab.take_events(player);
    lab.server_mut().edit(|sim| {
        let entity = sim.spawn(Mark(1)).id();
        sim.update(entity, |mark: &mut Mark| mark.0 = 2);
        sim.despawn(entity);
    });
    lab.settle().unwrap();
    assert_eq!(lab.take_events(player), []);
}

#[test]
fn a_newcomer_in_a_freed_row_is_a_new_entity() {
    let (mut lab, player) = quiet_lab();
    let old = lab.spawn(Body { x: 0.0, drift: 1.0 });
    lab.run(60);
    lab.take_events(player);
    lab.server_mut().edit(|sim| sim.despawn(old));
    let new = lab.spawn(Body { x: -500.0, drift: 1.0 });
    for _ in 0..30 {
        lab.run(1);
        assert!(lab.shown::<Body>(player, old).is_none_or(|body| body.x > 0.0));
        assert!(lab.shown::<Body>(player, new).is_none_or(|body| body.x < -400.0));
    }
    assert_eq!(
        lab.take_events(player),
        [Event::Appeared(new, Arrival::Sent), Event::Left(old, Departure::Despawned)]
    );
}

#[test]
fn the_despawns_of_one_tick_are_applied_together_however_many() {
    for (seed, count) in [(1, 50), (2, 3_000), (3, 30_000)] {
        let mut lab = Lab::new(Toy::new(), rough(), seed);
        let player = lab.join();
        lab.server_mut().edit(|sim| (0..count).for_each(|n| _ = sim.spawn(Mark(n))));
        lab.run(90);
        lab.server_mut().edit(|sim| sim.each(|entity, _: &mut Mark| sim.despawn(entity)));
        let mut counts = BTreeSet::new();
        for _ in 0..60 {
            counts.insert(lab.client(player).view().iter::<Mark>().count());
            lab.run(1);
        }
        assert_eq!(counts, [0, count as usize].into());
    }
}

#[test]
fn a_resting_world_costs_the_same_whatever_its_size() {
    let idle_bytes = |entities| {
        let (mut lab, player) = quiet_lab();
        (0..entities).for_each(|n| _ = lab.spawn(body(n as f32 / 7.0)));
        lab.run(120);
        let before = lab.client(player).stats().traffic.bytes_received;
        lab.run(100);
        lab.client(player).stats().traffic.bytes_received - before
    };
    assert_eq!(idle_bytes(5_000), idle_bytes(0));
    assert!(idle_bytes(0) < 100 * 16);
}

#[test]
fn a_link_that_is_too_narrow_still_ends_right() {
    let config = ServerConfig { adaptive_budget: false, ..ServerConfig::default() };
    let mut lab = Lab::with_config(Toy::new(), config, Link::rtt_ms(80).bandwidth_kbps(64), 1);
    let player = lab.join();
    let mut rng = fastrand::Rng::with_seed(1);
    let entities: Vec<_> = (0..300).map(|_| lab.spawn(Body::default())).collect();
    for _ in 0..300 {
        entities.iter().for_each(|&entity| lab.set(entity, |body: &mut Body| body.x = rng.f32()));
        lab.run(1);
    }
    let (received, sent) =
        (lab.client(player).stats().traffic, lab.server().stats(player).unwrap().traffic);
    assert!(received.bytes_received < 8_000 * 6 && sent.bytes_sent > received.bytes_received * 2);
    lab.settle().unwrap();
}

#[test]
fn the_check_of_a_view_names_what_differs() {
    let (mut lab, player) = quiet_lab();
    let entity = lab.spawn((body(1.0), Mark(1)));
    let mut after = |edit: &dyn Fn(&Sim<Toy>)| {
        lab.server_mut().edit(edit);
        lab.run(1);
        let difference = lab.server().difference(player, lab.client(player).view()).unwrap();
        lab.settle().unwrap();
        assert_eq!(difference.entity, entity);
        difference.to_string()
    };
    assert_eq!(after(&|_| {}), "entity 2: the client lacks it");
    assert_eq!(
        after(&|sim| _ = sim.update(entity, |body: &mut Body| body.x = 1.002)),
        "entity 2: `Body.x` differs"
    );
    assert_eq!(
        after(&|sim| _ = sim.entity(entity).remove::<Mark>()),
        "entity 2: the client still shows `Mark`"
    );
    assert_eq!(
        after(&|sim| _ = sim.entity(entity).insert(Mark(1))),
        "entity 2: the client lacks `Mark`"
    );
    assert_eq!(after(&|sim| sim.despawn(entity)), "entity 2: the client still shows it");
}
