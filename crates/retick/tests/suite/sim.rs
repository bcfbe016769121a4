use crate::toy::*;
use retick::*;
use retick_lab::Lab;
use std::collections::BTreeMap;

fn positions(sim: &Sim<Toy>) -> Vec<f32> {
    sim.iter::<Body>().map(|(_, body)| body.x).collect()
}

#[test]
fn a_loop_can_read_and_write_the_component_that_it_visits() {
    Server::new(Toy::new()).edit(|sim| {
        let ids = [1.0, 2.0, 3.0].map(|x| sim.spawn(body(x)).id());
        sim.each(|entity, body: &mut Body| {
            body.x *= 10.0;
            if entity == ids[1] {
                assert_eq!(positions(sim), [10.0, 2.0, 3.0]);
                sim.each(|_, other: &mut Body| other.drift += 1.0);
                sim.update(ids[2], |later: &mut Body| later.x = 4.0);
                sim.update(ids[0], |earlier: &mut Body| earlier.x += 1.0);
            }
        });
        assert_eq!(positions(sim), [11.0, 20.0, 40.0]);
        assert!(
            sim.iter::<Body>().all(|(_, body)| body.drift == 1.0),
            "a write to the visited entity is kept too"
        );
    });
}

#[test]
fn a_loop_can_spawn_despawn_and_restructure() {
    Server::new(Toy::new()).edit(|sim| {
        let ids: Vec<_> = (0..200).map(|n| sim.spawn((body(0.0), Mark(n))).id()).collect();
        let mut visited = Vec::new();
        sim.each(|entity, (body, Mark(n)): &mut (Body, Mark)| {
            visited.push(*n);
            body.x = *n as f32;
            sim.spawn((Body::default(), Mark(-1)));
            match *n % 4 {
                0 => sim.despawn(ids[*n as usize + 1]),
                2 => sim.despawn(entity),
                _ => _ = sim.entity(entity).remove::<Mark>(),
            }
        });
        assert_eq!(visited, (0..200).filter(|n| n % 4 != 1).collect::<Vec<_>>());
        for (n, &entity) in ids.iter().enumerate() {
            let (alive, marked) = (matches!(n % 4, 0 | 3), n % 4 == 0);
            assert_eq!(sim.get(entity), alive.then(|| body(n as f32)));
            assert_eq!((sim.contains(entity), sim.get::<Mark>(entity).is_some()), (alive, marked));
        }
        assert_eq!(sim.iter::<Mark>().filter(|(_, mark)| mark.0 == -1).count(), 150);
    });
}

#[test]
fn the_world_behaves_like_a_sorted_map_and_clones_keep_their_values() {
    let (mut server, mut rng) = (Server::new(Toy::new()), fastrand::Rng::with_seed(1));
    let ids: Vec<_> =
        server.edit(|sim| (0..500).map(|_| sim.spawn(Body::default()).id()).collect());
    let (mut model, mut saved) = (BTreeMap::new(), Vec::new());
    for round in 0..200 {
        server.edit(|sim| {
            for _ in 0..50 {
                let (entity, mark) = (ids[rng.usize(..ids.len())], Mark(rng.i32(..)));
                if rng.u32(..20) < [18, 2][round / 40 % 2] {
                    sim.entity(entity).insert(mark.clone());
                    model.insert(entity, mark);
                } else {
                    sim.entity(entity).remove::<Mark>();
                    model.remove(&entity);
                }
            }
        });
        saved.push((server.world().clone(), model.clone()));
    }
    for (world, model) in saved {
        assert!(ids.iter().all(|entity| world.get::<Mark>(*entity).as_ref() == model.get(entity)));
        assert!(world.iter::<Mark>().eq(model));
    }
}

#[test]
fn the_previous_tick_can_be_read_on_both_sides() {
    let (pairs, seen) = log();
    let game = Toy::with(move |sim| {
        sim.each(|entity, body: &mut Body| {
            pairs.borrow_mut().extend(
                sim.previous::<Body>(entity).map(|before| (sim.phase(), body.x - before.x)),
            );
        });
    });
    let mut lab = Lab::new(game, rough(), 1);
    let player = lab.join();
    lab.set(lab.figure(player), |body: &mut Body| body.drift = 2.0);
    lab.run(30);
    seen.take();
    lab.run(30);
    let seen = seen.take();
    assert!(seen.iter().all(|(_, step)| *step == 2.0));
    assert!(seen.contains(&(Phase::Server, 2.0)) && seen.contains(&(Phase::Prediction, 2.0)));
}

#[test]
fn a_client_reads_other_entities_as_confirmed_and_cannot_write_them() {
    let (reads, seen) = log();
    let game = Toy::with(move |sim| {
        sim.each(|_, mark: &mut Mark| mark.0 = sim.tick().0 as i32);
        for (entity, Mark(confirmed)) in sim.iter::<Mark>().filter(|_| !sim.is_server()) {
            assert!(sim.contains(entity) && !sim.simulates(entity));
            assert_eq!(sim.update(entity, |mark: &mut Mark| mark.0 = -1), Some(()));
            assert_eq!(sim.get(entity), Some(Mark(confirmed)));
            assert_eq!(sim.spawn(Mark(-1)).id(), Entity::NONE);
            reads.borrow_mut().push(sim.tick().0 as i32 - confirmed);
        }
    });
    let mut lab = Lab::new(game, rough(), 1);
    lab.spawn(Mark(0));
    let player = lab.join();
    for _ in 0..100 {
        lab.set(lab.figure(player), |body: &mut Body| body.x += 1.0);
        lab.run(2);
    }
    let ages = seen.take();
    assert!(ages.len() > 500 && ages.iter().all(|age| (0..25).contains(age)));
    assert!(ages.contains(&0), "a replay reads what has been confirmed since");
}

#[test]
#[should_panic = "`Stray` is not in the schema: add `schema.state::<Stray>()` to `Game::schema`"]
fn an_unlisted_component_says_what_to_write() {
    #[derive(State, Clone, Default)]
    struct Stray;

    Server::new(Toy::new()).edit(|sim| sim.spawn(Stray).id());
}
