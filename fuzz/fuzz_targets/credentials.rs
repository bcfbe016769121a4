//! Fingerprints, keys, join tokens and certificates.

#![no_main]

use retick_fuzz::{Fault, damage};
use retick_net::{Certificate, Fingerprint, Ticket, TokenIssuer, TokenVerifier, Trust};
use std::sync::LazyLock;
use std::time::Duration;

static SOUND: LazyLock<[String; 5]> = LazyLock::new(|| {
    let (issuer, certificate) = (TokenIssuer::generate(), Certificate::self_signed().unwrap());
    let token = issuer.issue("red", "main", Duration::from_secs(86_400)).token;
    let pem = ["CERTIFICATE", "PRIVATE KEY"]
        .map(|it| format!("-----BEGIN {it}-----\nMIIB\n-----END {it}-----\n"));
    [
        certificate.fingerprint().to_string(),
        issuer.secret_key(),
        issuer.public_key(),
        token,
        pem.concat(),
    ]
});

libfuzzer_sys::fuzz_target!(|faults: Vec<Fault>| {
    let [fingerprint, secret, public, token, pem] = std::array::from_fn(|number| {
        let mut bytes = SOUND[number].clone().into_bytes();
        damage(&faults, number, &mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    });
    _ = (fingerprint.parse::<Fingerprint>(), Trust::authorities(pem.as_bytes()));
    _ = Certificate::from_pem(pem.as_bytes(), pem.as_bytes());
    _ = secret.parse().map(|issuer: TokenIssuer| issuer.issue(&token, "main", Duration::MAX));
    let ticket = Ticket { match_name: "main".into(), token, resume: None };
    if let Ok(Ok(account)) = public.parse().map(|mut it: TokenVerifier| it.redeem(&ticket)) {
        assert_eq!(account, "red");
    }
    retick_fuzz::check_heap();
});
