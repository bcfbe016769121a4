//! Connections: who may join, when each client has the level, and how it leaves.

use super::peer::{Peer, Player, PlayerStats, Stage};
use super::{Server, ServerEvent};
use crate::wire::message::{self, ToClient, ToServer};
use crate::wire::{DisconnectReason, Dropped};
use crate::world::{Entity, Game, Level, PlayerId};
use std::time::Duration;

impl<G: Game> Server<G> {
    /// Registers a new connection. Its player joins once the handshake is done.
    pub fn connect(&mut self, now: Duration) -> PlayerId {
        let (player, stats) = (self.new_player(), PlayerStats::default());
        let (stage, budget_bytes) = (Stage::Greeting(now), self.config.budget_bytes);
        self.peers.insert(player, Peer { stage, stats, budget_bytes, has_joined: false });
        player
    }

    /// Gives a connected player a new connection, to a new [`Client`](crate::Client). Nothing more
    /// from the old one may be passed to [`Self::receive`].
    ///
    /// The player keeps its id, team, entities and identities, and the game notices only a gap in its
    /// input. The RPCs that were on their way are lost. Returns `false` if the player has gone.
    pub fn reconnect(&mut self, now: Duration, player: PlayerId) -> bool {
        let Some(peer) = self.peers.get_mut(&player) else { return false };
        (peer.stage, peer.stats) = (Stage::Greeting(now), PlayerStats::default());
        let (post, outlook) = self.post();
        post.hang_up(player, outlook);
        self.publisher.set_present(player, false);
        self.outbox.forget(&player);
        true
    }

    pub(super) fn new_player(&mut self) -> PlayerId {
        let next = self.next_player.0.checked_add(1).expect("fewer than 2^32 players");
        std::mem::replace(&mut self.next_player, PlayerId(next))
    }

    /// Ends a connection, and queues a last message that tells the client why. It also removes a
    /// bot. Does nothing if the player has gone already.
    pub fn disconnect(&mut self, player: PlayerId, reason: DisconnectReason) {
        if self.authority.bots.0.remove(&player).is_none() && !self.is_connected(player) {
            return;
        }
        let (post, outlook) = self.post();
        if let Some(mut mailbox) = post.hang_up(player, outlook) {
            mailbox.flush(player, usize::MAX, &mut self.outbox);
        }
        self.post.leave(player);
        self.events.append(&mut self.post.events);
        self.tell(player, &ToClient::Goodbye(reason.clone()));
        self.publisher.set_present(player, false);
        if self.is_seated(player) {
            self.authority.leave(player);
        }
        self.events.extend(self.peers.remove(&player).map(|peer| match peer.has_joined {
            true => ServerEvent::Left(player, reason),
            false => ServerEvent::Refused(player, reason),
        }));
    }

    /// Whether the connection is open. Once it is not, a transport sends what is queued and closes.
    pub fn is_connected(&self, player: PlayerId) -> bool {
        self.peers.contains_key(&player)
    }

    fn is_seated(&self, player: PlayerId) -> bool {
        self.authority.world.contains(Entity::seat(player))
    }

    pub(super) fn handle(
        &mut self,
        player: PlayerId,
        message: ToServer<'_>,
    ) -> Result<(), Dropped> {
        let peer = self.peers.get_mut(&player).ok_or(Dropped::Stale)?;
        match (message, &mut peer.stage) {
            (ToServer::Goodbye, _) => self.disconnect(player, DisconnectReason::Left),
            (ToServer::Hello { protocol, rest }, Stage::Greeting(_)) => match self
                .greet(protocol, &rest)?
            {
                Ok(level) => self.welcome(player, &level),
                Err(difference) => self.disconnect(player, DisconnectReason::Mismatch(difference)),
            },
            (ToServer::Hello { .. }, _) | (_, Stage::Greeting(_)) => return Err(OUT_OF_TURN),
            (ToServer::Loaded { epoch }, Stage::Loading) if epoch == self.epoch => {
                self.admit(player);
                self.events.push(ServerEvent::Loaded(player));
            }
            (ToServer::BulkDone { applied }, Stage::Playing(it)) => {
                let next = self.authority.tick + 1;
                it.feed
                    .as_mut()
                    .and_then(|feed| feed.bulk_done(applied, next))
                    .ok_or(OUT_OF_TURN)?;
            }
            (ToServer::Predict { entity, on }, Stage::Playing(_)) => {
                self.authority.edit(|_, sim| _ = sim.entity(entity).wish(player, on));
            }
            (ToServer::Mail(bytes), _) => {
                let mailbox = self.post.mailboxes.get_mut(&player).ok_or(OUT_OF_TURN)?;
                if !mailbox.incoming.push(bytes) {
                    self.disconnect(player, DisconnectReason::Flood);
                }
            }
            (ToServer::Read(bytes), _) => {
                self.post.mailboxes.get_mut(&player).ok_or(OUT_OF_TURN)?.note_read(bytes)?;
            }
            // It was sent before the client heard of the last change of level.
            _ => {}
        }
        Ok(())
    }

    /// The client's level, or the first way in which its build differs.
    fn greet(&self, protocol: u32, rest: &[u8]) -> Result<Result<Level, String>, Dropped> {
        if protocol != message::PROTOCOL {
            return Ok(Err(format!(
                "the client speaks protocol {protocol} and the server {}",
                message::PROTOCOL
            )));
        }
        let (schema, level): (Vec<String>, Level) = message::decode(rest, rest.len())?;
        let difference = message::mismatch(&schema, &self.authority.world.schema.describe());
        Ok(difference
            .or_else(|| message::level_mismatch(&level, &self.level))
            .map_or(Ok(level), Err))
    }

    fn welcome(&mut self, player: PlayerId, level: &Level) {
        self.tell(player, &ToClient::Welcome { player, tick_rate: self.config.tick_rate });
        let peer = self.peers.get_mut(&player);
        let is_back = peer.is_some_and(|peer| std::mem::replace(&mut peer.has_joined, true));
        self.events.append(&mut self.post.events);
        self.events.push(if is_back {
            ServerEvent::Rejoined(player)
        } else {
            ServerEvent::Joined(player)
        });
        let (post, outlook) = self.post();
        post.join(player, outlook);
        if *level == self.level { self.admit(player) } else { self.ask_to_load(player) }
    }

    pub(super) fn ask_to_load(&mut self, player: PlayerId) {
        // Calls to the old level's entities have to arrive while the client still shows those.
        if let Some((mailbox, peer)) =
            self.post.mailboxes.get_mut(&player).zip(self.peers.get_mut(&player))
        {
            peer.stats.traffic.bytes_sent += mailbox.flush(player, usize::MAX, &mut self.outbox);
        }
        self.tell(player, &ToClient::Load { epoch: self.epoch, level: self.level.clone() });
        self.peers.get_mut(&player).into_iter().for_each(|peer| peer.stage = Stage::Loading);
    }

    fn admit(&mut self, player: PlayerId) {
        let (epoch, tick, journal) = (self.epoch, self.authority.tick, &self.authority.journal);
        let (terms, stage) = (journal.terms, Stage::Playing(Box::new(Player::new(journal.rate))));
        self.tell(player, &ToClient::Start { epoch, tick, terms });
        if let Some(peer) = self.peers.get_mut(&player) {
            peer.stage = stage;
        }
        self.publisher.set_present(player, true);
        self.post.newcomers.push(player);
        if !self.is_seated(player) {
            self.authority.join(player);
        }
    }

    pub(super) fn tell(&mut self, player: PlayerId, message: &ToClient<'_>) {
        if let Some(peer) = self.peers.get_mut(&player) {
            peer.stats.traffic.bytes_sent += message::send(&mut self.outbox, player, message);
        }
    }
}

const OUT_OF_TURN: Dropped = Dropped::Malformed("a message out of turn");
