use crate::fields::Still;
use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

/// A shot takes ten points and one of armour from everything that has health and no shield.
fn damage() -> Toy {
    Toy::on_fire(|sim, _, shooter| {
        let shielded = sim.is_server() && sim.get::<Mark>(shooter).is_some();
        for (target, _) in sim.iter::<Health>().filter(|_| !shielded) {
            sim.update(target, |health: &mut Health| {
                health.points -= 10;
                health.armour -= 1;
            });
        }
    })
}

fn with_enemy(link: Link, seed: u64) -> (Lab<Toy>, PlayerId, Entity) {
    let (mut lab, [player]) = settled(damage(), link, seed);
    let enemy = lab.spawn((health(100), Body { x: 0.0, drift: 1.0 }));
    lab.run(60);
    lab.take_events(player);
    (lab, player, enemy)
}

#[test]
fn damage_to_an_enemy_shows_at_once_and_never_bounces() {
    for seed in 0..20 {
        let (mut lab, player, enemy) = with_enemy(rough().jitter_ms(30), seed);
        for points in [90, 80, 70] {
            lab.tap(player, fire());
            lab.run_contradicting(player, 2);
            assert_eq!(
                lab.shown(player, enemy),
                Some(health(points)),
                "the write to the plain field is dropped"
            );
        }
        lab.run_contradicting(player, 60);
        assert_eq!(story(&mut lab, player), ["100 to 90", "90 to 80", "80 to 70"], "seed {seed}");
        assert_eq!(lab.shown(player, enemy), Some(Health { armour: -3, ..health(70) }));
    }
}

#[test]
fn right_damage_costs_no_rollback_and_late_damage_no_bounce() {
    let (mut lab, player, _) = with_enemy(Link::rtt_ms(100), 1);
    lab.tap(player, fire());
    lab.run(60);
    assert_eq!(lab.client(player).stats().rollbacks, 0);
    lab.tap(player, fire());
    lab.blackout(true, 30);
    lab.run(60);
    assert_eq!(story(&mut lab, player), ["100 to 90", "90 to 80"]);
}

#[test]
fn wrong_damage_is_taken_back_and_other_damage_is_added() {
    let (mut lab, player, enemy) = with_enemy(Link::rtt_ms(200), 1);
    lab.tap(player, fire());
    lab.set(enemy, |health: &mut Health| health.points -= 5);
    lab.run(60);
    assert_eq!(story(&mut lab, player), ["100 to 90", "90 to 85"]);
    let figure = lab.figure(player);
    lab.server_mut().edit(|sim| sim.entity(figure).insert(Mark(0)).id());
    lab.tap(player, fire());
    lab.run(60);
    assert_eq!(story(&mut lab, player), ["85 to 75", "75 to 85"]);
}

#[test]
fn a_right_prediction_notifies_once_and_a_rollback_to_the_same_value_not_at_all() {
    let (mut lab, [player, other]) = settled(damage(), rough(), 1);
    let figure = lab.figure(player);
    lab.server_mut().edit(|sim| sim.entity(figure).insert(health(100)).id());
    lab.run(60);
    lab.tap(player, fire());
    lab.run_contradicting(player, 2);
    assert_eq!(story(&mut lab, player), ["100 to 90"]);
    lab.set(figure, |health: &mut Health| health.armour = 50);
    lab.run_contradicting(player, 60);
    assert_eq!(story(&mut lab, player), [""; 0]);
    assert_eq!(story(&mut lab, other), ["100 to 90"]);
}

#[test]
fn a_field_that_never_rolls_back_keeps_its_write_until_the_server_has_passed_it() {
    let (replayed, seen) = log();
    let game = Toy::with(move |sim| {
        let step = if sim.is_server() { 100 } else { 1 };
        each_shot(sim, |_, shooter| {
            _ = sim.update(shooter, |health: &mut Health| health.flinches += step)
        });
        if sim.phase() == Phase::Rollback {
            sim.each(|_, health: &mut Health| replayed.borrow_mut().push(health.flinches));
        }
    });
    let (mut lab, [player]) = settled(game, Link::rtt_ms(200), 1);
    let figure = lab.figure(player);
    lab.server_mut().edit(|sim| sim.entity(figure).insert(health(1)).id());
    lab.run(60);
    let flinches = |lab: &Lab<Toy>| lab.shown::<Health>(player, figure).unwrap().flinches;

    let rollbacks = lab.client(player).stats().rollbacks;
    lab.tap(player, fire());
    lab.run(8);
    assert_eq!(flinches(&lab), 1, "older values from the server do not undo the write");
    lab.run(20);
    assert_eq!((flinches(&lab), lab.client(player).stats().rollbacks), (100, rollbacks));

    lab.run_contradicting(player, 20);
    lab.tap(player, fire());
    lab.run_contradicting(player, 2);
    seen.take();
    lab.run_contradicting(player, 8);
    assert_eq!(flinches(&lab), 101, "no replay writes it again");
    assert!(seen.take().into_iter().min() == Some(101), "no rollback restores it");
    lab.settle().unwrap();
    assert_eq!(flinches(&lab), 200);
}

#[test]
fn a_group_is_switched_for_each_player() {
    #[derive(State, Clone, Default, PartialEq, Debug)]
    struct Hand(u8, #[net(to = group(0))] u8, #[net(to = group(5))] String);

    let mut lab = Lab::new(Still::<Hand>::default(), rough(), 1);
    let (owner, a, b) = (lab.join(), lab.join(), lab.join());
    let entity =
        lab.server_mut().edit(|sim| sim.spawn(Hand(1, 2, "ace".into())).owned_by(owner).id());
    let (none, all) = (Hand(1, 0, String::new()), Hand(1, 2, "ace".into()));
    let steps = [
        (0, a, true, [Hand(1, 2, String::new()), none.clone()]),
        (5, b, true, [Hand(1, 2, String::new()), Hand(1, 0, "ace".into())]),
        (5, a, true, [all.clone(), Hand(1, 0, "ace".into())]),
        (5, b, false, [all.clone(), none.clone()]),
        (0, b, true, [all.clone(), Hand(1, 2, String::new())]),
    ];
    for (group, player, member, expected) in steps {
        lab.server_mut().edit(|sim| sim.entity(entity).set_group(group, player, member).id());
        lab.settle().unwrap();
        assert_eq!([a, b].map(|player| lab.shown::<Hand>(player, entity).unwrap()), expected);
        assert_eq!(lab.shown(owner, entity), Some(all.clone()));
    }
    let late = lab.join();
    lab.settle().unwrap();
    assert_eq!(lab.shown(late, entity), Some(none));
    assert_eq!(lab.take_events(a).len(), 2, "it is one entity throughout");
}

#[test]
fn the_camera_can_turn_at_frame_rate() {
    for max_rollback_ticks in [64, 2] {
        let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100), 1);
        let player =
            join_with(&mut lab, ClientConfig { max_rollback_ticks, ..ClientConfig::default() });
        let (figure, mut turned) = (lab.figure(player), 0.0);
        lab.set_frame_rate(player, 250.0);
        lab.run(120);
        lab.run_with(60, |_, client, _| {
            assert_eq!(
                client.view().get::<Tally>(figure).unwrap().look + client.live_input().look,
                turned
            );
            turned += 0.0625;
            Controls { look: 0.0625, ..Controls::default() }
        });
    }
}

#[test]
fn a_never_rollback_field_does_not_bounce_when_its_press_is_late() {
    let game =
        Toy::on_fire(|sim, _, shooter| _ = sim.update(shooter, |it: &mut Health| it.flinches += 1));
    let (mut lab, [player]) = settled(game, Link::rtt_ms(150), 1);
    let figure = lab.figure(player);
    lab.server_mut().edit(|sim| _ = sim.entity(figure).insert(health(1)));
    lab.run(60);
    lab.tap(player, fire());
    lab.blackout(true, 2);
    for tick in 0..80 {
        if tick < 15 {
            lab.blackout(true, 1)
        } else {
            lab.run(1)
        }
        assert_eq!(lab.shown::<Health>(player, figure).unwrap().flinches, 1, "{tick}");
    }
}
