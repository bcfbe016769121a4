//! The same players, with the server and each client inside a headless Bevy App.

use crate::game::{Body, Drone, Stick, Workload};
use crate::session::Pilot;
use bevy_app::{App, Update};
use bevy_ecs::prelude::*;
use bevy_retick::{AppExt, ClientPlugin, NetClient, NetServer, Networked, ServerPlugin};
use bevy_time::{TimePlugin, TimeUpdateStrategy};
use retick::{Client, Event, Server, ServerEvent, View};
use std::hint::black_box;
use std::mem::swap;
use std::time::{Duration, Instant};

#[derive(Resource, Default)]
struct Held(Stick);

/// The session owns the server and the clients, and lends each to its App for a frame.
pub struct InBevy<P> {
    pilot: P,
    server: App,
    clients: Vec<App>,
    began: Instant,
}

impl<P> InBevy<P> {
    pub fn new(pilot: P, game: &Workload) -> Self {
        let new = || {
            let mut app = App::new();
            app.add_plugins(TimePlugin).replicate::<Drone>().replicate::<Body>();
            app
        };
        let clients = (0..game.scenario.clients).map(|_| {
            let mut app = new();
            app.add_plugins(ClientPlugin::<Workload>::new(|held: Res<Held>| held.0));
            app.insert_non_send(NetClient::without_transport(Client::new(game.clone())));
            app.init_resource::<Held>().add_systems(Update, draw);
            app
        });
        let mut server = new();
        server.add_plugins(ServerPlugin::<Workload>::default());
        server.insert_non_send(NetServer::without_transport(Server::new(game.clone())));
        Self { pilot, server, clients: clients.collect(), began: Instant::now() }
    }
}

fn draw(drones: Query<&Drone>, bodies: Query<&Body>) {
    drones.iter().for_each(|drone| _ = black_box(drone.position));
    bodies.iter().for_each(|body| _ = black_box(body.position));
}

impl<P: Pilot<Workload>> Pilot<Workload> for InBevy<P> {
    fn input(&mut self, client: usize, tick: u32) -> Stick {
        self.pilot.input(client, tick)
    }

    fn draw(_: &View) {}

    fn serve(&mut self, server: &mut Server<Workload>, now: Duration, _: &mut Vec<ServerEvent>) {
        let app = self.server.insert_resource(TimeUpdateStrategy::ManualInstant(self.began + now));
        swap(server, &mut **app.world_mut().non_send_mut::<NetServer<Workload>>());
        app.update();
        swap(server, &mut **app.world_mut().non_send_mut::<NetServer<Workload>>());
    }

    fn frame(
        &mut self,
        (n, client): (usize, &mut Client<Workload>),
        now: Duration,
        input: Stick,
        _: &mut Vec<Event>,
    ) {
        let app = &mut self.clients[n];
        *app.world_mut().resource_mut() = TimeUpdateStrategy::ManualInstant(self.began + now);
        app.world_mut().resource_mut::<Held>().0 = input;
        swap(client, &mut **app.world_mut().non_send_mut::<NetClient<Workload>>());
        app.update();
        swap(client, &mut **app.world_mut().non_send_mut::<NetClient<Workload>>());
    }

    fn shows(&self, client: usize, view: &View) -> bool {
        let world = self.clients[client].world();
        let Some(mut all) = world.try_query::<(&Networked, Option<&Drone>, Option<&Body>)>() else {
            return false;
        };
        all.iter(world).len() == view.entities().len()
            && all
                .iter(world)
                .all(|(it, drone, body)| (drone, body) == (view.get(it.id()), view.get(it.id())))
    }
}
