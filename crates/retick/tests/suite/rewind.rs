use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

type Sighting = (Phase, i32, Option<f32>);

/// A target that strafes, stops and teleports. Each shot notes where the shooter is taken to have
/// seen it.
fn range(config: ServerConfig, link: Link) -> (Lab<Toy>, PlayerId, Entity, Log<Sighting>) {
    let (sightings, seen) = log();
    let game = Toy::with(move |sim| {
        sim.each(|entity, (body, _): &mut (Body, Mark)| {
            let tick = sim.tick().0;
            body.drift =
                if tick % 300 < 100 { 0.0 } else { [0.731_7, -0.529_3][tick as usize / 7 % 2] };
            if tick % 300 == 200 {
                body.x += 500.0;
                sim.entity(entity).teleport();
            }
        });
        sim.each_controlled(|_, controls, _: &mut Tally| {
            let Some(press) = controls.fire.pressed() else { return };
            let target =
                sim.iter_seen::<Body>(press).find(|(entity, _)| sim.get::<Mark>(*entity).is_some());
            sightings.borrow_mut().push((
                sim.phase(),
                controls.aim,
                target.map(|(_, body)| body.x),
            ));
        });
    });
    let mut lab = Lab::with_config(game, config, link, 1);
    let target = lab.spawn((body(0.0), Mark(0)));
    let player = lab.join();
    lab.run(240);
    (lab, player, target, seen)
}

/// Fires in every seventh frame, and returns where the target was on the screen each time.
fn shoot(lab: &mut Lab<Toy>, player: PlayerId, target: Entity, ticks: u64) -> Vec<f32> {
    let (mut on_screen, mut frame) = (Vec::new(), 0);
    for _ in 0..ticks {
        lab.set(lab.figure(player), |tally: &mut Tally| tally.jumps += 1);
        lab.run_with(1, |_, client, _| {
            frame += 1;
            on_screen
                .extend((frame % 7 == 0).then(|| client.view().get::<Body>(target).unwrap().x));
            Controls {
                fire: Press::when(frame % 7 == 0),
                aim: on_screen.len() as i32 - 1,
                ..Controls::default()
            }
        });
    }
    lab.run(60);
    on_screen
}

#[test]
fn the_server_and_every_replay_see_what_was_on_the_screen() {
    let (mut lab, player, target, seen) =
        range(ServerConfig::default(), Link::rtt_ms(200).jitter_ms(3));
    lab.set_frame_rate(player, 144.0);
    let on_screen = shoot(&mut lab, player, target, 900);
    let seen = seen.take();
    let on_server: Vec<_> =
        seen.iter().filter(|it| it.0 == Phase::Server).map(|it| it.2.unwrap()).collect();
    assert_eq!(on_server.len(), on_screen.len());
    assert!(seen.iter().filter(|it| it.0 == Phase::Rollback).count() > 2_000);
    assert!(seen.iter().all(|&(_, shot, x)| x == Some(on_server[shot as usize])));
    // A target at rest is shown exactly, and rewound rounded.
    assert!(on_screen.iter().zip(&on_server).all(|(shown, seen)| (shown - seen).abs() <= 0.000_7));
    assert!(on_screen.iter().zip(&on_server).filter(|(shown, seen)| shown == seen).count() > 200);
}

#[test]
fn a_late_press_still_sees_its_own_moment() {
    let (mut lab, player, target, seen) = range(ServerConfig::default(), Link::rtt_ms(60));
    lab.run(160);
    let on_screen = shown_x(&lab, player, target);
    lab.tap(player, fire());
    lab.blackout(true, 15);
    lab.run(60);
    let seen = seen.take();
    assert!(seen.len() > 10 && seen.iter().all(|it| it.2 == Some(on_screen)), "{seen:?}");
}

#[test]
fn the_rewind_stops_at_its_limit_on_both_sides() {
    let config = ServerConfig { max_rewind: ms(250), ..ServerConfig::default() };
    let (mut lab, player, target, seen) = range(config, Link::rtt_ms(600));
    lab.run(400 - lab.server().tick().0);
    lab.tap(player, fire());
    let mut path = Vec::new();
    while seen.borrow().iter().all(|it| it.0 != Phase::Server) {
        lab.run(1);
        path.push(lab.truth::<Body>(target).x);
    }
    let x = seen.take().pop().unwrap().2.unwrap();
    assert!((x - path[path.len() - 16]).abs() < 0.001);
}

#[test]
fn what_appeared_after_the_shooter_looked_is_not_seen() {
    let (mut lab, player, target, seen) = range(ServerConfig::default(), Link::rtt_ms(200));
    lab.server_mut().edit(|sim| sim.despawn(target));
    lab.spawn((body(0.0), Mark(0)));
    lab.tap(player, fire());
    lab.run(30);
    assert!(seen.take().contains(&(Phase::Server, 0, None)));
}

#[test]
#[should_panic = "`Mark` has nothing to rewind: add `#[net(rewind)]` to a field"]
fn rewinding_an_unmarked_component_says_what_to_write() {
    let game = Toy::on_fire(|sim, press, shooter| _ = sim.seen::<Mark>(press, shooter));
    let (mut lab, [player]) = settled(game, Link::rtt_ms(10), 1);
    lab.tap(player, fire());
    lab.run(2);
}
