use crate::fields::Still;
use crate::toy::*;
use retick::*;
use retick_lab::{Lab, Link};

/// Why the server refused the client, if it did. Both must know.
fn refusal(server: impl Game, client: impl Game) -> Option<String> {
    let (mut server, mut client, mut events) =
        (Server::new(server), Client::new(client), Vec::new());
    let player = server.connect(ms(0));
    let (channel, hello) = client.poll_transmit().unwrap();
    server.receive(ms(0), player, channel, hello).unwrap();
    server.update(ms(0), &mut events);
    let (_, channel, answer) = server.poll_transmit().unwrap();
    client.receive(ms(0), channel, answer).unwrap();
    let reason = client.disconnect_reason().cloned()?;
    assert_eq!(events, [ServerEvent::Refused(player, reason.clone())]);
    assert!(!server.is_connected(player));
    let DisconnectReason::Mismatch(difference) = reason else { panic!("{reason}") };
    Some(difference)
}

macro_rules! build {
    ($($fields:tt)*) => {{
        #[derive(State, Clone, Default)]
        struct Ship { $($fields)* }
        Still::<Ship>::default()
    }};
}

#[test]
fn the_handshake_names_what_differs_between_two_builds() {
    let server = || build!(#[net(step = 0.01)] x: f32, hull: u8);
    assert_eq!(refusal(server(), server()), None);
    assert_eq!(
        refusal(
            server(),
            build!(#[net(step = 0.01, interpolate)] x: f32, #[net(local)] _a: String, hull: u8)
        ),
        None
    );
    let cases = [
        (
            refusal(server(), build!(#[net(step = 0.1)] x: f32, hull: u8)),
            "the server has `Ship.x: f32, step = 0.01` where the client has `Ship.x: f32, step = 0.1`",
        ),
        (
            refusal(server(), build!(#[net(step = 0.01)] x: f32, hull: u16)),
            "the server has `Ship.hull: u8` where the client has `Ship.hull: u16`",
        ),
        (
            refusal(server(), build!(hull: u8)),
            "the server has `Ship.x: f32, step = 0.01`, which the client lacks",
        ),
        (
            refusal(server(), build!(#[net(step = 0.01)] x: f32, hull: u8, fuel: u8)),
            "the client has `Ship.fuel: u8`, which the server lacks",
        ),
        (
            refusal(server(), build!(hull: u8, #[net(step = 0.01)] x: f32)),
            "the order differs: the server has `Ship.x: f32, step = 0.01` where the client has `Ship.hull: u8`",
        ),
        (
            refusal(server(), Toy::new()),
            "the server has `input ()` where the client has `input Controls`",
        ),
    ];
    for (refusal, expected) in cases {
        assert_eq!(refusal.as_deref(), Some(expected));
    }
}

#[test]
fn joining_and_leaving_are_seen_by_everyone() {
    let mut lab = Lab::new(Toy::new(), rough(), 1);
    let (stayer, leaver, kicked) = (lab.join(), lab.join(), lab.join());
    let figures = [stayer, leaver, kicked].map(|player| lab.figure(player));
    lab.settle().unwrap();
    let appeared = figures.map(|figure| Event::Appeared(figure, Arrival::Sent));
    assert_eq!(lab.take_events(stayer), [&[Event::Connected(stayer)], &appeared[..]].concat());

    let kick = DisconnectReason::Kicked("bye".into());
    lab.client_mut(leaver).disconnect(DisconnectReason::Left);
    lab.run(60);
    lab.server_mut().disconnect(kicked, kick.clone());
    lab.run(60);
    let joined = [stayer, leaver, kicked].map(ServerEvent::Joined);
    let left = [
        ServerEvent::Left(leaver, DisconnectReason::Left),
        ServerEvent::Left(kicked, kick.clone()),
    ];
    assert_eq!(lab.take_server_events(), [&joined[..], &left].concat());
    assert_eq!(lab.take_events(kicked).last(), Some(&Event::Disconnected(kick)));
    assert_eq!(
        lab.take_events(stayer),
        [1, 2].map(|n| Event::Left(figures[n], Departure::Despawned))
    );
    assert!(lab.server().players().eq([stayer]));
}

#[test]
fn a_handshake_that_never_ends_times_out_on_both_sides() {
    let mut lab = Lab::new(Toy::new(), Link::rtt_ms(100).loss(1.0), 1);
    let player = lab.connect(Client::new(Toy::new()));
    lab.run(29 * 60);
    assert!(lab.server().is_connected(player));
    lab.run(2 * 60);
    assert_eq!(
        lab.take_server_events(),
        [ServerEvent::Refused(player, DisconnectReason::HandshakeTimeout)]
    );
    assert_eq!(lab.take_events(player), [Event::Disconnected(DisconnectReason::HandshakeTimeout)]);
}

#[test]
fn a_setting_out_of_range_is_named() {
    let server =
        Server::with_config(Toy::new(), ServerConfig { tick_rate: 0, ..ServerConfig::default() });
    assert_eq!(server.err().unwrap().to_string(), "`tick_rate` is 0, but must be from 1 to 1000");
    let client = Client::with_config(
        Toy::new(),
        ClientConfig { input_margin: Some(ms(1_500)), ..ClientConfig::default() },
    );
    assert_eq!(
        client.err().unwrap().to_string(),
        "`input_margin` is 1.5s, but must be from 0ns to 1s"
    );
}
