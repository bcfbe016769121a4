//! Random changes to the world's structure, by the server and by predicting clients, over random
//! links.

use crate::toy::*;
use fastrand::Rng;
use retick::*;
use retick_lab::{Lab, Link};
use std::collections::{BTreeMap, BTreeSet};

/// One change. A mark is a tick times 1,000 plus a check on its entity, so a value from the wrong
/// row or from a wrong baseline shows at once.
fn meddle(sim: &Sim<Toy>, rng: &mut Rng, press: Option<Pressed>, players: &[PlayerId]) {
    let is_fair_game =
        |entity: &Entity| sim.get::<Tally>(*entity).is_none() && !entity.is_client_only();
    let entities: Vec<_> =
        sim.iter::<Body>().map(|(entity, _)| entity).filter(is_fair_game).collect();
    let [entity, other] = [(); 2].map(|()| rng.choice(&entities).copied().unwrap_or(Entity::NONE));
    let (it, player) = (sim.entity(entity), rng.choice(players).copied().unwrap_or_default());
    let cause = press.map_or(Cause::from(other), Cause::from);
    let modes =
        [Predictors::Owner, Predictors::OnRequest, Predictors::Everyone, Predictors::Nobody];
    match rng.u32(..30) {
        0 | 1 => _ = sim.spawn(body(rng.f32())),
        2 | 3 => _ = sim.cause(cause).spawn((body(rng.f32()), health(100))),
        4 => _ = sim.cause(entity).spawn(body(rng.f32())).child_of(entity),
        5 | 6 => sim.despawn(entity),
        7 => _ = it.remove::<(Mark, Notes)>(),
        8 | 9 => {
            _ = it.insert(Mark(sim.tick().0 as i32 * 1_000 + (entity.to_bits() % 1_000) as i32))
        }
        10 => _ = it.insert(Notes::default()),
        11 | 12 => _ = it.owned_by(player),
        13 => _ = it.disown(),
        14 => _ = it.predicted_by(modes[rng.usize(..4)]),
        15 => _ = it.child_at(other, rng.usize(..3)),
        16 => _ = it.detach(),
        17 => _ = it.insert(body(rng.f32() * 1e4)).teleport(),
        18 => _ = it.set_group(0, player, rng.bool()),
        19 => {
            _ = sim.update(entity, |health: &mut Health| {
                *health = Health {
                    flinches: health.flinches + 1,
                    ..crate::toy::health(health.points - 1)
                }
            })
        }
        20 => sim.cause(cause).emit(Bang(0)),
        21 => _ = it.hide_from(player),
        22 => _ = it.show_to(player),
        23 => _ = it.set_room(rng.bool().then(|| rng.u32(..2))),
        24 => sim
            .set_viewpoint(player, Viewpoint { rooms: vec![rng.u32(..2)], ..Viewpoint::default() }),
        25 => _ = it.set_priority([Priority::Always, Priority::Weight(2)][rng.usize(..2)]),
        26 => _ = it.send_with(other),
        _ => _ = sim.update(entity, |body: &mut Body| body.x += rng.f32()),
    }
}

/// Checks that each entity's and each effect's events form a legal life, and that the view agrees.
#[derive(Default)]
struct Lives {
    present: BTreeSet<Entity>,
    gone: BTreeMap<Entity, Departure>,
    guessed: BTreeSet<EffectId>,
    played: BTreeSet<EffectId>,
}

impl Lives {
    fn check(&mut self, events: &[Event], view: &View) -> Result<(), String> {
        let rank = |event: &Event| match event {
            Event::Connected(_) | Event::Appeared(..) => 0,
            Event::Left(..) => 2,
            _ => 1,
        };
        let illegal = events.iter().find(|event| !self.is_legal(event));
        let wrong_mark = view
            .iter::<Mark>()
            .find(|(entity, mark)| (mark.0 % 1_000) as u64 != entity.to_bits() % 1_000);
        match (illegal, wrong_mark) {
            (Some(event), _) => Err(format!("{event:?} is illegal")),
            (_, Some(mark)) => Err(format!("{mark:?} is garbage")),
            _ if !events.is_sorted_by_key(rank) => Err(format!("{events:?} are out of order")),
            _ if !view.entities().collect::<BTreeSet<_>>().eq(&self.present) => {
                Err("the events are not the view".into())
            }
            _ if view.iter::<Body>().count() != self.present.len() => {
                Err("an entity lacks its body".into())
            }
            _ => Ok(()),
        }
    }

    fn is_legal(&mut self, event: &Event) -> bool {
        match event {
            Event::Appeared(entity, arrival) => {
                let had_ended =
                    self.gone.remove(entity).is_some_and(|why| why != Departure::Hidden);
                had_ended == (*arrival == Arrival::Returned) && self.present.insert(*entity)
            }
            Event::Left(entity, why) => {
                self.present.remove(entity) && self.gone.insert(*entity, *why).is_none()
            }
            Event::Changed(change) => self.present.contains(&change.entity()),
            Event::Effect(effect) => {
                self.played.insert(effect.id())
                    && (!effect.is_predicted() || self.guessed.insert(effect.id()))
            }
            Event::Confirmed(id) => self.guessed.remove(id),
            Event::Cancelled(id) => self.guessed.remove(id) && self.played.remove(id),
            _ => true,
        }
    }
}

fn random_link(rng: &mut Rng) -> Link {
    Link::rtt_ms(rng.u32(..400))
        .jitter_ms(rng.u32(..60))
        .loss(rng.f64() * 0.25)
        .burst_loss(rng.f64() * 0.003, rng.u32(..1_500))
        .hiccups(rng.f64() * 0.003, rng.u32(..600))
        .duplicate(0.05)
        .reorder(0.05)
        .drift(rng.f64() * 0.04 - 0.02)
}

fn play(seed: u64) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let game = Toy::on_fire(|sim, press, _| {
        let mut rng = Rng::with_seed(sim.cause(press).random().bits());
        (0..2).for_each(|_| meddle(sim, &mut rng, Some(press), &[0, 1, 2].map(PlayerId)));
    });
    let config = ServerConfig {
        partial_snapshots: seed.is_multiple_of(5).then(|| rng.usize(1..=64)),
        budget_bytes: (seed % 4 == 1).then(|| rng.usize(100..1_000)),
        ticks_per_snapshot: if seed % 7 == 2 { 3 } else { 1 },
        ..ServerConfig::default()
    };
    let mut lab = Lab::with_config(game.clone(), config, random_link(&mut rng), seed);
    let (mut lives, mut verdict) = (BTreeMap::<_, Lives>::new(), Ok(()));
    for tick in 0..1_500 {
        let (playing, players) = (tick < 700, lab.players());
        let player = rng.choice(&players).copied().filter(|_| playing);
        let known = player.map_or(Vec::new(), |player| {
            lives.entry(player).or_default().present.iter().copied().collect()
        });
        match (rng.u32(..400), player, rng.choice(known)) {
            (0..8, ..) if playing && players.len() < 3 => {
                _ = lab.connect(Client::new(game.clone()))
            }
            (8, Some(player), _) => lab.kill(player),
            (9, Some(player), _) => lab.stall_client(player, ms(rng.u64(..6_000))),
            (10, Some(_), _) => lab.stall_server(ms(rng.u64(..1_500))),
            (11..40, Some(player), Some(entity)) => {
                lab.client_mut(player).predict(entity, rng.bool())
            }
            (40..45, Some(player), Some(entity)) => {
                lab.client_mut(player).edit(move |sim| {
                    _ = sim.spawn(body(0.0)).child_of(sim.entity(entity).insert(Glow(1)).id())
                });
            }
            _ if tick == 700 => lab.heal(),
            _ => {}
        }
        let (joined, changes) = (
            lab.server().players().collect::<Vec<_>>(),
            if playing { rng.u64(..2 + seed % 2 * 6) } else { 0 },
        );
        lab.server_mut()
            .edit(|sim| (0..changes).for_each(|_| meddle(sim, &mut rng, None, &joined)));
        lab.run_with(1, |player, client, events| {
            let lives = lives.entry(player).or_default().check(events, client.view());
            verdict = verdict
                .clone()
                .and(lives.map_err(|problem| format!("{player}, tick {tick}: {problem}")));
            Controls { fire: Press::when(playing && rng.u8(..8) == 0), ..walk(f32::from(playing)) }
        });
        verdict.clone()?;
    }

    let rollbacks = |lab: &Lab<Toy>| {
        lab.players().iter().map(|&it| lab.client(it).stats().rollbacks).sum::<u64>()
    };
    let before = rollbacks(&lab);
    lab.settle().map_err(|problem| problem.to_string())?;
    assert_eq!(rollbacks(&lab), before, "seed {seed}: the rollbacks never end");
    for player in lab.players() {
        assert_eq!(lives[&player].guessed.len(), 0, "seed {seed}: an effect got no verdict");
        assert_eq!(
            lab.client(player).stats().traffic.malformed
                + lab.server().stats(player).unwrap().traffic.malformed,
            0
        );
    }
    Ok(())
}

/// `SEEDS=5000 cargo test -p retick chaos` looks further.
#[test]
fn every_client_ends_on_the_servers_state_and_every_life_is_legal() {
    let seeds = std::env::var("SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    let failures: Vec<_> =
        (0..seeds).filter_map(|seed| Some(format!("seed {seed}: {}", play(seed).err()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
