//! Puts the chosen blocks into packets.

use super::Feed;
use crate::server::blocks::Blocks;
use crate::server::encoder::{Encoder, SegmentId};
use crate::server::packets::{Carried, Output, Sent};
use crate::server::round::{Desk, Round};
use crate::server::subscriptions::Subscriptions;
use crate::time::Tick;
use crate::wire::fragment::MAX_PACKET_BYTES;
use crate::wire::notice::Notice;
use crate::wire::snapshot::{Head, News, Packer, Position};
use crate::world::Entity;

impl Feed {
    /// Returns the bytes that it has queued.
    pub(super) fn write(
        &mut self,
        round: &Round<'_>,
        desk: &mut Desk,
        head: Head<&[Notice]>,
    ) -> u64 {
        let Round { blocks, schema, tick, .. } = *round;
        let Desk { encoder, outbox, packet, behind, candidates, apart } = desk;
        apart.clear();
        apart.extend(
            candidates
                .iter()
                .filter(|it| it.chosen && it.unit != Entity::NONE)
                .map(|it| (it.unit, it.at, it.segment)),
        );
        apart.sort_unstable();

        let notices =
            self.in_step && self.in_flight.bulk.iter().all(|(sent, _)| sent.notices.is_none());
        let sent = Sent {
            tick,
            at: round.now,
            bytes: 0,
            notices: notices.then(|| self.client.notices.total()),
        };
        let head = Head { notices: notices.then(|| self.client.notices.next_window()), ..head };
        let packer = Packer::new(packet, tick, self.in_flight.next_sequence(), &head);
        let mut out = Output {
            packer,
            sent,
            in_flight: &mut self.in_flight,
            outbox,
            player: self.player,
            bytes: 0,
        };
        self.bits.resize(schema.components.len(), 0);
        let mut writer = Writer {
            blocks,
            encoder,
            tick,
            subscriptions: &mut self.client.subscriptions,
            bits: &mut self.bits,
            paid: 0,
        };

        let mut inline =
            candidates.iter().filter(|it| it.chosen && it.unit == Entity::NONE).peekable();
        behind.iter().for_each(|&at| {
            writer.push(&mut out, at, inline.next_if(|it| it.at == at).and_then(|it| it.segment))
        });
        out.flush(self.in_step);
        for unit in apart.chunk_by(|a, b| a.0 == b.0) {
            out.begin_unit();
            unit.iter().for_each(|&(_, at, segment)| writer.push(&mut out, at, segment));
            out.flush(false);
        }

        // The next snapshot's overhead is taken to be the same, and pays for any excess of this one's.
        let overhead = out.bytes.saturating_sub(writer.paid) as f64;
        let unpaid = (self.overrun + self.overhead - self.budget * round.ticks as f64).max(0.0);
        self.overrun = (unpaid + overhead - self.overhead).clamp(0.0, 8.0 * self.budget);
        self.overhead = overhead.min(self.budget * round.ticks as f64 / 2.0);
        out.bytes
    }
}

/// Says what there is to say of each block.
struct Writer<'a> {
    blocks: &'a Blocks,
    encoder: &'a Encoder,
    tick: Tick,
    subscriptions: &'a mut Subscriptions,
    bits: &'a mut [u64],
    /// The bytes of the segments that went into datagrams.
    paid: u64,
}

impl Writer<'_> {
    #[inline]
    fn push(&mut self, out: &mut Output<'_>, at: Position, segment: Option<SegmentId>) {
        let Some(subscription) = self.subscriptions.get_mut(at) else { return };
        if let Some(index) = segment {
            let (encoded, bytes, costs) = self.encoder.get(index);
            for &(component, bits) in costs {
                self.bits[component as usize] += u64::from(bits);
            }
            self.paid += if bytes.len() > MAX_PACKET_BYTES { 0 } else { bytes.len() as u64 };
            let frame = self.blocks.changed[subscription.block as usize];
            let carried = Carried { at, frame, lender: encoded.lender.unwrap_or_default() };
            out.push(at, News::Segment(bytes), Some(carried));
            subscription.note_sent(carried, self.tick);
        } else if subscription.open_block(self.blocks).is_some() {
            out.push(at, News::Starved(1), None);
        } else {
            subscription.close(self.tick);
            out.push(at, News::Closed, Some(Carried { at, frame: self.tick, lender: Tick(0) }));
        }
    }
}
