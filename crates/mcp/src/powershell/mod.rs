//! The port of `guichet powershell`, which answers as `mcp-powershell-http.ps1` does.

mod tool;

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use guichet_core::{error::Refusal, settings::powershell::OLD_TOOL};
use guichet_gate::{Gate, identity::Identity};
use guichet_net::{connection_limits::max_agent_connections, listener::serve_http};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use self::tool::OUTPUT_CHARS;
use crate::{
    Hosts, envelope,
    envelope::{Posted, Rejection, RpcError},
    http::{
        guard::{conversation, user},
        server::{bad, json, receive, reject},
    },
};

/// The first is the original's.
const REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

pub struct Door {
    pub gate: Arc<Gate>,
    pub hosts: Hosts,
    /// The web pages that may call, such as `https://app.example`.
    pub origins: Vec<String>,
}

pub async fn serve(listener: TcpListener, door: Arc<Door>, closing: CancellationToken) {
    let router = Router::new().fallback(handle_request).with_state(door);
    serve_http(listener, router, max_agent_connections(), closing).await;
}

async fn handle_request(State(door): State<Arc<Door>>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let is_listed = |origin: &&HeaderValue| door.origins.iter().any(|listed| *origin == listed);
    let origin = parts.headers.get(header::ORIGIN).filter(is_listed).cloned();
    if origin.is_some() {
        parts.headers.remove(header::ORIGIN);
    }
    let mut response = door.answer(parts, body).await.unwrap_or_else(reject);
    if let Some(origin) = origin {
        let names = "Authorization, Content-Type, Guichet-Conversation, Guichet-User, Mcp-Protocol-Version";
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("POST, OPTIONS")),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static(names)),
            (header::VARY, HeaderValue::from_static("Origin")),
        ]);
    }
    response
}

/// PowerShell finds a key whatever its letter case.
fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    let found = object.as_object().into_iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case(key));
    found.map_or(&Value::Null, |(_, value)| value)
}

impl Door {
    async fn answer(&self, parts: Parts, body: Body) -> Result<Response, Rejection> {
        let Parts { method, headers, .. } = &parts;
        if method == Method::OPTIONS {
            return Ok(StatusCode::OK.into_response());
        }
        if method != Method::POST {
            let refusal = json(StatusCode::METHOD_NOT_ALLOWED, RpcError::invalid("Only POST is served.").to_json());
            return Ok(([(header::ALLOW, "POST, OPTIONS")], refusal).into_response());
        }
        let identity = self.hosts.admit(&self.gate, &parts).await?;
        let answered = async {
            let request = read(&receive(body).await?).map_err(bad)?;
            self.dispatch(identity, headers, &request).await
        };
        let answered = answered.await;
        if let Err((_, error)) = &answered {
            tracing::warn!("A request was refused. {}", error.message);
            self.gate.record_turned_away(Refusal::Invalid.into(), &error.message).await;
        }
        answered
    }

    async fn dispatch(&self, identity: Identity, headers: &HeaderMap, request: &Value) -> Result<Response, Rejection> {
        let id = field(request, "id");
        let params = field(request, "params");
        let method = field(request, "method").as_str().unwrap_or_default().to_lowercase();
        tracing::debug!("A request for {:?}.", guichet_core::text::cut(&method, 100));
        let refuse = |code, message: &str| (StatusCode::OK, RpcError::new(id, code, message));
        let result = match method.as_str() {
            _ if request.as_object().is_some_and(|all| !all.keys().any(|key| key.eq_ignore_ascii_case("id"))) => {
                return Ok(StatusCode::ACCEPTED.into_response());
            }
            "initialize" => json!({
                "protocolVersion": REVISIONS.into_iter().find(|it| params["protocolVersion"] == *it).unwrap_or(REVISIONS[0]),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "guichet-powershell", "version": env!("CARGO_PKG_VERSION")},
            }),
            "ping" => json!({}),
            "tools/list" => json!({"tools": [tool::declaration()]}),
            "tools/call" => match field(params, "name").as_str().filter(|name| !name.is_empty()) {
                None => return Err(refuse(-32602, "The params lack the tool's name.")),
                Some(name) if !name.eq_ignore_ascii_case(OLD_TOOL) => {
                    return Err(refuse(-32601, "There is no such tool. The only one is run-script."));
                }
                Some(_) => {
                    let arguments = tool::arguments(field(params, "arguments")).map_err(|why| refuse(-32602, why))?;
                    let conversation = conversation(headers).map_err(bad)?.unwrap_or_default();
                    tool::call(&self.gate, identity.for_user(user(headers).map_err(bad)?), conversation, arguments)
                        .await
                }
            },
            _ => return Ok(reject(refuse(-32601, "There is no such method."))),
        };
        Ok(json(StatusCode::OK, json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string()))
    }
}

fn read(body: &[u8]) -> Result<Value, RpcError> {
    if body.trim_ascii().is_empty() {
        return Err(RpcError::invalid("The request has no body."));
    }
    let request = match envelope::read(body)? {
        Posted::One(message) => serde_json::from_str(message.get()).unwrap_or_default(),
        Posted::Batch(_) => Value::Null,
    };
    if field(&request, "jsonrpc") == "2.0" && field(&request, "method").is_string() {
        Ok(request)
    } else {
        Err(RpcError::new(field(&request, "id"), -32600, r#"A request has "jsonrpc": "2.0" and a method."#))
    }
}
