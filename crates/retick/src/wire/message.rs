//! What goes over the control channel, in postcard's format.

use super::letter::Bytes;
use super::{Channel, Dropped, Outbox, require};
use crate::time::Tick;
use crate::world::{Entity, Level, PlayerId, Terms};
use serde::{Deserialize, Serialize};

/// Changes whenever any part of the wire format does.
pub(crate) const PROTOCOL: u32 = 1;

/// `Hello` and `Goodbye` keep their place and shape in every protocol, so that any two versions can
/// tell each other why they part.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToServer<'a> {
    /// `rest` holds the lines of the schema, and the client's level.
    Hello {
        protocol: u32,
        rest: Vec<u8>,
    },
    Goodbye,
    /// The oldest packet on the bulk channel has been applied, or could not be.
    BulkDone {
        applied: bool,
    },
    Loaded {
        epoch: u32,
    },
    Predict {
        entity: Entity,
        on: bool,
    },
    /// The next piece of the stream of letters.
    Mail(#[serde(borrow)] Bytes<'a>),
    /// This much more of the other stream has been dealt with.
    Read(usize),
}

/// An *epoch* counts the server's changes of level.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToClient<'a> {
    Goodbye(DisconnectReason),
    Welcome {
        player: PlayerId,
        tick_rate: u32,
    },
    Load {
        epoch: u32,
        level: Level,
    },
    /// Snapshots of later ticks follow.
    Start {
        epoch: u32,
        tick: Tick,
        terms: Terms,
    },
    Mail(#[serde(borrow)] Bytes<'a>),
    Read(usize),
}

/// Why a connection ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DisconnectReason {
    /// The two builds differ. The text names the first difference.
    #[error("the client and the server are different builds: {0}")]
    Mismatch(#[serde(deserialize_with = "read_text")] String),
    /// The client chose to leave.
    #[error("the player left")]
    Left,
    /// The server's host ended the connection, with this text.
    #[error("the server closed the connection: {0}")]
    Kicked(#[serde(deserialize_with = "read_text")] String),
    /// The server is shutting down, with this text.
    #[error("the server has shut down: {0}")]
    ShutDown(#[serde(deserialize_with = "read_text")] String),
    /// The server has not let the client in.
    #[error("the server refused the connection: {0}")]
    Refused(Refusal),
    /// The server could not prove who it is. The text says what is wrong with its certificate.
    #[error("the server is not the one that was asked for: {0}")]
    Untrusted(#[serde(deserialize_with = "read_text")] String),
    /// The peer has been silent for too long, or has never answered.
    #[error("the other side does not answer")]
    TimedOut,
    /// The transport failed, for the reason in the text.
    #[error("the connection failed: {0}")]
    Transport(#[serde(deserialize_with = "read_text")] String),
    /// The handshake took longer than [`HANDSHAKE_TIMEOUT`](crate::limits::HANDSHAKE_TIMEOUT).
    #[error("the handshake timed out")]
    HandshakeTimeout,
    /// The peer sent a reliable message that makes no sense. Unlike a datagram it cannot be skipped.
    #[error("the peer broke the protocol: {0}")]
    Protocol(#[serde(deserialize_with = "read_text")] String),
    /// More waited for this client than [`MAX_BACKLOG`](crate::limits::MAX_BACKLOG),
    /// [`MAX_MAIL_BYTES`](crate::limits::MAX_MAIL_BYTES) or
    /// [`MAX_BLOCKS`](crate::limits::MAX_BLOCKS) allows, or it has read nothing for
    /// [`READ_TIMEOUT`](crate::limits::READ_TIMEOUT).
    #[error("the server has more for this client than its limits allow")]
    Backlog,
    /// The client has sent RPCs faster than [`CALLS_PER_SECOND`](crate::limits::CALLS_PER_SECOND),
    /// which retick's own client never does.
    #[error("the client has flooded the server with messages")]
    Flood,
}

impl DisconnectReason {
    /// Whether the link has failed, with neither side meaning to part. A server may then wait for
    /// the player to [reconnect](crate::Server::reconnect).
    pub fn is_accident(&self) -> bool {
        matches!(self, Self::TimedOut | Self::Transport(_))
    }
}

/// Why a server has not let a client in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Refusal {
    /// The match has as many players as it takes.
    #[error("the match is full")]
    Full,
    /// Too many connections are waiting to be let in, in all or from the client's address.
    #[error("too many are trying to join: try again shortly")]
    Busy,
    /// The server is letting its players finish, and takes no new ones.
    #[error("it is shutting down")]
    Draining,
    /// The server has no match of that name.
    #[error("it has no such match")]
    NoSuchMatch,
    /// The player whom the client wants to be again has been let go.
    #[error("it is too late to reconnect: join afresh")]
    TooLate,
    /// The token is missing or forged, or is for another match.
    #[error("the join token is missing, or is not valid for this match")]
    InvalidToken,
    /// The token's time has passed.
    #[error("the join token has expired")]
    ExpiredToken,
    /// Someone has joined with this token already.
    #[error("the join token has been used already")]
    UsedToken,
    /// The host has said no, with this text.
    #[error("{0}")]
    Denied(#[serde(deserialize_with = "read_text")] String),
}

pub(crate) fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("messages have a known length")
}

/// Queues a message for the control channel, and returns its length.
pub(crate) fn send<To>(outbox: &mut Outbox<To>, to: To, message: &impl Serialize) -> u64 {
    outbox.push(to, Channel::Control, |out| {
        postcard::to_io(message, out).expect("a vector takes any message");
    })
}

pub(crate) fn decode<'a, M: Deserialize<'a>>(
    bytes: &'a [u8],
    max_bytes: usize,
) -> Result<M, Dropped> {
    require(bytes.len() <= max_bytes, "a message is too long")?;
    match postcard::take_from_bytes(bytes) {
        Ok((message, [])) => Ok(message),
        _ => Err(Dropped::Malformed("an unknown message")),
    }
}

/// Names the first difference between what a client said in its `Hello` and the server's `ours`.
pub(crate) fn mismatch(theirs: &[String], ours: &[String]) -> Option<String> {
    let same = ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
    let quote = |line: &String| quote(line);
    let (ours_rest, theirs_rest) = (&ours[same..], &theirs[same..]);
    let only_in = |lines: &[String], others: &[String]| {
        lines.first().filter(|line| !others.contains(line)).map(quote)
    };
    Some(match (only_in(ours_rest, theirs_rest), only_in(theirs_rest, ours_rest)) {
        (Some(ours), Some(theirs)) => {
            format!("the server has {ours} where the client has {theirs}")
        }
        (Some(ours), None) => format!("the server has {ours}, which the client lacks"),
        (None, Some(theirs)) => format!("the client has {theirs}, which the server lacks"),
        (None, None) => {
            let (ours, theirs) = (quote(ours_rest.first()?), quote(theirs_rest.first()?));
            format!("the order differs: the server has {ours} where the client has {theirs}")
        }
    })
}

/// Two levels may differ, but not under one name.
pub(crate) fn level_mismatch(a: &Level, b: &Level) -> Option<String> {
    (a.name == b.name && a != b)
        .then(|| format!("their data for the level {} differs", quote(&a.name)))
}

/// A peer's text ends up in logs, so it is cut short and loses its control characters.
fn printable(text: &str, max_chars: usize) -> String {
    text.chars().take(max_chars).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}

fn read_text<'a, D: serde::Deserializer<'a>>(from: D) -> Result<String, D::Error> {
    String::deserialize(from).map(|text| printable(&text, 4_000))
}

pub(crate) fn quote(text: &str) -> String {
    format!("`{}`", printable(text, 1_000))
}
