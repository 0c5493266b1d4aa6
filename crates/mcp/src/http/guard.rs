//! Decides from its headers and its connection whether a request may come in, and who sent it.

use std::str::FromStr;

use axum::http::{HeaderMap, StatusCode, header, request::Parts};
use guichet_core::{
    names::{BadName, ConversationId, UserName},
    network::domain::{Destination, Host},
    text::{cut, visible},
};
use guichet_gate::{
    Gate,
    identity::{Identity, Unidentified},
};
use guichet_net::listener::is_from_owner;
use guichet_store::audit::Decision;

use crate::envelope::{Rejection, RpcError};

const CONVERSATION: &str = "guichet-conversation";
const USER: &str = "guichet-user";
const NOT_THE_OWNER: &str = "Only the user who runs Guichet is let in without a token, and not through a proxy. The \
    operator can make a token with `guichet agent add NAME` and `guichet agent token NAME`. Send it in the header \
    \"Authorization: Bearer TOKEN\".";

/// The names under which the server expects to be reached.
pub struct Hosts {
    pub is_bound_to_loopback: bool,
    /// Besides loopback, and besides any address when the bind is wider.
    pub allowed: Vec<Host>,
}

impl Hosts {
    /// A refusal is audited.
    pub(crate) async fn admit(&self, gate: &Gate, request: &Parts) -> Result<Identity, Rejection> {
        let identified = self.identify(gate, request).await;
        if let Err((status, error)) = &identified {
            let decision = if *status == StatusCode::FORBIDDEN { Decision::Forbidden } else { Decision::Unauthorized };
            gate.record_turned_away(decision, &error.message).await;
        }
        identified
    }

    async fn identify(&self, gate: &Gate, request: &Parts) -> Result<Identity, Rejection> {
        let headers = &request.headers;
        let host = self.check(headers).map_err(|reason| (StatusCode::FORBIDDEN, RpcError::invalid(reason)))?;
        let is_from_here = self.is_bound_to_loopback && is_loopback(&host);
        let identity = match headers.get(header::AUTHORIZATION).map(|value| value.to_str().ok()?.split_once(' ')) {
            Some(Some((scheme, token))) if scheme.eq_ignore_ascii_case("bearer") => gate.identify(token.trim()).await,
            Some(_) => Err(Unidentified::BadToken),
            None if !is_from_owner(request) => {
                return Err((StatusCode::UNAUTHORIZED, RpcError::invalid(NOT_THE_OWNER)));
            }
            None if is_from_here => gate.local(),
            None => Err(Unidentified::NoToken),
        };
        identity.map_err(|error| {
            let status = match error {
                Unidentified::NoToken | Unidentified::BadToken => StatusCode::UNAUTHORIZED,
                Unidentified::Unchecked(_) => StatusCode::SERVICE_UNAVAILABLE,
            };
            (status, RpcError::invalid(error.to_string()))
        })
    }

    /// A web page can make the operator's own browser post here, but it cannot choose these two headers.
    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<Host, String> {
        let text = |value: &header::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let destination = |url: &str| Destination::of(&url.parse().ok()?);
        let named = headers.get(header::HOST).map(text).unwrap_or_default();
        let is_expected = |host: &Host| {
            is_loopback(host)
                || self.allowed.contains(host)
                || !self.is_bound_to_loopback && matches!(host, Host::Address(_))
        };
        let Some(ours) = destination(&format!("http://{named}")).filter(|ours| is_expected(&ours.host)) else {
            return Err(format!(
                "The Host \"{}\" is not this server's. The operator can list it in allowed_hosts, in config.toml.",
                visible(cut(&named, 100))
            ));
        };
        for origin in headers.get_all(header::ORIGIN).iter().map(text) {
            let is_ours = origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(&named))
                || destination(&origin).is_some_and(|origin| {
                    is_loopback(&origin.host) && is_loopback(&ours.host) && origin.port == ours.port
                });
            if !is_ours {
                return Err(format!("Requests from the web page \"{}\" are refused.", visible(cut(&origin, 100))));
            }
        }
        Ok(ours.host)
    }
}

pub(crate) fn named<Name: FromStr<Err = BadName>>(headers: &HeaderMap, header: &str) -> Result<Option<Name>, RpcError> {
    let value = headers.get(header).map(|value| String::from_utf8_lossy(value.as_bytes()).parse());
    value.transpose().map_err(|error| RpcError::invalid(format!("The header {header}: {error}")))
}

pub(crate) fn conversation(headers: &HeaderMap) -> Result<Option<ConversationId>, RpcError> {
    if headers.get(CONVERSATION).is_some_and(|name| name.is_empty()) {
        return Err(RpcError::invalid(
            "The header Guichet-Conversation is empty. If a headersHelper should fill it, trust this folder in Claude Code.",
        ));
    }
    named(headers, CONVERSATION)
}

/// A host may send the header empty for a visitor who has not signed in.
pub(crate) fn user(headers: &HeaderMap) -> Result<Option<UserName>, RpcError> {
    if headers.get(USER).is_some_and(|name| name.is_empty()) { Ok(None) } else { named(headers, USER) }
}

fn is_loopback(host: &Host) -> bool {
    host.is_localhost() || matches!(host, Host::Address(address) if address.is_loopback())
}
