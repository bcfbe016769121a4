use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};
use std::collections::BTreeSet;

fn rockets() -> Toy {
    Toy::on_fire(|sim, press, _| _ = sim.cause(press).spawn((Body { x: 0.0, drift: 1.0 }, Mark(0))))
}

fn shown_marks(lab: &Lab<Toy>, player: PlayerId) -> BTreeSet<Entity> {
    lab.client(player).view().iter::<Mark>().map(|(entity, _)| entity).collect()
}

fn true_marks(lab: &Lab<Toy>) -> BTreeSet<Entity> {
    lab.server().world().iter::<Mark>().map(|(entity, _)| entity).collect()
}

#[test]
fn pellets_and_what_they_spawn_keep_their_ids_and_cost_no_rollback() {
    let game = Toy::with(|sim| {
        sim.each(|pellet, mark: &mut Mark| {
            mark.0 += i32::from((1..4).contains(&mark.0));
            if mark.0 == 3 {
                sim.cause(pellet).spawn(Mark(0));
            }
        });
        each_shot(sim, |press, _| {
            let mut random = sim.cause(press).random();
            (0..12)
                .for_each(|_| _ = sim.cause(press).spawn((body(random.within(0.0..9.0)), Mark(1))));
        });
    });
    let (mut lab, [shooter, other]) = settled(game, Link::rtt_ms(200).jitter_ms(5), 1);
    lab.tap(shooter, fire());
    lab.run(5);
    let predicted = shown_marks(&lab, shooter);
    assert_eq!((predicted.len(), true_marks(&lab).len()), (24, 0));
    lab.settle().unwrap();
    assert_eq!(true_marks(&lab), predicted);
    assert_eq!(story(&mut lab, shooter), ["appeared Predicted"; 24]);
    assert_eq!(story(&mut lab, other), ["appeared Sent"; 24]);
    assert_eq!(lab.client(shooter).stats().rollbacks, 0);
}

#[test]
fn a_spawn_whose_press_runs_late_is_still_one_entity() {
    let (mut lab, [shooter]) = settled(rockets(), Link::rtt_ms(100), 1);
    lab.tap(shooter, fire());
    lab.blackout(true, 30);
    let predicted = shown_marks(&lab, shooter);
    lab.run(60);
    assert_eq!((true_marks(&lab), shown_marks(&lab, shooter)), (predicted.clone(), predicted));
    assert_eq!(story(&mut lab, shooter), ["appeared Predicted"]);
}

#[test]
fn an_unrelated_correction_leaves_one_rocket_on_its_path() {
    let (mut lab, [shooter]) = settled(rockets(), Link::rtt_ms(200), 1);
    lab.run_contradicting(shooter, 20);
    lab.tap(shooter, fire());
    lab.run_contradicting(shooter, 3);
    let rocket = shown_marks(&lab, shooter).pop_first().unwrap();
    for _ in 0..40 {
        let before = shown_x(&lab, shooter, rocket);
        lab.run_contradicting(shooter, 1);
        assert!((shown_x(&lab, shooter, rocket) - before - 1.0).abs() < 0.05);
    }
    assert_eq!(story(&mut lab, shooter), ["appeared Predicted"]);
}

#[test]
fn a_spawn_that_the_server_sends_before_the_client_predicts_it_is_one_entity() {
    let game = Toy::with(|sim| {
        if sim.tick() == Tick(400) {
            sim.each(|figure, _: &mut Tally| _ = sim.cause(figure).spawn(Mark(0)));
        }
    });
    for stall in [600, 3_000] {
        let (mut lab, [player]) = settled(game.clone(), Link::rtt_ms(50), 1);
        lab.run(385 - lab.server().tick().0);
        lab.stall_client(player, ms(stall));
        lab.run(200);
        lab.settle().unwrap();
        assert_eq!(story(&mut lab, player), ["appeared Sent"]);
    }
}

#[test]
fn a_refuted_spawn_leaves_once_and_says_so() {
    let game = Toy::on_fire(|sim, press, shooter| {
        if sim.get::<Health>(shooter).is_none() {
            sim.cause(press).spawn(Mark(0));
        }
    });
    for seed in 0..10 {
        let (mut lab, [shooter, other]) = settled(game.clone(), rough(), seed);
        let figure = lab.figure(shooter);
        lab.server_mut().edit(|sim| sim.entity(figure).insert(health(0)).id());
        lab.tap(shooter, fire());
        lab.settle().unwrap();
        assert_eq!(story(&mut lab, shooter), ["appeared Predicted", "left Refuted"]);
        assert_eq!(story(&mut lab, other), [""; 0]);
    }
}

#[test]
fn a_spawn_that_the_server_takes_over_is_one_entity() {
    let game = Toy::on_fire(|sim, press, _| _ = sim.cause(press).spawn(Mark(0)).disown());
    for seed in 0..10 {
        let (mut lab, [shooter]) = settled(game.clone(), rough(), seed);
        lab.tap(shooter, fire());
        lab.settle().unwrap();
        assert_eq!(story(&mut lab, shooter), ["appeared Predicted"]);
        assert!(!lab.client(shooter).view().is_predicted(true_marks(&lab).pop_first().unwrap()));
    }
}

/// The second ball is unconfirmed while the first is corrected, and starts behind where the first
/// was at the corrected tick.
#[test]
fn a_ball_does_not_exist_before_its_birth_in_a_replay() {
    let (collisions, seen) = log();
    let game = Toy::with(move |sim| {
        each_shot(sim, |press, _| {
            _ = sim.cause(press).spawn((Body { x: 0.0, drift: 1.0 }, Mark(0)))
        });
        let balls: Vec<_> =
            sim.iter::<Mark>().map(|(ball, _)| sim.get::<Body>(ball).unwrap().x).collect();
        if let [a, b] = balls[..] {
            collisions.borrow_mut().push((sim.phase(), (a - b).abs() < 10.0));
        }
    });
    let (mut lab, [thrower]) = settled(game, Link::rtt_ms(200), 1);
    lab.tap(thrower, fire());
    lab.run(12);
    let first = true_marks(&lab).pop_first().unwrap();
    lab.tap(thrower, fire());
    for _ in 0..30 {
        lab.set(first, |body: &mut Body| body.x += 0.01);
        lab.run(1);
    }
    let seen = seen.take();
    assert!(seen.contains(&(Phase::Rollback, false)) && seen.iter().all(|(_, collided)| !collided));
    assert_eq!(story(&mut lab, thrower), ["appeared Predicted"; 2]);
}

fn pickups() -> Toy {
    Toy::with(|sim| {
        sim.each(|_, (_, notes): &mut (Mark, Notes)| notes.0.resize(1, sim.tick().0));
        each_shot(sim, |_, taker| {
            for (pickup, _) in sim.iter::<Mark>().filter(|(_, mark)| mark.0 == 0) {
                sim.despawn(pickup);
                sim.update(taker, |body: &mut Body| body.x += 1.0);
            }
        });
    })
}

#[test]
fn two_players_race_for_a_pickup_and_one_gets_it() {
    for predictors in [Predictors::Owner, Predictors::Everyone] {
        let (mut lab, players @ [winner, loser]) =
            settled(pickups(), Link::rtt_ms(200).jitter_ms(5), 1);
        lab.server_mut().edit(|sim| sim.spawn(Mark(0)).predicted_by(predictors).id());
        lab.run(60);
        for player in players {
            lab.take_events(player);
            lab.tap(player, fire());
            lab.run(3);
            assert_eq!(story(&mut lab, player), ["left Despawned"]);
            assert_eq!(shown_x(&lab, player, lab.figure(player)), 1.0);
        }
        lab.settle().unwrap();
        assert_eq!(
            [winner, loser].map(|player| shown_x(&lab, player, lab.figure(player))),
            [1.0, 0.0]
        );
        assert_eq!(
            players.map(|player| story(&mut lab, player).len()),
            [0, 0],
            "it does not flicker back"
        );
    }
}

#[test]
fn a_wrong_despawn_comes_back_with_its_id_and_local_state() {
    for predictors in [Predictors::Owner, Predictors::Everyone] {
        let (mut lab, [player]) = settled(pickups(), rough(), 1);
        let pickup = lab
            .server_mut()
            .edit(|sim| sim.spawn((Mark(0), Notes::default())).predicted_by(predictors).id());
        lab.run(60);
        let decorate = move |sim: &Sim<Toy>| {
            sim.spawn(Glow(2)).child_of(sim.entity(pickup).insert(Glow(1)).id()).id()
        };
        let halo = lab.client_mut(player).edit(decorate).unwrap();
        lab.run(30);
        let notes = lab.shown::<Notes>(player, pickup);
        assert_eq!(notes.is_some(), predictors == Predictors::Everyone);
        lab.take_events(player);

        // The client is told nothing, so only the verdict on the despawn itself can bring it back.
        let hidden = lab.figure(player);
        lab.server_mut().edit(|sim| sim.entity(hidden).owned_by(player).id());
        lab.tap(player, fire());
        lab.run(2);
        assert_eq!(story(&mut lab, player), ["left Despawned"; 2]);
        lab.settle().unwrap();
        assert_eq!(story(&mut lab, player), ["appeared Returned"; 2], "{predictors:?}");
        assert_eq!(
            (lab.shown(player, pickup), lab.shown(player, halo)),
            (Some(Glow(1)), Some(Glow(2)))
        );
        assert_eq!(lab.shown(player, pickup), notes);
    }
}

#[test]
fn random_numbers_agree_in_every_replay_whatever_else_a_client_knows() {
    let (draws, seen) = log();
    let game = Toy::with(move |sim| {
        sim.each(|entity, _: &mut Body| {
            let (first, second) =
                (sim.cause(entity).random().bits(), sim.cause(entity).random().bits());
            draws.borrow_mut().push((entity, sim.tick(), first, second));
        });
    });
    let (mut lab, [player, _]) = settled(game, rough(), 1);
    lab.spawn(body(0.0));
    lab.run_contradicting(player, 60);
    let all = seen.borrow().len();
    let distinct: BTreeSet<_> = seen.take().into_iter().collect();
    let occasions: BTreeSet<_> = distinct.iter().map(|draw| (draw.0, draw.1)).collect();
    let numbers: BTreeSet<_> = distinct.iter().flat_map(|draw| [draw.2, draw.3]).collect();
    assert!(all > 2 * distinct.len());
    assert_eq!((occasions.len(), numbers.len()), (distinct.len(), 2 * distinct.len()));
}

#[test]
fn secret_numbers_exist_only_on_the_server_and_differ_between_matches() {
    let game = Toy::with(|sim| assert_eq!(sim.secret_random().is_some(), sim.is_server()));
    let draw = |seed| {
        let mut server =
            Server::with_config(game.clone(), ServerConfig { seed, ..ServerConfig::default() })
                .unwrap();
        server.edit(|sim| [(); 2].map(|()| sim.secret_random().unwrap().bits()))
    };
    assert_eq!(draw(Some(1)), draw(Some(1)));
    assert!(draw(None) != draw(None) && draw(Some(1))[0] != draw(Some(1))[1]);

    let (mut lab, [_]) = settled(game, rough(), 1);
    let mut random = lab.server_mut().edit(|sim| sim.secret_random().unwrap());
    let mut counts = [0; 4];
    (0..4_000).for_each(|_| counts[random.below(4)] += 1);
    assert!(counts.iter().all(|count| (900..1_100).contains(count)));
    assert!((900..1_100).contains(&(0..4_000).filter(|_| random.chance(0.25)).count()));
    assert!((0..1_000).all(|_| (-2.0..3.0).contains(&random.within(-2.0..3.0))));
}

#[test]
fn what_a_client_hangs_on_its_predicted_spawn_survives_a_late_press() {
    let game = Toy::on_fire(|sim, press, _| _ = sim.cause(press).spawn(Mark(1)));
    for wait in 1..=3 {
        let (mut lab, [player]) = settled(game.clone(), Link::rtt_ms(150), 1);
        lab.tap(player, fire());
        lab.blackout(true, wait);
        let Some(shot) = lab.client(player).view().iter::<Mark>().map(|it| it.0).next() else {
            assert_eq!(wait, 1);
            continue;
        };
        let dress = move |sim: &Sim<Toy>| {
            sim.spawn(Glow(8)).child_of(sim.entity(shot).insert(Glow(7)).id()).id()
        };
        let trail = lab.client_mut(player).edit(dress).unwrap();
        lab.blackout(true, 8);
        lab.run(60);
        assert_eq!(story(&mut lab, player), ["appeared Predicted"; 2]);
        assert_eq!(lab.shown(player, shot), Some(Glow(7)));
        assert_eq!(lab.client(player).view().parent(trail), Some(shot));
    }
}

#[test]
fn what_a_client_hangs_on_a_short_lived_entity_lasts_just_as_long() {
    for life in [2, 3, 5, 20] {
        let (mut lab, [player]) = settled(Toy::new(), Link::rtt_ms(150).jitter_ms(40), 1);
        let (spark, end) = (lab.spawn(Mark(1)), lab.server().tick() + 1 + life);
        lab.server_mut().schedule(end, move |sim| sim.despawn(spark));
        assert!((0..60).any(|_| {
            lab.run(1);
            lab.client(player).view().contains(spark)
        }));
        let dress = move |sim: &Sim<Toy>| {
            sim.spawn(Glow(8)).child_of(sim.entity(spark).insert(Glow(7)).id()).id()
        };
        let trail = lab.client_mut(player).edit(dress).unwrap();
        for _ in 0..60 {
            lab.run(1);
            let view = lab.client(player).view();
            assert_eq!(view.get::<Glow>(spark).is_some(), view.contains(spark), "{life}");
        }
        assert!(!lab.client(player).view().contains(trail));
    }
}

#[test]
fn an_entity_that_a_client_has_killed_unseen_never_shows_the_guessed_value() {
    let game = Toy::with(|sim| {
        for (foe, _) in sim.iter::<Health>().filter(|_| sim.tick().0 % 12 == 0) {
            sim.update(foe, |health: &mut Health| health.points = 0);
            sim.despawn(foe);
        }
    });
    let (mut lab, [player]) = settled(game, Link::rtt_ms(40).jitter_ms(30), 1);
    for _ in 0..300 {
        lab.spawn(health(4));
        lab.run(1);
        assert!(lab.client(player).view().iter::<Health>().all(|(_, it)| it.points == 4));
    }
}

#[test]
fn what_has_ended_during_a_stall_stays_gone_while_the_prediction_catches_up() {
    for late in 325..330 {
        let config = ServerConfig { partial_snapshots: Some(1), ..ServerConfig::default() };
        let mut lab = Lab::with_config(Toy::new(), config, Link::rtt_ms(40), 1);
        let player = lab.join();
        // Those that drift keep every snapshot from being whole.
        let [first, second, ..] = [0.0, 0.0, 1.0, 2.0].map(|drift| {
            lab.server_mut().edit(|sim| sim.spawn(Body { x: 0.0, drift }).owned_by(player).id())
        });
        lab.run(120);
        lab.take_events(player);
        // One of the stall's last snapshots comes well after it, and rolls back to a stale world.
        let (mut count, mut held) = (0, Vec::new());
        lab.intercept(move |packet| {
            count += u32::from(!packet.to_server);
            if !packet.to_server && (count == late || count == late + 12) {
                std::mem::swap(&mut held, &mut packet.bytes);
            }
            !packet.bytes.is_empty()
        });
        lab.stall_client(player, ms(5_500));
        for entity in [first, second] {
            lab.server_mut().edit(|sim| sim.despawn(entity));
            lab.run(200);
        }
        assert_eq!(story(&mut lab, player), ["left Despawned"; 2], "{late}");
    }
}
