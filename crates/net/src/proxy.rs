//! Serves the HTTP proxy that a browser context sends everything through.
//!
//! A refusal closes the connection without a reply, because a browser would show any reply as the site's page.
//! The reason is kept in the [`Egress`].

use std::{
    io,
    net::Ipv4Addr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use guichet_core::{network::domain::Destination, policy::network::Purpose};
use guichet_os::peer::Peer;
use http_body_util::{Either, Empty};
use hyper::{
    HeaderMap, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    client::conn::http1::SendRequest,
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::{
    io::InspectReader,
    sync::{CancellationToken, DropGuard},
};

use crate::{
    connection_limits::max_proxy_connections,
    dialer::{CheckedAddress, CheckedStream, DialError, Dialer, PortReservation},
    egress::Egress,
    forward::readdress,
    listener::{
        Acceptor, hold_until_sent,
        limit::{ConnectionLimit, ConnectionSlot},
        timeouts::{TimeoutBody, TimeoutStream, http_server},
    },
    outbound_proxy::{OutboundProxy, Traffic},
    route::Route,
};

/// Limits how long a new connection keeps its place without a request, while others wait for one.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(5);
/// Requests cannot be seen in a tunnel, so it counts as idle once it has been quiet for a while. That takes longer
/// if the browser spoke last, and longest if a page is known to await an answer from that site.
const GRACE_AFTER_SITE: Duration = Duration::from_secs(1);
const GRACE_AFTER_BROWSER: Duration = Duration::from_secs(10);
const GRACE_WHILE_AWAITED: Duration = Duration::from_secs(20);
const TUNNEL_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_RESPONSE_HEADERS: usize = 500;

/// The limit on open files is the process's, so all proxies share one limit.
static CONNECTIONS: LazyLock<Arc<ConnectionLimit>> = LazyLock::new(|| ConnectionLimit::new(max_proxy_connections()));

/// Serves Guichet's own user on loopback until it is dropped, and then closes every connection.
pub struct Proxy {
    pub port: u16,
    _closing: DropGuard,
}

impl Proxy {
    pub async fn start(egress: Arc<Egress>) -> io::Result<Self> {
        let listener = ReservedListener::bind(egress.dialer()).await?;
        let port = listener.port;
        let closing = CancellationToken::new();
        let accepting = accept_connections(listener, egress, closing.clone());
        tokio::spawn(closing.clone().run_until_cancelled_owned(accepting));
        Ok(Self { port, _closing: closing.drop_guard() })
    }
}

async fn accept_connections(listener: ReservedListener, egress: Arc<Egress>, closing: CancellationToken) {
    let share = CONNECTIONS.share(max_proxy_connections() / 4);
    loop {
        let stream = listener.accept().await;
        if Peer::of(&stream) != Peer::Owner {
            continue;
        }
        let connection = BrowserConnection {
            egress: egress.clone(),
            slot: share.admit(FIRST_REQUEST_GRACE).await,
            closing: closing.child_token(),
            last_site: Mutex::default(),
            tunnel: Mutex::default(),
        };
        guichet_core::spawn(connection.serve(stream));
    }
}

/// A proxy that refuses everything, for the traffic that belongs to no conversation.
pub struct RefusingProxy {
    pub port: u16,
    _closing: DropGuard,
}

impl RefusingProxy {
    pub async fn start(dialer: &Dialer) -> io::Result<Self> {
        let listener = ReservedListener::bind(dialer).await?;
        let port = listener.port;
        let closing = CancellationToken::new();
        tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
            loop {
                drop(listener.accept().await);
            }
        }));
        Ok(Self { port, _closing: closing.drop_guard() })
    }
}

/// A port on loopback that the dialer never reaches.
struct ReservedListener {
    listener: TcpListener,
    port: u16,
    _reservation: PortReservation,
}

impl ReservedListener {
    async fn bind(dialer: &Dialer) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        Ok(Self { listener, port, _reservation: dialer.reserve_port(port) })
    }

    async fn accept(&self) -> TcpStream {
        let (stream, _) = Acceptor::default().next(|| self.listener.accept()).await;
        stream
    }
}

/// One connection from the browser to the proxy.
struct BrowserConnection {
    egress: Arc<Egress>,
    slot: Arc<ConnectionSlot>,
    closing: CancellationToken,
    /// Holds the connection that served the last plain HTTP request.
    last_site: Mutex<Option<SiteConnection>>,
    /// Holds what this connection becomes once its `CONNECT` is answered.
    tunnel: Mutex<Option<Tunnel>>,
}

/// A plain HTTP connection from the proxy to a site.
struct SiteConnection {
    destination: Destination,
    address: CheckedAddress,
    forwarding_proxy: Option<OutboundProxy>,
    sender: SendRequest<TimeoutBody>,
}

struct Tunnel {
    browser: OnUpgrade,
    destination: Destination,
    site: CheckedStream,
}

type ProxyResponse = Response<Either<Incoming, Empty<Bytes>>>;

impl BrowserConnection {
    async fn serve(self, stream: TcpStream) {
        let _closes_site_connections = self.closing.clone().drop_guard();
        let serving = async {
            tokio::select! {
                biased;
                () = self.serve_requests(stream) => {}
                () = self.slot.evicted(|_| false) => return,
            }
            let tunnel = self.tunnel.lock().take();
            if let Some(tunnel) = tunnel {
                self.relay_tunnel(tunnel).await;
            }
        };
        self.closing.run_until_cancelled(serving).await;
    }

    async fn serve_requests(&self, stream: TcpStream) {
        let service = service_fn(|request: Request<Incoming>| {
            let busy = self.slot.mark_busy();
            // A browser sends a request again if a connection that has served it before closes without an answer.
            self.slot.touch(Duration::ZERO);
            async move {
                match self.handle_request(request.map(TimeoutBody::new)).await {
                    Some(response) => Ok(hold_until_sent(response, busy)),
                    None => Err("refused"),
                }
            }
        });
        let stream = TokioIo::new(TimeoutStream::new(stream, self.slot.clone()));
        let mut server = http_server();
        server.preserve_header_case(true).auto_date_header(false);
        if let Err(error) = server.serve_connection(stream, service).with_upgrades().await {
            tracing::debug!(%error, "A connection to the browser's proxy ended early.");
        }
    }

    /// Gives `None` to close the connection without a reply.
    async fn handle_request(&self, request: Request<TimeoutBody>) -> Option<ProxyResponse> {
        match Route::of(request.method(), request.uri())? {
            Route::Tunnel(destination) => self.open_tunnel(request, destination).await,
            Route::Forward(destination) => self.forward_request(request, destination).await,
        }
    }

    /// What goes through a tunnel cannot be seen, so documents are held to the list inside the browser.
    async fn open_tunnel(&self, request: Request<TimeoutBody>, destination: Destination) -> Option<ProxyResponse> {
        let site = self.egress.connect(&destination, Purpose::Asset, Traffic::Tunnel).await?;
        self.slot.touch(GRACE_AFTER_BROWSER);
        *self.tunnel.lock() = Some(Tunnel { browser: hyper::upgrade::on(request), destination, site });
        Some(Response::new(Either::Right(Empty::new())))
    }

    async fn relay_tunnel(&self, Tunnel { browser, destination, site }: Tunnel) {
        // The upgrade fails only if the browser has left.
        let Ok(browser) = browser.await else { return };
        let mut browser = InspectReader::new(TokioIo::new(browser), |_| self.slot.touch(GRACE_AFTER_BROWSER));
        let mut site_stream = InspectReader::new(site.stream, |_| self.slot.touch(GRACE_AFTER_SITE));
        let is_awaited = |quiet| quiet < GRACE_WHILE_AWAITED && self.egress.is_awaited(&destination);
        tokio::select! {
            biased;
            () = self.egress.until_forbidden(&destination, site.address) => {}
            // Either side may end a tunnel with a reset, and the browser reports that itself.
            _ = tokio::io::copy_bidirectional(&mut browser, &mut site_stream) => {}
            () = self.slot.evicted(is_awaited) => {}
            () = self.slot.unused_for(TUNNEL_IDLE_TIMEOUT) => {}
        }
    }

    async fn forward_request(
        &self,
        mut request: Request<TimeoutBody>,
        destination: Destination,
    ) -> Option<ProxyResponse> {
        let mut site = self.site_connection(destination, purpose_of(request.headers())).await?;
        readdress(&mut request, site.forwarding_proxy.as_ref())?;
        match site.sender.send_request(request).await {
            // The browser would take this for a question of our own proxy's.
            Ok(response) if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                let error = DialError::Proxy(site.destination.clone(), "proxy authentication required".to_owned());
                self.egress.record_failure(&site.destination, error);
                None
            }
            Ok(response) => {
                *self.last_site.lock() = Some(site);
                Some(response.map(Either::Left))
            }
            Err(error) => {
                tracing::debug!(%error, "A site gave the browser's proxy no answer.");
                None
            }
        }
    }

    /// Uses the last connection again if it leads to `destination` and is still allowed.
    async fn site_connection(&self, destination: Destination, purpose: Purpose) -> Option<SiteConnection> {
        let last_site = self.last_site.lock().take();
        if let Some(mut site) = last_site
            && site.destination == destination
            && site.sender.ready().await.is_ok()
        {
            return if self.egress.still_allows(&destination, site.address, purpose) { Some(site) } else { None };
        }
        self.connect_to_site(destination, purpose).await
    }

    async fn connect_to_site(&self, destination: Destination, purpose: Purpose) -> Option<SiteConnection> {
        let CheckedStream { stream, address, forwarding_proxy } =
            self.egress.connect(&destination, purpose, Traffic::PlainHttp).await?;
        let mut client = hyper::client::conn::http1::Builder::new();
        // Sites send headers that a browser forgives, and the proxy must not be the stricter of the two.
        client
            .preserve_header_case(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(MAX_RESPONSE_HEADERS)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true);
        // The handshake of HTTP/1 reads and writes nothing, so it has no failure to report.
        let (sender, connection) = client.handshake(TokioIo::new(stream)).await.ok()?;
        let egress = self.egress.clone();
        let watched = destination.clone();
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(async move {
            tokio::select! {
                // An error also reaches the request or the body that it breaks.
                _ = connection => {}
                () = egress.until_forbidden(&watched, address) => {}
            }
        }));
        Some(SiteConnection { destination, address, forwarding_proxy, sender })
    }
}

fn purpose_of(headers: &HeaderMap) -> Purpose {
    // A prefetched page can be shown without another request, and interception never sees it.
    let is_prefetch = headers.get("sec-purpose").is_some_and(|purpose| purpose.as_bytes().starts_with(b"prefetch"));
    let is_page = headers.contains_key("upgrade-insecure-requests");
    if is_prefetch || is_page { Purpose::Document } else { Purpose::Asset }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request_with(name: &str, value: &str) -> Request<()> {
        Request::get("http://a.example:8080/b?c").header(name, value).body(()).unwrap()
    }

    #[test]
    fn a_prefetched_page_is_a_document() {
        assert_eq!(purpose_of(request_with("sec-purpose", "prefetch;prerender").headers()), Purpose::Document);
        assert_eq!(purpose_of(request_with("accept", "image/png").headers()), Purpose::Asset);
    }
}
