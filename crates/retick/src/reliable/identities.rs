//! The identities that one peer knows, and their values.

use crate::field::{Blob, Synced};
use crate::world::{Entity, Erased, Identity, Map, PlayerId, Schema};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// Something that has happened to an identity.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum IdentityEvent {
    /// It exists. A client has its owner and values already. On the server, a standalone one has its
    /// observers, and a mirrored one gets them as they acknowledge its entity.
    Spawned,
    /// It has gone, or this client no longer observes it.
    Despawned,
    /// It has another owner.
    OwnerChanged {
        /// The owner until now.
        old: Option<PlayerId>,
        /// The owner from now on.
        new: Option<PlayerId>,
    },
    /// On a client, a synced value has been set, changed or removed.
    Changed(SyncedChange),
    /// On the server, this player now has it, and gets its RPCs.
    ObserverAdded(PlayerId),
    /// On the server, this player no longer has it.
    ObserverRemoved(PlayerId),
}

/// A [`Synced`] value before and after a change.
#[derive(Clone)]
pub struct SyncedChange {
    pub(crate) name: &'static str,
    pub(crate) values: Arc<[Option<Erased>; 2]>,
}

impl SyncedChange {
    /// The old value and the new, if it is a `T`. Each is `None` where the identity had none.
    pub fn get<T: Synced>(&self) -> Option<(Option<&T>, Option<&T>)> {
        let [old, new] = self.values.each_ref().map(|it| it.as_ref()?.downcast_ref());
        old.or(new).map(|_| (old, new))
    }
}

/// A change equals only its clones.
impl PartialEq for SyncedChange {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.values, &other.values)
    }
}

impl fmt::Debug for SyncedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A synced value.
pub(crate) struct Held {
    pub kind: usize,
    pub value: Erased,
    /// What the others have of it, and what the owner has. A client keeps its own first.
    pub bytes: [Blob; 2],
}

#[derive(Default)]
pub(crate) struct Record {
    pub owner: Option<PlayerId>,
    pub entity: Option<Entity>,
    pub values: Vec<Held>,
    /// On the server, ascending.
    pub observers: Vec<PlayerId>,
    /// On the server, the owner of its entity when that was last looked at.
    pub copied_owner: Option<PlayerId>,
    /// Whether it has been spawned in full, and not despawned.
    is_live: bool,
}

impl Record {
    pub fn new(owner: Option<PlayerId>, entity: Option<Entity>) -> Self {
        Self { owner, entity, copied_owner: owner, ..Self::default() }
    }

    pub fn is_observed_by(&self, player: PlayerId) -> bool {
        self.observers.binary_search(&player).is_ok()
    }

    /// Returns the value that was there.
    pub fn replace(&mut self, kind: usize, new: Option<Held>) -> Option<Held> {
        let old = self.values.extract_if(.., |it| it.kind == kind).next();
        self.values.extend(new);
        old
    }

    pub fn held(&self, kind: usize) -> Option<&Held> {
        self.values.iter().find(|it| it.kind == kind)
    }
}

/// The identities of a server, or those that a client observes.
///
/// After an identity has been despawned, [`owner`](Self::owner), [`entity`](Self::entity) and
/// [`get`](Self::get) still answer for it until the next update, so that the events which name it
/// can be handled.
///
/// ```
/// # use retick::*;
/// # #[derive(Synced, Clone, Default)] struct Name(String);
/// # fn list(client: &Client<impl Game>) {
/// for (identity, Name(name)) in client.identities().iter() {
///     println!("{name} belongs to {:?}", client.identities().owner(identity));
/// }
/// # }
/// ```
pub struct Identities {
    pub(crate) schema: Arc<Schema>,
    records: BTreeMap<Identity, Record>,
    /// Each list ascends.
    carried: Map<Entity, SmallVec<[Identity; 2]>>,
    /// The despawned ones that an update has reported, and those that none has.
    departed: [Vec<Identity>; 2],
}

impl Identities {
    pub(crate) fn new(schema: &Arc<Schema>) -> Self {
        let (records, carried, departed) = Default::default();
        Self { schema: schema.clone(), records, carried, departed }
    }

    /// Whether the identity exists.
    pub fn contains(&self, identity: Identity) -> bool {
        self.live(identity).is_some()
    }

    /// All identities, in ascending order.
    pub fn all(&self) -> impl Iterator<Item = Identity> {
        self.records.iter().filter(|(_, it)| it.is_live).map(|(&identity, _)| identity)
    }

    /// The identities that an entity of a prefab carries, in the order of its template.
    pub fn of(&self, entity: Entity) -> &[Identity] {
        self.carried.get(&entity).map_or(&[], |identities| identities)
    }

    /// The entity that carries the identity. `None` for a standalone one.
    pub fn entity(&self, identity: Identity) -> Option<Entity> {
        self.records.get(&identity)?.entity
    }

    /// The identity's owner.
    pub fn owner(&self, identity: Identity) -> Option<PlayerId> {
        self.records.get(&identity)?.owner
    }

    /// The identity's value of this type.
    ///
    /// # Panics
    ///
    /// If [`Game::schema`](crate::Game::schema) does not list `T`.
    #[track_caller]
    pub fn get<T: Synced>(&self, identity: Identity) -> Option<&T> {
        let kind = self.schema.synced_kind::<T>();
        self.records.get(&identity)?.held(kind)?.value.downcast_ref()
    }

    /// All values of a type, in ascending order. It looks at every identity.
    ///
    /// # Panics
    ///
    /// If [`Game::schema`](crate::Game::schema) does not list `T`.
    #[track_caller]
    pub fn iter<T: Synced>(&self) -> impl Iterator<Item = (Identity, &T)> {
        let (kind, live) = (self.schema.synced_kind::<T>(), self.records.iter());
        let live = live.filter(|(_, it)| it.is_live);
        live.filter_map(move |(&id, it)| Some((id, it.held(kind)?.value.downcast_ref()?)))
    }

    pub(crate) fn live(&self, identity: Identity) -> Option<&Record> {
        self.records.get(&identity).filter(|it| it.is_live)
    }

    pub(crate) fn live_mut(&mut self, identity: Identity) -> Option<&mut Record> {
        self.records.get_mut(&identity).filter(|it| it.is_live)
    }

    pub(crate) fn spawn(&mut self, identity: Identity, record: Record) {
        if let Some(entity) = record.entity {
            let carried = self.carried.entry(entity).or_default();
            carried.insert(carried.partition_point(|&other| other < identity), identity);
        }
        self.records.insert(identity, Record { is_live: true, ..record });
    }

    /// Returns whether it existed.
    pub(crate) fn despawn(&mut self, identity: Identity) -> bool {
        let Some(record) = self.live_mut(identity) else { return false };
        record.is_live = false;
        if let Some(entity) = record.entity {
            let mut carried = self.carried.remove(&entity).unwrap_or_default();
            carried.retain(|other| *other != identity);
            self.carried.extend((!carried.is_empty()).then_some((entity, carried)));
        }
        self.departed[1].push(identity);
        true
    }

    /// Call it as an update hands out its events.
    pub(crate) fn end_update(&mut self) {
        let [reported, new] = std::mem::take(&mut self.departed);
        // One can have come back since, and have gone again.
        let again: std::collections::BTreeSet<_> =
            new.iter().filter(|_| !reported.is_empty()).collect();
        for identity in reported {
            if !self.contains(identity) && !again.contains(&identity) {
                self.records.remove(&identity);
            }
        }
        self.departed[0] = new;
    }
}
