//! Draws the view.

use super::sparks::Sparks;
use super::{Truth, palette};
use crate::bot::own_fighter;
use crate::game::{Arena, FULL_HEALTH, RADIUS, SIGHT};
use crate::level::HALF_SIZE;
use crate::social::{Name, profile};
use crate::state::*;
use crate::turret;
use eframe::egui::{
    self, Align2, Color32, FontId, Mesh, Painter, Pos2, Rect, Shape, Stroke, StrokeKind,
};
use glam::{Vec2, vec2};
use retick::{Client, Entity, Identity, Owner};
use std::f32::consts::TAU;

/// Maps metres to points.
#[derive(Clone, Copy)]
pub(super) struct Camera {
    centre: Pos2,
    pub scale: f32,
}

impl Camera {
    pub fn fit(area: Rect) -> Self {
        let room = (vec2(area.width(), area.height()) - 32.0) / (2.0 * HALF_SIZE);
        Self { centre: area.center(), scale: room.min_element().max(1.0) }
    }

    pub fn to_screen(self, at: Vec2) -> Pos2 {
        self.centre + egui::vec2(at.x, at.y) * self.scale
    }

    pub fn to_world(self, at: Pos2) -> Vec2 {
        vec2(at.x - self.centre.x, at.y - self.centre.y) / self.scale
    }

    fn rect(self, min: Vec2, max: Vec2) -> Rect {
        Rect::from_min_max(self.to_screen(min), self.to_screen(max))
    }

    pub fn floor(self) -> Rect {
        self.rect(-HALF_SIZE, HALF_SIZE)
    }
}

pub(super) struct Scene<'a> {
    pub painter: &'a Painter,
    pub camera: Camera,
    pub client: &'a Client<Arena>,
    pub now: f64,
}

impl Scene<'_> {
    pub fn draw(&self, aim: Vec2, sparks: &mut Sparks) {
        let (view, own) = (self.client.view(), own_fighter(self.client));
        self.floor();
        own.inspect(|(_, at)| self.fog(*at));
        self.walls();
        for (entity, at) in self.placed::<Base>() {
            self.turret(entity, at);
        }
        self.placed::<Medkit>().for_each(|(_, at)| self.medkit(at));
        for (_, at) in self.placed::<Ball>() {
            self.glow(at, 1.1, palette::TEXT.gamma_multiply(0.2));
            self.disc(at, RADIUS, palette::TEXT);
            self.ring(at, RADIUS * 0.55, 2.0, palette::FAINT);
        }
        for (entity, at) in self.placed::<Projectile>() {
            let is_rocket =
                view.get(entity).is_some_and(|it: &Projectile| it.weapon == Weapon::Rocket);
            self.glow(at, if is_rocket { 1.0 } else { 0.35 }, palette::FIRE.gamma_multiply(0.5));
            self.disc(at, if is_rocket { 0.22 } else { 0.09 }, Color32::from_rgb(255, 236, 190));
            sparks.trail(at, is_rocket, self.now);
        }
        sparks.draw(self);
        for (entity, at) in self.placed::<Health>() {
            self.fighter(entity, at, own.filter(|own| own.0 == entity).map(|_| aim));
        }
    }

    /// A server in this process says where things are. Of another, only the last snapshot is known.
    pub fn outline(&self, truth: Option<&Truth>) {
        let (view, truth) = (self.client.view(), truth.and_then(|truth| truth.lock().ok()));
        let confirmed =
            |(entity, _)| Some((entity, self.client.confirmed::<Body>(entity)?.position));
        let bodies = truth.map_or_else(
            || view.iter::<Body>().filter_map(confirmed).collect(),
            |truth| truth.clone(),
        );
        for (entity, at) in bodies.into_iter().filter(|(entity, _)| view.contains(*entity)) {
            let radius = if view.get::<Projectile>(entity).is_some() { 0.2 } else { RADIUS + 0.06 };
            self.ring(at, radius, 1.5, Color32::WHITE.gamma_multiply(0.85));
        }
    }

    fn placed<T: retick::State>(&self) -> impl Iterator<Item = (Entity, Vec2)> {
        let view = self.client.view();
        view.iter::<T>()
            .filter_map(|(entity, _)| Some((entity, view.get::<Body>(entity)?.position)))
    }

    fn floor(&self) {
        let (floor, line) = (self.camera.floor(), Stroke::new(1.0, palette::GRID));
        self.painter.rect_filled(floor, 8, palette::FLOOR);
        for step in -9..=9 {
            let at = self.camera.to_screen(Vec2::splat(2.0 * step as f32));
            self.painter.vline(at.x, floor.y_range(), line);
            if floor.shrink(1.0).y_range().contains(at.y) {
                self.painter.hline(floor.x_range(), at.y, line);
            }
        }
    }

    /// Beyond it, the server sends no fighter, turret or projectile.
    fn fog(&self, centre: Vec2) {
        let dark = palette::VOID.gamma_multiply(0.55);
        let rings = [(SIGHT - 2.5, Color32::TRANSPARENT), (SIGHT + 0.5, dark), (60.0, dark)];
        self.painter.with_clip_rect(self.camera.floor()).add(self.gradient(centre, &rings, 64));
    }

    fn walls(&self) {
        for wall in &self.client.game().level.walls {
            let rect = self.camera.rect(wall.min, wall.max);
            self.painter.rect_filled(
                rect.translate(egui::vec2(3.0, 5.0)),
                4,
                Color32::from_black_alpha(70),
            );
            self.painter.rect(rect, 4, palette::WALL, (1.0, palette::EDGE), StrokeKind::Inside);
        }
        self.painter.rect_stroke(self.camera.floor(), 8, (2.0, palette::WALL), StrokeKind::Outside);
    }

    fn medkit(&self, at: Vec2) {
        self.glow(
            at,
            1.3 + 0.2 * (self.now * 4.0).sin() as f32,
            palette::GOOD.gamma_multiply(0.35),
        );
        for arm in [vec2(0.42, 0.14), vec2(0.14, 0.42)] {
            self.painter.rect_filled(self.camera.rect(at - arm, at + arm), 2, palette::GOOD);
        }
    }

    fn turret(&self, entity: Entity, at: Vec2) {
        let (view, colour) = (self.client.view(), self.colour(entity));
        let corner =
            |n: u8| self.camera.to_screen(at + Vec2::from_angle(f32::from(n) * TAU / 6.0) * 0.58);
        self.ring(at, turret::RANGE, 1.0, colour.gamma_multiply(0.1));
        self.painter.add(Shape::convex_polygon(
            (0..6).map(corner).collect(),
            palette::PANEL,
            (2.0, colour),
        ));
        for barrel in view.children(entity).into_iter().filter_map(|it| view.get::<Barrel>(it)) {
            self.line(
                [at, at + Vec2::from_angle(barrel.angle) * 0.9],
                0.18 * self.camera.scale,
                colour,
            );
        }
        self.disc(at, 0.22, colour);
        // A turret has a name once the server has confirmed it.
        self.label(
            at + vec2(0.0, 1.25),
            self.client.identities().of(entity).first().copied(),
            palette::FAINT,
        );
    }

    fn fighter(&self, entity: Entity, at: Vec2, aim: Option<Vec2>) {
        let (view, colour) = (self.client.view(), self.colour(entity));
        let health = view
            .get(entity)
            .map_or(0.0, |it: &Health| f32::from(it.points) / f32::from(FULL_HEALTH));
        if health == 0.0 {
            let cross =
                |arm: Vec2| self.line([at - arm, at + arm], 3.0, colour.gamma_multiply(0.6));
            return [vec2(0.3, 0.3), vec2(0.3, -0.3)].into_iter().for_each(cross);
        }
        self.glow(at, 1.5, colour.gamma_multiply(0.3));
        aim.inspect(|&aim| {
            self.line([at, at + aim * 0.95], 0.2 * self.camera.scale, palette::TEXT)
        });
        self.disc(at, RADIUS, colour);
        self.disc(at, RADIUS * 0.45, palette::VOID.gamma_multiply(0.55));
        let bar = |share: f32| {
            self.camera.rect(at + vec2(-0.6, -0.95), at + vec2(-0.6 + 1.2 * share, -0.78))
        };
        self.painter.rect_filled(bar(1.0), 2, palette::VOID);
        self.painter.rect_filled(
            bar(health),
            2,
            if health > 0.35 { palette::GOOD } else { palette::HURT },
        );
        let owner =
            view.get(entity).and_then(|it: &Owner| profile(self.client.identities(), it.player));
        self.label(at - vec2(0.0, 1.05), owner, palette::TEXT);
    }

    fn colour(&self, entity: Entity) -> Color32 {
        let owner = self.client.view().get::<Owner>(entity);
        owner.map_or(palette::FAINT, |owner| palette::of(owner.player, self.client.player()))
    }

    fn label(&self, at: Vec2, identity: Option<Identity>, colour: Color32) {
        if let Some(Name(name)) = identity.and_then(|it| self.client.identities().get(it)) {
            self.painter.text(
                self.camera.to_screen(at),
                Align2::CENTER_BOTTOM,
                name,
                FontId::proportional(12.0),
                colour,
            );
        }
    }

    pub fn disc(&self, at: Vec2, radius: f32, colour: Color32) {
        self.painter.circle_filled(self.camera.to_screen(at), radius * self.camera.scale, colour);
    }

    pub fn ring(&self, at: Vec2, radius: f32, width: f32, colour: Color32) {
        let painter = self.painter.with_clip_rect(self.camera.floor());
        painter.circle_stroke(
            self.camera.to_screen(at),
            radius * self.camera.scale,
            (width, colour),
        );
    }

    pub fn line(&self, ends: [Vec2; 2], width: f32, colour: Color32) {
        self.painter.line_segment(ends.map(|end| self.camera.to_screen(end)), (width, colour));
    }

    pub fn glow(&self, at: Vec2, radius: f32, colour: Color32) {
        let rings = [
            (0.0, colour),
            (radius / 2.0, colour.gamma_multiply(0.45)),
            (radius, Color32::TRANSPARENT),
        ];
        self.painter.add(self.gradient(at, &rings, 24));
    }

    /// Blends from each ring's colour to the next's.
    fn gradient(&self, centre: Vec2, rings: &[(f32, Color32); 3], sides: u32) -> Mesh {
        let mut mesh = Mesh::default();
        for side in 0..sides {
            let outward = Vec2::from_angle(side as f32 * TAU / sides as f32);
            for &(radius, colour) in rings {
                mesh.colored_vertex(self.camera.to_screen(centre + outward * radius), colour);
            }
            for (this, next) in
                (0..2).map(|ring| (3 * side + ring, 3 * ((side + 1) % sides) + ring))
            {
                mesh.add_triangle(this, this + 1, next);
                mesh.add_triangle(next, this + 1, next + 1);
            }
        }
        mesh
    }
}
