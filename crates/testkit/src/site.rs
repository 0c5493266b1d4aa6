//! A web site that serves whatever a test puts on it, under any host name, and counts what reaches it.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, header},
    middleware::{self, Next},
    response::Response,
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    site_routes::{Pages, standard_routes},
    tls,
    wait::eventually,
};

/// Besides the pages that a test puts on it, a site has the routes of `site_routes.rs`.
pub struct Site {
    pub port: u16,
    pub scheme: &'static str,
    /// The certificate to trust, in PEM. It is empty over plain HTTP.
    pub certificate: String,
    pages: Pages,
    traffic: Arc<Traffic>,
    _closing: DropGuard,
}

/// A request that reached a site.
#[derive(Clone, Debug)]
pub struct Hit {
    pub method: String,
    /// The address without its scheme, such as `shop.localhost:1234/cart?a=1`.
    pub address: String,
    pub headers: HeaderMap,
}

#[derive(Default)]
struct Traffic {
    hits: Mutex<Vec<Hit>>,
    connections: Mutex<usize>,
}

impl Site {
    pub async fn http() -> Self {
        Self::serve(Router::new(), None).await
    }

    /// Starts a site with a self-signed certificate.
    pub async fn https() -> Self {
        let (certificate, acceptor) = tls::self_signed();
        Self { certificate, ..Self::serve(Router::new(), Some(acceptor)).await }
    }

    /// Starts a site whose `certificate` is that of a new authority, which has signed the site's own.
    pub async fn https_under_an_authority() -> Self {
        let (certificate, acceptor) = tls::signed_by_new_authority(&["localhost"]);
        Self { certificate, ..Self::serve(Router::new(), Some(acceptor)).await }
    }

    /// Starts a site at an address that the test has given to the loopback interface of its own network namespace.
    pub async fn http_at(address: &str) -> Self {
        Self::serve_at(address, Router::new(), None).await
    }

    pub(crate) async fn serve(routes: Router, tls: Option<TlsAcceptor>) -> Self {
        Self::serve_at("127.0.0.1", routes, tls).await
    }

    async fn serve_at(address: &str, routes: Router, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind((address, 0)).await.expect("a free port");
        let port = listener.local_addr().expect("an address").port();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let pages = Pages::default();
        let traffic = Arc::<Traffic>::default();
        let closing = CancellationToken::new();
        let router = standard_routes(pages.clone()).merge(routes);
        let router = router.layer(middleware::from_fn_with_state(traffic.clone(), record_hit));
        let site = Self {
            port,
            scheme,
            certificate: String::new(),
            pages,
            traffic: traffic.clone(),
            _closing: closing.clone().drop_guard(),
        };
        tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
            while let Ok((stream, _)) = listener.accept().await {
                *traffic.connections.lock() += 1;
                let router = router.clone();
                let tls = tls.clone();
                tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
                    match tls {
                        Some(tls) => serve_connection(tls.accept(stream).await.ok()?, router).await,
                        None => serve_connection(stream, router).await,
                    }
                }));
            }
        }));
        site
    }

    /// Serves `text` at `path`: as JavaScript if that ends in `.js`, as it is under `/.well-known/`, and else as HTML.
    pub fn put(&self, path: &str, text: impl Into<String>) -> &Self {
        self.pages.lock().insert(path.to_owned(), text.into());
        self
    }

    pub fn url(&self, path: &str) -> String {
        self.url_on("localhost", path)
    }

    pub fn url_on(&self, host: &str, path: &str) -> String {
        format!("{}://{host}:{}{path}", self.scheme, self.port)
    }

    /// Returns the domain pattern that allows the site under the name `localhost`.
    pub fn pattern(&self) -> String {
        format!("localhost:{}", self.port)
    }

    pub fn connections(&self) -> usize {
        *self.traffic.connections.lock()
    }

    /// Lists the requests whose address holds `part`.
    pub fn hits(&self, part: &str) -> Vec<Hit> {
        self.traffic.hits.lock().iter().filter(|hit| hit.address.contains(part)).cloned().collect()
    }

    pub async fn await_hit(&self, part: &str) -> Hit {
        eventually(&format!("a request for {part}"), async || self.hits(part).pop()).await
    }
}

/// Serves one connection. Tests refuse certificates and hang up on purpose, so a failure is of no interest.
async fn serve_connection(stream: impl AsyncRead + AsyncWrite + Unpin + Send, router: Router) -> Option<()> {
    let server = hyper::server::conn::http1::Builder::new();
    server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await.ok()
}

async fn record_hit(State(traffic): State<Arc<Traffic>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let address = format!("{host}{}", request.uri());
    traffic.hits.lock().push(Hit { method: request.method().to_string(), address, headers: request.headers().clone() });
    next.run(request).await
}
