//! Everything in the reliable layer at once, by a seed, over a faulty link.

use crate::camp::*;
use crate::toy::*;
use fastrand::Rng;
use retick::*;
use retick_lab::Lab;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// What one client's events have said so far, and what the server has sent it.
#[derive(Default)]
struct Tracker {
    entities: BTreeSet<Entity>,
    identities: BTreeSet<Identity>,
    /// Each with whether it is certain to arrive.
    due: VecDeque<(u32, bool)>,
    /// In the other direction.
    sent: VecDeque<(u32, bool)>,
    open: BTreeSet<CallId>,
}

#[derive(Default)]
struct Record {
    trackers: BTreeMap<PlayerId, Tracker>,
    /// The entity of every identity that the server has spawned.
    spawned: BTreeMap<Identity, Option<Entity>>,
    /// Calls delivered, instances refuted, and replies.
    counts: [u32; 3],
}

/// Only a call whose target may have gone can be passed over.
fn expect(queue: &mut VecDeque<(u32, bool)>, number: u32) {
    while queue.pop_front_if(|it| it.0 < number && !it.1).is_some() {}
    assert_eq!(queue.pop_front().map(|it| it.0), Some(number));
}

impl Record {
    fn follow_client(&mut self, player: PlayerId, client: &Client<Camp>, events: &[Event]) {
        let it = self.trackers.entry(player).or_default();
        for event in events {
            match event {
                Event::Appeared(entity, _) => _ = it.entities.insert(*entity),
                Event::Left(_, Departure::Refuted) => self.counts[1] += 1,
                Event::Identity(identity, IdentityEvent::Spawned) => {
                    assert!(it.identities.insert(*identity));
                    assert_eq!(client.identities().entity(*identity), self.spawned[identity]);
                }
                Event::Identity(identity, IdentityEvent::Despawned) => {
                    assert!(it.identities.remove(identity))
                }
                Event::Identity(identity, _) => assert!(it.identities.contains(identity)),
                Event::Call(call) => {
                    assert!(
                        call.identity().is_none_or(|identity| it.identities.contains(&identity))
                    );
                    assert!(call.entity().is_none_or(|entity| it.entities.contains(&entity)));
                    call.get().inspect(|Poke(number)| expect(&mut it.due, *number));
                    self.counts[0] += 1;
                }
                Event::Reply(reply) => {
                    assert!(it.open.remove(&reply.id()));
                    self.counts[2] += 1;
                }
                _ => {}
            }
        }
        assert!(client.identities().all().eq(it.identities.iter().copied()));
    }

    fn run(&mut self, lab: &mut Lab<Camp>, mut input: impl FnMut() -> Controls) {
        lab.run_with(1, |player, client, events| {
            self.follow_client(player, client, events);
            input()
        });
        for event in lab.take_server_events() {
            match event {
                ServerEvent::Identity(identity, IdentityEvent::Spawned) => {
                    assert_eq!(
                        self.spawned.insert(identity, lab.server().identities().entity(identity)),
                        None
                    );
                }
                ServerEvent::Call(player, call) => {
                    let (Ask(number), responder) = call.request().unwrap();
                    self.trackers.get_mut(&player).map(|it| expect(&mut it.sent, *number));
                    _ = lab.server_mut().reply(responder, 0);
                }
                ServerEvent::BadPiece { .. } => panic!("{event:?}"),
                _ => {}
            }
        }
    }

    fn stir(&mut self, lab: &mut Lab<Camp>, random: &mut Rng, number: u32) -> Option<()> {
        let player = random.choice(lab.server().players().collect::<Vec<_>>())?;
        let identity = random.choice(lab.server().identities().all().collect::<Vec<_>>());
        let entity = identity.and_then(|it| lab.server().identities().entity(it));
        let server = lab.server_mut();
        match random.u8(..40) {
            0 => server.edit(|sim| _ = sim.spawn_prefab::<Turret>().owned_by(player)),
            1 => _ = server.spawn_identity(Some(player)),
            2 => server.edit(|sim| _ = sim.entity(Entity::WORLD).insert(Ban)),
            3 | 4 => server.edit(|sim| _ = sim.entity(Entity::WORLD).remove::<Ban>()),
            5..=7 => match entity {
                Some(entity) => server.edit(|sim| sim.despawn(entity)),
                None => server.identity(identity?).ok()?.despawn().unwrap(),
            },
            8..=10 => match entity {
                Some(entity) => server.edit(|sim| _ = sim.entity(entity).hide_from(player)),
                None => _ = server.identity(identity?).ok()?.hide_from(player),
            },
            11..=15 => match entity {
                Some(entity) => server.edit(|sim| _ = sim.entity(entity).show_to(player)),
                None => _ = server.identity(identity?).ok()?.show_to(player),
            },
            16 => entity
                .into_iter()
                .for_each(|it| server.edit(|sim| _ = sim.entity(it).owned_by(player))),
            17 => _ = server.identity(identity?).ok()?.set_owner(Some(player)),
            18..=21 => {
                let change = |bag: &mut Bag| (bag.weight, _) = (number / 8, bag.items.push(number));
                server.identity(identity?).ok()?.update(change).unwrap();
            }
            22 => _ = server.send(To::All, identity?, Banner(number)),
            23..=32 => {
                let target =
                    [Target::None, identity?.into(), entity.map_or(Target::None, Target::from)];
                let target = random.choice(target)?;
                server.send(To::All, target, Poke(number)).ok()?;
                for (player, tracker) in
                    self.trackers.iter_mut().filter(|it| server.players().any(|p| p == *it.0))
                {
                    match target {
                        Target::Identity(it) if !server.observers(it).contains(player) => {}
                        _ => tracker.due.push_back((number, !matches!(target, Target::Entity(_)))),
                    }
                }
            }
            _ => {
                let (client, tracker) = (lab.client_mut(player), self.trackers.get_mut(&player)?);
                let target = random.choice([Target::None, identity?.into(), entity?.into()])?;
                tracker.open.insert(client.send(target, Ask(number)).ok()?);
                tracker.sent.push_back((number, target == Target::None));
            }
        }
        Some(())
    }
}

fn play(seed: u64) -> [u32; 3] {
    let (mut random, mut record) = (Rng::with_seed(seed), Record::default());
    let budget_bytes = random.bool().then(|| random.usize(300..2_000));
    let config = ServerConfig {
        budget_bytes,
        ticks_per_snapshot: random.u32(1..=3),
        ..ServerConfig::default()
    };
    let link = rough().loss(random.f64() * 0.15);
    let mut lab = Lab::with_config(Camp, config, link, seed);
    for tick in 0..900 {
        let players = lab.players();
        if players.len() < 2 || (players.len() < 5 && random.u8(..100) == 0) {
            record.trackers.insert(lab.connect(Client::new(Camp)), Tracker::default());
        } else if random.u8(..200) == 0 {
            let player = random.choice(players).unwrap();
            lab.kill(player);
            record.trackers.remove(&player);
        }
        (0..2).for_each(|n| _ = record.stir(&mut lab, &mut random, 2 * tick + n));
        let mut press = || Press::when(random.u8(..150) == 0);
        record.run(&mut lab, || Controls { fire: press(), jump: press(), ..Controls::default() });
    }
    lab.heal();
    (0..420).for_each(|_| record.run(&mut lab, Controls::default));

    let truth = lab.server().identities();
    for (&player, tracker) in &record.trackers {
        for queue in [&tracker.due, &tracker.sent] {
            assert!(queue.iter().all(|it| !it.1), "{player} has lost {queue:?}");
        }
        assert_eq!(tracker.open, BTreeSet::new());
        let (client, observed) =
            (lab.client(player), |it: &_| lab.server().observers(*it).contains(&player));
        assert_eq!(known(&lab, player), truth.all().filter(observed).collect::<Vec<_>>());
        for identity in truth.all() {
            let entity = truth.entity(identity);
            let is_shown = entity.is_none_or(|it| client.view().contains(it));
            assert!(is_shown || !observed(&identity));
            let mut bag = truth.get::<Bag>(identity).cloned().filter(|_| observed(&identity));
            bag.iter_mut()
                .filter(|_| truth.owner(identity) != Some(player))
                .for_each(|it| it.items.clear());
            assert_eq!(client.identities().get(identity), bag.as_ref());
            assert_eq!(
                client.identities().owner(identity),
                truth.owner(identity).filter(|_| observed(&identity))
            );
            // Whatever else is shown, a root that is shown is observed.
            assert!(
                observed(&identity)
                    || entity.and_then(|it| client.view().get(it)) != Some(&Mark(0))
            );
        }
    }

    lab.players().into_iter().for_each(|player| lab.kill(player));
    lab.run(3);
    assert_eq!(lab.server().identities().all().count(), 0);
    assert_eq!(lab.server().world().iter::<Mark>().count(), 0);
    record.counts
}

#[test]
fn no_call_is_lost_repeated_reordered_or_unroutable_and_all_peers_agree() {
    let seeds = std::env::var("SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    let mut totals = [0; 3];
    for seed in 0..seeds {
        println!("seed {seed}");
        totals.iter_mut().zip(play(seed)).for_each(|(total, count)| *total += count);
    }
    println!("calls, refuted entities and replies: {totals:?}");
    assert!(totals.iter().all(|&total| total > 0));
}
