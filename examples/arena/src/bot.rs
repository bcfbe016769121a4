//! A player that needs no person. It sees what a person would: the view.

use crate::game::{Arena, FULL_HEALTH};
use crate::level::HALF_SIZE;
use crate::social::{GiveAway, Name, Rename, Say};
use crate::state::{Aim, Ball, Body, Controls, Health, Medkit, Weapon};
use fastrand::Rng;
use glam::{Vec2, vec2};
use retick::{Client, Entity, Owner, Press, View};

const NAMES: [&str; 8] = ["Bolt", "Cog", "Flux", "Gizmo", "Relay", "Rivet", "Servo", "Widget"];
const REMARKS: [&str; 4] = ["beep", "the medkit is mine", "mind the turret", "recalculating"];

/// Roams, chases the ball, runs for the medkit when it is hurt, and fires at the nearest fighter.
pub struct Bot {
    rng: Rng,
    goal: Vec2,
    frames_left: u32,
    aim: Aim,
}

impl Bot {
    /// A bot whose every choice follows from `seed`.
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), goal: Vec2::ZERO, frames_left: 0, aim: Aim::default() }
    }

    /// The input for this frame.
    pub fn play(&mut self, client: &Client<Arena>) -> Controls {
        let view = client.view();
        let Some((me, here)) = own_fighter(client) else { return Controls::default() };
        // A goal may lie behind a wall, so it is given up after a while.
        if self.frames_left == 0 || here.distance(self.goal) < 0.5 {
            (self.goal, self.frames_left) = (self.pick_goal(view, me), self.rng.u32(30..150));
        }
        self.frames_left -= 1;

        let others =
            view.iter::<Health>().filter(|(other, health)| *other != me && health.points > 0);
        let offsets =
            others.filter_map(|(other, _)| Some(view.get::<Body>(other)?.position - here));
        let target = offsets
            .min_by(|a, b| a.length().total_cmp(&b.length()))
            .filter(|_| self.rng.u32(..40) == 0);
        if let Some(offset) = target {
            let weapon = if offset.length() < 7.0 {
                Weapon::Shotgun
            } else if self.rng.bool() {
                Weapon::Rocket
            } else {
                Weapon::Rifle
            };
            self.aim = Aim {
                weapon,
                from: here,
                towards: offset.normalize_or_zero(),
                number: self.aim.number + 1,
            };
        }
        Controls {
            walk: (self.goal - here).normalize_or_zero(),
            dash: Press::when(self.rng.u32(..90) == 0),
            place: Press::when(self.rng.u32(..900) == 0),
            fire: Press::when(target.is_some()),
            shot: target.map(|_| self.aim).unwrap_or_default(),
        }
    }

    /// Now and then says something, renames what it owns, or gives a turret away. Call it once in
    /// each frame.
    pub fn talk(&mut self, client: &mut Client<Arena>) {
        let (known, me) = (client.identities(), client.player());
        let is_unnamed = |&(it, Name(name)): &(_, &Name)| {
            known.owner(it) == me && name.starts_with(char::is_lowercase)
        };
        let unnamed = || known.iter().find(is_unnamed).map(|it| it.0);
        let turret = || known.all().find(|&it| known.owner(it) == me && known.entity(it).is_some());
        // An error means that the turret or the connection has gone, which a bot can live with.
        _ = match self.rng.u32(..3_000) {
            ..50 => {
                let Some(identity) = unnamed() else { return };
                let name = format!("{} {}", NAMES[self.rng.usize(..NAMES.len())], identity.0);
                client.send(identity, Rename(name))
            }
            50 => client.send((), Say(REMARKS[self.rng.usize(..REMARKS.len())].into())),
            51 => {
                let players: Vec<_> = known.all().filter_map(|it| known.owner(it)).collect();
                let Some((turret, heir)) = turret().zip(self.rng.choice(players)) else { return };
                client.send(turret, GiveAway(heir))
            }
            _ => return,
        };
    }

    fn pick_goal(&mut self, view: &View, me: Entity) -> Vec2 {
        let hurt = view.get::<Health>(me).is_some_and(|health| health.points < FULL_HEALTH / 2);
        let medkit = view.iter::<Medkit>().map(|(entity, _)| entity).find(|_| hurt);
        let ball = view.iter::<Ball>().map(|(entity, _)| entity).find(|_| self.rng.u8(..4) == 0);
        let anywhere = (vec2(self.rng.f32(), self.rng.f32()) * 2.0 - 1.0) * HALF_SIZE;
        medkit
            .or(ball)
            .and_then(|entity| view.get::<Body>(entity))
            .map_or(anywhere, |body| body.position)
    }
}

/// A client's own fighter, and where it is drawn.
pub fn own_fighter(client: &Client<Arena>) -> Option<(Entity, Vec2)> {
    let mine = Owner { player: client.player()?, controls: true };
    let (entity, _) = client.view().iter::<Owner>().find(|(_, owner)| **owner == mine)?;
    Some((entity, client.view().get::<Body>(entity)?.position))
}
