use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

#[test]
fn missing_input_repeats_briefly_and_then_goes_neutral() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100), 1);
    let player = lab.join();
    let figure = lab.figure(player);
    lab.hold(player, walk(1.0));
    lab.run(200);
    let sent = lab.server().stats(player).unwrap().inputs;
    let before = lab.truth::<Body>(figure).x;
    // The release is never heard of.
    lab.hold(player, walk(0.0));
    lab.blackout(true, 200);
    let on_the_way = lab.server().stats(player).unwrap().inputs - sent;
    let extra = lab.truth::<Body>(figure).x - before - on_the_way as f32;
    assert!((12.0..=14.0).contains(&extra), "it walked {extra} ticks too far");
    lab.settle().unwrap();
}

#[test]
fn a_game_can_guess_differently() {
    #[derive(Clone)]
    struct Coasting;

    impl Game for Coasting {
        type Input = Controls;

        fn schema(schema: &mut Schema) {
            schema.state::<Tally>().state::<Body>();
        }

        fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
            sim.spawn((Body::default(), Tally::default())).controlled_by(player);
        }

        fn tick(&self, sim: &Sim<Self>) {
            sim.each_controlled(|_, controls, (body, tally): &mut (Body, Tally)| {
                body.drift = controls.walk;
                tally.shots += u32::from(controls.fire.is_pressed());
            });
        }

        fn guess_input(&self, last: &Controls, missing: std::time::Duration) -> Controls {
            Controls { walk: last.walk + missing.as_secs() as f32, ..fire() }
        }
    }

    let mut lab = Lab::new(Coasting, Link::rtt_ms(50), 1);
    let player = lab.join();
    lab.hold(player, walk(0.5));
    lab.run(60);
    lab.blackout(true, 150);
    assert_eq!(lab.truth::<Body>(lab.figure(player)).drift, 2.5);
    assert_eq!(lab.truth::<Tally>(lab.figure(player)).shots, 0, "a guess cannot press");
}

#[test]
fn a_lost_release_does_not_stick() {
    for seed in 0..10 {
        let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100).loss(0.3), seed);
        let player = lab.join();
        lab.hold(player, walk(1.0));
        lab.run(60);
        lab.hold(player, walk(0.0));
        lab.run(30);
        let stopped_at = lab.truth::<Body>(lab.figure(player));
        lab.run(60);
        assert_eq!(lab.truth::<Body>(lab.figure(player)), stopped_at, "seed {seed}");
    }
}

#[test]
fn what_a_player_leaves_behind_is_not_steered() {
    let mut lab = Lab::new(Toy::new(), rough(), 1);
    let (player, heir) = (lab.join(), lab.join());
    let figure = lab.figure(player);
    lab.hold(player, walk(1.0));
    lab.run(60);
    lab.server_mut().edit(|sim| sim.entity(figure).controlled_by(heir).id());
    lab.kill(player);
    let left_at = lab.truth::<Body>(figure);
    lab.settle().unwrap();
    assert_eq!(lab.truth::<Body>(figure), left_at);
}

#[test]
fn exactly_one_tick_sees_each_tap_at_any_frame_rate() {
    for (seed, frames) in (0..).zip([5.0, 12.0, 60.0, 61.0, 500.0]) {
        let mut lab = Lab::new(Toy::new(), rough().burst_loss(0.003, 300), seed);
        let player = lab.join();
        lab.set_frame_rate(player, frames);
        let (mut rng, mut made) = (fastrand::Rng::with_seed(seed), Tally::default());
        lab.run_with(1_200, |_, _, _| {
            let mut tap = || rng.f64() < f64::min(0.5, 8.0 / frames);
            let (fire, jump, look) = (tap(), tap(), f32::from(rng.i8(..)) / 64.0);
            made = Tally {
                shots: made.shots + u32::from(fire),
                jumps: made.jumps + u32::from(jump),
                look: made.look + look,
                aim: 0,
            };
            Controls {
                fire: Press::when(fire),
                jump: Press::when(jump),
                look,
                ..Controls::default()
            }
        });
        lab.settle().unwrap();
        let counted = lab.truth::<Tally>(lab.figure(player));
        assert!(made.shots > 30);
        assert_eq!(
            (counted.shots, counted.jumps),
            (made.shots, made.jumps),
            "{frames} frames a second"
        );
        assert!(
            (counted.look - made.look).abs() <= 0.125,
            "{frames} frames a second: {counted:?}, {made:?}"
        );
    }
}

#[test]
fn a_late_press_counts_once_with_its_own_aim_and_identity() {
    let (presses, seen) = log();
    let game = Toy::with(move |sim| {
        sim.each_controlled(|_, controls, _: &mut Body| {
            presses.borrow_mut().extend(controls.fire.pressed().map(|cause| (cause, sim.phase())));
        });
    });
    let mut lab = Lab::new(game, Link::rtt_ms(100), 1);
    let player = lab.join();
    let figure = lab.figure(player);
    lab.hold(player, Controls { aim: 1, ..Controls::default() });
    lab.run(100);
    lab.tap(player, Controls { aim: 7, ..fire() });
    lab.blackout(true, 2);
    for _ in 0..30 {
        assert_eq!(
            lab.shown::<Tally>(player, figure).unwrap().shots,
            1,
            "the replay carries the press"
        );
        lab.blackout(true, 1);
    }
    assert_eq!(lab.truth::<Tally>(figure).shots, 0);
    lab.settle().unwrap();
    assert_eq!(lab.truth::<Tally>(figure), Tally { shots: 1, aim: 7, ..Tally::default() });
    let seen = seen.take();
    assert!(seen.iter().all(|(cause, _)| *cause == seen[0].0));
    assert_eq!(seen.iter().filter(|(_, phase)| *phase == Phase::Server).count(), 1);
}

#[test]
fn a_press_later_than_the_limit_does_not_count() {
    for (outage, shots) in [(55, 1), (70, 0)] {
        let mut lab = Lab::new(Toy::new(), Link::rtt_ms(20), 1);
        let player = lab.join();
        lab.run(200);
        lab.tap(player, fire());
        lab.blackout(true, outage);
        lab.settle().unwrap();
        assert_eq!(lab.truth::<Tally>(lab.figure(player)).shots, shots);
    }
}

#[test]
fn a_client_with_a_fast_clock_gains_nothing_and_steers_nobody_else() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(60), 1);
    let (cheat, honest) = (lab.join(), lab.join());
    lab.set_link(cheat, Link::rtt_ms(60).drift(0.5).duplicate(1.0));
    lab.hold(cheat, walk(1.0));
    lab.run(600);
    assert!((550.0..=600.0).contains(&lab.truth::<Body>(lab.figure(cheat)).x));
    assert_eq!(lab.truth::<Body>(lab.figure(honest)).x, 0.0);
}

/// A report of a walking player, from a match that began at `start_tick`.
fn report_from(start_tick: u64) -> Vec<u8> {
    let (reports, seen) = log();
    let config = ServerConfig { start_tick: Tick(start_tick), ..ServerConfig::default() };
    let mut lab = Lab::with_config(Toy::new(), config, Link::rtt_ms(20), 1);
    let player = lab.join();
    lab.intercept(move |packet| {
        reports.borrow_mut().extend(packet.to_server.then(|| packet.bytes.clone()));
        true
    });
    lab.hold(player, walk(1.0));
    lab.run(3);
    seen.take().pop().unwrap()
}

#[test]
fn input_stamped_far_from_now_is_dropped_and_counted() {
    for (start, refused) in
        [(1_000, true), (10_100, false), (10_400, false), (10_600, true), (5_000_000, true)]
    {
        let config = ServerConfig { start_tick: Tick(10_000), ..ServerConfig::default() };
        let mut lab = Lab::with_config(Toy::new(), config, Link::rtt_ms(20), 1);
        let player = lab.join();
        lab.run(60);
        lab.blackout(true, 150);
        let (now, before) = (lab.now(), lab.server().stats(player).unwrap());
        let _ = lab.server_mut().receive(now, player, Channel::Datagram, &report_from(start));
        let after = lab.server().stats(player).unwrap();
        assert_eq!(
            (after.refused_inputs > 0, after.inputs > before.inputs),
            (refused, !refused),
            "from {start}"
        );
    }
}

#[test]
fn a_clients_own_nan_never_reaches_the_game() {
    let mut lab = Lab::new(Toy::new(), rough(), 1);
    let player = lab.join();
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        lab.hold(player, Controls { look: bad, ..walk(bad) });
        lab.run(30);
    }
    lab.tap(player, Controls { look: 1.0, ..walk(0.0) });
    lab.run(1);
    lab.settle().unwrap();
    assert_eq!(lab.truth::<Body>(lab.figure(player)).x, 0.0);
    assert_eq!(lab.truth::<Tally>(lab.figure(player)).look, 1.0);
}

/// Two builds whose inputs have the same description, and of which one can hold anything.
mod forged {
    use super::*;

    #[derive(Field, Clone, Default, PartialEq, Debug)]
    enum Gear {
        #[default]
        Low,
        High,
    }

    #[derive(Input, Clone, Default)]
    struct Honest(f32, Gear, u8);

    #[derive(Input, Clone, Default)]
    struct Raw(i32, i32, i32);

    struct Plain<I>(Box<dyn Fn(&I)>);

    impl<I: Input> Game for Plain<I> {
        type Input = I;

        fn schema(_: &mut Schema) {}

        fn tick(&self, sim: &Sim<Self>) {
            sim.input(PlayerId(0)).inspect(|input| self.0(input));
        }
    }

    /// What the game saw when a client sent `raw`, and how many reports were malformed.
    fn send(raw: Raw) -> ((f32, Gear, u8), u64) {
        let (inputs, seen) = log();
        let mut server = Server::new(Plain(Box::new(move |input: &Honest| {
            inputs.borrow_mut().push(input.clone())
        })));
        let mut client = Client::new(Plain::<Raw>(Box::new(|_| {})));
        let player = server.connect(ms(0));
        client.poll_transmit();
        let mut honest = Client::new(Plain::<Honest>(Box::new(|_| {})));
        let (channel, hello) = honest.poll_transmit().unwrap();
        server.receive(ms(0), player, channel, hello).unwrap();
        for now in (0..1_000).step_by(10).map(ms) {
            server.update(now, &mut Vec::new());
            while let Some((_, channel, bytes)) = server.poll_transmit() {
                let _ = client.receive(now, channel, bytes);
            }
            client.update(now, raw.clone(), &mut Vec::new());
            while let Some((channel, bytes)) = client.poll_transmit() {
                let _ = server.receive(now, player, channel, bytes);
            }
        }
        let Honest(float, gear, byte) = seen.take().pop().unwrap();
        ((float, gear, byte), server.stats(player).unwrap().traffic.malformed)
    }

    #[test]
    fn a_value_that_the_input_type_cannot_hold_never_reaches_the_game() {
        let bits = |float: f32| float.to_bits() as i32;
        assert_eq!(send(Raw(bits(1.5), 1, 200)), ((1.5, Gear::High, 200), 0));
        for raw in [
            Raw(bits(f32::NAN), 1, 1),
            Raw(bits(f32::INFINITY), 1, 1),
            Raw(0, 2, 1),
            Raw(0, -1, 1),
            Raw(0, 1, 256),
        ] {
            let (seen, malformed) = send(raw);
            assert_eq!(seen, (0.0, Gear::Low, 0));
            assert!(malformed > 10);
        }
    }
}

#[test]
fn what_was_pressed_long_ago_in_an_outage_does_not_fire_afterwards() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(50), 1);
    let player = lab.join();
    lab.set_link(player, Link::rtt_ms(50).loss(1.0));
    lab.run(120);
    lab.tap(player, Controls { look: 5.0, ..fire() });
    lab.run(360);
    lab.settle().unwrap();
    assert_eq!(lab.truth::<Tally>(lab.figure(player)), Tally::default());
}

#[derive(Field, Clone, Default)]
enum Act {
    #[default]
    Rest,
    Cast(Press),
}

#[derive(Input, Clone, Default)]
struct Wide {
    pose: [[f32; 7]; 3],
    act: Act,
}

#[derive(Clone)]
struct Casts(Log<Tick>);

impl Game for Casts {
    type Input = Wide;

    fn schema(_: &mut Schema) {}

    fn tick(&self, sim: &Sim<Self>) {
        if let Some(Wide { act: Act::Cast(press), .. }) = sim.input(PlayerId(0)) {
            self.0.borrow_mut().extend((sim.is_server() && press.is_pressed()).then(|| sim.tick()));
        }
    }
}

#[test]
fn a_press_counts_inside_an_enum_and_among_inputs_too_wide_to_repeat() {
    let (casts, seen) = log();
    let mut lab = Lab::new(Casts(casts), Link::rtt_ms(50), 1);
    let (player, mut rng) = (lab.join(), fastrand::Rng::with_seed(1));
    lab.set_frame_rate(player, 144.0);
    for outage in 0..50 {
        lab.tap(player, Wide { act: Act::Cast(Press::when(true)), ..Wide::default() });
        for (link, ticks) in [(Link::rtt_ms(50).loss(1.0), outage), (Link::rtt_ms(50), 20)] {
            lab.set_link(player, link);
            lab.run_with(ticks, |_, _, _| Wide { pose: [[rng.f32(); 7]; 3], act: Act::Rest });
        }
    }
    assert_eq!(seen.take().len(), 50);
}
