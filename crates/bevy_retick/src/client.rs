//! A player's App.

use crate::entities::edit;
use crate::messages::{self, Typed};
use crate::mirror::{self, Target};
use crate::{EntityMap, Net, NetExit, NetSystems, NetUpdate, Networked};
use bevy_app::{App, AppExit, Plugin};
use bevy_ecs::prelude::*;
use bevy_ecs::world::CommandQueue;
use bevy_time::{Real, Time};
use retick::{Client, DisconnectReason, Event, Game, View};
use retick_net::Connection;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// Runs the App's [`NetClient`], whenever it has one.
pub struct ClientPlugin<G: Game> {
    add_input: Box<dyn Fn(&mut App) + Send + Sync>,
    game: PhantomData<fn() -> G>,
}

impl<G: Game> ClientPlugin<G> {
    /// `input` is a system that returns what the player holds in this frame.
    pub fn new<M>(input: impl IntoSystem<(), G::Input, M> + Clone + Send + Sync + 'static) -> Self {
        let add_input = Box::new(move |app: &mut App| {
            let keep = |In(input), net: Option<NonSendMut<NetClient<G>>>| {
                if let Some(mut net) = net {
                    net.input = input;
                }
            };
            app.add_systems(NetUpdate, input.clone().pipe(keep).in_set(NetSystems::Input));
        });
        Self { add_input, game: PhantomData }
    }
}

impl<G: Game> Plugin for ClientPlugin<G> {
    fn build(&self, app: &mut App) {
        crate::prepare(app);
        (self.add_input)(app);
        app.init_resource::<ConnectionState>().add_message::<Net<Event>>();
        app.add_systems(NetUpdate, update::<G>.in_set(NetSystems::Network));
        app.add_systems(NetUpdate, show::<G>.in_set(NetSystems::Mirror));
        app.add_systems(NetExit, leave::<G>.run_if(on_message::<AppExit>));
    }
}

/// A [`Client`] and its connection, as a non-send resource. It dereferences to the client.
///
/// Insert one to join, and another to reconnect. When one is replaced or removed, its entities go.
pub struct NetClient<G: Game> {
    client: Client<G>,
    connection: Option<Connection>,
    input: G::Input,
    events: Vec<Event>,
    is_new: bool,
}

impl<G: Game> NetClient<G> {
    /// One that the plugin keeps connected.
    pub fn new(client: Client<G>, connection: Connection) -> Self {
        Self { connection: Some(connection), ..Self::without_transport(client) }
    }

    /// One for a transport of your own. Call [`Client::receive`] before [`NetSystems::Network`],
    /// with the elapsed `Time<Real>`, and [`Client::poll_transmit`] after it.
    pub fn without_transport(client: Client<G>) -> Self {
        Self {
            client,
            connection: None,
            input: Default::default(),
            events: Vec::new(),
            is_new: true,
        }
    }

    /// The connection, for its [ticket](Connection::ticket).
    pub fn connection(&self) -> Option<&Connection> {
        self.connection.as_ref()
    }
}

impl<G: Game> Deref for NetClient<G> {
    type Target = Client<G>;

    fn deref(&self) -> &Client<G> {
        &self.client
    }
}

impl<G: Game> DerefMut for NetClient<G> {
    fn deref_mut(&mut self) -> &mut Client<G> {
        &mut self.client
    }
}

/// How far the App's [`NetClient`] has come. It counts as changed only when it has.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq)]
pub enum ConnectionState {
    /// There is no client.
    #[default]
    Offline,
    /// It has yet to get its first state.
    Connecting,
    /// The server waits for it to [load](Client::load) the level of an [`Event::LoadLevel`].
    Loading,
    /// Input takes effect.
    Playing,
    /// The connection has ended. The entities stay as they were.
    Disconnected(DisconnectReason),
}

impl ConnectionState {
    fn of(client: &Client<impl Game>) -> Self {
        match client.disconnect_reason() {
            Some(reason) => Self::Disconnected(reason.clone()),
            None if client.is_playing() => Self::Playing,
            None if client.is_loading() => Self::Loading,
            None => Self::Connecting,
        }
    }
}

/// Marks the entities that this client predicts.
#[derive(Component, Debug)]
pub struct Predicted;

fn update<G: Game>(net: Option<NonSendMut<NetClient<G>>>, time: Option<Res<Time<Real>>>) {
    let Some(mut net) = net else { return };
    let NetClient { client, connection, input, events, .. } = &mut *net;
    match connection {
        Some(connection) => connection.update(client, std::mem::take(input), events),
        None => client.update(crate::now(time), std::mem::take(input), events),
    }
}

type Marked = QueryState<(Entity, &'static Networked), With<Predicted>>;

fn show<G: Game>(world: &mut World, marked: &mut Marked) {
    let net = world.get_non_send::<NetClient<G>>();
    let state = net.map(|net| ConnectionState::of(net)).unwrap_or_default();
    if net.is_none_or(|net| net.is_new) {
        EntityMap::clear(world);
    }
    world.resource_mut::<ConnectionState>().set_if_neq(state);
    mirror::run(world, |NetClient::<G> { client, events, is_new, .. }, mirrors, to| {
        let (view, mut marks) = (client.view(), CommandQueue::default());
        // The view decides what exists, so an entity that Bevy has despawned comes back.
        let mut arrivals: Vec<_> = to.map.lost.drain(..).filter(|&id| view.contains(id)).collect();
        *is_new = false;
        if !std::mem::replace(&mut to.map.is_filled, true) {
            arrivals = view.entities().collect();
        }
        let appeared =
            |event: &Event| if let Event::Appeared(id, _) = *event { Some(id) } else { None };
        for id in events.iter().filter_map(appeared).chain(arrivals) {
            to.map.admit(id, to.world, &mut marks);
        }
        mirrors.iter_mut().for_each(|mirror| mirror.show(view, to));
        mark_predicted(view, marked, to);
        to.queue.append(&mut marks);
        messages::write(events.iter().filter_map(Typed::of_client), to.map, to.world);
        for event in events.drain(..) {
            if let Event::Left(id, _) = event
                && !view.contains(id)
            {
                to.map.dismiss(id, to.queue);
            }
            to.world.write_message(Net(event));
        }
    });
}

fn mark_predicted(view: &View, marked: &mut Marked, to: &mut Target) {
    let marked = marked.query(to.world);
    for (entity, networked) in marked {
        if view.contains(networked.0) && !view.is_predicted(networked.0) {
            to.queue.push(edit(entity, |mut it| _ = it.remove::<Predicted>()));
        }
    }
    for entity in view.predicted().filter_map(|id| to.map.get(id)) {
        if !marked.contains(entity) {
            to.queue.push(edit(entity, |mut it| _ = it.insert(Predicted)));
        }
    }
}

/// Without this, the server would keep the player for its grace.
fn leave<G: Game>(net: Option<NonSendMut<NetClient<G>>>) {
    if let Some(NetClient { client, connection, .. }) = net.map(NonSendMut::into_inner) {
        connection.take().into_iter().for_each(|connection| connection.close(client));
    }
}
