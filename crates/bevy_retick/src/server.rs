//! A server's App.

use crate::entities::edit;
use crate::messages::{self, Typed};
use crate::{EntityMap, Net, NetExit, NetSystems, NetUpdate, Networked, mirror};
use bevy_app::{App, AppExit, Plugin};
use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemState;
use bevy_ecs::world::CommandQueue;
use bevy_time::{Real, Time};
use retick::{EntityMut, Game, Server, ServerEvent, State};
use retick_net::Listener;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// Runs the App's [`NetServer`], whenever it has one. Run the App at least as often as it ticks.
pub struct ServerPlugin<G: Game>(PhantomData<fn() -> G>);

impl<G: Game> Default for ServerPlugin<G> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<G: Game> Plugin for ServerPlugin<G> {
    fn build(&self, app: &mut App) {
        crate::prepare(app);
        app.init_resource::<Collectors>().add_message::<Net<ServerEvent>>();
        app.add_systems(NetUpdate, collect::<G>.in_set(NetSystems::Input));
        app.add_systems(NetUpdate, update::<G>.in_set(NetSystems::Network));
        app.add_systems(NetUpdate, follow::<G>.in_set(NetSystems::Mirror));
        app.add_systems(NetExit, close::<G>.run_if(on_message::<AppExit>));
    }
}

/// A [`Server`] and its listener, as a non-send resource. It dereferences to the server.
///
/// When one is replaced or removed, its entities go.
pub struct NetServer<G: Game> {
    server: Server<G>,
    listener: Option<Listener>,
    events: Vec<ServerEvent>,
    /// retick's world as Bevy was last shown it, and as it was once it had Bevy's writes. An entity
    /// that Bevy spawns and the same frame's tick despawns is only in the second.
    shown: retick::World,
    collected: retick::World,
    /// The tick that Bevy has put on what the mirrors last wrote.
    mirrored_at: Tick,
    is_new: bool,
}

impl<G: Game> NetServer<G> {
    /// One whose players come through `listener`.
    pub fn new(server: Server<G>, listener: Listener) -> Self {
        Self { listener: Some(listener), ..Self::without_transport(server) }
    }

    /// One for a transport of your own. Call [`Server::receive`] before [`NetSystems::Network`],
    /// with the elapsed `Time<Real>`, and [`Server::poll_transmit`] after it.
    pub fn without_transport(server: Server<G>) -> Self {
        let (shown, collected) = (server.world().emptied(), server.world().emptied());
        Self {
            server,
            listener: None,
            events: Vec::new(),
            shown,
            collected,
            mirrored_at: Tick::new(0),
            is_new: true,
        }
    }

    /// The listener, for accounts and local players.
    pub fn listener(&mut self) -> Option<&mut Listener> {
        self.listener.as_mut()
    }
}

impl<G: Game> Deref for NetServer<G> {
    type Target = Server<G>;

    fn deref(&self) -> &Server<G> {
        &self.server
    }
}

impl<G: Game> DerefMut for NetServer<G> {
    fn deref_mut(&mut self) -> &mut Server<G> {
        &mut self.server
    }
}

/// On a server, gives a Bevy entity a counterpart in retick, with its
/// [replicated](crate::AppExt::replicate) components. It then becomes [`Networked`] in place of
/// this. Despawning either despawns both.
#[derive(Component, Default)]
pub struct Replicate(Option<SetUp>);

type SetUp = Box<dyn FnOnce(EntityMut) + Send + Sync>;

impl Replicate {
    /// Also sets the entity's owner, visibility and so on, before any client hears of it. On an entity
    /// that is networked already, it changes those.
    pub fn with(set_up: impl FnOnce(EntityMut) -> EntityMut + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(|entity| _ = set_up(entity))))
    }
}

type Editor<'a> = &'a dyn Fn(retick::Entity) -> EntityMut<'a>;
type Collector = Box<dyn FnMut(&mut World, (&retick::World, Tick), Editor) + Send + Sync>;

/// Each gives retick what Bevy's systems have done to one type of component.
#[derive(Resource, Default)]
struct Collectors(Vec<Collector>);

pub(crate) fn add_collector<T: State + Component + PartialEq>(app: &mut App) {
    type Reads<T> = (
        Query<
            'static,
            'static,
            (&'static Networked, Ref<'static, T>),
            Or<(Changed<T>, Added<Networked>)>,
        >,
        Query<'static, 'static, &'static Networked, Without<T>>,
        RemovedComponents<'static, 'static, T>,
    );
    let mut reads = SystemState::<Reads<T>>::new(app.world_mut());
    let collector: Collector = Box::new(move |world, (shown, mirrored_at), entity| {
        let Ok((written, lacking, mut removed)) = reads.get_mut(world) else { return };
        // The mirror's own writes count as changes too, and must not undo a later `Server::edit`.
        for (&Networked(id), value) in written {
            if value.last_changed() != mirrored_at && shown.get(id).as_ref() != Some(&*value) {
                entity(id).insert(T::clone(&value));
            }
        }
        for &Networked(id) in removed.read().filter_map(|it| lacking.get(it).ok()) {
            if shown.get::<T>(id).is_some() {
                entity(id).remove::<T>();
            }
        }
    });
    app.world_mut().get_resource_or_init::<Collectors>().0.push(collector);
}

fn collect<G: Game>(
    world: &mut World,
    new: &mut QueryState<(Entity, &mut Replicate, Option<&Networked>)>,
) {
    let net = world.get_non_send_mut::<NetServer<G>>();
    if net.is_none_or(|mut net| std::mem::take(&mut net.is_new)) {
        EntityMap::clear(world);
    }
    mirror::run(world, |NetServer::<G> { server, shown, .. }, _, to| {
        if !std::mem::replace(&mut to.map.is_filled, true) {
            *shown = shown.emptied();
        }
        server.edit(|sim| {
            to.map.lost.drain(..).for_each(|id| sim.despawn(id));
            for (entity, mut replicate, known) in new.iter_mut(to.world) {
                let spawned = known.map_or_else(|| sim.spawn(()), |it| sim.entity(it.0));
                replicate.0.take().into_iter().for_each(|set_up| set_up(spawned));
                let (id, is_known) = (spawned.id(), known.is_some());
                to.map.entities.insert(id, entity);
                to.queue.push(edit(entity, move |mut it| {
                    it.remove::<Replicate>();
                    if !is_known {
                        it.insert(Networked(id));
                    }
                }));
            }
        });
    });
    mirror::run(world, |NetServer::<G> { server, shown, collected, mirrored_at, .. }, _, to| {
        to.world.resource_scope(|world, mut collectors: Mut<Collectors>| {
            server.edit(|sim| {
                for collect in &mut collectors.0 {
                    collect(world, (shown, *mirrored_at), &|id| sim.entity(id));
                }
            });
        });
        collected.clone_from(server.world());
    });
}

fn update<G: Game>(net: Option<NonSendMut<NetServer<G>>>, time: Option<Res<Time<Real>>>) {
    let Some(mut net) = net else { return };
    let NetServer { server, listener, events, .. } = &mut *net;
    match listener {
        Some(listener) => listener.update(server, events),
        None => server.update(crate::now(time), events),
    }
}

fn follow<G: Game>(world: &mut World) {
    mirror::run(
        world,
        |NetServer::<G> { server, events, shown, collected, mirrored_at, .. }, mirrors, to| {
            let (now, mut marks) = (server.world(), CommandQueue::default());
            let (born, dead): (Vec<_>, Vec<_>) = [&*shown, &*collected]
                .into_iter()
                .flat_map(|earlier| now.spawned_or_despawned_since(earlier))
                .partition(|&id| now.contains(id));
            // It cannot be despawned, so it comes back.
            for id in born.into_iter().chain([retick::Entity::WORLD]) {
                to.map.admit(id, to.world, &mut marks);
            }
            for mirror in mirrors {
                mirror.follow(now, [shown, collected], to);
            }
            *mirrored_at = to.world.increment_change_tick();
            to.queue.append(&mut marks);
            messages::write(events.iter().filter_map(Typed::of_server), to.map, to.world);
            dead.into_iter().for_each(|id| to.map.dismiss(id, to.queue));
            to.world.write_message_batch(events.drain(..).map(Net));
            shown.clone_from(now);
        },
    );
}

fn close<G: Game>(net: Option<NonSendMut<NetServer<G>>>) {
    if let Some(NetServer { server, listener, .. }) = net.map(NonSendMut::into_inner) {
        listener.take().into_iter().for_each(|it| _ = it.close(server, "it was asked to stop"));
    }
}
