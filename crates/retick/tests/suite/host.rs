//! What the server's host can do: bots, commands and levels.

use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

#[test]
fn a_bot_plays_through_the_same_input() {
    let game = Toy::on_fire(|sim, press, shooter| {
        let x = sim.seen::<Body>(press, shooter).map_or(0.0, |body| body.x);
        sim.cause(press).spawn(Mark(x as i32));
    });
    let (mut lab, [player]) = settled(game, rough(), 1);
    let (bot, mut thoughts) = (lab.server_mut().add_bot(), 0);
    lab.server_mut().on_tick(move |_, bots| {
        thoughts += 1;
        match thoughts {
            1 => bots.drive(bot, walk(1.0)),
            11 => bots.drive(bot, fire()),
            _ => bots.drive(player, walk(5.0)),
        }
    });
    lab.settle().unwrap();
    assert_eq!(
        (shown_x(&lab, player, lab.figure(bot)), shown_x(&lab, player, lab.figure(player))),
        (10.0, 0.0)
    );
    assert!(lab.client(player).view().iter::<Mark>().map(|(_, mark)| mark.0).eq([10]));
    lab.server_mut().disconnect(bot, DisconnectReason::Left);
    lab.settle().unwrap();
    assert_eq!(
        story(&mut lab, player),
        ["appeared Sent", "appeared Sent", "left Despawned", "left Despawned"]
    );
}

#[test]
fn commands_run_at_their_tick_in_order_and_before_the_hook() {
    let (mut lab, [_]) = settled(Toy::new(), rough(), 1);
    let (now, entity) = (lab.server().tick(), lab.spawn(Notes::default()));
    let note = move |sim: &Sim<Toy>, what| {
        _ = sim.update(entity, |notes: &mut Notes| notes.0.push(sim.tick().since(now) * 10 + what))
    };
    for (tick, what) in [(now + 3, 1), (now + 3, 2), (now - 5, 3), (now + 2, 4)] {
        lab.server_mut().schedule(tick, move |sim| note(sim, what));
    }
    lab.server_mut().on_tick(move |sim, _| note(sim, 9));
    lab.run(3);
    assert_eq!(lab.truth::<Notes>(entity).0, [13, 19, 24, 29, 31, 32, 39]);
}

#[test]
fn control_moves_between_entities_and_a_spectator_needs_none() {
    let game = Toy::on_fire(|sim, _, shooter| {
        let player = sim.get::<Owner>(shooter).unwrap().player;
        let idle = sim
            .iter::<Owner>()
            .find(|(id, owner)| !owner.controls && sim.get::<Tally>(*id).is_some());
        sim.entity(idle.unwrap().0).controlled_by(player);
        sim.entity(shooter).owned_by(player);
    });
    let (mut lab, [player, spectator]) = settled(game, Link::rtt_ms(150), 1);
    let (first, unwanted) = (lab.figure(player), lab.figure(spectator));
    let second = lab.server_mut().edit(|sim| {
        sim.despawn(unwanted);
        sim.spawn((body(0.0), Tally::default())).owned_by(player).id()
    });
    lab.run(60);
    let rollbacks = lab.client(player).stats().rollbacks;
    for _ in 0..4 {
        lab.hold(player, walk(1.0));
        lab.run(10);
        lab.tap(player, fire());
        lab.run(1);
    }
    lab.settle().unwrap();
    assert_eq!([first, second].map(|entity| shown_x(&lab, spectator, entity)), [20.0, 20.0]);
    assert_eq!(lab.client(player).stats().rollbacks, rollbacks);
}

/// Every body starts at the height of the level's floor.
#[derive(Clone)]
struct Map(&'static str, u8);

impl Game for Map {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        schema.state::<Body>().state::<Mark>().effect::<Bang>();
    }

    fn level(&self) -> Level {
        Level::new(self.0, &[self.1])
    }

    fn start(&self, sim: &Sim<Self>) {
        sim.entity(Entity::WORLD).insert(Mark(self.1.into()));
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn(body(self.1.into())).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|_, controls, body: &mut Body| {
            body.x += controls.walk * f32::from(self.1);
            controls.fire.pressed().into_iter().for_each(|press| sim.cause(press).emit(Bang(0)));
        });
    }
}

#[test]
fn a_change_of_level_keeps_connections_and_waits_for_each_client() {
    for seed in 0..10 {
        let mut lab = Lab::new(Map("dock", 1), rough().jitter_ms(40), seed);
        let (quick, slow, bot) = (lab.join(), lab.join(), lab.server_mut().add_bot());
        lab.hold(quick, walk(1.0));
        lab.run(60);
        let (old, time) = (lab.figure(quick), lab.client(quick).view().predicted_time());
        lab.take_events(quick);
        lab.take_server_events();
        lab.tap(quick, fire());
        lab.server_mut().change_level(Map("mine", 2));
        lab.run(60);
        let events = lab.take_events(quick);
        assert!(events.iter().any(|event| matches!(event, Event::Cancelled(_))));
        assert!(events.contains(&Event::Left(old, Departure::Despawned)));
        assert_eq!(events.last(), Some(&Event::LoadLevel("mine".into())));
        assert_eq!(
            (lab.client(quick).view().entities().len(), lab.server().loading().count()),
            (0, 2)
        );

        assert!(lab.client_mut(quick).load(Map("dock", 1)).is_err());
        lab.client_mut(quick).load(Map("mine", 2)).unwrap();
        lab.run(120);
        assert_eq!(lab.take_server_events(), [ServerEvent::Loaded(quick)]);
        assert!(lab.server().loading().eq([slow]) && lab.client(slow).is_loading());
        assert!(
            lab.truth::<Body>(lab.figure(quick)).x > 100.0
                && lab.client(quick).view().predicted_time() > time
        );

        lab.client_mut(slow).load(Map("mine", 2)).unwrap();
        lab.settle().unwrap();
        assert_eq!(
            (lab.shown(slow, Entity::WORLD), lab.shown(slow, lab.figure(bot))),
            (Some(Mark(2)), Some(body(2.0)))
        );
    }
}

#[test]
fn restarts_in_quick_succession_need_no_loading() {
    for seed in 0..20 {
        let mut lab = Lab::new(Map("dock", 1), rough().jitter_ms(50).reorder(0.3), seed);
        let (player, mut rng) = (lab.join(), fastrand::Rng::with_seed(seed));
        lab.hold(player, walk(1.0));
        for _ in 0..12 {
            lab.server_mut().change_level(Map("dock", 1));
            lab.run(rng.u64(..40));
        }
        lab.settle().unwrap_or_else(|problem| panic!("seed {seed}: {problem}"));
        assert!(!lab.take_events(player).iter().any(|event| matches!(event, Event::LoadLevel(_))));
    }
}

#[test]
fn a_client_joins_into_another_level_and_is_refused_with_other_data() {
    let mut lab = Lab::new(Map("dock", 1), rough(), 1);
    let [menu, stale, patched] =
        [Map("menu", 0), Map("menu", 0), Map("dock", 9)].map(|game| lab.connect(Client::new(game)));
    lab.run(90);
    assert_eq!(lab.take_events(menu), [Event::Connected(menu), Event::LoadLevel("dock".into())]);
    lab.client_mut(menu).load(Map("dock", 1)).unwrap();
    lab.client_mut(stale).load(Map("dock", 9)).unwrap();
    lab.run(90);
    let mismatch = DisconnectReason::Mismatch("their data for the level `dock` differs".into());
    assert_eq!(
        [stale, patched].map(|player| lab.client(player).disconnect_reason()),
        [Some(&mismatch); 2]
    );
    assert!(lab.client(menu).is_playing() && lab.server().players().eq([menu]));
}

#[test]
fn a_bots_press_stays_in_its_level() {
    let (mut lab, []) = settled(Toy::new(), Link::rtt_ms(50), 1);
    let (bot, mut shot) = (lab.server_mut().add_bot(), Some(fire()));
    lab.server_mut()
        .on_tick(move |_, bots| shot.take().into_iter().for_each(|it| bots.drive(bot, it)));
    lab.run(3);
    assert_eq!(lab.truth::<Tally>(lab.figure(bot)).shots, 1);
    lab.server_mut().change_level(Toy::new());
    lab.run(5);
    assert_eq!(lab.truth::<Tally>(lab.figure(bot)).shots, 0);
}

#[test]
fn a_player_who_leaves_takes_no_passenger_along() {
    let (mut lab, [driver, passenger]) = settled(Toy::new(), Link::rtt_ms(50), 1);
    let (car, rider) = (lab.figure(driver), lab.figure(passenger));
    lab.server_mut().edit(|sim| _ = sim.entity(rider).child_of(car));
    lab.kill(driver);
    lab.settle().unwrap();
    assert!(!lab.server().world().contains(car) && lab.server().world().contains(rider));
}

#[test]
fn a_client_only_id_is_not_used_again_in_the_next_level() {
    let (mut lab, [player]) = settled(Toy::new(), rough(), 1);
    let first = lab.client_mut(player).edit(|sim| sim.spawn(body(0.0)).id()).unwrap();
    lab.server_mut().change_level(Toy::new());
    lab.run(120);
    assert_ne!(lab.client_mut(player).edit(|sim| sim.spawn(body(0.0)).id()).unwrap(), first);
}
