//! A match's connections: who is let in, and who may come back.

use super::port::{Applicant, Knock};
use crate::wire::Wire;
use retick::{DisconnectReason, Game, PlayerId, Refusal, Server};
use ring::rand::SystemRandom;
use std::collections::BTreeMap;
use std::time::Duration;

/// A client that plays reports many times a second.
const SILENCE: Duration = Duration::from_secs(2);

/// The settings of a [`Listener`](crate::Listener). Write the ones that you change, and then
/// `..Default::default()`.
#[derive(Clone, Debug)]
pub struct ListenerConfig {
    /// The match's name, which tickets and join tokens give. The default is `"main"`.
    pub name: String,
    /// The most players, with those who may yet reconnect and without those in this process. The
    /// default is 256.
    pub max_players: usize,
    /// For how long a player stays in the game after its last sign of life, so that it can go on or
    /// reconnect. It is at least 3 seconds. The default of 75 outlasts a minute in a debugger.
    pub grace: Duration,
    /// For how long [`Listener::run`](crate::Listener::run) lets the players go on once it is asked
    /// to stop. The default is 25 seconds, within the 30 that Kubernetes gives a process.
    pub drain: Duration,
}

impl Default for ListenerConfig {
    fn default() -> Self {
        let (grace, drain) = (Duration::from_secs(75), Duration::from_secs(25));
        Self { name: "main".into(), max_players: 256, grace, drain }
    }
}

pub(super) type Hook = Box<dyn FnMut(&Applicant) -> Result<String, Refusal> + Send>;

pub(super) struct Seat {
    /// Or else why the connection was lost, and when the player has to go.
    pub wire: Result<Wire, (DisconnectReason, Duration)>,
    pub account: String,
    /// Whether the game knows the player, so that there is something to come back to.
    pub has_joined: bool,
    /// `None` for a player in this process, who cannot reconnect.
    key: Option<u128>,
    /// The key that it has come back with, until it shows that it has been given the new one.
    old_key: Option<u128>,
    last_heard: Duration,
}

impl Seat {
    pub fn is_local(&self) -> bool {
        self.key.is_none()
    }

    pub fn is_away(&self, now: Duration) -> bool {
        self.wire.is_err() || now.saturating_sub(self.last_heard) > SILENCE
    }
}

pub(super) struct Roster {
    pub config: ListenerConfig,
    pub seats: BTreeMap<PlayerId, Seat>,
    pub hook: Hook,
    pub is_draining: bool,
}

impl Roster {
    pub fn new(config: ListenerConfig) -> Self {
        Self {
            config,
            seats: BTreeMap::new(),
            hook: Box::new(|_| Ok(String::new())),
            is_draining: false,
        }
    }

    pub fn seat(
        &mut self,
        player: PlayerId,
        (wire, key): (Wire, Option<u128>),
        account: String,
        now: Duration,
    ) {
        self.seats.insert(
            player,
            Seat {
                wire: Ok(wire),
                account,
                has_joined: false,
                key,
                old_key: None,
                last_heard: now,
            },
        );
    }

    pub fn answer(
        &mut self,
        knock: Knock,
        server: &mut Server<impl Game>,
        now: Duration,
    ) -> Result<(), Refusal> {
        let Knock { mut applicant, wire, verdict } = knock;
        applicant.ticket.match_name.clone_from(&self.config.name);
        let outcome = match applicant.ticket.resume {
            Some(key) => self.resume(key, wire, server, now),
            None => self.admit(&applicant, wire, server, now),
        };
        if let Err(refusal) = &outcome {
            tracing::info!(game = self.config.name, address = %applicant.address, ?refusal, "refused");
        }
        _ = verdict.send(outcome.clone());
        outcome.map(drop)
    }

    /// The hook comes last, so that a token is not used up on a full match.
    fn admit(
        &mut self,
        applicant: &Applicant,
        wire: Wire,
        server: &mut Server<impl Game>,
        now: Duration,
    ) -> Result<u128, Refusal> {
        if self.is_draining {
            return Err(Refusal::Draining);
        } else if self.seats.values().filter(|seat| !seat.is_local()).count()
            >= self.config.max_players
        {
            return Err(Refusal::Full);
        }
        let (account, key) = ((self.hook)(applicant)?, new_key());
        self.seat(server.connect(now), (wire, Some(key)), account, now);
        Ok(key)
    }

    /// It may replace a connection that the server has not yet seen to be dead. The key changes, so
    /// that two clients cannot take the seat from each other by turns.
    fn resume(
        &mut self,
        key: u128,
        wire: Wire,
        server: &mut Server<impl Game>,
        now: Duration,
    ) -> Result<u128, Refusal> {
        let found = self.seats.iter_mut().find(|(_, it)| [it.key, it.old_key].contains(&Some(key)));
        let (_, seat) =
            found.filter(|(player, _)| server.reconnect(now, **player)).ok_or(Refusal::TooLate)?;
        (seat.wire, seat.last_heard, seat.old_key) = (Ok(wire), now, Some(key));
        Ok(*seat.key.insert(new_key()))
    }

    /// Gives the server what has arrived, and lets go of the players whose grace is over. Returns the
    /// bytes.
    pub fn receive(&mut self, server: &mut Server<impl Game>, began: std::time::Instant) -> u64 {
        let (now, mut bytes) = (began.elapsed(), 0);
        for (&player, seat) in &mut self.seats {
            if let Ok(wire) = &mut seat.wire {
                let open = wire.receive(|it| {
                    (seat.last_heard, seat.old_key) = (now, None);
                    bytes += it.bytes.len() as u64;
                    _ = server.receive(it.at.duration_since(began), player, it.channel, &it.bytes);
                });
                if let Err(reason) = open {
                    let may_return = reason.is_accident() && seat.has_joined && !seat.is_local();
                    let since =
                        if reason == DisconnectReason::TimedOut { seat.last_heard } else { now };
                    seat.wire =
                        Err((reason, if may_return { since + self.config.grace } else { now }));
                }
            }
            if let Err((reason, deadline)) = &seat.wire
                && now >= *deadline
            {
                server.disconnect(player, reason.clone());
            }
        }
        bytes
    }
}

fn new_key() -> u128 {
    let random = ring::rand::generate(&SystemRandom::new()).expect("TLS has had randomness");
    u128::from_le_bytes(random.expose())
}
