use crate::toy::*;
use retick_lab::Lab;
use std::cell::Cell;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

fn unseeded() -> i32 {
    RandomState::new().hash_one(0) as i32
}

fn check(game: impl Fn() -> Toy) -> Result<(), String> {
    let mut lab = Lab::new(game(), rough(), 1);
    let player = lab.join();
    let checked = lab.check_determinism(&game(), |lab| {
        lab.spawn((Body { x: 0.0, drift: 0.3 }, Notes::default(), Mark(0)));
        lab.run_with(60, |_, _, _| Controls { walk: 1.0, ..fire() });
        lab.set(lab.figure(player), |body: &mut Body| body.x = 0.0);
        lab.run(30);
    });
    checked.map_err(|difference| difference.to_string())
}

#[track_caller]
fn finds_in_mark<F: Fn() -> i32 + 'static>(source: impl Fn() -> F) {
    let game = || {
        let source = source();
        Toy::with(move |sim| sim.each(|_, mark: &mut Mark| mark.0 = source()))
    };
    let problem = check(game).unwrap_err();
    assert!(problem.contains("`Mark.0` was ") && problem.ends_with(" in a replay"), "{problem}");
}

#[test]
fn spawns_effects_random_numbers_and_rewinding_replay_alike() {
    let game = || {
        Toy::on_fire(|sim, press, _| {
            let seen: f32 = sim.iter_seen::<Body>(press).map(|it| it.1.x).sum();
            let secret = sim.secret_random().map_or(0, |mut it| it.bits() as i32);
            sim.cause(press).spawn((body(seen), Mark(sim.cause(press).random().bits() as i32)));
            sim.spawn(Mark(secret));
            sim.emit(Bang(secret));
        })
    };
    assert_eq!(check(game), Ok(()));
}

#[test]
fn wall_time_is_caught() {
    finds_in_mark(|| || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i32);
}

#[test]
fn unseeded_randomness_is_caught() {
    finds_in_mark(|| unseeded);
}

#[test]
fn the_order_of_a_hash_map_in_the_game_is_caught() {
    finds_in_mark(|| {
        let all: HashSet<i32> = (0..100).collect();
        move || all.iter().fold(0i32, |hash, it| hash.wrapping_mul(31) ^ it)
    });
}

#[test]
fn hidden_mutable_state_is_caught() {
    let game = || {
        let count = Cell::new(0);
        Toy::with(move |sim| {
            count.set(count.get() + 1);
            sim.each(|_, mark: &mut Mark| mark.0 = count.get());
        })
    };
    assert!(check(game).unwrap_err().contains("`Mark.0`"));
}

#[test]
fn hidden_state_that_moves_only_during_the_check_is_caught() {
    let game = || {
        let heat = Cell::new(0);
        Toy::with(move |sim| sim.each(|_, mark: &mut Mark| mark.0 = heat.replace(heat.get() + 1)))
    };
    assert!(check(game).unwrap_err().contains("`Mark.0`"));
}

#[test]
fn a_local_field_is_caught_where_it_shows_and_so_is_an_effect() {
    let game = || {
        Toy::with(|sim| {
            sim.each(|_, (Notes(notes), mark): &mut (Notes, Mark)| {
                mark.0 = notes.last().map_or(0, |it| *it as i32);
                notes.push(unseeded() as u64);
            });
        })
    };
    assert!(check(game).unwrap_err().contains("`Mark.0`"));
    let game = || Toy::with(|sim| sim.emit(Bang(unseeded())));
    assert!(check(game).unwrap_err().contains("the effect `Bang`"));
}
