//! `/metrics`, which Prometheus reads without signing in. It has names of projects, servers and tools, and numbers.

use std::sync::{Arc, LazyLock};

use axum::{
    extract::State,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use blake3::{Hash, hash};
use guichet_net::listener::is_from_owner;

use crate::{Console, door::header_of};

const REFUSAL: &str = "Only the user who runs Guichet reads the metrics without a token. Start the server with a long \
    random value in GUICHET_METRICS_TOKEN, and send that as \"Authorization: Bearer TOKEN\".\n";

/// Hashes are compared in constant time.
static TOKEN: LazyLock<Option<Hash>> = LazyLock::new(|| {
    let token = std::env::var("GUICHET_METRICS_TOKEN").ok()?;
    (!token.trim().is_empty()).then(|| hash(token.trim().as_bytes()))
});

pub(crate) async fn send(State(console): State<Arc<Console>>, request: Parts) -> Response {
    let given = header_of(&request.headers, "authorization").and_then(|value| value.strip_prefix("Bearer "));
    let has_token = given.is_some_and(|given| Some(hash(given.trim().as_bytes())) == *TOKEN);
    if !has_token && !is_from_owner(&request) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], REFUSAL).into_response();
    }
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, kind)], console.running.metrics()).into_response()
}
