//! Encodes a round's effects, each for the clients that see its cause.

use super::faults::Faults;
use super::interest::{Interest, Sight};
use crate::field::FieldMask;
use crate::limits::MAX_EFFECT_BYTES;
use crate::wire::notice::{Notice, What};
use crate::world::{Emitted, Entity, PlayerId, Veil, World};

/// Calls `post` with the index in `players` of each client that gets the effect.
pub(super) fn address(
    effect: &Emitted,
    (world, interest, players): (&World, &Interest, &[PlayerId]),
    faults: &mut Faults,
    mut post: impl FnMut(usize, Notice),
) {
    let kind = &world.schema.effects[effect.kind];
    let mut encode = |veil: Option<Veil<'_>>| {
        let mut bytes = Vec::new();
        let mut faulty = kind.encode(&*effect.value, FieldMask::MAX, veil, &mut bytes);
        if bytes.len() > MAX_EFFECT_BYTES {
            faulty |= kind.fields.mask(|field| field.shape.blobs > 0 || field.shape.lanes > 4);
        }
        faults.note(Entity::NONE, &kind.fields, faulty);
        let what = (bytes.len() <= MAX_EFFECT_BYTES)
            .then(|| What::Effect { kind: effect.kind, bytes: bytes.into() })?;
        Some(Notice { tick: effect.tick, id: effect.id.0, what })
    };

    let causes: Vec<Sight> = effect.causes.iter().map(|screen| interest.sight(screen)).collect();
    let targets: Vec<_> =
        effect.targets.iter().map(|(target, screen)| (*target, interest.sight(screen))).collect();
    let plain = encode(None);
    for (at, &player) in players.iter().enumerate() {
        let hidden = |entity| {
            targets.iter().any(|(target, sight)| *target == entity && !sight.includes(player))
        };
        if causes.is_empty() || causes.iter().any(|sight| sight.includes(player)) {
            let notice = if targets.iter().any(|(target, _)| hidden(*target)) {
                encode(Some(&hidden))
            } else {
                plain.clone()
            };
            notice.into_iter().for_each(|notice| post(at, notice));
        }
    }
}
