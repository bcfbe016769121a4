//! Names, chat, the kill feed and turrets, in the lab.

use arena::bot::own_fighter;
use arena::game::Arena;
use arena::level::Level;
use arena::social::*;
use arena::state::*;
use glam::vec2;
use retick::{Event, Identity, MessageError, PlayerId, Press, Rpc};
use retick_lab::{Lab, Link};

struct Match(Lab<Arena>, Host);

impl Match {
    /// Two fighters five metres apart, on an open floor.
    fn new() -> (Self, [PlayerId; 2]) {
        let level = Level {
            walls: Vec::new(),
            starts: vec![vec2(0.0, 0.0), vec2(5.0, 0.0)],
            ..Level::default()
        };
        let mut lab = Lab::new(Arena { level }, Link::rtt_ms(120).jitter_ms(15).loss(0.05), 1);
        let players = [lab.join(), lab.join()];
        let mut game = Self(lab, Host::default());
        game.run(120);
        (game, players)
    }

    fn run(&mut self, ticks: u64) {
        for _ in 0..ticks {
            self.0.run(1);
            let events = self.0.take_server_events();
            self.1.update(self.0.server_mut(), &events);
        }
    }

    fn heard<R: Rpc>(&mut self, player: PlayerId) -> Vec<R> {
        self.run(90);
        let call = |event| if let Event::Call(call) = event { call.get().cloned() } else { None };
        self.0.take_events(player).into_iter().filter_map(call).collect()
    }

    fn rename(&mut self, player: PlayerId, identity: Identity, name: &str) {
        self.0.client_mut(player).send(identity, Rename(name.into())).unwrap();
        self.run(90);
    }

    /// Returns the identities of its base and its barrel.
    fn place_turret(&mut self, player: PlayerId) -> [Identity; 2] {
        self.0.tap(player, Controls { place: Press::when(true), ..Controls::default() });
        self.run(3);
        let view = self.0.client(player).view();
        let base = view.iter::<Base>().next().expect("it is shown at once").0;
        let pieces = [base, view.children(base)[0]];
        self.run(90);
        pieces.map(|piece| self.0.client(player).identities().of(piece)[0])
    }
}

#[test]
fn chat_carries_a_tidy_name_and_a_tidy_line() {
    let (mut game, [a, b]) = Match::new();
    let own = profile(game.0.client(a).identities(), a).unwrap();
    game.rename(a, own, "  Red\u{1b}[31m and a long tail");
    game.rename(a, own, " \n ");
    assert_eq!(game.0.client_mut(b).send(own, Rename("x".into())), Err(MessageError::NotOwner));
    for text in ["", "hello\r\n", &"é".repeat(500)] {
        game.0.client_mut(a).send((), Say(text.into())).unwrap();
    }
    let lines = ["hello".into(), "é".repeat(CHAT_CHARS)]
        .map(|text| Said { by: "Red[31m and a lo".into(), text });
    assert_eq!(game.heard::<Said>(b), lines);
}

#[test]
fn a_turret_is_placed_without_a_rollback_then_renamed_and_given_away() {
    let (mut game, [a, b]) = Match::new();
    let before = game.0.client(a).stats().rollbacks;
    let identities @ [base, _] = game.place_turret(a);
    assert_eq!(game.0.client(a).stats().rollbacks, before);
    game.rename(a, base, "Sentry");
    game.0.client_mut(a).send(base, GiveAway(b)).unwrap();
    game.run(90);
    let known = game.0.client(b).identities();
    assert_eq!(
        (identities.map(|it| known.owner(it)), known.get(base)),
        ([Some(b); 2], Some(&Name("Sentry".into())))
    );
    assert_eq!(game.0.client_mut(a).send(base, GiveAway(a)), Err(MessageError::NotOwner));
}

#[test]
fn a_turrets_knockout_is_in_the_feed_and_in_the_scores() {
    let (mut game, [a, b]) = Match::new();
    let [base, barrel] = game.place_turret(a);
    game.rename(a, base, "Sentry");
    let victim = own_fighter(game.0.client(b)).unwrap().0;
    game.0.server_mut().edit(|sim| sim.update(victim, |health: &mut Health| health.points = 1));
    game.0.hold(b, Controls { walk: vec2(0.0, 0.1), ..Controls::default() });
    let killed = Killed { by: a.to_string(), with: "Sentry".into(), victim: b.to_string() };
    assert_eq!(game.heard::<Killed>(b), [killed]);
    let known = game.0.client(b).identities();
    let scores = [barrel, profile(known, a).unwrap(), profile(known, b).unwrap()];
    assert_eq!(
        scores.map(|it| known.get(it).map(|it: &Score| (it.kills, it.deaths))),
        [(1, 0), (1, 0), (0, 1)].map(Some)
    );
}
