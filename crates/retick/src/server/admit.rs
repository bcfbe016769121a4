//! The control channel: who may join, and when each client has the level.

use super::peer::{Player, Stage};
use super::{Server, ServerEvent};
use crate::wire::message::{self, ToClient, ToServer};
use crate::wire::{DisconnectReason, Dropped};
use crate::world::{Game, Level, PlayerId};

impl<G: Game> Server<G> {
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
                if !self.post.mailboxes.get_mut(&player).ok_or(OUT_OF_TURN)?.incoming.push(bytes) {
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
        self.events.push(ServerEvent::Joined(player));
        let (post, outlook) = self.post();
        post.join(player, outlook);
        if *level == self.level { self.admit(player) } else { self.ask_to_load(player) }
    }

    pub(super) fn ask_to_load(&mut self, player: PlayerId) {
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
        self.authority.join(player);
    }

    pub(super) fn tell(&mut self, player: PlayerId, message: &ToClient<'_>) {
        if let Some(peer) = self.peers.get_mut(&player) {
            peer.stats.traffic.bytes_sent += message::send(&mut self.outbox, player, message);
        }
    }
}

const OUT_OF_TURN: Dropped = Dropped::Malformed("a message out of turn");
