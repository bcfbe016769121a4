//! One connection as the game's thread sees it: queues in and out, and no call that blocks.

use bytes::Bytes;
use retick::{Channel, DisconnectReason};
use std::sync::{Arc, OnceLock};
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};
use web_time::Instant;

pub(crate) const STREAMS: [Channel; 2] = [Channel::Control, Channel::Bulk];

/// What one end lets the other send.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub message_bytes: usize,
    /// How many reliable messages wait for the game before the sender is made to wait.
    pub queued_messages: usize,
    /// How many datagrams wait for the game before more are dropped.
    pub queued_datagrams: usize,
}

impl Limits {
    /// A minute of what a server sends to a client that has stopped.
    pub const OF_CLIENT: Self = Self {
        message_bytes: retick::limits::MAX_SERVER_MESSAGE_BYTES,
        queued_messages: 4_096,
        queued_datagrams: 4_096,
    };
}

pub(crate) struct Arrival {
    pub at: Instant,
    pub channel: Channel,
    pub bytes: Bytes,
}

/// Dropping it sends what is queued and then closes the connection.
pub(crate) struct Wire {
    datagrams: Receiver<Arrival>,
    /// Closes once the connection has ended and all its messages have been read.
    messages: Receiver<Arrival>,
    end: Arc<OnceLock<DisconnectReason>>,
    to_datagrams: Sender<Bytes>,
    to_streams: [UnboundedSender<Bytes>; 2],
}

/// The network's side of a wire's incoming queues. The wire ends when this is dropped.
pub(crate) struct Inlet {
    datagrams: Sender<Arrival>,
    messages: Sender<Arrival>,
    end: Arc<OnceLock<DisconnectReason>>,
    pub max_bytes: usize,
}

/// The same for its outgoing queues, which end when the wire is dropped.
pub(crate) struct Outlet {
    pub datagrams: Receiver<Bytes>,
    pub streams: [UnboundedReceiver<Bytes>; 2],
}

impl Wire {
    pub fn new(limits: Limits) -> (Self, Inlet, Outlet) {
        let (in_datagrams, datagrams) = mpsc::channel(limits.queued_datagrams);
        let (in_messages, messages) = mpsc::channel(limits.queued_messages);
        let (to_datagrams, out_datagrams) = mpsc::channel(Limits::OF_CLIENT.queued_datagrams);
        let [(control, out_control), (bulk, out_bulk)] = STREAMS.map(|_| mpsc::unbounded_channel());
        let (end, max_bytes) = (Arc::<OnceLock<_>>::default(), limits.message_bytes);
        let inlet =
            Inlet { datagrams: in_datagrams, messages: in_messages, end: end.clone(), max_bytes };
        let outlet = Outlet { datagrams: out_datagrams, streams: [out_control, out_bulk] };
        (
            Self { datagrams, messages, end, to_datagrams, to_streams: [control, bulk] },
            inlet,
            outlet,
        )
    }

    /// A failure here is the connection's end, which [`Self::receive`] reports.
    pub fn send(&self, channel: Channel, bytes: &[u8]) {
        let bytes = Bytes::copy_from_slice(bytes);
        match STREAMS.iter().position(|&stream| stream == channel) {
            Some(stream) => drop(self.to_streams[stream].send(bytes)),
            None => drop(self.to_datagrams.try_send(bytes)),
        }
    }

    /// Gives `take` what has arrived, but no more than was waiting, so a flood cannot hold up the
    /// game. Returns why the connection has ended, if it has.
    pub fn receive(&mut self, mut take: impl FnMut(Arrival)) -> Result<(), DisconnectReason> {
        for _ in 0..=self.messages.len() {
            match self.messages.try_recv() {
                Ok(arrival) => take(arrival),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => {
                    return Err(self.end.get().cloned().unwrap_or_else(closed));
                }
            }
        }
        (0..self.datagrams.len()).map_while(|_| self.datagrams.try_recv().ok()).for_each(take);
        Ok(())
    }
}

pub(crate) fn closed() -> DisconnectReason {
    DisconnectReason::Transport("the other side has closed it".into())
}

impl Inlet {
    /// Waits for room, unless it is a datagram.
    pub async fn deliver(&self, channel: Channel, bytes: Bytes) {
        let arrival = Arrival { at: Instant::now(), channel, bytes };
        match channel {
            Channel::Datagram => drop(self.datagrams.try_send(arrival)),
            _ => drop(self.messages.send(arrival).await),
        }
    }

    pub fn end(self, reason: DisconnectReason) {
        self.end.get_or_init(|| reason);
    }
}
