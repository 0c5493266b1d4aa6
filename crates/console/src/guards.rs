//! The middleware that decides from its headers whether a request comes in, and that protects every response.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode},
    middleware::Next,
    response::{IntoResponse, Response},
};
use guichet_admin::audit_log::{self, Decision};
use guichet_core::{
    network::domain::{Destination, Host},
    text::{cut, visible},
};

use crate::{reply::ConsoleError, state::ConsoleState, view::layout};

/// The pages' script sends the session's key in this header. Unlike the cookie, the key goes to no other port.
const KEY_HEADER: &str = "guichet-key";
const NOT_SIGNED_IN: &str = "You are not signed in to the console.";
const MAX_QUOTED_HEADER_CHARS: usize = 100;

const SECURITY_HEADERS: [(&str, &str); 7] = [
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

/// A header that is not ASCII reads as `?`, so that it does not pass for one that is absent.
pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn wants_html(headers: &HeaderMap) -> bool {
    header_text(headers, "accept").is_some_and(|media_types| media_types.starts_with("text/html"))
}

/// Makes a page of an error for a browser that came for one, and adds each security header that the response lacks.
pub(crate) async fn finish_response(request: Request, next: Next) -> Response {
    let wants_html = wants_html(request.headers());
    let mut response = next.run(request).await;
    if wants_html && let Some(error) = response.extensions().get::<ConsoleError>() {
        response = (error.status, layout::error_page(error)).into_response();
    }
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(crate) async fn refuse_foreign_requests(
    State(console): State<Arc<ConsoleState>>,
    request: Request,
    next: Next,
) -> Response {
    match check_source(&console.hosts, request.method(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(reason) => {
            audit_log::record_turned_away(&console.admin, Decision::Forbidden, &reason).await;
            ConsoleError::new(StatusCode::FORBIDDEN, reason).into_response()
        }
    }
}

/// A web page can make the operator's browser send a request here, but it cannot choose these headers.
fn check_source(hosts: &[Host], method: &Method, headers: &HeaderMap) -> Result<(), String> {
    let header = |name| header_text(headers, name);
    let quote = |text| visible(cut(text, MAX_QUOTED_HEADER_CHARS));
    let host = header("host").unwrap_or_default();
    if !is_console_host(host, hosts) {
        let host = quote(host);
        return Err(format!("The Host \"{host}\" is not the console's. List it in allowed_hosts, in config.toml."));
    }
    if let Some(origin) = header("origin")
        && !origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
    {
        return Err(format!("The console refuses requests from the web page \"{}\".", quote(origin)));
    }
    let is_navigation = method == Method::GET && header("sec-fetch-dest") == Some("document");
    let is_cross_site = header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    if is_cross_site && !is_navigation {
        return Err("The console refuses requests from other web pages.".to_owned());
    }
    Ok(())
}

fn is_console_host(host_header: &str, hosts: &[Host]) -> bool {
    let Ok(url) = format!("http://{host_header}").parse() else { return false };
    let Some(Destination { host, .. }) = Destination::of(&url) else { return false };
    matches!(&host, Host::Address(address) if address.is_loopback()) || host.is_localhost() || hosts.contains(&host)
}

/// A browser sends the cookie to every port of the host, so a request also needs the key or, to read, the ticket.
pub(crate) async fn require_session(
    State(console): State<Arc<ConsoleState>>,
    mut request: Request,
    next: Next,
) -> Response {
    let refusal = || ConsoleError::new(StatusCode::UNAUTHORIZED, NOT_SIGNED_IN).into_response();
    let locked_page = || (StatusCode::UNAUTHORIZED, layout::locked_page(NOT_SIGNED_IN)).into_response();
    let Some(session) = console.find_session(request.headers()) else {
        return if is_link_to_approval(&request) { locked_page() } else { refusal() };
    };
    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let has_ticket = query.any(|(name, value)| name == "ticket" && session.has_ticket(&value));
    let has_key = header_text(request.headers(), KEY_HEADER).is_some_and(|key| session.has_key(key));
    if has_key || only_reads && has_ticket {
        request.extensions_mut().insert(session);
        next.run(request).await
    } else if only_reads && wants_html(request.headers()) {
        locked_page()
    } else {
        refusal()
    }
}

/// Such a link is followed from a chat on another site, and the browser then leaves the strict cookie out. The empty
/// page that it gets asks again, with the cookie and the key.
fn is_link_to_approval(request: &Request) -> bool {
    request.method() == Method::GET
        && wants_html(request.headers())
        && request.uri().path() == "/approvals"
        && request.uri().query().is_some_and(|query| query.starts_with("request="))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_console_answers_only_to_loopback_and_the_listed_hosts() {
        let listed = [Host::parse("guichet.example").unwrap()];
        let hosts = ["127.0.0.1:9316", "localhost", "guichet.example:443", "other.example", ""];
        assert_eq!(hosts.map(|host| is_console_host(host, &listed)), [true, true, true, false, false]);
    }
}
