//! A game in which a press places a turret, for the tests of the reliable layer.

use crate::toy::{Body, Controls, Mark, Tally, rough};
use retick::*;
use retick_lab::{Lab, Link};

#[derive(Rpc, Clone, Default, Debug, PartialEq)]
pub struct Say(pub String);

#[derive(Rpc, Clone, Default, Debug, PartialEq)]
pub struct Poke(pub u32);

#[derive(Rpc, Clone, Default, Debug, PartialEq)]
#[net(from = anyone, reply = u32)]
pub struct Ask(pub u32);

#[derive(Rpc, Clone, Default, Debug, PartialEq)]
#[net(reply = ())]
pub struct Sell;

#[derive(Rpc, Clone, Default, Debug, PartialEq)]
#[net(buffered)]
pub struct Banner(pub u32);

#[derive(Rpc, Clone, Default, Debug, PartialEq)]
pub struct Point {
    pub at: Vec<Entity>,
    pub force: f32,
}

#[derive(Synced, Clone, Default, Debug, PartialEq)]
pub struct Name(pub String);

#[derive(Synced, Clone, Default, Debug, PartialEq)]
pub struct Bag {
    pub weight: u32,
    #[net(to = owner)]
    pub items: Vec<u32>,
}

pub fn name(text: &str) -> Name {
    Name(text.into())
}

/// Each entity's `Mark` is its place here. Its ids go 0 0 2 3, and then 1 4.
///
/// ```text
/// 0 root, two identities
/// ├ 1 piece, one
/// │ └ 4 child, one
/// └ 2 child, one
///   └ 3 child, one
/// ```
pub struct Turret;

impl Prefab for Turret {
    fn template() -> Template {
        let node = |mark| Template::new(Mark(mark)).identity();
        node(0).identity().piece(node(1).child(node(4))).child(node(2).child(node(3)))
    }
}

pub struct Mine;

impl Prefab for Mine {
    fn template() -> Template {
        Template::new((Mark(9), Body::default())).identity()
    }
}

/// While the world entity has this, the server places nothing. Clients do not know.
#[derive(State, Clone, Default)]
#[net(server)]
pub struct Ban;

/// `fire` places a turret, and `jump` a mine.
#[derive(Clone)]
pub struct Camp;

impl Game for Camp {
    type Input = Controls;

    fn schema(schema: &mut Schema) {
        schema.state::<Tally>().state::<Ban>().prefab::<Turret>().prefab::<Mine>();
        schema.rpc::<Say>().rpc::<Poke>().rpc::<Ask>().rpc::<Sell>().rpc::<Banner>().rpc::<Point>();
        schema.synced::<Name>().synced::<Bag>();
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn(Tally::default()).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|_, controls, _: &mut Tally| {
            if sim.get::<Ban>(Entity::WORLD).is_none() {
                controls.fire.pressed().map(|press| sim.cause(press).spawn_prefab::<Turret>());
                controls.jump.pressed().map(|press| sim.cause(press).spawn_prefab::<Mine>());
            }
        });
    }
}

pub fn camp<const N: usize>() -> (Lab<Camp>, [PlayerId; N]) {
    camp_over(rough())
}

/// Its players have settled in, and have no events left.
pub fn camp_over<const N: usize>(link: Link) -> (Lab<Camp>, [PlayerId; N]) {
    let mut lab = Lab::new(Camp, link, 1);
    let players = [(); N].map(|()| lab.join());
    lab.run(120);
    players.iter().for_each(|&player| drop(lab.take_events(player)));
    lab.take_server_events();
    (lab, players)
}

/// Spawns a turret on the server, waits for it to arrive, and returns its root and first identity.
pub fn turret(lab: &mut Lab<Camp>, owner: PlayerId) -> (Entity, Identity) {
    let root = lab.server_mut().edit(|sim| sim.spawn_prefab::<Turret>().owned_by(owner).id());
    lab.run(90);
    (root, lab.server().identities().of(root)[0])
}

/// The RPCs of one type that a client gets in the next second and a half, or has not taken yet.
pub fn heard<R: Rpc>(lab: &mut Lab<Camp>, player: PlayerId) -> Vec<R> {
    lab.run(90);
    let call = |event| if let Event::Call(call) = event { call.get().cloned() } else { None };
    lab.take_events(player).into_iter().filter_map(call).collect()
}

/// The same for the server.
pub fn calls(lab: &mut Lab<Camp>) -> Vec<(PlayerId, Call)> {
    lab.run(90);
    let call =
        |event| if let ServerEvent::Call(from, call) = event { Some((from, call)) } else { None };
    lab.take_server_events().into_iter().filter_map(call).collect()
}

/// The same for what happens to one identity on a client.
pub fn news(lab: &mut Lab<Camp>, player: PlayerId, identity: Identity) -> Vec<IdentityEvent> {
    lab.run(90);
    let of = |event| match event {
        Event::Identity(it, event) if it == identity => Some(event),
        _ => None,
    };
    lab.take_events(player).into_iter().filter_map(of).collect()
}

pub fn server_news(lab: &mut Lab<Camp>, identity: Identity) -> Vec<IdentityEvent> {
    let of = |event| match event {
        ServerEvent::Identity(it, event) if it == identity => Some(event),
        _ => None,
    };
    lab.take_server_events().into_iter().filter_map(of).collect()
}

pub fn known(lab: &Lab<Camp>, player: PlayerId) -> Vec<Identity> {
    lab.client(player).identities().all().collect()
}
