//! The game in a window or a browser, with the means to make its network worse.

mod controls;
mod graph;
mod hud;
mod link;
mod palette;
mod panel;
mod scene;
mod sparks;
#[cfg(target_family = "wasm")]
mod web;

pub use link::Remote;

use crate::state::Weapon;
use eframe::egui::{CentralPanel, Context, Frame, Panel, Sense, Theme, Ui};
use glam::Vec2;
use link::Link;
use retick::Entity;
use retick_net::Connection;
use std::sync::{Arc, Mutex};

/// Where a server in this process has each body right now.
pub type Truth = Arc<Mutex<Vec<(Entity, Vec2)>>>;

/// What the player has set in the panel.
struct Settings {
    latency_ms: u32,
    jitter_ms: u32,
    loss_percent: f64,
    prediction: bool,
    smoothing: bool,
    outlines: bool,
}

/// The whole client.
pub struct Window {
    link: Link,
    truth: Option<Truth>,
    settings: Settings,
    hands: controls::Hands,
    sparks: sparks::Sparks,
    hud: hud::Hud,
    panel: panel::Panel,
}

impl Window {
    /// Plays on a server in this process. Its link starts with a round trip, to show what retick does
    /// about that.
    pub fn local(context: &Context, connection: Connection, truth: Truth) -> Self {
        Self::new(context, Link::new(connection, None), Some(truth), 100)
    }

    /// Plays on another server, and reconnects if the link fails.
    ///
    /// # Errors
    ///
    /// If the address or the ticket is malformed.
    pub fn remote(context: &Context, remote: Remote) -> Result<Self, retick_net::Error> {
        Ok(Self::new(context, Link::new(remote.open()?, Some(remote)), None, 0))
    }

    fn new(context: &Context, link: Link, truth: Option<Truth>, latency_ms: u32) -> Self {
        context.set_theme(Theme::Dark);
        context.global_style_mut(palette::style);
        let settings = Settings {
            latency_ms,
            jitter_ms: 0,
            loss_percent: 0.0,
            prediction: true,
            smoothing: true,
            outlines: false,
        };
        let (sparks, hud, panel) = Default::default();
        Self {
            link,
            truth,
            settings,
            hands: controls::Hands::new(Weapon::Rifle),
            sparks,
            hud,
            panel,
        }
    }

    fn play(&mut self, ui: &mut Ui) {
        let (area, painter) = ui.allocate_painter(ui.available_size(), Sense::drag());
        let (camera, now) = (scene::Camera::fit(area.rect), ui.input(|input| input.time));
        let controls = self.hands.read(ui, &area, camera, &self.link.client);
        for event in self.link.update(controls, &self.settings) {
            self.sparks.hear(&event, self.link.client.view(), now);
            self.hud.hear(&event, now);
        }
        let scene = scene::Scene { painter: &painter, camera, client: &self.link.client, now };
        scene.draw(self.hands.aim, &mut self.sparks);
        if self.settings.outlines {
            scene.outline(self.truth.as_ref());
        }
        self.hud.show(ui, camera.floor(), &mut self.link, &self.hands, now);
    }
}

impl eframe::App for Window {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        let side = Frame::NONE.fill(palette::PANEL).inner_margin(16);
        Panel::right("panel").exact_size(292.0).resizable(false).frame(side).show(ui, |ui| {
            self.panel.show(ui, &mut self.settings, &mut self.link.client, self.truth.is_some());
        });
        CentralPanel::no_frame()
            .frame(Frame::NONE.fill(palette::VOID))
            .show(ui, |ui| self.play(ui));
        ui.ctx().request_repaint();
    }

    #[cfg(target_family = "wasm")]
    fn as_any_mut(&mut self) -> Option<&mut dyn std::any::Any> {
        Some(self)
    }

    fn on_exit(&mut self, _: Option<&eframe::glow::Context>) {
        self.link.close();
    }
}
