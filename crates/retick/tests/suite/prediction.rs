use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};
use std::rc::Rc;

#[test]
fn input_moves_its_owner_on_the_next_tick_and_others_later() {
    let mut lab = Lab::new(Toy::new(), rough(), 1);
    let (walker, watcher) = (lab.join(), lab.join());
    let figure = lab.figure(walker);
    lab.run(120);
    lab.hold(walker, walk(1.0));
    lab.run(2);
    assert!(shown_x(&lab, walker, figure) > 0.0);
    assert_eq!(lab.truth::<Body>(figure).x, 0.0);
    assert_eq!(shown_x(&lab, watcher, figure), 0.0);
    assert!(lab.client(walker).view().is_predicted(figure));
    assert!(!lab.client(watcher).view().is_predicted(figure));
    lab.run(30);
    assert!(shown_x(&lab, watcher, figure) > 0.0);
    lab.settle().unwrap();
}

#[test]
fn a_player_alone_never_rolls_back_while_inputs_are_in_time() {
    let mut punctual = 0;
    for seed in 0..20 {
        let mut lab = Lab::new(Toy::new(), rough(), seed);
        let (player, mut rng) = (lab.join(), fastrand::Rng::with_seed(seed));
        lab.run_with(600, |_, _, _| Controls {
            look: rng.f32(),
            fire: Press::when(rng.u8(..9) == 0),
            ..walk(rng.f32())
        });
        lab.settle().unwrap();
        if lab.server().stats(player).unwrap().late_inputs == 0 {
            assert_eq!(lab.client(player).stats().rollbacks, 0, "seed {seed}");
            punctual += 1;
        }
    }
    assert!(punctual >= 10, "inputs were late in {} of 20 matches", 20 - punctual);
}

#[test]
fn a_wrong_prediction_is_repaired_within_one_update() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(200), 1);
    let player = join_with(&mut lab, ClientConfig { smoothing: ms(0), ..ClientConfig::default() });
    let figure = lab.figure(player);
    lab.hold(player, walk(1.0));
    lab.run(300);
    lab.set(figure, |body: &mut Body| body.x += 100.0);
    let mut steps = Vec::new();
    for _ in 0..30 {
        let before = shown_x(&lab, player, figure);
        lab.run(1);
        steps.push((shown_x(&lab, player, figure) - before).round());
    }
    steps.retain(|&step| step != 1.0);
    assert_eq!(steps, [101.0], "the stored inputs are replayed on top of the correction");
    assert_eq!(lab.client(player).stats().rollbacks, 1);
}

#[test]
fn the_hooks_and_the_replay_run_in_order_and_know_their_phase() {
    let (calls, seen) = log();
    let note = |what: &'static str| -> Rule {
        let calls = calls.clone();
        Rc::new(move |sim| {
            let x = sim.iter::<Body>().next().map(|(_, body)| body.x);
            calls.borrow_mut().push((what, sim.phase(), sim.tick(), x));
        })
    };
    let game =
        Toy { rule: note("tick"), before_rollback: note("before"), after_restore: note("after") };
    let mut lab = Lab::new(game, Link::rtt_ms(100), 1);
    let player = lab.join();
    lab.run(100);
    seen.take();
    lab.set(lab.figure(player), |body: &mut Body| body.x = 5.0);
    let wrong_from = lab.server().tick() + 1;
    lab.run(20);

    let (server, client): (Vec<_>, Vec<_>) =
        seen.take().into_iter().partition(|call| call.1 == Phase::Server);
    assert_eq!(server.len(), 20);
    let before = client.iter().position(|call| call.0 == "before").unwrap();
    let newest = client[before - 1].2;
    let mut expected = vec![
        ("tick", Phase::Prediction, newest, Some(0.0)),
        ("before", Phase::Rollback, newest, Some(0.0)),
        ("after", Phase::Rollback, wrong_from, Some(0.0)),
    ];
    expected.extend(
        (wrong_from.0 + 1..=newest.0).map(|tick| ("tick", Phase::Rollback, Tick(tick), Some(5.0))),
    );
    expected.push(("tick", Phase::Prediction, newest + 1, Some(5.0)));
    assert_eq!(client[before - 1..][..expected.len()], expected);
}

#[test]
fn a_change_that_only_the_client_made_is_corrected() {
    let game = Toy::with(|sim| {
        if sim.phase() == Phase::Prediction && sim.tick() == Tick(100) {
            sim.each(|entity, tally: &mut Tally| {
                tally.jumps = 9;
                sim.entity(entity).insert(Mark(1)).remove::<Body>();
            });
        }
    });
    let mut lab = Lab::new(game, rough(), 2);
    let player = lab.join();
    let (figure, mut was_wrong) = (lab.figure(player), false);
    for _ in 0..150 {
        lab.run(1);
        was_wrong |= lab.shown(player, figure) == Some(Mark(1))
            && lab.shown::<Body>(player, figure).is_none();
    }
    assert!(was_wrong);
    lab.settle().unwrap();
    assert_eq!(lab.shown(player, figure), Some(Tally::default()));
}

#[test]
fn local_state_is_rewound_with_the_rest() {
    let game = Toy::with(|sim| {
        sim.each(|entity, _: &mut Tally| {
            let mut notes = sim.get::<Notes>(entity).unwrap_or_default();
            notes.0.push(sim.tick().0);
            sim.entity(entity).insert(notes);
        });
    });
    let mut lab = Lab::new(game, rough(), 3);
    let player = lab.join();
    let figure = lab.figure(player);
    for _ in 0..20 {
        lab.set(figure, |body: &mut Body| body.x += 1.0);
        lab.run(7);
    }
    assert!(lab.client(player).stats().rollbacks >= 15);
    let Notes(ticks) = lab.shown(player, figure).unwrap();
    assert!(ticks.len() > 130 && ticks.is_sorted_by(|a, b| a + 1 == *b), "{ticks:?}");
}

/// The first two of four bodies arrive without the others, and one of them shoves the third.
#[test]
fn the_whole_predicted_set_replays_from_a_partial_snapshot() {
    let (replays, seen) = log();
    let game = Toy::with(move |sim| {
        let marked: Vec<_> = sim.iter::<Mark>().filter(|(id, _)| sim.simulates(*id)).collect();
        let [_, (_, Mark(shove_at)), (c, _), _] = marked[..] else { return };
        if sim.tick().0 == shove_at as u64 {
            sim.update(c, |body: &mut Body| body.drift = 1.0);
        }
        replays.borrow_mut().push((sim.phase(), sim.tick(), sim.get::<Body>(c).unwrap().x));
    });
    let config = ServerConfig { partial_snapshots: Some(2), ..ServerConfig::default() };
    let mut lab = Lab::with_config(game, config, Link::rtt_ms(200), 1);
    let player = lab.join();
    let bodies: Vec<_> = (0..4)
        .map(|_| lab.server_mut().edit(|sim| sim.spawn((body(0.0), Mark(0))).owned_by(player).id()))
        .collect();
    lab.run(400);
    let (rollbacks, shove_at) = (lab.client(player).stats().rollbacks, lab.server().tick() + 3);
    seen.take();
    lab.set(bodies[1], |mark: &mut Mark| mark.0 = shove_at.0 as i32);
    // Both blocks have changed, so the snapshot can speak for only one of them.
    lab.set(bodies[3], |body: &mut Body| body.x = 0.5);
    lab.run(60);

    let seen = seen.take();
    let replayed: Vec<_> =
        seen.iter().filter(|call| call.0 == Phase::Rollback && call.1 >= shove_at).collect();
    assert!(replayed.len() > 5);
    assert!(replayed.iter().all(|(_, tick, x)| *x == tick.since(shove_at) as f32), "{replayed:?}");
    assert_eq!(lab.client(player).stats().rollbacks - rollbacks, 2, "one for each surprise");
    lab.set(bodies[2], |body: &mut Body| body.drift = 0.0);
    lab.settle().unwrap();
}

#[derive(State, Clone, Default, Debug)]
struct Gauges {
    #[net(step = 0.01)]
    stepped: f32,
    #[net(snap = 0.01)]
    snapped: f32,
    #[net(tolerance = 0.01)]
    tolerant: f64,
    throttle: f32,
}

#[derive(Input, Clone, Default)]
struct Throttle(#[net(step = 0.1)] f32);

/// Adds its `error` to the tolerant gauge, as a platform with other floats would.
#[derive(Clone)]
struct Dials {
    error: f64,
}

impl Game for Dials {
    type Input = Throttle;

    fn schema(schema: &mut Schema) {
        schema.state::<Gauges>();
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn(Gauges { stepped: 123.123_46, ..Gauges::default() }).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|_, Throttle(throttle), gauges: &mut Gauges| {
            if *throttle != 0.0 {
                gauges.stepped += 0.002;
                gauges.snapped += 0.013;
                gauges.tolerant += 1.0 + self.error;
                gauges.throttle = *throttle;
            }
        });
    }
}

#[test]
fn rounding_neither_stops_growth_nor_causes_rollbacks() {
    let mut lab = Lab::new(Dials { error: 0.0 }, Link::rtt_ms(100).jitter_ms(5), 1);
    let (player, watcher) = (lab.join(), lab.join());
    let entity = lab.figure(player);
    lab.hold(player, Throttle(0.87));
    lab.run(300);
    let moving = lab.shown::<Gauges>(watcher, entity).unwrap().stepped;
    assert_eq!(moving, (f64::from(moving) * 100.0).round() as f32 / 100.0, "others get steps");
    lab.settle().unwrap();

    let (truth, own) = (lab.truth::<Gauges>(entity), lab.shown::<Gauges>(player, entity).unwrap());
    let ticks = truth.tolerant as usize;
    assert!(ticks > 290);
    assert_eq!(truth.stepped, (0..ticks).fold(123.123_46_f32, |sum, _| sum + 0.002));
    assert_eq!(truth.snapped, (ticks as f64 * 0.01) as f32);
    assert_eq!(
        (own.stepped.to_bits(), own.snapped.to_bits()),
        (truth.stepped.to_bits(), truth.snapped.to_bits())
    );
    assert_eq!((own.throttle, truth.throttle), (0.9, 0.9), "the client uses the rounded input too");
    assert_eq!(lab.client(player).stats().rollbacks, 0);
}

#[test]
fn a_tolerance_absorbs_small_differences_between_platforms() {
    let mut lab = Lab::new(Dials { error: 0.0 }, Link::rtt_ms(100), 1);
    let player = lab.join_with(Client::new(Dials { error: 1e-4 }));
    lab.hold(player, Throttle(1.0));
    lab.run(90);
    assert_eq!(lab.client(player).stats().rollbacks, 0);
    lab.run(910);
    // The error grows by a hundredth of the tolerance in each tick.
    assert_eq!(lab.client(player).stats().rollbacks, 9);
    lab.settle().unwrap();
}

#[test]
fn leaning_on_a_resting_entity_stops_rolling_back() {
    let game = Toy::with(|sim| {
        for (wall, _) in sim.iter::<Mark>() {
            let limit = sim.get::<Body>(wall).unwrap().x;
            sim.each(|_, (body, _): &mut (Body, Tally)| body.x = body.x.min(limit));
        }
    });
    let mut lab = Lab::new(game, Link::rtt_ms(100).jitter_ms(5), 1);
    let wall = lab.spawn((Body { x: 0.0, drift: 0.012_345_67 }, Mark(0)));
    let player = lab.join();
    lab.hold(player, walk(1.0));
    lab.run(60);
    lab.set(wall, |body: &mut Body| body.drift = 0.0);
    lab.run(90);
    let rollbacks = lab.client(player).stats().rollbacks;
    assert!(rollbacks > 0);
    lab.run(600);
    assert_eq!(lab.client(player).stats().rollbacks, rollbacks);
    assert_eq!(shown_x(&lab, player, wall), lab.truth::<Body>(wall).x);
}

#[test]
fn latency_beyond_the_rollback_limit_becomes_input_delay() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(500).jitter_ms(5).loss(0.01), 1);
    let player =
        join_with(&mut lab, ClientConfig { max_rollback_ticks: 10, ..ClientConfig::default() });
    let figure = lab.figure(player);
    lab.run(300);
    assert!((20..=26).contains(&lab.client(player).stats().input_delay_ticks));
    lab.hold(player, walk(1.0));
    lab.run(18);
    assert_eq!(shown_x(&lab, player, figure), 0.0);
    lab.run(10);
    assert!(shown_x(&lab, player, figure) > 0.0);
    for _ in 0..300 {
        let before = lab.client(player).stats().replayed_ticks;
        lab.set(figure, |body: &mut Body| body.x += 0.5);
        lab.run(1);
        assert!(lab.client(player).stats().lead_ticks <= 10);
        assert!(lab.client(player).stats().replayed_ticks - before <= 10);
    }
    assert!(lab.client(player).stats().rollbacks > 150);
    lab.settle().unwrap();
}

#[test]
fn only_a_stall_beyond_the_rollback_limit_resynchronises() {
    let mut lab = Lab::new(Toy::new(), rough(), 1);
    let player = lab.join();
    lab.hold(player, walk(1.0));
    for (stall, resyncs) in [(600, 0), (2_000, 1)] {
        lab.stall_client(player, ms(stall));
        lab.run(240);
        assert_eq!(lab.client(player).stats().resyncs, resyncs);
    }
    lab.settle().unwrap();
}

#[test]
fn a_late_joiner_takes_over_what_the_server_was_driving() {
    let mut lab = Lab::new(Toy::new(), rough(), 4);
    let vehicle = lab.spawn((Body { x: 0.0, drift: 0.123 }, Tally::default()));
    lab.run(500);
    let player = lab.join();
    lab.run(60);
    lab.take_events(player);
    lab.server_mut().edit(|sim| sim.entity(vehicle).controlled_by(player).id());
    lab.hold(player, walk(1.0));
    lab.run(200);
    assert!(lab.client(player).view().is_predicted(vehicle));
    assert!(shown_x(&lab, player, vehicle) > lab.truth::<Body>(vehicle).x);
    assert!(lab.client(player).stats().rollbacks <= 2);

    lab.server_mut().edit(|sim| sim.entity(vehicle).disown().insert(body(7.0)).id());
    lab.settle().unwrap();
    assert!(!lab.client(player).view().is_predicted(vehicle));
    assert_eq!(lab.take_events(player), [], "it is one entity throughout");
}

#[test]
fn a_local_component_comes_to_the_predictor_alone() {
    let mut lab = Lab::new(
        Toy::with(|sim| sim.each(|_, (body, _): &mut (Body, Notes)| body.x += 1.0)),
        rough(),
        1,
    );
    let (owner, other) = (lab.join(), lab.join());
    let figure = lab.figure(owner);
    lab.server_mut().edit(|sim| sim.entity(figure).insert(Notes(vec![1])).id());
    lab.run(300);
    assert_eq!(
        (lab.shown(owner, figure), lab.shown::<Notes>(other, figure)),
        (Some(Notes(vec![])), None)
    );
    assert_eq!(lab.client(owner).stats().rollbacks, 1);
}
