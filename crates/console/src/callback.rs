//! Where a browser comes back from an upstream's sign-in. It hands the code on, and sees no token. Only the `state` of
//! a sign-in that the operator began gets anywhere, so the route needs no session.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{RawQuery, State},
    http::StatusCode,
    middleware,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use guichet_core::{error::ToolResult, names::ProjectName, text::visible_lines};
use guichet_net::{connection_limits::max_console_connections, listener::serve_http};
use guichet_operator::gateway::CALLBACK;
use guichet_upstream::{Login, Upstreams};
use maud::html;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{Console, assets, door, view::frame, visit::Address};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);

/// Those that were begun in the console, by `state`.
#[derive(Default)]
pub(crate) struct SignIns(Mutex<HashMap<String, Begun>>);

struct Begun {
    project: ProjectName,
    moment: Instant,
    /// Dropping it calls the sign-in off.
    _login: Login,
}

impl SignIns {
    pub(crate) fn expect(&self, project: ProjectName, login: Login) {
        let mut all = self.0.lock();
        all.retain(|_, begun| begun.moment.elapsed() < SIGN_IN_TIMEOUT);
        all.insert(
            state_in(login.url.query().unwrap_or_default()),
            Begun { project, moment: Instant::now(), _login: login },
        );
    }
}

fn state_in(query: &str) -> String {
    let states = url::form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "state");
    states.last().map(|(_, state)| state.into_owned()).unwrap_or_default()
}

pub(crate) async fn come_back(State(console): State<Arc<Console>>, RawQuery(query): RawQuery) -> Response {
    let query = query.unwrap_or_default();
    let running = &console.running;
    let begun = console.sign_ins.0.lock().remove(&state_in(&query)).filter(|it| it.moment.elapsed() < SIGN_IN_TIMEOUT);
    let outcome = running.parts.upstreams.finish_login(&query).await;
    let (Ok(server), Some(operator)) = (&outcome, begun.as_ref().and_then(|it| running.gate.operator(&it.project)))
    else {
        return page(outcome, begun.map(|begun| Address::new("/servers").with("project", Some(begun.project))))
            .into_response();
    };
    let project = operator.project();
    let gateway = running.gateway(console.operator_audit().of(project.name.clone()));
    gateway.signed_in(&project, server);
    if running.parts.upstreams.discovery(&project.name, server).is_none() {
        // Its page tells of a failure.
        let _ = gateway.test(&project, server).await;
    }
    let its_page = Address::new("/servers/one").with("project", Some(&project.name)).with("server", Some(server));
    frame::forwarding(&its_page, html! {}).into_response()
}

/// For a command that signs in while no server runs.
pub async fn serve_callback(listener: TcpListener, upstreams: Arc<Upstreams>, closing: CancellationToken) {
    let come_back =
        async move |RawQuery(query): RawQuery| page(upstreams.finish_login(&query.unwrap_or_default()).await, None);
    let router = Router::new().route(CALLBACK, get(come_back)).route(assets::ROUTE, get(assets::send));
    serve_http(listener, router.layer(middleware::from_fn(door::finish)), max_console_connections(), closing).await;
}

fn page(outcome: ToolResult<String>, way_back: Option<Address>) -> (StatusCode, Html<String>) {
    match outcome {
        Ok(server) => {
            (StatusCode::OK, frame::bare(&format!("Signed in to {server}"), html! { p { "You can close this tab." } }))
        }
        Err(error) => {
            let body = html! {
                p { (error.message) }
                @if let Some(detail) = error.detail { pre { (visible_lines(&detail)) } }
                @if let Some(address) = way_back { p { a href=(address) { "Back to the servers" } } }
            };
            (StatusCode::BAD_REQUEST, frame::bare("Not signed in", body))
        }
    }
}
