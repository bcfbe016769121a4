//! A server's App and a client's, headless, over a faulty link.

use bevy_app::{App, AppExit, Last, Update};
use bevy_ecs::prelude::*;
use bevy_retick::*;
use bevy_time::{Real, Time, TimePlugin, TimeUpdateStrategy};
use bevy_transform::components::Transform;
use retick::{Client, DisconnectReason, Game, PlayerId, Press, Schema, Server, ServerEvent, Sim};
use retick_lab::{Link, Pipe};
use retick_net::{Certificate, Connection, Listener, Trust};
use std::time::Duration;

#[derive(retick::State, Component, Clone, Debug, Default, PartialEq)]
struct Body(#[net(interpolate)] f32);

#[derive(retick::State, Component, Clone, Debug, Default, PartialEq)]
struct Health(#[net(notify)] u8);

#[derive(retick::Input, Resource, Clone, Default)]
struct Controls {
    speed: f32,
    shout: Press,
}

#[derive(retick::Effect, Clone, Default)]
struct Shout;

#[derive(retick::Rpc, Clone, Default)]
struct Say(String);

struct Walk;

impl Game for Walk {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        schema.state::<Body>().state::<Health>().effect::<Shout>().rpc::<Say>();
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn(Body(0.0)).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|_, controls, body: &mut Body| {
            body.0 += controls.speed;
            controls.shout.pressed().into_iter().for_each(|it| sim.cause(it).emit(Shout));
        });
        sim.each(|entity, Health(health): &mut Health| {
            *health = (*health).min(100);
            (*health == 0).then(|| sim.despawn(entity));
        });
    }
}

#[derive(Resource)]
struct Log<M>(Vec<M>);

fn log<M: Message + Clone>(app: &mut App) {
    let keep =
        |mut new: MessageReader<M>, mut log: ResMut<Log<M>>| log.0.extend(new.read().cloned());
    app.insert_resource(Log::<M>(Vec::new())).add_systems(Update, keep);
}

fn logged<M: Message>(app: &App) -> &[M] {
    &app.world().resource::<Log<M>>().0
}

fn apps() -> [App; 2] {
    let [mut server, mut client] = [(); 2].map(|()| {
        let (mut app, frame) = (App::new(), Duration::from_secs(1) / 60);
        app.add_plugins(TimePlugin).insert_resource(TimeUpdateStrategy::ManualDuration(frame));
        app.replicate::<Body>().replicate::<Health>();
        app.replicate_as(|body: &Body, it: &mut Transform| it.translation.x = body.0);
        app.add_effect::<Shout>().add_effect::<Shout>().add_change::<Health>().add_rpc::<Say>();
        log::<Played<Shout>>(&mut app);
        log::<FieldChanged<Health>>(&mut app);
        log::<Received<Say>>(&mut app);
        app
    });
    log::<Net<ServerEvent>>(server.add_plugins(ServerPlugin::<Walk>::default()));
    client.init_resource::<Controls>();
    client.add_plugins(ClientPlugin::<Walk>::new(|held: Res<Controls>| held.clone()));
    [server, client]
}

struct Pair {
    server: App,
    client: App,
    pipes: [Pipe; 2],
}

impl Pair {
    fn new() -> Self {
        let ([mut server, mut client], mut core) = (apps(), Server::new(Walk));
        core.connect(Duration::ZERO);
        server.insert_non_send(NetServer::without_transport(core));
        client.insert_non_send(NetClient::without_transport(Client::new(Walk)));
        let pipes = [1, 2].map(|seed| Pipe::new(Link::rtt_ms(100).jitter_ms(10).loss(0.05), seed));
        let mut pair = Self { server, client, pipes };
        pair.run(90);
        pair
    }

    fn run(&mut self, frames: u32) {
        for _ in 0..frames {
            self.server.update();
            self.client.update();
            let now = self.server.world().resource::<Time<Real>>().elapsed();
            let mut server = self.server.world_mut().non_send_mut::<NetServer<Walk>>();
            let mut client = self.client.world_mut().non_send_mut::<NetClient<Walk>>();
            let [up, down] = &mut self.pipes;
            while let Some((_, channel, bytes)) = server.poll_transmit() {
                down.send(now, channel, bytes.into());
            }
            while let Some((channel, bytes)) = client.poll_transmit() {
                up.send(now, channel, bytes.into());
            }
            while let Some((at, channel, bytes)) = up.receive(now) {
                _ = server.receive(at, PlayerId(0), channel, &bytes);
            }
            while let Some((at, channel, bytes)) = down.receive(now) {
                _ = client.receive(at, channel, &bytes);
            }
        }
    }

    fn core(&mut self) -> Mut<'_, NetServer<Walk>> {
        self.server.world_mut().non_send_mut()
    }

    /// The client's entity for one of the server's.
    fn copy(&self, entity: Entity) -> Option<Entity> {
        let id = self.server.world().get::<Networked>(entity)?.id();
        self.client.world().resource::<EntityMap>().get(id)
    }
}

fn all<C: Component>(app: &mut App) -> Vec<Entity> {
    app.world_mut().query_filtered::<Entity, With<C>>().iter(app.world()).collect()
}

#[test]
fn input_is_predicted_at_once_and_reaches_both_transforms() {
    let mut pair = Pair::new();
    assert_eq!(pair.client.world().resource::<ConnectionState>(), &ConnectionState::Playing);
    let (truth, own) = (all::<Body>(&mut pair.server)[0], all::<Predicted>(&mut pair.client)[0]);
    assert_eq!(pair.copy(truth), Some(own));
    pair.client.world_mut().get_mut::<Transform>(own).unwrap().scale.y = 3.0;
    pair.client.insert_resource(Controls { speed: 1.0, shout: Press::when(true) });
    pair.run(1);
    pair.client.insert_resource(Controls { speed: 1.0, ..Controls::default() });
    pair.run(1);
    let transform = |app: &App, entity| *app.world().get::<Transform>(entity).unwrap();
    assert!(transform(&pair.client, own).translation.x > 0.0);
    assert_eq!(transform(&pair.server, truth).translation.x, 0.0);
    pair.client.insert_resource(Controls::default());
    pair.run(60);
    assert_eq!(
        transform(&pair.client, own).translation,
        transform(&pair.server, truth).translation
    );
    assert_eq!(transform(&pair.client, own).scale.y, 3.0);
    for (app, is_predicted) in [(&pair.client, true), (&pair.server, false)] {
        let played = logged::<Played<Shout>>(app).iter().map(|it| it.is_predicted);
        assert_eq!(Vec::from_iter(played), [is_predicted]);
    }

    let since = pair.client.world().read_change_tick();
    let id = pair.client.world().get::<Networked>(own).unwrap().id();
    pair.run(10);
    assert!(
        pair.client.world().entity(own).get_ref::<Body>().unwrap().last_changed().get()
            < since.get()
    );
    pair.client.world_mut().non_send_mut::<NetClient<Walk>>().predict(id, false);
    pair.run(60);
    assert_eq!(all::<Predicted>(&mut pair.client), []);
}

#[test]
fn bevys_systems_on_the_server_own_replicated_state() {
    let mut pair = Pair::new();
    let crate_ = pair.server.world_mut().spawn((Replicate::default(), Health(50))).id();
    let secret = Replicate::with(|it| it.hide_from(PlayerId(0)));
    pair.server.world_mut().spawn((secret, Health(1)));
    pair.run(40);
    let copy = pair.copy(crate_).unwrap();
    assert_eq!(all::<Health>(&mut pair.client), [copy]);

    pair.server.world_mut().entity_mut(crate_).insert((Health(200), Body(4.0)));
    pair.run(40);
    for (app, entity) in [(&pair.server, crate_), (&pair.client, copy)] {
        let it = app.world().entity(entity);
        assert_eq!(it.get::<Health>(), Some(&Health(100)), "the tick has the last word");
        assert_eq!(it.get::<Transform>().unwrap().translation.x, 4.0);
    }
    let changes = logged::<FieldChanged<Health>>(&pair.client).iter();
    assert_eq!(
        Vec::from_iter(changes.map(|it| (it.entity, it.old.0, it.new.0))),
        [(copy, 50, 100)]
    );

    pair.server.world_mut().entity_mut(crate_).remove::<Body>();
    pair.run(40);
    assert!(!pair.client.world().entity(copy).contains::<Transform>());
    pair.server.world_mut().despawn(crate_);
    pair.run(40);
    assert!(pair.client.world().get_entity(copy).is_err());
}

#[test]
fn an_edit_of_the_core_is_not_undone_by_its_own_mirror() {
    let mut pair = Pair::new();
    let id = pair.core().edit(|sim| sim.spawn(Health(1)).id());
    for health in 2..20 {
        pair.run(1);
        pair.core().edit(|sim| _ = sim.entity(id).insert(Health(health)));
        pair.run(u32::from(health) % 2);
    }
    let entity = all::<Health>(&mut pair.server)[0];
    assert_eq!(pair.server.world().get(entity), Some(&Health(19)));
    pair.core().edit(|sim| _ = sim.entity(id).remove::<Health>());
    pair.run(1);
    pair.core().edit(|sim| _ = sim.entity(id).insert(Health(7)));
    pair.run(2);
    assert_eq!(pair.server.world().get(entity), Some(&Health(7)));
}

#[test]
fn an_entity_that_its_first_tick_despawns_leaves_bevy_too() {
    let mut pair = Pair::new();
    let entity = pair.server.world_mut().spawn((Replicate::default(), Health(0))).id();
    pair.run(3);
    assert!(pair.server.world().get_entity(entity).is_err());
}

#[test]
fn rpcs_arrive_as_messages_with_their_bevy_entity() {
    let mut pair = Pair::new();
    let (truth, own) = (all::<Body>(&mut pair.server)[0], all::<Body>(&mut pair.client)[0]);
    let id = pair.client.world().get::<Networked>(own).unwrap().id();
    pair.client.world_mut().non_send_mut::<NetClient<Walk>>().send(id, Say("up".into())).unwrap();
    pair.core().send(retick::To::All, id, Say("down".into())).unwrap();
    pair.run(60);
    let said = |app| {
        Vec::from_iter(
            logged::<Received<Say>>(app).iter().map(|it| (&it.rpc.0[..], it.from, it.entity)),
        )
    };
    assert_eq!(said(&pair.server), [("up", Some(PlayerId(0)), Some(truth))]);
    assert_eq!(said(&pair.client), [("down", None, Some(own))]);
}

#[test]
fn a_clients_entities_follow_its_view_and_go_with_it() {
    let mut pair = Pair::new();
    pair.client.add_observer(
        |new: On<Add, Networked>, bodies: Query<&Body>, net: NonSend<NetClient<Walk>>| {
            assert!(net.is_playing() && bodies.contains(new.entity));
        },
    );
    let own = all::<Body>(&mut pair.client)[0];
    pair.client.world_mut().despawn(own);
    pair.run(1);
    assert_eq!(all::<Predicted>(&mut pair.client).len(), 1);
    pair.client.insert_non_send(NetClient::without_transport(Client::new(Walk))).update();
    assert_eq!(all::<Networked>(&mut pair.client), []);
    assert_eq!(pair.client.world().resource::<ConnectionState>(), &ConnectionState::Connecting);
    pair.client.world_mut().remove_non_send::<NetClient<Walk>>();
    pair.client.update();
    assert_eq!(pair.client.world().resource::<ConnectionState>(), &ConnectionState::Offline);
}

#[test]
fn over_quic_a_client_that_exits_says_so() {
    let ([mut server, mut client], certificate) = (apps(), Certificate::self_signed().unwrap());
    let listener = Listener::bind("127.0.0.1:0", &certificate).unwrap();
    let trust = Trust::fingerprint(certificate.fingerprint());
    let connection = Connection::open(&listener.address().to_string(), &trust).unwrap();
    server.insert_non_send(NetServer::new(Server::new(Walk), listener));
    client.insert_non_send(NetClient::new(Client::new(Walk), connection));
    let left = ServerEvent::Left(PlayerId(0), DisconnectReason::Left);
    client.add_systems(Last, |own: Query<&Predicted>, mut exit: MessageWriter<AppExit>| {
        own.iter().for_each(|_| _ = exit.write(AppExit::Success));
    });
    let has_left = (0..5_000).any(|_| {
        if client.should_exit().is_none() {
            client.update();
        }
        server.update();
        std::thread::sleep(Duration::from_millis(4));
        logged::<Net<ServerEvent>>(&server).iter().any(|it| it.0 == left)
    });
    assert!(has_left);
}

#[test]
fn a_target_stays_while_any_source_does() {
    let mut pair = Pair::new();
    for app in [&mut pair.server, &mut pair.client] {
        app.replicate_as(|health: &Health, it: &mut Transform| it.scale.y = health.0.into());
    }
    let entity = pair.server.world_mut().spawn((Replicate::default(), Health(5), Body(2.0))).id();
    pair.run(40);
    pair.server.world_mut().entity_mut(entity).remove::<Health>();
    pair.run(40);
    for (app, entity) in [(&pair.server, entity), (&pair.client, pair.copy(entity).unwrap())] {
        let it = app.world().get::<Transform>(entity).unwrap();
        assert_eq!((it.translation.x, it.scale.y), (2.0, 5.0));
    }
}

#[test]
fn replicating_again_changes_the_same_entity() {
    let mut pair = Pair::new();
    let entity = pair.server.world_mut().spawn((Replicate::default(), Health(5))).id();
    pair.run(40);
    pair.server
        .world_mut()
        .entity_mut(entity)
        .insert(Replicate::with(|it| it.hide_from(PlayerId(0))));
    pair.run(40);
    assert_eq!(all::<Health>(&mut pair.client), []);
    assert_eq!(pair.core().world().iter::<Health>().count(), 1);
}

#[test]
fn what_cannot_go_comes_back_whole() {
    let mut pair = Pair::new();
    pair.core().edit(|sim| _ = sim.entity(retick::Entity::WORLD).insert(Health(9)));
    pair.run(40);
    let singleton = all::<Health>(&mut pair.server)[0];
    pair.server.world_mut().despawn(singleton);
    let net = pair.client.world_mut().remove_non_send::<NetClient<Walk>>().unwrap();
    pair.client.update();
    pair.client.insert_non_send(net);
    pair.run(2);
    assert_eq!([&mut pair.server, &mut pair.client].map(|app| all::<Health>(app).len()), [1, 1]);
    assert_eq!(all::<Predicted>(&mut pair.client).len(), 1);
}
