//! What effects look like. Each fades by the wall clock, and nothing here goes back into the game.

use super::palette;
use super::scene::Scene;
use crate::state::{Blast, Body, Healed, Health, Shot, Weapon, Zap};
use eframe::egui::Color32;
use glam::Vec2;
use retick::{EffectId, Entity, Event, View};

enum Look {
    Beam([Vec2; 2]),
    /// With its radius.
    Burst(Vec2, f32),
    Smoke(Vec2),
}

struct Spark {
    look: Look,
    colour: Color32,
    born: f64,
    effect: Option<EffectId>,
}

#[derive(Default)]
pub(super) struct Sparks(Vec<Spark>);

impl Sparks {
    pub fn hear(&mut self, event: &Event, view: &View, now: f64) {
        let on =
            |entity: Entity, radius| Some(Look::Burst(view.get::<Body>(entity)?.position, radius));
        let (spark, effect) = match event {
            Event::Effect(effect) => {
                let shot = effect.get::<Shot>().map(|Shot { weapon, trail, .. }| match weapon {
                    Weapon::Rifle => (Look::Beam(*trail), Color32::from_rgb(255, 240, 200)),
                    _ => (Look::Burst(trail[0], 0.9), palette::FIRE),
                });
                let blast =
                    effect.get::<Blast>().map(|blast| (Look::Burst(blast.at, 3.0), palette::FIRE));
                let zap = effect.get().map(|Zap(ends)| (Look::Beam(*ends), palette::HURT));
                let healed =
                    effect.get().and_then(|Healed(who)| Some((on(*who, 1.8)?, palette::GOOD)));
                (shot.or(blast).or(zap).or(healed), Some(effect.id()))
            }
            Event::Changed(change)
                if change.get::<Health>().is_some_and(|(old, new)| new.points < old.points) =>
            {
                (on(change.entity(), 1.1).map(|look| (look, palette::HURT)), None)
            }
            // The prediction was wrong, so what is left of it goes at once.
            Event::Cancelled(id) => return self.0.retain(|spark| spark.effect != Some(*id)),
            _ => return,
        };
        self.0.extend(spark.map(|(look, colour)| Spark { look, colour, born: now, effect }));
    }

    pub fn trail(&mut self, at: Vec2, is_rocket: bool, now: f64) {
        self.0.extend(is_rocket.then_some(Spark {
            look: Look::Smoke(at),
            colour: palette::FIRE,
            born: now,
            effect: None,
        }));
    }

    pub fn draw(&mut self, scene: &Scene<'_>) {
        self.0.retain(|Spark { look, colour, born, .. }| {
            let age = ((scene.now - born) / 0.45).min(1.0) as f32;
            let colour = colour.gamma_multiply(1.0 - age);
            match *look {
                Look::Beam(ends) => {
                    scene.line(ends, 7.0 * (1.0 - age), colour.gamma_multiply(0.18));
                    scene.line(ends, 1.8, colour);
                }
                Look::Burst(at, radius) => {
                    scene.glow(at, radius * 1.2, colour.gamma_multiply(0.6));
                    scene.ring(at, radius * age.sqrt(), 3.0 * (1.0 - age), colour);
                }
                Look::Smoke(at) => scene.glow(at, 0.3 + 0.4 * age, colour.gamma_multiply(0.35)),
            }
            age < 1.0
        });
    }
}
