//! One round of snapshots, on one thread or several.
//!
//! A round only reads the blocks, and a segment depends on nothing but its block and its footing.
//! So however the clients are shared out among desks, each gets the same bytes.

use super::blocks::Blocks;
use super::encoder::{Encoder, SegmentId};
use super::peer::Peer;
use super::post::Mailbox;
use super::publish::{Bulletin, Publisher};
use super::ration::Candidate;
use crate::config::ServerConfig;
use crate::field::Input;
use crate::time::Tick;
use crate::wire::Outbox;
use crate::wire::snapshot::Position;
use crate::world::{Entity, PlayerId, Schema};
use std::time::Duration;

/// What the snapshots of one tick have in common.
pub(super) struct Round<'a> {
    pub blocks: &'a Blocks,
    pub schema: &'a Schema,
    pub bulletin: Bulletin<'a>,
    pub config: &'a ServerConfig,
    pub now: Duration,
    pub tick: Tick,
    /// How many ticks have run since the last round.
    pub ticks: u64,
    /// Packets from before this tick are given up on.
    pub horizon: Tick,
}

/// Where one thread writes snapshots, one after another.
#[derive(Default)]
pub(super) struct Desk {
    pub encoder: Encoder,
    pub outbox: Outbox<PlayerId>,
    pub packet: Vec<u8>,
    pub behind: Vec<Position>,
    pub candidates: Vec<Candidate>,
    /// The chosen blocks that have to arrive together, by unit.
    pub apart: Vec<(Entity, Position, Option<SegmentId>)>,
}

pub(super) type Client<'a, I> = (PlayerId, &'a mut Peer<I>, &'a mut Mailbox);

/// Queues a snapshot for each client. There is at least one desk.
pub(super) fn send<I: Input>(
    (publisher, outbox): (&mut Publisher, &mut Outbox<PlayerId>),
    (desks, clients): (&mut [Desk], &mut [Client<'_, I>]),
    (config, now, ticks): (&ServerConfig, Duration, u64),
) {
    let round = Round {
        blocks: &publisher.blocks,
        schema: &publisher.world.schema,
        bulletin: publisher.bulletin(),
        config,
        now,
        tick: publisher.tick,
        ticks,
        horizon: publisher.horizon(),
    };
    let work = |(desk, clients): (&mut Desk, &mut [Client<'_, I>])| {
        desk.encoder.begin_round(round.blocks);
        for (player, peer, mailbox) in clients {
            peer.send_snapshot(*player, mailbox, &round, desk);
        }
    };
    // The first desk writes straight to the server's outbox.
    std::mem::swap(outbox, &mut desks[0].outbox);
    let share = clients.len().div_ceil(desks.len()).max(1);
    for_each(desks.iter_mut().zip(clients.chunks_mut(share)), work);
    std::mem::swap(outbox, &mut desks[0].outbox);
    for desk in desks {
        outbox.append(&mut desk.outbox);
        desk.encoder.end_round(&mut publisher.blocks);
    }
    publisher.end_round();
}

/// The first share stays on this thread, so a lone one starts no pool.
#[cfg(feature = "rayon")]
fn for_each<T: Send>(mut shares: impl ExactSizeIterator<Item = T>, work: impl Fn(T) + Sync) {
    let (own, work) = (shares.next().into_iter(), &work);
    if shares.len() == 0 {
        return own.for_each(work);
    }
    rayon_core::in_place_scope(|scope| {
        shares.for_each(|share| scope.spawn(move |_| work(share)));
        own.for_each(work);
    });
}

#[cfg(not(feature = "rayon"))]
fn for_each<T>(shares: impl Iterator<Item = T>, work: impl Fn(T)) {
    shares.for_each(work);
}
