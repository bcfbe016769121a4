//! Who gets which fields of an entity, and so which rows it needs.
//!
//! Most clients get an entity alike, and share one row. A client that differs, by owning it,
//! predicting it or being in one of its groups, gets a row of its own.

use super::interest::{Sight, Watcher};
use super::kind::{Kind, Parts, Viewers};
use crate::field::{Audience, FieldMask, Home, Precision};
use crate::limits::GROUPS;
use crate::wire::Store;
use crate::world::builtin::{EXCEPTIONS, Exceptions, SEAT};
use crate::world::{
    ComponentId, Delivery, Entity, Fields, Owner, PlayerId, Priority, Schema, World,
};
use smallvec::SmallVec;

/// What attention multiplies a weight by.
const ATTENTION: u8 = 4;

/// The fields of one component, by audience.
struct Masks {
    component: ComponentId,
    all: FieldMask,
    owner: FieldMask,
    others: FieldMask,
    predictors: FieldMask,
    groups: [FieldMask; GROUPS as usize],
    /// Whether it has no fields, and is there for all to see.
    is_marker: bool,
}

/// What a client is to an entity.
#[derive(Clone, Copy)]
struct Standing {
    owns: bool,
    predicts: bool,
    groups: u8,
}

pub(super) struct Audiences(Vec<Masks>);

pub(super) type Kinds = SmallVec<[Kind; 2]>;

impl Audiences {
    pub fn new(schema: &Schema) -> Self {
        let masks = |(component, fields): (ComponentId, &Fields)| {
            let to = |audience| fields.mask(|field| field.policy.to == audience);
            Masks {
                component,
                all: to(Audience::All),
                owner: to(Audience::Owner),
                others: to(Audience::Others),
                predictors: to(Audience::Predictors),
                groups: std::array::from_fn(|group| to(Audience::Group(group as u8))),
                is_marker: fields.list.is_empty()
                    && schema.components[component].home == Home::Everywhere,
            }
        };
        Self(schema.replicated().map(masks).collect())
    }

    /// The kind of each row that the entity needs, all at exact precision. `players` ascend. If
    /// `personal`, no row is shared.
    ///
    /// A predictor may get the shared row as well as its own, if `may_double` says so and the row
    /// holds nothing that it must not see. That is cheaper than a block that leaves out one client.
    pub fn kinds(
        &self,
        world: &World,
        entity: Entity,
        (players, sight, personal): (&[PlayerId], &Sight, bool),
        may_double: impl Fn(PlayerId) -> bool,
    ) -> Kinds {
        let mut kinds = Kinds::new();
        let present: SmallVec<[_; 8]> =
            self.0.iter().filter(|it| world.columns[it.component].contains(entity)).collect();
        if present.last().is_none_or(|masks| masks.component < SEAT) {
            return kinds;
        }
        let owner = world.get::<Owner>(entity).map(|owner| owner.player);
        let exceptions = world.columns[EXCEPTIONS].column::<Exceptions>();
        let Exceptions { wishes, groups, .. } =
            exceptions.get(entity).unwrap_or(const { &Exceptions::NONE });
        let predictors = world.predictors(entity);
        let standing = |player| Standing {
            owns: owner == Some(player),
            predicts: predictors.include(owner == Some(player), wishes.get(&player).copied()),
            groups: groups.get(&player).copied().unwrap_or(0),
        };
        let usual = Standing { owns: false, predicts: predictors.include(false, None), groups: 0 };

        let Delivery { priority, unit, .. } = world.get(entity).unwrap_or_default();
        let row = |store, it: Standing| {
            (it.predicts == (store == Store::Predicted)).then(|| parts(&present, it)).flatten()
        };
        let kind = |store, viewers, priority, parts| Kind {
            store,
            viewers,
            precision: Precision::Exact,
            priority,
            unit,
            parts,
        };

        if personal || sight.only.is_some() {
            let everyone = players
                .iter()
                .map(|&player| Watcher { player, attentive: false })
                .filter(|_| sight.only.is_none());
            for Watcher { player, attentive } in
                sight.only.iter().flatten().copied().chain(everyone)
            {
                let (standing, present) = (
                    standing(player),
                    players.binary_search(&player).is_ok() && !sight.except.contains(&player),
                );
                let store = if standing.predicts { Store::Predicted } else { Store::Interpolated };
                let priority = match priority {
                    Priority::Weight(weight) if attentive => {
                        Priority::Weight(weight.max(1).saturating_mul(ATTENTION))
                    }
                    _ => priority,
                };
                kinds.extend(
                    row(store, standing)
                        .filter(|_| present)
                        .map(|parts| kind(store, Viewers::Only(player), priority, parts)),
                );
            }
            return kinds;
        }

        let mut special: SmallVec<[_; 4]> = owner
            .iter()
            .chain(wishes.keys())
            .chain(groups.keys())
            .chain(&sight.except)
            .copied()
            .collect();
        special.sort_unstable();
        special.dedup();
        special.retain(|player| players.binary_search(player).is_ok());
        let hidden_from_owner = present.iter().any(|masks| masks.others != 0);
        for store in Store::BOTH {
            let mut add = |viewers, parts: Option<Parts>| {
                kinds.extend(parts.map(|parts| kind(store, viewers, priority, parts)))
            };
            let (shared, mut apart) = (row(store, usual), SmallVec::<[PlayerId; 4]>::new());
            for &player in &special {
                let standing = Some(standing(player)).filter(|_| !sight.except.contains(&player));
                let own = standing.and_then(|standing| row(store, standing));
                let doubles =
                    standing.is_some_and(|it| it.predicts && !(it.owns && hidden_from_owner));
                if own != shared && !(doubles && store == Store::Interpolated && may_double(player))
                {
                    apart.push(player);
                    add(Viewers::Only(player), own);
                }
            }
            match apart[..] {
                [] => add(Viewers::All, shared),
                [player] if players.len() > 1 => add(Viewers::AllBut(player), shared),
                _ => {
                    let rest =
                        players.iter().filter(|player| shared.is_some() && !apart.contains(player));
                    rest.for_each(|&player| add(Viewers::Only(player), shared.clone()));
                }
            }
        }
        kinds
    }
}

/// The components and fields that a client gets. `None` if that is nothing of the game's own.
fn parts(present: &[&Masks], Standing { owns, predicts, groups }: Standing) -> Option<Parts> {
    let parts: Parts = present
        .iter()
        .filter_map(|masks| {
            let joined =
                masks.groups.iter().zip(0..).filter(|(_, group)| owns || groups >> group & 1 != 0);
            let mut fields = joined.fold(masks.all, |fields, (group, _)| fields | group);
            fields |= if owns { masks.owner } else { masks.others };
            fields |= if predicts { masks.predictors } else { 0 };
            // A predictor's loops need every component, even one whose fields it may not see.
            (fields != 0 || predicts || masks.is_marker).then_some((masks.component, fields))
        })
        .collect();
    parts.last().is_some_and(|&(component, _)| component >= SEAT).then_some(parts)
}
