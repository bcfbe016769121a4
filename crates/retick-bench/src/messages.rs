//! Scenarios for the reliable layer, each with 64 clients.

use crate::session::{Figures, Pilot, Session};
use anyhow::{Result, ensure};
use retick::{Event, Game, Identity, Prefab, Rpc, Schema, Server, Sim, State, Template, To, View};

const CLIENTS: u32 = 64;

#[derive(Rpc, Clone, Default)]
struct Notice {
    number: u32,
    text: String,
}

#[derive(State, Clone, Default)]
struct Place(#[net(step = 0.01)] [f32; 2]);

/// Two pieces, each with an identity or without.
struct Post<const IDENTITIES: bool>;

impl<const IDENTITIES: bool> Prefab for Post<IDENTITIES> {
    fn template() -> Template {
        let piece = || Template::new(Place::default());
        let piece = || if IDENTITIES { piece().identity() } else { piece() };
        piece().piece(piece())
    }
}

#[derive(Clone)]
struct Town;

impl Game for Town {
    type Input = ();

    fn schema(schema: &mut Schema) {
        schema.rpc::<Notice>().prefab::<Post<true>>().prefab::<Post<false>>();
    }

    fn tick(&self, _: &Sim<Self>) {}
}

#[derive(Default)]
struct Crier {
    /// To whom and how often it calls in each tick.
    calls: Option<(Identity, u32)>,
    sent: u32,
    /// By client, how many have come in order.
    heard: Vec<u32>,
}

impl Pilot<Town> for Crier {
    fn input(&mut self, _: usize, _: u32) {}

    fn draw(_: &View) {}

    fn host(&mut self, server: &mut Server<Town>) {
        let Some((identity, count)) = self.calls else { return };
        for _ in 0..count {
            let notice = Notice { number: self.sent, text: "the gate is open".into() };
            self.sent += u32::from(server.send(To::All, identity, notice).is_ok());
        }
    }

    fn hear(&mut self, client: usize, events: &[Event]) {
        for event in events {
            if let Event::Call(call) = event {
                let is_next = call.get().is_some_and(|it: &Notice| it.number == self.heard[client]);
                self.heard[client] += u32::from(is_next);
            }
        }
    }
}

fn session() -> Session<Town, Crier> {
    let crier = Crier { heard: vec![0; CLIENTS as usize], ..Crier::default() };
    let links = (0..CLIENTS).map(|client| (2 + client % 4, 1));
    let mut session = Session::new(Server::new(Town), crier, links);
    session.run(60);
    session
}

/// The server calls the observers of one identity `100 * scale` times in each tick.
pub fn calls(scale: u32) -> Result<(Figures, Result<()>)> {
    let (mut session, count) = (session(), 100 * scale);
    session.pilot.calls = Some((session.server.spawn_identity(None)?.id(), count));
    // The budgets grow to fit.
    session.run(600);
    let mut figures = session.measure(600);
    figures.calls_per_second = Some((f64::from(count) * 1e6 / figures.server_us).round());
    session.pilot.calls = None;
    session.run(120);
    let verdict = || {
        ensure!(session.pilot.heard.iter().all(|&it| it == 1_200 * count), "calls were lost");
        Ok(())
    };
    Ok((figures, verdict()))
}

/// The server spawns `1_000 * scale` prefabs in one tick. The usual figures are those of the idle
/// ticks that follow.
pub fn prefabs(scale: u32) -> Result<(Figures, Result<()>)> {
    let count = 1_000 * scale as usize;
    let (mut figures, verdict) = spawn::<true>(count)?;
    figures.without_identities_us = Some(spawn::<false>(count)?.0.server_us);
    Ok((figures, verdict))
}

fn spawn<const IDENTITIES: bool>(count: usize) -> Result<(Figures, Result<()>)> {
    let mut session = session();
    session.server.schedule(session.server.tick(), move |sim| {
        for n in 0..count {
            sim.spawn_prefab::<Post<IDENTITIES>>()
                .insert(Place([(n % 100) as f32, (n / 100) as f32]));
        }
    });
    let (began, mut total, mut slowest) = (session.tick, 0.0, 0.0f64);
    let expected = (2 * count, if IDENTITIES { 2 * count } else { 0 });
    let has =
        |it: &retick::Client<Town>| (it.view().entities().len(), it.identities().all().count());
    while session.peers.iter().any(|peer| has(&peer.client) != expected) {
        ensure!(session.tick < 12_000, "the clients never got every instance");
        let took = session.measure(1).server_us / 1e3;
        (total, slowest) = (total + took, slowest.max(took));
    }
    let (ticks, round) = (session.tick - began, |ms: f64| (ms * 10.0).round() / 10.0);
    session.run(120);
    let mut figures = session.measure(600);
    figures.spawn = Some(Spawn { server_ms: round(total), slowest_tick_ms: round(slowest), ticks });
    Ok((figures, session.agree().map_err(Into::into)))
}

/// From a spawn until every client has every entity and identity.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Spawn {
    server_ms: f64,
    slowest_tick_ms: f64,
    ticks: u32,
}
