//! Builds a request from a tool's arguments, and refuses what an agent may not send.

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::domain::Destination,
    policy::network::{Blocked, Purpose},
    text::{cut, visible},
};
use hyper::{
    Method,
    header::{HOST, HeaderName, HeaderValue},
};
use url::Url;

use crate::http::request::OutboundRequest;

/// These say how a request and its answer are framed, so a tool's values for them are ignored.
const FRAMING_HEADERS: [&str; 6] =
    ["content-length", "transfer-encoding", "connection", "upgrade", "te", "accept-encoding"];
/// TRACE would send the headers back, and CONNECT would open a tunnel.
const FORBIDDEN_METHODS: [Method; 2] = [Method::TRACE, Method::CONNECT];
const MAX_SHOWN_NAME_CHARS: usize = 100;

pub(super) struct ToolRequest {
    pub(super) http: OutboundRequest,
    /// The purpose holds for the first host. Any host that a redirect leads to must be listed.
    pub(super) purpose: Purpose,
    /// Whether the agent chose a header or the method, in which it could send any text.
    pub(super) has_agents_headers: bool,
}

impl ToolRequest {
    pub(super) fn new(method: &str, url: Url, purpose: Purpose) -> ToolResult<Self> {
        let method = match method.to_uppercase().parse() {
            Ok(method) if !FORBIDDEN_METHODS.contains(&method) => method,
            _ => return Err(ToolError::invalid("method is not one that can be sent, such as GET or POST.")),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(ToolError::invalid(
                "An address may hold no user name or password. Send an Authorization header.",
            ));
        }
        Ok(Self { http: OutboundRequest::new(method, url), purpose, has_agents_headers: false })
    }

    pub(super) fn set_header(&mut self, name: &str, value: &str) -> ToolResult<()> {
        let invalid = |reason: &str| {
            ToolError::invalid(format!("The header \"{}\" {reason}", visible(cut(name, MAX_SHOWN_NAME_CHARS))))
        };
        let name = HeaderName::try_from(name).map_err(|_| invalid("has no valid name."))?;
        if name == HOST {
            return Err(invalid("cannot be set: the address decides it."));
        }
        let value = HeaderValue::from_bytes(value.as_bytes());
        let value = value.map_err(|_| invalid("holds a line break or a control character."))?;
        if !FRAMING_HEADERS.contains(&name.as_str()) {
            self.http.headers.insert(name, value);
        }
        Ok(())
    }
}

pub(super) fn web_destination(url: &Url) -> ToolResult<Destination> {
    match url.scheme() {
        "http" | "https" => Ok(Destination::of(url).ok_or(Blocked::NoHost)?),
        _ => Err(ToolError::refused(Refusal::Blocked, "A request goes only to an http or https address.")),
    }
}

#[cfg(test)]
mod tests {
    use hyper::HeaderMap;

    use super::*;

    fn request(method: &str) -> ToolResult<ToolRequest> {
        ToolRequest::new(method, "https://a.example".parse().unwrap(), Purpose::Document)
    }

    #[test]
    fn a_method_that_echoes_or_tunnels_is_refused() {
        assert_eq!(["patch", "trace", "Connect"].map(|method| request(method).is_ok()), [true, false, false]);
    }

    #[test]
    fn a_framing_header_is_ignored() {
        let mut request = request("POST").unwrap();
        request.set_header("Content-Length", "0").unwrap();
        assert_eq!(request.http.headers, HeaderMap::new());
    }
}
