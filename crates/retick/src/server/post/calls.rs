//! Sends RPCs and replies.

use super::mailbox::Doubt;
use super::{Outlook, Post};
use crate::field::{Answer, FieldMask, Request, Rpc};
use crate::reliable::{CallId, MessageError, Responder, encode};
use crate::server::Server;
use crate::time::Tick;
use crate::wire::letter::{Letter, Target};
use crate::world::{Erased, Game, Identity, Owner, PlayerId, Veil};
use smallvec::SmallVec;
use std::any::Any;
use std::sync::Arc;

/// Who gets an RPC, among those who can: the observers of its identity, the clients that see its
/// entity, or all clients if it has no target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum To {
    /// All of them.
    All,
    /// All but this player.
    AllBut(PlayerId),
    /// The target's owner.
    Owner,
    /// The players with this [team](Server::set_team).
    Team(u32),
    /// This player.
    Player(PlayerId),
}

/// The latest call of one kind to one audience.
#[derive(Clone)]
pub(super) struct Buffered {
    kind: usize,
    pub to: To,
    value: Erased,
}

type Players = SmallVec<[PlayerId; 64]>;

impl<G: Game> Server<G> {
    /// Sends an RPC, which each receiver gets once and in order, as an
    /// [`Event::Call`](crate::Event::Call). `target` is `()`, an [`Identity`] or an
    /// [`Entity`](crate::Entity).
    ///
    /// For a [`Request`], each receiver makes one [`ServerEvent::Reply`](crate::ServerEvent::Reply).
    ///
    /// # Errors
    ///
    /// If the target is gone, or the RPC is too large, or every receiver has a full backlog. If it is
    /// for one player and is not buffered, also if that player cannot get it.
    ///
    /// # Panics
    ///
    /// If [`Game::schema`] does not list `R`.
    #[track_caller]
    pub fn send<R: Rpc>(
        &mut self,
        to: To,
        target: impl Into<Target>,
        rpc: R,
    ) -> Result<CallId, MessageError> {
        let ((post, outlook), target) = (self.post(), target.into());
        let kind = post.identities.schema.rpc_kind::<R>();
        if R::RULES.buffered && matches!(target, Target::Entity(_)) {
            return Err(MessageError::BufferedToEntity);
        }
        let receivers = post.receivers(to, target, outlook)?;
        match to {
            _ if R::RULES.buffered || !receivers.is_empty() => {}
            To::Player(player) if !post.mailboxes.contains_key(&player) => {
                return Err(MessageError::Disconnected);
            }
            To::Player(_) | To::Owner => return Err(MessageError::Gone),
            _ => {}
        }
        if !receivers.is_empty() && receivers.iter().all(|it| post.mailboxes[it].is_crowded()) {
            return Err(MessageError::Backlog);
        }
        let id = post.call((kind, &rpc), target, &receivers, outlook)?;
        if let Some(buffer) = post.buffer(target.identity()).filter(|_| R::RULES.buffered) {
            buffer.retain(|it| {
                it.kind != kind || it.to != to && !matches!(to, To::All | To::AllBut(_))
            });
            buffer.push(Buffered { kind, to, value: Arc::new(rpc) });
        }
        Ok(id)
    }

    /// Answers a client's request.
    ///
    /// # Errors
    ///
    /// If the client has gone, or the answer is too large. The request then times out.
    pub fn reply<R: Request>(
        &mut self,
        responder: Responder<R>,
        answer: R::Reply,
    ) -> Result<(), MessageError> {
        let ((post, outlook), Responder { player, number, .. }) = (self.post(), responder);
        let mailbox = post.mailboxes.get_mut(&player).ok_or(MessageError::Disconnected)?;
        let (schema, bytes) = (&post.identities.schema, &mut post.scratch[0]);
        let (codec, hides) =
            (&schema.rpcs[schema.rpc_kind::<R>()].reply, |it| outlook.hides(it, player));
        let veil = codec.refers().then_some::<Veil<'_>>(&hides);
        encode(codec, (&Answer(Some(answer)), FieldMask::MAX), veil, bytes)?;
        Letter::Reply { number, outcome: Ok(bytes[..].into()) }.write(mailbox.outgoing.letters());
        Ok(())
    }

    /// Puts a client in the team that [`To::Team`] addresses, or in none. It gets the buffered calls
    /// to its new team. Does nothing if the player is not connected.
    pub fn set_team(&mut self, player: PlayerId, team: Option<u32>) {
        let team = team.filter(|_| self.is_connected(player));
        let ((post, outlook), is_for_team) = (self.post(), |to| matches!(to, To::Team(_)));
        let old = post.teams.remove(&player);
        post.teams.extend(team.map(|team| (player, team)));
        let observed = post.identities.all().filter(|&it| post.observes(it, player)).map(Some);
        for target in [None].into_iter().chain(observed).filter(|_| old != team).collect::<Vec<_>>()
        {
            post.send_buffered(target, player, is_for_team, outlook);
        }
    }
}

impl Post {
    fn receivers(
        &mut self,
        to: To,
        target: Target,
        outlook: Outlook<'_>,
    ) -> Result<Players, MessageError> {
        let connected = || self.mailboxes.keys().copied();
        let (owner, mut players): (_, Players) = match target {
            Target::None => match to {
                To::Player(player) => (None, [player].into_iter().collect()),
                _ => (None, connected().collect()),
            },
            Target::Identity(identity) => {
                self.review_if_stale(identity, outlook);
                self.catch_up(identity, outlook);
                let record = self.identities.live(identity).ok_or(MessageError::Gone)?;
                (record.owner, record.observers[..].into())
            }
            Target::Entity(entity) if outlook.world.contains(entity) => {
                let sight = outlook.publisher.sight(&outlook.world.screen(entity));
                let owner = outlook.world.get(entity).map(|owner: Owner| owner.player);
                (owner, connected().filter(|&player| sight.includes(player)).collect())
            }
            Target::Entity(_) => return Err(MessageError::Gone),
        };
        players.retain(|&mut player| self.includes(to, owner, player));
        Ok(players)
    }

    /// Every observer is connected.
    fn includes(&self, to: To, owner: Option<PlayerId>, player: PlayerId) -> bool {
        match to {
            To::All => true,
            To::AllBut(other) => player != other,
            To::Owner => owner == Some(player),
            To::Team(team) => self.teams.get(&player) == Some(&team),
            To::Player(other) => player == other && self.mailboxes.contains_key(&player),
        }
    }

    /// It is encoded once, unless it names entities in a level that hides any.
    fn call(
        &mut self,
        (kind, value): (usize, &dyn Any),
        target: Target,
        receivers: &[PlayerId],
        outlook: Outlook<'_>,
    ) -> Result<CallId, MessageError> {
        self.last_call += 1;
        let (rpc, [bytes, letter]) = (&self.identities.schema.rpcs[kind], &mut self.scratch);
        let number = if rpc.rules.has_reply { self.last_call } else { 0 };
        // What the host has edited is part of the next tick.
        let tick = target.entity().map_or(Tick(0), |_| outlook.tick + 1);
        let mut write = |veil: Option<Veil<'_>>, letter: &mut Vec<u8>| {
            letter.clear();
            encode(&rpc.call, (value, FieldMask::MAX), veil, bytes).map(|()| {
                Letter::Call { kind, target, tick, number, bytes: bytes[..].into() }.write(letter)
            })
        };
        write(None, letter)?;
        let is_personal = outlook.has_secrets && rpc.call.refers();
        for &player in receivers {
            let Some(mailbox) = self.mailboxes.get_mut(&player) else { continue };
            if is_personal {
                write(Some(&|entity| outlook.hides(entity, player)), letter)?;
            }
            let start = mailbox.outgoing.letters().len();
            mailbox.outgoing.letters().extend_from_slice(letter);
            if let Some(entity) = target.entity() {
                let (letter, was_sent) = (
                    start..start + letter.len(),
                    outlook.shows(entity, player) && outlook.is_listening(player)
                        || outlook.has_received(entity, player),
                );
                mailbox.doubts.push(Doubt { letter, number, entity, was_sent });
            }
            if rpc.rules.has_reply {
                mailbox.pending.add(number, kind, target);
                mailbox.owed += 1;
            }
        }
        Ok(CallId(self.last_call))
    }

    fn buffer(&mut self, identity: Option<Identity>) -> Option<&mut Vec<Buffered>> {
        match identity {
            Some(identity) => self.watches.get_mut(&identity).map(|watch| &mut watch.buffered),
            None => Some(&mut self.buffered),
        }
    }

    /// Gives a new observer, or a new client, the buffered calls that are meant for it.
    pub(super) fn send_buffered(
        &mut self,
        identity: Option<Identity>,
        player: PlayerId,
        wanted: impl Fn(To) -> bool,
        outlook: Outlook<'_>,
    ) {
        for Buffered { kind, to, value } in self.buffer(identity).cloned().unwrap_or_default() {
            if wanted(to)
                && self.includes(to, identity.and_then(|it| self.identities.owner(it)), player)
            {
                let target = identity.map_or(Target::None, Target::Identity);
                // Its size was checked when it was first sent.
                _ = self.call((kind, &*value), target, &[player], outlook);
            }
        }
    }
}
