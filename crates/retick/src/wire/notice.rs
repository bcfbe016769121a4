//! Notices: departures and effects, which reach a client once each and in order.
//!
//! They ride in the first packet of a snapshot, so those of one tick arrive together. Each is sent
//! in a few snapshots in a row. A client takes none after a gap, and the server goes back to the
//! first that is missing.

use super::bits::{BitReader, BitWriter};
use super::segment::earlier;
use super::{Dropped, Store};
use crate::limits::{MAX_BACKLOG, MAX_EFFECT_BYTES};
use crate::time::Tick;
use crate::world::{Departure, Entity, Schema};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Notice {
    pub tick: Tick,
    /// The entity, or the effect's id.
    pub id: Entity,
    pub what: What,
}

#[derive(Clone)]
pub(crate) enum What {
    /// The entity has left a store. Without a departure, the other store has it.
    Left(Store, Option<Departure>),
    Effect {
        kind: usize,
        bytes: Arc<[u8]>,
    },
}

const DEPARTURES: [Option<Departure>; 3] =
    [Some(Departure::Despawned), Some(Departure::Hidden), None];

/// The newest of a client's notices.
pub(crate) struct Window<L> {
    /// How many there have been in all. `None` if the client has acknowledged every one.
    pub total: Option<u64>,
    pub newest: L,
}

pub(super) fn write(out: &mut BitWriter<'_>, tick: Tick, window: &Window<&[Notice]>) {
    let Some(total) = out.presence(window.total) else { return };
    out.number(total);
    out.number(window.newest.len() as u64);
    let (mut previous, mut age) = (Entity::NONE, 0);
    for notice in window.newest {
        out.signed(tick.since(notice.tick) as i64 - age);
        age = tick.since(notice.tick) as i64;
        out.entity(notice.id, &mut previous);
        out.flag(matches!(notice.what, What::Left(..)));
        match &notice.what {
            What::Left(store, departure) => {
                out.flag(*store == Store::Predicted);
                out.number(DEPARTURES.iter().take_while(|it| *it != departure).count() as u64);
            }
            What::Effect { kind, bytes } => {
                out.number(*kind as u64);
                out.bytes(bytes);
            }
        }
    }
}

pub(super) fn read(
    from: &mut BitReader<'_>,
    tick: Tick,
    schema: &Schema,
) -> Result<Window<Vec<Notice>>, Dropped> {
    let mut newest = Vec::new();
    let Some(total) = from.flag().then(|| from.number()).transpose()? else {
        return Ok(Window { total: None, newest });
    };
    let (mut previous, mut age) = (Entity::NONE, 0u64);
    for _ in 0..from.count(MAX_BACKLOG.min(total as usize), "too many notices")? {
        age = age.wrapping_add_signed(from.signed()?);
        let (tick, id) = (earlier(tick, age)?, from.entity(&mut previous)?);
        let what = if from.flag() {
            let store = if from.flag() { Store::Predicted } else { Store::Interpolated };
            What::Left(store, DEPARTURES[from.count(DEPARTURES.len() - 1, "an unknown departure")?])
        } else {
            let kind = Some(from.number()?).filter(|&kind| kind < schema.effects.len() as u64);
            let kind = kind.ok_or(Dropped::Malformed("an effect that does not exist"))? as usize;
            What::Effect { kind, bytes: from.bytes(MAX_EFFECT_BYTES)?.into() }
        };
        newest.push(Notice { tick, id, what });
    }
    Ok(Window { total: Some(total), newest })
}
