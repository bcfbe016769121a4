//! What the client's end needs of a browser.

use crate::pump::Outcome;
use crate::{Error, Fingerprint};
use bytes::Bytes;
use js_sys::{Reflect, Uint8Array};
use retick::DisconnectReason;
use url::Url;
use wasm_bindgen_futures::JsFuture;
use wasm_bindgen_futures::wasm_bindgen::JsValue;
use web_sys::{WebTransport, WebTransportHash, WebTransportOptions};

pub(crate) use web_transport_wasm::{RecvStream, SendStream, Session};

/// Chromium keeps one by default, and drops the rest of a snapshot.
const BUFFERED_DATAGRAMS: u32 = 256;

/// Which servers a client accepts. There is no way to accept any server.
#[derive(Clone, Debug)]
pub struct Trust(Option<Fingerprint>);

impl Trust {
    /// The server that holds the key of exactly this certificate. A browser wants that to be an
    /// ECDSA certificate that is valid now, and for under two weeks in all.
    pub fn fingerprint(fingerprint: Fingerprint) -> Self {
        Self(Some(fingerprint))
    }

    /// A server whose certificate the browser trusts for the host in its address.
    ///
    /// # Errors
    ///
    /// Never, in a browser.
    pub fn system() -> Result<Self, Error> {
        Ok(Self(None))
    }
}

pub(crate) fn spawn(task: impl Future<Output = ()> + 'static) -> Result<(), Error> {
    wasm_bindgen_futures::spawn_local(task);
    Ok(())
}

pub(crate) async fn dial(url: Url, Trust(pinned): &Trust) -> Outcome<(Session, ())> {
    let options = WebTransportOptions::new();
    if let Some(Fingerprint(bytes)) = pinned {
        let hash = WebTransportHash::new();
        hash.set_algorithm("sha-256");
        hash.set_value_u8_array(&Uint8Array::new_from_slice(bytes));
        options.set_server_certificate_hashes(&[hash]);
    }
    let failed = |cause: &'static str| move |_: JsValue| DisconnectReason::Transport(cause.into());
    let transport = WebTransport::new_with_options(url.as_str(), &options)
        .map_err(failed("this page has no WebTransport, which needs HTTPS or localhost"))?;
    for limit in ["incomingHighWaterMark", "incomingMaxBufferedDatagrams", "outgoingHighWaterMark"]
    {
        _ = Reflect::set(&transport.datagrams(), &limit.into(), &BUFFERED_DATAGRAMS.into());
    }
    // A browser keeps the cause from the page.
    let cause = "the server cannot be reached, or its certificate is not the one asked for";
    JsFuture::from(transport.ready()).await.map_err(failed(cause))?;
    Ok((Session::new(transport, url), ()))
}

/// The browser has timeouts of its own, for these two.
pub(crate) async fn patiently<T>(attempt: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    attempt.await
}

pub(crate) async fn linger(last_words: impl Future) {
    last_words.await;
}

pub(crate) async fn flush((): ()) {}

/// A page cannot block.
pub(crate) fn wait_for(_: impl Future) {}

pub(crate) fn close(session: &Session) {
    session.close(0, "");
}

pub(crate) fn send_datagram(session: &Session, bytes: Bytes) {
    _ = session.try_send_datagram(&bytes);
}

pub(crate) async fn receive_datagram(session: &Session) -> Option<Bytes> {
    session.recv_datagram().await.ok()
}

pub(crate) async fn read(stream: &mut RecvStream, max: usize) -> Outcome<Option<Bytes>> {
    stream.read(max).await.map_err(describe)
}

pub(crate) async fn write(stream: &mut SendStream, bytes: &[u8]) -> Outcome<()> {
    stream.write(bytes).await.map_err(describe)
}

pub(crate) fn set_priority(stream: &mut SendStream, priority: i32) {
    stream.set_priority(priority);
}

pub(crate) fn describe(_: web_transport_wasm::Error) -> DisconnectReason {
    DisconnectReason::Transport("the browser has lost it".into())
}
