//! Gives the instances of prefabs their identities, and keeps those in step with their entities.

use super::observers::Family;
use super::{Outlook, Post};
use crate::server::ServerEvent;
use crate::world::{Entity, Identity, Owner, PlayerId, PrefabNode, World};
use smallvec::SmallVec;

impl Post {
    pub(super) fn mirror(&mut self, outlook: Outlook<'_>) {
        let (world, has_prefabs) = (outlook.world, !outlook.world.schema.prefabs.is_empty());
        if !has_prefabs && self.by_entity.is_empty() {
            return;
        }
        for &entity in &outlook.publisher.rehoused {
            let dependent =
                self.by_entity.range((entity, Identity(0))..=(entity, Identity(u64::MAX)));
            let (dependent, mut is_mirrored): (SmallVec<[_; 2]>, _) =
                (dependent.map(|it| it.1).collect(), false);
            for key in dependent {
                self.stale.insert(key);
                let family = self.families.get(&key).filter(|it| it.rules.is_none());
                if family.is_some_and(|it| it.anchor == Some(entity)) {
                    is_mirrored = true;
                    if !world.contains(entity) {
                        self.despawn_family(key);
                    }
                }
            }
            for identity in SmallVec::<[_; 2]>::from_slice(self.identities.of(entity)) {
                self.copy_from_entity(identity, world);
            }
            let node = has_prefabs.then(|| world.get::<PrefabNode>(entity)).flatten();
            if let Some(PrefabNode { prefab, node: 0 }) = node.filter(|_| !is_mirrored) {
                self.spawn_instance(entity, prefab, world);
            }
        }
    }

    fn copy_from_entity(&mut self, identity: Identity, world: &World) {
        let Some(record) = self.identities.live_mut(identity) else { return };
        match record.entity.map(|entity| owner_of(entity, world)) {
            Some(None) => self.despawn(identity),
            Some(Some(owner)) if std::mem::replace(&mut record.copied_owner, owner) != owner => {
                self.set_owner(identity, owner);
            }
            _ => {}
        }
    }

    /// The world can be ahead of the last snapshots. Call this before the host uses an identity, so
    /// that nothing goes to one who has just ceased to own or see it.
    pub(super) fn catch_up(&mut self, identity: Identity, outlook: Outlook<'_>) {
        self.copy_from_entity(identity, outlook.world);
        let Some(key) = self.watches.get(&identity).map(|watch| watch.family) else { return };
        let anchor = self.families.get(&key).and_then(|family| family.anchor);
        for entity in [anchor, self.identities.entity(identity)].into_iter().flatten() {
            let Some(sight) = outlook.sight(entity) else { return };
            let observers = self.identities.live(identity).into_iter().flat_map(|it| &it.observers);
            let blind: Vec<_> = observers.copied().filter(|&it| !sight.includes(it)).collect();
            self.stale.extend(blind.first().map(|_| key));
            blind.into_iter().for_each(|player| self.remove_observer(identity, player));
        }
    }

    /// Reserves the instance's block of ids, and gives each piece its share.
    fn spawn_instance(&mut self, root: Entity, prefab: u32, world: &World) {
        let blueprint = &world.schema.prefabs[prefab as usize];
        if blueprint.identities == 0 {
            return;
        }
        let key = Identity(self.last_identity + 1);
        self.last_identity += u64::from(blueprint.identities);
        self.by_entity.insert((root, key));
        self.families
            .insert(key, Family { members: SmallVec::new(), anchor: Some(root), rules: None });
        self.stale.insert(key);
        for (node, carriers) in blueprint.nodes.iter().zip(carriers(root, prefab, world)) {
            let Some(share) = node.share.clone() else { continue };
            if carriers.len() != share.len() {
                let (prefab, expected, found) = (blueprint.name, share.len(), carriers.len());
                self.events.push(ServerEvent::BadPiece { root, prefab, expected, found });
                continue;
            }
            for (offset, entity) in share.zip(carriers) {
                let owner = owner_of(entity, world).flatten();
                self.spawn(Identity(key.0 + u64::from(offset)), key, Some(entity), owner);
            }
        }
    }

    /// The level is about to change, and the world with it.
    pub fn end_level(&mut self, outlook: Outlook<'_>) {
        for (&player, mailbox) in &mut self.mailboxes {
            mailbox.resolve_doubts(player, outlook, &mut self.events);
            mailbox.waits.clear();
        }
        let families = self.families.iter().map(|(&key, family)| (key, family.rules.is_none()));
        for (key, is_mirrored) in families.collect::<Vec<_>>() {
            if is_mirrored { self.despawn_family(key) } else { _ = self.stale.insert(key) }
        }
    }
}

/// `None` if the entity has gone.
pub(super) fn owner_of(entity: Entity, world: &World) -> Option<Option<PlayerId>> {
    world.contains(entity).then(|| world.get(entity).map(|owner: Owner| owner.player))
}

/// By node, for those that are pieces, the entity of each identity that counts as the piece's: its
/// own, and then those of its descendants that are not pieces.
fn carriers(root: Entity, prefab: u32, world: &World) -> Vec<SmallVec<[Entity; 2]>> {
    let blueprints = &world.schema.prefabs;
    let mut carriers = vec![SmallVec::new(); blueprints[prefab as usize].nodes.len()];
    let mut waiting = SmallVec::<[_; 8]>::from_elem((root, 0), 1);
    while let Some((entity, mut piece)) = waiting.pop() {
        if let Some(it) = world.get::<PrefabNode>(entity) {
            let node = &blueprints[it.prefab as usize].nodes[it.node as usize];
            // Another instance hangs here, and is mirrored by itself.
            if node.share.is_some() && entity != root && (it.node == 0 || it.prefab != prefab) {
                continue;
            }
            piece = if node.share.is_some() { it.node as usize } else { piece };
            carriers[piece].extend(std::iter::repeat_n(entity, node.identities as usize));
        }
        waiting.extend(world.children(entity).into_iter().rev().map(|child| (child, piece)));
    }
    carriers
}
