//! Predicting what a player does not own.

use crate::toy::*;
use retick::*;
use retick_lab::Link;

/// One predicted entity carries another by writing its state.
#[test]
fn a_ball_that_everyone_predicts_follows_its_carrier_at_once() {
    let game = Toy::with(|sim| {
        sim.each_controlled(|_, controls, _: &mut Tally| {
            for (ball, _) in sim.iter::<Mark>() {
                assert!(sim.simulates(ball));
                sim.update(ball, |body: &mut Body| body.x += controls.walk);
            }
        });
    });
    let (mut lab, [carrier, other]) = settled(game, Link::rtt_ms(150).jitter_ms(5), 1);
    let ball = lab
        .server_mut()
        .edit(|sim| sim.spawn((body(0.0), Mark(0))).predicted_by(Predictors::Everyone).id());
    lab.run(60);
    let rollbacks = lab.client(carrier).stats().rollbacks;
    lab.hold(carrier, walk(1.0));
    for _ in 0..60 {
        lab.run(1);
        assert_eq!(shown_x(&lab, carrier, ball), shown_x(&lab, carrier, lab.figure(carrier)));
    }
    lab.settle().unwrap();
    assert_eq!(lab.client(carrier).stats().rollbacks, rollbacks);
    assert!(
        lab.client(other).view().is_predicted(ball) && lab.client(other).stats().rollbacks > 30
    );
}

#[test]
fn another_player_is_predicted_with_forwarded_input() {
    let (mut lab, [walker, watcher]) = settled(Toy::new(), Link::rtt_ms(200).jitter_ms(5), 1);
    let figure = lab.figure(walker);
    lab.server_mut().edit(|sim| sim.entity(figure).predicted_by(Predictors::Everyone).id());
    lab.hold(walker, walk(1.0));
    lab.run(60);
    let rollbacks = [walker, watcher].map(|player| lab.client(player).stats().rollbacks);
    lab.run(300);
    assert_eq!([walker, watcher].map(|player| lab.client(player).stats().rollbacks), rollbacks);
    assert!(shown_x(&lab, watcher, figure) > lab.truth::<Body>(figure).x + 4.0);
    lab.settle().unwrap();
    assert_eq!(
        lab.client(watcher).stats().rollbacks,
        rollbacks[1] + 1,
        "it could not know that the walker would stop"
    );
}

#[test]
fn a_client_switches_an_entity_both_ways_with_a_blend() {
    for (predictors, wishes) in
        [(Predictors::OnRequest, [true, false, true]), (Predictors::Everyone, [false, true, false])]
    {
        let (mut lab, [player, other]) = settled(Toy::new(), rough(), 1);
        let ball = lab
            .server_mut()
            .edit(|sim| sim.spawn(Body { x: 0.0, drift: 1.0 }).predicted_by(predictors).id());
        lab.run(60);
        lab.take_events(player);
        for wish in wishes {
            lab.client_mut(player).predict(ball, wish);
            for _ in 0..90 {
                let before = shown_x(&lab, player, ball);
                lab.run(1);
                assert!(
                    (shown_x(&lab, player, ball) - before).abs() < 4.0,
                    "{predictors:?}, {wish}"
                );
            }
            assert_eq!(lab.client(player).view().is_predicted(ball), wish);
            assert_eq!(shown_x(&lab, player, ball) > lab.truth::<Body>(ball).x, wish);
            assert_eq!(
                lab.client(other).view().is_predicted(ball),
                predictors == Predictors::Everyone
            );
        }
        assert_eq!(lab.take_events(player), []);
    }
}

#[test]
fn a_client_needs_the_servers_leave_to_predict() {
    let (mut lab, [player, other]) = settled(Toy::new(), rough(), 1);
    let (own, theirs) = (lab.figure(player), lab.figure(other));
    lab.server_mut().edit(|sim| sim.entity(own).predicted_by(Predictors::Nobody).id());
    [own, theirs, Entity::from_bits(999)]
        .into_iter()
        .for_each(|entity| lab.client_mut(player).predict(entity, true));
    lab.hold(player, walk(1.0));
    lab.run(60);
    lab.settle().unwrap();
    assert!(
        !lab.client(player).view().is_predicted(own)
            && !lab.client(player).view().is_predicted(theirs)
    );
    assert!(shown_x(&lab, player, own) > 50.0, "it is still steered");
}
