//! Prefabs, and the identities that mirror their confirmed instances.

use crate::camp::*;
use crate::toy::*;
use IdentityEvent::*;
use retick::*;
use retick_lab::{Lab, Link};

type Outcome = Result<(), MessageError>;

/// Each identity, with the `Mark` of its entity.
fn numbering(identities: &Identities, mark: impl Fn(Entity) -> Option<Mark>) -> Vec<(u64, i32)> {
    identities.all().map(|it| (it.0, mark(identities.entity(it).unwrap()).unwrap().0)).collect()
}

fn server_numbering(lab: &Lab<Camp>) -> Vec<(u64, i32)> {
    numbering(lab.server().identities(), |it| lab.server().world().get(it))
}

fn owners(identities: &Identities) -> Vec<Option<PlayerId>> {
    identities.all().map(|it| identities.owner(it)).collect()
}

const TURRET: [(u64, i32); 6] = [(1, 0), (2, 0), (3, 2), (4, 3), (5, 1), (6, 4)];

#[test]
fn every_peer_numbers_one_block_by_piece_and_then_by_descendant() {
    let (mut lab, players @ [placer, _]) = camp();
    lab.tap(placer, fire());
    lab.run(90);
    assert_eq!(server_numbering(&lab), TURRET);
    for player in players {
        assert_eq!(numbering(lab.client(player).identities(), |it| lab.shown(player, it)), TURRET);
    }
    assert_eq!(lab.client(placer).stats().rollbacks, 0);
}

#[test]
fn instances_of_one_tick_get_a_block_each() {
    let (mut lab, []) = camp();
    lab.server_mut().edit(|sim| {
        [sim.spawn_prefab::<Turret>(), sim.spawn_prefab::<Mine>(), sim.spawn_prefab::<Turret>()]
            .len()
    });
    lab.run(1);
    let second = TURRET.map(|(id, mark)| (id + 7, mark));
    assert_eq!(server_numbering(&lab), [&TURRET[..], &[(7, 9)], &second].concat());
}

#[test]
fn a_piece_with_the_wrong_count_is_reported_and_skipped() {
    let (mut lab, [player]) = camp();
    let root = lab.server_mut().edit(|sim| {
        let root = sim.spawn_prefab::<Turret>().id();
        sim.despawn(sim.children(root)[1]);
        root
    });
    lab.run(90);
    assert_eq!(
        lab.take_server_events()[0],
        ServerEvent::BadPiece { root, prefab: "Turret", expected: 4, found: 2 }
    );
    assert_eq!(server_numbering(&lab), TURRET[4..]);
    assert_eq!(known(&lab, player), [Identity(5), Identity(6)]);
}

#[test]
fn an_instance_inside_another_has_its_own_block() {
    let (mut lab, []) = camp();
    lab.server_mut().edit(|sim| {
        let turret = sim.spawn_prefab::<Turret>().id();
        sim.spawn_prefab::<Mine>().child_of(turret);
    });
    lab.run(1);
    assert_eq!(server_numbering(&lab), [&TURRET[..], &[(7, 9)]].concat());
}

#[test]
fn a_speculative_instance_has_no_identities_until_it_is_confirmed() {
    let (mut lab, [player]) = camp_over(Link::rtt_ms(200));
    lab.tap(player, fire());
    lab.run(10);
    assert_eq!(
        (lab.client(player).view().iter::<Mark>().count(), known(&lab, player)),
        (5, vec![])
    );
    lab.run(60);
    let kinds = lab.take_events(player).into_iter().map(|event| match event {
        Event::Appeared(_, Arrival::Predicted) => 'a',
        Event::Identity(_, Spawned) => 's',
        other => panic!("{other:?}"),
    });
    assert_eq!(kinds.collect::<String>(), "aaaaassssss");
}

#[test]
fn a_refuted_instance_never_touches_the_identities() {
    let (mut lab, [player]) = camp();
    lab.server_mut().edit(|sim| _ = sim.entity(Entity::WORLD).insert(Ban));
    lab.tap(player, fire());
    lab.run(90);
    let events = lab.take_events(player);
    assert_eq!(
        events.iter().filter(|it| matches!(it, Event::Left(_, Departure::Refuted))).count(),
        5
    );
    assert!(!events.iter().any(|it| matches!(it, Event::Identity(..))));
    assert_eq!(lab.take_server_events(), []);
}

#[test]
fn rollbacks_do_not_touch_them_either() {
    let (mut lab, [player]) = camp();
    lab.tap(player, fire());
    lab.run_contradicting(player, 90);
    assert_eq!(news(&mut lab, player, Identity(1)), [Spawned]);
}

#[test]
fn a_player_observes_only_after_acknowledging_the_instance() -> Outcome {
    let (mut lab, [player]) = camp_over(Link::rtt_ms(60));
    let root = lab.server_mut().edit(|sim| sim.spawn_prefab::<Turret>().id());
    for to_server in [false, true] {
        lab.blackout(to_server, 30);
        assert_eq!(lab.server().observers(Identity(1)), []);
    }
    assert!(lab.client(player).view().contains(root) && known(&lab, player).is_empty());
    lab.server_mut().send(To::All, Identity(1), Poke(1))?;
    lab.server_mut().send(To::All, Identity(1), Banner(2))?;
    assert_eq!(
        lab.server_mut().send(To::Player(player), Identity(1), Poke(3)),
        Err(MessageError::Gone)
    );
    lab.run(30);
    let events = lab.take_events(player);
    assert!(
        matches!(&events[..], [.., Event::Identity(_, Spawned), Event::Call(it)] if it.get() == Some(&Banner(2)))
    );
    assert_eq!(server_news(&mut lab, Identity(1)), [Spawned, ObserverAdded(player)]);
    Ok(())
}

#[test]
fn they_are_observed_exactly_while_the_root_is_visible() -> Outcome {
    let (mut lab, [owner, other]) = camp();
    let (root, identity) = turret(&mut lab, owner);
    lab.server_mut().edit(|sim| _ = sim.entity(root).hide_from(other));
    assert_eq!(news(&mut lab, other, identity), [Spawned, Despawned]);
    assert_eq!((known(&lab, other), lab.server().observers(identity)), (vec![], &[owner][..]));
    lab.server_mut().identity(identity)?.set(name("new"))?;
    lab.server_mut().edit(|sim| _ = sim.entity(root).show_to(other));
    assert_eq!(news(&mut lab, other, identity), [Spawned]);
    assert_eq!(known(&lab, other), known(&lab, owner));
    assert_eq!(lab.client(other).identities().get(identity), Some(&name("new")));

    let piece = lab.server().world().children(root)[0];
    lab.server_mut().edit(|sim| _ = sim.entity(piece).set_room(Some(1)));
    lab.run(90);
    assert_eq!(known(&lab, other), [1, 2, 3, 4].map(Identity));
    Ok(())
}

#[test]
fn they_go_with_their_piece_or_their_instance() {
    let (mut lab, [player]) = camp();
    let (root, _) = turret(&mut lab, player);
    lab.server_mut().edit(|sim| sim.despawn(sim.children(root)[0]));
    lab.run(90);
    assert_eq!(known(&lab, player), [1, 2, 3, 4].map(Identity));
    lab.server_mut()
        .edit(|sim| (sim.entity(sim.children(root)[0]).detach().id(), sim.despawn(root)));
    lab.run(90);
    assert_eq!((known(&lab, player), server_numbering(&lab)), (vec![], vec![]));
}

#[test]
fn the_owner_is_copied_and_one_set_directly_lasts_until_the_next_change() -> Outcome {
    let (mut lab, [a, b, c]) = camp();
    let (root, identity) = turret(&mut lab, a);
    assert_eq!(owners(lab.client(b).identities()), [Some(a); 6]);
    lab.server_mut().identity(identity)?.set_owner(Some(b))?;
    lab.server_mut().edit(|sim| _ = sim.entity(root).teleport());
    lab.run(90);
    assert_eq!(owners(lab.client(b).identities())[..2], [Some(b), Some(a)]);
    lab.server_mut().edit(|sim| _ = sim.entity(root).owned_by(c));
    let changes =
        [(a, b), (b, c)].map(|(old, new)| OwnerChanged { old: Some(old), new: Some(new) });
    assert_eq!(news(&mut lab, a, identity)[1..], changes);
    assert_eq!(owners(lab.client(b).identities()), [Some(c); 6]);
    Ok(())
}

#[test]
fn a_mirrored_identity_takes_no_despawn_and_no_rule_by_hand() -> Outcome {
    let (mut lab, [player]) = camp();
    let (_, identity) = turret(&mut lab, player);
    let server = lab.server_mut();
    let errors = [
        server.identity(identity)?.despawn().err(),
        server.identity(identity)?.hide_from(player).err(),
        server.identity(identity)?.set_room(Some(1)).err(),
        server.identity(identity)?.visible_with(None).err(),
    ];
    assert_eq!(errors, [Some(MessageError::Mirrored); 4]);
    assert_eq!(news(&mut lab, player, identity), [Spawned]);
    Ok(())
}

#[test]
fn a_disconnect_ends_a_mirrored_identity_only_through_its_entity() -> Outcome {
    let (mut lab, [stays, leaves]) = camp();
    let ((_, kept), (_, doomed)) = (turret(&mut lab, stays), turret(&mut lab, leaves));
    lab.server_mut().identity(kept)?.set_owner(Some(leaves))?;
    lab.kill(leaves);
    lab.run(90);
    let identities = lab.client(stays).identities();
    assert!(
        identities.contains(kept)
            && identities.owner(kept).is_none()
            && !identities.contains(doomed)
    );
    Ok(())
}

#[test]
fn a_pooled_object_carries_nothing_from_its_last_life() -> Outcome {
    #[derive(Default)]
    struct Model {
        lives: u32,
        label: Option<Name>,
    }

    let (mut lab, [a, b]) = camp();
    let (mut pool, mut made) = (Pool::new(|model: &mut Model| model.label = None), 0);
    let mut present = |lab: &mut Lab<Camp>, pool: &mut Pool<Model>| {
        for event in lab.take_events(a) {
            if let Event::Appeared(entity, _) = event {
                let create = || (made += 1, Model::default()).1;
                pool.acquire(lab.client(a).view(), entity, create).unwrap().lives += 1;
            } else if let Event::Left(entity, _) = event {
                pool.release(entity);
            }
        }
        made
    };
    let (first, old) = turret(&mut lab, a);
    lab.server_mut().identity(old)?.set(name("old"))?;
    lab.server_mut().send(To::All, old, Banner(1))?;
    present(&mut lab, &mut pool);
    pool.get_mut(first).unwrap().label = Some(name("old"));
    lab.server_mut().edit(|sim| sim.despawn(first));
    lab.run(90);
    present(&mut lab, &mut pool);
    lab.server_mut().edit(|sim| _ = sim.spawn_prefab::<Mine>());
    let (second, new) = turret(&mut lab, b);
    assert_eq!(present(&mut lab, &mut pool), 5 + 1);
    assert!(matches!(pool.get_mut(second), Some(Model { lives: 2, label: None })));
    let identities = lab.client(a).identities();
    assert_eq!(
        (identities.of(second)[0], identities.owner(new), identities.get::<Name>(new)),
        (new, Some(b), None)
    );
    assert!(new > old && !identities.contains(old));
    Ok(())
}

#[test]
fn an_edit_of_the_entity_holds_for_its_identities_at_once() -> Outcome {
    let (mut lab, [old, new, blind]) = camp();
    let (root, identity) = turret(&mut lab, old);
    lab.server_mut().edit(|sim| _ = sim.entity(root).owned_by(new).hide_from(blind));
    lab.server_mut().identity(identity)?.set(Bag { weight: 1, items: vec![42] })?;
    lab.server_mut().send(To::Owner, identity, Poke(1))?;
    lab.server_mut().send(To::All, identity, Poke(2))?;
    let is_secret = |event: &IdentityEvent| matches!(event, Changed(it) if it.get().unwrap().1 != Some(&Bag { weight: 1, items: vec![] }));
    assert!(!news(&mut lab, old, identity).iter().any(is_secret));
    assert_eq!(
        [new, blind].map(|it| heard::<Poke>(&mut lab, it)),
        [vec![Poke(1), Poke(2)], vec![]]
    );
    Ok(())
}

#[test]
fn an_old_owner_cannot_call_between_two_snapshots() {
    let config = ServerConfig { ticks_per_snapshot: 6, ..ServerConfig::default() };
    for phase in 0..6 {
        let mut lab = Lab::with_config(Camp, config.clone(), Link::rtt_ms(20), 1);
        let (old, new) = (lab.join(), lab.join());
        lab.run(phase);
        let (root, identity) = turret(&mut lab, old);
        lab.server_mut().edit(|sim| _ = sim.entity(root).owned_by(new));
        lab.client_mut(old).send(identity, Sell).unwrap();
        assert_eq!(calls(&mut lab), []);
    }
}

#[test]
fn a_client_that_was_silent_observes_what_was_spawned_meanwhile() {
    let (mut lab, [player]) = camp();
    lab.stall_client(player, ms(8_000));
    lab.run(360);
    turret(&mut lab, player);
    lab.run(150);
    assert_eq!(known(&lab, player).len(), 6);
}
