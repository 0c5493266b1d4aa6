//! The HTTP proxy that a browser context sends everything through.
//!
//! A refusal closes the connection without a reply, because a browser would show any reply as the site's page.
//! The reason is kept in the [`Egress`].

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
    sync::{Arc, LazyLock},
    time::Duration,
};

use guichet_core::{network::domain::Destination, policy::network::Purpose};
use guichet_os::peer::Peer;
use http_body_util::{Either, Empty};
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    client::conn::http1::SendRequest,
    header::HOST,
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
    dialer::{Dialer, Link, OwnPort},
    egress::Egress,
    listener::{
        Acceptor, hold_until_sent,
        limit::{Connection, ConnectionLimit},
        timeouts::{TimeoutBody, TimeoutStream, http_server},
    },
    route::Route,
};

/// How long a new connection keeps its place without a request, while others wait for one.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(5);
/// Requests cannot be seen in a tunnel, so it counts as idle once it has been quiet for a while. That takes longer
/// if the browser spoke last, and longest if a page is known to await an answer from that site.
const GRACE_AFTER_SITE: Duration = Duration::from_secs(1);
const GRACE_AFTER_BROWSER: Duration = Duration::from_secs(10);
const GRACE_WHILE_AWAITED: Duration = Duration::from_secs(20);
const TUNNEL_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// The limit on open files is the process's, so all proxies share one limit.
static CONNECTIONS: LazyLock<Arc<ConnectionLimit>> = LazyLock::new(|| ConnectionLimit::new(max_proxy_connections()));

/// Serves Guichet's own user on loopback until it is dropped, and then closes every connection.
pub struct Proxy {
    pub port: u16,
    _closing: DropGuard,
}

impl Proxy {
    pub async fn start(egress: Arc<Egress>) -> io::Result<Self> {
        let (listener, port) = OwnListener::bind(egress.dialer()).await?;
        let closing = CancellationToken::new();
        tokio::spawn(closing.clone().run_until_cancelled_owned(accept_clients(listener, egress, closing.clone())));
        Ok(Self { port, _closing: closing.drop_guard() })
    }
}

async fn accept_clients(listener: OwnListener, egress: Arc<Egress>, closing: CancellationToken) {
    let share = CONNECTIONS.share(max_proxy_connections() / 4);
    loop {
        let stream = listener.accept().await;
        if Peer::of(&stream) != Peer::Owner {
            continue;
        }
        let client = Client {
            egress: egress.clone(),
            connection: share.admit(FIRST_REQUEST_GRACE).await,
            closing: closing.child_token(),
            upstream: Mutex::default(),
            tunnel: Mutex::default(),
        };
        tokio::spawn(client.serve(stream));
    }
}

/// A proxy that refuses everything, for the traffic that belongs to no conversation.
pub struct DeadEnd {
    pub port: u16,
    _closing: DropGuard,
}

impl DeadEnd {
    pub async fn start(dialer: &Dialer) -> io::Result<Self> {
        let (listener, port) = OwnListener::bind(dialer).await?;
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
struct OwnListener {
    listener: TcpListener,
    _reserved: OwnPort,
}

impl OwnListener {
    async fn bind(dialer: &Dialer) -> io::Result<(Self, u16)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        Ok((Self { listener, _reserved: dialer.reserve(port) }, port))
    }

    async fn accept(&self) -> TcpStream {
        Acceptor::default().next(|| self.listener.accept()).await.0
    }
}

/// One connection from the browser.
struct Client {
    egress: Arc<Egress>,
    connection: Arc<Connection>,
    closing: CancellationToken,
    /// The connection that served its last plain HTTP request.
    upstream: Mutex<Option<Upstream>>,
    /// What it becomes once its `CONNECT` is answered.
    tunnel: Mutex<Option<Tunnel>>,
}

struct Upstream {
    destination: Destination,
    address: IpAddr,
    sender: SendRequest<TimeoutBody>,
}

struct Tunnel {
    browser: OnUpgrade,
    destination: Destination,
    link: Link,
}

type Reply = Response<Either<Incoming, Empty<Bytes>>>;

impl Client {
    async fn serve(self, stream: TcpStream) {
        let _closes_upstream = self.closing.clone().drop_guard();
        let work = async {
            tokio::select! {
                biased;
                () = self.answer_requests(stream) => {}
                () = self.connection.evicted(|_| false) => return,
            }
            let tunnel = self.tunnel.lock().take();
            if let Some(tunnel) = tunnel {
                self.relay(tunnel).await;
            }
        };
        self.closing.run_until_cancelled(work).await;
    }

    async fn answer_requests(&self, stream: TcpStream) {
        let service = service_fn(|request: Request<Incoming>| {
            let busy = self.connection.busy();
            // A browser sends a request again if a connection that has served it before closes without an answer.
            self.connection.touch(Duration::ZERO);
            async move {
                let reply = self.answer(request.map(TimeoutBody::new)).await;
                reply.map(|reply| hold_until_sent(reply, busy)).ok_or("refused")
            }
        });
        let stream = TokioIo::new(TimeoutStream::new(stream, self.connection.clone()));
        let mut server = http_server();
        server.preserve_header_case(true).auto_date_header(false);
        let _ = server.serve_connection(stream, service).with_upgrades().await;
    }

    async fn answer(&self, request: Request<TimeoutBody>) -> Option<Reply> {
        match Route::of(request.method(), request.uri())? {
            Route::Tunnel(destination) => self.open_tunnel(request, destination).await,
            Route::Forward(destination) => self.forward(request, destination).await,
        }
    }

    /// What goes through a tunnel cannot be seen, so documents are held to the list inside the browser.
    async fn open_tunnel(&self, request: Request<TimeoutBody>, destination: Destination) -> Option<Reply> {
        let link = self.egress.connect(&destination, Purpose::Asset).await.ok()?;
        self.connection.touch(GRACE_AFTER_BROWSER);
        *self.tunnel.lock() = Some(Tunnel { browser: hyper::upgrade::on(request), destination, link });
        Some(Response::new(Either::Right(Empty::new())))
    }

    async fn relay(&self, Tunnel { browser, destination, link }: Tunnel) {
        let Ok(browser) = browser.await else { return };
        let mut browser = InspectReader::new(TokioIo::new(browser), |_| self.connection.touch(GRACE_AFTER_BROWSER));
        let mut site = InspectReader::new(link.stream, |_| self.connection.touch(GRACE_AFTER_SITE));
        let is_awaited = |quiet| quiet < GRACE_WHILE_AWAITED && self.egress.is_awaited(&destination);
        tokio::select! {
            biased;
            () = self.egress.revoked(&destination, link.address) => {}
            _ = tokio::io::copy_bidirectional(&mut browser, &mut site) => {}
            () = self.connection.evicted(is_awaited) => {}
            () = self.connection.unused_for(TUNNEL_IDLE_TIMEOUT) => {}
        }
    }

    async fn forward(&self, mut request: Request<TimeoutBody>, destination: Destination) -> Option<Reply> {
        // A prefetched page can be shown without another request, and interception never sees it.
        let is_prefetch =
            request.headers().get("sec-purpose").is_some_and(|why| why.as_bytes().starts_with(b"prefetch"));
        let is_page = request.headers().contains_key("upgrade-insecure-requests");
        let purpose = if is_prefetch || is_page { Purpose::Document } else { Purpose::Asset };
        let mut upstream = self.upstream(destination, purpose).await?;

        let host = request.uri().authority()?.as_str().parse().ok()?;
        request.headers_mut().entry(HOST).or_insert(host);
        request.headers_mut().remove("proxy-connection");
        request.headers_mut().remove("proxy-authorization");
        *request.uri_mut() = request.uri().path_and_query().map_or("/", |path| path.as_str()).parse().ok()?;
        let response = upstream.sender.send_request(request).await.ok()?;
        *self.upstream.lock() = Some(upstream);
        Some(response.map(Either::Left))
    }

    async fn upstream(&self, destination: Destination, purpose: Purpose) -> Option<Upstream> {
        let kept = self.upstream.lock().take().filter(|kept| kept.destination == destination);
        if let Some(mut kept) = kept
            && kept.sender.ready().await.is_ok()
        {
            return self.egress.still_allows(&destination, kept.address, purpose).then_some(kept);
        }
        let link = self.egress.connect(&destination, purpose).await.ok()?;
        let mut client = hyper::client::conn::http1::Builder::new();
        // Sites send headers that a browser forgives, and the proxy must not be the stricter of the two.
        client.preserve_header_case(true).ignore_invalid_headers_in_responses(true).max_headers(500);
        client.allow_obsolete_multiline_headers_in_responses(true).allow_spaces_after_header_name_in_responses(true);
        let (sender, connection) = client.handshake(TokioIo::new(link.stream)).await.ok()?;
        let egress = self.egress.clone();
        let watched = destination.clone();
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(async move {
            tokio::select! {
                _ = connection => {}
                () = egress.revoked(&watched, link.address) => {}
            }
        }));
        Some(Upstream { destination, address: link.address, sender })
    }
}
