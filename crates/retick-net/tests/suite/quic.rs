//! Connections and certificates.

use crate::clicker::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use retick::*;
use retick_lab::{Link, Relay};
use retick_net::{Certificate, Connection, Error, Fingerprint, Listener, Trust};
use std::time::Duration;

#[test]
fn presses_and_large_state_cross_a_lossy_link() {
    let (mut game, trust) = Match::pinned();
    let relay =
        Relay::start(game.listener.address(), Link::rtt_ms(60).jitter_ms(5).loss(0.05), 1).unwrap();
    game.join(relay.address(), &trust).unwrap();
    game.join(game.listener.address(), &trust).unwrap();
    let mut terrain = Terrain::default();
    let cells = terrain.0.as_flattened_mut().as_flattened_mut();
    cells.iter_mut().zip(0u32..).for_each(|(cell, n)| *cell = n.wrapping_mul(2_654_435_761));
    let entity = game.server.edit(|sim| sim.spawn(terrain.clone()).id());
    (0..60).for_each(|frame| game.frame(frame % 3 == 0));
    game.run_until(|it| {
        it.server.world().iter::<Counter>().all(|(_, count)| count.0 == 20) && it.agrees()
    });
    assert!(game.clients[0].0.view().get(entity) == Some(&terrain));
    assert!(
        game.clients[0].0.stats().round_trip > Duration::from_millis(45),
        "the relay delays it"
    );
}

fn untrusted(outcome: Result<(), DisconnectReason>) -> String {
    let Err(DisconnectReason::Untrusted(cause)) = outcome else { panic!("{outcome:?}") };
    cause
}

#[test]
fn a_wrong_fingerprint_is_refused_by_name() {
    let (mut game, _) = Match::pinned();
    let other = Certificate::self_signed().unwrap().fingerprint();
    let cause = untrusted(game.join(game.listener.address(), &Trust::fingerprint(other)));
    assert!(
        cause.contains("the server's fingerprint is") && cause.contains(&other.to_string()),
        "{cause}"
    );
    assert_eq!(game.events, []);
}

#[test]
fn a_certificate_must_come_from_a_trusted_authority_and_name_the_host() {
    let authority = || {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    };
    let (ours, theirs, key) = (authority(), authority(), KeyPair::generate().unwrap());
    let leaf =
        CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &ours).unwrap();
    let windows = |pem: String| pem.replace('\n', "\r\n");
    let certificate =
        Certificate::from_pem(windows(leaf.pem()).as_bytes(), key.serialize_pem().as_bytes());
    let mut game = Match::on(Listener::bind("127.0.0.1:0", &certificate.unwrap()).unwrap());
    let (by_address, by_name) =
        (game.listener.address(), format!("localhost:{}", game.listener.address().port()));
    let trust = |authority: &CertifiedIssuer<KeyPair>| {
        Trust::authorities(authority.pem().as_bytes()).unwrap()
    };

    assert_eq!(game.join(&by_name, &trust(&ours)), Ok(()));
    assert!(untrusted(game.join(by_address, &trust(&ours))).contains("not valid for name"));
    assert!(untrusted(game.join(&by_name, &trust(&theirs))).contains("invalid peer certificate"));
}

#[test]
fn each_way_of_parting_tells_the_other_side() {
    let (mut game, trust) = Match::pinned();
    (0..3).for_each(|_| game.join(game.listener.address(), &trust).unwrap());
    game.events.clear();

    let (mut client, connection) = game.clients.pop().unwrap();
    connection.close(&mut client);
    game.run_until(|it| !it.events.is_empty());
    assert_eq!(game.events.pop(), Some(ServerEvent::Left(PlayerId(2), DisconnectReason::Left)));

    let kick = DisconnectReason::Kicked("too good".into());
    game.server.disconnect(PlayerId(1), kick.clone());
    game.run_until(|it| it.clients[1].0.disconnect_reason().is_some());
    assert_eq!(game.clients[1].0.disconnect_reason(), Some(&kick));

    let Match { mut server, listener, mut clients, .. } = game;
    let (client, connection) = &mut clients[0];
    assert!(client.is_playing());
    listener.close(&mut server, "closing time");
    while client.disconnect_reason().is_none() {
        connection.update(client, Button::default(), &mut Vec::new());
    }
    assert_eq!(
        client.disconnect_reason(),
        Some(&DisconnectReason::ShutDown("closing time".into()))
    );
}

#[test]
fn a_server_that_never_answers_or_falls_silent_is_given_up_on() {
    let (mut game, trust) = Match::pinned();
    let relay = Relay::start(game.listener.address(), Link::rtt_ms(0), 1).unwrap();
    game.join(relay.address(), &trust).unwrap();
    relay.set_link(Link::rtt_ms(0).loss(1.0));
    assert_eq!(game.join(relay.address(), &trust), Err(DisconnectReason::TimedOut));
    game.run_until(|it| it.clients[0].0.disconnect_reason().is_some());
    assert_eq!(game.clients[0].0.disconnect_reason(), Some(&DisconnectReason::TimedOut));
}

#[test]
fn bad_addresses_fingerprints_and_certificates_are_errors() {
    let certificate = Certificate::self_signed().unwrap();
    let (fingerprint, trust) =
        (certificate.fingerprint(), Trust::fingerprint(certificate.fingerprint()));
    for address in
        ["", "localhost", "localhost:", ":4433", "localhost:70000", "https://localhost:1", "a b:1"]
    {
        assert!(matches!(Connection::open(address, &trust), Err(Error::Address(_))), "{address}");
    }

    let pairs: Vec<_> =
        fingerprint.to_string().to_uppercase().as_bytes().chunks(2).map(<[u8]>::to_vec).collect();
    let from_openssl = String::from_utf8(pairs.join(&b':')).unwrap() + "\r\n";
    assert_eq!(from_openssl.parse::<Fingerprint>().unwrap(), fingerprint);
    assert!(matches!(fingerprint.to_string()[1..].parse::<Fingerprint>(), Err(Error::Fingerprint)));

    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let (chain, other_key) = (made.cert.pem(), KeyPair::generate().unwrap().serialize_pem());
    assert!(matches!(
        Certificate::from_pem(other_key.as_bytes(), chain.as_bytes()),
        Err(Error::Certificate(_))
    ));
    let mismatched = Certificate::from_pem(chain.as_bytes(), other_key.as_bytes()).unwrap();
    assert!(matches!(Listener::bind("127.0.0.1:0", &mismatched), Err(Error::Certificate(_))));

    let taken = Listener::bind("127.0.0.1:0", &certificate).unwrap();
    let error = Listener::bind(taken.address(), &certificate).err().unwrap().to_string();
    assert!(error.starts_with(&format!("cannot listen on {}", taken.address())), "{error}");
}
