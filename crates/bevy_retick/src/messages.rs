//! retick's events as Bevy's messages.

use crate::EntityMap;
use bevy_app::App;
use bevy_ecs::prelude::*;
use retick::{Call, Changed, Effect, EffectId, Emitted, Event, PlayerId, Rpc, ServerEvent, State};

/// Every event as retick gives it: `Net<Event>` on a client, and `Net<ServerEvent>` on a server.
#[derive(Message, Clone, Debug)]
pub struct Net<E: Send + Sync + 'static>(pub E);

/// An effect is due. See [`AppExt::add_effect`](crate::AppExt::add_effect).
#[derive(Message, Clone, Debug)]
#[non_exhaustive]
pub struct Played<E: Effect> {
    /// What to play.
    pub effect: E,
    /// What [`Event::Confirmed`] and [`Event::Cancelled`] call it.
    pub id: EffectId,
    /// Whether it is this client's guess.
    pub is_predicted: bool,
}

/// A field with `#[net(notify)]` has changed. See [`AppExt::add_change`](crate::AppExt::add_change).
#[derive(Message, Clone, Debug)]
#[non_exhaustive]
pub struct FieldChanged<T: State> {
    /// Whose component it is.
    pub entity: Entity,
    /// The component before.
    pub old: T,
    /// The component now.
    pub new: T,
}

/// An RPC has arrived. See [`AppExt::add_rpc`](crate::AppExt::add_rpc).
#[derive(Message, Clone, Debug)]
#[non_exhaustive]
pub struct Received<R: Rpc> {
    /// What it says.
    pub rpc: R,
    /// Who has sent it. `None` for the server.
    pub from: Option<PlayerId>,
    /// The entity that it is addressed to, if any. It may have left in this frame.
    pub entity: Option<Entity>,
    /// The same untyped, with its identity and the means to [answer](Call::request) it.
    pub call: Call,
}

/// What a client's events and a server's have in common.
#[derive(Clone, Copy)]
pub(crate) enum Typed<'a> {
    Effect(&'a Emitted),
    Changed(&'a Changed),
    Call(Option<PlayerId>, &'a Call),
}

impl<'a> Typed<'a> {
    pub fn of_client(event: &'a Event) -> Option<Self> {
        match event {
            Event::Effect(emitted) => Some(Self::Effect(emitted)),
            Event::Changed(changed) => Some(Self::Changed(changed)),
            Event::Call(call) => Some(Self::Call(None, call)),
            _ => None,
        }
    }

    pub fn of_server(event: &'a ServerEvent) -> Option<Self> {
        match event {
            ServerEvent::Effect(emitted) => Some(Self::Effect(emitted)),
            ServerEvent::Call(from, call) => Some(Self::Call(Some(*from), call)),
            _ => None,
        }
    }
}

impl<E: Effect> Played<E> {
    pub(crate) fn translate(event: Typed, _: &EntityMap) -> Option<Self> {
        let Typed::Effect(it) = event else { return None };
        Some(Self { effect: it.get::<E>()?.clone(), id: it.id(), is_predicted: it.is_predicted() })
    }
}

impl<T: State> FieldChanged<T> {
    pub(crate) fn translate(event: Typed, map: &EntityMap) -> Option<Self> {
        let Typed::Changed(it) = event else { return None };
        let (old, new) = it.get::<T>()?;
        Some(Self { entity: map.get(it.entity())?, old: old.clone(), new: new.clone() })
    }
}

impl<R: Rpc> Received<R> {
    pub(crate) fn translate(event: Typed, map: &EntityMap) -> Option<Self> {
        let Typed::Call(from, call) = event else { return None };
        let (rpc, entity) = (call.get::<R>()?.clone(), call.entity().and_then(|id| map.get(id)));
        Some(Self { rpc, from, entity, call: call.clone() })
    }
}

type Translator = Box<dyn Fn(&[Typed], &EntityMap, &mut World) + Send + Sync>;

#[derive(Resource, Default)]
pub(crate) struct Translators(Vec<Translator>);

pub(crate) fn add<M: Message>(
    app: &mut App,
    translate: fn(Typed, &EntityMap) -> Option<M>,
) -> &mut App {
    // A second translator would deliver everything twice.
    if !app.world().contains_resource::<Translated<M>>() {
        app.insert_resource(Translated::<M>(std::marker::PhantomData));
        app.world_mut().get_resource_or_init::<Translators>().0.push(Box::new(
            move |events, map, world| {
                world.write_message_batch(events.iter().filter_map(|&it| translate(it, map)));
            },
        ));
    }
    app.add_message::<M>()
}

#[derive(Resource)]
struct Translated<M: Message>(std::marker::PhantomData<M>);

/// Writes the typed messages.
pub(crate) fn write<'a>(
    events: impl Iterator<Item = Typed<'a>>,
    map: &EntityMap,
    world: &mut World,
) {
    let events: Vec<_> = events.collect();
    if !events.is_empty() {
        world.resource_scope(|world, translators: Mut<Translators>| {
            translators.0.iter().for_each(|translate| translate(&events, map, world));
        });
    }
}
