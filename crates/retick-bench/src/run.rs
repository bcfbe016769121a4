//! Runs one scenario, and proves that it did the work.

use crate::bevy::InBevy;
use crate::game::{Body, Drone, PRECISION, Stick, Workload};
use crate::scenario::{Name, Rng, Scenario};
use crate::session::{Figures, Pilot, Session};
use anyhow::{Result, bail, ensure};
use retick::{Entity, Server, ServerConfig, State, View, World};
use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;

/// The JSON line of a run.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Outcome {
    pub library: String,
    pub scenario: String,
    #[serde(flatten)]
    pub figures: Figures,
    pub verified: bool,
}

struct Players(Vec<(Rng, Stick)>);

impl Pilot<Workload> for Players {
    fn input(&mut self, client: usize, tick: u32) -> Stick {
        let (rng, stick) = &mut self.0[client];
        if tick % 15 == 1 {
            let mut axis = || (rng.next() % 3) as i8 - 1;
            *stick = Stick { x: axis(), z: axis() };
        }
        *stick
    }

    fn draw(view: &View) {
        view.iter::<Drone>().for_each(|(_, drone)| _ = black_box(drone.position));
        view.iter::<Body>().for_each(|(_, body)| _ = black_box(body.position));
    }
}

impl Outcome {
    pub fn new(scenario: &str, (figures, verdict): (Figures, Result<()>)) -> Self {
        Self {
            library: concat!("retick ", env!("CARGO_PKG_VERSION")).into(),
            scenario: scenario.into(),
            figures,
            verified: verdict.inspect_err(|reason| eprintln!("not verified: {reason}")).is_ok(),
        }
    }
}

pub fn run(name: Name, scale: u32, threads: usize, in_bevy: bool) -> Result<Outcome> {
    let result = match Scenario::new(name, scale) {
        Some(scenario) if in_bevy => play(scenario, threads, InBevy::new)?,
        Some(scenario) => play(scenario, threads, |players, _| players)?,
        None if in_bevy => bail!("{name} does not run in Bevy"),
        None => match name {
            Name::Calls => crate::messages::calls(scale)?,
            Name::Prefabs => crate::messages::prefabs(scale)?,
            Name::Wide | Name::Kinds | Name::Sporadic => crate::shapes::run(name, scale)?,
            _ => crate::features::run(name, scale),
        },
    };
    Ok(Outcome::new(&name.to_string(), result))
}

/// Returns the figures, and whether the run has done its work.
fn play<P: Pilot<Workload>>(
    scenario: Scenario,
    encoding_threads: usize,
    seat: fn(Players, &Workload) -> P,
) -> Result<(Figures, Result<()>)> {
    let moving = Rc::new(Cell::new(true));
    let config = ServerConfig {
        budget_bytes: scenario.budget_bytes,
        encoding_threads,
        ..ServerConfig::default()
    };
    let server = Server::with_config(Workload { scenario, moving: moving.clone() }, config)?;
    let players = (0..scenario.clients).map(|n| (Rng::new(1_000_000 + n), Stick::default()));
    let links = (0..scenario.clients).map(|n| ((scenario.delay)(n), scenario.loss_percent));
    let pilot = seat(Players(players.collect()), server.game());
    let mut session = Session::new(server, pilot, links);
    let mut figures = session.join_and_measure()?;
    moving.set(false);
    session.settle();

    let world = session.server.world();
    let verdict = session.peers.iter().enumerate().try_for_each(|(n, peer)| {
        ensure!(
            session.pilot.shows(n, peer.client.view()),
            "a client draws other values than its view has"
        );
        verify(world, peer.client.view(), &scenario)
    });
    let (server_mb, client_mb) = session.weigh();
    (figures.server_mb, figures.client_mb) = (Some(server_mb), Some(client_mb));
    Ok((figures, verdict))
}

/// Compares the values themselves, so that the proof does not rest on the library's own check.
fn verify(world: &World, view: &View, scenario: &Scenario) -> Result<()> {
    let close = |a: &[f32], b: &[f32]| a.iter().zip(b).all(|(a, b)| (a - b).abs() <= PRECISION);
    let shown = view.entities().len();
    let is_complete = scenario.sight.is_some() || shown == scenario.entities();
    ensure!(is_complete, "a client shows {shown} entities");
    ensure!(view.entities().all(|entity| world.contains(entity)), "a client shows a dead entity");
    let predicted = view.entities().filter(|&entity| view.is_predicted(entity)).count();
    ensure!(predicted == scenario.bodies as usize, "a client predicts {predicted} bodies");
    ensure!(
        world.iter::<Body>().all(|(_, body)| body.position[2] != 0.0),
        "a body was never steered"
    );
    let own = world.iter::<Body>().find(|(entity, _)| view.is_predicted(*entity));
    let eye = own.map(|(_, body)| body.position).unwrap_or_default();
    // Between the sight and a tenth more, either is right.
    let is_due = |entity: Entity, at: [f32; 3]| {
        let distance = at.iter().zip(eye).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt();
        let reach = if view.contains(entity) { 1.101 } else { 0.999 };
        scenario.sight.is_none_or(|sight| distance < sight * reach)
    };
    agree(
        world,
        view,
        |entity, it: &Drone| is_due(entity, it.position),
        |a, b| close(&a.position, &b.position) && close(&[a.yaw], &[b.yaw]) && a.health == b.health,
    )?;
    agree(
        world,
        view,
        |entity, it: &Body| is_due(entity, it.position),
        |a, b| close(&a.position, &b.position) && close(&a.velocity, &b.velocity),
    )
}

fn agree<T: State>(
    world: &World,
    view: &View,
    is_due: impl Fn(Entity, &T) -> bool,
    same: impl Fn(&T, &T) -> bool,
) -> Result<()> {
    for (entity, value) in world.iter::<T>() {
        ensure!(
            view.get(entity).map(|shown| same(&value, shown))
                == is_due(entity, &value).then_some(true),
            "a client has {entity} wrong"
        );
    }
    Ok(())
}
