//! Join tokens: a matchmaker's signed word that one account may enter one match, once and soon.
//!
//! A token is a public PASETO of version 4, so a matchmaker in any language can make one. Its claims
//! are `sub`, `aud`, `exp` and `jti`. A game server has only the public key, and cannot make any.

use crate::{Error, Ticket};
use pasetors::keys::{AsymmetricKeyPair, AsymmetricPublicKey, AsymmetricSecretKey, Generate};
use pasetors::paserk::FormatAsPaserk;
use pasetors::token::{Public, UntrustedToken};
use pasetors::version4::{PublicToken, V4};
use retick::Refusal;
use ring::rand::SystemRandom;
use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::{Duration, SystemTime};
use time::OffsetDateTime;

/// The longest life of a token that an issuer makes.
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 86_400);

#[derive(serde::Serialize, serde::Deserialize)]
struct Claims {
    sub: String,
    aud: String,
    #[serde(with = "time::serde::rfc3339")]
    exp: OffsetDateTime,
    jti: String,
}

/// The matchmaker's side: holds the secret key, and makes tokens. It parses from
/// [`Self::secret_key`].
pub struct TokenIssuer(AsymmetricKeyPair<V4>);

impl TokenIssuer {
    /// One with a new key.
    ///
    /// # Panics
    ///
    /// If the system has no randomness.
    pub fn generate() -> Self {
        Self(AsymmetricKeyPair::generate().expect("the system has randomness"))
    }

    /// The key as text, which starts with `k4.secret.`. Only the matchmaker may know it.
    pub fn secret_key(&self) -> String {
        text(&self.0.secret)
    }

    /// The text that a [`TokenVerifier`] parses from, which starts with `k4.public.`.
    pub fn public_key(&self) -> String {
        text(&self.0.public)
    }

    /// A ticket with which `account` can join the match once, within `lifetime` or at most a year.
    ///
    /// # Panics
    ///
    /// If the system has no randomness.
    pub fn issue(&self, account: &str, match_name: &str, lifetime: Duration) -> Ticket {
        let id = ring::rand::generate::<[u8; 16]>(&SystemRandom::new())
            .expect("the system has randomness");
        let exp = (SystemTime::now() + lifetime.min(MAX_LIFETIME)).into();
        let claims = Claims {
            sub: account.into(),
            aud: match_name.into(),
            exp,
            jti: hex::encode(id.expose()),
        };
        let claims = serde_json::to_vec(&claims).expect("the claims are text and a near date");
        let token =
            PublicToken::sign(&self.0.secret, &claims, None, None).expect("the key is valid");
        Ticket { match_name: match_name.into(), token, resume: None }
    }
}

impl FromStr for TokenIssuer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // The signing library panics on a seed of zeros.
        let text = Some(trim(text)).filter(|it| !it.contains(&"A".repeat(42))).unwrap_or_default();
        let secret = AsymmetricSecretKey::<V4>::try_from(text);
        let pair = secret
            .and_then(|secret| Ok(AsymmetricKeyPair { public: (&secret).try_into()?, secret }));
        pair.map(Self).map_err(|_| Error::Key("k4.secret."))
    }
}

/// The game server's side: checks tokens, and remembers each until it expires. It parses from
/// [`TokenIssuer::public_key`].
///
/// ```no_run
/// # fn guard(listener: &mut retick_net::Listener, key: &str) -> Result<(), retick_net::Error> {
/// let mut verifier: retick_net::TokenVerifier = key.parse()?;
/// listener.on_admit(move |applicant| verifier.redeem(&applicant.ticket));
/// # Ok(()) }
/// ```
pub struct TokenVerifier {
    key: AsymmetricPublicKey<V4>,
    used: BTreeSet<(OffsetDateTime, String)>,
    /// It never goes back, or a token that has been forgotten would be good again.
    now: OffsetDateTime,
}

impl TokenVerifier {
    /// Uses up a ticket's token, and returns its account.
    ///
    /// # Errors
    ///
    /// If the token is forged, is for another match, has expired, or has been used here before.
    pub fn redeem(&mut self, ticket: &Ticket) -> Result<String, Refusal> {
        let Claims { sub, exp, jti, .. } = self.claims(ticket).ok_or(Refusal::InvalidToken)?;
        self.now = self.now.max(SystemTime::now().into());
        while self.used.first().is_some_and(|(exp, _)| *exp <= self.now) {
            self.used.pop_first();
        }
        match exp > self.now {
            true => self.used.insert((exp, jti)).then_some(sub).ok_or(Refusal::UsedToken),
            false => Err(Refusal::ExpiredToken),
        }
    }

    fn claims(&self, ticket: &Ticket) -> Option<Claims> {
        let token = UntrustedToken::<Public, V4>::try_from(trim(&ticket.token)).ok()?;
        let trusted = PublicToken::verify(&self.key, &token, None, None).ok()?;
        serde_json::from_str(trusted.payload())
            .ok()
            .filter(|it: &Claims| it.aud == ticket.match_name)
    }
}

impl FromStr for TokenVerifier {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let key = trim(text).try_into().map_err(|_| Error::Key("k4.public."))?;
        Ok(Self { key, used: BTreeSet::new(), now: OffsetDateTime::UNIX_EPOCH })
    }
}

/// Some editors start a file with a byte order mark.
fn trim(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn text(key: &impl FormatAsPaserk) -> String {
    let mut text = String::new();
    key.fmt(&mut text).expect("a string takes any text");
    text
}
