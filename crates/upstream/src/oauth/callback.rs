//! Listens at the address for which an OAuth client is registered, if that is not the console's.

use std::{io, net::Ipv4Addr};

use axum::{Router, extract::RawQuery, http::StatusCode};
use guichet_core::error::ToolResult;
use guichet_net::listener::serve_http;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

const MAX_CONNECTIONS: usize = 16;

/// Hands the query of each request to `finish`, which returns the server's name, until the guard is dropped.
pub(super) async fn listen<Finishing: Future<Output = ToolResult<String>> + Send>(
    port: u16,
    finish: impl Fn(String) -> Finishing + Clone + Send + Sync + 'static,
) -> io::Result<DropGuard> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let answer = move |RawQuery(query): RawQuery| async move {
        match finish(query.unwrap_or_default()).await {
            Ok(server) => (StatusCode::OK, format!("Signed in to {server}. You can close this page.")),
            Err(error) => (StatusCode::BAD_REQUEST, error.to_string()),
        }
    };
    let closing = CancellationToken::new();
    guichet_core::spawn(serve_http(listener, Router::new().fallback(answer), MAX_CONNECTIONS, closing.clone()));
    Ok(closing.drop_guard())
}
