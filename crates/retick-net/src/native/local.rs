//! Joins two wires within one process.

use crate::wire::{Inlet, Outlet, STREAMS};
use futures_util::future::join3;
use retick::Channel;

/// Runs until the sending wire has been dropped.
pub(super) async fn carry(
    Outlet { mut datagrams, streams: [mut control, mut bulk] }: Outlet,
    inlet: Inlet,
) {
    let stream = async |channel, queue: &mut tokio::sync::mpsc::UnboundedReceiver<_>| {
        while let Some(bytes) = queue.recv().await {
            inlet.deliver(channel, bytes).await;
        }
    };
    let datagrams = async {
        while let Some(bytes) = datagrams.recv().await {
            inlet.deliver(Channel::Datagram, bytes).await;
        }
    };
    join3(datagrams, stream(STREAMS[0], &mut control), stream(STREAMS[1], &mut bulk)).await;
}
