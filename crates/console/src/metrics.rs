//! Serves `/metrics`, which Prometheus reads without signing in. It has numbers, and the names of projects, servers and
//! tools.

use std::sync::{Arc, LazyLock};

use axum::{
    extract::State,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use blake3::{Hash, hash};
use guichet_net::listener::is_from_owner;

use crate::{guards::header_text, state::ConsoleState};

const REFUSAL: &str = "Only the user who runs Guichet reads the metrics without a token. Start the server with a long \
    random value in GUICHET_METRICS_TOKEN, and send that as \"Authorization: Bearer TOKEN\".\n";
const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Hashes are compared in constant time.
static TOKEN_HASH: LazyLock<Option<Hash>> =
    LazyLock::new(|| match std::env::var("GUICHET_METRICS_TOKEN").unwrap_or_default().trim() {
        "" => None,
        token => Some(hash(token.as_bytes())),
    });

pub(crate) async fn send_metrics(State(console): State<Arc<ConsoleState>>, request: Parts) -> Response {
    let token = header_text(&request.headers, "authorization").and_then(|value| value.strip_prefix("Bearer "));
    let has_token = token.is_some_and(|token| Some(hash(token.trim().as_bytes())) == *TOKEN_HASH);
    if !has_token && !is_from_owner(&request) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], REFUSAL).into_response();
    }
    ([(header::CONTENT_TYPE, MEDIA_TYPE)], console.admin.metrics()).into_response()
}
