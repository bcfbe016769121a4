//! Games with one planted mistake each.

use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};
use std::cell::Cell;
use std::rc::Rc;

fn explaining<const N: usize>(game: Toy) -> (Lab<Toy>, [PlayerId; N]) {
    let (mut lab, players) = settled(game, Link::rtt_ms(120).jitter_ms(5), 1);
    lab.client_mut(players[0]).explain_rollbacks(true);
    lab.run(30);
    lab.take_events(players[0]);
    (lab, players)
}

fn explanations(lab: &mut Lab<Toy>, player: PlayerId) -> Vec<Explanation> {
    lab.run(90);
    let of = |event| if let Event::RolledBack(it) = event { Some(*it) } else { None };
    lab.take_events(player).into_iter().filter_map(of).collect()
}

#[track_caller]
fn all_blame(lab: &mut Lab<Toy>, player: PlayerId, field: &str, blame: Blame) {
    let all = explanations(lab, player);
    assert!(
        !all.is_empty() && all.iter().all(|it| (&it.field[..], it.blame) == (field, blame)),
        "{all:#?}"
    );
}

#[test]
fn a_write_on_the_server_is_told_in_full() {
    let (mut lab, [player]) = explaining(Toy::new());
    let (figure, tick, before) =
        (lab.figure(player), lab.server().tick() + 1, lab.client(player).stats());
    lab.set(figure, |body: &mut Body| body.x = 2.5);
    let [it] = &explanations(&mut lab, player)[..] else { panic!() };
    let depth = lab.client(player).stats().replayed_ticks - before.replayed_ticks;
    let text = format!(
        "tick {tick}, {figure}: `Body.x` was predicted as 0.0, but is 2.5. Replayed {depth} ticks. Likely cause: only the server wrote it"
    );
    assert_eq!((it.to_string(), it.blame), (text, Blame::ServerWrite));
}

#[test]
fn a_rule_that_only_the_server_runs_is_blamed_while_the_input_varies_in_time() {
    let (mut lab, [player]) = explaining(Toy::with(|sim| {
        sim.each(|_, tally: &mut Tally| {
            tally.jumps += u32::from(sim.is_server() && sim.tick().0 % 20 == 0)
        });
    }));
    lab.run_with(200, |_, client, _| walk((client.view().time().tick.0 % 7) as f32));
    all_blame(&mut lab, player, "Tally.jumps", Blame::ServerWrite);
}

#[test]
fn late_input_is_blamed() {
    for lost_both_ways in [false, true] {
        let (mut lab, [player]) = explaining(Toy::new());
        lab.hold(player, walk(1.0));
        lab.intercept(move |packet| !packet.to_server && !lost_both_ways);
        lab.run(25);
        lab.heal();
        all_blame(&mut lab, player, "Body.x", Blame::OwnInputLate);
    }
}

#[test]
fn a_guess_at_another_players_input_is_blamed() {
    let (mut lab, [player, other]) = explaining(Toy::new());
    let figure = lab.figure(other);
    lab.server_mut().edit(|sim| _ = sim.entity(figure).predicted_by(Predictors::Everyone));
    explanations(&mut lab, player);
    lab.hold(other, walk(1.0));
    all_blame(&mut lab, player, "Body.x", Blame::OtherInputGuessed);
    lab.tap(other, Controls { walk: 1.0, ..fire() });
    all_blame(&mut lab, player, "Tally.shots", Blame::OtherInputGuessed);
}

#[test]
fn hidden_state_is_blamed() {
    let count = Cell::new(0);
    let (mut lab, [player]) = explaining(Toy::with(move |sim| {
        sim.each(|_, tally: &mut Tally| tally.aim = count.replace(count.get() + 1));
    }));
    all_blame(&mut lab, player, "Tally.aim", Blame::NotDeterministic);
}

#[test]
fn a_bad_link_does_not_make_a_pure_game_look_otherwise() {
    let (mut lab, [player]) = explaining(Toy::with(|sim| {
        sim.each(|_, tally: &mut Tally| {
            tally.jumps += u32::from(sim.is_server() && sim.tick().0 % 15 == 0)
        });
    }));
    lab.set_link(player, Link::rtt_ms(120).jitter_ms(40).loss(0.05));
    lab.run(1_500);
    all_blame(&mut lab, player, "Tally.jumps", Blame::ServerWrite);
}

#[test]
fn a_clock_is_blamed_in_a_game_that_also_reads_what_rests() {
    let now = Rc::new(Cell::new(0));
    let clock = now.clone();
    let (mut lab, [player]) = explaining(Toy::with(move |sim| {
        let wind: i32 = sim.iter::<Mark>().map(|it| it.1.0).sum();
        sim.each(|_, tally: &mut Tally| tally.aim = wind + clock.get());
    }));
    lab.spawn(Mark(7));
    explanations(&mut lab, player);
    for _ in 0..5 {
        now.set(now.get() + 1);
        lab.run(30);
    }
    all_blame(&mut lab, player, "Tally.aim", Blame::NotDeterministic);
}

#[test]
fn reading_what_is_not_predicted_is_blamed() {
    let (mut lab, [player]) = explaining(Toy::with(|sim| {
        let wind = sim.iter::<Mark>().map(|it| it.1.0).sum();
        sim.each(|_, tally: &mut Tally| tally.aim = wind);
    }));
    lab.spawn(Mark(7));
    all_blame(&mut lab, player, "Tally.aim", Blame::UnpredictedEntity);
}

#[test]
fn existence_components_and_writes_to_others_are_named() {
    let (mut lab, [player]) = explaining(Toy::on_fire(|sim, press, shooter| {
        match sim.get::<Tally>(shooter).unwrap().aim {
            _ if sim.is_server() => {}
            0 => _ = sim.cause(press).spawn(body(0.0)),
            1 => _ = sim.entity(shooter).insert(Mark(0)),
            2 => sim
                .iter::<Health>()
                .for_each(|it| _ = sim.update(it.0, |it: &mut Health| it.points -= 1)),
            _ => sim.iter::<Health>().for_each(|it| sim.despawn(it.0)),
        }
    }));
    lab.spawn(health(5));
    lab.run(60);
    let all = [
        ["existence", "present", "absent"],
        ["Mark", "present", "absent"],
        ["Health.points", "4", "5"],
        ["existence", "absent", "present"],
    ];
    for (aim, expected) in (0..).zip(all) {
        lab.tap(player, Controls { aim, ..fire() });
        let [it] = &explanations(&mut lab, player)[..] else { panic!("{expected:?}") };
        assert_eq!([&it.field, &it.predicted, &it.confirmed], expected);
    }
}

#[test]
fn offenders_are_ranked_and_nothing_is_said_while_it_is_off() {
    let (mut lab, [player]) = explaining(Toy::new());
    lab.set(lab.figure(player), |body: &mut Body| body.x = 1.0);
    lab.run(30);
    lab.run_contradicting(player, 20);
    lab.run(30);
    let offenders = lab.client(player).offenders().unwrap();
    assert_eq!(Vec::from_iter(offenders.ranked().iter().map(|it| it.0)), ["Tally.jumps", "Body.x"]);
    assert!(offenders.to_string().lines().last().unwrap().trim().starts_with("1 "), "{offenders}");

    lab.client_mut(player).explain_rollbacks(false);
    lab.take_events(player);
    lab.run_contradicting(player, 20);
    assert_eq!((explanations(&mut lab, player), lab.client(player).offenders()), (vec![], None));
}
