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

use super::{holds, output_file::SaveAs};
use crate::state::{
    browser::Browser,
    logs::{masking::Headers, traffic::Exchange},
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
        self.save_as.chosen()?;
        let context = browser.existing(&call.conversation);
        let context = context.ok_or_else(|| ToolError::failed("No request has been made. Call navigate first."))?;
        let exchanges = context.traffic.lock().exchanges.items.clone();
        let policy = call.conversation.network();
        let deadline = Instant::now() + BODIES_TIMEOUT;
        let mut entries = Vec::new();
        let mut bytes = 0;
        for exchange in exchanges.iter().filter(|exchange| holds(&exchange.summary.url, &self.contains)) {
            let body = if self.bodies != Some(false) && bytes < MAX_BODY_BYTES && Instant::now() < deadline {
                exchange.response_body(&policy).await
            } else {
                Err("left out")
            };
            bytes += body.as_ref().map_or(0, String::len);
            entries.push(entry(exchange, &policy, exchange.request_body().await, body));
        }
        let creator = json!({"name": "Guichet", "version": env!("CARGO_PKG_VERSION")});
        let mut har = json!({"log": {"version": "1.2", "creator": creator}});
        har["log"]["entries"] = entries.into();
        call.secrets.redactions.apply_within(&mut har);
        call.conversation.passwords.lock().typed_and_seen().apply_within(&mut har);
        self.save_as.save(&context, "network.har", har.to_string().into_bytes()).await
    }
}

fn entry(exchange: &Exchange, policy: &NetworkPolicy, sent: Option<String>, body: Result<String, &str>) -> Value {
    let summary = &exchange.summary;
    let [request_headers, response_headers] = exchange.headers(policy);
    let pair = |name: &str, value: &str| json!({"name": name, "value": value});
    let message = |headers: &Headers, mut own: Value| {
        own["headers"] = headers.iter().map(|(name, value)| pair(name, value)).collect();
        (own["httpVersion"], own["cookies"], own["headersSize"], own["bodySize"]) =
            (json!(""), json!([]), json!(-1), json!(-1));
        own
    };
    let query =
        Url::parse(&summary.url).map(|url| Vec::from_iter(url.query_pairs().map(|(name, value)| pair(&name, &value))));
    let mut request = json!({"method": summary.method, "url": summary.url, "queryString": query.unwrap_or_default()});
    if let Some(text) = sent {
        request["postData"] =
            json!({"mimeType": request_headers.get("content-type").map_or("", String::as_str), "text": text});
    }
    let mut content =
        json!({"size": body.as_ref().map_or(summary.bytes, |text| text.len() as u64), "mimeType": exchange.mime_type});
    match body {
        Ok(text) => content["text"] = text.into(),
        Err(why) => content["comment"] = why.into(),
    }
    let response = json!({
        "status": summary.status.unwrap_or(0),
        "statusText": summary.error.as_deref().unwrap_or_default(),
        "redirectURL": response_headers.get("location").map_or("", String::as_str),
        "content": content,
    });
    let started = jiff::Timestamp::from_millisecond((exchange.started * 1000.0) as i64).unwrap_or_default();
    let time = summary.duration_ms.unwrap_or(0);
    json!({
        "startedDateTime": format!("{started:.3}"),
        "time": time,
        "request": message(&request_headers, request),
        "response": message(&response_headers, response),
        "cache": {},
        "timings": {"send": 0, "wait": time, "receive": 0},
    })
}
