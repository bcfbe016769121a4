//! What is sent when not everything fits.

use crate::fields::Still;
use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

/// `count` bodies that jump about in each tick, and whose `Mark` is the tick.
fn busy(count: usize, config: ServerConfig, link: Link) -> (Lab<Toy>, PlayerId, Vec<Entity>) {
    let game = Toy::with(|sim| {
        sim.each(|entity, (body, mark): &mut (Body, Mark)| {
            (body.x, mark.0) =
                (sim.cause(entity).random().below(1 << 14) as f32, sim.tick().0 as i32)
        });
    });
    let mut lab = Lab::with_config(game, config, link, 1);
    let player = lab.join();
    let entities = (0..count).map(|_| lab.spawn((Body::default(), Mark(0)))).collect();
    (lab, player, entities)
}

fn budget(bytes: usize) -> ServerConfig {
    ServerConfig { budget_bytes: Some(bytes), ..ServerConfig::default() }
}

fn bytes_per_tick(lab: &mut Lab<Toy>, player: PlayerId, ticks: u64) -> u64 {
    let before = lab.server().stats(player).unwrap().traffic.bytes_sent;
    lab.run(ticks);
    (lab.server().stats(player).unwrap().traffic.bytes_sent - before) / ticks
}

#[test]
fn a_budget_is_kept_and_shared_by_priority_without_starving_anything() {
    let (mut lab, player, entities) = busy(1_280, budget(700), Link::rtt_ms(60));
    lab.server_mut().edit(|sim| {
        sim.entity(entities[0]).set_priority(Priority::Always);
        entities[1..64].iter().for_each(|&it| _ = sim.entity(it).set_priority(Priority::Weight(3)));
    });
    lab.run(240);
    assert!((600..=700).contains(&bytes_per_tick(&mut lab, player, 240)));
    let (mut marks, mut updates) = (vec![None; 1_280], vec![0; 1_280]);
    for _ in 0..600 {
        lab.run(1);
        for (n, &entity) in entities.iter().enumerate() {
            let mark = lab.shown::<Mark>(player, entity);
            updates[n] += u32::from(std::mem::replace(&mut marks[n], mark.clone()) != mark);
        }
    }
    let (always, heavy, least) = (updates[0], updates[1], *updates.iter().min().unwrap());
    assert!(always > 590 && heavy > 2 * least && least > 25, "{always}, {heavy}, {least}");
    assert_eq!(lab.client(player).stats().rollbacks, 0);
}

#[test]
fn a_unit_that_spans_datagrams_is_shown_from_one_tick() {
    let (mut lab, player, entities) = busy(900, budget(2_500), Link::rtt_ms(60).loss(0.1));
    let unit = &entities[..600];
    lab.server_mut().edit(|sim| unit.iter().for_each(|&it| _ = sim.entity(it).send_with(unit[0])));
    lab.run(180);
    let mut ticks = std::collections::BTreeSet::new();
    for _ in 0..300 {
        lab.run(1);
        let marks: Vec<_> =
            unit.iter().map(|&it| lab.shown::<Mark>(player, it).unwrap().0).collect();
        assert!(marks.iter().all(|&mark| mark == marks[0]), "{marks:?}");
        ticks.insert(marks[0]);
    }
    assert!(ticks.len() > 30, "{}", ticks.len());
}

#[test]
fn linked_bodies_settle_after_a_shove_under_a_tight_budget() {
    let springs = Toy::with(|sim| {
        let chain: Vec<_> =
            sim.iter::<Health>().filter_map(|(it, _)| Some((it, sim.get::<Body>(it)?.x))).collect();
        for pair in chain.windows(2) {
            let pull = (pair[1].1 - pair[0].1 - 1.0) * 0.1;
            sim.update(pair[0].0, |body: &mut Body| body.drift = body.drift * 0.95 + pull);
            sim.update(pair[1].0, |body: &mut Body| body.drift = body.drift * 0.95 - pull);
        }
    });
    let mut lab = Lab::with_config(springs, budget(48), Link::rtt_ms(100).loss(0.05), 1);
    let player = lab.join();
    let chain = [0, 1, 2, 3].map(|n| {
        // Each has its own priority, so that they cannot just travel side by side.
        let link = (body(n.into()), health(0));
        lab.server_mut()
            .edit(|sim| sim.spawn(link).owned_by(player).set_priority(Priority::Weight(n + 1)).id())
    });
    (0..200).for_each(|_| _ = lab.spawn(Body { x: 0.0, drift: 0.37 }));
    lab.run(600);
    let calm = lab.client(player).stats().rollbacks;
    lab.set(chain[0], |body: &mut Body| body.drift = 2.0);
    lab.run(40);
    let shoved = lab.client(player).stats().rollbacks;
    assert!(
        lab.truth::<Body>(chain[3]).x > 4.0 && (1..=2).contains(&(shoved - calm)),
        "{calm}, {shoved}"
    );
    lab.run(600);
    assert_eq!(lab.client(player).stats().rollbacks, shoved);
    assert!((shown_x(&lab, player, chain[3]) - lab.truth::<Body>(chain[3]).x).abs() < 0.01);
}

#[test]
fn latency_and_then_the_rate_recover_when_a_link_narrows_and_widens() {
    let wide = Link::rtt_ms(60).bandwidth_kbps(10_000);
    let (mut lab, player, _) = busy(1_000, ServerConfig::default(), wide);
    lab.run(300);
    let (full, base) =
        (bytes_per_tick(&mut lab, player, 60), lab.client(player).stats().round_trip);
    assert!(full > 3_000);
    lab.set_link(player, wide.bandwidth_kbps(256));
    lab.run(120);
    for tick in 120..1_200 {
        let round_trip = lab.client(player).stats().round_trip;
        assert!(round_trip < base + ms(50), "{round_trip:?} against {base:?} after {tick} ticks");
        lab.run(1);
    }
    assert!(bytes_per_tick(&mut lab, player, 120) > 256_000 / 8 / 60 / 2);
    lab.set_link(player, wide);
    lab.run(360);
    assert!(bytes_per_tick(&mut lab, player, 60) > full * 9 / 10);
}

#[test]
fn random_loss_and_jitter_do_not_lower_the_budget() {
    let link = Link::rtt_ms(100).jitter_ms(20).loss(0.15);
    let (mut lab, player, _) = busy(1_000, ServerConfig::default(), link);
    lab.run(300);
    for _ in 0..1_200 {
        lab.run(1);
        assert_eq!(lab.server().stats(player).unwrap().waiting_ticks, 0);
    }
    let stats = lab.server().stats(player).unwrap();
    assert!((0.08..0.25).contains(&stats.loss), "{}", stats.loss);
    assert!((ms(80)..ms(150)).contains(&stats.round_trip), "{:?}", stats.round_trip);
    let names: Vec<_> = lab.server().bytes_by_component(player).iter().map(|it| it.0).collect();
    assert_eq!(names[..2], ["Body", "Mark"]);
}

#[test]
fn fewer_snapshots_cost_fewer_bytes_and_no_rollbacks() {
    let play = |ticks_per_snapshot| {
        let config = ServerConfig { ticks_per_snapshot, ..ServerConfig::default() };
        let (mut lab, player, _) = busy(100, config, Link::rtt_ms(80));
        let mover = lab.spawn(Body { x: 0.0, drift: 1.0 });
        lab.run(240);
        lab.hold(player, walk(0.5));
        let rollbacks = lab.client(player).stats().rollbacks;
        for _ in 0..60 {
            let before = shown_x(&lab, player, mover);
            lab.run(1);
            assert!((shown_x(&lab, player, mover) - before - 1.0).abs() < 0.2);
        }
        assert_eq!(lab.client(player).stats().rollbacks, rollbacks);
        bytes_per_tick(&mut lab, player, 120)
    };
    assert!(play(3) * 2 < play(1));
}

#[derive(State, Clone, Default, PartialEq, Debug)]
struct Tile(Vec<u32>);

#[test]
fn a_ten_megabyte_join_is_paced_and_holds_nothing_up() {
    let mut lab = Lab::new(Still::<Tile>::default(), Link::rtt_ms(60).bandwidth_kbps(10_000), 1);
    let mut rng = fastrand::Rng::with_seed(1);
    (0..2_000).for_each(|_| _ = lab.spawn(Tile((0..1_250).map(|_| rng.u32(..)).collect())));
    let player = lab.connect(Client::new(Still::default()));
    lab.run(30);
    let own = lab.server_mut().edit(|sim| sim.spawn(Tile(vec![0])).owned_by(player).id());
    let mut progress = vec![0.0];
    while progress[progress.len() - 1] < 1.0 {
        assert!(progress.len() < 60, "{progress:?}");
        let mark = Tile(vec![progress.len() as u32]);
        lab.set(own, |tile: &mut Tile| *tile = mark.clone());
        lab.run(30);
        assert_eq!(lab.shown(player, own), Some(mark), "{progress:?}");
        progress.push(lab.client(player).join_progress());
    }
    assert!(progress.is_sorted() && progress.len() > 16, "{progress:?}");
    lab.settle().unwrap();
}

#[test]
fn neither_effects_nor_the_list_of_what_waits_can_crowd_out_state() {
    for bangs in [0, 14] {
        let game = Toy::with(move |sim| (0..bangs).for_each(|n| sim.emit(Bang(n))));
        let mut lab = Lab::with_config(game, budget(200), Link::rtt_ms(60), 1);
        let player = lab.join();
        let entities: Vec<_> = (0..300).map(|_| lab.spawn(Mark(0))).collect();
        lab.server_mut()
            .edit(|sim| entities.iter().for_each(|&it| _ = sim.entity(it).send_with(it)));
        lab.run(600);
        entities.iter().step_by(2).for_each(|&it| lab.set(it, |mark: &mut Mark| mark.0 = 1));
        lab.run(120);
        assert!(entities.iter().step_by(2).all(|&it| lab.shown(player, it) == Some(Mark(1))));
    }
}
