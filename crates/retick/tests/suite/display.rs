use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

/// The displayed position in each of the next frames.
fn watch(lab: &mut Lab<Toy>, player: PlayerId, entity: Entity, ticks: u64) -> Vec<f32> {
    let mut positions = Vec::new();
    lab.run_with(ticks, |who, client, _| {
        positions
            .extend(client.view().get::<Body>(entity).filter(|_| who == player).map(|body| body.x));
        Controls::default()
    });
    positions
}

fn steps(positions: &[f32]) -> impl Iterator<Item = f32> {
    positions.windows(2).map(|pair| pair[1] - pair[0])
}

#[test]
fn entities_in_different_packets_are_shown_at_one_time() {
    let mut rng = fastrand::Rng::with_seed(1);
    let noise = std::cell::RefCell::new(rng.fork());
    // The noise spreads a snapshot over several datagrams.
    let game =
        Toy::with(move |sim| sim.each(|_, mark: &mut Mark| mark.0 = noise.borrow_mut().i32(..)));
    let mut lab = Lab::new(game, Link::rtt_ms(100).jitter_ms(20).loss(0.05), 1);
    (0..1_000).for_each(|_| _ = lab.spawn((Body { x: 0.0, drift: 0.25 }, Mark(0))));
    let player = lab.join();
    lab.set_frame_rate(player, 144.0);
    lab.run(60);
    lab.run_with(300, |_, client, _| {
        let view = client.view();
        let expected = view.time().ticks_after(Tick(0)) as f32 * 0.25;
        for (entity, _) in view.iter::<Mark>() {
            let x = view.get::<Body>(entity).unwrap().x;
            assert!((x - expected).abs() < 0.002, "{entity} is at {x}, not {expected}");
        }
        Controls::default()
    });
}

#[test]
fn motion_is_even_between_ticks_for_both_kinds_of_entity() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100).jitter_ms(10).loss(0.02), 1);
    let player = lab.join();
    lab.set_frame_rate(player, 240.0);
    let (own, other) = (lab.figure(player), lab.spawn(Body { x: 0.0, drift: 1.0 }));
    lab.set(own, |body: &mut Body| body.drift = 1.0);
    lab.run(300);
    for entity in [own, other] {
        let positions = watch(&mut lab, player, entity, 300);
        assert!(
            steps(&positions).all(|step| (step - 0.25).abs() < 0.05),
            "{:?}",
            steps(&positions).collect::<Vec<_>>()
        );
    }
}

#[test]
fn starting_to_move_and_gaining_a_component_do_not_stutter() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100), 1);
    let (player, entity) = (lab.join(), lab.spawn(body(0.0)));
    lab.set_frame_rate(player, 240.0);
    lab.run(300);
    lab.set(entity, |body: &mut Body| body.drift = 1.0);
    let mut positions = watch(&mut lab, player, entity, 30);
    lab.server_mut().edit(|sim| sim.entity(entity).insert(Mark(1)).id());
    positions.extend(watch(&mut lab, player, entity, 30));
    let moving: Vec<_> = steps(&positions).skip_while(|&step| step == 0.0).collect();
    assert!(
        moving[0] < 0.26 && moving[1..].iter().all(|step| (step - 0.25).abs() < 0.01),
        "{moving:?}"
    );
}

#[test]
fn without_data_an_entity_extrapolates_briefly_then_holds_then_eases_back() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100), 1);
    let (player, entity) = (lab.join(), lab.spawn(Body { x: 0.0, drift: 1.0 }));
    lab.run(300);
    let last_sent = lab.truth::<Body>(entity).x;
    lab.intercept(|packet| packet.to_server);
    let held = *watch(&mut lab, player, entity, 14).last().unwrap();
    assert!((held - last_sent - 6.0).abs() < 0.01, "it stopped {} ticks on", held - last_sent);
    assert!(watch(&mut lab, player, entity, 6).iter().all(|&x| x == held));
    lab.heal();
    let positions = watch(&mut lab, player, entity, 120);
    assert!(steps(&positions).all(|step| (0.0..4.0).contains(&step)), "{positions:?}");
}

#[test]
fn an_entity_that_stops_settles_exactly_on_its_last_value() {
    for seed in 0..10 {
        let mut lab = Lab::new(Toy::new(), rough().loss(0.3), seed);
        let (player, entity) = (lab.join(), lab.spawn(Body { x: 0.0, drift: 0.123_456 }));
        lab.run(100);
        lab.set(entity, |body: &mut Body| body.drift = 0.0);
        lab.run(120);
        let truth = lab.truth::<Body>(entity).x;
        assert!(watch(&mut lab, player, entity, 120).iter().all(|&x| x == truth), "seed {seed}");
    }
}

#[test]
fn a_correction_is_eased_in_and_then_exact() {
    let mut lab = Lab::new(Toy::new(), rough(), 1);
    let player = lab.join();
    let figure = lab.figure(player);
    lab.run(60);
    lab.set(figure, |body: &mut Body| body.x = 10.0);
    let positions = watch(&mut lab, player, figure, 40);
    assert!(steps(&positions).all(|step| (0.0..2.0).contains(&step)), "{positions:?}");
    assert_eq!((positions[0], positions[39]), (0.0, 10.0));
}

#[test]
fn a_teleport_cuts_for_its_owner_and_for_observers_who_miss_the_packet() {
    for (seed, lost) in [(1, 0), (2, 1), (3, 5), (4, 20)] {
        let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100).jitter_ms(5), seed);
        let (owner, observer) = (lab.join(), lab.join());
        let figure = lab.figure(owner);
        lab.set(figure, |body: &mut Body| body.drift = 0.01);
        [owner, observer].into_iter().for_each(|player| lab.set_frame_rate(player, 200.0));
        for far in [1_000.0, 2_000.0] {
            lab.run(60);
            lab.server_mut().edit(|sim| {
                sim.entity(figure).insert(Body { x: far, drift: 0.01 }).teleport().id()
            });
            let mut to_lose = 2 * lost;
            lab.intercept(move |packet| {
                packet.to_server || to_lose == 0 || (to_lose -= 1, false).1
            });
            lab.run_with(60, |_, client, _| {
                let x = client.view().get::<Body>(figure).unwrap().x;
                assert!(x % 1_000.0 < 5.0, "it slid through {x} with {lost} packets lost");
                Controls::default()
            });
            assert!(shown_x(&lab, owner, figure) > far && shown_x(&lab, observer, figure) > far);
        }
    }
}

#[test]
fn a_predicted_teleport_cuts() {
    let game = Toy::with(|sim| {
        sim.each_controlled(|entity, controls, body: &mut Body| {
            if controls.fire.is_pressed() {
                body.x += 1_000.0;
                sim.entity(entity).teleport();
            }
        });
    });
    let mut lab = Lab::new(game, Link::rtt_ms(100), 1);
    let player = lab.join();
    let figure = lab.figure(player);
    lab.set_frame_rate(player, 240.0);
    lab.tap(player, fire());
    lab.run(1);
    let positions = watch(&mut lab, player, figure, 60);
    assert!(positions.iter().all(|&x| x == 0.0 || x == 1_000.0) && positions.contains(&1_000.0));
    assert_eq!(lab.client(player).stats().rollbacks, 0);
}
