//! Signing in: a link that works once gives a session, which lasts a week or until the server stops.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{Query, State},
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use blake3::{Hash, hash};
use guichet_net::listener::is_from_owner;
use guichet_operator::{OperatorAudit, Via};
use guichet_store::{audit::Decision, random};
use maud::html;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    Console,
    door::header_of,
    reply::{Done, Fault, Outcome},
    view::frame,
    visit::Address,
};

const LINK_TTL: Duration = Duration::from_secs(600);
const SESSION_TTL: Duration = Duration::from_secs(7 * 24 * 3600);

/// Each is found by the hash of its secret, so that the time of a look-up tells nothing.
#[derive(Default)]
pub(crate) struct Sessions {
    links: Mutex<HashMap<Hash, Link>>,
    open: Mutex<HashMap<Hash, Session>>,
}

struct Link {
    made: Instant,
    page: Address,
    audience: LinkAudience,
}

/// Who may sign in with a link.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum LinkAudience {
    Anyone,
    /// For a link in a program's arguments, which every user of the machine can read.
    Owner,
}

#[derive(Clone)]
pub(crate) struct Session {
    key: Hash,
    ticket: Hash,
    expires: Instant,
    signed_out: CancellationToken,
}

/// What a browser is given when it signs in.
struct Credentials {
    cookie: String,
    /// For the script to send in a header.
    key: String,
    /// For the addresses of pictures, downloads and streams, which the browser loads without that header.
    ticket: String,
}

impl Session {
    pub(crate) fn has_ticket(&self, ticket: &str) -> bool {
        hash(ticket.as_bytes()) == self.ticket
    }

    pub(crate) fn has_key(&self, key: Option<&str>) -> bool {
        key.is_some_and(|key| hash(key.as_bytes()) == self.key)
    }

    pub(crate) async fn ended(self) {
        let _ = tokio::time::timeout_at(self.expires, self.signed_out.cancelled()).await;
    }
}

impl Sessions {
    /// Returns the code of a link that leads to `page`.
    pub(crate) fn invite(&self, page: Address, audience: LinkAudience) -> String {
        let code = random::name::<32>();
        let mut links = self.links.lock();
        links.retain(|_, link| link.made.elapsed() < LINK_TTL);
        links.insert(hash(code.as_bytes()), Link { made: Instant::now(), page, audience });
        code
    }

    /// A link is not used up by somebody who may not use it.
    fn redeem(&self, code: &str, is_owner: bool) -> Option<Address> {
        let mut links = self.links.lock();
        let code = hash(code.as_bytes());
        if links.get(&code)?.audience == LinkAudience::Owner && !is_owner {
            return None;
        }
        let Link { made, page, .. } = links.remove(&code)?;
        (made.elapsed() < LINK_TTL).then_some(page)
    }

    fn begin(&self) -> Credentials {
        let [cookie, key, ticket] = [(); 3].map(|()| random::name::<40>());
        let session = Session {
            key: hash(key.as_bytes()),
            ticket: hash(ticket.as_bytes()),
            expires: Instant::now() + SESSION_TTL,
            signed_out: CancellationToken::new(),
        };
        self.open.lock().insert(hash(cookie.as_bytes()), session);
        Credentials { cookie, key, ticket }
    }

    fn find(&self, cookie: &str) -> Option<Session> {
        let mut open = self.open.lock();
        open.retain(|_, session| session.expires > Instant::now() && !session.signed_out.is_cancelled());
        open.get(&hash(cookie.as_bytes())).cloned()
    }
}

impl Console {
    /// Cookies know no ports, and a machine may have several consoles.
    fn cookie_name(&self) -> String {
        format!("guichet_{}", self.running.console_port)
    }

    pub(crate) fn session_of(&self, headers: &HeaderMap) -> Option<Session> {
        // Another program's cookie on this host need not be ASCII.
        let cookies = String::from_utf8_lossy(headers.get(header::COOKIE)?.as_bytes());
        let cookies = cookies.split(';').filter_map(|cookie| cookie.trim().split_once('='));
        cookies.filter(|(name, _)| *name == self.cookie_name()).find_map(|(_, value)| self.sessions.find(value))
    }

    pub(crate) fn operator_audit(&self) -> OperatorAudit {
        OperatorAudit { store: self.running.parts.store.clone(), project: None, via: Via::Console }
    }
}

/// It answers with a page that goes on, since a browser would send no strict cookie along a redirect from elsewhere.
pub(crate) async fn sign_in(
    State(console): State<Arc<Console>>,
    Query(query): Query<HashMap<String, String>>,
    request: Parts,
) -> Outcome<Response> {
    let is_owner = is_from_owner(&request);
    let Parts { method, headers, .. } = request;
    if method == Method::HEAD {
        return Ok(().into_response());
    }
    let Some(page) = query.get("code").and_then(|code| console.sessions.redeem(code, is_owner)) else {
        if console.session_of(&headers).is_some() {
            return Ok(frame::forwarding(&Address::new("/"), html! {}).into_response());
        }
        let reason = "That link to the console has been used, or has expired, or is for another user's browser.";
        console.running.gate.record_turned_away(Decision::Unauthorized, reason).await;
        return Err(Fault::new(StatusCode::UNAUTHORIZED, reason));
    };
    let begin = async { anyhow::Ok(console.sessions.begin()) };
    let Credentials { cookie, key, ticket } =
        console.operator_audit().record("console_sign_in", json!({}), begin).await?;
    let secure = if header_of(&headers, "x-forwarded-proto") == Some("https") { "; Secure" } else { "" };
    let name = console.cookie_name();
    let seconds = SESSION_TTL.as_secs();
    let cookie = format!("{name}={cookie}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
    let secrets = html! { div data-key=(key) data-ticket=(ticket) {} };
    Ok(([(header::SET_COOKIE, cookie)], frame::forwarding(&page, secrets)).into_response())
}

pub(crate) async fn sign_out(Extension(session): Extension<Session>) -> Done {
    session.signed_out.cancel();
    Done::quietly().go(Address::new("/"))
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_link_works_once_for_ten_minutes_and_a_session_for_a_week() {
        let sessions = Sessions::default();
        let [early, late] = [(); 2].map(|()| sessions.invite(Address::new("/"), LinkAudience::Anyone));
        let cookie = sessions.begin().cookie;
        advance(Duration::from_secs(599)).await;
        assert!(sessions.redeem(&early, false).is_some() && sessions.redeem(&early, false).is_none());
        advance(Duration::from_secs(1)).await;
        assert!(sessions.redeem(&late, false).is_none() && sessions.find(&cookie).is_some());
        advance(SESSION_TTL).await;
        assert!(sessions.find(&cookie).is_none());
    }
}
