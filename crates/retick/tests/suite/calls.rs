//! RPCs, their replies and their limits.

use crate::camp::*;
use crate::toy::*;
use retick::limits::*;
use retick::*;
use retick_lab::{Lab, Link};

fn replies<R: Request>(
    lab: &mut Lab<Camp>,
    player: PlayerId,
) -> Vec<Result<R::Reply, MessageError>> {
    lab.run(90);
    let reply =
        |event| if let Event::Reply(it) = event { Some(it.get::<R>()?.cloned()) } else { None };
    lab.take_events(player).into_iter().filter_map(reply).collect()
}

fn server_replies(lab: &mut Lab<Camp>) -> Vec<(PlayerId, Result<u32, MessageError>)> {
    lab.run(90);
    let reply = |event| match event {
        ServerEvent::Reply(from, it) => Some((from, it.get::<Ask>()?.copied())),
        _ => None,
    };
    lab.take_server_events().into_iter().filter_map(reply).collect()
}

#[test]
fn calls_arrive_once_and_in_order_both_ways() {
    let (mut lab, [player]) = camp();
    let sent: Vec<_> = (0..200).map(Poke).collect();
    for poke in &sent {
        lab.client_mut(player).send((), poke.clone()).unwrap();
        lab.server_mut().send(To::All, (), poke.clone()).unwrap();
        lab.run(1);
    }
    assert_eq!(heard::<Poke>(&mut lab, player), sent);
    assert!(calls(&mut lab).iter().map(|it| it.1.get::<Poke>().unwrap()).eq(&sent));
}

#[test]
fn a_call_made_before_the_welcome_waits_for_it() {
    let (mut lab, mut client) = (Lab::new(Camp, rough(), 1), Client::new(Camp));
    client.send((), Say("first".into())).unwrap();
    let player = lab.connect(client);
    let calls = calls(&mut lab);
    assert_eq!((calls[0].0, calls[0].1.get()), (player, Some(&Say("first".into()))));
}

#[test]
fn each_audience_gets_its_own() {
    let (mut lab, players @ [a, b, c]) = camp();
    let (root, identity) = turret(&mut lab, a);
    [b, c].into_iter().for_each(|it| lab.server_mut().set_team(it, Some(7)));
    for target in [Target::Identity(identity), Target::Entity(root)] {
        for (to, n) in
            [To::All, To::AllBut(b), To::Owner, To::Team(7), To::Player(c)].into_iter().zip(0..)
        {
            lab.server_mut().send(to, target, Poke(n)).unwrap();
        }
        let got =
            players.map(|it| heard::<Poke>(&mut lab, it).iter().map(|it| it.0).collect::<Vec<_>>());
        assert_eq!(got, [vec![0, 1, 2], vec![0, 3], vec![0, 1, 3, 4]]);
    }
    let mut error = |to, target: Target| lab.server_mut().send(to, target, Poke(0)).unwrap_err();
    assert_eq!(error(To::Player(PlayerId(9)), Target::None), MessageError::Disconnected);
    assert_eq!(error(To::All, Identity(99).into()), MessageError::Gone);
    assert_eq!(error(To::All, Entity::from_bits(99).into()), MessageError::Gone);
}

#[test]
fn only_the_owner_may_call_unless_the_rpc_is_from_anyone() {
    let (mut lab, [owner, other]) = camp();
    let (root, identity) = turret(&mut lab, owner);
    for target in [Target::Identity(identity), Target::Entity(root)] {
        assert_eq!(lab.client_mut(other).send(target, Poke(0)), Err(MessageError::NotOwner));
        lab.client_mut(other).send(target, Ask(0)).unwrap();
        assert_eq!(calls(&mut lab)[0].0, other);

        // The server has the last word, since a client's knowledge is old.
        lab.client_mut(owner).send(target, Poke(1)).unwrap();
        lab.client_mut(owner).send(target, Sell).unwrap();
        lab.server_mut().edit(|sim| _ = sim.entity(root).owned_by(other));
        assert_eq!(calls(&mut lab), []);
        assert_eq!(replies::<Sell>(&mut lab, owner), [Err(MessageError::NotOwner)]);
        lab.server_mut().edit(|sim| _ = sim.entity(root).owned_by(owner));
        lab.run(90);
    }
    assert_eq!(lab.server().stats(owner).unwrap().refused_calls, 4);
}

#[test]
fn replies_can_come_later_and_in_any_order() {
    let (mut lab, [player]) = camp();
    let ids = [1, 2].map(|n| lab.client_mut(player).send((), Ask(n)).unwrap());
    for (_, call) in calls(&mut lab).iter().rev() {
        let (Ask(n), responder) = call.request().unwrap();
        lab.server_mut().reply(responder, n * 10).unwrap();
    }
    lab.run(90);
    let reply = |event| match event {
        Event::Reply(it) => Some((it.id(), *it.get::<Ask>()?.unwrap())),
        _ => None,
    };
    let replies: Vec<_> = lab.take_events(player).into_iter().filter_map(reply).collect();
    assert_eq!(replies, [(ids[1], 20), (ids[0], 10)]);
}

#[test]
fn a_request_to_all_ends_once_for_each_by_reply_departure_or_timeout() {
    let (mut lab, [helpful, dying, mute]) = camp();
    lab.server_mut().send(To::All, (), Ask(4)).unwrap();
    lab.run(60);
    let Some(Event::Call(call)) = lab.take_events(helpful).pop() else { panic!("no call") };
    for _ in 0..2 {
        lab.client_mut(helpful).reply(call.request::<Ask>().unwrap().1, 5).unwrap();
    }
    assert_eq!(server_replies(&mut lab), [(helpful, Ok(5))]);
    lab.kill(dying);
    assert_eq!(server_replies(&mut lab), [(dying, Err(MessageError::Disconnected))]);
    lab.run(60 * REPLY_TIMEOUT.as_secs());
    assert_eq!(server_replies(&mut lab), [(mute, Err(MessageError::TimedOut))]);
}

#[test]
fn a_pending_reply_ends_when_its_identity_or_its_server_goes() {
    let (mut lab, [player]) = camp();
    let (root, identity) = turret(&mut lab, player);
    lab.client_mut(player).send(identity, Ask(0)).unwrap();
    lab.client_mut(player).send((), Ask(1)).unwrap();
    lab.server_mut().send(To::Owner, identity, Ask(2)).unwrap();
    assert_eq!(calls(&mut lab).len(), 2);
    lab.server_mut().edit(|sim| sim.despawn(root));
    assert_eq!(server_replies(&mut lab), [(player, Err(MessageError::Gone))]);
    assert_eq!(replies::<Ask>(&mut lab, player), [Err(MessageError::Gone)]);
    lab.server_mut().disconnect(player, DisconnectReason::Kicked("bye".into()));
    assert_eq!(replies::<Ask>(&mut lab, player), [Err(MessageError::Disconnected)]);
    assert_eq!(lab.client_mut(player).send((), Ask(3)), Err(MessageError::Disconnected));
}

#[test]
fn last_words_arrive_before_the_goodbye() {
    let (mut lab, [kicked, leaver]) = camp();
    lab.server_mut().send(To::Player(kicked), (), Say("banned".into())).unwrap();
    lab.server_mut().disconnect(kicked, DisconnectReason::Kicked("bye".into()));
    lab.client_mut(leaver).send((), Say("gg".into())).unwrap();
    lab.client_mut(leaver).disconnect(DisconnectReason::Left);
    lab.take_server_events();
    lab.run(90);
    assert!(matches!(lab.take_events(kicked)[..], [.., Event::Call(_), Event::Disconnected(_)]));
    assert!(matches!(
        lab.take_server_events()[..],
        [.., ServerEvent::Call(..), ServerEvent::Left(..)]
    ));
}

#[test]
fn a_buffered_call_gives_its_latest_to_later_observers() {
    let (mut lab, [first]) = camp();
    let (root, identity) = turret(&mut lab, first);
    for n in 1..=2 {
        lab.server_mut().send(To::All, (), Banner(n)).unwrap();
        lab.server_mut().send(To::All, identity, Banner(10 + n)).unwrap();
        lab.server_mut().send(To::All, identity, Poke(n)).unwrap();
    }
    let other = lab.server().identities().of(root)[1];
    lab.server_mut().send(To::Owner, other, Banner(20)).unwrap();
    assert_eq!(
        lab.server_mut().send(To::All, root, Banner(0)),
        Err(MessageError::BufferedToEntity)
    );
    assert_eq!(heard::<Banner>(&mut lab, first), [1, 11, 2, 12, 20].map(Banner));
    let late = lab.join();
    assert_eq!(heard::<Banner>(&mut lab, late), [2, 12].map(Banner));
}

#[test]
fn a_call_to_an_entity_runs_with_the_state_of_its_tick() {
    let config = ServerConfig { budget_bytes: Some(150), ..ServerConfig::default() };
    let mut lab = Lab::with_config(Camp, config, rough().loss(0.2), 3);
    let players = [lab.join(), lab.join()];
    let (mut entities, mut seen) = (Vec::new(), [0; 2]);
    for n in 0..400 {
        if n < 200 && n % 2 == 0 {
            entities
                .push(lab.server_mut().edit(|sim| sim.spawn(Mark(0)).owned_by(players[0]).id()));
        }
        if n < 300 {
            let entity = entities[(n as usize * 7) % entities.len()];
            lab.set(entity, |mark: &mut Mark| mark.0 = n as i32);
            lab.server_mut().send(To::All, entity, Poke(n)).unwrap();
        }
        lab.run_with(1, |player, client, events| {
            for call in events
                .iter()
                .filter_map(|it| if let Event::Call(it) = it { Some(it) } else { None })
            {
                let (Poke(n), mark) =
                    (call.get().unwrap(), client.view().get::<Mark>(call.entity().unwrap()));
                assert!(
                    mark.unwrap().0 >= *n as i32 && *n == seen[player.0 as usize],
                    "{n}, {mark:?}"
                );
                seen[player.0 as usize] += 1;
            }
            Controls::default()
        });
    }
    assert_eq!(seen, [300; 2]);
}

#[test]
fn a_call_just_before_a_despawn_arrives_and_never_reaches_a_newcomer() {
    let (mut lab, [player]) = camp_over(rough().loss(0.25));
    for n in 0..30 {
        let entity = lab.spawn(Mark(0));
        lab.run(40);
        lab.server_mut().send(To::All, entity, Poke(n)).unwrap();
        lab.server_mut().edit(|sim| sim.despawn(entity));
        lab.spawn(Mark(1));
        lab.run(150);
        let call = |event| if let Event::Call(call) = event { call.entity() } else { None };
        assert!(lab.take_events(player).into_iter().filter_map(call).eq([entity]));
    }
}

#[test]
fn a_call_to_an_entity_that_the_client_never_gets_is_not_sent_and_holds_up_nothing() {
    let (mut lab, [player]) = camp_over(Link::rtt_ms(60));
    let (brief, secret) = (lab.spawn(Mark(0)), lab.spawn(Mark(1)));
    lab.server_mut().send(To::All, brief, Poke(0)).unwrap();
    lab.server_mut().send(To::All, (), Poke(1)).unwrap();
    lab.server_mut().send(To::All, secret, Ask(0)).unwrap();
    lab.server_mut().send(To::All, (), Poke(2)).unwrap();
    lab.server_mut().edit(|sim| (sim.despawn(brief), sim.entity(secret).hide_from(player).id()));
    assert_eq!(server_replies(&mut lab), [(player, Err(MessageError::Gone))]);
    assert_eq!(heard::<Poke>(&mut lab, player), [Poke(1), Poke(2)]);
}

#[test]
fn a_client_can_call_what_it_has_only_predicted() {
    let (mut lab, [player]) = camp();
    lab.tap(player, fire());
    lab.blackout(true, 6);
    let appeared = |event| if let Event::Appeared(it, _) = event { Some(it) } else { None };
    let entity = lab.take_events(player).into_iter().find_map(appeared).unwrap();
    lab.client_mut(player).send(entity, Poke(1)).unwrap();
    lab.blackout(true, 20);
    assert!(!lab.server().world().contains(entity));
    assert_eq!(calls(&mut lab)[0].1.entity(), Some(entity));
}

#[test]
fn a_call_names_no_hidden_entity_and_a_client_sends_no_nan() {
    let (mut lab, [seer, blind]) = camp();
    let at = vec![lab.spawn(Mark(0)), lab.spawn(Mark(1))];
    lab.server_mut().edit(|sim| _ = sim.entity(at[1]).hide_from(blind));
    lab.server_mut().send(To::All, (), Point { at: at.clone(), force: 1.0 }).unwrap();
    assert_eq!(heard::<Point>(&mut lab, seer)[0].at, at);
    assert_eq!(heard::<Point>(&mut lab, blind)[0].at, [at[0], Entity::NONE]);
    lab.client_mut(blind).send((), Point { at, force: f32::NAN }).unwrap();
    assert_eq!(calls(&mut lab)[0].1.get::<Point>().unwrap().force, 0.0);
}

#[test]
fn a_sender_over_a_limit_gets_an_error_and_loses_nothing() {
    let (mut lab, [player]) = camp();
    // A string of this length takes three bytes more.
    let text = |len| Say("x".repeat(len - 3));
    let too_large = Err(MessageError::TooLarge(MAX_CALL_BYTES + 1));
    assert_eq!(lab.client_mut(player).send((), text(MAX_CALL_BYTES + 1)), too_large);
    assert_eq!(lab.server_mut().send(To::All, (), text(MAX_CALL_BYTES + 1)), too_large);
    lab.client_mut(player).send((), text(MAX_CALL_BYTES)).unwrap();
    lab.server_mut().send(To::All, (), text(MAX_CALL_BYTES)).unwrap();
    lab.run(240);
    assert_eq!(calls(&mut lab)[0].1.get(), Some(&text(MAX_CALL_BYTES)));
    assert_eq!(heard::<Say>(&mut lab, player), [text(MAX_CALL_BYTES)]);

    (0..CALL_BURST).for_each(|n| _ = lab.client_mut(player).send((), Poke(n)).unwrap());
    assert_eq!(lab.client_mut(player).send((), Poke(0)), Err(MessageError::TooFast));
    assert_eq!(calls(&mut lab).len(), CALL_BURST as usize);

    let sent =
        (0..).take_while(|_| lab.server_mut().send(To::All, (), text(MAX_CALL_BYTES)).is_ok());
    assert_eq!(sent.count(), MAX_MAIL_BYTES / 2 / MAX_CALL_BYTES);
    assert_eq!(lab.server_mut().send(To::All, (), Poke(0)), Err(MessageError::Backlog));
}

#[test]
fn a_client_at_its_full_rate_is_never_taken_for_a_flood() {
    let (mut lab, [player]) = camp_over(rough().drift(0.02));
    let mut sent = 0;
    for tick in 0..1_800 {
        sent += (0..)
            .take_while(|_| lab.client_mut(player).send((), Say("x".repeat(900))).is_ok())
            .count();
        if tick == 600 {
            lab.stall_server(ms(8_000));
        }
        lab.run(1);
    }
    lab.run(900);
    assert!(sent > 3_000 && calls(&mut lab).len() == sent, "{sent}");
}

fn departures(lab: &mut Lab<Camp>) -> Vec<(PlayerId, DisconnectReason)> {
    let left = |event| if let ServerEvent::Left(it, why) = event { Some((it, why)) } else { None };
    lab.take_server_events().into_iter().filter_map(left).collect()
}

#[test]
fn a_client_that_floods_is_throttled_and_then_disconnected() {
    let (mut lab, [flooder, bystander]) = camp_over(Link::rtt_ms(60));
    let (caught, mail) = log();
    lab.intercept(move |it| {
        caught
            .borrow_mut()
            .extend((it.to_server && it.channel == Channel::Control).then(|| it.bytes.clone()));
        true
    });
    (0..100).for_each(|_| _ = lab.client_mut(flooder).send((), Say("spam".into())));
    lab.run(2);
    let (mail, mut passed) = (mail.borrow()[0].clone(), 0);
    for _ in 0..30 {
        let now = lab.now();
        (0..50).for_each(|_| _ = lab.server_mut().receive(now, flooder, Channel::Control, &mail));
        lab.run(1);
        passed += lab
            .take_server_events()
            .iter()
            .filter(|it| matches!(it, ServerEvent::Call(..)))
            .count();
    }
    lab.server_mut().send(To::All, (), Poke(1)).unwrap();
    assert_eq!(heard::<Poke>(&mut lab, bystander), [Poke(1)]);
    assert!(passed <= (CALL_BURST + CALLS_PER_SECOND) as usize, "{passed}");
    assert_eq!(lab.client(flooder).disconnect_reason(), Some(&DisconnectReason::Flood));
}

#[test]
fn a_client_that_never_reads_is_disconnected_and_nobody_else_misses_anything() {
    let (mut lab, [deaf, bystander]) = camp_over(Link::rtt_ms(60));
    lab.intercept(move |it| it.player != deaf || it.channel == Channel::Datagram);
    let count = 60 * (READ_TIMEOUT.as_secs() + 30);
    for _ in 0..count {
        lab.server_mut().send(To::All, (), Say("x".repeat(1_000))).unwrap();
        lab.run(1);
    }
    assert_eq!(departures(&mut lab), [(deaf, DisconnectReason::Backlog)]);
    assert_eq!(heard::<Say>(&mut lab, bystander).len() as u64, count);
}

#[test]
fn a_burst_of_calls_does_not_swamp_a_narrow_link() {
    let (mut lab, [player]) = camp_over(Link::rtt_ms(60).bandwidth_kbps(2_000));
    (0..100).for_each(|_| _ = lab.server_mut().send(To::All, (), Say("x".repeat(10_000))).unwrap());
    for _ in 0..60 {
        lab.run(10);
        assert!(lab.client(player).stats().round_trip < ms(160));
    }
    assert_eq!(heard::<Say>(&mut lab, player).len(), 100);
}

#[test]
fn a_big_join_does_not_hold_up_calls() {
    let mut lab = Lab::new(Camp, Link::rtt_ms(60).bandwidth_kbps(1_000), 1);
    (0..40_000).for_each(|n: i32| _ = lab.spawn(Mark(n.wrapping_mul(0x2545_f491))));
    let player = lab.join();
    lab.server_mut().send(To::All, (), Poke(1)).unwrap();
    lab.run(30);
    assert!(lab.take_events(player).iter().any(|it| matches!(it, Event::Call(_))));
    assert!(lab.client(player).join_progress() < 0.9);
}

#[test]
fn garbled_letters_end_that_connection_and_never_panic() {
    for seed in 0..60 {
        let (mut lab, [player]) = camp_over(Link::rtt_ms(20));
        let (mut random, (root, identity)) =
            (fastrand::Rng::with_seed(seed), turret(&mut lab, player));
        lab.intercept(move |it| {
            if it.channel == Channel::Control
                && it.to_server == (seed % 2 == 0)
                && it.bytes.len() > 2
            {
                let at = random.usize(2..it.bytes.len());
                it.bytes[at] = random.u8(..);
            }
            true
        });
        for n in 0..40 {
            _ = lab.client_mut(player).send(root, Point { at: vec![root; n], force: 1.0 });
            _ = lab.server_mut().send(To::All, identity, Ask(0));
            _ = lab
                .server_mut()
                .identity(identity)
                .and_then(|it| it.update(|it: &mut Bag| it.items.push(9)));
            lab.run(1);
        }
        lab.run(10);
        let reason = lab.client(player).disconnect_reason();
        assert!(
            matches!(reason, None | Some(DisconnectReason::Protocol(_))),
            "seed {seed}: {reason:?}"
        );
    }
}

#[test]
fn a_call_to_a_shown_entity_arrives_whatever_becomes_of_that_next() {
    type Fate = fn(&mut Server<Camp>, Entity, PlayerId);
    let fates: [(u64, Fate); 3] = [
        (0, |server, it, player| server.edit(|sim| _ = sim.entity(it).hide_from(player))),
        (0, |server, _, _| server.change_level(Camp)),
        (6_000, |server, it, _| server.edit(|sim| sim.despawn(it))),
    ];
    for (stall, fate) in fates {
        let (mut lab, [player]) = camp();
        let entity = lab.spawn(Mark(0));
        lab.run(150);
        lab.stall_client(player, ms(stall));
        lab.run(300);
        lab.server_mut().send(To::All, entity, Poke(1)).unwrap();
        fate(lab.server_mut(), entity, player);
        lab.run(90);
        assert_eq!(heard::<Poke>(&mut lab, player), [Poke(1)]);
    }
}

#[test]
fn a_leavers_last_calls_do_not_wait_for_their_tick() {
    let (mut lab, [player]) = camp_over(Link::rtt_ms(100).jitter_ms(20));
    let (root, _) = turret(&mut lab, player);
    lab.client_mut(player).send(root, Poke(1)).unwrap();
    lab.client_mut(player).send((), Say("bye".into())).unwrap();
    lab.client_mut(player).disconnect(DisconnectReason::Left);
    assert_eq!(calls(&mut lab).len(), 2);
}

#[test]
fn each_team_has_its_own_buffered_call_for_later_members() {
    let (mut lab, [player]) = camp();
    (1..=2).for_each(|team| _ = lab.server_mut().send(To::Team(team), (), Banner(team)).unwrap());
    [1, 1, 2].into_iter().for_each(|team| lab.server_mut().set_team(player, Some(team)));
    assert_eq!(heard::<Banner>(&mut lab, player), [Banner(1), Banner(2)]);
}

#[test]
fn replies_that_come_too_late_cost_a_client_none_of_its_rate() {
    let (mut lab, [player]) = camp();
    let identity = lab.server_mut().spawn_identity(None).unwrap().id();
    (0..1_000).for_each(|n| _ = lab.server_mut().send(To::All, identity, Ask(n)).unwrap());
    lab.server_mut().identity(identity).unwrap().despawn().unwrap();
    lab.run(120);
    for event in lab.take_events(player) {
        if let Event::Call(call) = event {
            lab.client_mut(player).reply(call.request::<Ask>().unwrap().1, 0).unwrap();
        }
    }
    lab.client_mut(player).send((), Poke(1)).unwrap();
    assert_eq!(calls(&mut lab).len(), 1);
}

#[test]
fn a_call_waits_while_its_entity_changes_timeline() {
    for seed in 0..40 {
        let (mut lab, mut random) =
            (Lab::new(Camp, rough().loss(0.2), seed), fastrand::Rng::with_seed(seed));
        let (player, entity) = (lab.join(), lab.spawn(Mark(0)));
        for n in 0..300 {
            lab.set(entity, |mark: &mut Mark| mark.0 = n);
            lab.server_mut().send(To::All, entity, Poke(n as u32)).unwrap();
            match random.u8(..20) {
                0 => lab.server_mut().edit(|sim| _ = sim.entity(entity).owned_by(player)),
                1 => lab.server_mut().edit(|sim| _ = sim.entity(entity).disown()),
                _ => {}
            }
            lab.run_with(1, |_, client, events| {
                let last = events
                    .iter()
                    .rev()
                    .find_map(|it| if let Event::Call(it) = it { it.get() } else { None });
                last.inspect(|Poke(n)| {
                    assert!(
                        client.view().get::<Mark>(entity).unwrap().0 >= *n as i32,
                        "seed {seed}"
                    )
                });
                Controls::default()
            });
        }
    }
}
