//! Decides from its headers and its connection whether a request may come in, and who sent it.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts};
use guichet_core::{
    network::domain::{Destination, Host},
    text::{cut, visible},
};
use guichet_gate::{
    Gate,
    identity::{AuthenticationError, Identity},
};
use guichet_net::listener::is_from_owner;
use guichet_store::audit::Decision;

use super::response::Rejection;

const MAX_QUOTED_HEADER_CHARS: usize = 100;
const NOT_THE_OWNER: &str = "Only the user who runs Guichet is let in without a token, and not through a proxy. The \
    operator can make a token with `guichet agent add NAME` and `guichet agent token NAME`. Send it in the header \
    \"Authorization: Bearer TOKEN\".";

/// The names under which the server expects to be reached.
pub struct AllowedHosts {
    pub is_bound_to_loopback: bool,
    /// Loopback is allowed besides these, and so is any address when the bind is wider than loopback.
    pub allowed: Vec<Host>,
}

impl AllowedHosts {
    /// Says who sent the request, or audits its refusal.
    pub(crate) async fn admit(&self, gate: &Gate, request: &Parts) -> Result<Identity, Rejection> {
        let identified = self.identify(gate, request).await;
        if let Err(Rejection { status, error }) = &identified {
            let decision = if *status == StatusCode::FORBIDDEN { Decision::Forbidden } else { Decision::Unauthorized };
            gate.record_rejected_request(decision, &error.message).await;
        }
        identified
    }

    async fn identify(&self, gate: &Gate, request: &Parts) -> Result<Identity, Rejection> {
        let host = self.check_host_and_origin(&request.headers)?;
        let identified = match request.headers.get(header::AUTHORIZATION).map(bearer_token) {
            Some(Some(token)) => gate.identify_token(token).await,
            Some(None) => Err(AuthenticationError::BadToken),
            None if !is_from_owner(request) => return Err(Rejection::new(StatusCode::UNAUTHORIZED, NOT_THE_OWNER)),
            None if self.is_bound_to_loopback && is_loopback(&host) => gate.identify_local(),
            None => Err(AuthenticationError::NoToken),
        };
        identified.map_err(|error| {
            let status = match error {
                AuthenticationError::NoToken | AuthenticationError::BadToken => StatusCode::UNAUTHORIZED,
                AuthenticationError::Unchecked(_) => StatusCode::SERVICE_UNAVAILABLE,
            };
            Rejection::new(status, error.to_string())
        })
    }

    /// A web page can make the operator's own browser post here, but it cannot choose these two headers.
    fn check_host_and_origin(&self, headers: &HeaderMap) -> Result<Host, Rejection> {
        let authority = headers.get(header::HOST).map(header_text).unwrap_or_default();
        let server = match parse_destination(&format!("http://{authority}")) {
            Some(server) if self.expects(&server.host) => server,
            _ => {
                let host = visible(cut(&authority, MAX_QUOTED_HEADER_CHARS));
                let message = format!(
                    "The Host \"{host}\" is not this server's. The operator can list it in allowed_hosts, in \
                     config.toml."
                );
                return Err(Rejection::new(StatusCode::FORBIDDEN, message));
            }
        };
        for origin in headers.get_all(header::ORIGIN).iter().map(header_text) {
            if !is_same_origin(&origin, &authority, &server) {
                let origin = visible(cut(&origin, MAX_QUOTED_HEADER_CHARS));
                let message = format!("Requests from the web page \"{origin}\" are refused.");
                return Err(Rejection::new(StatusCode::FORBIDDEN, message));
            }
        }
        Ok(server.host)
    }

    fn expects(&self, host: &Host) -> bool {
        is_loopback(host)
            || self.allowed.contains(host)
            || !self.is_bound_to_loopback && matches!(host, Host::Address(_))
    }
}

/// `authority` is the `Host` header, and `server` is what it names. All the names of loopback count as one.
fn is_same_origin(origin: &str, authority: &str, server: &Destination) -> bool {
    if origin.split_once("://").is_some_and(|(_, origin)| origin.eq_ignore_ascii_case(authority)) {
        return true;
    }
    let Some(origin) = parse_destination(origin) else { return false };
    is_loopback(&origin.host) && is_loopback(&server.host) && origin.port == server.port
}

fn bearer_token(authorization: &HeaderValue) -> Option<&str> {
    let (scheme, token) = authorization.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") { Some(token.trim()) } else { None }
}

fn header_text(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).into_owned()
}

fn parse_destination(url: &str) -> Option<Destination> {
    Destination::of(&url.parse().ok()?)
}

fn is_loopback(host: &Host) -> bool {
    host.is_localhost() || matches!(host, Host::Address(address) if address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_let_in(host: &'static str, origin: Option<&'static str>) -> bool {
        let mut headers = HeaderMap::from_iter([(header::HOST, HeaderValue::from_static(host))]);
        if let Some(origin) = origin {
            headers.insert(header::ORIGIN, HeaderValue::from_static(origin));
        }
        AllowedHosts { is_bound_to_loopback: true, allowed: Vec::new() }.check_host_and_origin(&headers).is_ok()
    }

    #[test]
    fn a_server_on_loopback_expects_no_other_host() {
        let hosts = ["localhost:8080", "127.0.0.1:8080", "shop.example:8080", "192.0.2.1:8080"];
        assert_eq!(hosts.map(|host| is_let_in(host, None)), [true, true, false, false]);
    }

    #[test]
    fn an_origin_must_be_the_server_under_any_name_of_loopback() {
        let origins = ["http://localhost:8080", "http://127.0.0.1:8080", "http://localhost:3000", "null"];
        assert_eq!(origins.map(|origin| is_let_in("localhost:8080", Some(origin))), [true, true, false, false]);
    }
}
