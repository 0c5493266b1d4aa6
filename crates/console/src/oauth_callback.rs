//! Takes a browser that comes back from an upstream's sign-in. It hands the code on, and sees no token.
//!
//! Only the `state` of a sign-in that the operator began gets anywhere, so the route needs no session.

use std::sync::Arc;

use axum::{
    Router,
    extract::{RawQuery, State},
    http::StatusCode,
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
use guichet_admin::servers::{self, OAUTH_CALLBACK_PATH, UpstreamAdmin};
use guichet_core::{error::ToolResult, text::visible_lines};
use guichet_net::{connection_limits::max_console_connections, listener::serve_http};
use maud::html;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{assets, guards, href::Href, state::ConsoleState, view::layout};

pub(crate) async fn handle_callback(State(console): State<Arc<ConsoleState>>, RawQuery(query): RawQuery) -> Response {
    let query = query.unwrap_or_default();
    // A sign-in that a command began is not among these.
    let pending = console.upstream_logins.take(&query);
    let outcome = servers::finish_login(&console.admin, &query).await;
    let project = pending.as_ref().and_then(|pending| console.admin.project(&pending.project));
    let (Ok(server), Some(project)) = (&outcome, project) else {
        return outcome_page(outcome, pending.map(|pending| Href::new("/servers").with("project", pending.project)));
    };
    let servers_page = Href::new("/servers/one").with("project", &project.name).with("server", server);
    let upstreams = UpstreamAdmin::of_running_server(&console.admin, project);
    upstreams.note_signed_in(server);
    if upstreams.last_discovery(server).is_none() {
        // The server's page, which comes next, tells of a failure.
        let _ = upstreams.test(server).await;
    }
    layout::forwarding_page(&servers_page, html! {}).into_response()
}

/// Serves only the callback, for a command that signs in while no server runs.
pub async fn serve_oauth_callback(listener: TcpListener, upstreams: UpstreamAdmin, closing: CancellationToken) {
    let handle_callback = async move |RawQuery(query): RawQuery| {
        outcome_page(upstreams.finish_login(&query.unwrap_or_default()).await, None)
    };
    let router = Router::new()
        .route(OAUTH_CALLBACK_PATH, get(handle_callback))
        .route(assets::ROUTE, get(assets::send_asset))
        .layer(middleware::from_fn(guards::finish_response));
    serve_http(listener, router, max_console_connections(), closing).await;
}

fn outcome_page(outcome: ToolResult<String>, way_back: Option<Href>) -> Response {
    match outcome {
        Ok(server) => {
            let body = html! { p { "You can close this tab." } };
            layout::bare_page(&format!("Signed in to {server}"), body).into_response()
        }
        Err(error) => {
            let body = html! {
                p { (error.message) }
                @if let Some(detail) = error.detail { pre { (visible_lines(&detail)) } }
                @if let Some(href) = way_back { p { a href=(href) { "Back to the servers" } } }
            };
            (StatusCode::BAD_REQUEST, layout::bare_page("Not signed in", body)).into_response()
        }
    }
}
