//! What a connection needs of quinn and tokio. A browser has the same functions.

use super::quic;
use crate::Error;
use crate::connection::PATIENCE;
use crate::pump::Outcome;
use crate::wire::closed;
use bytes::Bytes;
use quinn::{ConnectionError, TransportErrorCode};
use retick::{DisconnectReason, Refusal};
use std::time::Duration;
use tokio::time::timeout;
use web_transport_quinn::{ReadError, SessionError, WriteError};

pub(crate) use web_transport_quinn::{RecvStream, SendStream, Session};

/// How long the last messages get to arrive once the game has let go of a connection.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Result<(), Error> {
    quic::runtime().map(|runtime| _ = runtime.spawn(task))
}

pub(crate) async fn patiently<T>(attempt: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    timeout(PATIENCE, attempt).await.unwrap_or(Err(DisconnectReason::TimedOut))
}

pub(crate) async fn linger(last_words: impl Future) {
    _ = timeout(LINGER, last_words).await;
}

/// Blocks until a connection has closed, or has had the time to.
pub(crate) fn wait_for(closing: impl Future + Send + 'static) {
    let (done, wait) = std::sync::mpsc::channel::<()>();
    _ = spawn(async move {
        closing.await;
        drop(done);
    });
    _ = wait.recv_timeout(LINGER + Duration::from_secs(1));
}

pub(crate) fn close(session: &Session) {
    session.close(0, b"");
}

pub(crate) fn send_datagram(session: &Session, bytes: Bytes) {
    _ = session.send_datagram(bytes);
}

pub(crate) async fn receive_datagram(session: &Session) -> Option<Bytes> {
    session.read_datagram().await.ok()
}

pub(crate) async fn read(stream: &mut RecvStream, max: usize) -> Outcome<Option<Bytes>> {
    match stream.read_chunk(max, true).await {
        Ok(chunk) => Ok(chunk.map(|chunk| chunk.bytes)),
        Err(ReadError::SessionError(error)) => Err(describe(error)),
        Err(_) => Err(closed()),
    }
}

pub(crate) async fn write(stream: &mut SendStream, bytes: &[u8]) -> Outcome<()> {
    stream.write_all(bytes).await.map_err(|error| match error {
        WriteError::SessionError(error) => describe(error),
        _ => closed(),
    })
}

pub(crate) fn set_priority(stream: &mut SendStream, priority: i32) {
    _ = stream.set_priority(priority);
}

/// The cause without QUIC's codes.
pub(crate) fn describe(error: SessionError) -> DisconnectReason {
    // The peer chooses some of these texts, and they may end up in a log.
    let printable = |text: &str| text.replace(char::is_control, "\u{fffd}");
    match error {
        SessionError::ConnectionError(ConnectionError::TimedOut) => DisconnectReason::TimedOut,
        // QUIC carries TLS alerts as these codes.
        SessionError::ConnectionError(ConnectionError::TransportError(error))
            if (0x100..0x200).contains(&u64::from(error.code)) =>
        {
            DisconnectReason::Untrusted(printable(&error.reason.replace("unexpected error: ", "")))
        }
        SessionError::ConnectionError(ConnectionError::ConnectionClosed(close))
            if close.error_code == TransportErrorCode::CONNECTION_REFUSED =>
        {
            DisconnectReason::Refused(Refusal::Busy)
        }
        SessionError::ConnectionError(ConnectionError::ApplicationClosed(_))
        | SessionError::WebTransportError(_) => closed(),
        SessionError::ConnectionError(other) => {
            DisconnectReason::Transport(printable(&other.to_string()))
        }
        other => DisconnectReason::Transport(printable(&other.to_string())),
    }
}
