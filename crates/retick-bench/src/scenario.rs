//! The workloads and their random numbers.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Name {
    /// 16 clients and 1,000 moving drones.
    Crowd,
    /// 64 clients and 10,000 drones, of which a tenth move.
    City,
    /// One client predicts 1,000 bodies, and is right.
    RewindClean,
    /// The same, and the server contradicts it in every tick.
    RewindDirty,
    /// 100 clients each see the drones within 25 m, of 20,000 that move, despawn and spawn.
    Field,
    /// `crowd` with a budget of 1,000 bytes for each client and tick.
    Narrow,
    /// `crowd` with 10% loss.
    Lossy,
    /// `crowd`, and each client has a delay of its own, from 1 to 16 ticks.
    Scattered,
    /// `crowd`, and 100 drones are replaced in each tick.
    Turnover,
    /// 16 clients and 1,000 entities of 51 numbers, of which 19 change in every tick.
    Wide,
    /// 16 clients and 1,000 moving entities of 256 kinds.
    Kinds,
    /// 16 clients and 10,000 entities, of which 100 at random move in each tick.
    Sporadic,
    /// 8 clients each predict a spawn in every tick, which lives for half a second.
    Churn,
    /// 8 clients each change one of their 1,000 items in every tick.
    Collections,
    /// 8 clients each predict an effect in every tick.
    Effects,
    /// 8 clients each look at 100 moving targets as they saw them, in every tick.
    LagCompensation,
    /// The server sends 100 RPCs in each tick to 64 observers.
    Calls,
    /// The server spawns 1,000 prefabs with two identities each, for 64 clients. Then they rest.
    Prefabs,
}

impl Name {
    /// The scenarios that the peer has too.
    pub const SHARED: [Self; 4] = [Self::Crowd, Self::City, Self::RewindClean, Self::RewindDirty];
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.to_possible_value().unwrap_or_default().get_name())
    }
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub clients: u32,
    pub drones: u32,
    /// Drone `n` moves if `n` is a multiple of this.
    pub moving_every: u32,
    /// Predicted bodies for each client.
    pub bodies: u32,
    /// Whether the server pushes bodies in a way that clients cannot foresee.
    pub nudge: bool,
    /// How far players see, in metres.
    pub sight: Option<f32>,
    /// How many drones are replaced in each tick.
    pub churn: u32,
    pub budget_bytes: Option<usize>,
    /// A client's one-way delay in ticks.
    pub delay: fn(u32) -> u32,
    pub loss_percent: u32,
}

impl Scenario {
    /// `None` for a scenario of another game.
    pub fn new(name: Name, scale: u32) -> Option<Self> {
        let crowd = Self {
            clients: 16,
            drones: 1_000 * scale,
            moving_every: 1,
            bodies: 1,
            nudge: false,
            sight: None,
            churn: 0,
            budget_bytes: None,
            delay: |client| 2 + client % 4,
            loss_percent: 1,
        };
        let bodies = 1_000 * scale;
        let rewind = Self { clients: 1, drones: 0, bodies, delay: |_| 5, loss_percent: 0, ..crowd };
        Some(match name {
            Name::Crowd => crowd,
            Name::City => Self { clients: 64, drones: 10_000 * scale, moving_every: 10, ..crowd },
            Name::RewindClean => rewind,
            Name::RewindDirty => Self { nudge: true, ..rewind },
            Name::Field => {
                Self { clients: 100, drones: 20_000 * scale, sight: Some(25.0), churn: 20, ..crowd }
            }
            Name::Narrow => Self { budget_bytes: Some(1_000), ..crowd },
            Name::Lossy => Self { loss_percent: 10, ..crowd },
            Name::Scattered => Self { delay: |client| 1 + client, ..crowd },
            Name::Turnover => Self { churn: 100 * scale, ..crowd },
            _ => return None,
        })
    }

    pub fn entities(&self) -> usize {
        (self.drones + self.clients * self.bodies) as usize
    }
}

/// xorshift32, as the peers have it.
#[derive(Clone, Default)]
pub struct Rng(u32);

impl Rng {
    pub fn new(n: u32) -> Self {
        Self((n + 1).wrapping_mul(2_654_435_761))
    }

    pub fn next(&mut self) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        self.0
    }
}
