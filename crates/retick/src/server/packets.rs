//! Sends the packets of a snapshot, and remembers what each held until it is acknowledged.

use crate::limits::MAX_DATAGRAM_BYTES;
use crate::time::Tick;
use crate::wire::snapshot::{News, Packer, Position};
use crate::wire::{Channel, Outbox, fragment};
use crate::world::PlayerId;
use std::collections::VecDeque;

/// What a packet held.
#[derive(Default)]
pub(super) struct Sent {
    pub tick: Tick,
    pub frames: Vec<(Position, Tick)>,
    /// How many notices the client has once it has this packet.
    pub notices: Option<u64>,
}

/// The packets that may yet be acknowledged.
#[derive(Default)]
pub(super) struct InFlight {
    /// By sequence number, from `first`. `None` once acknowledged.
    pub datagrams: VecDeque<Option<Sent>>,
    pub first: u64,
    pub bulk: VecDeque<Sent>,
    pub spare: Vec<Sent>,
}

impl InFlight {
    pub fn next_sequence(&self) -> u64 {
        self.first + self.datagrams.len() as u64
    }

    pub fn blank(&mut self, tick: Tick) -> Sent {
        let mut frames = self.spare.pop().unwrap_or_default().frames;
        frames.clear();
        Sent { tick, frames, notices: None }
    }

    /// Gives up on the oldest datagrams for as long as `done` says so.
    pub fn drop_while(&mut self, done: impl Fn(u64, Option<&Sent>) -> bool) {
        while let Some(sent) = self.datagrams.pop_front_if(|sent| done(self.first, sent.as_ref())) {
            self.spare.extend(sent);
            self.first += 1;
        }
    }
}

/// A snapshot on its way out.
pub(super) struct Output<'a> {
    pub packer: Packer<'a>,
    /// What the open packet holds.
    pub sent: Sent,
    pub in_flight: &'a mut InFlight,
    pub outbox: &'a mut Outbox<PlayerId>,
    pub player: PlayerId,
    pub bytes: u64,
}

impl Output<'_> {
    /// `frame` is what the client has once it acknowledges this.
    #[inline]
    pub fn push(&mut self, at: Position, news: News<&[u8]>, frame: Option<Tick>) {
        let len = if let News::Segment(bytes) = news { bytes.len() } else { 0 };
        if !self.packer.fits(len) {
            self.flush(false);
            self.packer.reopen(self.in_flight.next_sequence());
        }
        self.packer.push(at, news);
        self.sent.frames.extend(frame.map(|frame| (at, frame)));
    }

    /// Sends the open packet, by the first means that carries its size.
    pub fn flush(&mut self, last: bool) {
        let (packet, blank) = (self.packer.close(last), self.in_flight.blank(self.sent.tick));
        let mut sent = Some(std::mem::replace(&mut self.sent, blank));
        let mut send = |channel, header: &[u8], bytes: &[u8]| {
            self.bytes += self.outbox.push(self.player, channel, |out| {
                out.extend_from_slice(header);
                out.extend_from_slice(bytes);
            });
        };
        if packet.len() <= MAX_DATAGRAM_BYTES {
            send(Channel::Datagram, &[], packet);
        } else if packet.len() <= fragment::MAX_PACKET_BYTES {
            let sequence = self.in_flight.next_sequence();
            fragment::split(packet, sequence, |header, piece| {
                send(Channel::Datagram, header, piece)
            });
        } else {
            send(Channel::Bulk, &[], packet);
            self.in_flight.bulk.extend(sent.take());
        }
        self.in_flight.datagrams.push_back(sent);
    }

    /// Sends the last packet, and returns the size of them all. `complete` says that every block
    /// has had its turn.
    pub fn finish(mut self, complete: bool) -> u64 {
        self.flush(complete);
        self.in_flight.spare.push(self.sent);
        self.bytes
    }
}
