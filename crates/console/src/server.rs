//! Serves the console, and makes the links that sign the operator in to it.

use std::sync::Arc;

use axum::{
    middleware,
    routing::{get, post},
};
use guichet_admin::{RuntimeAdmin, servers::OAUTH_CALLBACK_PATH};
use guichet_core::{conversation::ConversationKey, names::ProjectName, network::domain::Host};
use guichet_net::{connection_limits::max_console_connections, listener::serve_http};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    assets, events, guards,
    href::Href,
    metrics, oauth_callback, pages,
    reply::ConsoleError,
    sign_in,
    state::{ConsoleState, sessions::LinkAudience},
};

#[derive(Clone)]
pub struct Console {
    state: Arc<ConsoleState>,
}

impl Console {
    /// The console may be reached under the names in `hosts`, besides loopback.
    pub fn new(admin: RuntimeAdmin, hosts: Vec<Host>, closing: CancellationToken) -> Self {
        Self { state: Arc::new(ConsoleState::new(admin, hosts, closing)) }
    }

    /// Makes a link that signs the operator in, once.
    pub fn link(&self, project: Option<&ProjectName>, audience: LinkAudience) -> String {
        self.link_to(Href::new("/").with_optional("project", project), audience)
    }

    /// Makes a link that signs in and leads to one conversation's browser.
    pub fn link_to_browser(&self, key: &ConversationKey) -> String {
        self.link_to(Href::new("/browser").for_conversation(key), LinkAudience::Anyone)
    }

    /// Makes a link that signs in and leads to one request. It works only for the user who runs Guichet.
    pub fn link_to_request(&self, id: &str) -> String {
        self.link_to(Href::new("/approvals").with("request", id), LinkAudience::Owner)
    }

    fn link_to(&self, page: Href, audience: LinkAudience) -> String {
        let code = self.state.sessions.create_link(page, audience);
        format!("http://127.0.0.1:{}/sign-in?code={code}", self.state.admin.console_port())
    }

    /// Each layer guards only the routes above it.
    pub async fn serve(self, listener: TcpListener) {
        let state = self.state;
        let router = pages::routes()
            .route("/events", get(events::stream_events))
            .route("/sign-out", post(sign_in::sign_out))
            .fallback(async || ConsoleError::not_found("There is no such page."))
            .layer(middleware::from_fn_with_state(state.clone(), guards::require_session))
            .route("/sign-in", get(sign_in::sign_in))
            .route("/metrics", get(metrics::send_metrics))
            .route(OAUTH_CALLBACK_PATH, get(oauth_callback::handle_callback))
            .route(assets::ROUTE, get(assets::send_asset))
            .layer(middleware::from_fn_with_state(state.clone(), guards::refuse_foreign_requests))
            .layer(middleware::from_fn(guards::finish_response));
        let closing = state.closing.clone();
        serve_http(listener, router.with_state(state), max_console_connections(), closing).await;
    }
}
