//! The agents' port. It checks and adapts each request, and rmcp speaks the protocol.

use std::{pin::pin, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Path, Request, State},
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use futures::future::join_all;
use guichet_core::{blocking, error::Refusal, names::ConversationId};
use guichet_gate::Gate;
use guichet_net::{connection_limits::max_agent_connections, listener};
use http_body_util::BodyExt;
use rmcp::{
    model::ServerResult,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
    },
};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    admission::AllowedHosts,
    body::read_body,
    files,
    headers::{
        SESSION_HEADER, accepts_event_stream, asks_for_chat_keys, names_revision_or_method, read_conversation,
        read_session, read_trace, read_user,
    },
    response::{APPLICATION_JSON, Rejection, json_response},
    sessions::Sessions,
};
use crate::{
    envelope::{Envelope, MAX_MESSAGE_BYTES, Payload},
    handler::{Handler, ParkedCalls, PlainCall},
    request_info::RequestInfo,
    rpc_error::RpcError,
};

const COMPACT_PATH: &str = "/mcp/compact";
const NO_OAUTH: &str = "Guichet needs a valid token, and has no OAuth. `guichet connect CLIENT --agent NAME` prints a \
    configuration with a new token.";

type McpService = StreamableHttpService<Handler, LocalSessionManager>;

struct McpServer {
    gate: Arc<Gate>,
    hosts: AllowedHosts,
    sessions: Sessions,
    session_service: McpService,
    stateless_service: McpService,
}

#[derive(Serialize)]
struct Reply<'a> {
    jsonrpc: &'static str,
    id: &'a Value,
    result: ServerResult,
}

/// Takes requests until `draining`, and returns once they are answered. `closing` ends the event streams that are open.
pub async fn serve_http(
    listener: TcpListener,
    gate: Arc<Gate>,
    hosts: AllowedHosts,
    draining: CancellationToken,
    closing: CancellationToken,
) {
    let router = Router::new()
        .route("/", any(handle_mcp))
        .route("/mcp", any(handle_mcp))
        .route("/mcp/", any(handle_mcp))
        .route(COMPACT_PATH, any(handle_mcp))
        .route("/files", any(handle_files))
        .route("/files/", any(handle_files))
        .route("/files/{*path}", any(handle_files))
        // A load balancer asks under whatever name it has for the machine, and the answer tells no more than that.
        .route("/healthz", get(handle_health))
        .route("/register", post(refuse_registration))
        .fallback((StatusCode::NOT_FOUND, "Nothing is here. MCP is at /mcp.\n"))
        .with_state(Arc::new(McpServer::new(gate, hosts, &closing)));
    listener::serve_http(listener, router, max_agent_connections(), draining).await;
}

async fn handle_mcp(State(server): State<Arc<McpServer>>, request: Request) -> Result<Response, Rejection> {
    let (parts, body) = request.into_parts();
    let info = server.admit(&parts).await?;
    match (&parts.method, &info.session) {
        (&Method::POST, _) => {
            let response = server.handle_post(parts, info, body).await;
            if let Err(rejection) = &response {
                server.gate.record_rejected_request(Refusal::Invalid.into(), &rejection.error.message).await;
            }
            response
        }
        (&Method::GET, Some(_)) => {
            let event_stream = server.session_service.handle(Request::from_parts(parts, body)).await;
            Ok(event_stream.map(Body::new))
        }
        (&Method::DELETE, Some(session)) => {
            let key = info.identity.for_user(None).conversation_key(session.clone());
            server.sessions.close(&key).await;
            Ok(StatusCode::OK.into_response())
        }
        _ => {
            let hint = "This is Guichet's MCP endpoint. Give its URL to an MCP client, or POST JSON-RPC to it.\n";
            Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")], hint).into_response())
        }
    }
}

async fn handle_files(
    State(server): State<Arc<McpServer>>,
    path: Option<Path<String>>,
    request: Request,
) -> Result<Response, Rejection> {
    let (parts, body) = request.into_parts();
    let info = server.admit(&parts).await?;
    let path = path.map(|Path(path)| path).unwrap_or_default();
    Ok(files::handle_request(&server.gate, info, parts.method, &path, body).await)
}

async fn handle_health(State(server): State<Arc<McpServer>>) -> (StatusCode, &'static str) {
    if server.gate.is_healthy() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n") }
}

/// A client that is refused tries OAuth, and shows the user only how its registration failed.
async fn refuse_registration() -> (StatusCode, Json<Value>) {
    (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_client_metadata", "error_description": NO_OAUTH})))
}

impl McpServer {
    fn new(gate: Arc<Gate>, hosts: AllowedHosts, closing: &CancellationToken) -> Self {
        let sessions = Sessions::new(gate.clone());
        let parked = Arc::<ParkedCalls>::default();
        let new_service = |has_sessions: bool| {
            let config = StreamableHttpServerConfig::default()
                .disable_allowed_hosts()
                .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
                .with_sse_retry(None)
                .with_cancellation_token(closing.clone())
                .with_legacy_session_mode(has_sessions)
                .with_json_response(!has_sessions);
            let gate = gate.clone();
            let parked = parked.clone();
            let new_handler = move || Ok(Handler::new(gate.clone(), parked.clone()));
            StreamableHttpService::new(new_handler, sessions.manager.clone(), config)
        };
        Self { session_service: new_service(true), stateless_service: new_service(false), sessions, gate, hosts }
    }

    async fn admit(&self, request: &Parts) -> Result<RequestInfo, Rejection> {
        let identity = self.hosts.admit(&self.gate, request).await?;
        let Parts { headers, uri, .. } = request;
        let conversation = read_conversation(headers)?;
        let session = read_session(headers)?;
        // Another agent's session is answered like one that does not exist.
        if let Some(session) = &session
            && !self.sessions.touch(&identity.conversation_key(session.clone()))
        {
            return Err(Rejection::new(StatusCode::NOT_FOUND, "There is no such session. Initialize again."));
        }
        Ok(RequestInfo {
            identity: identity.for_user(read_user(headers)?),
            conversation,
            session,
            takes_events: accepts_event_stream(headers),
            is_compact: uri.path() == COMPACT_PATH,
            uses_chat_keys: asks_for_chat_keys(headers),
            is_resumed: false,
            trace: read_trace(headers),
            client_left: CancellationToken::new(),
        })
    }

    async fn handle_post(&self, parts: Parts, info: RequestInfo, body: Body) -> Result<Response, Rejection> {
        let body = read_body(body).await?;
        let serving = pin!(async {
            match Payload::parse(&body).map_err(Rejection::bad_request)? {
                Payload::Single(message) => self.forward_message(parts, info, &body, message).await,
                Payload::Batch(messages) => Ok(self.forward_batch(&parts, &info, &body, messages).await),
            }
        });
        blocking::poll_if(blocking::is_large(body.len()), serving).await
    }

    /// Serves the messages side by side, and answers with all their replies at once.
    async fn forward_batch(
        &self,
        parts: &Parts,
        info: &RequestInfo,
        body: &Bytes,
        messages: Vec<&RawValue>,
    ) -> Response {
        let replies = messages.into_iter().map(async |message| {
            let info = RequestInfo { takes_events: false, client_left: CancellationToken::new(), ..info.clone() };
            match self.forward_message(parts.clone(), info, body, message).await {
                Ok(response) => read_batch_reply(response).await,
                Err(rejection) => Some(rejection.error.to_json()),
            }
        });
        let replies: Vec<_> = join_all(replies).await.into_iter().flatten().collect();
        if replies.is_empty() {
            StatusCode::ACCEPTED.into_response()
        } else {
            json_response(StatusCode::OK, format!("[{}]", replies.join(",")))
        }
    }

    /// Hands `message`, which is a part of `body`, to rmcp. A bare request lacks the headers that rmcp insists on, and
    /// is served without a session.
    async fn forward_message(
        &self,
        mut parts: Parts,
        info: RequestInfo,
        body: &Bytes,
        message: &RawValue,
    ) -> Result<Response, Rejection> {
        let envelope = Envelope::parse(message).map_err(Rejection::bad_request)?;
        if info.session.is_none()
            && !info.uses_chat_keys
            && !names_revision_or_method(&parts.headers)
            && let Some((id, params)) = envelope.tool_call()
            && let Some(call) = PlainCall::parse(params)
        {
            let result = call.run(&self.gate, info).await;
            return Ok(Json(Reply { jsonrpc: "2.0", id, result }).into_response());
        }
        let opens_session = info.takes_events && info.session.is_none() && envelope.has_method("initialize");
        let is_in_session = info.session.is_some() && (info.takes_events || !envelope.is_request());
        let service = if opens_session || is_in_session { &self.session_service } else { &self.stateless_service };

        let identity = info.identity.clone();
        let client_left_guard = info.client_left.clone().drop_guard();
        parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        parts.headers.insert(header::CONTENT_TYPE, APPLICATION_JSON);
        parts.extensions.insert(info);
        let body = match envelope.without_null_arguments(message) {
            Some(mended) => Body::from(mended),
            None => Body::from(body.slice_ref(message.get().as_bytes())),
        };
        let response = Box::pin(service.handle(Request::from_parts(parts, body))).await;

        if response.status() == StatusCode::UNSUPPORTED_MEDIA_TYPE {
            return Err(Rejection::bad_request(envelope.not_mcp()));
        }
        if opens_session && let Some(id) = response.headers().get(SESSION_HEADER).and_then(parse_session_id) {
            self.sessions.register(&identity.for_user(None), id).await;
        }
        // The body is dropped when the connection is, which is how a call in a session learns that its caller left.
        Ok(response.map(|body| {
            Body::new(body.map_err(move |never| {
                let _held = &client_left_guard;
                never
            }))
        }))
    }
}

fn parse_session_id(header: &HeaderValue) -> Option<ConversationId> {
    header.to_str().ok()?.parse().ok()
}

/// A notification has no reply. rmcp gives some refusals as plain text, which a batch needs as JSON.
async fn read_batch_reply(response: Response) -> Option<String> {
    let is_json = response.headers().get(header::CONTENT_TYPE) == Some(&APPLICATION_JSON);
    // The bodies that rmcp makes cannot fail.
    let body = response.into_body().collect().await.ok()?.to_bytes();
    if body.is_empty() {
        return None;
    }
    let text = String::from_utf8_lossy(&body).into_owned();
    Some(if is_json { text } else { RpcError::invalid_request(text).to_json() })
}
