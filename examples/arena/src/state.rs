//! Everything that `tick` works on: the input, the components and the effects.

use glam::Vec2;
use retick::{Effect, Entity, Field, Input, PlayerId, Press, State, Timer};

/// What a player does.
#[derive(Input, Clone, Default)]
pub struct Controls {
    /// Where to walk. Its length is at most 1.
    #[net(step = 0.01)]
    pub walk: Vec2,
    /// A burst of speed.
    pub dash: Press,
    /// Places a turret.
    pub place: Press,
    /// Takes the shot.
    pub fire: Press,
    /// The shot, from the very frame in which it was fired.
    #[net(at_press, step = 0.001)]
    pub shot: Aim,
}

/// A shot as its player saw it.
#[derive(Field, Clone, Copy, Default)]
pub struct Aim {
    /// What to fire.
    pub weapon: Weapon,
    /// Where the player's fighter was drawn.
    pub from: Vec2,
    /// The direction.
    pub towards: Vec2,
    /// Counts the player's shots.
    pub number: u32,
}

/// What a fighter can fire.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub enum Weapon {
    /// Hits at once, where the player saw the target.
    #[default]
    Rifle,
    /// A slow projectile with splash and knock-back.
    Rocket,
    /// Twelve short-lived pellets.
    Shotgun,
}

/// A player, and the number of one of their shots.
pub type ShotId = (PlayerId, u32);

/// Something that has a place.
#[derive(State, Clone, Default)]
pub struct Body {
    /// Where it is.
    #[net(snap = 0.001, interpolate, rewind, position)]
    pub position: Vec2,
    /// Only those who predict it need this.
    #[net(snap = 0.01, to = predictors)]
    pub velocity: Vec2,
}

/// A player's figure.
#[derive(State, Clone, Default)]
pub struct Fighter {
    /// Until it can dash again.
    #[net(to = owner)]
    pub dash: Timer,
    /// Until it can fire again.
    #[net(to = owner)]
    pub reload: Timer,
    /// Until it can place another turret.
    #[net(to = owner)]
    pub place: Timer,
    /// While it is knocked out, until it respawns.
    pub respawn: Option<Timer>,
}

/// What a fighter can take.
#[derive(State, Clone, Default)]
pub struct Health {
    /// A shooter sees its damage at once.
    #[net(always_rollback, notify)]
    pub points: u8,
}

/// A rocket or a pellet.
#[derive(State, Clone, Default)]
pub struct Projectile {
    /// What fired it.
    pub weapon: Weapon,
    /// Which shot it is from.
    pub shot: ShotId,
    /// Which of that shot's projectiles it is.
    pub index: u8,
    /// Until it ends by itself.
    #[net(to = predictors)]
    pub fuse: Timer,
}

/// The root of a turret.
#[derive(State, Clone, Default)]
pub struct Base;

/// The piece of a turret that turns and fires. The server alone writes it.
#[derive(State, Clone, Default)]
pub struct Barrel {
    /// Where it points, in radians.
    #[net(step = 0.01, interpolate = angle, never_rollback)]
    pub angle: f32,
    /// Until it can fire again.
    #[net(to = server)]
    pub reload: Timer,
}

/// What has done some damage.
#[derive(Clone, Copy)]
pub enum Means {
    /// A fighter's weapon.
    Weapon(Weapon),
    /// The turret with this barrel.
    Turret(Entity),
}

/// A fighter has run out of health.
#[derive(Clone, Copy)]
pub struct Knockout {
    /// Who did it.
    pub by: PlayerId,
    /// With what.
    pub means: Means,
    /// Whose fighter it was.
    pub victim: PlayerId,
}

/// The knockouts that the host has yet to announce, since `tick` cannot send an RPC. A singleton.
#[derive(State, Clone, Default)]
#[net(server)]
pub struct Knockouts(pub Vec<Knockout>);

/// The ball, which everyone predicts.
#[derive(State, Clone, Default)]
pub struct Ball;

/// Heals the first fighter to reach it.
#[derive(State, Clone, Default)]
pub struct Medkit;

/// While there is no medkit, the time until the next. A singleton.
#[derive(State, Clone, Default)]
#[net(server)]
pub struct Restock(pub Timer);

/// A weapon has gone off.
#[derive(Effect, Clone, Default)]
pub struct Shot {
    /// Which shot it is.
    pub id: ShotId,
    /// What fired.
    pub weapon: Weapon,
    /// The muzzle, and for a rifle the end of its trail.
    #[net(step = 0.01)]
    pub trail: [Vec2; 2],
    /// Whom a rifle has hit.
    pub hit: Option<Entity>,
}

/// A rocket has exploded.
#[derive(Effect, Clone, Default)]
pub struct Blast {
    /// Which shot it was from.
    pub id: ShotId,
    /// Where.
    #[net(step = 0.01)]
    pub at: Vec2,
}

/// A turret has fired, from one point to the other.
#[derive(Effect, Clone, Default)]
pub struct Zap(#[net(step = 0.01)] pub [Vec2; 2]);

/// A fighter has taken the medkit.
#[derive(Effect, Clone, Default)]
pub struct Healed(pub Entity);
