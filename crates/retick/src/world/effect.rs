//! Effects and changes, with their types erased for the presentation's list of events.

use super::{Entity, Erased, Schema, Screen};
use crate::field::{Effect, State};
use crate::time::Tick;
use std::fmt;
use std::sync::Arc;

/// Tells one effect from all others. It is the same on every peer, unless a client has spent it on a
/// wrong guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EffectId(pub(crate) Entity);

/// An [`Effect`] that `tick` has emitted.
#[derive(Clone)]
pub struct Emitted {
    pub(crate) id: EffectId,
    pub(crate) tick: Tick,
    pub(crate) predicted: bool,
    /// The entity that has caused it, if `tick` has run here.
    pub(crate) emitter: Option<Entity>,
    /// Its place among the schema's effects.
    pub(crate) kind: usize,
    pub(crate) name: &'static str,
    pub(crate) value: Erased,
    /// On the server: what screens its causes, and the entities that it names.
    pub(crate) causes: Vec<Screen>,
    pub(crate) targets: Vec<(Entity, Screen)>,
}

impl Emitted {
    /// One that the server has emitted, as a client or a playback has it.
    pub(crate) fn confirmed(
        schema: &Schema,
        (kind, id, tick): (usize, EffectId, Tick),
        value: Erased,
    ) -> Self {
        let (name, causes, targets) = (schema.effects[kind].fields.name, Vec::new(), Vec::new());
        Self { id, tick, predicted: false, emitter: None, kind, name, value, causes, targets }
    }

    /// The effect, if it is an `E`.
    pub fn get<E: Effect>(&self) -> Option<&E> {
        self.value.downcast_ref()
    }

    /// What [`Event::Confirmed`](crate::Event::Confirmed) and
    /// [`Event::Cancelled`](crate::Event::Cancelled) call it.
    pub fn id(&self) -> EffectId {
        self.id
    }

    /// The tick that emitted it.
    pub fn tick(&self) -> Tick {
        self.tick
    }

    /// Whether it is this client's guess, which will be either confirmed or cancelled.
    pub fn is_predicted(&self) -> bool {
        self.predicted
    }
}

/// By id.
impl PartialEq for Emitted {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for Emitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, tick, predicted, .. } = self;
        f.debug_struct(self.name)
            .field("id", id)
            .field("tick", tick)
            .field("predicted", predicted)
            .finish()
    }
}

/// A component in which a field with `#[net(notify)]` differs from the last frame.
#[derive(Clone)]
pub struct Changed {
    pub(super) entity: Entity,
    pub(super) name: &'static str,
    /// The old value and the new, as a pair.
    pub(super) values: Erased,
}

impl Changed {
    /// Whose component it is.
    pub fn entity(&self) -> Entity {
        self.entity
    }

    /// The old value and the new, if the component is a `T`.
    pub fn get<T: State>(&self) -> Option<(&T, &T)> {
        self.values.downcast_ref().map(|(old, new): &(T, T)| (old, new))
    }
}

/// A change equals only its clones.
impl PartialEq for Changed {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.values, &other.values)
    }
}

impl fmt::Debug for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.name, self.entity)
    }
}
