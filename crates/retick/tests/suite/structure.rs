use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

/// A counter grows in each tick. A shot puts it away, or brings it back with the value that it had.
#[test]
fn a_counter_that_is_removed_and_added_again_never_shows_a_default() {
    let game = Toy::with(|sim| {
        let counting = sim.tick().0 < 900;
        sim.each(|_, mark: &mut Mark| mark.0 += i32::from(counting));
        each_shot(sim, |_, entity| toggle(sim, entity));
    });
    fn toggle(sim: &Sim<Toy>, entity: Entity) {
        match (sim.get::<Mark>(entity), sim.get::<Health>(entity)) {
            (Some(Mark(count)), _) => {
                sim.entity(entity).remove::<Mark>().insert(Health { armour: count, ..health(0) })
            }
            (None, stowed) => sim
                .entity(entity)
                .remove::<Health>()
                .insert(Mark(stowed.map_or(100, |it| it.armour))),
        };
    }

    for (seed, frames) in (0..).zip([20.0, 45.0, 60.0, 85.0, 200.0]) {
        let (mut lab, players @ [player, _]) = settled(game.clone(), rough().loss(0.15), seed);
        let (figure, mut rng) = (lab.figure(player), fastrand::Rng::with_seed(seed));
        lab.set_frame_rate(player, frames);
        for _ in 0..500 {
            if rng.u8(..20) == 0 {
                lab.server_mut().edit(|sim| toggle(sim, figure));
            }
            lab.run_with(1, |who, client, _| {
                assert!(
                    client.view().get::<Mark>(figure).is_none_or(|mark| mark.0 >= 100),
                    "seed {seed}"
                );
                Controls {
                    fire: Press::when(who == player && rng.u8(..15) == 0),
                    ..Controls::default()
                }
            });
        }
        lab.settle().unwrap();
        let truth = lab.server().world().get::<Mark>(figure);
        assert!(players.iter().all(|&player| lab.shown(player, figure) == truth));
    }
}

fn family(lab: &mut Lab<Toy>, owner: PlayerId) -> (Entity, [Entity; 3]) {
    lab.server_mut().edit(|sim| {
        let root = sim.spawn(Mark(0)).owned_by(owner).id();
        (root, [1, 2, 3].map(|n| sim.spawn(Mark(n)).child_of(root).id()))
    })
}

#[test]
fn children_can_be_inserted_removed_and_reordered_anywhere() {
    let (mut lab, players @ [owner, _]) = settled(Toy::new(), rough(), 1);
    let (root, [a, b, c]) = family(&mut lab, owner);
    let [x, y] = [8, 9].map(|n| lab.spawn(Mark(n)));
    type Step<'a> = &'a dyn Fn(&Sim<Toy>);
    let steps: [(Step, &[Entity]); 7] = [
        (&|sim| _ = sim.entity(x).child_at(root, 0), &[x, a, b, c]),
        (&|sim| _ = sim.entity(y).child_at(root, 2), &[x, a, y, b, c]),
        (&|sim| sim.despawn(a), &[x, y, b, c]),
        (&|sim| _ = sim.entity(c).child_at(root, 1), &[x, c, y, b]),
        (&|sim| _ = sim.entity(x).child_of(b), &[c, y, b]),
        (&|sim| _ = sim.entity(root).child_of(x), &[c, y, b]),
        (&|sim| _ = sim.entity(y).detach(), &[c, b]),
    ];
    for (step, children) in steps {
        lab.server_mut().edit(step);
        lab.settle().unwrap();
        assert_eq!(
            (&lab.server().world().children(root)[..], lab.server().world().parent(root)),
            (children, None)
        );
        assert!(players.iter().all(|&player| lab.client(player).view().children(root) == children));
    }
    assert_eq!(lab.client(owner).view().parent(x), Some(b));
}

#[test]
fn ownership_and_despawn_pass_down() {
    let (mut lab, [first, second]) = settled(Toy::new(), rough(), 1);
    let ((root, [a, b, c]), rider) = (family(&mut lab, first), lab.figure(first));
    lab.server_mut().edit(|sim| {
        sim.entity(b).child_of(a);
        sim.entity(rider).child_of(c);
        sim.entity(root).owned_by(second);
    });
    lab.settle().unwrap();
    let predicted = |player| {
        [root, a, b, c, rider].map(|entity| lab.client(player).view().is_predicted(entity))
    };
    assert_eq!(
        [first, second].map(predicted),
        [[false, false, false, false, true], [true, true, true, true, false]]
    );
    lab.take_events(first);
    lab.server_mut().edit(|sim| sim.despawn(root));
    lab.settle().unwrap();
    assert_eq!(story(&mut lab, first), ["left Despawned"; 5]);
}

#[test]
fn a_predicted_change_of_parent_is_right_first_time() {
    let game = Toy::on_fire(|sim, press, shooter| {
        let held = sim.children(shooter);
        let new = sim.cause(press).spawn(Mark(held.len() as i32)).child_at(shooter, held.len() / 2);
        held.get(2).inspect(|&&old| _ = sim.entity(old).child_of(new.id()));
    });
    let (mut lab, [player]) = settled(game, Link::rtt_ms(150), 1);
    lab.hold(player, fire());
    lab.run(20);
    lab.settle().unwrap();
    assert_eq!(lab.client(player).view().iter::<Mark>().count(), 20);
    assert_eq!(lab.client(player).stats().rollbacks, 0);
}

#[test]
fn client_only_things_hang_anywhere_survive_rollbacks_and_go_with_their_host() {
    let game = Toy::with(|sim| sim.each(|_, glow: &mut Glow| glow.0 += 1));
    let (mut lab, [owner, other]) = settled(game, rough(), 1);
    let (root, [a, b, c]) = family(&mut lab, owner);
    lab.settle().unwrap();
    let decorate = move |sim: &Sim<Toy>| {
        sim.entity(b).insert(Glow(0));
        let [first, middle] =
            [0, 2].map(|index| sim.spawn((Glow(0), body(0.0))).child_at(root, index).id());
        (first, middle, sim.tick())
    };
    let made = [owner, other].map(|player| lab.client_mut(player).edit(decorate).unwrap());
    for new_owner in [owner, other] {
        lab.server_mut().edit(|sim| sim.entity(root).owned_by(new_owner).id());
        lab.run_contradicting(new_owner, 60);
        for (player, (first, middle, since)) in [owner, other].into_iter().zip(made) {
            let view = lab.client(player).view();
            assert_eq!(view.children(root), [first, a, middle, b, c]);
            let age = Glow(view.predicted_time().tick.since(since) as u32 + 1);
            assert_eq!([first, middle, b].map(|entity| view.get(entity)), [Some(&age); 3]);
        }
    }
    assert_eq!(lab.server().world().children(root), [a, b, c]);
    [owner, other].into_iter().for_each(|player| drop(lab.take_events(player)));
    lab.server_mut().edit(|sim| sim.despawn(root));
    lab.settle().unwrap();
    assert_eq!([owner, other].map(|player| story(&mut lab, player)), [["left Despawned"; 6]; 2]);
}

#[test]
fn each_side_ignores_the_components_of_the_other() {
    let game =
        Toy::with(|sim| sim.each(|entity, _: &mut Tally| _ = sim.entity(entity).insert(Glow(1))));
    let (lab, [player]) = settled(game, rough(), 1);
    let figure = lab.figure(player);
    assert_eq!(
        (lab.shown(player, figure), lab.server().world().get::<Glow>(figure)),
        (Some(Glow(1)), None)
    );
    assert_eq!(lab.client(player).stats().rollbacks, 0);
}
