//! Checks a client's view against the server's world.

use super::publish::Publisher;
use crate::world::builtin::ALIVE;
use crate::world::{Entity, PlayerId, Truth, View};

/// One way in which a client's view, or a replay of a tick, differs from the server's world.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{entity}: {what}")]
pub struct Difference {
    /// The entity that differs.
    pub entity: Entity,
    what: String,
}

impl Difference {
    pub(super) fn new(entity: Entity, what: String) -> Self {
        Self { entity, what }
    }
}

pub(super) fn find(publisher: &Publisher, player: PlayerId, view: &View) -> Option<Difference> {
    let world = &publisher.world;
    let mut entities: Vec<_> = world.columns[ALIVE].ids().iter().chain(view.entities()).collect();
    entities.sort_unstable();
    entities.dedup();
    entities.into_iter().filter(|entity| !entity.is_seat() && !entity.is_client_only()).find_map(
        |entity| {
            let differs = |what: String| Some(Difference { entity, what });
            let row = publisher.row_for(publisher.placements(entity), player);
            let kind = match (row, view.contains(entity)) {
                (None, false) => return None,
                (None, true) => return differs("the client still shows it".into()),
                (Some(_), false) => return differs("the client lacks it".into()),
                (Some(row), true) => &publisher.blocks[row.block()].kind,
            };
            let hidden = &|target| publisher.veils.hides(entity, target, player);
            world.schema.replicated().find_map(|(id, all)| {
                let (name, shown) = (all.name, &view.columns[id]);
                let Some(&(_, fields)) = kind.parts.iter().find(|part| part.0 == id) else {
                    return shown
                        .slot(entity)
                        .and_then(|_| differs(format!("the client still shows `{name}`")));
                };
                let (column, precision) = (&*world.columns[id], kind.precision);
                match shown.difference(entity, Truth { column, fields, precision, hidden }) {
                    None => differs(format!("the client lacks `{name}`")),
                    Some(0) => None,
                    Some(wrong) => differs(format!("`{name}.{}` differs", all.first_name(wrong))),
                }
            })
        },
    )
}
