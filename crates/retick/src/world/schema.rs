//! The list of a game's types.

use super::erased::{self, AnyColumn};
use super::shown::{self, AnyShown};
use super::{Blueprint, Codec, Game, Map, Prefab, builtin};
use crate::field::{Answer, Rpc, RpcRules, Synced};
use crate::field::{
    Audience, Effect, FieldInfo, FieldMask, Gather, Home, Record, RecordOps, Rollback, Shape, State,
};
use crate::limits::{MAX_INPUT_NUMBERS, MAX_STATE_NUMBERS};
use std::any::TypeId;
use std::fmt::Write;

/// The place of a component in the schema.
pub(crate) type ComponentId = usize;

/// The components, effects, RPCs, synced values and prefabs of a game, which [`Game::schema`] lists.
///
/// A client and a server must list the same replicated ones in the same order. If they do not, the
/// handshake is refused with the first difference.
///
/// ```
/// # use retick::*;
/// # #[derive(State, Clone, Default)] struct Body { position: [f32; 2] }
/// # #[derive(Effect, Clone, Default)] struct Bang;
/// # #[derive(Rpc, Clone, Default)] struct Say(String);
/// fn schema(schema: &mut Schema) {
///     schema.state::<Body>().effect::<Bang>().rpc::<Say>();
/// }
/// ```
pub struct Schema {
    pub(crate) components: Vec<Component>,
    ids: Map<TypeId, ComponentId>,
    pub(crate) effects: Vec<Codec>,
    pub(crate) rpcs: Vec<RpcKind>,
    pub(crate) synced: Vec<Codec>,
    pub(crate) prefabs: Vec<Blueprint>,
    /// The components with a `position`, and those that can name an entity.
    pub(crate) positioned: Vec<ComponentId>,
    pub(crate) referring: Vec<ComponentId>,
    input: Fields,
    pub(crate) game: TypeId,
}

pub(crate) struct RpcKind {
    pub call: Codec,
    pub reply: Codec,
    pub rules: RpcRules,
}

pub(crate) struct Component {
    pub fields: Fields,
    pub home: Home,
    /// The fields with `step`, `snap`, `rewind`, `never_rollback`, a rollback hook and `interpolate`.
    pub stepped: FieldMask,
    pub snapped: FieldMask,
    pub rewound: FieldMask,
    pub sticky: FieldMask,
    pub hooked: FieldMask,
    pub blended: FieldMask,
    pub new_column: fn() -> Box<dyn AnyColumn>,
    pub new_shown: fn() -> Box<dyn AnyShown>,
}

/// The replicated fields of a component or an input.
pub(crate) struct Fields {
    pub name: &'static str,
    pub list: Vec<FieldInfo>,
}

impl Schema {
    /// Adds a component. Adding one again does nothing.
    pub fn state<T: State>(&mut self) -> &mut Self {
        let next = self.components.len();
        if *self.ids.entry(TypeId::of::<T>()).or_insert(next) == next {
            self.components.push(Component {
                fields: Fields::of::<T>(),
                home: T::HOME,
                stepped: T::mask(|policy, _, _| policy.step.is_some()),
                snapped: T::mask(|policy, _, _| policy.snap.is_some()),
                rewound: T::mask(|policy, _, _| policy.rewind),
                sticky: T::mask(|policy, _, _| policy.rollback == Rollback::Never),
                hooked: T::mask(|_, shape, _| shape.hooked),
                blended: T::mask(|_, _, interpolated| interpolated),
                new_column: erased::new::<T>,
                new_shown: shown::new::<T>,
            });
        }
        self
    }

    /// Adds an effect. Adding one again does nothing.
    pub fn effect<E: Effect>(&mut self) -> &mut Self {
        if self.effects.iter().all(|kind| kind.id != TypeId::of::<E>()) {
            self.effects.push(Codec::of::<E>());
        }
        self
    }

    /// Adds an RPC. Adding one again does nothing.
    pub fn rpc<R: Rpc>(&mut self) -> &mut Self {
        if self.rpcs.iter().all(|kind| kind.call.id != TypeId::of::<R>()) {
            let (call, reply) = (Codec::of::<R>(), Codec::of::<Answer<R::Reply>>());
            self.rpcs.push(RpcKind { call, reply, rules: R::RULES });
        }
        self
    }

    /// Adds a synced value. Adding one again does nothing.
    pub fn synced<T: Synced>(&mut self) -> &mut Self {
        if self.synced.iter().all(|kind| kind.id != TypeId::of::<T>()) {
            self.synced.push(Codec::of::<T>());
        }
        self
    }

    /// Adds a prefab, and the components of its template. Adding one again does nothing.
    pub fn prefab<P: Prefab>(&mut self) -> &mut Self {
        if self.prefabs.iter().all(|kind| kind.id != TypeId::of::<P>()) {
            let blueprint = Blueprint::of::<P>(self);
            self.prefabs.push(blueprint);
        }
        self
    }

    #[track_caller]
    pub(crate) fn effect_kind<E: Effect>(&self) -> usize {
        place::<E>(self.effects.iter().map(|kind| kind.id), "effect")
    }

    #[track_caller]
    pub(crate) fn rpc_kind<R: Rpc>(&self) -> usize {
        place::<R>(self.rpcs.iter().map(|kind| kind.call.id), "rpc")
    }

    #[track_caller]
    pub(crate) fn synced_kind<T: Synced>(&self) -> usize {
        place::<T>(self.synced.iter().map(|kind| kind.id), "synced")
    }

    #[track_caller]
    pub(crate) fn prefab_kind<P: Prefab>(&self) -> u32 {
        place::<P>(self.prefabs.iter().map(|kind| kind.id), "prefab") as u32
    }

    pub(crate) fn of<G: Game>() -> Self {
        let input = Fields::of::<G::Input>();
        let mut schema = Self {
            components: Vec::new(),
            ids: Map::default(),
            effects: Vec::new(),
            rpcs: Vec::new(),
            synced: Vec::new(),
            prefabs: Vec::new(),
            positioned: Vec::new(),
            referring: Vec::new(),
            input,
            game: TypeId::of::<G>(),
        };
        builtin::register(&mut schema);
        G::schema(&mut schema);
        // Both sides must number the replicated components alike, whatever others they add.
        let mut order: Vec<_> = schema.components.drain(..).enumerate().collect();
        order.sort_by_key(|(id, component)| *id > builtin::SEAT && !component.home.is_replicated());
        for id in schema.ids.values_mut() {
            *id = order.iter().take_while(|(old, _)| old != id).count();
        }
        schema.components.extend(order.into_iter().map(|(_, component)| component));

        let having = |test: fn(&FieldInfo) -> bool| -> Vec<_> {
            schema
                .replicated()
                .filter(|(_, fields)| fields.mask(test) != 0)
                .map(|(id, _)| id)
                .collect()
        };
        (schema.positioned, schema.referring) =
            (having(|field| field.policy.position), having(|field| field.shape.refers));

        let (name, numbers) = (schema.input.name, schema.input_lanes());
        assert!(
            numbers <= MAX_INPUT_NUMBERS,
            "`{name}` holds {numbers} numbers, and an input may hold {MAX_INPUT_NUMBERS}: \
             pack its flags into an integer"
        );
        let numbers: usize =
            schema.components.iter().map(|c| c.fields.shape(FieldMask::MAX).lanes).sum();
        assert!(
            numbers <= MAX_STATE_NUMBERS,
            "the components hold {numbers} numbers, and a game may hold {MAX_STATE_NUMBERS}: \
             split large arrays over several entities"
        );
        schema
    }

    #[inline]
    #[track_caller]
    pub(crate) fn id<T: State>(&self) -> ComponentId {
        match self.ids.get(&TypeId::of::<T>()) {
            Some(&id) => id,
            None => unregistered("state", T::NAME),
        }
    }

    pub(crate) fn input_lanes(&self) -> usize {
        self.input.shape(FieldMask::MAX).lanes
    }

    pub(crate) fn replicated(&self) -> impl Iterator<Item = (ComponentId, &Fields)> {
        let components = self.components.iter().enumerate();
        components
            .filter(|(_, component)| component.home.is_replicated())
            .map(|(id, c)| (id, &c.fields))
    }

    /// The components that a view can show on any peer.
    pub(crate) fn recorded(&self) -> impl Iterator<Item = ComponentId> {
        let own = builtin::SEAT + 1..self.components.len();
        let own = own.filter(|&id| self.components[id].home == Home::Everywhere);
        [builtin::OWNER, builtin::TELEPORTS, builtin::PARENT].into_iter().chain(own)
    }

    /// Everything that two peers must agree on, a line for each type and field.
    pub(crate) fn describe(&self) -> Vec<String> {
        let components = self.components.iter().filter_map(|component| match component.home {
            Home::Everywhere => Some(("component", &component.fields)),
            Home::Predictors => Some(("local component", &component.fields)),
            _ => None,
        });
        let effects = self.effects.iter().map(|kind| ("effect", &kind.fields));
        let synced = self.synced.iter().map(|kind| ("synced value", &kind.fields));
        let rpcs = self.rpcs.iter().flat_map(|RpcKind { call, reply, rules }| {
            let role = if rules.from_anyone { "RPC from anyone" } else { "RPC" };
            let reply = rules.has_reply.then_some((call.fields.name, &reply.fields));
            [(role, &call.fields)].into_iter().chain(reply)
        });
        let records = [("input", &self.input)].into_iter().chain(components).chain(effects);
        let lines = records.chain(synced).chain(rpcs).flat_map(|(role, Fields { name, list })| {
            let fields = list.iter().map(move |field| describe_field(name, field));
            [format!("{role} {name}")].into_iter().chain(fields)
        });
        lines.chain(self.prefabs.iter().flat_map(Blueprint::describe)).collect()
    }
}

/// Where `T` is among the types that `method` has added.
#[track_caller]
fn place<T: 'static>(mut ids: impl Iterator<Item = TypeId>, method: &str) -> usize {
    match ids.position(|id| id == TypeId::of::<T>()) {
        Some(place) => place,
        None => unregistered(method, short_name::<T>()),
    }
}

/// The name without its path, which may differ between a client's crate and a server's.
pub(super) fn short_name<T>() -> &'static str {
    let path = std::any::type_name::<T>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or_default()
}

#[cold]
#[track_caller]
fn unregistered(method: &str, name: &str) -> ! {
    panic!("`{name}` is not in the schema: add `schema.{method}::<{name}>()` to `Game::schema`")
}

fn describe_field(record: &str, field: &FieldInfo) -> String {
    let FieldInfo { name, kind, policy, .. } = field;
    let mut line = format!("{record}.{name}: {kind}");
    for (key, size) in [("step", policy.step), ("snap", policy.snap)] {
        if let Some(size) = size {
            let _ = write!(line, ", {key} = {size}");
        }
    }
    line += match policy.to {
        Audience::All => "",
        Audience::Owner => ", to = owner",
        Audience::Others => ", to = others",
        Audience::Predictors => ", to = predictors",
        Audience::Group(_) => ", to = group",
    };
    line += if policy.rewind { ", rewind" } else { "" };
    line + match policy.gather {
        Gather::Latest => "",
        Gather::Sum => ", sum",
        Gather::AtPress => ", at_press",
    }
}

impl Fields {
    pub(super) fn of<R: Record>() -> Self {
        Self { name: R::NAME, list: R::fields() }
    }

    /// The fields for which `test` holds.
    pub fn mask(&self, test: impl Fn(&FieldInfo) -> bool) -> FieldMask {
        self.list.iter().rev().fold(0, |mask, field| mask << 1 | FieldMask::from(test(field)))
    }

    pub fn shape(&self, fields: FieldMask) -> Shape {
        let chosen = self.list.iter().enumerate().filter(|(n, _)| fields >> n & 1 != 0);
        chosen.fold(Shape::EMPTY, |shape, (_, field)| shape.and(field.shape))
    }

    /// The name of the first of `fields`, which is not empty.
    pub fn first_name(&self, fields: FieldMask) -> &'static str {
        self.list[fields.trailing_zeros() as usize].name
    }
}
