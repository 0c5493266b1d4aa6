//! The `Network` domain: what a page asks for and receives. Each `timestamp` is in seconds on Chromium's own clock, and
//! each `wall_time` in seconds since 1970.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::command::commands;

commands! {
    "Network.emulateNetworkConditions": EmulateNetworkConditions;
    "Network.enable": Enable;
    "Network.getRequestPostData": GetRequestPostData<'_> => Body;
    "Network.getResponseBody": GetResponseBody<'_> => Body;
    "Network.setBlockedURLs": SetBlockedUrls<'_>;
}

/// A throughput of -1 is unlimited.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EmulateNetworkConditions {
    pub(crate) offline: bool,
    pub(crate) latency: u32,
    pub(crate) download_throughput: i32,
    pub(crate) upload_throughput: i32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Enable {
    pub(crate) max_total_buffer_size: usize,
    pub(crate) max_resource_buffer_size: usize,
    pub(crate) max_post_data_size: usize,
    pub(crate) enable_durable_messages: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GetRequestPostData<'a> {
    pub(crate) request_id: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GetResponseBody<'a> {
    pub(crate) request_id: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Body {
    #[serde(alias = "postData")]
    pub(crate) body: String,
    /// An older Chromium leaves this out for a request's body.
    #[serde(default)]
    pub(crate) base64_encoded: bool,
}

#[derive(Serialize)]
pub(crate) struct SetBlockedUrls<'a> {
    pub(crate) urls: &'a [String],
}

/// The headers of a request or a response, in Chromium's order.
#[derive(Deserialize)]
pub(crate) struct Headers(Map<String, Value>);

impl Headers {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
    }

    /// Finds a header that Chromium itself adds, and always spells so.
    pub(crate) fn get_exact(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// Finds a header by its name in any letter case.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(from = "String")]
pub(crate) enum ResourceType {
    Document,
    Script,
    Fetch,
    Xhr,
    Ping,
    CspViolationReport,
    Other(String),
}

impl ResourceType {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Document => "Document",
            Self::Script => "Script",
            Self::Fetch => "Fetch",
            Self::Xhr => "XHR",
            Self::Ping => "Ping",
            Self::CspViolationReport => "CSPViolationReport",
            Self::Other(name) => name,
        }
    }
}

impl From<String> for ResourceType {
    fn from(name: String) -> Self {
        let known = [Self::Document, Self::Script, Self::Fetch, Self::Xhr, Self::Ping, Self::CspViolationReport];
        known.into_iter().find(|kind| kind.name() == name).unwrap_or(Self::Other(name))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request {
    /// The address has no fragment.
    pub(crate) url: String,
    pub(crate) method: String,
    pub(crate) headers: Headers,
    #[serde(default)]
    pub(crate) has_post_data: bool,
    /// The body is left out if it is too long or is not text.
    pub(crate) post_data: Option<String>,
    pub(crate) post_data_entries: Option<Vec<PostDataEntry>>,
}

#[derive(Deserialize)]
pub(crate) struct PostDataEntry {
    /// The bytes are in base64. Those of a file on the disk are left out.
    pub(crate) bytes: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Response {
    pub(crate) url: String,
    pub(crate) status: i64,
    pub(crate) headers: Headers,
    pub(crate) mime_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RequestWillBeSent {
    /// Each step of a redirect has the same id.
    pub(crate) request_id: String,
    /// Names the document that made the request. It is empty for a worker's script.
    pub(crate) loader_id: String,
    pub(crate) request: Request,
    pub(crate) timestamp: f64,
    pub(crate) wall_time: f64,
    pub(crate) redirect_response: Option<Response>,
    #[serde(rename = "type")]
    pub(crate) resource_type: Option<ResourceType>,
    pub(crate) frame_id: Option<String>,
}

/// The headers as they went over the wire, with the cookies. This can come before the request's own event.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WireHeaders {
    pub(crate) request_id: String,
    pub(crate) headers: Headers,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResponseReceived {
    pub(crate) request_id: String,
    #[serde(rename = "type")]
    pub(crate) resource_type: ResourceType,
    pub(crate) response: Response,
    pub(crate) frame_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoadingFinished {
    pub(crate) request_id: String,
    pub(crate) timestamp: f64,
    pub(crate) encoded_data_length: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoadingFailed {
    pub(crate) request_id: String,
    pub(crate) timestamp: f64,
    pub(crate) error_text: String,
    #[serde(default)]
    pub(crate) canceled: bool,
    pub(crate) blocked_reason: Option<BlockedReason>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BlockedReason {
    /// The address matched [`SetBlockedUrls`].
    Inspector,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WebSocketCreated {
    pub(crate) request_id: String,
    pub(crate) url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WebSocketHandshakeRequest {
    pub(crate) request_id: String,
    pub(crate) timestamp: f64,
    pub(crate) wall_time: f64,
    pub(crate) request: WebSocketRequest,
}

#[derive(Deserialize)]
pub(crate) struct WebSocketRequest {
    pub(crate) headers: Headers,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WebSocketHandshakeResponse {
    pub(crate) request_id: String,
    pub(crate) response: WebSocketResponse,
}

#[derive(Deserialize)]
pub(crate) struct WebSocketResponse {
    pub(crate) status: i64,
    pub(crate) headers: Headers,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WebSocketFrameEvent {
    pub(crate) request_id: String,
    #[serde(rename = "response")]
    pub(crate) frame: WebSocketFrame,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WebSocketFrame {
    opcode: f64,
    /// The payload is in base64, unless the frame is text.
    pub(crate) payload_data: String,
}

impl WebSocketFrame {
    pub(crate) fn is_text(&self) -> bool {
        const TEXT_OPCODE: f64 = 1.0;
        self.opcode == TEXT_OPCODE
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WebSocketFrameError {
    pub(crate) request_id: String,
    pub(crate) error_message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WebSocketClosed {
    pub(crate) request_id: String,
    pub(crate) timestamp: f64,
}
