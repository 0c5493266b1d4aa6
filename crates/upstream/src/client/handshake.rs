//! Finds out which era of the protocol an upstream speaks, and opens a session in it.

use guichet_core::settings::upstream::Transport;
use hyper::header::HeaderValue;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::{
    capabilities::Capabilities,
    exchange::exchange,
    listener::listen_to_legacy_stream,
    request::{STATELESS_PROTOCOL_VERSION, UpstreamRequest, client_info},
    session::{Era, Session},
};
use crate::{
    error::{UNSUPPORTED_PROTOCOL_VERSION, UpstreamError, UpstreamResult},
    http::header_value,
    transport::{
        HttpTransport,
        headers::{PROTOCOL_VERSION, SESSION_ID},
    },
};

const SESSION_PROTOCOL_VERSION: &str = "2025-11-25";
/// A server that refuses our version and yet lists it is asked once more.
const MAX_DISCOVER_ATTEMPTS: usize = 2;

pub(super) async fn open_session(
    transport: &HttpTransport,
    known_era: Option<Era>,
    capabilities: Capabilities,
) -> UpstreamResult<Session> {
    let settings = &transport.context.server.settings;
    let connect_timeout = transport.context.connect_timeout();
    if settings.transport == Transport::Jsonrpc {
        return Ok(Session::new(Era::Bare));
    }
    let may_be_stateless =
        settings.transport == Transport::Http && settings.stateless && known_era != Some(Era::Sessions);
    // An older server may never answer a method that it does not know.
    if may_be_stateless
        && let Ok(outcome) = timeout(connect_timeout, try_stateless(transport)).await
        && let Some(session) = outcome?
    {
        return Ok(session);
    }
    timeout(connect_timeout, initialize(transport, capabilities))
        .await
        .map_err(|_| UpstreamError::connect_timed_out(connect_timeout))?
}

/// Gives `None` for an older server, which answers in all manner of ways.
async fn try_stateless(transport: &HttpTransport) -> UpstreamResult<Option<Session>> {
    let mut session = Session::new(Era::Stateless);
    session.headers.insert(PROTOCOL_VERSION, HeaderValue::from_static(STATELESS_PROTOCOL_VERSION));
    let request = UpstreamRequest::new("server/discover", Map::new());
    for _ in 0..MAX_DISCOVER_ATTEMPTS {
        match exchange(transport, &session, &request).await {
            Ok(answer) if lists_stateless_version(&answer.result["supportedVersions"]) => {
                session.note_server(answer.result);
                return Ok(Some(session));
            }
            Err(UpstreamError::Rpc(error))
                if error["code"] == UNSUPPORTED_PROTOCOL_VERSION
                    && lists_stateless_version(&error["data"]["supported"]) => {}
            Err(
                error @ (UpstreamError::Unreachable(_)
                | UpstreamError::Busy { .. }
                | UpstreamError::Unauthorized
                | UpstreamError::InsufficientScope(_)
                | UpstreamError::Local(_)),
            ) => return Err(error),
            _ => break,
        }
    }
    Ok(None)
}

fn lists_stateless_version(versions: &Value) -> bool {
    versions.as_array().is_some_and(|versions| versions.iter().any(|version| version == STATELESS_PROTOCOL_VERSION))
}

async fn initialize(transport: &HttpTransport, capabilities: Capabilities) -> UpstreamResult<Session> {
    let settings = &transport.context.server.settings;
    let mut session = Session::new(Era::Sessions);
    if settings.transport == Transport::Sse {
        session.legacy_endpoint = Some(listen_to_legacy_stream(transport, &session.inbox).await?);
    }
    let mut params = Map::new();
    params.insert("protocolVersion".to_owned(), SESSION_PROTOCOL_VERSION.into());
    params.insert("capabilities".to_owned(), capabilities.to_json());
    params.insert("clientInfo".to_owned(), client_info());

    let answer = exchange(transport, &session, &UpstreamRequest::new("initialize", params)).await?;
    if let Some(id) = answer.session_id {
        session.headers.insert(SESSION_ID, id);
    }
    let version = answer.result["protocolVersion"].as_str().unwrap_or(SESSION_PROTOCOL_VERSION);
    session.headers.insert(PROTOCOL_VERSION, header_value(version)?);
    session.note_server(answer.result);
    session.client_capabilities = capabilities;
    session.notify(transport, &json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;
    Ok(session)
}
