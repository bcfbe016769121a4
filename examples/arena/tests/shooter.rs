//! The arena as a shooter, in the lab.

use arena::bot::own_fighter;
use arena::game::{Arena, FULL_HEALTH, RADIUS};
use arena::level::{Level, Ray};
use arena::state::*;
use arena::weapons::RIFLE_RANGE;
use glam::{Vec2, vec2};
use retick::{Entity, Event, PlayerId, Press, ServerEvent};
use retick_lab::{Lab, Link};
use std::collections::BTreeMap;

/// Two fighters ten metres apart, on an open floor.
fn duel(link: Link, seed: u64) -> (Lab<Arena>, [PlayerId; 2], [Entity; 2]) {
    let level = Level {
        walls: Vec::new(),
        starts: vec![vec2(-5.0, 0.0), vec2(5.0, 0.0)],
        ball: vec2(-19.0, 13.0),
        ..Level::default()
    };
    let mut lab = Lab::new(Arena { level }, link, seed);
    let players = [lab.join(), lab.join()];
    let clear = retick::Viewpoint {
        focus: retick::Focus::Point([0.0; 3]),
        sight: 100.0,
        ..Default::default()
    };
    lab.server_mut().edit(|sim| players.map(|player| sim.set_viewpoint(player, clear.clone())));
    lab.run(240);
    let fighters = players.map(|player| own_fighter(lab.client(player)).unwrap().0);
    (lab, players, fighters)
}

fn shot(weapon: Weapon, from: Vec2, towards: Vec2, number: u32) -> Controls {
    Controls {
        fire: Press::when(true),
        shot: Aim { weapon, from, towards, number },
        ..Controls::default()
    }
}

#[test]
fn a_rifle_hits_on_the_server_exactly_when_it_hits_on_the_screen() {
    for seed in 0..5 {
        let (mut lab, [shooter, _], [_, target]) = duel(Link::rtt_ms(200), seed);
        lab.set_frame_rate(shooter, 144.0);
        lab.server_mut().on_tick(move |sim, _| {
            _ = sim.update(target, |health: &mut Health| health.points = FULL_HEALTH)
        });
        let (mut rng, mut on_screen, mut frame) =
            (fastrand::Rng::with_seed(seed), BTreeMap::new(), 0);
        lab.run_with(3_600, |player, client, _| {
            let phase = client.view().predicted_time().tick.0;
            let strafe = |period| vec2(0.0, if phase / period % 2 == 0 { 1.0 } else { -1.0 });
            if player != shooter {
                return Controls {
                    walk: strafe(25),
                    dash: Press::when(phase % 100 == 0),
                    ..Controls::default()
                };
            }
            frame += 1;
            // Half of the shots just miss, so the edge of the target is tested from both sides.
            let rounded = |vector: Vec2| ((vector.as_dvec2() * 1e3).round() * 1e-3).as_vec2();
            let (from, at) = (
                rounded(own_fighter(client).unwrap().1),
                client.view().get::<Body>(target).unwrap().position,
            );
            let towards = rounded(
                (at + (at - from).normalize().perp() * (rng.f32() - 0.5) * 4.0 * RADIUS - from)
                    .normalize(),
            );
            let ray = Ray { from, direction: towards.normalize(), length: RIFLE_RANGE };
            let fires = frame % 43 == 0;
            on_screen.extend(fires.then(|| {
                (frame, client.game().level.trace(ray, RADIUS, [(target, at)].into_iter()).1)
            }));
            Controls {
                walk: strafe(40),
                fire: Press::when(fires),
                ..shot(Weapon::Rifle, from, towards, frame)
            }
        });
        lab.run(30);
        let shots = lab.take_server_events().into_iter().filter_map(|event| match event {
            ServerEvent::Effect(effect) => effect.get::<Shot>().map(|shot| (shot.id.1, shot.hit)),
            _ => None,
        });
        assert_eq!(shots.collect::<BTreeMap<_, _>>(), on_screen, "seed {seed}");
        assert!((70..140).contains(&on_screen.values().flatten().count()) && on_screen.len() > 195);
    }
}

#[test]
fn each_weapon_does_its_damage_on_the_shooters_screen_first() {
    for (weapon, distance, damage) in [
        (Weapon::Rifle, 10.0, 20..=20),
        (Weapon::Rocket, 10.0, 41..=41),
        (Weapon::Shotgun, 2.0, 60..=60),
    ] {
        let (mut lab, [shooter, _], [_, target]) = duel(Link::rtt_ms(200), 1);
        lab.server_mut()
            .edit(|sim| sim.update(target, |body: &mut Body| body.position.x = distance - 5.0));
        lab.run(30);
        lab.tap(shooter, shot(weapon, vec2(-5.0, 0.0), Vec2::X, 1));
        let shown =
            |lab: &Lab<Arena>| lab.client(shooter).view().get::<Health>(target).unwrap().points;
        while shown(&lab) == FULL_HEALTH {
            lab.run(1);
        }
        assert_eq!(lab.server().world().get::<Health>(target).unwrap().points, FULL_HEALTH);
        lab.settle().unwrap();
        assert!(damage.contains(&(FULL_HEALTH - shown(&lab))), "{weapon:?}: {}", shown(&lab));
        let pushed = lab.server().world().get::<Body>(target).unwrap().position.x > distance - 4.5;
        assert_eq!(pushed, weapon == Weapon::Rocket);
        assert!(!lab.take_events(shooter).iter().any(|event| matches!(event, Event::Cancelled(_))));
    }
}

#[test]
fn a_fighter_takes_the_medkit_kicks_the_ball_and_respawns() {
    let (mut lab, [player, _], [fighter, _]) = duel(Link::rtt_ms(150).jitter_ms(10).loss(0.05), 1);
    let ball = lab.server().world().iter::<Ball>().next().unwrap().0;
    let put = |lab: &mut Lab<Arena>, position, points| {
        lab.server_mut().edit(|sim| {
            sim.update(fighter, |(body, health): &mut (Body, Health)| {
                (body.position, health.points) = (position, points)
            })
        });
        lab.hold(player, Controls { walk: Vec2::X, ..Controls::default() });
        lab.run(40);
    };
    let shown =
        |lab: &Lab<Arena>, entity| lab.client(player).view().get::<Body>(entity).unwrap().position;

    put(&mut lab, vec2(-3.0, -4.0), 10);
    assert_eq!(lab.client(player).view().get::<Health>(fighter).unwrap().points, FULL_HEALTH);
    assert_eq!(lab.client(player).view().iter::<Medkit>().count(), 0);
    put(&mut lab, vec2(-19.5, 13.0), FULL_HEALTH);
    lab.settle().unwrap();
    assert!(shown(&lab, ball).x > -15.0);
    put(&mut lab, Vec2::ZERO, 0);
    lab.hold(player, Controls::default());
    lab.run(120);
    assert_eq!(
        (shown(&lab, fighter).abs(), lab.client(player).view().iter::<Medkit>().count()),
        (vec2(5.0, 0.0), 1)
    );
}

#[test]
fn a_fighter_in_the_fog_is_not_sent() {
    let mut lab = Lab::new(Arena::default(), Link::rtt_ms(50), 1);
    let players = [lab.join(), lab.join()];
    lab.run(60);
    let [own, other] = players.map(|player| own_fighter(lab.client(player)).unwrap().0);
    for (distance, shown) in [(1.2, false), (0.9, true)] {
        lab.server_mut().edit(|sim| {
            for (fighter, side) in [(own, -0.5), (other, 0.5)] {
                let position = vec2(side * distance * arena::game::SIGHT, 13.0);
                sim.update(fighter, |body: &mut Body| body.position = position);
            }
        });
        lab.run(60);
        assert_eq!(lab.client(players[0]).view().contains(other), shown);
    }
}
