//! Checks a client's letters, and hands them to the host.

use super::mirror::owner_of;
use super::{Mailbox, Outlook};
use crate::limits::{INPUT_WINDOW, MAX_CALL_BYTES, MAX_PRESS_DELAY};
use crate::reliable::{Call, Identities};
use crate::server::ServerEvent;
use crate::time::Tick;
use crate::wire::letter::{Letter, Rejection, Target};
use crate::wire::{DisconnectReason, Dropped, require};
use crate::world::{Codec, Entity, PlayerId};

impl Mailbox {
    /// Takes the letters whose time has come, as fast as a client may send them. The others wait.
    /// If this `is_last`, none waits for its tick.
    pub(super) fn read(
        &mut self,
        player: PlayerId,
        (identities, outlook): (&Identities, Outlook<'_>),
        is_last: bool,
        events: &mut Vec<ServerEvent>,
    ) {
        let outcome = self.incoming.read(|letter, len| match letter {
            Letter::Call { kind, target, tick, number, bytes } => {
                let kind =
                    identities.schema.rpcs.get(kind).ok_or(Dropped::Malformed("an unknown RPC"))?;
                require(bytes.len() <= MAX_CALL_BYTES, "an RPC is too long")?;
                let is_early =
                    matches!(target, Target::Entity(it) if is_early(it, tick, player, outlook));
                if is_early && !is_last || !self.allowance.spend(bytes.len()) {
                    return Ok(false);
                }
                let rejection = match owner(target, player, identities, outlook) {
                    None => Rejection::Gone,
                    Some(owner) if owner != Some(player) && !kind.rules.from_anyone => {
                        Rejection::NotOwner
                    }
                    Some(_) => {
                        let (name, value) = (kind.call.fields.name, kind.call.decode_finite(bytes));
                        events.push(ServerEvent::Call(
                            player,
                            Call { player, number, target, name, value },
                        ));
                        return Ok(true);
                    }
                };
                self.refused += 1;
                if kind.rules.has_reply {
                    Letter::Reply { number, outcome: Err(rejection) }
                        .write(self.outgoing.letters());
                }
                Ok(true)
            }
            // Only a reply that was asked for is free.
            Letter::Reply { .. } if self.owed == 0 && !self.allowance.spend(len) => Ok(false),
            Letter::Reply { number, outcome } => {
                self.owed = self.owed.saturating_sub(1);
                require(outcome.map_or(0, |it| it.len()) <= MAX_CALL_BYTES, "a reply is too long")?;
                let reply = self.pending.answer(number, outcome, Codec::decode_finite);
                events.extend(reply.map(|reply| ServerEvent::Reply(player, reply)));
                Ok(true)
            }
            _ => Err(Dropped::Malformed("a letter that only a server sends")),
        });
        if let Err(malformed) = outcome {
            self.fault = Some(DisconnectReason::Protocol(malformed.to_string()));
        }
    }
}

/// The target's owner as the world is now, or `None` if the client does not have the target.
fn owner(
    target: Target,
    player: PlayerId,
    identities: &Identities,
    outlook: Outlook<'_>,
) -> Option<Option<PlayerId>> {
    match target {
        Target::None => Some(Some(player)),
        Target::Entity(entity) => {
            owner_of(entity, outlook.world).filter(|_| outlook.shows(entity, player))
        }
        Target::Identity(identity) => {
            let record = identities.live(identity).filter(|it| it.is_observed_by(player))?;
            let current = record
                .entity
                .map_or(Some(record.copied_owner), |it| owner_of(it, outlook.world))?;
            Some(if current == record.copied_owner { record.owner } else { current })
        }
    }
}

/// Whether a call that a client made at its predicted `tick` has to wait. The press that spawned the
/// entity there can run late here.
fn is_early(entity: Entity, tick: Tick, player: PlayerId, outlook: Outlook<'_>) -> bool {
    let (now, rate) = (outlook.publisher.tick, outlook.publisher.rate);
    let may_come = || now.since(tick) <= rate.whole_ticks(MAX_PRESS_DELAY) && !entity.is_counted();
    tick.since(now) <= rate.whole_ticks(INPUT_WINDOW)
        && (now < tick || may_come() && !outlook.shows(entity, player))
}
