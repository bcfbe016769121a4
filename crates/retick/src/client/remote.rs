//! The entities that `tick` can read but does not simulate.

use super::ledger::{Ledger, Place};
use super::receive::Receiver;
use super::verdict::Verdict;
use crate::field::{Rows, rows_of};
use crate::time::{Moment, Tick};
use crate::wire::Store;
use crate::world::builtin::{ALIVE, PARENT};
use crate::world::{AnyColumn, ComponentId, Entity, Remote, Towards, World};
use foldhash::fast::FixedState;
use std::cell::Cell;
use std::hash::{BuildHasher, Hash, Hasher};

/// Whole columns, decoded only for a game that loops over them.
pub(super) struct Decoded {
    world: World,
    /// By component, the receiver's version and the tick that the column is of.
    of: Vec<Cell<Option<(u64, Tick)>>>,
    /// Only while rollbacks are explained, a hash of all that the running tick has read here.
    pub digest: Cell<Option<u64>>,
}

impl Decoded {
    pub fn new(empty: World) -> Self {
        let of = vec![Cell::new(None); empty.columns.len()];
        Self { of, world: empty, digest: Cell::new(None) }
    }
}

pub(super) struct Confirmed<'a> {
    pub receiver: &'a Receiver,
    pub decoded: &'a Decoded,
}

impl Confirmed<'_> {
    /// `None` for a tick that the server has not reached.
    pub fn verdict(&self, tick: Tick) -> Option<Verdict<'_>> {
        let whole = || self.receiver.words.get(&tick).is_some_and(|word| word.is_whole());
        (tick <= self.receiver.newest).then(|| Verdict {
            ledgers: &self.receiver.ledgers,
            tick,
            whole: whole(),
        })
    }

    /// Whether the server has said what became of an interpolated entity at `tick` or later.
    pub fn has_news_of(&self, entity: Entity, tick: Tick) -> bool {
        let newest = self.receiver.ledgers[Store::Interpolated].find(entity, self.receiver.newest);
        newest.is_none_or(|(frame, row)| frame.through >= tick && frame.awaited >> row & 1 == 0)
    }

    /// Whether neither store has the entity at `tick`, or is about to.
    pub fn is_gone(&self, entity: Entity, tick: Tick) -> bool {
        let tenures = self.receiver.ledgers.iter().filter_map(|ledger| ledger.tenure(entity, tick));
        tenures
            .max_by_key(|tenure| tenure.from)
            .is_none_or(|tenure| matches!(tenure.place, Place::Gone(_)))
    }

    fn ledger(&self) -> &Ledger {
        &self.receiver.ledgers[Store::Interpolated]
    }

    fn note_read(&self, what: impl Hash, component: ComponentId, rows: Rows<'_>) {
        if let Some(digest) = self.decoded.digest.get() {
            let shape = self.decoded.world.schema.components[component].fields.shape(rows.fields);
            let mut hasher = FixedState::with_seed(digest).build_hasher();
            (what, component).hash(&mut hasher);
            rows.hash_first(shape, &mut hasher);
            self.decoded.digest.set(Some(hasher.finish()));
        }
    }

    /// The client may get its own entities twice. The prediction alone says what they are like, and
    /// whether they still exist.
    fn is_own(&self, entity: Entity, tick: Tick) -> bool {
        let place = self.receiver.ledgers[Store::Predicted].place(entity, tick);
        matches!(place, Some(Place::Row { .. }))
    }
}

impl Remote for Confirmed<'_> {
    fn contains(&self, entity: Entity, tick: Tick) -> bool {
        let place = self.ledger().place(entity, tick);
        let exists = matches!(place, Some(Place::Row { .. })) && !self.is_own(entity, tick);
        exists.then(|| self.note_read(entity, ALIVE, Rows::EMPTY)).is_some()
    }

    fn row(&self, entity: Entity, component: ComponentId, tick: Tick) -> Option<Rows<'_>> {
        let (frame, row) = self.ledger().find(entity, tick)?;
        let readable = frame.tick <= tick && !self.is_own(entity, tick);
        let rows = frame.rows(component).filter(|_| readable)?.starting_at(row);
        self.note_read(entity, component, rows);
        Some(rows)
    }

    fn links(&self, parent: Entity, tick: Tick) -> Vec<(u32, Entity)> {
        self.column(PARENT, tick);
        self.decoded.world.links(parent)
    }

    fn sample(
        &self,
        entity: Entity,
        component: ComponentId,
        time: Moment,
    ) -> Option<(Rows<'_>, Towards<'_>)> {
        let (rows, towards) = self.ledger().sample(entity, time)?.component(component)?;
        self.note_read(entity, component, rows);
        towards.inspect(|&(rows, fraction)| self.note_read(fraction.to_bits(), component, rows));
        Some((rows, towards))
    }

    fn column(&self, component: ComponentId, tick: Tick) -> &dyn AnyColumn {
        let (column, ledger) = (&*self.decoded.world.columns[component], self.ledger());
        // Most predicted ticks lie beyond the newest snapshot, and share its column.
        let of = Some((self.receiver.version, tick.min(self.receiver.newest)));
        if self.decoded.of[component].replace(of) != of || self.decoded.digest.get().is_some() {
            let mut entities = Vec::new();
            for block in &ledger.blocks {
                let frames = block.frames.iter().map(|frame| &*frame.members);
                let mut last = None;
                for members in frames.filter(|members| members.layout.part(component).is_some()) {
                    if last.replace(std::ptr::from_ref(members)) != Some(members) {
                        entities.extend(rows_of(members.live).map(|row| members.ids[row]));
                    }
                }
            }
            entities.sort_unstable();
            entities.dedup();
            let rows = entities.iter().filter_map(|&e| Some((e, self.row(e, component, tick)?)));
            column.refill(&rows.collect::<Vec<_>>());
            if component == PARENT {
                self.decoded.world.forget_children();
            }
        }
        column
    }
}
