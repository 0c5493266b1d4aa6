//! `network_export_har`.

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::network::NetworkPolicy,
    spec::{Audience, ToolPolicy},
    tool::{builtin::Builtin, call::Call, output::Saved},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Duration, Instant};
use url::Url;

use super::{passes_filter, save_as::SaveAs};
use crate::state::{
    browser::Browser,
    logs::{masking::MaskedHeaders, traffic::Exchange},
};

/// Once either is used up, the remaining requests go without their responses' bodies.
const MAX_BODY_BYTES: usize = 32 << 20;
const BODIES_TIMEOUT: Duration = Duration::from_secs(20);

/// Saves the requests that network_list shows as a HAR file in the workspace, masked as network_get masks them.
#[derive(Deserialize, JsonSchema)]
pub(super) struct NetworkExportHar {
    #[serde(flatten)]
    save_as: SaveAs,
    /// Only those whose address holds this.
    contains: Option<String>,
    /// Whether to include the responses' text. Default: true.
    bodies: Option<bool>,
}

impl Builtin<Browser> for NetworkExportHar {
    const NAME: &str = "network_export_har";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.audience(Audience::NotThePublic).writes_path();
    type Reply = Saved;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Saved> {
        self.save_as.path()?;
        let context = browser.existing_context(&call.conversation);
        let context = context.ok_or_else(|| ToolError::failed("No request has been made. Call navigate first."))?;
        let exchanges = context.traffic.lock().exchanges.items.clone();
        let policy = call.conversation.network();
        let deadline = Instant::now() + BODIES_TIMEOUT;
        let mut entries = Vec::new();
        let mut bytes = 0;
        for exchange in exchanges.iter().filter(|exchange| passes_filter(&exchange.summary.url, &self.contains)) {
            let body = if self.bodies != Some(false) && bytes < MAX_BODY_BYTES && Instant::now() < deadline {
                exchange.response_body(&policy).await
            } else {
                Err("left out")
            };
            bytes += body.as_ref().map_or(0, String::len);
            entries.push(har_entry(exchange, &policy, exchange.request_body().await, body));
        }
        let creator = json!({"name": "Guichet", "version": env!("CARGO_PKG_VERSION")});
        let mut har = json!({"log": {"version": "1.2", "creator": creator}});
        har["log"]["entries"] = entries.into();
        call.secrets.redactions.apply_within(&mut har);
        call.conversation.passwords.lock().typed_and_seen().apply_within(&mut har);
        self.save_as.save(&context, "network.har", har.to_string().into_bytes()).await
    }
}

/// `body` is the response's text, or why there is none.
fn har_entry(exchange: &Exchange, policy: &NetworkPolicy, sent: Option<String>, body: Result<String, &str>) -> Value {
    let start = jiff::Timestamp::from_millisecond((exchange.wall_time * 1000.0) as i64).unwrap_or_default();
    let time = exchange.summary.duration_ms.unwrap_or(0);
    json!({
        "startedDateTime": format!("{start:.3}"),
        "time": time,
        "request": har_request(exchange, sent),
        "response": har_response(exchange, policy, body),
        "cache": {},
        "timings": {"send": 0, "wait": time, "receive": 0},
    })
}

fn har_request(exchange: &Exchange, body: Option<String>) -> Value {
    let summary = &exchange.summary;
    let headers = exchange.request_headers();
    let query = match Url::parse(&summary.url) {
        Ok(url) => url.query_pairs().map(|(name, value)| har_pair(&name, &value)).collect(),
        Err(_) => Vec::new(),
    };
    let mut request = json!({"method": summary.method, "url": summary.url, "queryString": query});
    if let Some(text) = body {
        request["postData"] = json!({"mimeType": headers.get("content-type").map_or("", String::as_str), "text": text});
    }
    with_shared_fields(request, &headers)
}

fn har_response(exchange: &Exchange, policy: &NetworkPolicy, body: Result<String, &str>) -> Value {
    let summary = &exchange.summary;
    let headers = exchange.response_headers(policy);
    let content = match body {
        Ok(text) => json!({"size": text.len(), "mimeType": exchange.mime_type, "text": text}),
        Err(reason) => json!({"size": summary.bytes, "mimeType": exchange.mime_type, "comment": reason}),
    };
    let response = json!({
        "status": summary.status.unwrap_or(0),
        "statusText": summary.error.as_deref().unwrap_or_default(),
        "redirectURL": headers.get("location").map_or("", String::as_str),
        "content": content,
    });
    with_shared_fields(response, &headers)
}

/// Adds the fields that the format requires of both a request and a response. A size of -1 is unknown.
fn with_shared_fields(mut message: Value, headers: &MaskedHeaders) -> Value {
    message["headers"] = headers.iter().map(|(name, value)| har_pair(name, value)).collect();
    message["httpVersion"] = json!("");
    message["cookies"] = json!([]);
    message["headersSize"] = json!(-1);
    message["bodySize"] = json!(-1);
    message
}

fn har_pair(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}
