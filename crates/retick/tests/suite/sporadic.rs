//! Changes that come now and then, which a good link gets only once.

use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

fn marks(link: Link, seed: u64) -> (Lab<Toy>, PlayerId, Vec<Entity>) {
    let (mut lab, [player]) = settled(Toy::new(), link, seed);
    let entities = (0..100).map(|_| lab.spawn(Mark(0))).collect();
    lab.run(60);
    (lab, player, entities)
}

/// The bytes that 1,000 changes cost, at five a tick.
fn cost(link: Link) -> u64 {
    let (mut lab, player, entities) = marks(link, 1);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1_000 {
        lab.set(entities[random.usize(..100)], |mark: &mut Mark| mark.0 = random.i32(..));
        lab.run(u64::from(random.u8(..5) == 0));
    }
    lab.server().bytes_by_component(player).iter().find(|it| it.0 == "Mark").unwrap().1
}

#[test]
fn a_change_costs_no_more_on_a_long_link_than_on_a_short_one() {
    let (short, long) = (cost(Link::rtt_ms(10)), cost(Link::rtt_ms(300)));
    assert!(long < short * 3 / 2, "{short} and {long}");
}

#[test]
fn a_rare_move_is_shown_exactly_and_a_steady_one_is_rounded() {
    let (mut lab, [player]) = settled(Toy::new(), Link::rtt_ms(100), 1);
    let entity = lab.spawn(body(0.0));
    lab.run(90);
    for x in [0.12345, 6.54321] {
        lab.set(entity, |it: &mut Body| it.x = x);
        lab.run(20);
        assert_eq!(shown_x(&lab, player, entity), x);
    }
    for x in [1.0, 2.0, 3.0, 4.00012] {
        lab.set(entity, |it: &mut Body| it.x = x);
        lab.run(1);
    }
    lab.run(15);
    assert_eq!(shown_x(&lab, player, entity), 4.0);
}

#[test]
fn a_resting_entity_stays_exact_for_each_viewer_while_its_rows_are_sorted_anew() {
    let (mut lab, [first]) = settled(Toy::new(), Link::rtt_ms(100), 1);
    let entity = lab.spawn(body(0.0));
    lab.server_mut().edit(|sim| _ = sim.entity(entity).set_room(Some(1)));
    let mut players = vec![first];
    for tick in 0..400 {
        if tick == 13 {
            players.push(lab.join());
        }
        lab.server_mut().edit(|sim| {
            for &player in &players {
                sim.set_viewpoint(player, Viewpoint { rooms: [1].into(), ..Viewpoint::default() });
            }
            if tick % 10 == 0 {
                sim.entity(entity).teleport();
            }
        });
        lab.set(entity, |it: &mut Body| it.x = 0.12345 * tick.min(100) as f32);
        lab.run(1);
        let is_exact = |&player| shown_x(&lab, player, entity) == 0.12345 * 100.0;
        assert!(tick < 200 || players.iter().all(is_exact), "tick {tick}");
    }
}

#[test]
fn a_lossy_link_gets_each_change_until_it_is_acknowledged() {
    let (good, lossy) = (cost(Link::rtt_ms(200)), cost(Link::rtt_ms(200).loss(0.15)));
    assert!(lossy > 4 * good, "{good} and {lossy}");
}

#[test]
fn a_lost_change_comes_a_round_trip_later_and_holds_up_no_other() {
    let (mut lab, player, entities) = marks(Link::rtt_ms(300), 1);
    lab.set(entities[0], |mark: &mut Mark| mark.0 = 1);
    lab.blackout(false, 1);
    lab.set(entities[1], |mark: &mut Mark| mark.0 = 2);
    lab.run(16);
    let shown = |lab: &Lab<Toy>| [0, 1].map(|n| lab.shown::<Mark>(player, entities[n]).unwrap().0);
    assert_eq!(shown(&lab), [0, 2]);
    lab.run(20);
    assert_eq!(shown(&lab), [1, 2]);
}

#[test]
fn lost_and_overtaken_changes_never_show_a_value_that_nobody_wrote() {
    for seed in 0..20 {
        let link = Link::rtt_ms(120).jitter_ms(25).loss(0.015).duplicate(0.02).reorder(0.03);
        let (mut lab, player, mut entities) = marks(link, seed);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut written = vec![vec![0]; entities.len()];
        for _ in 0..400 {
            for _ in 0..random.u8(..4) {
                let (n, value) = (random.usize(..entities.len()), random.i32(..));
                if random.u8(..20) == 0 {
                    lab.server_mut().edit(|sim| sim.despawn(entities[n]));
                    (entities[n], written[n]) = (lab.spawn(Mark(value)), Vec::new());
                }
                lab.set(entities[n], |mark: &mut Mark| mark.0 = value);
                written[n].push(value);
            }
            lab.run(1);
            for (&entity, written) in entities.iter().zip(&written) {
                let shown = lab.shown::<Mark>(player, entity);
                assert!(shown.is_none_or(|it| written.contains(&it.0)), "seed {seed}");
            }
        }
        lab.run(60);
        assert_eq!(lab.server().difference(player, lab.client(player).view()), None, "seed {seed}");
    }
}
