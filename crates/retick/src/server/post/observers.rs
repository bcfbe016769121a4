//! Who observes each identity.
//!
//! Identities come in *families*: those of one instance, or a standalone one. A client starts to
//! observe the members of a family together, so it never finds one without the others.

use super::calls::Buffered;
use super::{Outlook, Post};
use crate::reliable::IdentityEvent;
use crate::server::ServerEvent;
use crate::server::blocks::Placement;
use crate::wire::letter::{Letter, make_patch};
use crate::world::{Entity, Identity, PlayerId, Screen};
use smallvec::SmallVec;

/// What the server keeps about an identity besides its record.
pub(super) struct Watch {
    pub family: Identity,
    pub buffered: Vec<Buffered>,
}

pub(super) struct Family {
    /// Each with the entity that carries it.
    pub members: SmallVec<[(Identity, Option<Entity>); 2]>,
    /// What an observer has to see.
    pub anchor: Option<Entity>,
    /// `None` if the family is mirrored.
    pub rules: Option<Box<Rules>>,
}

/// What the host has set on a standalone identity.
#[derive(Default)]
pub(super) struct Rules {
    pub screen: Screen,
    pub outlives_owner: bool,
}

impl Post {
    /// The host is about to call the identity, so it has had its chance to set rules.
    pub(super) fn review_if_stale(&mut self, identity: Identity, outlook: Outlook<'_>) {
        let Some(family) = self.watches.get(&identity).map(|watch| watch.family) else { return };
        if self.stale.remove(&family) {
            self.review_for_all(family, outlook);
        } else if !self.newcomers.is_empty() {
            self.review(family, &self.newcomers.clone(), outlook);
        }
    }

    pub(super) fn review_for_all(&mut self, family: Identity, outlook: Outlook<'_>) {
        let known = self.mailboxes.keys().copied().filter(|it| !self.strangers.contains(it));
        self.review(family, &known.collect::<SmallVec<[_; 64]>>(), outlook);
    }

    /// Makes each of `players` an observer of the members that it should observe, and of no others.
    pub(super) fn review(&mut self, key: Identity, players: &[PlayerId], outlook: Outlook<'_>) {
        let Some(family) = self.families.get(&key) else { return };
        let (publisher, owner) = (outlook.publisher, self.identities.owner(key));
        let sight =
            family.rules.as_ref().map(|it| publisher.sight(&Screen { owner, ..it.screen.clone() }));
        let rows = |entity: Option<Entity>| entity.map(|entity| publisher.placements(entity));
        let (anchor_entity, anchor) = (family.anchor, rows(family.anchor));
        let members: SmallVec<[_; 4]> =
            family.members.iter().map(|&(it, entity)| (it, rows(entity))).collect();

        for &player in players {
            let row = |rows: Option<&[Placement]>| rows.map(|rows| publisher.row_for(rows, player));
            let sees = |rows| !matches!(row(rows), Some(None));
            let passes = sight.as_ref().is_none_or(|it| it.includes(player)) && sees(anchor);
            let mut missing = SmallVec::<[_; 4]>::new();
            for &(identity, rows) in &members {
                match (passes && sees(rows), self.observes(identity, player)) {
                    (true, false) => missing.push(identity),
                    (false, true) => self.remove_observer(identity, player),
                    _ => {}
                }
            }
            let Some(mailbox) = self.mailboxes.get_mut(&player).filter(|_| !missing.is_empty())
            else {
                continue;
            };
            let needed =
                members.iter().map(|it| it.1).chain([anchor]).filter_map(|rows| row(rows)?);
            let mut needed = needed.map(|at| (at.block(), publisher.blocks.since(at)));
            // A row outlasts a new rule until the next snapshots.
            let mut entities =
                missing.iter().filter_map(|&it| self.identities.entity(it)).chain(anchor_entity);
            match needed.find(|&(block, since)| !outlook.has_acknowledged(player, (block, since))) {
                Some(_) if !outlook.is_listening(player) => mailbox.has_missed = true,
                Some(wait) => _ = mailbox.waits.entry(wait).or_default().insert(key),
                None if entities.any(|entity| outlook.hides(entity, player)) => {}
                None => self.add_observer(&missing, player, outlook),
            }
        }
    }

    pub(super) fn observes(&self, identity: Identity, player: PlayerId) -> bool {
        self.identities.live(identity).is_some_and(|it| it.is_observed_by(player))
    }

    /// The client takes them all in one frame.
    fn add_observer(&mut self, identities: &[Identity], player: PlayerId, outlook: Outlook<'_>) {
        let Some(mailbox) = self.mailboxes.get_mut(&player) else { return };
        let letters = mailbox.outgoing.letters();
        for &identity in identities {
            let Some(record) = self.identities.live_mut(identity) else { continue };
            record.observers.insert(record.observers.partition_point(|&it| it < player), player);
            let (owner, entity) =
                (record.owner, record.entity.map(|it| (it, outlook.publisher.tick)));
            Letter::Spawn { identity, owner, entity }.write(letters);
            for held in &record.values {
                if let bytes @ Some(_) = &held.bytes[usize::from(owner == Some(player))] {
                    let patch = make_patch(&None, bytes);
                    Letter::Value { identity, kind: held.kind, patch: patch[..].into() }
                        .write(letters);
                }
            }
            self.events.push(ServerEvent::Identity(identity, IdentityEvent::ObserverAdded(player)));
        }
        Letter::Spawned.write(letters);
        identities
            .iter()
            .for_each(|&identity| self.send_buffered(Some(identity), player, |_| true, outlook));
    }

    pub(super) fn remove_observer(&mut self, identity: Identity, player: PlayerId) {
        let Some(record) = self.identities.live_mut(identity) else { return };
        let Ok(at) = record.observers.binary_search(&player) else { return };
        record.observers.remove(at);
        if let Some(mailbox) = self.mailboxes.get_mut(&player) {
            Letter::Despawn(identity).write(mailbox.outgoing.letters());
            let unanswered = mailbox.pending.forsake(identity);
            self.events.extend(unanswered.map(|reply| ServerEvent::Reply(player, reply)));
        }
        self.note(identity, IdentityEvent::ObserverRemoved(player));
    }
}
