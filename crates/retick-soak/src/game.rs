//! A game that uses every feature, and whose every press changes the world at random.

#![allow(missing_docs)]

use fastrand::Rng;
use retick::*;

/// More than this many entities are thinned out.
const CROWD: usize = 80;

#[derive(Input, Clone, Default)]
pub struct Controls {
    pub walk: f32,
    pub fire: Press,
    #[net(sum, step = 0.25)]
    pub look: f32,
    #[net(at_press)]
    pub aim: u8,
}

/// Every entity has one.
#[derive(State, Clone, Default, Debug, PartialEq)]
pub struct Body {
    #[net(step = 0.001, interpolate, rewind, position)]
    pub at: [f32; 2],
    #[net(snap = 0.25, to = predictors)]
    pub heading: f32,
}

/// Marks a player's own figure, which is never meddled with.
#[derive(State, Clone, Default)]
pub struct Figure {
    pub shots: u32,
    pub hits: u32,
    #[net(to = owner)]
    pub password: String,
}

/// A tick times 1,000 plus a check on its entity, so a value from the wrong row or from a wrong baseline
/// shows at once.
#[derive(State, Clone, Default, Debug, PartialEq)]
pub struct Mark(pub u64);

#[derive(State, Clone, Default)]
pub struct Loot(pub Vec<u16>, #[net(to = group(0))] pub Option<Entity>);

#[derive(State, Clone, Default)]
#[net(local)]
pub struct Notes(pub Vec<u64>);

#[derive(State, Clone, Default)]
pub struct Health {
    #[net(always_rollback, notify)]
    pub points: i32,
    #[net(never_rollback)]
    pub flinches: u32,
}

#[derive(State, Clone, Default)]
#[net(client)]
pub struct Glow;

/// On an entity that no player may ever see.
#[derive(State, Clone, Default)]
pub struct Treasure(pub String);

/// While the world entity has this, presses and footsteps do nothing on the server. Clients do not know.
#[derive(State, Clone, Default)]
#[net(server)]
pub struct Ban;

#[derive(Effect, Clone, Default)]
pub struct Bang(pub String);

#[derive(Rpc, Clone, Default)]
pub struct Poke(pub u64);

#[derive(Rpc, Clone, Default)]
#[net(from = anyone, reply = u64)]
pub struct Ask(pub u64);

#[derive(Rpc, Clone, Default)]
#[net(buffered)]
pub struct Banner(pub u64);

#[derive(Synced, Clone, Default, Debug, PartialEq)]
pub struct Bag {
    pub weight: u64,
    #[net(to = owner)]
    pub items: Vec<u64>,
}

pub struct Turret;

impl Prefab for Turret {
    fn template() -> Template {
        let node = || Template::new(Body::default()).identity();
        node().identity().piece(node().child(node())).child(node())
    }
}

/// What no packet but the owner's may hold.
pub fn password(player: PlayerId) -> String {
    format!("<password of {player}>")
}

/// What no packet at all may hold.
pub const TREASURE: &str = "<the treasure>";

#[derive(Clone)]
pub struct Fair {
    /// A bit for each kind of change that is left out of this match.
    pub script: u64,
    pub level: u32,
    /// Keeping secrets changes how everything is sent, so some matches have none.
    pub has_treasure: bool,
}

impl Game for Fair {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        schema.state::<Body>().state::<Figure>().state::<Mark>().state::<Loot>().state::<Notes>();
        schema
            .state::<Health>()
            .state::<Glow>()
            .state::<Treasure>()
            .state::<Ban>()
            .effect::<Bang>();
        schema.rpc::<Poke>().rpc::<Ask>().rpc::<Banner>().synced::<Bag>().prefab::<Turret>();
    }

    fn level(&self) -> Level {
        Level::new(self.level.to_string(), &[])
    }

    fn start(&self, sim: &Sim<Self>) {
        if self.has_treasure {
            sim.spawn((Body::default(), Treasure::default())).set_room(Some(u32::MAX));
        }
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        let figure = Figure { password: password(player), ..Figure::default() };
        let predictors = [Predictors::Owner, Predictors::OnRequest, Predictors::Everyone];
        let predictors = predictors[(self.script.wrapping_add(player.0.into()) % 3) as usize];
        sim.spawn((Body::default(), figure)).controlled_by(player).predicted_by(predictors);
    }

    fn tick(&self, sim: &Sim<Self>) {
        let (mut presses, is_allowed) = (Vec::new(), sim.get::<Ban>(Entity::WORLD).is_none());
        sim.each_controlled(|entity, controls, (body, figure): &mut (Body, Figure)| {
            body.at[0] = (body.at[0] + controls.walk) % 100.0;
            body.heading = (body.heading + controls.look) % 8.0;
            if controls.walk > 1.0 && sim.tick().0.is_multiple_of(7) && is_allowed {
                sim.cause(entity).emit(Bang::default());
            }
            if let Some(press) = controls.fire.pressed() {
                let seen = sim.iter_seen::<Body>(press);
                figure.shots += 1;
                figure.hits += seen.filter(|it| it.1.at[0] as u8 == controls.aim).count() as u32;
                presses.push(press);
            }
        });
        for press in presses.into_iter().filter(|_| is_allowed) {
            let mut rng = Rng::with_seed(sim.cause(press).random().bits());
            (0..2).for_each(|_| self.meddle(sim, &mut rng, Some(press), &[0, 1, 2].map(PlayerId)));
        }
    }
}

pub fn body(rng: &mut Rng) -> Body {
    Body { at: [rng.f32() * 100.0, rng.f32() * 10.0], heading: 0.0 }
}

impl Fair {
    /// Makes one change to the world.
    pub fn meddle(
        &self,
        sim: &Sim<Self>,
        rng: &mut Rng,
        press: Option<Pressed>,
        players: &[PlayerId],
    ) {
        let is_fair_game = |&it: &Entity| {
            sim.get::<Figure>(it).is_none()
                && sim.get::<Treasure>(it).is_none()
                && !it.is_client_only()
        };
        let entities: Vec<_> =
            sim.iter::<Body>().map(|(entity, _)| entity).filter(is_fair_game).collect();
        let [entity, other] = [(); 2].map(|()| rng.choice(&entities).copied().unwrap_or_default());
        let (it, player) = (sim.entity(entity), rng.choice(players).copied().unwrap_or_default());
        let cause = || sim.cause(press.map_or(Cause::from(other), Cause::from));
        let modes =
            [Predictors::Owner, Predictors::OnRequest, Predictors::Everyone, Predictors::Nobody];
        match rng.u8(..40) {
            _ if entities.len() > CROWD => sim.despawn(entity),
            kind if self.script >> kind & 1 != 0 => {}
            0 | 1 => _ = sim.spawn(body(rng)),
            2 | 3 => _ = cause().spawn((body(rng), Health::default())),
            4 => _ = sim.cause(entity).spawn(body(rng)).child_of(entity),
            5..=7 => sim.despawn(entity),
            8 => _ = it.remove::<(Mark, Notes, Loot)>(),
            9 | 10 => {
                _ = it.insert(Mark(sim.tick().0 % 1_000_000 * 1_000 + entity.to_bits() % 1_000))
            }
            11 => _ = it.insert((Notes::default(), Loot(Vec::new(), Some(other)))),
            12 | 13 => _ = it.owned_by(player),
            14 => _ = it.disown(),
            15 => _ = it.predicted_by(modes[rng.usize(..4)]),
            16 => _ = it.child_at(other, rng.usize(..3)),
            17 => _ = it.detach(),
            18 => _ = it.insert(body(rng)).teleport(),
            19 => _ = it.set_group(0, player, rng.bool()),
            20 => {
                _ = sim.update(entity, |it: &mut Health| {
                    (it.points, it.flinches) = (it.points - 1, it.flinches + 1)
                })
            }
            21 => cause().emit(Bang::default()),
            22 => _ = it.hide_from(player),
            23 | 24 => _ = it.show_to(player),
            25 => _ = it.set_room(rng.bool().then(|| rng.u32(..2))),
            26 => {
                let (focus, rooms) = (Focus::Entity(other), vec![rng.u32(..2)]);
                sim.set_viewpoint(player, Viewpoint { focus, rooms, sight: 40.0, attention: 10.0 });
            }
            27 => _ = it.visible_nearby(rng.bool()),
            28 => _ = it.set_priority([Priority::Always, Priority::Weight(2)][rng.usize(..2)]),
            29 => _ = it.send_with(other),
            30 => _ = cause().spawn_prefab::<Turret>(),
            31 => _ = sim.spawn_prefab::<Turret>().owned_by(player),
            32 | 33 => {
                _ = sim.update(entity, |Loot(items, _): &mut Loot| {
                    items.truncate(rng.usize(..2_000));
                    items.extend((0..rng.usize(..400)).map(|_| rng.u16(..)));
                })
            }
            34 => sim.each(|entity, Treasure(text): &mut Treasure| {
                *text = format!("{}{TREASURE}", sim.tick());
                sim.cause(entity).emit(Bang(TREASURE.into()));
            }),
            _ => _ = sim.update(entity, |body: &mut Body| body.at[0] += rng.f32() - 0.5),
        }
    }
}
