//! Sends the packets of a snapshot, and remembers what each held until it is acknowledged.

use crate::limits::MAX_DATAGRAM_BYTES;
use crate::time::Tick;
use crate::wire::snapshot::{News, Packer, Position};
use crate::wire::{Channel, Outbox, fragment};
use crate::world::PlayerId;
use std::collections::{VecDeque, vec_deque};
use std::ops::Range;
use std::time::Duration;

/// About how many packets the loss is averaged over.
const LOSS_WINDOW: f32 = 256.0;

/// What a packet says of a block.
#[derive(Clone, Copy)]
pub(super) struct Carried {
    pub at: Position,
    /// The tick of a frame, or of a snapshot that says that the block is closed.
    pub frame: Tick,
    /// The client has that frame only if it has this one too. Tick zero needs none.
    pub lender: Tick,
}

/// What a packet held besides blocks.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    pub tick: Tick,
    pub at: Duration,
    pub bytes: usize,
    /// If it had a window of notices, where that ended.
    pub notices: Option<u64>,
}

struct Datagram {
    /// `None` once it is acknowledged.
    sent: Option<Sent>,
    /// Counted from the first of the connection.
    carried: Range<usize>,
}

/// The packets that may yet be acknowledged.
#[derive(Default)]
pub(super) struct InFlight {
    /// By sequence number, from `first`.
    datagrams: VecDeque<Datagram>,
    first: u64,
    /// What they carried, end to end, after `dropped` others.
    carried: VecDeque<Carried>,
    dropped: usize,
    pub bulk: VecDeque<(Sent, Vec<Carried>)>,
    /// Those of `bulk` that have yet to leave, each from this offset on.
    unsent: VecDeque<(Vec<u8>, usize)>,
    pub loss: f32,
}

impl InFlight {
    pub fn next_sequence(&self) -> u64 {
        self.first + self.datagrams.len() as u64
    }

    /// Calls `received` for each datagram that is acknowledged for the first time, oldest first.
    /// `runs` descend.
    pub fn acknowledge(
        &mut self,
        runs: &[Range<u64>],
        mut received: impl FnMut(u64, Sent, vec_deque::Iter<'_, Carried>),
    ) {
        for sequence in runs.iter().rev().flat_map(|run| run.start.max(self.first)..run.end) {
            let Datagram { sent, carried } = &mut self.datagrams[(sequence - self.first) as usize];
            if let Some(sent) = sent.take() {
                self.loss -= self.loss / LOSS_WINDOW;
                received(
                    sequence,
                    sent,
                    self.carried.range(carried.start - self.dropped..carried.end - self.dropped),
                );
            }
        }
        // The client reports on no packet before these again.
        let done = runs.last().map_or(0, |oldest| oldest.end);
        self.drop_while(|sequence, _| sequence < done);
    }

    /// Gives up on the oldest datagrams for as long as `done` says so.
    pub fn drop_while(&mut self, done: impl Fn(u64, Sent) -> bool) {
        let mut end = self.dropped;
        while let Some(it) =
            self.datagrams.pop_front_if(|it| it.sent.is_none_or(|sent| done(self.first, sent)))
        {
            (self.first, end) = (self.first + 1, it.carried.end);
            self.loss += it.sent.map_or(0.0, |_| (1.0 - self.loss) / LOSS_WINDOW);
        }
        self.carried.drain(..end - self.dropped);
        self.dropped = end;
    }

    pub fn bulk_waiting(&self) -> usize {
        self.unsent.iter().map(|(packet, offset)| packet.len() - offset).sum()
    }

    /// Sends up to `allowance` bytes of the packets on the bulk channel, and returns how many. Each
    /// piece starts with a byte that says whether it is the last of its packet.
    pub fn release_bulk(
        &mut self,
        outbox: &mut Outbox<PlayerId>,
        player: PlayerId,
        allowance: usize,
    ) -> u64 {
        let mut sent = 0;
        while let Some((packet, offset)) = self.unsent.front_mut().filter(|_| sent + 1 < allowance)
        {
            let end = packet.len().min(*offset + allowance - sent - 1);
            sent += outbox.push(player, Channel::Bulk, |out| {
                out.push((end == packet.len()).into());
                out.extend_from_slice(&packet[std::mem::replace(offset, end)..end]);
            }) as usize;
            self.unsent.pop_front_if(|(packet, offset)| *offset == packet.len());
        }
        sent as u64
    }

    /// Nothing acknowledges these bytes, so they count as delivered with the datagram beside them.
    pub fn count_reliable(&mut self, bytes: u64) {
        if let Some(last) = self.datagrams.iter_mut().rev().find_map(|it| it.sent.as_mut()) {
            last.bytes += bytes as usize;
        }
    }

    /// Files what has been carried since the last packet under a new one.
    fn file(&mut self, sent: Sent, channel: Channel) {
        let start = self.datagrams.back().map_or(self.dropped, |last| last.carried.end);
        if channel == Channel::Bulk {
            self.bulk.push_back((sent, self.carried.drain(start - self.dropped..).collect()));
        }
        let sent = Some(sent).filter(|_| channel == Channel::Datagram);
        self.datagrams
            .push_back(Datagram { sent, carried: start..self.dropped + self.carried.len() });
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
    /// `carried` is what an acknowledgement of this will mean.
    #[inline]
    pub fn push(&mut self, at: Position, news: News<&[u8]>, carried: Option<Carried>) {
        let len = if let News::Segment(bytes) = news { bytes.len() } else { 0 };
        if !self.packer.fits(len) && !self.packer.is_apart() {
            self.flush(false);
            self.packer.reopen(self.in_flight.next_sequence());
        }
        self.packer.push(at, news);
        if let Some(carried) = carried {
            self.in_flight.carried.push_back(carried);
        }
    }

    /// Begins a packet whose blocks arrive together, however large it grows.
    pub fn begin_unit(&mut self) {
        self.packer.open_apart(self.in_flight.next_sequence());
    }

    /// Sends the open packet, by the first means that carries its size. The `last` one says that
    /// every block has had its turn.
    pub fn flush(&mut self, last: bool) {
        let packet = self.packer.close(last);
        let mut send = |header: &[u8], bytes: &[u8]| {
            self.bytes += self.outbox.push(self.player, Channel::Datagram, |out| {
                out.extend_from_slice(header);
                out.extend_from_slice(bytes);
            });
        };
        let mut channel = Channel::Datagram;
        if packet.len() <= MAX_DATAGRAM_BYTES {
            send(&[], packet);
        } else if packet.len() <= fragment::MAX_PACKET_BYTES {
            fragment::split(packet, self.in_flight.next_sequence(), send);
        } else {
            self.in_flight.unsent.push_back((packet.to_vec(), 0));
            channel = Channel::Bulk;
        }
        self.in_flight.file(Sent { bytes: packet.len(), ..self.sent }, channel);
        self.sent.notices = None;
    }
}
