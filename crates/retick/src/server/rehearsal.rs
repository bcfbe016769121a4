//! Runs the server's ticks a second time, to find out whether they are deterministic.

use super::Difference;
use crate::field::FieldMask;
use crate::time::Tick;
use crate::world::{Emitted, Entity, Game, Journal, Key, Past, PlayerId, Role, Scope, Sim, World};
use std::cell::Cell;

/// All that one tick could see, and what it did.
pub(super) struct Take<G: Game> {
    pub tick: Tick,
    pub before: World,
    pub previous: World,
    pub inputs: Vec<(PlayerId, G::Input)>,
    pub journal: Journal,
    pub past: Past,
    pub secret: (Key, u64),
    pub after: Option<(World, Vec<Emitted>)>,
}

/// The first field or effect that comes out differently when `twin` runs the same ticks.
pub(super) fn rehearse<G: Game>(takes: Vec<Take<G>>, twin: &G) -> Option<Difference> {
    let mut last: Option<(World, World)> = None;
    takes.into_iter().find_map(|take| {
        let Take { tick, before: mut world, previous, inputs, journal, past, secret, after } = take;
        // `local` fields cannot be compared. So the twin keeps its own wherever nothing but `tick` has
        // written, and a difference shows once it reaches another field.
        if let Some((real, own)) = &last {
            for ((column, real), own) in
                world.columns.iter_mut().zip(&real.columns).zip(&own.columns)
            {
                if column.is_shared_with(&**real) {
                    column.assign(&**own);
                }
            }
        }
        let run = |world: &World, journal| {
            let draws = &Cell::new(secret.1);
            let role = Role::Server { past: &past, secret: secret.0, draws };
            let scope = Scope { world, previous: &previous, tick, journal, role };
            twin.tick(&Sim { scope, inputs: &inputs });
        };
        // A client throws runs away too. State that hides in the game then falls out of step.
        let (known, discarded) = (journal.effects.borrow().len(), journal.clone());
        run(&world.clone(), &discarded);
        run(&world, &journal);
        world.snap(|_, _, _| {});

        let (real, effects) = after?;
        let difference = real.contrasts(&world).first().map(|it| {
            let [first, second] = it.values([&real, &world]);
            let what = format!(
                "`{}` was {first} after tick {tick}, but {second} in a replay",
                it.name(&real)
            );
            Difference::new(it.entity, what)
        });
        let difference = difference.or_else(|| {
            let name = odd_effect(&world, &effects[known..], &journal.effects.borrow()[known..])?;
            Some(Difference::new(
                Entity::WORLD,
                format!("the effect `{name}` of tick {tick} differs in a replay"),
            ))
        });
        last = Some((real, world));
        difference
    })
}

fn odd_effect(world: &World, first: &[Emitted], second: &[Emitted]) -> Option<&'static str> {
    let essence = |it: &Emitted| {
        let mut bytes = Vec::new();
        world.schema.effects[it.kind].encode(&*it.value, FieldMask::MAX, None, &mut bytes);
        (it.id, bytes)
    };
    let same = first.iter().zip(second).take_while(|(a, b)| essence(a) == essence(b)).count();
    first.get(same).or(second.get(same)).map(|it| it.name)
}
