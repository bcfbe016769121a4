//! A game that counts presses, and a match of it with its clients on one thread.

use retick::*;
use retick_net::{Certificate, Connection, Listener, ListenerConfig, Ticket, Trust};
use std::time::{Duration, Instant};

#[derive(Rpc, Clone, Default)]
pub struct Wave;

#[derive(State, Clone, Default, PartialEq, Debug)]
pub struct Counter(pub u32);

#[derive(State, Clone, Default, PartialEq, Debug)]
pub struct Terrain(pub [[[u32; 16]; 16]; 16]);

#[derive(Input, Clone, Default)]
pub struct Button(pub Press);

pub struct Clicker;

impl Game for Clicker {
    type Input = Button;

    fn schema(schema: &mut Schema) {
        schema.state::<Counter>().state::<Terrain>().rpc::<Wave>();
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn(Counter(0)).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|_, Button(press), Counter(count)| {
            *count += u32::from(press.is_pressed())
        });
    }
}

pub struct Match {
    pub server: Server<Clicker>,
    pub listener: Listener,
    pub events: Vec<ServerEvent>,
    pub clients: Vec<(Client<Clicker>, Connection)>,
}

impl Match {
    pub fn on(listener: Listener) -> Self {
        Self { server: Server::new(Clicker), listener, events: Vec::new(), clients: Vec::new() }
    }

    pub fn with(config: ListenerConfig) -> (Self, Trust) {
        let certificate = Certificate::self_signed().unwrap();
        let listener = Listener::with_config("127.0.0.1:0", &certificate, config).unwrap();
        (Self::on(listener), Trust::fingerprint(certificate.fingerprint()))
    }

    pub fn pinned() -> (Self, Trust) {
        Self::with(ListenerConfig::default())
    }

    pub fn frame(&mut self, press: bool) {
        self.listener.wait_for_tick(&self.server);
        self.listener.update(&mut self.server, &mut self.events);
        for (client, connection) in &mut self.clients {
            connection.update(client, Button(Press::when(press)), &mut Vec::new());
        }
    }

    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !done(self) {
            assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
            self.frame(false);
        }
    }

    /// Presses until every player has made `count` presses, and waits until all agree on that.
    pub fn click_until_all_have(&mut self, count: u32) {
        self.run_until(|it| it.clients.iter().all(|(client, _)| client.is_playing()));
        let counts =
            |it: &Self| it.server.world().iter::<Counter>().map(|it| it.1.0).collect::<Vec<_>>();
        (counts(self)[0]..count).for_each(|_| self.frame(true));
        self.run_until(|it| counts(it).iter().all(|&it| it == count) && it.agrees());
    }

    pub fn join(&mut self, address: impl ToString, trust: &Trust) -> Result<(), DisconnectReason> {
        self.enter(Connection::open(&address.to_string(), trust).unwrap())
    }

    pub fn present(&mut self, trust: &Trust, ticket: Ticket) -> Result<(), DisconnectReason> {
        self.enter(
            Connection::open_with(&self.listener.address().to_string(), trust, ticket).unwrap(),
        )
    }

    fn enter(&mut self, connection: Connection) -> Result<(), DisconnectReason> {
        let newest = self.clients.len();
        self.clients.push((Client::new(Clicker), connection));
        self.run_until(|it| {
            it.clients[newest].0.is_playing() || it.clients[newest].0.disconnect_reason().is_some()
        });
        let failed = self.clients.pop_if(|(client, _)| !client.is_playing());
        failed.and_then(|(client, _)| client.disconnect_reason().cloned()).map_or(Ok(()), Err)
    }

    pub fn agrees(&self) -> bool {
        self.clients
            .iter()
            .all(|(it, _)| self.server.difference(it.player().unwrap(), it.view()).is_none())
    }
}
