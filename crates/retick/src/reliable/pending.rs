//! The requests that one peer has yet to answer.

use super::{CallId, MessageError, Reply};
use crate::limits::REPLY_TIMEOUT;
use crate::wire::letter::{Bytes, Rejection, Target};
use crate::world::{Codec, Erased, Identity, Schema};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

struct Open {
    kind: usize,
    target: Target,
    /// Set by the first update after it was sent, since a send is given no time.
    sent: Option<Duration>,
}

pub(crate) struct Pending {
    schema: Arc<Schema>,
    /// By number, which is also by age.
    open: BTreeMap<u64, Open>,
    addressed: BTreeSet<(Identity, u64)>,
}

impl Pending {
    pub fn new(schema: &Arc<Schema>) -> Self {
        Self { schema: schema.clone(), open: BTreeMap::new(), addressed: BTreeSet::new() }
    }

    pub fn add(&mut self, number: u64, kind: usize, target: Target) {
        self.open.insert(number, Open { kind, target, sent: None });
        if let Target::Identity(identity) = target {
            self.addressed.insert((identity, number));
        }
    }

    /// `None` if the request has ended already.
    pub fn answer(
        &mut self,
        number: u64,
        outcome: Result<Bytes<'_>, Rejection>,
        decode: fn(&Codec, &[u8]) -> Erased,
    ) -> Option<Reply> {
        self.end(number, |codec| Ok(decode(codec, outcome?)))
    }

    pub fn fail(&mut self, number: u64, error: MessageError) -> Option<Reply> {
        self.end(number, |_| Err(error))
    }

    fn end(
        &mut self,
        number: u64,
        outcome: impl FnOnce(&Codec) -> Result<Erased, MessageError>,
    ) -> Option<Reply> {
        let Open { kind, target, .. } = self.open.remove(&number)?;
        if let Target::Identity(identity) = target {
            self.addressed.remove(&(identity, number));
        }
        let kind = &self.schema.rpcs[kind];
        let request = (kind.call.id, kind.call.fields.name);
        Some(Reply { id: CallId(number), request, outcome: outcome(&kind.reply) })
    }

    /// Ends the requests to an identity that has gone.
    pub fn forsake(&mut self, identity: Identity) -> impl Iterator<Item = Reply> {
        std::iter::from_fn(move || {
            let &(_, number) = self.addressed.range((identity, 0)..=(identity, u64::MAX)).next()?;
            self.fail(number, MessageError::Gone)
        })
    }

    pub fn expire(&mut self, now: Duration) -> impl Iterator<Item = Reply> {
        let new = self.open.values_mut().rev().take_while(|it| it.sent.is_none());
        new.for_each(|it| it.sent = Some(now));
        let is_late = move |it: &Open| it.sent.is_some_and(|sent| now > sent + REPLY_TIMEOUT);
        std::iter::from_fn(move || {
            let (&number, _) = self.open.first_key_value().filter(|(_, it)| is_late(it))?;
            self.fail(number, MessageError::TimedOut)
        })
    }

    pub fn disconnect(&mut self) -> impl Iterator<Item = Reply> {
        std::iter::from_fn(|| {
            self.fail(*self.open.first_key_value()?.0, MessageError::Disconnected)
        })
    }
}
