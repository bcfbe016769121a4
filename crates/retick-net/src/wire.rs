//! One QUIC connection, as the game's thread sees it: queues in, and calls out that never block.
//!
//! Each reliable channel is a one-way stream. Its first byte names the channel, and each message
//! follows its length as four bytes, big-endian.

use bytes::Bytes;
use quinn::{Connection, ConnectionError, RecvStream};
use retick::Channel;
use std::io;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

pub(crate) const STREAMS: [Channel; 2] = [Channel::Control, Channel::Bulk];

/// How many reliable messages wait for the game before the sender is made to wait.
const MESSAGE_QUEUE: usize = 16;
/// How long the last messages get to arrive once the game has let go of a connection.
const LINGER: Duration = Duration::from_secs(2);

/// What one end lets the other send.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub message_bytes: usize,
    /// How many datagrams wait for the game before more are dropped.
    pub queued_datagrams: usize,
}

pub(crate) struct Arrival {
    pub at: Instant,
    pub channel: Channel,
    pub bytes: Bytes,
}

/// Dropping it sends what is queued and then closes the connection.
pub(crate) struct Wire {
    connection: Connection,
    datagrams: Receiver<Arrival>,
    /// Closes once the connection has ended and all its messages have been read.
    messages: Receiver<Arrival>,
    streams: [UnboundedSender<Bytes>; 2],
    /// Its drop starts the closing.
    _open: oneshot::Sender<()>,
}

impl Wire {
    /// Call it on the runtime.
    pub fn start(connection: Connection, limits: Limits) -> Self {
        let (to_datagrams, datagrams) = mpsc::channel(limits.queued_datagrams);
        let (to_messages, messages) = mpsc::channel(MESSAGE_QUEUE);
        let ((control, from_control), (bulk, from_bulk)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        tokio::spawn(read_datagrams(connection.clone(), to_datagrams));
        tokio::spawn(read_streams(connection.clone(), to_messages, limits.message_bytes));
        let (_open, dropped) = oneshot::channel();
        tokio::spawn(write_streams(connection.clone(), [from_control, from_bulk], dropped));
        Self { connection, datagrams, messages, streams: [control, bulk], _open }
    }

    /// A failure here is the connection's end, which [`Self::receive`] reports.
    pub fn send(&self, channel: Channel, bytes: &[u8]) {
        let bytes = Bytes::copy_from_slice(bytes);
        match STREAMS.iter().position(|&stream| stream == channel) {
            Some(stream) => drop(self.streams[stream].send(bytes)),
            None => drop(self.connection.send_datagram(bytes)),
        }
    }

    /// Gives `take` what has arrived, but no more than was waiting, so a flood cannot hold up the
    /// game. Returns why the connection has ended, if it has.
    pub fn receive(&mut self, mut take: impl FnMut(Arrival)) -> Result<(), String> {
        for _ in 0..MESSAGE_QUEUE {
            match self.messages.try_recv() {
                Ok(arrival) => take(arrival),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return Err(self.end()),
            }
        }
        (0..self.datagrams.len()).map_while(|_| self.datagrams.try_recv().ok()).for_each(take);
        Ok(())
    }

    fn end(&self) -> String {
        match self.connection.close_reason() {
            Some(ConnectionError::LocallyClosed) | None => "the peer sent a broken stream".into(),
            Some(reason) => describe(&reason),
        }
    }
}

/// The cause without QUIC's codes.
pub(crate) fn describe(error: &ConnectionError) -> String {
    let text = match error {
        ConnectionError::TransportError(error) => error.reason.replace("unexpected error: ", ""),
        ConnectionError::ApplicationClosed(close) => {
            format!("the peer says: {}", String::from_utf8_lossy(&close.reason))
        }
        other => other.to_string(),
    };
    // The peer chooses some of these texts, and they may end up in a log.
    text.replace(char::is_control, "\u{fffd}")
}

async fn read_datagrams(connection: Connection, queue: Sender<Arrival>) {
    while let Ok(bytes) = connection.read_datagram().await {
        let _ = queue.try_send(Arrival { at: Instant::now(), channel: Channel::Datagram, bytes });
    }
}

async fn read_streams(connection: Connection, queue: Sender<Arrival>, max_bytes: usize) {
    for _ in STREAMS {
        let Ok(stream) = connection.accept_uni().await else { break };
        let (connection, queue) = (connection.clone(), queue.clone());
        tokio::spawn(async move {
            if read_stream(stream, &queue, max_bytes).await.is_err()
                && connection.close_reason().is_none()
            {
                connection.close(1u8.into(), b"a broken or oversized message");
            }
        });
    }
    connection.closed().await;
}

async fn read_stream(
    mut stream: RecvStream,
    queue: &Sender<Arrival>,
    max_bytes: usize,
) -> io::Result<()> {
    let channel =
        *STREAMS.get(usize::from(stream.read_u8().await?)).ok_or(io::ErrorKind::InvalidData)?;
    while let Ok(len) = stream.read_u32().await {
        // The buffer grows with what arrives, not with what the length promises.
        let mut bytes = Vec::new();
        if len as usize > max_bytes
            || (&mut stream).take(len.into()).read_to_end(&mut bytes).await? < len as usize
        {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let _ = queue.send(Arrival { at: Instant::now(), channel, bytes: bytes.into() }).await;
    }
    Ok(())
}

async fn write_streams(
    connection: Connection,
    queues: [UnboundedReceiver<Bytes>; 2],
    dropped: oneshot::Receiver<()>,
) {
    let mut writers = JoinSet::new();
    for (index, queue) in (0..).zip(queues) {
        writers.spawn(write_stream(connection.clone(), index, queue));
    }
    let _ = dropped.await;
    let _ = tokio::time::timeout(LINGER, writers.join_all()).await;
    connection.close(0u8.into(), b"goodbye");
}

async fn write_stream(
    connection: Connection,
    index: u8,
    mut queue: UnboundedReceiver<Bytes>,
) -> io::Result<()> {
    let Some(first) = queue.recv().await else { return Ok(()) };
    let mut stream = connection.open_uni().await?;
    stream.set_priority(-i32::from(index))?;
    stream.write_u8(index).await?;
    let mut next = Some(first);
    while let Some(bytes) = next {
        stream.write_u32(bytes.len() as u32).await?;
        stream.write_chunk(bytes).await?;
        next = queue.recv().await;
    }
    stream.finish()?;
    // Closing the connection would discard what the peer has not acknowledged.
    stream.stopped().await?;
    Ok(())
}

/// Blocks until the endpoint's wires, which have been dropped, have closed.
pub(crate) fn wait_until_closed(endpoint: quinn::Endpoint) {
    let (done, wait) = std::sync::mpsc::channel();
    if let Ok(runtime) = crate::quic::runtime() {
        runtime.spawn(async move {
            endpoint.wait_idle().await;
            done.send(())
        });
        let _ = wait.recv_timeout(LINGER + Duration::from_secs(1));
    }
}
