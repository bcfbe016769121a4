//! The fuzzer damages real messages, since random bytes would seldom get past a handshake.

use arbitrary::Arbitrary;
use retick::*;
use retick_lab::{Lab, Link};
use retick_soak::game::{Ask, Bag, Controls, Fair, Poke};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

pub fn check_heap() {
    assert!(HEAP.peak_usage_as_mb() < 256.0, "{} MB", HEAP.peak_usage_as_mb());
}

/// What is done to the message with this number.
#[derive(Arbitrary, Debug)]
pub struct Fault(pub u8, Damage);

#[derive(Arbitrary, Debug)]
enum Damage {
    Flip(u16, u8),
    Splice(u16, u8, Vec<u8>),
    Cut(u16),
    Replace(Vec<u8>),
}

pub fn damage(faults: &[Fault], number: usize, bytes: &mut Vec<u8>) {
    for Fault(_, damage) in faults.iter().filter(|it| usize::from(it.0) == number) {
        let (length, place) = (bytes.len(), |at: &u16| usize::from(*at));
        match damage {
            Damage::Flip(at, bits) => {
                _ = bytes.get_mut(place(at) % length.max(1)).map(|it| *it ^= bits)
            }
            Damage::Splice(at, old, new) => {
                let at = place(at) % (length + 1);
                bytes.splice(at..length.min(at + usize::from(*old % 16)), new.iter().copied());
            }
            Damage::Cut(at) => bytes.truncate(place(at) % (length + 1)),
            Damage::Replace(new) => bytes.clone_from(new),
        }
    }
}

/// A short match of two players, in which the first one's messages in one direction are damaged.
pub fn play(
    faults: Vec<Fault>,
    to_server: bool,
    mut watch: impl FnMut(&Client<Fair>, &[Event]),
) -> Lab<Fair> {
    let game = Fair { script: 0, level: 0, has_treasure: faults.len() % 2 == 0 };
    let (mut lab, mut rng) =
        (Lab::new(game.clone(), Link::rtt_ms(50).loss(0.02), 1), fastrand::Rng::with_seed(1));
    let players = [(); 2].map(|()| lab.connect(Client::new(game.clone())));
    lab.client_mut(players[0]).explain_rollbacks(true);
    let mut numbers = 0..;
    lab.intercept(move |packet| {
        if packet.player == players[0] && packet.to_server == to_server {
            damage(&faults, numbers.next().unwrap_or(0), &mut packet.bytes);
        }
        true
    });
    for tick in 0..90 {
        let server = lab.server_mut();
        server.edit(|sim| (0..3).for_each(|_| game.meddle(sim, &mut rng, None, &players)));
        let identity = rng.choice(Vec::from_iter(server.identities().all()));
        let entity = identity.and_then(|it| server.identities().entity(it)).unwrap_or_default();
        match (tick % 8, identity) {
            (0, Some(it)) => {
                _ = server
                    .identity(it)
                    .and_then(|it| it.set(Bag { weight: tick, items: vec![tick] }))
            }
            (1, _) => _ = server.send(To::All, entity, Poke(tick)),
            (2, _) => _ = server.send(To::All, (), Ask(tick)),
            (3, Some(it)) => _ = lab.client_mut(players[0]).send(it, Ask(tick)),
            (4, _) => lab.client_mut(players[0]).predict(entity, tick % 16 == 4),
            // It is too large for datagrams.
            (5, _) if tick == 45 => server.edit(|sim| {
                _ = sim.entity(entity).insert(retick_soak::game::Loot(vec![999; 6_000], None))
            }),
            _ if tick == 70 => server.change_level(game.clone()),
            _ => {}
        }
        lab.run_with(1, |player, client, events| {
            (player == players[0]).then(|| watch(client, events));
            Controls { walk: 1.0, fire: Press::when(tick % 9 == 0), look: 0.5, aim: 3 }
        });
        for event in lab.take_events(players[0]) {
            if let Event::Call(call) = event
                && let Some((_, responder)) = call.request::<Ask>()
            {
                _ = lab.client_mut(players[0]).reply(responder, 1);
            }
        }
    }
    assert!(lab.client(players[1]).is_playing(), "a bystander has suffered");
    check_heap();
    lab
}
