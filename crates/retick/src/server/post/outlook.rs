//! What the reliable layer reads of the rest of the server. It writes none of it.

use crate::field::Input;
use crate::server::blocks::BlockId;
use crate::server::feed::Feed;
use crate::server::interest::Sight;
use crate::server::peer::{Peer, Stage};
use crate::server::publish::Publisher;
use crate::time::Tick;
use crate::world::{Entity, PlayerId, World};
use std::collections::BTreeMap;

pub(in crate::server) trait Feeds {
    /// `None` until the client has begun to report in this level.
    fn feed(&self, player: PlayerId) -> Option<&Feed>;
}

impl<I: Input> Feeds for BTreeMap<PlayerId, Peer<I>> {
    fn feed(&self, player: PlayerId) -> Option<&Feed> {
        let Stage::Playing(player) = &self.get(&player)?.stage else { return None };
        player.feed.as_ref()
    }
}

#[derive(Clone, Copy)]
pub(in crate::server) struct Outlook<'a> {
    /// It may have been edited since `publisher` last saw it.
    pub world: &'a World,
    /// The last tick that has run.
    pub tick: Tick,
    pub has_secrets: bool,
    pub publisher: &'a Publisher,
    pub feeds: &'a dyn Feeds,
}

impl Outlook<'_> {
    /// Whether the entity has a row for this client.
    pub fn shows(&self, entity: Entity, player: PlayerId) -> bool {
        self.publisher.row_for(self.publisher.placements(entity), player).is_some()
    }

    /// Whether the client was offered the rows that the publisher has, or is just about to be.
    pub fn is_listening(&self, player: PlayerId) -> bool {
        self.feeds.feed(player).is_some_and(|feed| feed.is_listening(self.publisher.horizon()))
    }

    /// Whether the client has acknowledged a frame of the block from `since` or later.
    pub fn has_acknowledged(&self, player: PlayerId, (block, since): (BlockId, Tick)) -> bool {
        self.feeds.feed(player).is_some_and(|feed| feed.acknowledged(block) >= since)
    }

    /// Whether the client has acknowledged the entity's row.
    pub fn has_received(&self, entity: Entity, player: PlayerId) -> bool {
        let row = self.publisher.row_for(self.publisher.placements(entity), player);
        row.is_some_and(|at| {
            self.has_acknowledged(player, (at.block(), self.publisher.blocks.since(at)))
        })
    }

    /// Who may learn of the entity, as the world is now. `None` in a level that hides nothing.
    pub fn sight(&self, entity: Entity) -> Option<Sight> {
        self.has_secrets.then(|| match self.world.contains(entity) {
            true => self.publisher.sight(&self.world.screen(entity)),
            false => Sight::nobody(),
        })
    }

    pub fn hides(&self, entity: Entity, player: PlayerId) -> bool {
        self.sight(entity).is_some_and(|sight| !sight.includes(player))
    }
}
