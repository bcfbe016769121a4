//! The side panel: faults, switches, graphs, names and scores.

use super::graph::Graph;
use super::{Settings, palette};
use crate::game::Arena;
use crate::social::{GiveAway, NAME_CHARS, Name, Rename, Score, profile};
use eframe::egui::{Align, Layout, RichText, ScrollArea, Slider, TextEdit, Ui};
use retick::{Client, ClientStats, Identity};

const SAMPLE_SECONDS: f64 = 0.25;

#[derive(Default)]
pub(super) struct Panel {
    round_trip: Graph,
    bandwidth: Graph,
    rollbacks: Graph,
    sampled: (f64, ClientStats),
    /// What is being typed for the player's name, and for its turret's.
    names: [String; 2],
}

impl Panel {
    pub fn show(
        &mut self,
        ui: &mut Ui,
        settings: &mut Settings,
        client: &mut Client<Arena>,
        is_host: bool,
    ) {
        self.sample(ui.input(|input| input.time), client.stats());
        ui.horizontal(|ui| {
            ui.label(RichText::new("retick").size(22.0).color(palette::ACCENT));
            ui.label(RichText::new("arena").size(22.0));
        });
        ScrollArea::vertical().show(ui, |ui| {
            heading(ui, "ADDED TO THE LINK");
            ui.add(Slider::new(&mut settings.latency_ms, 0..=500).suffix(" ms").text("latency"));
            ui.add(Slider::new(&mut settings.jitter_ms, 0..=100).suffix(" ms").text("jitter"));
            ui.add(
                Slider::new(&mut settings.loss_percent, 0.0..=40.0)
                    .integer()
                    .suffix(" %")
                    .text("loss"),
            );
            heading(ui, "NETCODE");
            ui.checkbox(&mut settings.prediction, "Prediction");
            ui.checkbox(&mut settings.smoothing, "Smoothing of corrections");
            let truth = if is_host {
                "Outline the server's positions"
            } else {
                "Outline the last snapshot"
            };
            ui.checkbox(&mut settings.outlines, truth);
            ui.add_space(6.0);
            self.round_trip.show(ui, ("Round trip", "ms"), 100.0, palette::ACCENT);
            self.bandwidth.show(ui, ("Download", "kbit/s"), 50.0, palette::GOOD);
            self.rollbacks.show(ui, ("Rollbacks", "a second"), 20.0, palette::FIRE);
            heading(ui, "PLAYERS");
            self.players(ui, client);
        });
    }

    fn sample(&mut self, now: f64, stats: ClientStats) {
        let seconds = now - self.sampled.0;
        if seconds >= SAMPLE_SECONDS {
            let (_, old) = std::mem::replace(&mut self.sampled, (now, stats));
            let rate = |new: u64, old: u64| (new.saturating_sub(old) as f64 / seconds) as f32;
            self.round_trip.push(stats.round_trip.as_secs_f32() * 1e3);
            self.bandwidth
                .push(rate(stats.traffic.bytes_received, old.traffic.bytes_received) * 8e-3);
            self.rollbacks.push(rate(stats.rollbacks, old.rollbacks));
        }
    }

    /// A call fails only if the turret or the connection has gone, which the player sees.
    fn players(&mut self, ui: &mut Ui, client: &mut Client<Arena>) {
        let (known, me) = (client.identities(), client.player());
        let turret = known
            .iter::<Name>()
            .map(|it| it.0)
            .find(|&it| known.entity(it).is_some() && known.owner(it) == me);
        let targets: [Option<Identity>; 2] = [me.and_then(|me| profile(known, me)), turret];
        let row = |(it, Name(name)): (_, &Name)| {
            let score = known.get::<Score>(it).filter(|_| known.entity(it).is_none())?;
            Some((known.owner(it)?, name.clone(), score.clone()))
        };
        let mut rows: Vec<_> = known.iter().filter_map(row).collect();
        rows.sort_by_key(|(.., score)| (std::cmp::Reverse(score.kills), score.deaths));

        ui.columns(2, |columns| {
            let fields = columns
                .iter_mut()
                .zip(&mut self.names)
                .zip(targets)
                .zip(["your name", "turret's name"]);
            for (((ui, name), target), hint) in fields {
                let field = TextEdit::singleline(name).char_limit(NAME_CHARS).hint_text(hint);
                if let (true, Some(target)) =
                    (ui.add_enabled(target.is_some(), field).changed(), target)
                {
                    _ = client.send(target, Rename(name.clone()));
                }
            }
        });
        for (player, name, Score { kills, deaths }) in rows {
            ui.horizontal(|ui| {
                ui.label(RichText::new(name).color(palette::of(player, me)));
                ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                    ui.label(
                        RichText::new(format!("{kills:>3} /{deaths:>3}"))
                            .monospace()
                            .color(palette::FAINT),
                    );
                    let gift = turret
                        .filter(|_| Some(player) != me && ui.small_button("give turret").clicked());
                    _ = gift.map(|turret| client.send(turret, GiveAway(player)));
                });
            });
        }
    }
}

fn heading(ui: &mut Ui, text: &str) {
    ui.add_space(8.0);
    ui.label(RichText::new(text).size(11.0).extra_letter_spacing(1.0).color(palette::FAINT));
}
