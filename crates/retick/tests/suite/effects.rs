use crate::toy::*;
use retick::*;
use retick_lab::Link;

fn banging() -> Toy {
    Toy::on_fire(|sim, press, _| sim.cause(press).emit(Bang(1)))
}

#[test]
fn an_effect_plays_once_however_often_its_tick_is_replayed() {
    let (mut lab, [shooter, other]) = settled(banging(), rough(), 1);
    lab.tap(shooter, fire());
    lab.run_contradicting(shooter, 2);
    assert_eq!(story(&mut lab, shooter), ["guess 1"]);
    assert_eq!(story(&mut lab, other), [""; 0]);
    lab.run_contradicting(shooter, 60);
    assert!(lab.client(shooter).stats().rollbacks > 30);
    assert_eq!(story(&mut lab, shooter), ["confirmed"]);
    assert_eq!(story(&mut lab, other), ["bang 1"]);
    assert!(
        matches!(&lab.take_server_events()[..], [ServerEvent::Effect(it)] if it.get() == Some(&Bang(1)))
    );
}

#[test]
fn an_effect_plays_once_although_its_press_runs_late() {
    let (mut lab, [shooter]) = settled(banging(), Link::rtt_ms(100), 1);
    lab.tap(shooter, fire());
    lab.blackout(true, 40);
    assert_eq!(story(&mut lab, shooter), ["guess 1"]);
    lab.settle().unwrap();
    assert_eq!(story(&mut lab, shooter), ["confirmed"]);
}

#[test]
fn an_effect_that_the_server_does_not_emit_is_cancelled() {
    let game = Toy::on_fire(|sim, press, shooter| {
        if sim.get::<Mark>(shooter).is_none() {
            sim.cause(press).emit(Bang(1));
        }
    });
    let (mut lab, [shooter, other]) = settled(game, rough(), 1);
    let figure = lab.figure(shooter);
    lab.server_mut().edit(|sim| sim.entity(figure).insert(Mark(0)).id());
    lab.tap(shooter, fire());
    lab.settle().unwrap();
    assert_eq!(story(&mut lab, shooter), ["guess 1", "cancelled"]);
    assert_eq!(story(&mut lab, other), [""; 0]);
}

#[test]
fn an_effect_that_a_replay_drops_and_another_brings_back_plays_once() {
    let game = Toy::on_fire(|sim, press, shooter| {
        if sim.get(shooter) != Some(Mark(0)) {
            sim.cause(press).emit(Bang(1));
            sim.cause(press).spawn(body(5.0));
        }
    });
    let (mut lab, [shooter]) = settled(game, Link::rtt_ms(300), 1);
    let figure = lab.figure(shooter);
    lab.server_mut().edit(|sim| sim.entity(figure).insert(Mark(0)).id());
    lab.tap(shooter, fire());
    lab.run(4);
    lab.set(figure, |mark: &mut Mark| mark.0 = 1);
    lab.settle().unwrap();
    assert_eq!(story(&mut lab, shooter), ["appeared Predicted", "guess 1", "confirmed"]);
}

/// The death effect that other libraries make their users guard by hand.
#[test]
fn an_effect_that_first_appears_in_a_replay_is_delivered_once() {
    let game = Toy::with(|sim| {
        sim.each(|entity, mark: &mut Mark| {
            mark.0 -= i32::from(mark.0 > 0);
            if mark.0 == 1 {
                sim.cause(entity).emit(Bang(2));
            }
        });
    });
    let (mut lab, [player]) = settled(game, Link::rtt_ms(200), 1);
    let figure = lab.figure(player);
    lab.server_mut().edit(|sim| sim.entity(figure).insert(Mark(6)).id());
    lab.run_contradicting(player, 60);
    assert_eq!(story(&mut lab, player), ["guess 2", "confirmed"]);
}

#[test]
fn others_get_each_effect_once_in_order_when_their_view_reaches_it() {
    let game = Toy::with(|sim| {
        if (300..900).contains(&sim.tick().0) {
            sim.emit(Bang(sim.tick().0 as i32));
        }
    });
    for (link, on_time) in
        [(Link::rtt_ms(100).jitter_ms(30), true), (rough().loss(0.3).burst_loss(0.01, 400), false)]
    {
        let (mut lab, [_]) = settled(game.clone(), link, 1);
        let (mut heard, mut shown_before) = (Vec::new(), Tick(0));
        lab.run_with(900, |_, client, events| {
            let shown = client.view().time().tick;
            for event in events {
                let Event::Effect(effect) = event else { continue };
                assert!(effect.tick() <= shown && (!on_time || effect.tick() + 1 >= shown_before));
                heard.push(effect.get::<Bang>().unwrap().0);
            }
            shown_before = shown;
            Controls::default()
        });
        assert_eq!(heard, (300..900).collect::<Vec<_>>());
    }
}

#[test]
fn an_anticipated_action_shows_at_once_and_learns_its_verdict() {
    let game = Toy::on_fire(|sim, press, shooter| {
        sim.cause(press).anticipate(Bang(3), || {
            let allowed = sim.get::<Mark>(shooter).is_none();
            sim.entity(shooter).insert(Mark(0));
            allowed
        });
    });
    let (mut lab, [player]) = settled(game, rough(), 1);
    for (was_marked, verdict) in [(false, "confirmed"), (true, "cancelled")] {
        lab.tap(player, fire());
        lab.run(2);
        assert_eq!(story(&mut lab, player), ["guess 3"]);
        assert_eq!(lab.shown::<Mark>(player, lab.figure(player)).is_some(), was_marked);
        lab.settle().unwrap();
        assert_eq!(story(&mut lab, player), [verdict]);
    }
}

#[test]
fn the_events_of_an_update_come_in_order() {
    let (mut lab, [player]) = settled(Toy::new(), Link::rtt_ms(100), 1);
    let (old, hurt) = (lab.spawn(Mark(0)), lab.spawn(health(10)));
    lab.run(30);
    lab.take_events(player);
    lab.server_mut().edit(|sim| {
        sim.despawn(old);
        sim.emit(Bang(1));
        sim.update(hurt, |health: &mut Health| health.points = 9);
        sim.spawn(Mark(1));
    });
    lab.run(30);
    assert_eq!(story(&mut lab, player), ["appeared Sent", "10 to 9", "bang 1", "left Despawned"]);
}

#[test]
#[should_panic = "`Boom` is not in the schema: add `schema.effect::<Boom>()` to `Game::schema`"]
fn an_unlisted_effect_says_what_to_write() {
    #[derive(Effect, Clone, Default)]
    struct Boom;

    Server::new(Toy::new()).edit(|sim| sim.emit(Boom));
}

#[test]
#[should_panic = "a press is a cause only in the tick whose input has it"]
fn a_press_from_outside_its_tick_says_what_to_write() {
    Server::new(Toy::new())
        .edit(|sim| sim.cause(Press::when(true).pressed().unwrap()).emit(Bang(0)));
}

#[test]
fn a_surprise_does_not_confirm_a_guess() {
    // A key even covers a press that runs late, and so leaves no effect at the tick of the guess.
    for (key, blackout) in [(0, 0), (1, 0), (1, 20)] {
        let game = Toy::with(move |sim| {
            sim.each(|trapped, _: &mut Mark| sim.cause(trapped).keyed(key).emit(Bang(2)));
            sim.each(|trapped, _: &mut Mark| _ = sim.entity(trapped).remove::<Mark>());
            each_shot(sim, |_, shooter| sim.cause(shooter).emit(Bang(1)));
        });
        let (mut lab, [player]) = settled(game, Link::rtt_ms(150), 1);
        let figure = lab.figure(player);
        lab.tap(player, fire());
        lab.server_mut().edit(|sim| _ = sim.entity(figure).insert(Mark(0)));
        lab.blackout(true, blackout);
        lab.run(90);
        assert_eq!(story(&mut lab, player), ["guess 1", "bang 2", "confirmed"], "{key} {blackout}");
    }
}

#[test]
fn a_wrong_guess_takes_nothing_from_the_later_effects_of_its_entity() {
    // The server drops the first of three, and the client learns that after the second.
    let game = Toy::with(|sim| {
        sim.each_controlled(|entity, _, _: &mut Body| match sim.tick().0 {
            400 if sim.is_server() => {}
            tick @ (400 | 410 | 430) => sim.cause(entity).emit(Bang(tick as i32)),
            _ => {}
        });
    });
    let (mut lab, [player]) = settled(game, Link::rtt_ms(300), 1);
    lab.run(480);
    let (mut ticks, mut story) = (std::collections::BTreeMap::new(), Vec::new());
    for event in lab.take_events(player) {
        match event {
            Event::Effect(it) => assert_eq!(ticks.insert(it.id(), it.tick().0), None),
            Event::Confirmed(id) => story.push((ticks[&id], true)),
            Event::Cancelled(id) => story.push((ticks[&id], false)),
            _ => {}
        }
    }
    assert_eq!((story, ticks.len()), (vec![(400, false), (410, true), (430, true)], 3));
}

#[test]
fn an_entity_that_lives_for_less_than_a_tick_still_causes_a_predicted_effect() {
    let game = Toy::on_fire(|sim, press, _| {
        let rocket = sim.cause(press).spawn(Mark(0)).id();
        sim.despawn(rocket);
        sim.cause(rocket).emit(Bang(1));
    });
    let (mut lab, [player]) = settled(game, Link::rtt_ms(150), 1);
    lab.tap(player, fire());
    lab.run(90);
    assert_eq!(story(&mut lab, player), ["guess 1", "confirmed"]);
}
