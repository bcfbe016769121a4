//! The entities that `tick` can read but does not simulate.

use super::ledger::{Ledger, Place};
use super::receive::Receiver;
use super::verdict::Verdict;
use crate::field::{Rows, rows_of};
use crate::time::{Moment, Tick};
use crate::wire::Store;
use crate::world::builtin::PARENT;
use crate::world::{AnyColumn, ComponentId, Entity, Remote, Towards, World};
use std::cell::Cell;

/// Whole columns, decoded only for a game that loops over them.
pub(super) struct Decoded {
    world: World,
    /// By component, the receiver's version and the tick that the column is of.
    of: Vec<Cell<Option<(u64, Tick)>>>,
    /// Set when a tick asks about any entity that is not predicted.
    pub was_read: Cell<bool>,
}

impl Decoded {
    pub fn new(empty: World) -> Self {
        Self {
            of: vec![Cell::new(None); empty.columns.len()],
            world: empty,
            was_read: Cell::new(false),
        }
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

    fn read(&self) -> &Ledger {
        self.decoded.was_read.set(true);
        &self.receiver.ledgers[Store::Interpolated]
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
        let place = self.read().place(entity, tick);
        matches!(place, Some(Place::Row { .. })) && !self.is_own(entity, tick)
    }

    fn row(&self, entity: Entity, component: ComponentId, tick: Tick) -> Option<Rows<'_>> {
        let (frame, row) = self.read().find(entity, tick)?;
        let readable = frame.tick <= tick && !self.is_own(entity, tick);
        Some(frame.rows(component).filter(|_| readable)?.starting_at(row))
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
        self.read().sample(entity, time)?.component(component)
    }

    fn column(&self, component: ComponentId, tick: Tick) -> &dyn AnyColumn {
        let (column, ledger) = (&*self.decoded.world.columns[component], self.read());
        // Most predicted ticks lie beyond the newest snapshot, and share its column.
        let of = Some((self.receiver.version, tick.min(self.receiver.newest)));
        if self.decoded.of[component].replace(of) != of {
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
