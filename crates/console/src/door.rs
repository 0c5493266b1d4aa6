//! Decides from its headers whether a request comes in, and guards every reply.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use guichet_core::{
    network::domain::{Destination, Host},
    text::{cut, visible},
};
use guichet_store::audit::Decision;

use crate::{Console, reply::Fault, view::frame};

/// The pages' script sends the session's key in it. Unlike the cookie, no other port of this machine is given that.
const KEY: &str = "guichet-key";
const NOT_SIGNED_IN: &str = "You are not signed in to the console.";

const GUARDS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) fn header_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn wants_a_page(headers: &HeaderMap) -> bool {
    header_of(headers, "accept").is_some_and(|kinds| kinds.starts_with("text/html"))
}

/// Makes a page of a fault for a browser that came for one, and adds the guards that the reply has not set itself.
pub(crate) async fn finish(request: Request, next: Next) -> Response {
    let wants_a_page = wants_a_page(request.headers());
    let mut response = next.run(request).await;
    if let Some(fault) = response.extensions().get::<Fault>().filter(|_| wants_a_page) {
        response = (fault.status, frame::of_fault(fault)).into_response();
    }
    for (name, value) in GUARDS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(crate) async fn check_source(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    match why_foreign(&console.hosts, request.method(), request.headers()) {
        None => next.run(request).await,
        Some(reason) => {
            console.running.gate.record_turned_away(Decision::Forbidden, &reason).await;
            Fault::new(StatusCode::FORBIDDEN, reason).into_response()
        }
    }
}

/// A web page can make the operator's browser send a request here, but it cannot choose these headers.
fn why_foreign(hosts: &[Host], method: &Method, headers: &HeaderMap) -> Option<String> {
    let header = |name| header_of(headers, name);
    let shown = |text| visible(cut(text, 100));
    let named = header("host").unwrap_or_default();
    let is_ours = |Destination { host, .. }: Destination| match &host {
        Host::Address(address) if address.is_loopback() => true,
        _ => host.is_localhost() || hosts.contains(&host),
    };
    if !format!("http://{named}").parse().ok().as_ref().and_then(Destination::of).is_some_and(is_ours) {
        return Some(format!(
            "The Host \"{}\" is not the console's. List it in allowed_hosts, in config.toml.",
            shown(named)
        ));
    }
    let is_same = |origin: &&str| origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(named));
    if let Some(origin) = header(header::ORIGIN.as_str()).filter(|origin| !is_same(origin)) {
        return Some(format!("The console refuses requests from the web page \"{}\".", shown(origin)));
    }
    let is_a_visit = method == Method::GET && header("sec-fetch-dest") == Some("document");
    let is_from_elsewhere = header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    (is_from_elsewhere && !is_a_visit).then(|| "The console refuses requests from other web pages.".to_owned())
}

/// A browser sends the cookie to every port of the host, so a request also needs the key or, to read, the ticket.
pub(crate) async fn require_session(State(console): State<Arc<Console>>, mut request: Request, next: Next) -> Response {
    let refusal = || Fault::new(StatusCode::UNAUTHORIZED, NOT_SIGNED_IN).into_response();
    let locked = || (StatusCode::UNAUTHORIZED, frame::locked(NOT_SIGNED_IN)).into_response();
    let Some(session) = console.session_of(request.headers()) else {
        return if is_link_to_request(&request) { locked() } else { refusal() };
    };
    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let has_ticket = query.any(|(name, value)| name == "ticket" && session.has_ticket(&value));
    if session.has_key(header_of(request.headers(), KEY)) || only_reads && has_ticket {
        request.extensions_mut().insert(session);
        next.run(request).await
    } else if only_reads && wants_a_page(request.headers()) {
        locked()
    } else {
        refusal()
    }
}

/// Such a link is followed from a chat on another site, and the browser then leaves the strict cookie out. The empty
/// page that it gets asks again, with the cookie and the key.
fn is_link_to_request(request: &Request) -> bool {
    request.method() == Method::GET
        && wants_a_page(request.headers())
        && request.uri().path() == "/approvals"
        && request.uri().query().is_some_and(|query| query.starts_with("request="))
}
