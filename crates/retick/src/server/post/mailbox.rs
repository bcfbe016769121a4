//! One client's letters in both directions, and what it keeps waiting.

use super::Outlook;
use crate::limits::{MAX_MAIL_BYTES, READ_TIMEOUT};
use crate::reliable::{Allowance, MessageError, Pending};
use crate::server::ServerEvent;
use crate::server::blocks::BlockId;
use crate::time::Tick;
use crate::wire::letter::{Incoming, Outgoing};
use crate::wire::message::{self, ToClient};
use crate::wire::{DisconnectReason, Dropped, Outbox};
use crate::world::{Entity, Identity, PlayerId, Schema};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// A queued call to an entity. Only the next snapshot that the client listens to can say whether
/// it gets the entity, and nothing is sent until then.
pub(super) struct Doubt {
    pub letter: Range<usize>,
    pub number: u64,
    pub entity: Entity,
    pub was_sent: bool,
}

pub(in crate::server) struct Mailbox {
    pub outgoing: Outgoing,
    pub incoming: Incoming,
    /// The calls that were not passed on to the game.
    pub refused: u64,
    /// Why the connection must end, once its letters have shown that.
    pub fault: Option<DisconnectReason>,
    pub(super) pending: Pending,
    pub(super) allowance: Allowance,
    pub(super) doubts: Vec<Doubt>,
    /// By block and tick, the families that the client observes once it has acknowledged that.
    pub(super) waits: BTreeMap<(BlockId, Tick), BTreeSet<Identity>>,
    /// Whether any were left out of that, because the client was not listening.
    pub(super) has_missed: bool,
    /// The replies that it may still send, to requests that have ended too.
    pub(super) owed: u64,
    blocked_since: Option<Duration>,
}

impl Mailbox {
    pub(super) fn new(schema: &Arc<Schema>) -> Self {
        Self {
            outgoing: Outgoing::default(),
            incoming: Incoming::default(),
            refused: 0,
            fault: None,
            pending: Pending::new(schema),
            allowance: Allowance::default(),
            doubts: Vec::new(),
            waits: BTreeMap::new(),
            has_missed: false,
            owed: 0,
            blocked_since: None,
        }
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.outgoing.backlog() >= MAX_MAIL_BYTES / 2
    }

    pub fn note_read(&mut self, bytes: usize) -> Result<(), Dropped> {
        self.blocked_since = None;
        self.outgoing.note_read(bytes)
    }

    /// Takes back the calls to entities that the client does not get. One that it has had, and that
    /// has been despawned or hidden since, still counts.
    pub(super) fn resolve_doubts(
        &mut self,
        player: PlayerId,
        outlook: Outlook<'_>,
        events: &mut Vec<ServerEvent>,
    ) {
        self.doubts.retain(|it| !(it.was_sent || outlook.shows(it.entity, player)));
        let Some(first) = self.doubts.first().map(|it| it.letter.start) else { return };
        let (letters, mut kept) = (self.outgoing.letters(), first);
        let tail = letters.split_off(first);
        for Doubt { letter, number, .. } in self.doubts.drain(..) {
            letters.extend_from_slice(&tail[kept - first..letter.start - first]);
            kept = letter.end;
            let failed = self.pending.fail(number, MessageError::Gone);
            events.extend(failed.map(|reply| ServerEvent::Reply(player, reply)));
        }
        letters.extend_from_slice(&tail[kept - first..]);
    }

    /// Adds to `woken` the families whose block has been acknowledged, or is no more.
    pub(super) fn wake(
        &mut self,
        player: PlayerId,
        outlook: Outlook<'_>,
        woken: &mut Vec<(Identity, PlayerId)>,
    ) {
        let is_over = |&(block, since): &(BlockId, Tick), _: &mut _| {
            outlook.has_acknowledged(player, (block, since))
                || !outlook.publisher.blocks.was_open_at(block, since)
        };
        for (_, families) in self.waits.extract_if(.., is_over) {
            woken.extend(families.into_iter().map(|family| (family, player)));
        }
    }

    /// Queues up to `allowance` bytes of letters for the transport, and returns how many went.
    pub fn flush(
        &mut self,
        player: PlayerId,
        allowance: usize,
        outbox: &mut Outbox<PlayerId>,
    ) -> u64 {
        let allowance = if self.doubts.is_empty() { allowance } else { 0 };
        let mut sent = 0;
        let mut send = |message: &ToClient<'_>| sent += message::send(outbox, player, message);
        self.incoming.take_report().inspect(|&bytes| send(&ToClient::Read(bytes)));
        self.outgoing.take(allowance, |bytes| send(&ToClient::Mail(bytes)));
        sent
    }

    /// Why the client must go, if it must.
    pub fn offence(&mut self, now: Duration) -> Option<DisconnectReason> {
        self.blocked_since = self.outgoing.is_blocked().then(|| self.blocked_since.unwrap_or(now));
        let is_deaf = self.blocked_since.is_some_and(|since| now > since + READ_TIMEOUT);
        let overflows = is_deaf || self.outgoing.backlog() > MAX_MAIL_BYTES;
        self.fault.take().or(overflows.then_some(DisconnectReason::Backlog))
    }
}
