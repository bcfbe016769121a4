//! The Agones SDK against a stand-in for its sidecar, which accepts every call and notes it.

use bytes::Bytes;
use http::{HeaderMap, Response};
use retick_net::Agones;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use tokio::net::TcpListener;

/// A gRPC frame that holds a message with no fields set.
const EMPTY: [u8; 5] = [0; 5];

async fn stand_in(listener: TcpListener, calls: Sender<String>) {
    let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
    while let Some(Ok((request, mut respond))) = connection.accept().await {
        let (calls, path) = (calls.clone(), request.uri().path().to_owned());
        tokio::spawn(async move {
            let mut body = request.into_body();
            while let Some(Ok(bytes)) = body.data().await {
                bytes.chunks(EMPTY.len()).for_each(|_| _ = calls.send(path.clone()));
            }
            let head =
                Response::builder().header("content-type", "application/grpc").body(()).unwrap();
            let mut out = respond.send_response(head, false)?;
            out.send_data(Bytes::from_static(&EMPTY), false)?;
            out.send_trailers(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]))
        });
    }
}

#[test]
fn a_server_reports_ready_health_and_shutdown() {
    let (runtime, (sender, calls)) = (tokio::runtime::Runtime::new().unwrap(), channel());
    let listener = runtime.block_on(TcpListener::bind("localhost:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(stand_in(listener, sender));
    let expect = |method: &str| {
        assert_eq!(
            calls.recv_timeout(Duration::from_secs(60)),
            Ok(format!("/agones.dev.sdk.SDK/{method}"))
        );
    };

    let mut agones = Agones::connect(Some(port)).unwrap();
    expect("GetGameServer");
    agones.ready().unwrap();
    expect("Ready");
    (0..10).for_each(|_| agones.health());
    expect("Health");
    agones.shut_down().unwrap();
    expect("Shutdown");
}
