//! Spawns and despawns identities, and changes their owners and values.

use super::Post;
use super::observers::Watch;
use crate::field::Blob;
use crate::reliable::{Held, IdentityEvent, Record};
use crate::wire::letter::{Letter, make_patch};
use crate::world::{Entity, Identity, PlayerId};

impl Post {
    pub(super) fn spawn(
        &mut self,
        identity: Identity,
        family: Identity,
        entity: Option<Entity>,
        owner: Option<PlayerId>,
    ) {
        self.families.entry(family).and_modify(|it| it.members.push((identity, entity)));
        self.by_entity.extend(entity.map(|entity| (entity, family)));
        self.watches.insert(identity, Watch { family, buffered: Vec::new() });
        self.identities.spawn(identity, Record::new(owner, entity));
        self.note(identity, IdentityEvent::Spawned);
    }

    /// Leaves the family, which may have other members.
    pub(super) fn despawn(&mut self, identity: Identity) {
        let Some(Watch { family: key, .. }) = self.watches.remove(&identity) else { return };
        let observers = self.identities.live(identity).map(|it| it.observers.clone());
        observers.into_iter().flatten().rev().for_each(|it| self.remove_observer(identity, it));
        if let Some(family) = self.families.get_mut(&key) {
            family.members.retain(|(member, _)| *member != identity);
        }
        self.identities
            .entity(identity)
            .inspect(|&entity| _ = self.by_entity.remove(&(entity, key)));
        self.identities.despawn(identity);
        self.note(identity, IdentityEvent::Despawned);
    }

    pub(super) fn despawn_family(&mut self, key: Identity) {
        let Some(family) = self.families.remove(&key) else { return };
        family.members.iter().for_each(|&(member, _)| self.despawn(member));
        family.anchor.inspect(|&anchor| _ = self.by_entity.remove(&(anchor, key)));
        for &room in family.rules.iter().flat_map(|rules| &rules.screen.rooms) {
            self.by_room.remove(&(room, key));
        }
    }

    pub(super) fn set_owner(&mut self, identity: Identity, new: Option<PlayerId>) {
        let Some(record) = self.identities.live_mut(identity).filter(|it| it.owner != new) else {
            return;
        };
        let old = std::mem::replace(&mut record.owner, new);
        let private = record.values.iter().filter(|held| held.bytes[0] != held.bytes[1]);
        let private: Vec<_> = private.map(|held| (held.kind, held.bytes.clone())).collect();
        self.tell_observers(identity, &Letter::Owner { identity, owner: new }, |_| true);
        for (kind, [public, whole]) in private {
            self.tell_value((identity, kind), [&whole, &public], |player| Some(player) == old);
            self.tell_value((identity, kind), [&public, &whole], |player| Some(player) == new);
        }
        self.note(identity, IdentityEvent::OwnerChanged { old, new });
    }

    pub(super) fn set_value(&mut self, identity: Identity, kind: usize, new: Option<Held>) {
        let Some(record) = self.identities.live_mut(identity) else { return };
        let (owner, now) =
            (record.owner, new.as_ref().map(|it| it.bytes.clone()).unwrap_or_default());
        let before = record.replace(kind, new).map(|it| it.bytes).unwrap_or_default();
        for (is_owner, (before, now)) in [false, true].into_iter().zip(before.iter().zip(&now)) {
            if owner.is_some() || !is_owner {
                self.tell_value((identity, kind), [before, now], |it| {
                    (Some(it) == owner) == is_owner
                });
            }
        }
    }

    fn tell_value(
        &mut self,
        (identity, kind): (Identity, usize),
        [old, new]: [&Blob; 2],
        gets: impl Fn(PlayerId) -> bool,
    ) {
        let has_reader = self
            .identities
            .live(identity)
            .is_some_and(|it| it.observers.iter().any(|&it| gets(it)));
        if has_reader && old != new {
            let patch = make_patch(old, new);
            self.tell_observers(
                identity,
                &Letter::Value { identity, kind, patch: patch[..].into() },
                gets,
            );
        }
    }

    /// A mirrored identity that is still its entity's owner's follows that entity instead.
    pub(super) fn forget_player(&mut self, identity: Identity, player: PlayerId) {
        let Some(watch) = self.watches.get(&identity) else { return };
        let mut rules = self.families.get_mut(&watch.family).and_then(|it| it.rules.as_mut());
        rules.iter_mut().for_each(|rules| rules.screen.hidden_from.retain(|it| *it != player));
        match rules {
            _ if self.identities.owner(identity) != Some(player) => {}
            Some(rules) if !rules.outlives_owner => self.despawn_family(identity),
            None if self
                .identities
                .live(identity)
                .is_some_and(|it| it.copied_owner == Some(player)) => {}
            _ => self.set_owner(identity, None),
        }
    }
}
