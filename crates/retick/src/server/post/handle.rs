//! What the host does to identities.

use super::observers::{Family, Rules};
use super::{Outlook, Post};
use crate::field::{Blob, FieldMask, Synced};
use crate::reliable::{Held, Identities, MessageError, encode};
use crate::server::Server;
use crate::world::{Entity, Game, Identity, PlayerId};
use smallvec::SmallVec;
use std::sync::Arc;

impl<G: Game> Server<G> {
    /// All identities, with their owners and values.
    pub fn identities(&self) -> &Identities {
        &self.post.identities
    }

    /// The clients that have the identity, in ascending order.
    pub fn observers(&self, identity: Identity) -> &[PlayerId] {
        self.post.identities.live(identity).map_or(&[], |record| &record.observers)
    }

    /// Makes a standalone identity, which no entity carries and which outlasts a change of level.
    ///
    /// It gets its observers in the next update, or when an RPC is sent to it. So the rules and values
    /// that are set before that hold from the start.
    ///
    /// # Errors
    ///
    /// If the owner is not in the game.
    pub fn spawn_identity(
        &mut self,
        owner: Option<PlayerId>,
    ) -> Result<IdentityMut<'_>, MessageError> {
        let (post, outlook) = self.post();
        post.check_owner(owner, outlook)?;
        post.last_identity += 1;
        let identity = Identity(post.last_identity);
        let family = Family { members: SmallVec::new(), anchor: None, rules: Some(Box::default()) };
        post.families.insert(identity, family);
        post.stale.insert(identity);
        post.spawn(identity, identity, None, owner);
        Ok(IdentityMut { post, outlook, identity })
    }

    /// Changes an identity.
    ///
    /// # Errors
    ///
    /// If it does not exist.
    pub fn identity(&mut self, identity: Identity) -> Result<IdentityMut<'_>, MessageError> {
        let (post, outlook) = self.post();
        post.catch_up(identity, outlook);
        post.identities.live(identity).ok_or(MessageError::Gone)?;
        Ok(IdentityMut { post, outlook, identity })
    }
}

impl Post {
    /// A bot has a seat and no mailbox, and a client that is loading has it the other way round.
    fn check_owner(
        &self,
        owner: Option<PlayerId>,
        outlook: Outlook<'_>,
    ) -> Result<(), MessageError> {
        let is_here =
            |it| self.mailboxes.contains_key(&it) || outlook.world.contains(Entity::seat(it));
        owner.is_none_or(is_here).then_some(()).ok_or(MessageError::Disconnected)
    }
}

/// Changes an identity's values, owner and visibility. [`Server::identity`] makes one.
///
/// ```
/// # use retick::*;
/// # #[derive(Synced, Clone, Default)] struct Purse { coins: u32 }
/// # fn pay(server: &mut Server<impl Game>, player: PlayerId) -> Result<(), MessageError> {
/// let purse = server.spawn_identity(Some(player))?.set(Purse { coins: 0 })?.id();
/// server.identity(purse)?.update(|purse: &mut Purse| purse.coins += 5)?;
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// A method panics if it is given a value that [`Game::schema`] does not list.
pub struct IdentityMut<'a> {
    post: &'a mut Post,
    outlook: Outlook<'a>,
    identity: Identity,
}

impl IdentityMut<'_> {
    /// The identity.
    pub fn id(&self) -> Identity {
        self.identity
    }

    /// Adds a value, or replaces it. Observers are sent only what differs.
    ///
    /// # Errors
    ///
    /// If it is too large. The old value then stays.
    #[track_caller]
    pub fn set<T: Synced>(self, value: T) -> Result<Self, MessageError> {
        let (schema, scratch) = (&self.post.identities.schema, &mut self.post.scratch[0]);
        let kind = schema.synced_kind::<T>();
        let codec = &schema.synced[kind];
        let mut bytes = |fields| -> Result<Blob, MessageError> {
            encode(codec, (&value, fields), None, scratch).map(|()| Some(scratch[..].into()))
        };
        let whole = bytes(FieldMask::MAX)?;
        let public = match codec.public_fields() {
            FieldMask::MAX => whole.clone(),
            0 => None,
            fields => bytes(fields)?,
        };
        let held = Held { kind, value: Arc::new(value), bytes: [public, whole] };
        self.post.set_value(self.identity, kind, Some(held));
        Ok(self)
    }

    /// Changes a value, starting from its default if the identity has none.
    ///
    /// # Errors
    ///
    /// As for [`Self::set`].
    #[track_caller]
    pub fn update<T: Synced>(self, change: impl FnOnce(&mut T)) -> Result<Self, MessageError> {
        let mut value = self.post.identities.get(self.identity).cloned().unwrap_or_default();
        change(&mut value);
        self.set(value)
    }

    /// Takes a value away.
    #[track_caller]
    pub fn remove<T: Synced>(self) -> Self {
        let kind = self.post.identities.schema.synced_kind::<T>();
        self.post.set_value(self.identity, kind, None);
        self
    }

    /// Gives the identity to a player, or back to the server. On a mirrored identity this lasts until
    /// the owner of its entity changes.
    ///
    /// # Errors
    ///
    /// If the player is not in the game.
    pub fn set_owner(self, owner: Option<PlayerId>) -> Result<Self, MessageError> {
        self.post.check_owner(owner, self.outlook)?;
        self.post.set_owner(self.identity, owner);
        // An owner needs no room.
        Ok(if self.post.identities.entity(self.identity).is_none() {
            self.reviewed()
        } else {
            self
        })
    }
}

/// These are for standalone identities. On a mirrored one, each returns [`MessageError::Mirrored`].
impl IdentityMut<'_> {
    /// Ends the identity.
    pub fn despawn(self) -> Result<(), MessageError> {
        let this = self.with_rules(|_, _| ())?;
        this.post.despawn_family(this.identity);
        Ok(())
    }

    /// Keeps the identity, without an owner, when its owner disconnects. By default it is despawned.
    pub fn outlive_owner(self) -> Result<Self, MessageError> {
        self.with_rules(|rules, _| rules.outlives_owner = true)
    }

    /// Keeps the identity from a player, even from its owner.
    pub fn hide_from(self, player: PlayerId) -> Result<Self, MessageError> {
        self.with_rules(|Rules { screen, .. }, _| {
            screen.hidden_from.retain(|it| *it != player);
            screen.hidden_from.push(player);
        })
        .map(Self::reviewed)
    }

    /// Undoes [`Self::hide_from`].
    pub fn show_to(self, player: PlayerId) -> Result<Self, MessageError> {
        self.with_rules(|rules, _| rules.screen.hidden_from.retain(|it| *it != player))
            .map(Self::reviewed)
    }

    /// Only its owner and the players whose [`Viewpoint`](crate::Viewpoint) has this room observe it.
    pub fn set_room(self, room: Option<u32>) -> Result<Self, MessageError> {
        let mut old = None;
        let this = self.with_rules(|Rules { screen, .. }, _| {
            old = screen.rooms.pop();
            screen.rooms.extend(room);
        })?;
        old.inspect(|&old| _ = this.post.by_room.remove(&(old, this.identity)));
        this.post.by_room.extend(room.map(|room| (room, this.identity)));
        Ok(this.reviewed())
    }

    /// Only the players who see this entity observe the identity, so none do once it has gone.
    pub fn visible_with(self, entity: Option<Entity>) -> Result<Self, MessageError> {
        let mut old = None;
        let this = self.with_rules(|_, anchor| old = std::mem::replace(anchor, entity))?;
        old.inspect(|&old| _ = this.post.by_entity.remove(&(old, this.identity)));
        this.post.by_entity.extend(entity.map(|entity| (entity, this.identity)));
        Ok(this.reviewed())
    }

    fn with_rules(
        self,
        change: impl FnOnce(&mut Rules, &mut Option<Entity>),
    ) -> Result<Self, MessageError> {
        match self.post.families.get_mut(&self.identity) {
            Some(Family { rules: Some(rules), anchor, .. }) => change(rules, anchor),
            _ => return Err(MessageError::Mirrored),
        }
        Ok(self)
    }

    /// Observers that no longer pass the rules go at once, so that they learn nothing more. New ones
    /// wait, since another rule may follow.
    fn reviewed(self) -> Self {
        let observers = self.post.identities.live(self.identity).map(|it| it.observers.clone());
        self.post.review(self.identity, &observers.unwrap_or_default(), self.outlook);
        self.post.stale.insert(self.identity);
        self
    }
}
