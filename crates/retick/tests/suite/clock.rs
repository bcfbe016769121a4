use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

/// Runs with a walking player, and checks that neither displayed time ever goes back.
fn run_forwards(lab: &mut Lab<Toy>, player: PlayerId, ticks: u64) {
    let times = |client: &Client<Toy>| [client.view().time(), client.view().predicted_time()];
    let mut last = times(lab.client(player));
    lab.run_with(ticks, |_, client, _| {
        let now = times(client);
        assert!(now[0] >= last[0] && now[1] >= last[1], "time went from {last:?} to {now:?}");
        last = now;
        walk(1.0)
    });
}

fn late(lab: &Lab<Toy>, player: PlayerId) -> u64 {
    lab.server().stats(player).unwrap().late_inputs
}

/// How far the two displayed times are ahead of and behind the server, in ticks.
fn offsets(lab: &Lab<Toy>, player: PlayerId) -> (f64, f64) {
    let (view, tick) = (lab.client(player).view(), lab.server().tick());
    (view.predicted_time().ticks_after(tick), -view.time().ticks_after(tick))
}

#[test]
fn a_match_is_the_same_wherever_ticks_wrap_on_the_wire() {
    let play = |start_tick| {
        let config = ServerConfig { start_tick: Tick(start_tick), ..ServerConfig::default() };
        let mut lab = Lab::with_config(Toy::new(), config, rough(), 5);
        let (player, watcher) = (lab.join(), lab.join());
        let (figure, mut trace) = (lab.figure(player), Vec::new());
        for tick in 0..600 {
            lab.hold(
                player,
                Controls { fire: Press::when(tick % 11 == 0), ..walk((tick / 20 % 3) as f32) },
            );
            lab.set(figure, |body: &mut Body| body.x += f32::from(tick % 50 == 0));
            lab.run(1);
            trace.push(
                [player, watcher]
                    .map(|who| (lab.shown::<Body>(who, figure), lab.shown::<Tally>(who, figure))),
            );
        }
        lab.settle().unwrap();
        (trace, lab.client(player).stats().rollbacks, late(&lab, player))
    };
    let usual = play(10_000);
    for start in [0, (1 << 16) - 300, (1 << 24) - 300, (1 << 32) - 300, limits::MAX_START_TICK] {
        assert!(play(start) == usual, "from tick {start}");
    }
}

#[test]
fn a_match_outlasts_the_wrap_of_packet_numbers() {
    let mut lab = Lab::new(Toy::new(), rough(), 1);
    let player = lab.join();
    run_forwards(&mut lab, player, 70_000);
    assert_eq!(lab.client(player).stats().traffic.malformed, 0);
    assert!(late(&lab, player) < 140, "{} late inputs", late(&lab, player));
    lab.settle().unwrap();
}

#[test]
fn a_clean_link_gets_the_least_lead_and_delay() {
    for (rtt, seed) in [(0, 1), (30, 2), (100, 3), (300, 4)] {
        let mut lab = Lab::new(Toy::new(), Link::rtt_ms(rtt), seed);
        let player = lab.join();
        run_forwards(&mut lab, player, 400);
        let (one_way, (ahead, behind)) = (f64::from(rtt) * 0.03, offsets(&lab, player));
        assert!(
            ahead < one_way + 1.5 && behind < one_way + 1.5,
            "{rtt} ms: {ahead} ahead, {behind} behind"
        );
        assert!(lab.client(player).stats().buffered_ticks >= 0.0);
        assert!(lab.client(player).stats().round_trip.abs_diff(ms(rtt.into())) <= ms(1));
        assert_eq!(late(&lab, player), 0);
    }
}

#[test]
fn the_lead_settles_on_a_clock_that_drifts() {
    for drift in [0.02, -0.02] {
        let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100).jitter_ms(3).drift(drift), 1);
        let player = lab.join();
        run_forwards(&mut lab, player, 900);
        let settled = late(&lab, player);
        for _ in 0..60 {
            run_forwards(&mut lab, player, 61);
            let (ahead, behind) = offsets(&lab, player);
            assert!(ahead < 5.0 && behind < 5.0, "drift {drift}: {ahead} ahead, {behind} behind");
        }
        assert_eq!(late(&lab, player), settled, "drift {drift}");
        assert!(settled < 10, "drift {drift}: {settled} late");
    }
}

#[test]
fn both_buffers_follow_latency_up_and_down() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(30).jitter_ms(2), 1);
    let player = lab.join();
    run_forwards(&mut lab, player, 400);
    for rtt in [400, 30, 400, 30] {
        lab.set_link(player, Link::rtt_ms(rtt).jitter_ms(2));
        run_forwards(&mut lab, player, 90);
        let adapted = late(&lab, player);
        run_forwards(&mut lab, player, 330);
        assert_eq!(late(&lab, player), adapted, "at {rtt} ms");
        let (one_way, (ahead, behind)) = (f64::from(rtt) * 0.03, offsets(&lab, player));
        assert!(
            (ahead - one_way).abs() < 2.0 && (behind - one_way).abs() < 2.0,
            "{rtt} ms: {ahead}, {behind}"
        );
        assert!(lab.client(player).stats().buffered_ticks >= 0.0);
    }
    lab.settle().unwrap();
}

#[test]
fn the_buffers_can_be_set_by_hand() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100), 1);
    let config = ClientConfig {
        interpolation_delay: Some(ms(200)),
        input_margin: Some(ms(100)),
        ..ClientConfig::default()
    };
    let player = join_with(&mut lab, config);
    run_forwards(&mut lab, player, 300);
    let (ahead, behind) = offsets(&lab, player);
    assert!((ahead - 9.5).abs() <= 1.0 && (behind - 15.0).abs() <= 1.0, "{ahead}, {behind}");
}

#[test]
fn a_client_regains_control_within_a_second_of_a_long_stall() {
    for seed in 0..5 {
        let churn = Toy::with(|sim| {
            if sim.is_server() && sim.tick().0 < 3_500 {
                sim.each(|entity, mark: &mut Mark| {
                    mark.0 += 1;
                    if mark.0 == 50 {
                        sim.despawn(entity);
                    }
                });
                sim.spawn(Mark(0));
            } else {
                sim.each(|entity, _: &mut Mark| sim.despawn(entity));
            }
        });
        let mut lab = Lab::new(churn, rough(), seed);
        let player = lab.join();
        let figure = lab.figure(player);
        let carried = lab.server_mut().edit(|sim| sim.spawn(body(1.0)).owned_by(player).id());
        lab.run(120);
        lab.stall_client(player, ms(60_000));
        lab.run(300);
        lab.server_mut().edit(|sim| sim.despawn(carried));
        let sent = lab.server().stats(player).unwrap().traffic.bytes_sent;
        lab.run(3_300);
        let idle = lab.server().stats(player).unwrap().traffic.bytes_sent - sent;
        assert!(
            idle < 3_300 * 16,
            "seed {seed}: {idle} bytes were queued for a client that reads none"
        );

        run_forwards(&mut lab, player, 60);
        let (x, stats) = (lab.truth::<Body>(figure).x, lab.client(player).stats());
        assert!(x > 20.0 && shown_x(&lab, player, figure) > x, "seed {seed}");
        run_forwards(&mut lab, player, 60);
        assert!(lab.client(player).stats().rollbacks <= stats.rollbacks + 1, "seed {seed}");
        lab.settle().unwrap();
    }
}

#[test]
fn play_goes_on_after_the_server_stalls() {
    for stall in [100, 700, 3_000, 20_000] {
        let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100).jitter_ms(5), 1);
        let player = lab.join();
        run_forwards(&mut lab, player, 300);
        let tick = lab.server().tick();
        lab.stall_server(ms(stall));
        run_forwards(&mut lab, player, stall * 60 / 1_000 + 60);
        let made_up = lab.server().tick().since(tick) - 60;
        assert!(
            made_up.abs_diff(stall.min(1_000) * 60 / 1_000) <= 1,
            "{stall} ms: {made_up} ticks made up"
        );
        let (recovered, (ahead, behind)) = (late(&lab, player), offsets(&lab, player));
        assert!(ahead < 15.0 && behind < 15.0, "{stall} ms: {ahead} ahead, {behind} behind");
        assert!(recovered < 20, "{stall} ms: {recovered} late inputs");
        run_forwards(&mut lab, player, 600);
        assert_eq!(late(&lab, player), recovered, "{stall} ms");
        lab.settle().unwrap();
    }
}

#[test]
fn any_frame_rate_goes_with_any_tick_rate() {
    // With one frame a second, held keys go neutral between frames.
    for (tick_rate, frames) in [
        (1, 1.0),
        (3, 3.0),
        (1, 60.0),
        (10, 144.0),
        (60, 20.0),
        (60, 3.0),
        (60, 1.0),
        (128, 60.0),
        (1_000, 60.0),
    ] {
        let config = ServerConfig { tick_rate, ..ServerConfig::default() };
        let mut lab = Lab::with_config(Toy::new(), config, Link::rtt_ms(40).jitter_ms(2), 1);
        let player = lab.join();
        lab.set_frame_rate(player, frames);
        run_forwards(&mut lab, player, 5 * u64::from(tick_rate));
        let (before, settled) = (lab.truth::<Body>(lab.figure(player)).x, late(&lab, player));
        run_forwards(&mut lab, player, 10 * u64::from(tick_rate));
        let walked = lab.truth::<Body>(lab.figure(player)).x - before;
        assert!(
            walked == 10.0 * tick_rate as f32 || (frames == 1.0 && walked > 100.0),
            "{tick_rate} ticks and {frames} frames a second"
        );
        assert!(
            frames < f64::from(tick_rate).min(10.0) || late(&lab, player) == settled,
            "{tick_rate} ticks and {frames} frames a second"
        );
        lab.settle().unwrap();
    }
}

#[test]
fn packets_that_were_only_held_up_do_not_upset_the_lead() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(50), 1);
    let player = lab.join();
    run_forwards(&mut lab, player, 300);
    // In this moment only the server sends, so only its direction hiccups.
    lab.intercept(|packet| !packet.to_server);
    lab.set_link(player, Link::rtt_ms(50).hiccups(1.0, 400));
    run_forwards(&mut lab, player, 1);
    lab.heal();
    run_forwards(&mut lab, player, 10);
    let before = late(&lab, player);
    run_forwards(&mut lab, player, 300);
    assert_eq!(late(&lab, player), before);
}

#[test]
fn input_is_prompt_after_a_server_stall_whatever_the_settings() {
    for (tick_rate, max_rollback_ticks) in [(10, 64), (30, 64), (60, 600)] {
        let config = ServerConfig { tick_rate, ..ServerConfig::default() };
        let mut lab = Lab::with_config(Toy::new(), config, Link::rtt_ms(50), 1);
        let player =
            join_with(&mut lab, ClientConfig { max_rollback_ticks, ..ClientConfig::default() });
        let second = u64::from(tick_rate);
        lab.run(5 * second);
        lab.stall_server(ms(8_000));
        lab.run(8 * second + second / 2);
        lab.tap(player, fire());
        lab.run(second / 2);
        assert_eq!(
            lab.truth::<Tally>(lab.figure(player)).shots,
            1,
            "at {tick_rate} ticks a second"
        );
        let lost = lab.take_server_events().pop();
        assert!(
            matches!(lost, Some(ServerEvent::FellBehind(lost)) if lost.abs_diff(ms(7_000)) <= ms(100))
        );
    }
}
