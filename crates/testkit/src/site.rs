//! A web site that serves whatever a test puts on it, under any host name, and counts what reaches it.

use std::{collections::HashMap, convert::Infallible, io::Write, sync::Arc};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Path, Query, Request, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::any,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, stream};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
};
use tokio_rustls::{TlsAcceptor, rustls};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{PASSWORD, eventually};

/// Besides its pages it has `/redirect?to=URL`, `/download`, `/status?code=N`, `/slow?ms=N`, `/hang`, `/echo`,
/// `/header?NAME=VALUE` (with `code`, that status) `/endless?type=TYPE`, whose body never ends, `/gzip?kb=N`,
/// `/mirror/…`, which tells the whole request back, `/basic/…`, which wants `zoe` and [`PASSWORD`] by HTTP Basic, and
/// `/modules/…`, which has the packages from npm.
pub struct Site {
    pub port: u16,
    pub scheme: &'static str,
    /// In PEM. Empty over plain HTTP.
    pub certificate: String,
    shared: Arc<Shared>,
    _closing: DropGuard,
}

#[derive(Clone, Debug)]
pub struct Hit {
    pub method: String,
    /// Without the scheme: `shop.localhost:1234/cart?a=1`.
    pub address: String,
    pub headers: HeaderMap,
}

#[derive(Default)]
struct Shared {
    pages: Mutex<HashMap<String, String>>,
    hits: Mutex<Vec<Hit>>,
    connections: Mutex<usize>,
}

impl Site {
    pub async fn http() -> Self {
        Self::serve(Router::new(), None).await
    }

    /// Its certificate is self-signed.
    pub async fn https() -> Self {
        let (certificate, acceptor) = self_signed();
        Self { certificate, ..Self::serve(Router::new(), Some(acceptor)).await }
    }

    /// Its `certificate` is that of a new authority, which has signed the site's own.
    pub async fn https_under_an_authority() -> Self {
        let new_key = || rcgen::KeyPair::generate().expect("a key");
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "Private authority");
        let authority = rcgen::CertifiedIssuer::self_signed(params, new_key()).expect("an authority");
        let key = new_key();
        let params = rcgen::CertificateParams::new(["localhost".to_owned()]).expect("a name");
        let acceptor = acceptor_for(&params.signed_by(&key, &authority).expect("a certificate"), &key);
        Self { certificate: authority.pem(), ..Self::serve(Router::new(), Some(acceptor)).await }
    }

    /// For a test that has given the loopback interface of its own network namespace that address.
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
        let shared = Arc::<Shared>::default();
        let closing = CancellationToken::new();
        let router = standard_routes().with_state(shared.clone()).merge(routes);
        let router = router.layer(middleware::from_fn_with_state(shared.clone(), count));
        let site = Self {
            port,
            scheme,
            certificate: String::new(),
            shared: shared.clone(),
            _closing: closing.clone().drop_guard(),
        };
        tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
            while let Ok((stream, _)) = listener.accept().await {
                *shared.connections.lock() += 1;
                let router = router.clone();
                let tls = tls.clone();
                tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
                    match tls {
                        Some(tls) => speak(tls.accept(stream).await.ok()?, router).await,
                        None => speak(stream, router).await,
                    }
                }));
            }
        }));
        site
    }

    /// A path that ends in `.js` is served as JavaScript, one under `/.well-known/` as it is, and any other as HTML.
    pub fn put(&self, path: &str, text: impl Into<String>) -> &Self {
        self.shared.pages.lock().insert(path.to_owned(), text.into());
        self
    }

    pub fn url(&self, path: &str) -> String {
        self.url_on("localhost", path)
    }

    pub fn url_on(&self, host: &str, path: &str) -> String {
        format!("{}://{host}:{}{path}", self.scheme, self.port)
    }

    /// The pattern that allows it under the name `localhost`.
    pub fn pattern(&self) -> String {
        format!("localhost:{}", self.port)
    }

    pub fn connections(&self) -> usize {
        *self.shared.connections.lock()
    }

    /// The requests whose address holds `part`.
    pub fn hits(&self, part: &str) -> Vec<Hit> {
        self.shared.hits.lock().iter().filter(|hit| hit.address.contains(part)).cloned().collect()
    }

    pub async fn await_hit(&self, part: &str) -> Hit {
        eventually(&format!("a request for {part}"), async || self.hits(part).pop()).await
    }
}

/// A certificate for `localhost`, in PEM, and what presents it.
pub(crate) fn self_signed() -> (String, TlsAcceptor) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).expect("a certificate");
    (made.cert.pem(), acceptor_for(&made.cert, &made.signing_key))
}

fn acceptor_for(certificate: &rcgen::Certificate, key: &rcgen::KeyPair) -> TlsAcceptor {
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(key.serialize_der());
    #[expect(deprecated, reason = "ring builds quickly, and a fixture needs no post-quantum keys")]
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().expect("a version of TLS").with_no_client_auth();
    let config = config.with_single_cert(vec![certificate.der().clone()], key.into()).expect("a usable certificate");
    Arc::new(config).into()
}

async fn speak(stream: impl AsyncRead + AsyncWrite + Unpin + Send, router: Router) -> Option<()> {
    let server = hyper::server::conn::http1::Builder::new();
    server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await.ok()
}

async fn count(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let address = format!("{host}{}", request.uri());
    shared.hits.lock().push(Hit { method: request.method().to_string(), address, headers: request.headers().clone() });
    next.run(request).await
}

fn standard_routes() -> Router<Arc<Shared>> {
    type Asked = Query<HashMap<String, String>>;
    let number = |asked: &Asked, name: &str| asked[name].parse::<u16>().expect("a number");
    let status = move |asked: Asked| async move {
        (StatusCode::from_u16(number(&asked, "code")).expect("a status"), Html("<title>Status</title>"))
    };
    let slow = move |asked: Asked| async move {
        tokio::time::sleep(std::time::Duration::from_millis(number(&asked, "ms").into())).await;
        Html("<title>Slow</title>slow")
    };
    let with_headers = async |Query(mut asked): Asked| {
        let status = asked.remove("code").map_or(StatusCode::OK, |code| code.parse().expect("a status"));
        (status, HeaderMap::try_from(&asked).expect("valid headers"), Html("<title>Headers</title>"))
    };
    let endless = async |asked: Asked| {
        let start = stream::iter([Ok::<_, Infallible>(format!("<title>Endless</title>begun{:4096}", ""))]);
        ([(header::CONTENT_TYPE, asked["type"].clone())], Body::from_stream(start.chain(stream::pending())))
    };
    let mirror = async |head: Parts, body: String| {
        let headers =
            head.headers.iter().map(|(name, value)| format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes())));
        let credential = head.headers.get(header::AUTHORIZATION).cloned().map(|value| [("x-seen", value)]);
        (credential, format!("{} {}\n{}\n{body}", head.method, head.uri, headers.collect::<String>()))
    };
    let gzip = move |asked: Asked| async move {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(&vec![b'a'; usize::from(number(&asked, "kb")) << 10]).expect("room in memory");
        ([(header::CONTENT_ENCODING, "gzip")], packer.finish().expect("room in memory"))
    };
    let latin1 = async |asked: Asked| {
        ([(header::CONTENT_TYPE, "text/html")], Vec::from_iter(asked["body"].chars().map(|character| character as u8)))
    };
    Router::new()
        .route("/latin1", any(latin1))
        .route("/mirror/{*rest}", any(mirror))
        .route("/basic/{*rest}", any(behind_basic))
        .route("/modules/{*path}", any(module))
        .route("/gzip", any(gzip))
        .route("/header", any(with_headers))
        .route("/endless", any(endless))
        .route("/trickle", any(trickle))
        .route("/echo", any(async |body: Bytes| ([(header::CONTENT_TYPE, "text/plain")], body)))
        .route("/redirect", any(async |asked: Asked| (StatusCode::FOUND, [(header::LOCATION, asked["to"].clone())])))
        .route("/download", any(([(header::CONTENT_DISPOSITION, "attachment; filename=report.csv")], "a,b\n1,2\n")))
        .route("/status", any(status))
        .route("/slow", any(slow))
        .route("/hang", any(std::future::pending::<()>))
        .fallback(page)
}

async fn page(State(shared): State<Arc<Shared>>, request: Request<Body>) -> Response {
    let path = request.uri().path();
    let text = shared.pages.lock().get(path).cloned().unwrap_or_else(|| "<title>Plain</title>plain".to_owned());
    match path {
        _ if path.ends_with(".js") => ([(header::CONTENT_TYPE, "text/javascript")], text).into_response(),
        _ if path.starts_with("/.well-known/") => text.into_response(),
        _ => Html(format!("<!doctype html>{text}")).into_response(),
    }
}

async fn behind_basic(shared: State<Arc<Shared>>, request: Request<Body>) -> Response {
    let wanted = format!("Basic {}", BASE64_STANDARD.encode(format!("zoe:{PASSWORD}")));
    if request.headers().get(header::AUTHORIZATION).is_some_and(|given| *given == wanted) {
        return page(shared, request).await;
    }
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"Staff\"")]).into_response()
}

async fn module(Path(path): Path<String>) -> Response {
    let kind = if path.ends_with(".css") { "text/css" } else { "text/javascript; charset=utf-8" };
    match std::fs::read(format!("{}/../../node_modules/{path}", env!("CARGO_MANIFEST_DIR"))) {
        Ok(bytes) => ([(header::CONTENT_TYPE, kind)], bytes).into_response(),
        Err(_) => StatusCode::NOT_FOUND.into_response(),
    }
}

/// A download that never ends, and takes little room.
async fn trickle() -> impl IntoResponse {
    let chunks = stream::repeat(()).then(async |()| {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        Ok::<_, Infallible>(vec![0; 1024])
    });
    ([(header::CONTENT_DISPOSITION, "attachment; filename=slow.bin")], Body::from_stream(chunks))
}
