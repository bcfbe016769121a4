use crate::fields::Still;
use crate::toy::{LabExt, rough};
use retick::*;
use retick_lab::{Lab, Link};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

#[derive(Field, Clone, Debug, PartialEq)]
enum Item {
    Coins(u32),
    Scroll { text: String, runes: Vec<(u8, f32)> },
    Nothing,
}

#[derive(State, Clone, Default, Debug, PartialEq)]
struct Bag {
    weight: u32,
    name: String,
    items: Vec<Item>,
    recent: VecDeque<Option<String>>,
    tags: BTreeSet<i64>,
    prices: BTreeMap<String, Vec<Entity>>,
    shared: Arc<Vec<u16>>,
    ready: Timer,
}

fn shuffle(bag: &mut Bag, rng: &mut fastrand::Rng) {
    let text =
        |rng: &mut fastrand::Rng| (0..rng.usize(..12)).map(|_| rng.char(..)).collect::<String>();
    let at = rng.usize(..=bag.items.len());
    match rng.u8(..12) {
        0 => bag.name = text(rng),
        1 => bag.items.insert(
            at,
            Item::Scroll { text: text(rng), runes: vec![(rng.u8(..), rng.f32()); rng.usize(..4)] },
        ),
        2 => {
            bag.items.insert(at, if rng.bool() { Item::Coins(rng.u32(..)) } else { Item::Nothing })
        }
        3 => bag.items.rotate_left(at),
        4 => _ = (at < bag.items.len()).then(|| bag.items.remove(at)),
        5 => bag.recent.push_front(rng.bool().then(|| text(rng))),
        6 => bag.recent.truncate(rng.usize(..9)),
        7 => _ = bag.tags.insert(rng.i64(..)),
        8 => bag
            .prices
            .entry(rng.lowercase().into())
            .or_default()
            .push(Entity::from_bits(rng.u64(..))),
        9 => Arc::make_mut(&mut bag.shared).push(rng.u16(..)),
        10 => bag.ready = Timer::until(Tick(rng.u64(..1_000))),
        _ => bag.weight += 1,
    }
}

#[derive(Input, Clone, Default)]
struct Rummage(Press);

#[derive(Clone)]
struct Bags;

impl Game for Bags {
    type Input = Rummage;

    fn schema(schema: &mut Schema) {
        schema.state::<Bag>();
    }

    fn joined(&self, sim: &Sim<Self>, player: PlayerId) {
        sim.spawn(Bag::default()).controlled_by(player);
    }

    fn tick(&self, sim: &Sim<Self>) {
        sim.each_controlled(|_, Rummage(press), bag: &mut Bag| {
            let seed = press.pressed().map(|press| sim.cause(press).random().bits());
            seed.into_iter().for_each(|seed| shuffle(bag, &mut fastrand::Rng::with_seed(seed)));
        });
    }
}

#[test]
fn collections_are_predicted_rolled_back_and_replicated() {
    for (seed, server_meddles) in [(1, false), (2, true), (3, true)] {
        let mut lab = Lab::new(
            Bags,
            if server_meddles { rough().loss(0.2) } else { Link::rtt_ms(100) },
            seed,
        );
        let (owner, other, mut rng) = (lab.join(), lab.join(), fastrand::Rng::with_seed(seed));
        let bag = lab.figure(owner);
        lab.hold(owner, Rummage(Press::when(true)));
        for _ in 0..600 {
            lab.set(bag, |bag| (0..u8::from(server_meddles)).for_each(|_| shuffle(bag, &mut rng)));
            lab.run(1);
        }
        lab.settle().unwrap();
        let truth = lab.truth::<Bag>(bag);
        assert!(truth.items.len() > 20 && truth.prices.len() > 10);
        assert_eq!(
            [owner, other].map(|player| lab.shown(player, bag)),
            [Some(truth.clone()), Some(truth)]
        );
        assert_eq!(lab.client(owner).stats().rollbacks > 0, server_meddles);
    }
}

#[derive(State, Clone, Default, PartialEq)]
struct Ledger(Vec<u32>);

#[test]
fn a_small_change_to_a_large_collection_sends_a_small_delta() {
    let mut lab = Lab::new(Still::<Ledger>::default(), Link::rtt_ms(0), 1);
    let (player, mut rng) = (lab.join(), fastrand::Rng::with_seed(1));
    let entity = lab.spawn(Ledger((0..100_000).map(|_| rng.u32(..)).collect()));
    let edits: [fn(&mut Vec<u32>); 7] = [
        |_| {},
        |list| list[50_000] = 1,
        |list| list.push(2),
        |list| list.insert(0, 3),
        |list| (1..4).for_each(|n| _ = list.remove(n * 20_000)),
        |list| list.swap(10, 90_000),
        |list| list.rotate_left(777),
    ];
    lab.run(300);
    let mut costs = Vec::new();
    for edit in edits {
        let before = lab.client(player).stats().traffic.bytes_received;
        lab.set(entity, |Ledger(list)| edit(list));
        lab.run(10);
        assert!(lab.shown(player, entity) == Some(lab.truth::<Ledger>(entity)));
        costs.push(lab.client(player).stats().traffic.bytes_received - before);
    }
    assert!(costs.iter().all(|cost| cost - costs[0] < 80), "{costs:?}");
}

#[test]
fn a_collection_beyond_the_limit_is_named_and_not_sent() {
    let mut lab = Lab::new(Still::<Ledger>::default(), rough(), 1);
    let (player, entity) = (lab.join(), lab.spawn(Ledger(vec![1; limits::MAX_COLLECTION_BYTES])));
    lab.run(120);
    assert_eq!(lab.shown::<Ledger>(player, entity).unwrap().0.len(), limits::MAX_COLLECTION_BYTES);
    lab.take_server_events();
    lab.set(entity, |Ledger(list)| list.push(1));
    lab.run(60);
    assert_eq!(
        lab.take_server_events(),
        [ServerEvent::BadValue { entity, component: "Ledger", field: "0" }]
    );
    assert_eq!(lab.shown::<Ledger>(player, entity).unwrap().0.len(), 0);
}

#[test]
fn a_custom_field_is_sent_in_its_wire_form_and_told_of_rollbacks() {
    #[derive(Clone, Default, Debug, PartialEq)]
    struct Cached {
        value: u8,
        rollbacks: u32,
    }

    impl CustomField for Cached {
        const NAME: &str = "Cached";
        const AFTER_ROLLBACK: Option<fn(&mut Self)> = Some(|cached| cached.rollbacks += 1);

        type Wire = u8;

        fn to_wire(&self) -> u8 {
            self.value
        }

        fn from_wire(value: u8) -> Self {
            Self { value, rollbacks: 0 }
        }
    }

    #[derive(State, Clone, Default)]
    struct Holder(Vec<Cached>, u8);

    let mut lab = Lab::new(Still::<Holder>::default(), rough(), 1);
    let (owner, other) = (lab.join(), lab.join());
    let entity = lab.server_mut().edit(|sim| {
        sim.spawn(Holder(vec![Cached { value: 7, rollbacks: 50 }], 0)).owned_by(owner).id()
    });
    for _ in 0..3 {
        lab.settle().unwrap();
        lab.set(entity, |holder: &mut Holder| holder.1 += 1);
    }
    let shown = |player| lab.shown::<Holder>(player, entity).unwrap().0;
    assert_eq!(
        [shown(owner), shown(other)],
        [3, 0].map(|rollbacks| vec![Cached { value: 7, rollbacks }])
    );
}

#[test]
fn a_singleton_and_a_timer_replicate() {
    #[derive(State, Clone, Default, PartialEq, Debug)]
    struct Round(Timer);

    let mut lab = Lab::new(Still::<Round>::default(), rough(), 1);
    let player = lab.join();
    let timer = lab.server_mut().edit(|sim| {
        sim.despawn(Entity::WORLD);
        sim.entity(Entity::WORLD).insert(Round(sim.timer(0.5)));
        sim.timer(0.5)
    });
    for running in [true; 30].into_iter().chain([false]) {
        assert_eq!(lab.server_mut().edit(|sim| sim.is_running(timer)), running);
        lab.run(1);
    }
    assert_eq!(lab.shown(player, Entity::WORLD), Some(Round(timer)));
}

#[test]
fn a_reference_reads_as_absent_until_its_target_arrives() {
    #[derive(State, Clone, Default)]
    struct Next(Option<Entity>);

    let config = ServerConfig { partial_snapshots: Some(1), ..ServerConfig::default() };
    let mut lab = Lab::with_config(Still::<Next>::default(), config, Link::rtt_ms(50), 1);
    let (player, chain) = (lab.join(), [(); 8].map(|()| lab.spawn(Next(None))));
    chain.windows(2).for_each(|pair| lab.set(pair[0], |next| *next = Next(Some(pair[1]))));
    let mut lengths = BTreeSet::new();
    for _ in 0..60 {
        lab.run(1);
        let view = lab.client(player).view();
        lengths.insert(
            std::iter::successors(view.get::<Next>(chain[0]), |next| view.get(next.0?)).count(),
        );
    }
    assert!(lengths.len() > 3 && lengths.last() == Some(&8), "{lengths:?}");
}
