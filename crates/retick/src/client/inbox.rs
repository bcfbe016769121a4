//! Hands the server's letters to the host, in order, each once the view is ready for it.

use super::Event;
use super::post::Post;
use crate::field::FieldMask;
use crate::reliable::{Call, Held, IdentityEvent, Record, SyncedChange};
use crate::time::Tick;
use crate::wire::Dropped;
use crate::wire::letter::{Letter, Rejection, Target, apply_patch};
use crate::world::{Entity, Identity, PlayerId, Schema};
use std::sync::Arc;

/// How the view stands to an entity that a letter names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    /// It has yet to appear.
    Coming,
    /// It is shown, with a state from before the letter.
    Behind,
    /// It is shown, or has been.
    Ready,
    /// It has gone without ever being shown.
    Unknown,
}

const UNKNOWN: Dropped = Dropped::Malformed("a letter about something unknown");

impl Post {
    pub(super) fn read(
        &mut self,
        player: PlayerId,
        standing: impl Fn(Entity, Tick) -> Standing,
        events: &mut Vec<Event>,
    ) -> Result<(), Dropped> {
        let mut incoming = std::mem::take(&mut self.incoming);
        let outcome = incoming.read(|letter, _| {
            let standing = match letter {
                Letter::Call { target: Target::Entity(entity), tick, .. }
                | Letter::Spawn { entity: Some((entity, tick)), .. } => standing(entity, tick),
                _ => Standing::Ready,
            };
            match (standing, &letter) {
                (Standing::Coming, _) | (Standing::Behind, Letter::Call { .. }) => {
                    return Ok(false);
                }
                (Standing::Unknown, &Letter::Call { number: 0, .. }) => {}
                (Standing::Unknown, &Letter::Call { number, .. }) => {
                    Letter::Reply { number, outcome: Err(Rejection::Gone) }
                        .write(self.outgoing.letters());
                }
                _ => self.take(player, letter, events)?,
            }
            Ok(true)
        });
        self.incoming = incoming;
        outcome
    }

    fn take(
        &mut self,
        player: PlayerId,
        letter: Letter<'_>,
        events: &mut Vec<Event>,
    ) -> Result<(), Dropped> {
        match letter {
            Letter::Call { kind, target, number, bytes, .. } => {
                let codec = &self.identities.schema.rpcs.get(kind).ok_or(UNKNOWN)?.call;
                target
                    .identity()
                    .map_or(Some(()), |it| self.identities.live(it).map(drop))
                    .ok_or(UNKNOWN)?;
                let (name, value) = (codec.fields.name, codec.decode(bytes, FieldMask::MAX));
                events.push(Event::Call(Call { player, number, target, name, value }));
            }
            Letter::Reply { number, outcome } => {
                let reply = self
                    .pending
                    .answer(number, outcome, |it, bytes| it.decode(bytes, FieldMask::MAX));
                events.extend(reply.map(Event::Reply));
            }
            Letter::Spawn { identity, owner, entity } => {
                self.arriving.push((identity, Record::new(owner, entity.map(|it| it.0))));
            }
            Letter::Spawned => {
                for (identity, record) in self.arriving.drain(..) {
                    self.identities.live(identity).map_or(Ok(()), |_| Err(UNKNOWN))?;
                    self.identities.spawn(identity, record);
                    events.push(Event::Identity(identity, IdentityEvent::Spawned));
                }
            }
            Letter::Value { identity, kind, patch } => {
                let schema = self.identities.schema.clone();
                match self.arriving.last_mut() {
                    Some((_, record)) => _ = set_value(record, player, (&schema, kind), patch)?,
                    None => {
                        let record = self.identities.live_mut(identity).ok_or(UNKNOWN)?;
                        let change = set_value(record, player, (&schema, kind), patch)?;
                        events.push(Event::Identity(identity, IdentityEvent::Changed(change)));
                    }
                }
            }
            Letter::Owner { identity, owner: new } => {
                let old = std::mem::replace(
                    &mut self.identities.live_mut(identity).ok_or(UNKNOWN)?.owner,
                    new,
                );
                events.push(Event::Identity(identity, IdentityEvent::OwnerChanged { old, new }));
            }
            Letter::Despawn(identity) => self.despawn(identity, events),
        }
        Ok(())
    }

    fn despawn(&mut self, identity: Identity, events: &mut Vec<Event>) {
        events.extend(self.pending.forsake(identity).map(Event::Reply));
        if self.identities.despawn(identity) {
            events.push(Event::Identity(identity, IdentityEvent::Despawned));
        }
    }

    /// Ends every request and identity.
    pub(super) fn close(&mut self, events: &mut Vec<Event>) {
        events.extend(self.pending.disconnect().map(Event::Reply));
        let identities: Vec<_> = self.identities.all().collect();
        identities.into_iter().for_each(|identity| self.despawn(identity, events));
    }
}

fn set_value(
    record: &mut Record,
    player: PlayerId,
    (schema, kind): (&Schema, usize),
    patch: &[u8],
) -> Result<SyncedChange, Dropped> {
    let codec = schema.synced.get(kind).ok_or(UNKNOWN)?;
    let fields = if record.owner == Some(player) { FieldMask::MAX } else { codec.public_fields() };
    let bytes = apply_patch(patch, record.held(kind).and_then(|held| held.bytes[0].clone()))?;
    let new = bytes.as_ref().map(|bytes| codec.decode(bytes, fields));
    let old =
        record.replace(kind, new.clone().map(|value| Held { kind, value, bytes: [bytes, None] }));
    Ok(SyncedChange { name: codec.fields.name, values: Arc::new([old.map(|it| it.value), new]) })
}
