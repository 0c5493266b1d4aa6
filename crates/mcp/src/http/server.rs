//! The agents' port. It checks and adapts each request, and rmcp speaks the protocol.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes, HttpBody},
    extract::{Path, Request, State},
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use futures::future::join_all;
use guichet_core::{
    error::Refusal,
    names::ConversationId,
    trace::{TRACEPARENT, Trace},
};
use guichet_gate::Gate;
use guichet_net::{connection_limits::max_agent_connections, listener};
use http_body_util::BodyExt;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use serde_json::value::RawValue;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    envelope,
    envelope::{Envelope, MAX_MESSAGE_BYTES, Posted, Rejection, RpcError},
    handler::{
        methods::{Handler, Visit},
        parked::Parking,
    },
    http::{
        files,
        guard::{Hosts, conversation, named, user},
        sessions::Sessions,
    },
};

const COMPACT: &str = "/mcp/compact";
const SESSION: &str = "mcp-session-id";
const JSON: HeaderValue = HeaderValue::from_static("application/json");
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

struct Door {
    gate: Arc<Gate>,
    hosts: Hosts,
    sessions: Sessions,
    with_sessions: StreamableHttpService<Handler, LocalSessionManager>,
    stateless: StreamableHttpService<Handler, LocalSessionManager>,
}

/// Takes requests until `draining`, and returns once they are answered. `closing` ends the event streams that are open.
pub async fn serve_http(
    listener: TcpListener,
    gate: Arc<Gate>,
    hosts: Hosts,
    draining: CancellationToken,
    closing: CancellationToken,
) {
    let sessions = Sessions::new(gate.clone());
    let parking = Arc::<Parking>::default();
    let service = |has_sessions: bool| {
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_sse_retry(None)
            .with_cancellation_token(closing.clone())
            .with_legacy_session_mode(has_sessions)
            .with_json_response(!has_sessions);
        let gate = gate.clone();
        let parking = parking.clone();
        StreamableHttpService::new(
            move || Ok(Handler::new(gate.clone(), parking.clone())),
            sessions.manager.clone(),
            config,
        )
    };
    let door = Door { with_sessions: service(true), stateless: service(false), sessions, gate, hosts };
    let router = Router::new()
        .route("/", any(mcp))
        .route("/mcp", any(mcp))
        .route("/mcp/", any(mcp))
        .route(COMPACT, any(mcp))
        .route("/files", any(transfer))
        .route("/files/", any(transfer))
        .route("/files/{*path}", any(transfer))
        // A load balancer asks under whatever name it has for the machine, and the answer tells no more than that.
        .route("/healthz", get(health))
        .fallback((StatusCode::NOT_FOUND, "Nothing is here. MCP is at /mcp.\n"))
        .with_state(Arc::new(door));
    listener::serve_http(listener, router, max_agent_connections(), draining).await;
}

async fn mcp(State(door): State<Arc<Door>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    door.answer(parts, body).await.unwrap_or_else(reject)
}

async fn health(State(door): State<Arc<Door>>) -> (StatusCode, &'static str) {
    if door.gate.is_healthy() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n") }
}

async fn transfer(State(door): State<Arc<Door>>, path: Option<Path<String>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    match door.admit(&parts).await {
        Ok(visit) => {
            files::answer(&door.gate, visit, parts.method, &path.map(|path| path.0).unwrap_or_default(), body).await
        }
        Err(rejection) => reject(rejection),
    }
}

pub(crate) fn reject((status, error): Rejection) -> Response {
    let mut response = json(status, error.to_json());
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

impl Door {
    async fn answer(&self, parts: Parts, body: Body) -> Result<Response, Rejection> {
        let visit = self.admit(&parts).await?;
        match (&parts.method, &visit.session) {
            (&Method::POST, _) => match self.post(parts, visit, body).await {
                Err((status, error)) => {
                    self.gate.record_turned_away(Refusal::Invalid.into(), &error.message).await;
                    Err((status, error))
                }
                answered => answered,
            },
            (&Method::GET, Some(_)) => {
                Ok(self.with_sessions.handle(Request::from_parts(parts, body)).await.map(Body::new))
            }
            (&Method::DELETE, Some(session)) => {
                self.sessions.close(&visit.identity.for_user(None).conversation(session.clone())).await;
                Ok(StatusCode::OK.into_response())
            }
            _ => {
                let hint = "This is Guichet's MCP endpoint. Give its URL to an MCP client, or POST JSON-RPC to it.\n";
                Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")], hint).into_response())
            }
        }
    }

    async fn admit(&self, request: &Parts) -> Result<Visit, Rejection> {
        let identity = self.hosts.admit(&self.gate, request).await?;
        let Parts { headers, uri, .. } = request;
        let conversation = conversation(headers).map_err(bad)?;
        let session: Option<ConversationId> = named(headers, SESSION).map_err(bad)?;
        // Another agent's session is answered like one that does not exist.
        if session.clone().is_some_and(|session| !self.sessions.touch(&identity.conversation(session))) {
            return Err((StatusCode::NOT_FOUND, RpcError::invalid("There is no such session. Initialize again.")));
        }
        let takes_events = headers.get_all(header::ACCEPT).iter().any(|accepted| {
            accepted.to_str().is_ok_and(|accepted| accepted.to_ascii_lowercase().contains("text/event-stream"))
        });
        Ok(Visit {
            identity: identity.for_user(user(headers).map_err(bad)?),
            conversation,
            session,
            takes_events,
            is_compact: uri.path() == COMPACT,
            trace: headers.get(TRACEPARENT).and_then(|it| Trace::read(it.to_str().ok()?)),
            left: CancellationToken::new(),
        })
    }

    async fn post(&self, parts: Parts, visit: Visit, body: Body) -> Result<Response, Rejection> {
        let body = receive(body).await?;
        match envelope::read(&body).map_err(bad)? {
            Posted::One(message) => self.relay(parts, visit, body.slice_ref(message.get().as_bytes()), message).await,
            Posted::Batch(messages) => {
                let replies = messages.into_iter().map(async |message| {
                    let visit = Visit { takes_events: false, left: CancellationToken::new(), ..visit.clone() };
                    match self.relay(parts.clone(), visit, body.slice_ref(message.get().as_bytes()), message).await {
                        Ok(response) => read_reply(response).await,
                        Err((_, error)) => Some(error.to_json()),
                    }
                });
                let replies: Vec<_> = join_all(replies).await.into_iter().flatten().collect();
                Ok(if replies.is_empty() {
                    StatusCode::ACCEPTED.into_response()
                } else {
                    json(StatusCode::OK, format!("[{}]", replies.join(",")))
                })
            }
        }
    }

    /// A bare request lacks the headers that rmcp insists on, and is served without a session.
    async fn relay(
        &self,
        mut parts: Parts,
        visit: Visit,
        body: Bytes,
        message: &RawValue,
    ) -> Result<Response, Rejection> {
        let envelope = Envelope::of(message).map_err(bad)?;
        let opens_session =
            visit.takes_events && visit.session.is_none() && envelope.method.as_deref() == Some("initialize");
        let is_in_session = visit.session.is_some() && (visit.takes_events || !envelope.is_request());
        let service = if opens_session || is_in_session { &self.with_sessions } else { &self.stateless };

        let identity = visit.identity.clone();
        let leaving = visit.left.clone().drop_guard();
        parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        parts.headers.insert(header::CONTENT_TYPE, JSON);
        parts.extensions.insert(visit);
        let body = envelope.mended(message).map_or(body, Bytes::from);
        let response = Box::pin(service.handle(Request::from_parts(parts, Body::from(body)))).await;

        if response.status() == StatusCode::UNSUPPORTED_MEDIA_TYPE {
            return Err(bad(envelope.not_mcp()));
        }
        if opens_session && let Some(id) = response.headers().get(SESSION).and_then(|id| id.to_str().ok()?.parse().ok())
        {
            self.sessions.opened(&identity.for_user(None), id).await;
        }
        // The body is dropped when the connection is, which is how a call in a session learns that its caller left.
        Ok(response.map(|body| {
            Body::new(body.map_err(move |never| {
                let _held = &leaving;
                never
            }))
        }))
    }
}

pub(crate) async fn receive(body: Body) -> Result<Bytes, Rejection> {
    let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, RpcError::too_large());
    if body.size_hint().lower() > MAX_MESSAGE_BYTES as u64 {
        return Err(too_large());
    }
    let slow = |_| (StatusCode::REQUEST_TIMEOUT, RpcError::invalid("The request took too long to arrive."));
    let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_MESSAGE_BYTES)).await.map_err(slow)?;
    body.map_err(|_| too_large())
}

async fn read_reply(response: Response) -> Option<String> {
    let is_json = response.headers().get(header::CONTENT_TYPE) == Some(&JSON);
    let body = response.into_body().collect().await.ok()?.to_bytes();
    let text = String::from_utf8_lossy(&body).into_owned();
    (!text.is_empty()).then(|| if is_json { text } else { RpcError::invalid(text).to_json() })
}

pub(crate) fn bad(error: RpcError) -> Rejection {
    (StatusCode::BAD_REQUEST, error)
}

pub(crate) fn json(status: StatusCode, body: String) -> Response {
    (status, [(header::CONTENT_TYPE, JSON)], body).into_response()
}
