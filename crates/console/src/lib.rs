//! The operator's door: a web console on a port of its own. Pages are made here, and a small script keeps them live.

mod assets;
mod callback;
mod chain;
mod door;
mod events;
mod media;
mod metrics;
mod pages;
mod pulse;
mod reply;
mod sessions;
mod view;
mod visit;

use std::sync::Arc;

use axum::{
    Router, middleware,
    routing::{get, post},
};
use guichet_core::{conversation::ConversationKey, names::ProjectName, network::domain::Host};
use guichet_net::{connection_limits::max_console_connections, listener::serve_http};
use guichet_operator::{Running, gateway::CALLBACK};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{callback::SignIns, chain::Chain, pulse::Pulse, sessions::Sessions, visit::Address};
pub use crate::{callback::serve_callback, sessions::LinkAudience};

pub struct Console {
    running: Arc<Running>,
    /// The names under which it may be reached, besides loopback.
    hosts: Vec<Host>,
    sessions: Sessions,
    sign_ins: SignIns,
    chain: Arc<Chain>,
    pulse: Pulse,
    closing: CancellationToken,
}

type Routes = Router<Arc<Console>>;

impl Console {
    pub fn new(running: Arc<Running>, hosts: Vec<Host>, closing: CancellationToken) -> Arc<Self> {
        let (sessions, sign_ins, chain, pulse) = Default::default();
        Arc::new(Self { running, hosts, sessions, sign_ins, chain, pulse, closing })
    }

    /// A link that signs the operator in, once.
    pub fn link(&self, project: Option<&ProjectName>, audience: LinkAudience) -> String {
        self.link_to(Address::new("/").with("project", project), audience)
    }

    /// The same, to one conversation's browser.
    pub fn link_to_browser(&self, key: &ConversationKey) -> String {
        self.link_to(Address::new("/browser").about(key), LinkAudience::Anyone)
    }

    /// The same, to one request, for the browser of the user who runs Guichet.
    pub fn link_to_request(&self, id: &str) -> String {
        self.link_to(Address::new("/approvals").and("request", id), LinkAudience::Owner)
    }

    fn link_to(&self, page: Address, audience: LinkAudience) -> String {
        format!("http://127.0.0.1:{}/sign-in?code={}", self.running.console_port, self.sessions.invite(page, audience))
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let router = pages::routes()
            .route("/events", get(events::follow))
            .route("/sign-out", post(sessions::sign_out))
            .fallback(async || reply::Fault::not_found("There is no such page."))
            .layer(middleware::from_fn_with_state(self.clone(), door::require_session))
            .route("/sign-in", get(sessions::sign_in))
            .route("/metrics", get(metrics::send))
            .route(CALLBACK, get(callback::come_back))
            .route(assets::ROUTE, get(assets::send))
            .layer(middleware::from_fn_with_state(self.clone(), door::check_source))
            .layer(middleware::from_fn(door::finish));
        let closing = self.closing.clone();
        serve_http(listener, router.with_state(self), max_console_connections(), closing).await;
    }
}
