//! RPCs and replies, with their types erased for a list of events.

use super::MessageError;
use crate::field::{Answer, FieldMask, Request, Rpc};
use crate::limits::{CALL_BURST, CALLS_PER_SECOND, MAX_CALL_BYTES};
use crate::wire::letter::Target;
use crate::world::{Codec, Entity, Erased, Identity, PlayerId, Veil};
use std::any::{Any, TypeId};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

/// Tells one of a sender's RPCs from its others, so that it can match each [`Reply`] to its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(crate) u64);

/// An [`Rpc`] that has arrived.
#[derive(Clone)]
pub struct Call {
    /// The client at either end.
    pub(crate) player: PlayerId,
    pub(crate) number: u64,
    pub(crate) target: Target,
    pub(crate) name: &'static str,
    pub(crate) value: Erased,
}

impl Call {
    /// The RPC, if it is an `R`.
    pub fn get<R: Rpc>(&self) -> Option<&R> {
        self.value.downcast_ref()
    }

    /// The RPC and the means to answer it, now or in a later frame, if it is an `R`.
    pub fn request<R: Request>(&self) -> Option<(&R, Responder<R>)> {
        let Self { player, number, .. } = *self;
        Some((self.get()?, Responder { player, number, request: PhantomData }))
    }

    /// The identity that it is addressed to, if any.
    pub fn identity(&self) -> Option<Identity> {
        self.target.identity()
    }

    /// The entity that it is addressed to, if any.
    pub fn entity(&self) -> Option<Entity> {
        self.target.entity()
    }
}

/// A call equals only its clones.
impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.value, &other.value)
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(self.name).field("target", &self.target).finish_non_exhaustive()
    }
}

/// Answers one request, through [`Server::reply`](crate::Server::reply) or
/// [`Client::reply`](crate::Client::reply).
#[must_use = "the sender is waiting for a reply"]
pub struct Responder<R> {
    pub(crate) player: PlayerId,
    pub(crate) number: u64,
    request: PhantomData<fn(R)>,
}

/// How a [`Request`] has ended. Each has exactly one for each receiver.
#[derive(Clone)]
pub struct Reply {
    pub(super) id: CallId,
    pub(super) request: (TypeId, &'static str),
    pub(super) outcome: Result<Erased, MessageError>,
}

impl Reply {
    /// What `send` returned for the request.
    pub fn id(&self) -> CallId {
        self.id
    }

    /// The answer, or why there is none, if the request was an `R`.
    pub fn get<R: Request>(&self) -> Option<Result<&R::Reply, MessageError>> {
        let answer = self.outcome.as_ref().map_err(|error| *error).and_then(|answer| {
            let answer = answer.downcast_ref::<Answer<R::Reply>>();
            answer.and_then(|answer| answer.0.as_ref()).ok_or(MessageError::Gone)
        });
        (self.request.0 == TypeId::of::<R>()).then_some(answer)
    }
}

/// By id.
impl PartialEq for Reply {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, error) = (&self.id, &self.outcome.as_ref().err());
        f.debug_struct(self.request.1).field("id", id).field("error", error).finish()
    }
}

/// Replaces `out` with `fields` of a value.
pub(crate) fn encode(
    codec: &Codec,
    (value, fields): (&dyn Any, FieldMask),
    veil: Option<Veil<'_>>,
    out: &mut Vec<u8>,
) -> Result<(), MessageError> {
    out.clear();
    codec.encode(value, fields, veil, out);
    match out.len() {
        ..=MAX_CALL_BYTES => Ok(()),
        len => {
            *out = Vec::new();
            Err(MessageError::TooLarge(len))
        }
    }
}

/// How much a client may send right now. Both ends keep one: the client to refuse a call, and the
/// server to let one wait.
#[derive(Default)]
pub(crate) struct Allowance {
    spent: f64,
    refilled: Duration,
}

impl Allowance {
    pub fn refill(&mut self, now: Duration) {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.refilled, now));
        self.spent = (self.spent - elapsed.as_secs_f64() * f64::from(CALLS_PER_SECOND)).max(0.0);
    }

    /// Pays for a call of this size, if there is enough.
    pub fn spend(&mut self, bytes: usize) -> bool {
        let spent = self.spent + 1.0 + (bytes.min(MAX_CALL_BYTES) / 1_024) as f64;
        let fits = spent <= CALL_BURST.into();
        self.spent = if fits { spent } else { self.spent };
        fits
    }
}
