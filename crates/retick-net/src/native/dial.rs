//! Reaches a server over QUIC.

use super::{Session, Trust, describe, quic};
use crate::pump::Outcome;
use quinn::Endpoint;
use retick::DisconnectReason;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use tokio::task::JoinSet;
use url::Url;
use web_transport_quinn::SessionError;

/// Tries all of the host's addresses, since a server often listens on only one family.
pub(crate) async fn dial(url: Url, trust: &Trust) -> Outcome<(Session, Endpoint)> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let port = url.port_or_known_default().unwrap_or_default();
    let failed =
        |cause: String| DisconnectReason::Transport(format!("{host}, port {port}: {cause}"));
    let config = quic::client_config(trust).map_err(|cause| failed(cause.to_string()))?;
    let addresses =
        tokio::net::lookup_host((&*host, port)).await.map_err(|cause| failed(cause.to_string()))?;
    let mut attempts = JoinSet::new();
    for (nth, address) in (0..).zip(addresses) {
        let (host, config) = (host.clone(), config.clone());
        attempts.spawn(async move {
            // The head start usually spares a server with several addresses a second handshake.
            tokio::time::sleep(Duration::from_millis(250) * nth).await;
            let (endpoint, connecting) = start(address, &host, config)?;
            std::io::Result::Ok(
                connecting.await.map(|connection| (Session::raw(connection), endpoint)),
            )
        });
    }
    let mut failure = "the host has no address".to_owned();
    while let Some(Ok(attempt)) = attempts.join_next().await {
        match attempt {
            // The server has answered, and another address leads to the same one.
            Ok(answer) => {
                return answer.map_err(|refusal| describe(SessionError::ConnectionError(refusal)));
            }
            Err(cause) => failure = cause.to_string(),
        }
    }
    Err(failed(failure))
}

fn start(
    address: SocketAddr,
    host: &str,
    config: quinn::ClientConfig,
) -> std::io::Result<(Endpoint, quinn::Connecting)> {
    let any =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let endpoint = Endpoint::client(SocketAddr::new(any, 0))?;
    let connecting = endpoint.connect_with(config, address, host).map_err(std::io::Error::other)?;
    Ok((endpoint, connecting))
}

/// Waits until the close has left the socket.
pub(crate) async fn flush(endpoint: Endpoint) {
    endpoint.wait_idle().await;
}
