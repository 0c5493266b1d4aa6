//! Holds what a handshake has settled with an upstream, and tells when the upstream has forgotten it.

use std::sync::Arc;

use guichet_core::secret::Secrets;
use hyper::{HeaderMap, StatusCode};
use serde_json::Value;
use url::Url;

use super::{capabilities::Capabilities, inbox::Inbox, pipe::Pipe};
use crate::{
    error::{UNSUPPORTED_PROTOCOL_VERSION, UpstreamError, UpstreamResult},
    http::RequestContext,
    transport::{ConnectionUse, HttpTransport, headers::SESSION_ID},
};

/// An error's body is searched this far for the word "session".
const MAX_SEARCHED_BYTES: usize = 1000;

/// The family of MCP's revisions that an upstream speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Era {
    /// Each request says who sends it.
    Stateless,
    /// A handshake opens a session.
    Sessions,
    /// The server takes plain JSON-RPC, with no handshake.
    Bare,
}

impl Era {
    /// Names the request that shows a server to be alive, and does nothing else.
    pub(crate) fn ping_method(self) -> &'static str {
        if self == Self::Stateless { "server/discover" } else { "ping" }
    }
}

pub(crate) struct Session {
    pub(crate) era: Era,
    /// The legacy SSE transport takes its messages at this address, and answers them on its stream.
    pub(super) legacy_endpoint: Option<Url>,
    /// A local server takes its messages here, and the session lasts as long as its process.
    pub(super) pipe: Option<Pipe>,
    /// These go with each request.
    pub(super) headers: HeaderMap,
    /// A bare server declares none, so its capabilities are null.
    pub(crate) capabilities: Value,
    /// The server says here how it is to be used.
    pub(crate) instructions: Option<String>,
    /// The server has been told that the client has these capabilities.
    pub(super) client_capabilities: Capabilities,
    pub(crate) inbox: Arc<Inbox>,
}

impl Session {
    pub(super) fn new(era: Era) -> Self {
        Self {
            era,
            legacy_endpoint: None,
            pipe: None,
            headers: HeaderMap::new(),
            capabilities: Value::Null,
            instructions: None,
            client_capabilities: Capabilities::default(),
            inbox: Arc::default(),
        }
    }

    /// Keeps what the server has said of itself in the handshake.
    pub(super) fn note_server(&mut self, mut result: Value) {
        self.capabilities = result["capabilities"].take();
        self.instructions = result["instructions"].as_str().map(str::to_owned);
    }

    pub(super) fn has_id(&self) -> bool {
        self.headers.contains_key(SESSION_ID)
    }

    /// Whether the server keeps state for this session, and so can also speak on a stream of its own.
    pub(super) fn is_stateful(&self) -> bool {
        self.has_id() || self.legacy_endpoint.is_some() || self.pipe.is_some()
    }

    /// A session over legacy SSE ends with its stream, and a process is not used once its secrets have changed.
    pub(super) fn is_alive(&self, secrets: &Secrets) -> bool {
        match &self.pipe {
            Some(pipe) => pipe.process.is_current(secrets),
            None => self.legacy_endpoint.is_none() || self.inbox.is_listening(),
        }
    }

    pub(super) fn post_url(&self, context: &RequestContext) -> UpstreamResult<Url> {
        match &self.legacy_endpoint {
            Some(endpoint) => Ok(endpoint.clone()),
            None => context.url(),
        }
    }

    /// Sends a notification or a reply. Whether the server likes it changes nothing.
    pub(super) async fn notify(&self, transport: &HttpTransport, message: &Value) -> UpstreamResult<()> {
        if let Some(pipe) = &self.pipe {
            return pipe.send(message).await;
        }
        let url = self.post_url(&transport.context)?;
        transport.post(url, self.headers.clone(), message, ConnectionUse::Pooled).await?;
        Ok(())
    }

    /// Whether the server turned a request away unread, as one does that has been restarted or replaced.
    pub(super) fn is_expired_by(&self, error: &UpstreamError) -> bool {
        match error {
            UpstreamError::Http { status, body } if self.is_stateful() => {
                says_session_is_gone(*status, body.as_bytes())
            }
            UpstreamError::Http { status, .. } => self.era != Era::Bare && *status == StatusCode::BAD_REQUEST,
            error => error.has_rpc_code(UNSUPPORTED_PROTOCOL_VERSION),
        }
    }
}

/// The specification says 404. The official SDK's examples, which many servers began as, say 400.
pub(super) fn says_session_is_gone(status: StatusCode, body: &[u8]) -> bool {
    const WORD: &[u8] = b"session";
    match status {
        StatusCode::NOT_FOUND => true,
        StatusCode::BAD_REQUEST => {
            body.windows(WORD.len()).take(MAX_SEARCHED_BYTES).any(|window| window.eq_ignore_ascii_case(WORD))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_400_ends_a_session_only_if_it_speaks_of_one() {
        assert!(says_session_is_gone(StatusCode::BAD_REQUEST, b"No valid Session ID"));
        assert!(!says_session_is_gone(StatusCode::BAD_REQUEST, b"Bad arguments"));
    }
}
