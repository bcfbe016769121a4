//! The server's end of the reliable layer.
//!
//! Nothing here runs for an identity that nothing happens to. A round looks at the entities that the
//! publisher has rehoused, and at the blocks for whose acknowledgement some identity waits.

mod calls;
mod handle;
mod inbox;
mod life;
mod mailbox;
mod mirror;
mod observers;
mod outlook;

pub use calls::To;
pub use handle::IdentityMut;
pub(super) use mailbox::Mailbox;
pub(super) use outlook::Outlook;

use super::ServerEvent;
use crate::reliable::{Identities, IdentityEvent};
use crate::wire::letter::Letter;
use crate::world::{Entity, Identity, Map, PlayerId, Schema};
use calls::Buffered;
use observers::{Family, Watch};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub(super) struct Post {
    pub identities: Identities,
    /// Of the clients that have completed the handshake.
    pub mailboxes: BTreeMap<PlayerId, Mailbox>,
    pub events: Vec<ServerEvent>,
    teams: Map<PlayerId, u32>,
    watches: Map<Identity, Watch>,
    /// By the first id of its block.
    families: BTreeMap<Identity, Family>,
    /// Each entity and room that a family depends on, with that family.
    by_entity: BTreeSet<(Entity, Identity)>,
    by_room: BTreeSet<(u32, Identity)>,
    /// The families whose observers may be out of date, and the players who may be missing from any.
    stale: BTreeSet<Identity>,
    pub newcomers: Vec<PlayerId>,
    /// Those who become newcomers once the host has been told of them, and could hide things.
    strangers: Vec<PlayerId>,
    /// The buffered calls that have no target.
    buffered: Vec<Buffered>,
    last_identity: u64,
    last_call: u64,
    /// Storage for one value and one letter at a time.
    scratch: [Vec<u8>; 2],
}

impl Post {
    pub fn new(schema: &Arc<Schema>) -> Self {
        Self {
            identities: Identities::new(schema),
            mailboxes: BTreeMap::new(),
            events: Vec::new(),
            teams: Map::default(),
            watches: Map::default(),
            families: BTreeMap::new(),
            by_entity: BTreeSet::new(),
            by_room: BTreeSet::new(),
            stale: BTreeSet::new(),
            newcomers: Vec::new(),
            strangers: Vec::new(),
            buffered: Vec::new(),
            last_identity: 0,
            last_call: 0,
            scratch: Default::default(),
        }
    }

    /// Takes up what the publisher has just published.
    pub fn follow(&mut self, outlook: Outlook<'_>) {
        self.mirror(outlook);
        for &room in outlook.publisher.changed_rooms() {
            let inside = self.by_room.range((room, Identity(0))..=(room, Identity(u64::MAX)));
            self.stale.extend(inside.map(|pair| pair.1));
        }
        let mut woken = Vec::new();
        for (&player, mailbox) in &mut self.mailboxes {
            if outlook.is_listening(player) || !outlook.publisher.is_present(player) {
                mailbox.resolve_doubts(player, outlook, &mut self.events);
            }
            mailbox.wake(player, outlook, &mut woken);
            if outlook.is_listening(player) && std::mem::take(&mut mailbox.has_missed) {
                self.newcomers.push(player);
            }
        }
        woken.sort_unstable();
        for pairs in woken.chunk_by(|a, b| a.0 == b.0) {
            let players: Vec<_> = pairs.iter().map(|pair| pair.1).collect();
            self.review(pairs[0].0, &players, outlook);
        }
    }

    /// Brings all observers up to date, and takes the clients' letters.
    pub fn update(&mut self, now: Duration, outlook: Outlook<'_>) {
        while let Some(family) = self.stale.pop_first() {
            self.review_for_all(family, outlook);
        }
        let mut newcomers = std::mem::take(&mut self.newcomers);
        newcomers.retain(|it| !self.strangers.contains(it));
        if !newcomers.is_empty() {
            let families: Vec<_> = self.families.keys().copied().collect();
            families.into_iter().for_each(|family| self.review(family, &newcomers, outlook));
        }
        self.newcomers = std::mem::take(&mut self.strangers);
        for (&player, mailbox) in &mut self.mailboxes {
            mailbox.allowance.refill(now);
            mailbox.read(player, (&self.identities, outlook), false, &mut self.events);
            let expired = mailbox.pending.expire(now);
            self.events.extend(expired.map(|reply| ServerEvent::Reply(player, reply)));
        }
    }

    pub fn join(&mut self, player: PlayerId, outlook: Outlook<'_>) {
        self.mailboxes.insert(player, Mailbox::new(&self.identities.schema));
        self.strangers.push(player);
        self.send_buffered(None, player, |_| true, outlook);
    }

    /// Ends what depends on a client's connection. Returns its mailbox, whose last letters can still
    /// be sent.
    pub fn hang_up(&mut self, player: PlayerId, outlook: Outlook<'_>) -> Option<Mailbox> {
        let mut mailbox = self.mailboxes.remove(&player)?;
        mailbox.resolve_doubts(player, outlook, &mut self.events);
        mailbox.read(player, (&self.identities, outlook), true, &mut self.events);
        let unanswered = mailbox.pending.disconnect();
        self.events.extend(unanswered.map(|reply| ServerEvent::Reply(player, reply)));
        for identity in self.identities.all().collect::<Vec<_>>() {
            self.remove_observer(identity, player);
        }
        Some(mailbox)
    }

    /// Call it for bots too, which can own identities.
    pub fn leave(&mut self, player: PlayerId) {
        self.teams.remove(&player);
        let buffers =
            self.watches.values_mut().map(|it| &mut it.buffered).chain([&mut self.buffered]);
        buffers.for_each(|buffer| buffer.retain(|it| it.to != To::Player(player)));
        for identity in self.identities.all().collect::<Vec<_>>() {
            self.forget_player(identity, player);
        }
    }

    fn note(&mut self, identity: Identity, event: IdentityEvent) {
        self.events.push(ServerEvent::Identity(identity, event));
    }

    /// Encodes a letter once, and queues it for those of the identity's observers that `gets` it.
    fn tell_observers(
        &mut self,
        identity: Identity,
        letter: &Letter<'_>,
        gets: impl Fn(PlayerId) -> bool,
    ) {
        let (bytes, record) = (&mut self.scratch[1], self.identities.live(identity));
        bytes.clear();
        letter.write(bytes);
        for &player in record.iter().flat_map(|it| &it.observers).filter(|&&player| gets(player)) {
            if let Some(mailbox) = self.mailboxes.get_mut(&player) {
                mailbox.outgoing.letters().extend_from_slice(bytes);
            }
        }
    }
}
