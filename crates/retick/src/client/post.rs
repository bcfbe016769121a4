//! The client's end of the reliable layer.

use super::Client;
use crate::field::{Answer, FieldMask, Request, Rpc};
use crate::limits::MAX_UNREAD_BYTES;
use crate::reliable::{
    Allowance, CallId, Identities, MessageError, Pending, Record, Responder, encode,
};
use crate::time::Tick;
use crate::wire::letter::{Incoming, Letter, Outgoing, Target};
use crate::wire::message::{self, ToServer};
use crate::world::{Game, Identity, Owner, Schema};
use std::sync::Arc;

pub(super) struct Post {
    pub identities: Identities,
    pub outgoing: Outgoing,
    pub incoming: Incoming,
    pub pending: Pending,
    pub allowance: Allowance,
    /// The identities whose letters have begun to come, and that are spawned together.
    pub arriving: Vec<(Identity, Record)>,
    last_call: u64,
    scratch: Vec<u8>,
}

impl Post {
    pub fn new(schema: &Arc<Schema>) -> Self {
        Self {
            identities: Identities::new(schema),
            outgoing: Outgoing::default(),
            incoming: Incoming::default(),
            pending: Pending::new(schema),
            allowance: Allowance::default(),
            arriving: Vec::new(),
            last_call: 0,
            scratch: Vec::new(),
        }
    }

    /// Whether the scratch value fits the backlog.
    fn has_room(&self) -> Result<(), MessageError> {
        let fits = self.outgoing.backlog() + self.scratch.len() <= MAX_UNREAD_BYTES;
        fits.then_some(()).ok_or(MessageError::Backlog)
    }
}

impl<G: Game> Client<G> {
    /// The identities that this client observes, with their owners and values.
    pub fn identities(&self) -> &Identities {
        &self.post.identities
    }

    /// Sends an RPC, which the server gets once and in order, as a
    /// [`ServerEvent::Call`](crate::ServerEvent::Call). `target` is `()`, an [`Identity`] or an
    /// [`Entity`](crate::Entity). It leaves with the next update, or when the server has let the
    /// client in.
    ///
    /// A [`Request`] makes one [`Event::Reply`](crate::Event::Reply). The server drops any other RPC whose target has gone
    /// or changed hands by the time that it arrives.
    ///
    /// # Errors
    ///
    /// If this client does not have the target or may not address it, if it is over a limit, or if
    /// the connection has ended.
    ///
    /// # Panics
    ///
    /// If [`Game::schema`] does not list `R`.
    #[track_caller]
    pub fn send<R: Rpc>(
        &mut self,
        target: impl Into<Target>,
        rpc: R,
    ) -> Result<CallId, MessageError> {
        let (target, kind) = (target.into(), self.post.identities.schema.rpc_kind::<R>());
        self.may_address(target, R::RULES.from_anyone)?;
        let tick = target.entity().and(self.session()).map_or(Tick(0), |it| it.predicted_tick());
        let post = &mut self.post;
        encode(
            &post.identities.schema.rpcs[kind].call,
            (&rpc, FieldMask::MAX),
            None,
            &mut post.scratch,
        )?;
        post.has_room()?;
        if !post.allowance.spend(post.scratch.len()) {
            return Err(MessageError::TooFast);
        }
        post.last_call += 1;
        let (number, bytes) =
            (if R::RULES.has_reply { post.last_call } else { 0 }, post.scratch[..].into());
        Letter::Call { kind, target, tick, number, bytes }.write(post.outgoing.letters());
        if R::RULES.has_reply {
            post.pending.add(number, kind, target);
        }
        Ok(CallId(post.last_call))
    }

    /// Answers the server's request.
    ///
    /// # Errors
    ///
    /// If the answer is over a limit, or the connection has ended. The request then times out.
    pub fn reply<R: Request>(
        &mut self,
        responder: Responder<R>,
        answer: R::Reply,
    ) -> Result<(), MessageError> {
        self.may_address(Target::None, true)?;
        let (post, number) = (&mut self.post, responder.number);
        let schema = &post.identities.schema;
        let codec = &schema.rpcs[schema.rpc_kind::<R>()].reply;
        encode(codec, (&Answer(Some(answer)), FieldMask::MAX), None, &mut post.scratch)?;
        post.has_room()?;
        Letter::Reply { number, outcome: Ok(post.scratch[..].into()) }
            .write(post.outgoing.letters());
        Ok(())
    }

    fn may_address(&self, target: Target, from_anyone: bool) -> Result<(), MessageError> {
        let (identities, view) = (&self.post.identities, &self.host.view);
        let owner = match target {
            _ if self.disconnect_reason().is_some() => return Err(MessageError::Disconnected),
            Target::None => return Ok(()),
            Target::Identity(it) if identities.contains(it) => identities.owner(it),
            Target::Entity(it) if view.contains(it) && !it.is_client_only() => {
                view.get(it).map(|owner: &Owner| owner.player)
            }
            _ => return Err(MessageError::Gone),
        };
        (from_anyone || owner == self.player()).then_some(()).ok_or(MessageError::NotOwner)
    }

    pub(super) fn flush_letters(&mut self) {
        let (outbox, sent) = (&mut self.host.outbox, &mut self.host.stats.traffic.bytes_sent);
        let mut send = |message: &ToServer<'_>| *sent += message::send(outbox, (), message);
        if self.welcome.is_some() {
            self.post.incoming.take_report().inspect(|&bytes| send(&ToServer::Read(bytes)));
            self.post.outgoing.take(usize::MAX, |bytes| send(&ToServer::Mail(bytes)));
        }
    }
}
