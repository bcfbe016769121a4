use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link, Packet};

/// Entities come, move and go.
fn busy_game() -> Toy {
    Toy::with(|sim| {
        if sim.is_server() && sim.tick().0 < 400 {
            sim.spawn((Body { x: 0.0, drift: sim.tick().0 as f32 }, Mark(0)));
            sim.each(|_, mark: &mut Mark| mark.0 += 1);
        }
        sim.each(|entity, mark: &mut Mark| {
            if mark.0 > 80 || sim.tick().0 >= 400 {
                sim.despawn(entity);
            }
        });
    })
}

fn busy_lab(seed: u64) -> (Lab<Toy>, PlayerId, PlayerId) {
    let mut lab = Lab::new(busy_game(), Link::rtt_ms(60), seed);
    let (first, second) = (lab.join(), lab.join());
    lab.hold(first, Controls { look: 1.0, ..walk(0.3) });
    lab.hold(second, walk(0.7));
    (lab, first, second)
}

fn mangle(packet: &mut Packet, rng: &mut fastrand::Rng) {
    let (bytes, at) = (&mut packet.bytes, rng.usize(..));
    let at = at % bytes.len();
    match rng.u8(..4) {
        0 => bytes[at] ^= 1 << rng.u8(..8),
        1 => bytes[at..].fill_with(|| rng.u8(..)),
        2 => bytes[at..].fill(if rng.bool() { 0 } else { 255 }),
        _ => bytes.resize_with(rng.usize(..2_000), || rng.u8(..)),
    }
}

#[test]
fn a_truncated_packet_is_dropped_counted_and_harmless() {
    let (mut lab, player, _) = busy_lab(1);
    let ((cuts, counted), mut rng) = (log(), fastrand::Rng::with_seed(1));
    lab.intercept(move |packet| {
        if packet.player == player && rng.u8(..3) == 0 {
            packet.bytes.truncate(rng.usize(..packet.bytes.len()));
            cuts.borrow_mut().push(packet.to_server);
        }
        true
    });
    lab.run(390);
    lab.settle().unwrap();
    let count = |to_server| counted.borrow().iter().filter(|&&it| it == to_server).count() as u64;
    let dropped = |traffic: Traffic| traffic.malformed + traffic.stale;
    assert!(count(true) > 100 && count(false) > 100);
    assert_eq!(dropped(lab.server().stats(player).unwrap().traffic), count(true));
    assert_eq!(dropped(lab.client(player).stats().traffic), count(false));
}

#[test]
fn a_repeated_or_ancient_packet_is_stale() {
    let (mut lab, player, _) = busy_lab(1);
    let (record, recorded) = log();
    lab.intercept(move |packet| {
        record.borrow_mut().extend((packet.player == player).then(|| packet.clone()));
        true
    });
    lab.run(30);
    lab.heal();
    for wait in [10, 600] {
        lab.run(wait);
        let (now, before) = (lab.now(), lab.client(player).stats().traffic.stale);
        let snapshots: Vec<_> =
            recorded.borrow().iter().filter(|packet| !packet.to_server).cloned().collect();
        for packet in &snapshots {
            assert_eq!(
                lab.client_mut(player).receive(now, packet.channel, &packet.bytes),
                Err(Dropped::Stale)
            );
        }
        assert_eq!(lab.client(player).stats().traffic.stale - before, snapshots.len() as u64);
        let before = lab.server().stats(player).unwrap();
        for packet in recorded.borrow().iter().filter(|packet| packet.to_server) {
            assert_eq!(
                lab.server_mut().receive(now, player, packet.channel, &packet.bytes),
                Err(Dropped::Stale)
            );
        }
        assert_eq!(lab.server().stats(player).unwrap().inputs, before.inputs);
    }
    lab.settle().unwrap();
}

#[test]
fn garbage_from_one_client_never_disturbs_another() {
    for seed in 0..20 {
        let play = |garbage: bool| {
            let (mut lab, vandal, bystander) = busy_lab(seed);
            let mut rng = fastrand::Rng::with_seed(seed);
            lab.intercept(move |packet| {
                if garbage && packet.player == vandal && packet.to_server {
                    mangle(packet, &mut rng);
                }
                true
            });
            lab.run(420);
            assert_eq!(lab.server().stats(vandal).unwrap().traffic.malformed > 100, garbage);
            let view = lab.client(bystander).view();
            (
                shown_x(&lab, bystander, lab.figure(bystander)),
                view.entities().len(),
                lab.client(bystander).stats().rollbacks,
            )
        };
        assert_eq!(play(true), play(false), "seed {seed}");
    }
}

/// A transport authenticates its packets, so only a broken server sends these.
#[test]
fn garbage_from_the_server_never_panics_a_client() {
    for seed in 0..150 {
        let (mut lab, victim, bystander) = busy_lab(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        lab.intercept(move |packet| {
            if packet.player == victim && !packet.to_server && rng.u8(..4) == 0 {
                mangle(packet, &mut rng);
            }
            true
        });
        lab.run(400);
        assert!(lab.client(victim).stats().traffic.malformed > 10, "seed {seed}");
        lab.kill(victim);
        lab.settle().unwrap();
        assert_eq!(lab.client(bystander).stats().rollbacks, 0);
    }
}

#[test]
fn a_reliable_message_that_makes_no_sense_ends_only_that_connection() {
    for channel in [Channel::Control, Channel::Bulk] {
        let (mut lab, vandal, _) = busy_lab(1);
        let now = lab.now();
        assert!(matches!(
            lab.server_mut().receive(now, vandal, channel, &[9, 9, 9]),
            Err(Dropped::Malformed(_))
        ));
        lab.run(30);
        assert!(matches!(
            lab.client(vandal).disconnect_reason(),
            Some(DisconnectReason::Protocol(_))
        ));
        lab.kill(vandal);
        lab.settle().unwrap();
    }
}

#[test]
fn any_number_of_threads_sends_the_same_bytes() {
    let play = |encoding_threads| {
        let (seed, budget_bytes) = (Some(1), Some(300));
        let config =
            ServerConfig { encoding_threads, seed, budget_bytes, ..ServerConfig::default() };
        let mut lab = Lab::with_config(busy_game(), config, rough(), 1);
        let (sent, all) = log();
        lab.intercept(move |it| (sent.borrow_mut().push((it.player, it.bytes.clone())), true).1);
        let players = [(); 5].map(|()| lab.join());
        let secret = lab.figure(players[0]);
        lab.server_mut().edit(|sim| _ = sim.entity(secret).hide_from(players[3]));
        lab.run_with(400, |player, _, _| walk(player.0 as f32));
        lab.settle().unwrap();
        all.take()
    };
    let alone = play(1);
    assert!(alone.len() > 4_000 && [2, 3, 8].into_iter().all(|threads| play(threads) == alone));
}
