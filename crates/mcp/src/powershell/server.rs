//! Serves the few methods that the original has, as leniently as it does.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use guichet_core::{error::Refusal, settings::powershell::TOOL_ALIAS, text::cut};
use guichet_gate::{Gate, identity::Identity};
use guichet_net::{connection_limits::max_agent_connections, listener::serve_http};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    fields::{field, find_field},
    run_script,
};
use crate::{
    envelope::Payload,
    http::{
        AllowedHosts, Rejection,
        headers::{read_conversation, read_user},
        json_response, read_body,
    },
    rpc_error::{INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, RpcError},
};

/// The first revision is the original's.
const REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
const ALLOWED_METHODS: &str = "POST, OPTIONS";
const ALLOWED_HEADERS: &str = "Authorization, Content-Type, Guichet-Conversation, Guichet-User, Mcp-Protocol-Version";
const MAX_LOGGED_METHOD_CHARS: usize = 100;

pub struct PowerShellServer {
    pub gate: Arc<Gate>,
    pub hosts: AllowedHosts,
    /// The web pages that may call, such as `https://app.example`.
    pub origins: Vec<String>,
}

pub async fn serve(listener: TcpListener, door: Arc<PowerShellServer>, closing: CancellationToken) {
    let router = Router::new().fallback(handle_request).with_state(door);
    serve_http(listener, router, max_agent_connections(), closing).await;
}

async fn handle_request(State(door): State<Arc<PowerShellServer>>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let allowed_origin = door.take_allowed_origin(&mut parts.headers);
    let mut response = door.respond(parts, body).await.into_response();
    if let Some(origin) = allowed_origin {
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static(ALLOWED_METHODS)),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static(ALLOWED_HEADERS)),
            (header::VARY, HeaderValue::from_static("Origin")),
        ]);
    }
    response
}

impl PowerShellServer {
    /// Takes the `Origin` header out if the operator lists it, since [`AllowedHosts::admit`] refuses every other web page.
    fn take_allowed_origin(&self, headers: &mut HeaderMap) -> Option<HeaderValue> {
        let origin = headers.get(header::ORIGIN)?;
        if self.origins.iter().any(|allowed| origin == allowed) { headers.remove(header::ORIGIN) } else { None }
    }

    async fn respond(&self, parts: Parts, body: Body) -> Result<Response, Rejection> {
        if parts.method == Method::OPTIONS {
            return Ok(StatusCode::OK.into_response());
        }
        if parts.method != Method::POST {
            let rejection = Rejection::new(StatusCode::METHOD_NOT_ALLOWED, "Only POST is served.");
            return Ok(([(header::ALLOW, ALLOWED_METHODS)], rejection).into_response());
        }
        let identity = self.hosts.admit(&self.gate, &parts).await?;
        let response = self.handle_post(identity, &parts.headers, body).await;
        if let Err(Rejection { error, .. }) = &response {
            tracing::warn!("A request was refused. {}", error.message);
            self.gate.record_rejected_request(Refusal::Invalid.into(), &error.message).await;
        }
        response
    }

    async fn handle_post(&self, identity: Identity, headers: &HeaderMap, body: Body) -> Result<Response, Rejection> {
        let request = parse_request(&read_body(body).await?).map_err(Rejection::bad_request)?;
        let method = field(&request, "method").as_str().unwrap_or_default().to_lowercase();
        tracing::debug!("A request for {:?}.", cut(&method, MAX_LOGGED_METHOD_CHARS));
        // A notification has no id.
        let Some(id) = find_field(&request, "id") else { return Ok(StatusCode::ACCEPTED.into_response()) };
        let params = field(&request, "params");
        let result = match method.as_str() {
            "initialize" => initialize_result(params),
            "ping" => json!({}),
            "tools/list" => json!({"tools": [run_script::declaration()]}),
            "tools/call" => self.call_tool(identity, headers, id, params).await?,
            // Clients try optional methods as a matter of course, so this is not audited as a refusal.
            _ => return Ok(refusal(id, METHOD_NOT_FOUND, "There is no such method.").into_response()),
        };
        Ok(json_response(StatusCode::OK, json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string()))
    }

    async fn call_tool(
        &self,
        identity: Identity,
        headers: &HeaderMap,
        id: &Value,
        params: &Value,
    ) -> Result<Value, Rejection> {
        let name = field(params, "name").as_str().unwrap_or_default();
        if name.is_empty() {
            return Err(refusal(id, INVALID_PARAMS, "The params lack the tool's name."));
        }
        if !name.eq_ignore_ascii_case(TOOL_ALIAS) {
            return Err(refusal(id, METHOD_NOT_FOUND, "There is no such tool. The only one is run-script."));
        }
        let arguments = run_script::translate_arguments(field(params, "arguments"))
            .map_err(|reason| refusal(id, INVALID_PARAMS, reason))?;
        let conversation = read_conversation(headers)?.unwrap_or_default();
        let identity = identity.for_user(read_user(headers)?);
        Ok(run_script::call(&self.gate, identity, conversation, arguments).await)
    }
}

fn parse_request(body: &[u8]) -> Result<Value, RpcError> {
    if body.trim_ascii().is_empty() {
        return Err(RpcError::invalid_request("The request has no body."));
    }
    // A batch, or a message that cannot be read, is refused below like any other that has no method.
    let request = match Payload::parse(body)? {
        Payload::Single(message) => serde_json::from_str(message.get()).unwrap_or_default(),
        Payload::Batch(_) => Value::Null,
    };
    if field(&request, "jsonrpc") == "2.0" && field(&request, "method").is_string() {
        Ok(request)
    } else {
        Err(RpcError::new(field(&request, "id"), INVALID_REQUEST, r#"A request has "jsonrpc": "2.0" and a method."#))
    }
}

fn initialize_result(params: &Value) -> Value {
    let requested = REVISIONS.into_iter().find(|revision| params["protocolVersion"] == *revision);
    json!({
        "protocolVersion": requested.unwrap_or(REVISIONS[0]),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "guichet-powershell", "version": env!("CARGO_PKG_VERSION")},
    })
}

/// The original answers a well-formed request with 200, even to refuse it.
fn refusal(id: &Value, code: i32, message: &str) -> Rejection {
    Rejection { status: StatusCode::OK, error: RpcError::new(id, code, message) }
}
