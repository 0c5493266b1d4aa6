//! The routes that every [`crate::Site`] has. Each handler says what its route does.

use std::{collections::HashMap, convert::Infallible, io::Write, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Path, Query, Request, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{Html, IntoResponse, Response},
    routing::any,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::needs::require;

/// The password of `/basic/…` and of the shop. It has characters that a URL and JSON each spell in their own way.
pub const PASSWORD: &str = "corr\"ect h0rse&é";

const TRICKLE_INTERVAL: Duration = Duration::from_millis(50);

/// The pages that a test has put on a site, by path.
pub(crate) type Pages = Arc<Mutex<HashMap<String, String>>>;
type Parameters = Query<HashMap<String, String>>;

pub(crate) fn standard_routes(pages: Pages) -> Router {
    Router::new()
        .route("/basic/{*rest}", any(page_behind_basic_auth))
        .route("/download", any(download))
        .route("/echo", any(echo))
        .route("/endless", any(endless))
        .route("/gzip", any(gzip))
        .route("/hang", any(std::future::pending::<()>))
        .route("/header", any(with_headers))
        .route("/latin1", any(latin1))
        .route("/mirror/{*rest}", any(mirror))
        .route("/modules/{*path}", any(npm_module))
        .route("/redirect", any(redirect))
        .route("/slow", any(slow))
        .route("/status", any(status))
        .route("/trickle", any(trickle))
        .fallback(page)
        .with_state(pages)
}

/// Serves what the test has put at the path, or else a plain page.
async fn page(State(pages): State<Pages>, request: Request) -> Response {
    let path = request.uri().path();
    let text = pages.lock().get(path).cloned().unwrap_or_else(|| "<title>Plain</title>plain".to_owned());
    if path.ends_with(".js") {
        ([(header::CONTENT_TYPE, "text/javascript")], text).into_response()
    } else if path.starts_with("/.well-known/") {
        text.into_response()
    } else {
        Html(format!("<!doctype html>{text}")).into_response()
    }
}

/// `/basic/…` serves its page only to `zoe` with [`PASSWORD`].
async fn page_behind_basic_auth(pages: State<Pages>, request: Request) -> Response {
    let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("zoe:{PASSWORD}")));
    if request.headers().get(header::AUTHORIZATION).is_some_and(|given| *given == expected) {
        return page(pages, request).await;
    }
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"Staff\"")]).into_response()
}

/// `/download` is a small file to save.
async fn download() -> impl IntoResponse {
    ([(header::CONTENT_DISPOSITION, "attachment; filename=report.csv")], "a,b\n1,2\n")
}

/// `/echo` sends the request's body back.
async fn echo(body: Bytes) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain")], body)
}

/// `/endless?type=TYPE` begins a body, and never ends it.
async fn endless(parameters: Parameters) -> impl IntoResponse {
    let start = stream::iter([Ok::<_, Infallible>(format!("<title>Endless</title>begun{:4096}", ""))]);
    ([(header::CONTENT_TYPE, parameters["type"].clone())], Body::from_stream(start.chain(stream::pending())))
}

/// `/gzip?kb=N` has a body that unpacks to that size.
async fn gzip(parameters: Parameters) -> impl IntoResponse {
    let kilobytes: usize = parameters["kb"].parse().expect("a number");
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&vec![b'a'; kilobytes << 10]).expect("room in memory");
    ([(header::CONTENT_ENCODING, "gzip")], encoder.finish().expect("room in memory"))
}

/// `/header?NAME=VALUE` answers with those headers. The parameter `code` sets the status.
async fn with_headers(Query(mut parameters): Parameters) -> impl IntoResponse {
    let status = parameters.remove("code").map_or(StatusCode::OK, |code| code.parse().expect("a status"));
    (status, HeaderMap::try_from(&parameters).expect("valid headers"), Html("<title>Headers</title>"))
}

/// `/latin1?body=TEXT` sends the text with one byte a character, and names no encoding.
async fn latin1(parameters: Parameters) -> impl IntoResponse {
    let bytes = Vec::from_iter(parameters["body"].chars().map(|character| character as u8));
    ([(header::CONTENT_TYPE, "text/html")], bytes)
}

/// `/mirror/…` sends the whole request back as text, and its `Authorization` in a header as well.
async fn mirror(head: Parts, body: String) -> impl IntoResponse {
    let mut text = format!("{} {}\n", head.method, head.uri);
    for (name, value) in &head.headers {
        text += &format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
    }
    let credential = head.headers.get(header::AUTHORIZATION).cloned().map(|value| [("x-seen", value)]);
    (credential, format!("{text}\n{body}"))
}

/// `/modules/…` serves the packages from npm.
async fn npm_module(Path(path): Path<String>) -> Response {
    require("node");
    let content_type = if path.ends_with(".css") { "text/css" } else { "text/javascript; charset=utf-8" };
    match std::fs::read(format!("{}/../../node_modules/{path}", env!("CARGO_MANIFEST_DIR"))) {
        Ok(bytes) => ([(header::CONTENT_TYPE, content_type)], bytes).into_response(),
        Err(_) => StatusCode::NOT_FOUND.into_response(),
    }
}

/// `/redirect?to=URL` redirects there.
async fn redirect(parameters: Parameters) -> impl IntoResponse {
    (StatusCode::FOUND, [(header::LOCATION, parameters["to"].clone())])
}

/// `/slow?ms=N` answers after that time.
async fn slow(parameters: Parameters) -> impl IntoResponse {
    tokio::time::sleep(Duration::from_millis(parameters["ms"].parse().expect("a number"))).await;
    Html("<title>Slow</title>slow")
}

/// `/status?code=N` answers with that status.
async fn status(parameters: Parameters) -> impl IntoResponse {
    let status: StatusCode = parameters["code"].parse().expect("a status");
    (status, Html("<title>Status</title>"))
}

/// `/trickle` is a download that never ends, and takes little room.
async fn trickle() -> impl IntoResponse {
    let chunks = stream::repeat(()).then(async |()| {
        tokio::time::sleep(TRICKLE_INTERVAL).await;
        Ok::<_, Infallible>(vec![0; 1024])
    });
    ([(header::CONTENT_DISPOSITION, "attachment; filename=slow.bin")], Body::from_stream(chunks))
}
