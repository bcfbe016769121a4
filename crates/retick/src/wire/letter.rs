//! Letters: RPCs and news of identities, which make one stream in each direction.
//!
//! A stream is cut anywhere into messages of the control channel. The reader says now and then how
//! much it has dealt with, and the writer keeps within a window of that. So a reader that is slow,
//! or is being flooded, holds a bounded amount.

use super::bits::{BitReader, BitWriter};
use super::{Dropped, patch, require};
use crate::field::Blob;
use crate::limits::{MAX_CALL_BYTES, MAX_UNREAD_BYTES};
use crate::time::Tick;
use crate::world::{Entity, Identity, PlayerId};
use serde::{Deserialize, Serialize};

/// How much a reader deals with before it says so.
const REPORT_BYTES: usize = 16 << 10;

/// A patch can be a little longer than its value.
const _: () = assert!(2 * MAX_CALL_BYTES + REPORT_BYTES < MAX_UNREAD_BYTES);

/// What an RPC is addressed to. `()`, an [`Identity`] and an [`Entity`] each convert to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// Nothing, as for chat.
    None,
    /// An identity.
    Identity(Identity),
    /// An entity. The RPC waits for the state of the tick in which it was sent.
    Entity(Entity),
}

impl Target {
    pub(crate) fn identity(self) -> Option<Identity> {
        if let Self::Identity(identity) = self { Some(identity) } else { None }
    }

    pub(crate) fn entity(self) -> Option<Entity> {
        if let Self::Entity(entity) = self { Some(entity) } else { None }
    }
}

impl From<()> for Target {
    fn from((): ()) -> Self {
        Self::None
    }
}

impl From<Identity> for Target {
    fn from(identity: Identity) -> Self {
        Self::Identity(identity)
    }
}

impl From<Entity> for Target {
    fn from(entity: Entity) -> Self {
        Self::Entity(entity)
    }
}

/// Why a receiver has not passed a call on to its game.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Rejection {
    Gone,
    NotOwner,
}

/// A `kind` is a place in the schema. All but the first two come from the server alone.
#[derive(Serialize, Deserialize)]
pub(crate) enum Letter<'a> {
    /// `tick` is zero unless the target is an entity, and `number` unless a reply is due.
    Call {
        kind: usize,
        target: Target,
        tick: Tick,
        number: u64,
        bytes: Bytes<'a>,
    },
    Reply {
        number: u64,
        #[serde(borrow)]
        outcome: Result<Bytes<'a>, Rejection>,
    },
    /// Its values follow. A mirrored identity has an entity, which the client had at that tick.
    Spawn {
        identity: Identity,
        owner: Option<PlayerId>,
        entity: Option<(Entity, Tick)>,
    },
    /// The identities since the last of these are complete.
    Spawned,
    /// An empty patch takes the value away.
    Value {
        identity: Identity,
        kind: usize,
        patch: Bytes<'a>,
    },
    Owner {
        identity: Identity,
        owner: Option<PlayerId>,
    },
    Despawn(Identity),
}

/// Serde would take a plain slice byte by byte.
pub(crate) type Bytes<'a> = &'a serde_bytes::Bytes;

impl Letter<'_> {
    pub fn write(&self, out: &mut Vec<u8>) {
        postcard::to_io(self, out).expect("a vector takes any letter");
    }
}

/// What turns `old` into `new`.
pub(crate) fn make_patch(old: &Blob, new: &Blob) -> Vec<u8> {
    let mut bytes = Vec::new();
    if new.is_some() {
        let mut out = BitWriter::new(&mut bytes);
        patch::write(&mut out, old, new);
        out.align();
    }
    bytes
}

pub(crate) fn apply_patch(bytes: &[u8], mut blob: Blob) -> Result<Blob, Dropped> {
    if bytes.is_empty() {
        return Ok(None);
    }
    let mut from = BitReader::new(bytes);
    patch::read(&mut from, &mut blob)?;
    from.finish().map(|()| blob)
}

/// Bytes that are added at the back and taken from the front.
#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    taken: usize,
}

impl Queue {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    /// Each byte is moved a bounded number of times, and a burst does not keep its memory.
    fn compact(&mut self) {
        if self.taken > self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.taken));
            self.bytes.shrink_to(4 * self.bytes.len() + 4 * REPORT_BYTES);
        }
    }
}

#[derive(Default)]
pub(crate) struct Outgoing {
    queue: Queue,
    /// Sent, and not yet reported as dealt with.
    unread: usize,
}

impl Outgoing {
    /// Append letters here. Offsets into it hold until the next [`Self::take`].
    #[inline]
    pub fn letters(&mut self) -> &mut Vec<u8> {
        &mut self.queue.bytes
    }

    pub fn unsent(&self) -> usize {
        self.queue.rest().len()
    }

    #[inline]
    pub fn backlog(&self) -> usize {
        self.unsent() + self.unread
    }

    /// Whether the reader is what holds the stream up.
    pub fn is_blocked(&self) -> bool {
        self.unread == MAX_UNREAD_BYTES
    }

    /// Gives `send` as much as `allowance` and the window permit, unless that is nothing.
    pub fn take(&mut self, allowance: usize, send: impl FnOnce(Bytes<'_>)) {
        let len = self.unsent().min(allowance).min(MAX_UNREAD_BYTES - self.unread);
        if len > 0 {
            send(self.queue.rest()[..len].into());
            (self.queue.taken, self.unread) = (self.queue.taken + len, self.unread + len);
            self.queue.compact();
        }
    }

    pub fn note_read(&mut self, bytes: usize) -> Result<(), Dropped> {
        require((REPORT_BYTES..=self.unread).contains(&bytes), "it has read what was not sent")?;
        self.unread -= bytes;
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Incoming {
    queue: Queue,
    unreported: usize,
}

impl Incoming {
    /// Returns whether the writer has kept within the window. If not, nothing is added.
    #[must_use]
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        let fits = self.queue.rest().len() + self.unreported + bytes.len() <= MAX_UNREAD_BYTES;
        self.queue.bytes.extend_from_slice(if fits { bytes } else { &[] });
        fits
    }

    /// Shows `take` each whole letter and its length, until it leaves one for later by returning
    /// `false`.
    pub fn read(
        &mut self,
        mut take: impl FnMut(Letter<'_>, usize) -> Result<bool, Dropped>,
    ) -> Result<(), Dropped> {
        while let rest @ [_, ..] = self.queue.rest() {
            let (letter, len) = match postcard::take_from_bytes(rest) {
                Ok((letter, after)) => (letter, rest.len() - after.len()),
                Err(postcard::Error::DeserializeUnexpectedEnd) => break,
                Err(_) => return Err(Dropped::Malformed("an unknown letter")),
            };
            if !take(letter, len)? {
                break;
            }
            (self.queue.taken, self.unreported) = (self.queue.taken + len, self.unreported + len);
        }
        self.queue.compact();
        Ok(())
    }

    /// How much to report as dealt with, if it is time to.
    pub fn take_report(&mut self) -> Option<usize> {
        (self.unreported >= REPORT_BYTES).then(|| std::mem::take(&mut self.unreported))
    }
}
