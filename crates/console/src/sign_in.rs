//! Signs the operator in with a link, and out again.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Extension,
    extract::{Query, State},
    http::{Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use guichet_admin::audit_log::{self, Decision};
use guichet_net::listener::is_from_owner;
use maud::html;

use crate::{
    guards::header_text,
    href::Href,
    reply::{ActionReply, ConsoleError, ConsoleResult},
    state::{
        ConsoleState,
        sessions::{Credentials, SESSION_TTL, Session},
    },
    view::layout,
};

/// Answers with a page that goes on, since a browser would send no strict cookie along a redirect from elsewhere.
pub(crate) async fn sign_in(
    State(console): State<Arc<ConsoleState>>,
    Query(query): Query<HashMap<String, String>>,
    request: Parts,
) -> ConsoleResult<Response> {
    // A program that only checks the link must not use it up.
    if request.method == Method::HEAD {
        return Ok(().into_response());
    }
    let is_owner = is_from_owner(&request);
    let Some(page) = query.get("code").and_then(|code| console.sessions.redeem_link(code, is_owner)) else {
        if console.find_session(&request.headers).is_some() {
            return Ok(layout::forwarding_page(&Href::new("/"), html! {}).into_response());
        }
        let reason = "That link to the console has been used, or has expired, or is for another user's browser.";
        audit_log::record_turned_away(&console.admin, Decision::Unauthorized, reason).await;
        return Err(ConsoleError::new(StatusCode::UNAUTHORIZED, reason));
    };
    let Credentials { cookie, key, ticket } =
        audit_log::record_console_sign_in(console.admin.home_admin(), || console.sessions.begin()).await?;
    let secure = if header_text(&request.headers, "x-forwarded-proto") == Some("https") { "; Secure" } else { "" };
    let name = console.cookie_name();
    let seconds = SESSION_TTL.as_secs();
    let cookie = format!("{name}={cookie}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
    let secrets = html! { div data-key=(key) data-ticket=(ticket) {} };
    Ok(([(header::SET_COOKIE, cookie)], layout::forwarding_page(&page, secrets)).into_response())
}

pub(crate) async fn sign_out(Extension(session): Extension<Session>) -> ActionReply {
    session.end();
    ActionReply::silent().then_go_to(Href::new("/"))
}
