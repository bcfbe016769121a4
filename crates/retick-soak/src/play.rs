//! One match.

use crate::game::{Ban, Body, Controls, Fair, Glow, body};
use crate::lives::Lives;
use crate::mail::Mail;
use crate::secrets;
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use retick::*;
use retick_lab::{Lab, Link};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

/// How much has happened, to show that a match has tested something.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Tally {
    pub rollbacks: u64,
    pub refuted_spawns: u64,
    pub effects: u64,
    pub calls: u64,
}

/// A match in progress.
pub struct Soak {
    lab: Lab<Fair>,
    rng: Rng,
    most_players: usize,
    most_changes: u64,
    lives: BTreeMap<PlayerId, Lives>,
    mail: Mail,
    recorder: Recorder<Recording>,
    leak: Rc<Cell<Option<anyhow::Error>>>,
    tally: Tally,
}

fn link(rng: &mut Rng) -> Link {
    Link::rtt_ms(rng.u32(..400))
        .jitter_ms(rng.u32(..60))
        .loss(rng.f64().powi(2) * 0.25)
        .burst_loss(rng.f64() * 0.003, rng.u32(..1_500))
        .hiccups(rng.f64() * 0.003, rng.u32(..600))
        .duplicate(0.05)
        .reorder(0.05)
        .drift(rng.f64() * 0.04 - 0.02)
}

impl Soak {
    /// Draws the game and the settings.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let game = Fair { script: rng.u64(..) & rng.u64(..), level: 0, has_treasure: rng.bool() };
        let config = ServerConfig {
            tick_rate: [30, 60, 60, 128][rng.usize(..4)],
            start_tick: Tick([0, (1 << 24) - 300, 1 << 40][rng.usize(..3)]),
            partial_snapshots: (rng.u8(..8) == 0).then(|| rng.usize(8..=64)),
            budget_bytes: (rng.u8(..4) == 0).then(|| rng.usize(200..1_500)),
            ticks_per_snapshot: [1, 1, 2, 3][rng.usize(..4)],
            ..ServerConfig::default()
        };
        let mut lab = Lab::with_config(game, config, link(&mut rng), seed);
        if rng.bool() {
            lab.server_mut().add_bot();
        }
        let mut soak = Self {
            lab,
            most_players: rng.usize(1..=4),
            most_changes: rng.u64(1..=4),
            rng,
            lives: BTreeMap::new(),
            mail: Mail::default(),
            recorder: Recorder::new(Recording::default()),
            leak: Rc::default(),
            tally: Tally::default(),
        };
        soak.watch_packets();
        soak
    }

    /// Ticks per second.
    pub fn tick_rate(&self) -> u64 {
        self.lab.server().tick_rate().into()
    }

    fn watch_packets(&mut self) {
        let leak = self.leak.clone();
        self.lab.intercept(move |packet| {
            _ = secrets::check_packet(packet).map_err(|problem| leak.set(Some(problem)));
            true
        });
    }

    /// Plays for the time of one tick.
    ///
    /// # Errors
    ///
    /// The first thing that is wrong.
    pub fn play(&mut self) -> Result<()> {
        self.befall();
        let (rng, server) = (&mut self.rng, self.lab.server_mut());
        let (game, players) = (server.game().clone(), server.players().collect::<Vec<_>>());
        server.edit(|sim| {
            (0..rng.u64(..=self.most_changes)).for_each(|_| game.meddle(sim, rng, None, &players))
        });
        self.mail.stir(&mut self.lab, rng);
        self.step(true)
    }

    /// Now and then, does something to a player, to its link or to the server.
    fn befall(&mut self) -> Option<()> {
        let (lab, rng) = (&mut self.lab, &mut self.rng);
        let (players, dice) = (lab.players(), rng.u32(..2_000));
        if dice < 60 && players.len() < self.most_players {
            let client = self.new_client();
            self.lab.connect(client);
            return None;
        }
        let player = rng.choice(players)?;
        let known =
            self.lives.get(&player).and_then(|it| rng.choice(Vec::from_iter(&it.present)).copied());
        match dice {
            60..64 => {
                lab.kill(player);
                self.hang_up(player)?;
            }
            64..66 => {
                let client = self.new_client();
                self.lab.reconnect(player, client);
                self.hang_up(player)?;
            }
            66..70 => lab.stall_client(player, Duration::from_millis(rng.u64(..6_000))),
            70..74 => lab.stall_server(Duration::from_millis(rng.u64(..1_500))),
            74..78 => lab.set_link(player, link(rng)),
            78..82 => lab.set_frame_rate(player, rng.f64() * 130.0 + 15.0),
            82 => {
                let game = lab.server().game();
                let game = Fair { level: game.level + rng.u32(..2), ..*game };
                lab.server_mut().change_level(game);
            }
            83..88 => lab.server_mut().edit(|sim| _ = sim.entity(Entity::WORLD).insert(Ban)),
            88..110 => lab.server_mut().edit(|sim| _ = sim.entity(Entity::WORLD).remove::<Ban>()),
            110..250 => lab.client_mut(player).predict(known?, rng.bool()),
            250..270 => {
                let (parent, body) = (known?, body(rng));
                let hang = move |sim: &Sim<Fair>| {
                    _ = sim.spawn(body.clone()).child_of(sim.entity(parent).insert(Glow).id())
                };
                lab.client_mut(player).edit(hang);
            }
            _ => {}
        }
        None
    }

    fn new_client(&mut self) -> Client<Fair> {
        let config = ClientConfig {
            max_rollback_ticks: [8, 64, 64][self.rng.usize(..3)],
            ..ClientConfig::default()
        };
        let mut client = Client::with_config(self.lab.server().game().clone(), config)
            .expect("the settings are valid");
        client.explain_rollbacks(self.rng.bool());
        client
    }

    fn hang_up(&mut self, player: PlayerId) -> Option<Lives> {
        self.mail.hang_up(player);
        self.lives.remove(&player)
    }

    fn step(&mut self, is_playing: bool) -> Result<()> {
        let Self { lab, rng, lives, mail, tally, .. } = self;
        let (mut verdict, mut loads, tick) = (Ok(()), Vec::new(), lab.server().tick());
        lab.run_with(1, |player, client, events| {
            let mut check = || {
                lives.entry(player).or_default().check(events, client)?;
                mail.check_client(player, client, events)?;
                secrets::check_view(player, events, client.view())
            };
            _ = check().context(player).map_err(|problem| {
                verdict = std::mem::replace(&mut verdict, Ok(())).and(Err(problem))
            });
            for event in events {
                match event {
                    Event::LoadLevel(name) => {
                        loads.extend(name.parse().map(|level| (player, level)))
                    }
                    Event::RolledBack(_) => tally.rollbacks += 1,
                    Event::Left(_, Departure::Refuted) => tally.refuted_spawns += 1,
                    Event::Effect(_) => tally.effects += 1,
                    _ => {}
                }
            }
            let (fire, look) = (Press::when(rng.u8(..10) == 0), rng.f32() - 0.5);
            let controls =
                Controls { walk: (tick.0 / 40 % 3) as f32, fire, look, aim: rng.u8(..100) };
            if is_playing { controls } else { Controls::default() }
        });
        for (player, level) in loads {
            let game = Fair { level, ..*lab.server().game() };
            _ = lab.client_mut(player).load(game);
        }
        lab.players().into_iter().for_each(|player| drop(lab.take_events(player)));
        let events = lab.take_server_events();
        self.recorder.add_server(lab.server(), &events)?;
        self.recorder.get_mut().forget_before(tick - 600);
        let checked =
            events.iter().try_for_each(|event| mail.check_server(lab.server_mut(), event));
        verdict
            .and(checked)
            .and(self.leak.take().map_or(Ok(()), Err))
            .with_context(|| format!("after tick {tick}"))
    }

    /// Heals the links, and checks that all peers come to agree and that nothing is left over.
    ///
    /// # Errors
    ///
    /// The first thing that is wrong.
    pub fn finish(mut self) -> Result<Tally> {
        self.lab.heal();
        self.watch_packets();
        let (mut seconds, mut calm) = (0, 0);
        // An RPC can wait for ten seconds for an entity that never comes, and so can the next.
        while calm < 2 {
            let before = self.rollbacks();
            (0..self.tick_rate()).try_for_each(|_| self.step(false))?;
            let is_steady = self.rollbacks() == before;
            let agreement = self
                .lab
                .players()
                .into_iter()
                .try_for_each(|it| self.check_end(it, is_steady).context(it));
            (seconds, calm) = (seconds + 1, if agreement.is_ok() { calm + 1 } else { 0 });
            agreement.or_else(|problem| if seconds < 120 { Ok(()) } else { Err(problem) })?;
        }
        self.check_recording()?;
        self.lab.players().into_iter().for_each(|player| self.lab.kill(player));
        self.lab.run(10);
        let server = self.lab.server();
        let is_mirror =
            |it| server.identities().entity(it).is_some_and(|it| server.world().contains(it));
        ensure!(
            server.identities().all().all(is_mirror),
            "an identity outlives all that it hung on"
        );
        Ok(Tally { calls: self.mail.calls, ..self.tally })
    }

    fn rollbacks(&self) -> u64 {
        self.lab.players().iter().map(|&it| self.lab.client(it).stats().rollbacks).sum()
    }

    fn check_end(&self, player: PlayerId, is_steady: bool) -> Result<()> {
        let (client, server) = (self.lab.client(player), self.lab.server());
        ensure!(client.is_playing() && is_steady, "it never plays in peace");
        server.difference(player, client.view()).map_or(Ok(()), Err)?;
        let (lives, stats) = (&self.lives[&player], server.stats(player).context("it is gone")?);
        ensure!(lives.guessed.is_empty(), "an effect has no verdict");
        ensure!(
            client.offenders().is_none() || lives.explained == client.stats().rollbacks,
            "a rollback has no explanation"
        );
        ensure!(
            client.stats().traffic.malformed + stats.traffic.malformed == 0,
            "a packet was malformed"
        );
        self.mail.check_end(&self.lab, player)
    }

    fn check_recording(&mut self) -> Result<()> {
        let mut playback = Playback::new::<Fair>(self.recorder.get_mut().clone())?;
        playback.advance(Duration::MAX, &mut Vec::new());
        let (view, world) = (playback.view(), self.lab.server().world());
        let is_shown = |(entity, truth): (Entity, Body)| {
            view.get(entity).is_some_and(|it: &Body| (it.at[0] - truth.at[0]).abs() < 0.001)
        };
        ensure!(
            view.entities().len() == world.iter::<Body>().count() && world.iter().all(is_shown),
            "the recording ends on another world"
        );
        Ok(())
    }
}
