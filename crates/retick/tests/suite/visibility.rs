//! Who gets to know of an entity.

use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

#[derive(State, Clone, Default, Debug, PartialEq)]
struct Place(#[net(step = 0.01, position)] [f32; 2]);

#[derive(State, Clone, Default, Debug, PartialEq)]
struct Hand {
    count: u32,
    #[net(to = owner)]
    cards: u32,
    target: Entity,
}

#[derive(Clone)]
struct Map;

impl Game for Map {
    type Input = ();

    fn schema(schema: &mut Schema) {
        schema.state::<Place>().state::<Hand>().effect::<Bang>();
    }

    fn tick(&self, _: &Sim<Self>) {}
}

fn two_players(seed: u64) -> (Lab<Map>, [PlayerId; 2]) {
    let mut lab = Lab::new(Map, rough(), seed);
    let players = [lab.join(), lab.join()];
    lab.run(60);
    (lab, players)
}

fn look_from(lab: &mut Lab<Map>, player: PlayerId, x: f32, rooms: &[u32]) {
    let (focus, rooms) = (Focus::Point([x, 0.0, 0.0]), rooms.to_vec());
    let viewpoint = Viewpoint { focus, sight: 10.0, attention: 0.0, rooms };
    lab.server_mut().edit(|sim| sim.set_viewpoint(player, viewpoint));
}

/// Whether each player has the entity, a second from now.
fn seen(lab: &mut Lab<Map>, entity: Entity) -> Vec<bool> {
    lab.run(60);
    lab.players().into_iter().map(|player| lab.client(player).view().contains(entity)).collect()
}

#[test]
fn a_hidden_entity_leaves_with_its_children_and_returns_as_it_is_by_then() {
    let (mut lab, [player, _]) = two_players(1);
    let parent = lab.spawn(Hand::default());
    let child = lab.server_mut().edit(|sim| sim.spawn(Hand::default()).child_of(parent).id());
    let watcher = lab.spawn(Hand { target: child, ..Hand::default() });
    assert_eq!(seen(&mut lab, child), [true, true]);
    lab.take_events(player);

    lab.server_mut().edit(|sim| _ = sim.entity(parent).hide_from(player));
    assert_eq!(seen(&mut lab, child), [false, true]);
    let events = lab.take_events(player);
    assert!([parent, child].iter().all(|&it| events.contains(&Event::Left(it, Departure::Hidden))));
    assert_eq!(lab.shown::<Hand>(player, watcher).unwrap().target, Entity::NONE);

    lab.set(child, |hand: &mut Hand| hand.count = 7);
    lab.server_mut().edit(|sim| _ = sim.entity(parent).show_to(player));
    assert_eq!(seen(&mut lab, child), [true, true]);
    assert_eq!(lab.shown::<Hand>(player, child).unwrap().count, 7);
    assert_eq!(lab.shown::<Hand>(player, watcher).unwrap().target, child);

    lab.take_events(player);
    lab.server_mut().edit(|sim| sim.despawn(child));
    lab.settle().unwrap();
    assert_eq!(lab.take_events(player), [Event::Left(child, Departure::Despawned)]);
}

#[test]
fn an_entity_that_was_predicted_is_so_again_when_it_returns() {
    let (mut lab, [player, _]) = two_players(2);
    let own = lab.server_mut().edit(|sim| sim.spawn(Hand::default()).owned_by(player).id());
    lab.run(60);
    lab.server_mut().edit(|sim| _ = sim.entity(own).hide_from(player));
    assert_eq!(seen(&mut lab, own), [false, true]);
    lab.server_mut().edit(|sim| _ = sim.entity(own).show_to(player));
    assert_eq!(seen(&mut lab, own), [true, true]);
    assert!(lab.client(player).view().is_predicted(own));
}

#[test]
fn a_room_is_seen_by_those_who_look_into_it() {
    let (mut lab, [first, second]) = two_players(3);
    let entity = lab.server_mut().edit(|sim| sim.spawn(Hand::default()).set_room(Some(4)).id());
    assert_eq!(seen(&mut lab, entity), [false, false]);
    look_from(&mut lab, first, 0.0, &[4]);
    look_from(&mut lab, second, 0.0, &[5]);
    assert_eq!(seen(&mut lab, entity), [true, false]);
    lab.server_mut().edit(|sim| _ = sim.entity(entity).set_room(Some(5)));
    assert_eq!(seen(&mut lab, entity), [false, true]);
    lab.server_mut().edit(|sim| _ = sim.entity(entity).set_room(None));
    assert_eq!(seen(&mut lab, entity), [true, true]);
}

#[test]
fn an_entity_on_the_edge_of_sight_does_not_flicker() {
    let (mut lab, [near, far]) = two_players(4);
    look_from(&mut lab, near, 0.0, &[]);
    look_from(&mut lab, far, -500.0, &[]);
    let entity =
        lab.server_mut().edit(|sim| sim.spawn(Place([10.5, 0.0])).visible_nearby(true).id());
    for (x, shown) in [(10.5, false), (9.9, true), (10.9, true), (11.1, false), (10.1, false)] {
        lab.set(entity, |place: &mut Place| place.0[0] = x);
        assert_eq!(seen(&mut lab, entity), [shown, false], "at {x}");
    }
    look_from(&mut lab, far, 15.0, &[]);
    assert_eq!(seen(&mut lab, entity), [false, true]);
}

/// All that one client is sent, in a game whose secrets `secret` decides.
fn overheard(secret: u32) -> Vec<Vec<u8>> {
    let config = ServerConfig { seed: Some(1), ..ServerConfig::default() };
    let mut lab = Lab::with_config(Map, config, Link::rtt_ms(80), 1);
    let (spy, other) = (lab.join(), lab.join());
    let (packets, tap) = log();
    lab.intercept(move |packet| {
        tap.borrow_mut()
            .extend((packet.player == spy && !packet.to_server).then(|| packet.bytes.clone()));
        true
    });
    look_from(&mut lab, spy, 0.0, &[1]);
    look_from(&mut lab, other, 100.0, &[2]);
    let (open, hidden) = lab.server_mut().edit(|sim| {
        let spawn = |x| sim.spawn((Place([x, 0.0]), Hand::default()));
        let hidden = [
            spawn(0.0).hide_from(spy),
            spawn(0.0).set_room(Some(2)),
            spawn(99.0).visible_nearby(true),
        ];
        let open = [
            spawn(0.0).owned_by(other),
            spawn(1.0).visible_nearby(true),
            spawn(2.0).set_room(Some(1)),
        ];
        (open.map(EntityMut::id), hidden.map(EntityMut::id))
    });
    let mut rng = fastrand::Rng::with_seed(secret.into());
    for tick in 0..200 {
        lab.server_mut().edit(|sim| {
            for entity in open {
                sim.update(entity, |(place, hand): &mut (Place, Hand)| {
                    place.0[1] += 0.01;
                    *hand = Hand {
                        count: tick / 9,
                        cards: rng.u32(..),
                        target: hidden[rng.usize(..3)],
                    };
                });
            }
            for entity in hidden.into_iter().filter(|&it| sim.contains(it) && secret > 0) {
                sim.update(entity, |place: &mut Place| place.0[1] = rng.f32() * 5.0);
                sim.cause(entity).emit(Bang(rng.i32(..)));
                if tick == 50 * secret {
                    sim.despawn(entity);
                }
            }
        });
        lab.run(1);
    }
    assert_eq!(lab.shown::<Hand>(spy, open[1]).map(|hand| hand.count > 0), Some(true));
    packets.take()
}

#[test]
fn what_a_client_must_not_know_changes_no_byte_that_it_gets() {
    let quiet = overheard(0);
    assert!(quiet.len() >= 200);
    for secret in 1..=3 {
        let differing = overheard(secret).iter().zip(&quiet).position(|(a, b)| a != b);
        assert_eq!(differing, None, "the first packet that differs, with secret {secret}");
    }
}

#[test]
fn a_secret_that_has_been_despawned_causes_no_effect_for_others() {
    let (mut lab, [spy, other]) = two_players(5);
    let old = lab.server_mut().edit(|sim| sim.spawn(Hand::default()).hide_from(spy).id());
    lab.run(10);
    lab.server_mut().edit(|sim| sim.despawn(old));
    lab.run(10);
    lab.server_mut().edit(|sim| {
        let secret = sim.spawn(Hand::default()).hide_from(spy).id();
        let part = sim.spawn(Hand::default()).child_of(secret).id();
        let open = sim.spawn(Hand::default()).id();
        [secret, open].into_iter().for_each(|entity| sim.despawn(entity));
        (0..).zip([old, part, open]).for_each(|(n, cause)| sim.cause(cause).emit(Bang(n)));
    });
    lab.run(60);
    let heard = [spy, other].map(|player| {
        let bangs = lab.take_events(player).into_iter().filter_map(|event| match event {
            Event::Effect(effect) => Some(effect.get::<Bang>()?.0),
            _ => None,
        });
        bangs.collect::<Vec<_>>()
    });
    assert_eq!(heard, [vec![2], vec![1, 2]]);
}

#[test]
fn a_viewpoint_at_the_end_of_the_number_line_sees_nothing() {
    let (mut lab, [player, _]) = two_players(6);
    let entity = lab.server_mut().edit(|sim| sim.spawn(Place::default()).visible_nearby(true).id());
    for (x, sight) in [(f32::MAX, 1e32), (f32::MIN, 1e32), (f32::NAN, 5.0), (0.0, f32::NAN)] {
        let viewpoint = Viewpoint { focus: Focus::Point([x; 3]), sight, ..Viewpoint::default() };
        lab.server_mut().edit(|sim| sim.set_viewpoint(player, viewpoint));
        assert_eq!(seen(&mut lab, entity), [false, false], "{x}, {sight}");
    }
}

#[test]
fn under_one_players_budget_what_has_its_attention_comes_more_often() {
    let mut lab = Lab::new(Map, Link::rtt_ms(60), 1);
    let (poor, rich) = (lab.join(), lab.join());
    assert!(lab.server_mut().set_budget(poor, Some(8)).is_err());
    lab.server_mut().set_budget(poor, Some(150)).unwrap();
    let focus = Focus::Point([0.0; 3]);
    let viewpoint = Viewpoint { focus, sight: 10.0, attention: 2.0, rooms: Vec::new() };
    let entities: Vec<_> = lab.server_mut().edit(|sim| {
        [poor, rich].into_iter().for_each(|player| sim.set_viewpoint(player, viewpoint.clone()));
        let place = |n| Place([if n < 64 { 1.0 } else { 5.0 }, 0.0]);
        (0..640).map(|n| sim.spawn((place(n), Hand::default())).visible_nearby(true).id()).collect()
    });
    lab.server_mut().on_tick(|sim, _| {
        sim.each(|it, hand: &mut Hand| hand.count = sim.cause(it).random().below(1 << 16) as u32);
    });
    lab.run(240);
    let watched = [(poor, entities[0]), (poor, entities[639]), (rich, entities[639])];
    let (mut last, mut updates) = ([None, None, None], [0; 3]);
    for _ in 0..600 {
        lab.run(1);
        for (n, (player, entity)) in watched.into_iter().enumerate() {
            let hand = lab.shown::<Hand>(player, entity);
            updates[n] += u32::from(std::mem::replace(&mut last[n], hand.clone()) != hand);
        }
    }
    let [near, far, unlimited] = updates;
    assert!(far > 10 && near > 3 * far && near < 300 && unlimited > 590, "{updates:?}");
}
