//! Standalone identities, and synced values.

use crate::camp::*;
use crate::toy::*;
use IdentityEvent::*;
use retick::*;
use retick_lab::Lab;

type Outcome = Result<(), MessageError>;

#[test]
fn an_identity_is_spawned_with_its_owner_observers_and_values_in_place() -> Outcome {
    let (mut lab, [a, b]) = camp();
    let identity = lab.server_mut().spawn_identity(Some(a))?.set(name("shop"))?.id();
    lab.run(1);
    assert_eq!(lab.server().observers(identity), [a, b]);
    assert_eq!(server_news(&mut lab, identity), [Spawned, ObserverAdded(a), ObserverAdded(b)]);
    let late = lab.join();
    for player in [a, b, late] {
        assert_eq!(news(&mut lab, player, identity), [Spawned]);
        let identities = lab.client(player).identities();
        assert_eq!((identities.owner(identity), identities.entity(identity)), (Some(a), None));
        assert!(identities.iter().eq([(identity, &name("shop"))]));
    }
    lab.server_mut().identity(identity)?.despawn()?;
    assert_eq!(news(&mut lab, b, identity), [Despawned]);
    assert_eq!(lab.client(b).identities().get::<Name>(identity), None);
    assert_eq!(lab.server_mut().identity(identity).err(), Some(MessageError::Gone));
    Ok(())
}

#[test]
fn each_change_of_a_value_comes_with_old_and_new() -> Outcome {
    let (mut lab, [player]) = camp();
    let identity = lab.server_mut().spawn_identity(None)?.id();
    news(&mut lab, player, identity);
    lab.server_mut()
        .identity(identity)?
        .set(name("a"))?
        .set(name("a"))?
        .set(name("b"))?
        .remove::<Name>();
    let text = |it: Option<&Name>| it.map_or("-".into(), |it| it.0.clone());
    let tell = |event| match event {
        Changed(it) => SyncedChange::get(&it).map(|(old, new)| text(old) + &text(new)),
        _ => None,
    };
    assert!(news(&mut lab, player, identity).into_iter().filter_map(tell).eq(["-a", "ab", "b-"]));
    Ok(())
}

#[test]
fn an_owners_field_goes_to_the_owner_alone_and_follows_the_owner() -> Outcome {
    let (mut lab, [a, b]) = camp();
    let (full, public) =
        (Bag { weight: 3, items: vec![7, 8] }, Bag { weight: 3, items: Vec::new() });
    let identity = lab.server_mut().spawn_identity(Some(a))?.set(full.clone())?.id();
    let bags = |lab: &mut Lab<Camp>| {
        lab.run(90);
        [a, b].map(|it| lab.client(it).identities().get::<Bag>(identity).unwrap().clone())
    };
    assert_eq!(bags(&mut lab), [full.clone(), public.clone()]);
    lab.server_mut().identity(identity)?.set_owner(Some(b))?;
    assert_eq!(bags(&mut lab), [public, full]);
    lab.take_events(a);
    lab.server_mut().identity(identity)?.update(|bag: &mut Bag| bag.items.push(9))?;
    assert_eq!(news(&mut lab, a, identity), []);
    Ok(())
}

#[test]
fn a_small_change_to_a_large_collection_is_small_and_one_too_large_is_refused() -> Outcome {
    let (mut lab, [player]) = camp();
    let mut bag = Bag { weight: 0, items: (0..20_000).collect() };
    let identity = lab.server_mut().spawn_identity(Some(player))?.set(bag.clone())?.id();
    lab.run(120);
    let (caught, sizes) = log();
    lab.intercept(move |it| {
        caught
            .borrow_mut()
            .extend((!it.to_server && it.channel == Channel::Control).then_some(it.bytes.len()));
        true
    });
    bag.items.remove(10_000);
    lab.server_mut().identity(identity)?.set(bag.clone())?;
    let huge =
        lab.server_mut().identity(identity)?.update(|bag: &mut Bag| bag.items.resize(300_000, 1));
    assert!(matches!(huge, Err(MessageError::TooLarge(_))));
    lab.run(90);
    assert!((1..40).contains(&sizes.borrow().iter().sum::<usize>()), "{sizes:?}");
    assert_eq!(lab.client(player).identities().get(identity), Some(&bag));
    Ok(())
}

#[test]
fn it_goes_with_its_owner_unless_it_is_to_outlive_it() -> Outcome {
    let (mut lab, [owner, other]) = camp();
    let bot = lab.server_mut().add_bot();
    let mut spawn = |owner| lab.server_mut().spawn_identity(Some(owner)).map(|it| it.id());
    let (plain, lasting, _of_bot) = (spawn(owner)?, spawn(owner)?, spawn(bot)?);
    lab.server_mut().identity(lasting)?.outlive_owner()?;
    lab.run(90);
    lab.take_server_events();
    lab.kill(owner);
    lab.server_mut().disconnect(bot, DisconnectReason::Left);
    lab.run(90);
    assert_eq!(
        server_news(&mut lab, plain),
        [ObserverRemoved(owner), ObserverRemoved(other), Despawned]
    );
    assert_eq!(
        (known(&lab, other), lab.client(other).identities().owner(lasting)),
        (vec![lasting], None)
    );
    assert_eq!(
        lab.server_mut().identity(lasting)?.set_owner(Some(owner)).err(),
        Some(MessageError::Disconnected)
    );
    Ok(())
}

#[test]
fn hiding_takes_effect_before_anything_more_is_sent() -> Outcome {
    let (mut lab, [player]) = camp();
    let identity =
        lab.server_mut().spawn_identity(None)?.set(name("secret"))?.hide_from(player)?.id();
    assert_eq!(news(&mut lab, player, identity), []);
    lab.server_mut().identity(identity)?.show_to(player)?;
    lab.server_mut().send(To::All, identity, Poke(1))?;
    lab.server_mut().identity(identity)?.hide_from(player)?.set(name("other"))?;
    lab.server_mut().send(To::All, identity, Poke(2))?;
    let mut got = Vec::new();
    lab.run_with(90, |_, client, events| {
        let calls = events
            .iter()
            .filter_map(|it| if let Event::Call(it) = it { it.get::<Poke>() } else { None });
        got.extend(calls.map(|poke| (poke.0, client.identities().get::<Name>(identity).cloned())));
        Controls::default()
    });
    assert_eq!(got, [(1, Some(name("secret")))]);
    assert_eq!(news(&mut lab, player, identity), [Spawned, Despawned]);
    Ok(())
}

#[test]
fn it_obeys_rooms_and_the_visibility_of_an_entity() -> Outcome {
    let (mut lab, [owner, guest]) = camp();
    let enter = |lab: &mut Lab<Camp>, rooms| {
        lab.server_mut()
            .edit(|sim| sim.set_viewpoint(guest, Viewpoint { rooms, ..Viewpoint::default() }));
        lab.run(90);
        known(lab, guest)
    };
    let sign = lab.server_mut().edit(|sim| sim.spawn(Mark(0)).set_room(Some(2)).id());
    let first = lab.server_mut().spawn_identity(Some(owner))?.set_room(Some(1))?.id();
    let second = lab.server_mut().spawn_identity(None)?.visible_with(Some(sign))?.id();
    assert_eq!(enter(&mut lab, vec![]), []);
    assert_eq!(enter(&mut lab, vec![1]), [first]);
    assert_eq!(enter(&mut lab, vec![2]), [second]);
    assert_eq!(known(&lab, owner), [first]);
    Ok(())
}

#[test]
fn a_change_of_level_ends_mirrored_identities_and_keeps_the_others() -> Outcome {
    let (mut lab, [player]) = camp();
    let (root, _) = turret(&mut lab, player);
    let standalone = lab.server_mut().spawn_identity(None)?.id();
    lab.server_mut().send(To::All, root, Poke(0))?;
    lab.server_mut().change_level(Camp);
    lab.server_mut().send(To::All, standalone, Poke(1))?;
    assert_eq!(heard::<Poke>(&mut lab, player).last(), Some(&Poke(1)));
    assert_eq!(known(&lab, player), [standalone]);
    turret(&mut lab, player);
    assert_eq!(known(&lab, player).len(), 7);
    Ok(())
}

#[test]
fn builds_that_differ_in_an_rpc_are_refused_by_name() {
    #[derive(Rpc, Clone, Default)]
    #[net(reply = bool)]
    struct Sell;

    struct Shop<const OLD: bool>;

    impl<const OLD: bool> Game for Shop<OLD> {
        type Input = ();

        fn schema(schema: &mut Schema) {
            if OLD {
                schema.rpc::<crate::camp::Sell>()
            } else {
                schema.rpc::<Sell>()
            };
        }

        fn tick(&self, _: &Sim<Self>) {}
    }

    let (mut server, mut client, mut events) =
        (Server::new(Shop::<true>), Client::new(Shop::<false>), Vec::new());
    let (player, (channel, bytes)) = (server.connect(ms(0)), client.poll_transmit().unwrap());
    server.receive(ms(0), player, channel, bytes).unwrap();
    server.update(ms(0), &mut events);
    assert!(
        matches!(&events[..], [ServerEvent::Refused(_, why)] if why.to_string().contains("bool")),
        "{events:?}"
    );
}

#[test]
fn the_host_can_hide_an_identity_from_a_player_or_call_it_as_that_joins() -> Outcome {
    let (mut lab, []) = camp();
    let [secret, open] =
        [lab.server_mut().spawn_identity(None)?.id(), lab.server_mut().spawn_identity(None)?.id()];
    let player = lab.connect(Client::new(Camp));
    while !lab.take_server_events().contains(&ServerEvent::Joined(player)) {
        lab.run(1);
    }
    lab.server_mut().identity(secret)?.hide_from(player)?;
    lab.server_mut().send(To::Player(player), open, Poke(1))?;
    assert_eq!(news(&mut lab, player, secret), []);
    assert_eq!(known(&lab, player), [open]);
    Ok(())
}

#[test]
fn a_player_who_reconnects_keeps_everything_and_sees_it_like_a_fresh_client() -> Outcome {
    let (mut lab, [player, other]) = camp();
    let (figure, bag) = (lab.figure(player), Bag { weight: 1, items: vec![7] });
    let own = lab.server_mut().spawn_identity(Some(player))?.set(bag.clone())?.id();
    lab.server_mut().set_team(player, Some(1));
    lab.server_mut().send(To::Team(1), (), Banner(3))?;
    lab.server_mut().send(To::Player(player), (), Ask(0))?;
    lab.tap(player, fire());
    lab.run(90);
    lab.take_server_events();

    lab.reconnect(player, Client::new(Camp));
    assert_eq!(heard::<Banner>(&mut lab, player), [Banner(3)]);
    lab.tap(player, fire());
    lab.run(90);
    lab.settle().unwrap();
    let events = lab.take_server_events();
    assert!(
        events.contains(&ServerEvent::Rejoined(player))
            && matches!(events[0], ServerEvent::Reply(..))
    );
    assert!(!events.iter().any(|it| matches!(it, ServerEvent::Joined(_) | ServerEvent::Left(..))));
    assert!(lab.client(player).view().is_predicted(figure));
    assert_eq!(lab.client(player).identities().get(own), Some(&bag));
    assert_eq!((known(&lab, player).len(), known(&lab, player)), (13, known(&lab, other)));
    Ok(())
}
