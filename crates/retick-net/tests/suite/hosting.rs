//! What a dedicated server needs.

use crate::clicker::*;
use retick::*;
use retick_lab::{Link, Relay};
use retick_net::*;
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);

fn refused(why: Refusal) -> Result<(), DisconnectReason> {
    Err(DisconnectReason::Refused(why))
}

fn short_grace() -> ListenerConfig {
    ListenerConfig { grace: Duration::from_secs(3), ..ListenerConfig::default() }
}

#[test]
fn a_token_works_once_for_its_match_and_in_its_time() {
    let (issuer, (mut game, trust)) = (TokenIssuer::generate(), Match::pinned());
    let mut verifier: TokenVerifier = format!("{}\r\n", issuer.public_key()).parse().unwrap();
    game.listener.on_admit(move |applicant| verifier.redeem(&applicant.ticket));
    let issuer: TokenIssuer = issuer.secret_key().parse().unwrap();
    let good = issuer.issue("red", "main", MINUTE);
    assert_eq!(game.present(&trust, good.clone()), Ok(()));
    assert_eq!(game.listener.account(PlayerId(0)), Some("red"));

    let mut altered = issuer.issue("red", "main", MINUTE);
    altered.token.replace_range(20..22, "AA");
    let elsewhere = Ticket { match_name: String::new(), ..issuer.issue("red", "other", MINUTE) };
    for (ticket, why) in [
        (good, Refusal::UsedToken),
        (issuer.issue("red", "main", Duration::ZERO), Refusal::ExpiredToken),
        (TokenIssuer::generate().issue("red", "main", MINUTE), Refusal::InvalidToken),
        (altered, Refusal::InvalidToken),
        (elsewhere, Refusal::InvalidToken),
        (Ticket::default(), Refusal::InvalidToken),
    ] {
        assert_eq!(game.present(&trust, ticket), refused(why));
    }
    assert_eq!(game.events, [ServerEvent::Joined(PlayerId(0))], "the game has heard of no other");
    game.click_until_all_have(3);
    assert!(matches!(issuer.secret_key().parse::<TokenVerifier>(), Err(Error::Key(_))));
}

#[test]
fn a_full_match_refuses_before_it_asks_the_hook() {
    let (mut game, trust) = Match::with(ListenerConfig { max_players: 1, ..Default::default() });
    let mut passwords = vec!["second".to_owned(), "first".to_owned()];
    game.listener.on_admit(move |it| {
        passwords.pop_if(|next| *next == it.ticket.token).ok_or(Refusal::Denied("wrong".into()))
    });
    let ticket = |token: &str| Ticket { token: token.into(), ..Ticket::default() };
    assert_eq!(game.present(&trust, ticket("guess")), refused(Refusal::Denied("wrong".into())));
    assert_eq!(game.present(&trust, ticket("first")), Ok(()));
    assert_eq!(game.present(&trust, ticket("second")), refused(Refusal::Full));
    game.click_until_all_have(3);
    let (mut client, connection) = game.clients.pop().unwrap();
    client.disconnect(DisconnectReason::Left);
    game.clients.push((client, connection));
    game.run_until(|it| it.server.players().next().is_none());
    assert_eq!(game.present(&trust, ticket("second")), Ok(()));

    let long = Connection::open_with("localhost:1", &trust, ticket(&"x".repeat(4_097)));
    assert!(matches!(long, Err(Error::Ticket)));
    assert_eq!(game.present(&trust, ticket(&"x".repeat(4_096))), refused(Refusal::Full));
}

#[test]
fn a_player_comes_back_within_the_grace_and_not_after_it() {
    let (mut game, trust) = Match::with(short_grace());
    (0..2).for_each(|_| game.present(&trust, Ticket::default()).unwrap());
    game.click_until_all_have(3);
    game.events.clear();
    let (player, ticket) = (PlayerId(1), game.clients.pop().unwrap().1.ticket());
    game.run_until(|it| it.listener.is_away(player));
    let guessed = Ticket { resume: ticket.resume.map(|key| key ^ 1), ..ticket.clone() };
    assert_eq!(game.present(&trust, guessed), refused(Refusal::TooLate));
    assert_eq!(game.present(&trust, ticket.clone()), Ok(()));
    assert_eq!(game.clients[1].0.player(), Some(player));
    game.click_until_all_have(6);
    assert_eq!(game.events, [ServerEvent::Rejoined(player)]);

    // The key has changed, so the client that was replaced cannot take the seat back.
    assert_eq!(game.present(&trust, ticket), refused(Refusal::TooLate));
    let ticket = game.clients.pop().unwrap().1.ticket();
    game.run_until(|it| !it.server.is_connected(player));
    assert_eq!(game.listener.account(player), Some(""));
    assert_eq!(game.present(&trust, ticket), refused(Refusal::TooLate));
}

#[test]
fn a_client_that_falls_silent_times_out_and_the_others_go_on() {
    let (mut game, trust) = Match::with(short_grace());
    let relay = Relay::start(game.listener.address(), Link::rtt_ms(0), 1).unwrap();
    game.present(&trust, Ticket::default()).unwrap();
    game.join(relay.address(), &trust).unwrap();
    relay.set_link(Link::rtt_ms(0).loss(1.0));
    game.run_until(|it| it.listener.is_away(PlayerId(1)));
    game.run_until(|it| {
        it.events.contains(&ServerEvent::Left(PlayerId(1), DisconnectReason::TimedOut))
    });
    game.clients.pop();
    game.click_until_all_have(3);
}

#[test]
fn a_host_plays_inside_its_own_server_and_each_press_and_call_counts_once() {
    let (mut game, trust) = Match::with(ListenerConfig { max_players: 1, ..Default::default() });
    game.listener.on_admit(|_| Ok("guest".into()));
    game.clients.push((Client::new(Clicker), game.listener.connect_local()));
    game.present(&trust, Ticket::default()).unwrap();
    game.clients.iter_mut().for_each(|(client, _)| _ = client.send((), Wave).unwrap());
    game.click_until_all_have(5);
    let callers = game
        .events
        .iter()
        .filter_map(|it| if let ServerEvent::Call(from, _) = it { Some(from.0) } else { None });
    assert_eq!(callers.map(|player| 1 << (4 * player)).sum::<u32>(), 0x11);
}

#[test]
fn matches_share_a_port_and_nothing_else() {
    let (mut first, trust) = Match::pinned();
    let mut second = Match::on(first.listener.open_match("second", 8).unwrap());
    assert!(matches!(first.listener.open_match("second", 8), Err(Error::MatchName(_))));
    let to = |name: &str| Ticket { match_name: name.into(), ..Ticket::default() };
    assert_eq!(first.present(&trust, to("third")), refused(Refusal::NoSuchMatch));
    assert_eq!(
        (first.present(&trust, to("main")), second.present(&trust, to("second"))),
        (Ok(()), Ok(()))
    );
    drop(first);
    assert_eq!(second.present(&trust, to("main")), refused(Refusal::NoSuchMatch));
    assert_eq!(second.server.players().count(), 1);
    second.click_until_all_have(3);
}

#[test]
fn a_draining_server_refuses_newcomers_and_ends_with_its_last_player_or_a_second_request() {
    for is_urgent in [false, true] {
        let ((Match { mut server, listener, .. }, trust), stop) =
            (Match::pinned(), Stop::default());
        let (address, signal) = (listener.address().to_string(), stop.clone());
        let thread = std::thread::spawn(move || {
            let mut all = Vec::new();
            listener.run(&mut server, &stop, |_, _, events| all.extend_from_slice(events));
            all
        });
        let open = || (Client::new(Clicker), Connection::open(&address, &trust).unwrap());
        let play = |(client, connection): &mut (Client<Clicker>, Connection),
                    until: fn(&Client<Clicker>) -> bool| {
            while !until(client) && client.disconnect_reason().is_none() {
                connection.update(client, Button::default(), &mut Vec::new());
                std::thread::sleep(Duration::from_millis(5));
            }
            client.disconnect_reason().cloned()
        };
        let mut player = open();
        assert_eq!(play(&mut player, Client::is_playing), None);
        signal.request();
        // One that slips in before the server has seen the request leaves again.
        let refusal = std::iter::repeat_with(open).find_map(|mut it| {
            play(&mut it, Client::is_playing).or_else(|| (it.1.close(&mut it.0), None).1)
        });
        assert_eq!(refusal, refused(Refusal::Draining).err());
        assert!(!thread.is_finished());
        if is_urgent {
            signal.request();
            assert!(matches!(play(&mut player, |_| false), Some(DisconnectReason::ShutDown(_))));
        }
        player.1.close(&mut player.0);
        let events = thread.join().unwrap();
        assert!(events.iter().any(|it| matches!(it, ServerEvent::Left(PlayerId(0), _))));
    }
}

#[test]
fn a_servers_words_cannot_forge_a_line_of_a_clients_log() {
    let (mut game, trust) = Match::pinned();
    game.present(&trust, Ticket::default()).unwrap();
    game.server.disconnect(PlayerId(0), DisconnectReason::Kicked("a\nb".into()));
    game.run_until(|it| it.clients[0].0.disconnect_reason().is_some());
    let reason = game.clients[0].0.disconnect_reason();
    assert_eq!(reason, Some(&DisconnectReason::Kicked("a\u{fffd}b".into())));
    game.listener.on_admit(|_| Err(Refusal::Denied("\x1b[2J".into())));
    assert_eq!(
        game.present(&trust, Ticket::default()),
        refused(Refusal::Denied("\u{fffd}[2J".into()))
    );
}

#[test]
fn keys_read_as_editors_save_them() {
    let saved = |text: &str| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    let issuer = TokenIssuer::generate();
    let again: TokenIssuer = saved(&issuer.secret_key()).parse().unwrap();
    assert_eq!(again.public_key(), issuer.public_key());
    assert!(saved(&issuer.public_key()).parse::<TokenVerifier>().is_ok());
    assert!(format!("k4.secret.{}", "A".repeat(86)).parse::<TokenIssuer>().is_err());
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let [chain, key] = [made.cert.pem(), made.signing_key.serialize_pem()].map(|it| saved(&it));
    assert!(retick_net::Certificate::from_pem(chain.as_bytes(), key.as_bytes()).is_ok());
}

#[test]
fn connections_that_are_not_let_in_are_limited_for_each_address() {
    let (mut game, trust) = Match::pinned();
    game.present(&trust, Ticket::default()).unwrap();
    // Nobody updates this match, so all who ask for it wait.
    let (_deaf, address) =
        (game.listener.open_match("deaf", 8).unwrap(), game.listener.address().to_string());
    let ticket = Ticket { match_name: "deaf".into(), ..Ticket::default() };
    let open = |_| {
        (Client::new(Clicker), Connection::open_with(&address, &trust, ticket.clone()).unwrap())
    };
    game.clients.extend((0..130).map(open));
    let ended = |it: &Match| {
        it.clients.iter().filter_map(|it| it.0.disconnect_reason().cloned()).collect::<Vec<_>>()
    };
    game.run_until(|it| ended(it).len() == 130);
    let shed =
        ended(&game).into_iter().filter(|it| *it == DisconnectReason::Refused(Refusal::Busy));
    assert_eq!(shed.count(), 2);
    game.clients.truncate(1);
    game.click_until_all_have(3);
}
