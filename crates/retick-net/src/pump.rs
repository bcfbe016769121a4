//! Moves a wire's messages over a session, which is plain QUIC or WebTransport.
//!
//! Each reliable channel is a one-way stream. Its first byte names the channel, and each message
//! follows its length as four bytes, big-endian. The end of the control stream is the end of the
//! connection. The side that reads it closes, so no last word is cut off.

use crate::platform::{self, RecvStream, SendStream, Session};
use crate::ticket::{MAX_BYTES, Ticket, Verdict};
use crate::wire::{Inlet, Outlet, STREAMS, closed};
use bytes::Bytes;
use futures_util::future::{Either, join3, select};
use retick::{Channel, DisconnectReason};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::future::pending;
use std::pin::pin;
use tokio::sync::mpsc::UnboundedReceiver;

pub(crate) type Outcome<T> = Result<T, DisconnectReason>;

/// A client's half of being let in. Returns the key to resume with.
pub(crate) async fn present(session: &Session, ticket: &Ticket) -> Outcome<u128> {
    let (mut out, mut answer) = session.open_bi().await.map_err(platform::describe)?;
    write_whole(&mut out, ticket).await?;
    read_whole::<Verdict>(&mut answer).await?.map_err(DisconnectReason::Refused)
}

pub(crate) async fn write_whole(stream: &mut SendStream, value: &impl Serialize) -> Outcome<()> {
    let bytes = postcard::to_stdvec(value).expect("its length is known");
    platform::write(stream, &bytes).await?;
    _ = stream.finish();
    Ok(())
}

pub(crate) async fn read_whole<T: DeserializeOwned>(stream: &mut RecvStream) -> Outcome<T> {
    let bytes = read(stream, MAX_BYTES).await?;
    postcard::from_bytes(&bytes).map_err(|_| broken("its first message makes no sense"))
}

/// Runs until the peer has gone, or the wire has been dropped and its last messages have had their
/// chance.
pub(crate) async fn run(session: Session, inlet: Inlet, outlet: Outlet) {
    let Outlet { mut datagrams, streams: [control, bulk] } = outlet;
    let streams = join3(send(&session, 0, control), send(&session, 1, bulk), pending::<()>());
    let mut streams = pin!(streams);
    let sending = async {
        let datagrams = async {
            while let Some(bytes) = datagrams.recv().await {
                platform::send_datagram(&session, bytes);
            }
        };
        select(pin!(datagrams), streams.as_mut()).await;
        platform::linger(streams).await;
        closed()
    };
    let reason = select(pin!(receive(&session, &inlet)), pin!(sending)).await.factor_first().0;
    inlet.end(reason);
    platform::close(&session);
}

/// Returns why it has ended.
async fn receive(session: &Session, inlet: &Inlet) -> DisconnectReason {
    let datagrams = async {
        while let Some(bytes) = platform::receive_datagram(session).await {
            inlet.deliver(Channel::Datagram, bytes).await;
        }
        pending().await
    };
    // The bulk stream is opened only when it is needed, and its end says nothing.
    let stream = || async {
        let mut stream = session.accept_uni().await.map_err(platform::describe)?;
        match receive_stream(&mut stream, inlet).await? {
            Channel::Control => Err(closed()),
            _ => pending().await,
        }
    };
    let streams = async {
        let (first, second) = (pin!(stream()), pin!(stream()));
        let (outcome, _): (Outcome<()>, _) = select(first, second).await.factor_first();
        outcome.err().unwrap_or_else(closed)
    };
    match select(pin!(streams), pin!(datagrams)).await {
        Either::Left((reason, _)) | Either::Right((reason, _)) => reason,
    }
}

/// Returns its channel once the peer has finished it.
async fn receive_stream(stream: &mut RecvStream, inlet: &Inlet) -> Outcome<Channel> {
    let index = read(stream, 1).await?.first().copied();
    let channel = index.and_then(|index| STREAMS.get(usize::from(index)));
    let channel = *channel.ok_or_else(|| broken("an unknown stream"))?;
    while let Ok(len) = read(stream, 4).await?.try_into().map(u32::from_be_bytes) {
        if len as usize > inlet.max_bytes {
            return Err(broken("a message is too long"));
        }
        let bytes = read(stream, len as usize).await?;
        if bytes.len() == len as usize {
            inlet.deliver(channel, bytes.into()).await;
        }
    }
    Ok(channel)
}

/// Fewer bytes only if the stream ends. The buffer grows with what arrives, not with `len`.
async fn read(stream: &mut RecvStream, len: usize) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < len {
        let Some(chunk) = platform::read(stream, len - bytes.len()).await? else { break };
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// A failure is the connection's end, which the reading side reports.
async fn send(session: &Session, index: u8, mut queue: UnboundedReceiver<Bytes>) -> Outcome<()> {
    let mut next = queue.recv().await;
    if next.is_none() && STREAMS[usize::from(index)] != Channel::Control {
        return Ok(());
    }
    let mut stream = session.open_uni().await.map_err(platform::describe)?;
    platform::set_priority(&mut stream, -i32::from(index));
    platform::write(&mut stream, &[index]).await?;
    while let Some(bytes) = next {
        let framed = [&(bytes.len() as u32).to_be_bytes(), &bytes[..]].concat();
        platform::write(&mut stream, &framed).await?;
        next = queue.recv().await;
    }
    _ = stream.finish();
    Ok(())
}

fn broken(problem: &str) -> DisconnectReason {
    DisconnectReason::Protocol(problem.into())
}
