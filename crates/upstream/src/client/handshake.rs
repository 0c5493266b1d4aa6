//! Finds out which era of the protocol an upstream speaks, and opens a session in it.

use std::time::Duration;

use guichet_core::settings::upstream::Transport;
use hyper::header::HeaderValue;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::{
    capabilities::Capabilities,
    exchange::exchange,
    listener::listen_to_legacy_stream,
    pipe::Pipe,
    request::{STATELESS_PROTOCOL_VERSION, UpstreamRequest, client_info},
    session::{Era, Session},
};
use crate::{
    error::{UNSUPPORTED_PROTOCOL_VERSION, UpstreamError, UpstreamResult},
    http::{Endpoint, header_value},
    transport::{
        HttpTransport,
        headers::{PROTOCOL_VERSION, SESSION_ID},
    },
};

const SESSION_PROTOCOL_VERSION: &str = "2025-11-25";
/// A server that refuses our version and yet lists it is asked once more.
const MAX_DISCOVER_ATTEMPTS: usize = 2;
/// A program takes longer to start than a host does to answer.
const MIN_START_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn open_session(
    transport: &HttpTransport,
    known_era: Option<Era>,
    capabilities: Capabilities,
) -> UpstreamResult<Session> {
    let settings = &transport.context.server.settings;
    let connect_timeout = transport.context.connect_timeout();
    if let Endpoint::Local { declaration, launcher } = &transport.context.server.endpoint {
        let mut session = Session::new(Era::Sessions);
        session.pipe = Some(Pipe::open(&transport.context, declaration, launcher, &session.inbox).await?);
        return greet_process(transport, session, capabilities, connect_timeout.max(MIN_START_TIMEOUT)).await;
    }
    if settings.transport == Transport::Jsonrpc {
        return Ok(Session::new(Era::Bare));
    }
    let may_be_stateless =
        settings.transport == Transport::Http && settings.stateless && known_era != Some(Era::Sessions);
    let mut session = Session::new(Era::Stateless);
    // An older server may never answer a method that it does not know.
    if may_be_stateless
        && let Ok(is_stateless) = timeout(connect_timeout, try_stateless(transport, &mut session)).await
        && is_stateless?
    {
        return Ok(session);
    }
    let mut session = Session::new(Era::Sessions);
    let initializing = timeout(connect_timeout, initialize(transport, &mut session, capabilities));
    initializing.await.map_err(|_| UpstreamError::connect_timed_out(connect_timeout))??;
    Ok(session)
}

/// The handshake is tried first, since an older program may end at a method that it does not know.
async fn greet_process(
    transport: &HttpTransport,
    mut session: Session,
    capabilities: Capabilities,
    start_timeout: Duration,
) -> UpstreamResult<Session> {
    let greeting = async {
        let refusal = match initialize(transport, &mut session, capabilities).await {
            Err(refusal @ UpstreamError::Rpc(_)) => refusal,
            outcome => return outcome,
        };
        session.era = Era::Stateless;
        session.client_capabilities = Capabilities::ALL;
        if try_stateless(transport, &mut session).await? { Ok(()) } else { Err(refusal) }
    };
    if let Ok(outcome) = timeout(start_timeout, greeting).await {
        return outcome.map(|()| session);
    }
    let output = session.pipe.map(|pipe| pipe.process.recent_output()).unwrap_or_default();
    Err(UpstreamError::Unreachable(format!("It answered no handshake within {} s.\n{output}", start_timeout.as_secs())))
}

/// Gives `false` for an older server, which answers in all manner of ways.
async fn try_stateless(transport: &HttpTransport, session: &mut Session) -> UpstreamResult<bool> {
    session.headers.insert(PROTOCOL_VERSION, HeaderValue::from_static(STATELESS_PROTOCOL_VERSION));
    let request = UpstreamRequest::new("server/discover", Map::new());
    for _ in 0..MAX_DISCOVER_ATTEMPTS {
        match exchange(transport, session, &request).await {
            Ok(answer) if lists_stateless_version(&answer.result["supportedVersions"]) => {
                session.note_server(answer.result);
                return Ok(true);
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
    Ok(false)
}

fn lists_stateless_version(versions: &Value) -> bool {
    versions.as_array().is_some_and(|versions| versions.iter().any(|version| version == STATELESS_PROTOCOL_VERSION))
}

async fn initialize(
    transport: &HttpTransport,
    session: &mut Session,
    capabilities: Capabilities,
) -> UpstreamResult<()> {
    let settings = &transport.context.server.settings;
    if settings.transport == Transport::Sse {
        session.legacy_endpoint = Some(listen_to_legacy_stream(transport, &session.inbox).await?);
    }
    let mut params = Map::new();
    params.insert("protocolVersion".to_owned(), SESSION_PROTOCOL_VERSION.into());
    params.insert("capabilities".to_owned(), capabilities.to_json());
    params.insert("clientInfo".to_owned(), client_info());

    let answer = exchange(transport, session, &UpstreamRequest::new("initialize", params)).await?;
    if let Some(id) = answer.session_id {
        session.headers.insert(SESSION_ID, id);
    }
    let version = answer.result["protocolVersion"].as_str().unwrap_or(SESSION_PROTOCOL_VERSION);
    session.headers.insert(PROTOCOL_VERSION, header_value(version)?);
    session.note_server(answer.result);
    session.client_capabilities = capabilities;
    session.notify(transport, &json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await
}
