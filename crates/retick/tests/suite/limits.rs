//! Each limit, just under and just over. Other files have those of collections, calls and presses.

use crate::camp::{Ask, Camp, Poke, Say, camp_over, heard};
use crate::toy::*;
use retick::limits::*;
use retick::*;
use retick_lab::{Lab, Link};
use std::marker::PhantomData;
use std::time::Duration;

const NANOSECOND: Duration = Duration::from_nanos(1);

#[test]
fn settings() {
    for (over, is_ok) in [(0, true), (1u32, false)] {
        let (server, client) = (ServerConfig::default, ClientConfig::default);
        let buffer = MAX_BUFFER + NANOSECOND * over;
        for config in [
            ServerConfig { tick_rate: MAX_TICK_RATE + over, ..server() },
            ServerConfig { start_tick: Tick(MAX_START_TICK + u64::from(over)), ..server() },
            ServerConfig { budget_bytes: Some(MIN_BUDGET_BYTES - over as usize), ..server() },
            ServerConfig { ticks_per_snapshot: 12 + over, ..server() },
            ServerConfig { encoding_threads: 256 + over as usize, ..server() },
            ServerConfig { max_rewind: MAX_REWIND + NANOSECOND * over, ..server() },
        ] {
            assert_eq!(
                Server::with_config(Toy::new(), config.clone()).is_ok(),
                is_ok,
                "{config:?}"
            );
        }
        for config in [
            ClientConfig { max_rollback_ticks: 1_024 + over, ..client() },
            ClientConfig { max_extrapolation: buffer, ..client() },
            ClientConfig { interpolation_delay: Some(buffer), ..client() },
            ClientConfig { input_margin: Some(buffer), ..client() },
        ] {
            assert_eq!(
                Client::with_config(Toy::new(), config.clone()).is_ok(),
                is_ok,
                "{config:?}"
            );
        }
    }
}

struct Of<I, T>(PhantomData<(I, T)>);

impl<I: Input, T: State> Game for Of<I, T> {
    type Input = I;

    fn schema(schema: &mut Schema) {
        schema.state::<T>();
    }

    fn tick(&self, _: &Sim<Self>) {}
}

fn starts<I: Input, T: State>() -> bool {
    std::panic::catch_unwind(|| Server::new(Of::<I, T>(PhantomData))).is_ok()
}

macro_rules! numbers {
    ($derive:ident $name:ident $count:expr) => {
        #[derive($derive, Clone)]
        struct $name([u8; $count]);

        impl Default for $name {
            fn default() -> Self {
                Self([0; $count])
            }
        }
    };
}

#[test]
fn numbers_in_an_input_and_in_all_components() {
    numbers!(Input Full MAX_INPUT_NUMBERS);
    numbers!(Input Overfull MAX_INPUT_NUMBERS + 1);
    assert_eq!((starts::<Full, Mark>(), starts::<Overfull, Mark>()), (true, false));
    // retick's own components have nine.
    numbers!(State Wide MAX_STATE_NUMBERS - 9);
    numbers!(State TooWide MAX_STATE_NUMBERS - 8);
    assert_eq!((starts::<(), Wide>(), starts::<(), TooWide>()), (true, false));
}

/// `tests/misuse` has one more of each.
#[test]
fn fields_and_groups() {
    #[derive(State, Clone, Default)]
    #[rustfmt::skip]
    struct Most(
        u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
        u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
        u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8,
        #[net(to = group(7))] u8,
    );
    let game = || Of::<(), Most>(PhantomData);
    let mut lab = Lab::new(game(), rough(), 1);
    let player = lab.join_with(Client::new(game()));
    let entity = lab.spawn(Most { 63: 5, ..Most::default() });
    lab.server_mut().edit(|sim| _ = sim.entity(entity).set_group(GROUPS - 1, player, true));
    lab.settle().unwrap();
    assert_eq!(lab.shown::<Most>(player, entity).unwrap().63, 5);
}

#[test]
fn an_effect() {
    #[derive(Effect, Clone, Default)]
    struct Text(String);

    #[derive(Clone)]
    struct Talk;

    impl Game for Talk {
        type Input = ();

        fn schema(schema: &mut Schema) {
            schema.effect::<Text>();
        }

        fn tick(&self, _: &Sim<Self>) {}
    }

    for over in [0, 1] {
        let mut lab = Lab::new(Talk, rough(), 1);
        let player = lab.join();
        // Its length takes two bytes.
        lab.server_mut().edit(|sim| sim.emit(Text("x".repeat(MAX_EFFECT_BYTES - 2 + over))));
        lab.run(60);
        let is_heard = lab.take_events(player).iter().any(|it| matches!(it, Event::Effect(_)));
        let is_named =
            lab.take_server_events().iter().any(|it| matches!(it, ServerEvent::BadValue { .. }));
        assert_eq!((is_heard, is_named), (over == 0, over == 1));
    }
}

#[test]
fn the_length_of_a_message() {
    for over in [0, 1] {
        let is_too_long =
            |it: Result<(), Dropped>| it.is_err_and(|it| it.to_string().ends_with("is too long"));
        let (mut lab, [player]) = settled(Toy::new(), Link::rtt_ms(0), 1);
        let (now, bytes) = (lab.now(), |length| vec![0; length + over]);
        let client = lab.client_mut(player);
        let datagram = client.receive(now, Channel::Datagram, &bytes(MAX_DATAGRAM_BYTES));
        let down = client.receive(now, Channel::Control, &bytes(MAX_SERVER_MESSAGE_BYTES));
        let up = lab.server_mut().receive(
            now,
            player,
            Channel::Control,
            &bytes(MAX_CLIENT_MESSAGE_BYTES),
        );
        assert_eq!([datagram, down, up].map(is_too_long), [over == 1; 3]);
    }
}

#[test]
fn the_handshake() {
    for (time, is_over) in [(HANDSHAKE_TIMEOUT, false), (HANDSHAKE_TIMEOUT + NANOSECOND, true)] {
        let (mut server, mut client) = (Server::new(Toy::new()), Client::new(Toy::new()));
        let player = server.connect(Duration::ZERO);
        for now in [Duration::ZERO, time] {
            server.update(now, &mut Vec::new());
            client.update(now, Controls::default(), &mut Vec::new());
        }
        assert_eq!(
            (!server.is_connected(player), client.disconnect_reason().is_some()),
            (is_over, is_over)
        );
    }
}

#[test]
fn a_servers_stall() {
    for (over, expected) in
        [(Duration::ZERO, vec![]), (NANOSECOND, vec![ServerEvent::FellBehind(NANOSECOND)])]
    {
        let (mut server, mut events) = (Server::new(Toy::new()), Vec::new());
        server.update(Duration::ZERO, &mut events);
        server.update(server.next_tick_at() + MAX_CATCH_UP + over, &mut events);
        assert_eq!(events, expected);
    }
}

#[test]
fn presses_within_a_tick() {
    for presses in [MAX_WAITING_PRESSES, MAX_WAITING_PRESSES + 1] {
        let (mut lab, [player]) = settled(Toy::new(), Link::rtt_ms(20), 1);
        lab.set_frame_rate(player, 100_000.0);
        lab.run(2);
        let mut left = 0..presses;
        lab.run_with(1, |_, _, _| left.next().map(|_| fire()).unwrap_or_default());
        lab.set_frame_rate(player, 60.0);
        lab.settle().unwrap();
        assert_eq!(lab.truth::<Tally>(lab.figure(player)).shots as usize, MAX_WAITING_PRESSES);
    }
}

#[test]
fn the_time_without_an_acknowledgement() {
    for (ticks, is_sent) in
        [(HISTORY.as_secs() * 60 - 10, true), (HISTORY.as_secs() * 60 + 10, false)]
    {
        let (mut lab, [player]) = settled(Toy::new(), Link::rtt_ms(0), 1);
        lab.blackout(true, ticks);
        lab.intercept(|packet| !packet.to_server);
        let entity = lab.spawn(Mark(0));
        lab.run(30);
        assert_eq!(lab.client(player).view().contains(entity), is_sent);
        lab.settle().unwrap();
    }
}

#[test]
fn unacknowledged_notices() {
    let (mut lab, [player]) = settled(Toy::new(), Link::rtt_ms(0), 1);
    lab.intercept(|_| false);
    for (count, stays) in [(MAX_BACKLOG, true), (1, false)] {
        lab.server_mut().edit(|sim| (0..count).for_each(|_| sim.emit(Bang(0))));
        lab.run(1);
        assert_eq!(lab.server().is_connected(player), stays);
    }
}

#[test]
fn blocks_for_one_client() {
    let (mut lab, [player]) = settled(Toy::new(), Link::rtt_ms(0), 1);
    lab.intercept(|_| false);
    // Each unit has a block of its own, and the player has a few already.
    for (count, stays) in [(MAX_BLOCKS - 4, true), (5, false)] {
        lab.server_mut().edit(|sim| {
            (0..count).map(|_| sim.spawn(Mark(0))).for_each(|it| _ = it.send_with(it.id()))
        });
        lab.run(1);
        assert_eq!(lab.server().is_connected(player), stays);
    }
}

#[test]
fn a_clients_rate_of_calls() {
    let (mut lab, [player]) = camp_over(Link::rtt_ms(0));
    let spend = |lab: &mut Lab<Camp>| {
        (0..).take_while(|&n| lab.client_mut(player).send((), Poke(n)).is_ok()).count()
    };
    assert_eq!(spend(&mut lab), CALL_BURST as usize);
    lab.run(60);
    assert!((CALLS_PER_SECOND - 1..=CALLS_PER_SECOND).contains(&(spend(&mut lab) as u32)));
}

#[test]
fn what_a_server_has_not_read() {
    let (mut lab, [player]) = camp_over(Link::rtt_ms(0));
    lab.intercept(|_| false);
    let outcomes = [(); 4].map(|()| {
        lab.run(200);
        lab.client_mut(player).send((), Say("x".repeat(MAX_UNREAD_BYTES / 4 - 100))).err()
    });
    assert_eq!(outcomes, [None; 4]);
    assert_eq!(lab.client_mut(player).send((), Say("x".repeat(400))), Err(MessageError::Backlog));
}

#[test]
fn what_waits_for_a_client() {
    let (mut lab, [deaf, _]) = camp_over(Link::rtt_ms(0));
    lab.intercept(|_| false);
    let identity = lab.server_mut().spawn_identity(Some(deaf)).unwrap().id();
    let count = (0..).take_while(|n| {
        let text = format!("{n}").repeat(MAX_CALL_BYTES)[..MAX_CALL_BYTES - 100].into();
        lab.server_mut().identity(identity).unwrap().set(crate::camp::Name(text)).unwrap();
        lab.run(1);
        lab.server().is_connected(deaf)
    });
    let waited = count.count() * MAX_CALL_BYTES;
    assert!((MAX_MAIL_BYTES..=MAX_MAIL_BYTES + MAX_UNREAD_BYTES).contains(&waited), "{waited}");
}

#[test]
fn the_time_that_mail_stays_unread() {
    let config = ServerConfig { adaptive_budget: false, ..ServerConfig::default() };
    let mut lab = Lab::with_config(Camp, config, Link::rtt_ms(0), 1);
    let player = lab.join();
    lab.intercept(|packet| packet.channel == Channel::Datagram);
    (0..5).for_each(|_| _ = lab.server_mut().send(To::All, (), Say("x".repeat(250_000))).unwrap());
    for (ticks, stays) in [(READ_TIMEOUT.as_secs() * 60 - 2, true), (6, false)] {
        lab.run(ticks);
        assert_eq!(lab.server().is_connected(player), stays);
    }
}

#[test]
fn the_wait_for_a_reply() {
    let (mut lab, [_]) = camp_over(Link::rtt_ms(0));
    lab.server_mut().send(To::All, (), Ask(0)).unwrap();
    for (ticks, has_ended) in [(REPLY_TIMEOUT.as_secs() * 60 - 2, false), (4, true)] {
        lab.run(ticks);
        assert_eq!(
            lab.take_server_events().iter().any(|it| matches!(it, ServerEvent::Reply(..))),
            has_ended
        );
    }
}

#[test]
fn a_calls_wait_for_its_entity() {
    for (seconds, arrives) in
        [(ENTITY_WAIT.as_secs() - 1, true), (ENTITY_WAIT.as_secs() + 1, false)]
    {
        let (mut lab, [player]) = camp_over(Link::rtt_ms(0));
        let entity = lab.spawn(Mark(0));
        lab.server_mut().send(To::All, entity, Poke(1)).unwrap();
        lab.intercept(|it| it.to_server || it.channel != Channel::Datagram);
        lab.run(seconds * 60);
        lab.heal();
        assert_eq!(heard::<Poke>(&mut lab, player).len(), usize::from(arrives));
    }
}
