//! Each fault does what it says, and a seed repeats it.

use retick::*;
use retick_lab::{Lab, Link, Unsettled};
use std::time::Duration;

#[derive(State, Clone, Default)]
struct Age(u32);

#[derive(Clone)]
struct Idle;

impl Game for Idle {
    type Input = ();

    fn schema(schema: &mut Schema) {
        schema.state::<Age>();
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each(|_, Age(age)| *age += 1);
    }
}

/// What the server sent and the client made of it, over 100 seconds.
fn play(link: Link, seed: u64) -> (PlayerStats, ClientStats) {
    let mut lab = Lab::new(Idle, link, seed);
    let player = lab.join();
    lab.run(6_000);
    (lab.server().stats(player).unwrap(), lab.client(player).stats())
}

fn delivered(link: Link) -> f64 {
    let (server, client) = play(link, 1);
    client.traffic.bytes_received as f64 / server.traffic.bytes_sent as f64
}

#[test]
fn loss_duplication_and_bandwidth_change_what_arrives() {
    let link = Link::rtt_ms(50);
    // A burst of 200 ms takes 12 packets, and 100 go through before the next.
    let cases = [
        (link, 1.0),
        (link.loss(0.2), 0.8),
        (link.duplicate(0.3), 1.3),
        (link.burst_loss(0.01, 200), 0.89),
    ];
    for (link, share) in cases {
        assert!((delivered(link) - share).abs() < 0.03, "{link:?}: {}", delivered(link));
    }
    assert!(delivered(link.bandwidth_kbps(30)) > 0.99 && delivered(link.bandwidth_kbps(8)) < 0.6);
}

#[test]
fn jitter_and_reordering_let_packets_overtake() {
    let overtaken = |link| play(link, 1).0.traffic.stale;
    assert_eq!(overtaken(Link::rtt_ms(100).jitter_ms(5)), 0);
    assert!(overtaken(Link::rtt_ms(100).jitter_ms(30)) > 500);
    assert!((400..600).contains(&overtaken(Link::rtt_ms(100).reorder(0.1))));
}

#[test]
fn drift_changes_how_long_things_take_on_a_clients_clock() {
    for (drift, ms) in [(0.1, 220), (-0.1, 180)] {
        let seen = play(Link::rtt_ms(200).drift(drift), 1).1.round_trip;
        assert!(seen.abs_diff(Duration::from_millis(ms)) < Duration::from_millis(3), "{seen:?}");
    }
}

#[test]
fn a_seed_decides_everything() {
    let link = Link::rtt_ms(100).jitter_ms(30).loss(0.1).duplicate(0.1).reorder(0.1);
    assert_eq!(play(link, 1), play(link, 1));
    assert_ne!(play(link, 1), play(link, 2));
}

#[test]
fn a_world_that_never_rests_does_not_settle() {
    let mut lab = Lab::new(Idle, Link::rtt_ms(50), 1);
    let player = lab.join();
    lab.server_mut().edit(|sim| sim.spawn(Age(0)).id());
    let problem = lab.settle().unwrap_err();
    assert!(matches!(problem, Unsettled::Differs(who, _) if who == player));
    assert!(problem.to_string().ends_with("`Age.0` differs"), "{problem}");
}
