//! Serves a router on a port.

use std::{sync::Arc, time::Duration};

use axum::Router;
use guichet_os::peer::Peer;
use http_body_util::BodyExt;
use hyper::{
    Request, Response, Version,
    body::{Body, Bytes, Incoming},
    http::request::Parts,
    service::{Service, service_fn},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    time::{Instant, timeout, timeout_at},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Acceptor,
    limit::{BusyGuard, ConnectionLimit, ConnectionSlot},
    timeouts::{TimeoutBody, TimeoutStream, http_server},
};

/// Limits how long a connection without a request keeps its place while others wait for one.
const IDLE_GRACE: Duration = Duration::from_millis(500);
/// Once no connection has ended for this long on a full port, new ones are refused and do not wait.
const MAX_WAIT_FOR_ROOM: Duration = Duration::from_secs(5);
/// This gives an idle connection the time to close.
const MIN_WAIT_FOR_ROOM: Duration = Duration::from_millis(20);
const REFUSAL_TIMEOUT: Duration = Duration::from_millis(100);
const REFUSAL_RESPONSE: &str = "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\r\n\
    Guichet has as many calls and streams open as its limit on open files allows. Nothing ran. Try again.\n";

/// A request that has any of these has come through a proxy, and so perhaps from anywhere.
const FORWARDING_HEADERS: [&str; 6] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"];

/// Whether a program of the user who runs Guichet sent the request, and was not passing on somebody else's.
pub fn is_from_owner(request: &Parts) -> bool {
    let has_forwarding_header = FORWARDING_HEADERS.iter().any(|name| request.headers.contains_key(*name));
    // A bare `proxy_pass` of nginx adds no header, but it speaks HTTP/1.0, which no MCP client does.
    let is_forwarded = has_forwarding_header || request.version == Version::HTTP_10;
    request.extensions.get() == Some(&Peer::Owner) && !is_forwarded
}

/// Takes requests until `shutdown`, and returns once they are answered.
pub async fn serve_http(listener: TcpListener, router: Router, max_connections: usize, shutdown: CancellationToken) {
    let share = ConnectionLimit::new(max_connections).share(max_connections);
    let tasks = TaskTracker::new();
    let accept_all = async {
        let mut acceptor = Acceptor::with_spare_descriptors();
        let mut full_since = None;
        loop {
            let (stream, _) = acceptor.next(|| listener.accept()).await;
            let deadline = *full_since.get_or_insert_with(Instant::now) + MAX_WAIT_FOR_ROOM;
            let deadline = deadline.max(Instant::now() + MIN_WAIT_FOR_ROOM);
            match timeout_at(deadline, share.admit(IDLE_GRACE)).await {
                Ok(slot) => {
                    full_since = None;
                    tasks.spawn(serve_connection(stream, slot, router.clone(), shutdown.clone()));
                }
                Err(_) => {
                    tracing::debug!(max_connections, "A connection is refused, because the port is full.");
                    // The connection is closed whether or not its client takes the reason.
                    let _ = timeout(REFUSAL_TIMEOUT, refuse(stream)).await;
                }
            }
        }
    };
    shutdown.run_until_cancelled(accept_all).await;
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

async fn refuse(mut stream: TcpStream) -> std::io::Result<u64> {
    stream.write_all(REFUSAL_RESPONSE.as_bytes()).await?;
    stream.shutdown().await?;
    // To close with the request unread would reset the connection, and the client might not see the reason.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}

async fn serve_connection(stream: TcpStream, slot: Arc<ConnectionSlot>, router: Router, shutdown: CancellationToken) {
    let peer = Peer::of(&stream);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        let busy = slot.mark_busy();
        request.extensions_mut().insert(peer);
        let response = router.call(request.map(TimeoutBody::new));
        async move { response.await.map(|response| hold_until_sent(response, busy)) }
    });
    let stream = TokioIo::new(TimeoutStream::new(stream, slot.clone()));
    let mut serving = std::pin::pin!(http_server().serve_connection(stream, service));
    let outcome = tokio::select! {
        biased;
        outcome = &mut serving => outcome,
        () = slot.evicted(|_| false) => return,
        () = shutdown.cancelled() => {
            serving.as_mut().graceful_shutdown();
            serving.await
        }
    };
    if let Err(error) = outcome {
        tracing::debug!(%error, "A client's connection ended early.");
    }
}

/// Keeps the connection busy for as long as the response's body lasts.
pub(crate) fn hold_until_sent<B: Body<Data = Bytes>>(
    response: Response<B>,
    busy: BusyGuard,
) -> Response<impl Body<Data = Bytes, Error = B::Error>> {
    response.map(|body| {
        // The closure changes no error. It is there to own the guard.
        body.map_err(move |error| {
            let _held = &busy;
            error
        })
    })
}

#[cfg(test)]
mod tests {
    use hyper::http::request::Builder;

    use super::*;

    fn is_owners(request: Builder) -> bool {
        let (head, ()) = request.extension(Peer::Owner).body(()).unwrap().into_parts();
        is_from_owner(&head)
    }

    #[test]
    fn a_request_that_the_owners_proxy_passes_on_is_not_the_owners() {
        assert!(is_owners(Request::builder()));
        assert!(!is_owners(Request::builder().header("x-forwarded-for", "192.0.2.1")));
        assert!(!is_owners(Request::builder().version(Version::HTTP_10)));
    }
}
