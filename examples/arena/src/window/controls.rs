//! The keyboard and the mouse.

use super::scene::Camera;
use crate::bot::own_fighter;
use crate::game::Arena;
use crate::state::{Aim, Controls, Weapon};
use eframe::egui::{Key, Response, Ui};
use glam::{Vec2, vec2};
use retick::{Client, Press};

pub(super) const WEAPONS: [(Key, Weapon, &str); 3] = [
    (Key::Num1, Weapon::Rifle, "rifle"),
    (Key::Num2, Weapon::Rocket, "rocket"),
    (Key::Num3, Weapon::Shotgun, "shotgun"),
];

/// How often a held button tries to fire, in seconds.
const REPEAT: f64 = 0.09;

pub(super) struct Hands {
    pub weapon: Weapon,
    /// From the fighter to the pointer, as of this very frame.
    pub aim: Vec2,
    shots: u32,
    last_shot: f64,
}

impl Hands {
    pub fn new(weapon: Weapon) -> Self {
        Self { weapon, aim: Vec2::X, shots: 0, last_shot: 0.0 }
    }

    pub fn read(
        &mut self,
        ui: &Ui,
        area: &Response,
        camera: Camera,
        client: &Client<Arena>,
    ) -> Controls {
        let Some((_, from)) = own_fighter(client).filter(|_| !ui.ctx().egui_wants_keyboard_input())
        else {
            return Controls::default();
        };
        let is_aiming = area.hovered() || area.dragged();
        ui.input(|input| {
            // A tap can begin and end within one frame.
            let held = |keys: [Key; 2]| {
                f32::from(keys.iter().any(|&key| input.key_down(key) || input.key_pressed(key)))
            };
            let right = held([Key::D, Key::ArrowRight]) - held([Key::A, Key::ArrowLeft]);
            let down = held([Key::S, Key::ArrowDown]) - held([Key::W, Key::ArrowUp]);
            let chosen = WEAPONS.iter().find(|(key, ..)| input.key_pressed(*key));
            self.weapon = chosen.map_or(self.weapon, |it| it.1);
            let pointer = input.pointer.latest_pos().map(|at| camera.to_world(at) - from);
            self.aim = pointer.and_then(Vec2::try_normalize).unwrap_or(self.aim);

            let repeats = input.pointer.primary_down() && input.time > self.last_shot + REPEAT;
            let fires = is_aiming && (input.pointer.primary_pressed() || repeats);
            if fires {
                (self.shots, self.last_shot) = (self.shots + 1, input.time);
            }
            let shot = Aim { weapon: self.weapon, from, towards: self.aim, number: self.shots };
            Controls {
                walk: vec2(right, down).normalize_or_zero(),
                dash: Press::when(input.key_pressed(Key::Space)),
                place: Press::when(input.key_pressed(Key::E)),
                fire: Press::when(fires),
                shot: if fires { shot } else { Aim::default() },
            }
        })
    }
}
