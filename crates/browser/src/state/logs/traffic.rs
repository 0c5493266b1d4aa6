//! The requests of a conversation's tabs. Bodies stay in Chromium until one is asked for.

use std::{collections::HashSet, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{
    network::domain::Destination,
    policy::network::{NetworkPolicy, Purpose},
    text::cut,
};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::timeout;

use super::{
    masking::{MaskedHeaders, mask_fields, mask_headers},
    websockets::{Direction, SocketFrame},
};
use crate::{
    cdp::{
        Command, NetworkEvent, Session,
        network::{
            self, BlockedReason, GetRequestPostData, GetResponseBody, Headers, RequestWillBeSent, ResourceType,
            Response, WebSocketFrameEvent, WireHeaders,
        },
    },
    state::{
        ring::Ring,
        tab::urls::{destination_of, short_url},
    },
};

/// A longer body is asked of Chromium when it is wanted.
const MAX_STORED_POST_BYTES: usize = 8 << 10;
const MAX_EARLY_HEADERS: usize = 50;
const MAX_METHOD_CHARS: usize = 30;
const MAX_MIME_TYPE_CHARS: usize = 100;
const MAX_ERROR_CHARS: usize = 200;
const BODY_TIMEOUT: Duration = Duration::from_secs(3);
const WEBSOCKET: &str = "websocket";

/// Says how much of the bodies Chromium keeps for each tab, beyond its page's life too.
pub(crate) const ENABLE_NETWORK: network::Enable = network::Enable {
    max_total_buffer_size: 32 << 20,
    max_resource_buffer_size: 8 << 20,
    max_post_data_size: MAX_STORED_POST_BYTES,
    enable_durable_messages: true,
};

#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) exchanges: Ring<Exchange>,
    socket_frames: Ring<LoggedFrame>,
    early_headers: Ring<EarlyHeaders, MAX_EARLY_HEADERS>,
}

struct LoggedFrame {
    /// The id of its socket in the log.
    socket_id: String,
    frame: SocketFrame,
}

/// Headers as they went over the wire, which Chromium has told of before their request.
struct EarlyHeaders {
    request_id: String,
    side: Side,
    headers: MaskedHeaders,
}

#[derive(Clone, Copy)]
enum Side {
    Request,
    Response,
}

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct RequestSummary {
    pub(crate) id: String,
    pub(crate) tab: String,
    pub(crate) method: String,
    pub(crate) url: String,
    /// Such as document, fetch or image.
    pub(crate) kind: String,
    pub(crate) status: Option<u64>,
    pub(crate) error: Option<String>,
    pub(crate) bytes: u64,
    /// Absent while it is under way.
    pub(crate) duration_ms: Option<u64>,
    /// Whether Chromium may never tell of its end: it is a shared worker's script, or its page has been left.
    #[serde(skip)]
    pub(crate) is_untracked: bool,
}

/// One request and its response.
#[derive(Clone)]
pub(crate) struct Exchange {
    pub(crate) summary: RequestSummary,
    /// The start in seconds since 1970.
    pub(crate) wall_time: f64,
    /// The start on Chromium's clock. A WebSocket has none until its handshake.
    start_timestamp: Option<f64>,
    pub(crate) mime_type: String,
    request_headers: LoggedHeaders,
    response_headers: LoggedHeaders,
    post_body: PostBody,
    destination: Option<Destination>,
    session: Session,
    /// This is Chromium's id, which each step of a redirect shares.
    request_id: String,
    /// Names the document that made the request.
    loader_id: String,
    is_redirect: bool,
}

#[derive(Clone, Default)]
struct LoggedHeaders {
    headers: MaskedHeaders,
    /// Whether these are the headers that went over the wire, which no others replace.
    are_from_wire: bool,
}

#[derive(Clone)]
enum PostBody {
    None,
    Stored(String),
    InChromium,
}

impl Traffic {
    pub(crate) fn record(&mut self, tab: &str, session: &Session, event: &NetworkEvent) {
        match event {
            NetworkEvent::RequestWillBeSent(event) => self.record_request(tab, session, event),
            NetworkEvent::RequestWireHeaders(event) => self.record_wire_headers(Side::Request, event),
            NetworkEvent::ResponseWireHeaders(event) => self.record_wire_headers(Side::Response, event),
            NetworkEvent::ResponseReceived(event) => {
                self.update(&event.request_id, |exchange| exchange.set_response(&event.response));
            }
            NetworkEvent::LoadingFinished(event) => self.update(&event.request_id, |exchange| {
                // A frame's document is asked for by its parent's process, and read by its own.
                exchange.session = session.clone();
                exchange.end(event.timestamp, event.encoded_data_length as u64, None);
            }),
            NetworkEvent::LoadingFailed(event) => self.update(&event.request_id, |exchange| {
                let is_blocked = event.blocked_reason == Some(BlockedReason::Inspector);
                let error = if is_blocked { "blocked by network_block" } else { &event.error_text };
                exchange.session = session.clone();
                exchange.end(event.timestamp, 0, Some(error));
            }),
            NetworkEvent::WebSocketCreated(event) => {
                let summary = self.new_summary(tab, "GET", &event.url, WEBSOCKET);
                self.push(Exchange::new(summary, session, &event.request_id, &event.url));
            }
            NetworkEvent::WebSocketHandshakeRequest(event) => self.update(&event.request_id, |socket| {
                socket.wall_time = event.wall_time;
                socket.start_timestamp = Some(event.timestamp);
                socket.request_headers.headers = mask_headers(&event.request.headers);
            }),
            NetworkEvent::WebSocketHandshakeResponse(event) => {
                self.update(&event.request_id, |socket| {
                    socket.set_status(event.response.status, &event.response.headers)
                });
            }
            NetworkEvent::WebSocketFrameSent(event) => self.record_frame(Direction::Sent, event),
            NetworkEvent::WebSocketFrameReceived(event) => self.record_frame(Direction::Received, event),
            NetworkEvent::WebSocketFrameError(event) => self.update(&event.request_id, |socket| {
                socket.summary.error = Some(cut(&event.error_message, MAX_ERROR_CHARS).to_owned());
            }),
            NetworkEvent::WebSocketClosed(event) => {
                self.update(&event.request_id, |socket| socket.set_duration(event.timestamp));
            }
        }
    }

    /// Returns a socket's frames that are still kept, oldest first, or `None` for a request that is no WebSocket.
    pub(crate) fn frames_of(&self, socket: &Exchange, policy: &NetworkPolicy) -> Option<Vec<SocketFrame>> {
        if socket.summary.kind != WEBSOCKET {
            return None;
        }
        let is_readable = socket.is_readable(policy);
        let logged = self.socket_frames.items.iter().filter(|logged| logged.socket_id == socket.summary.id);
        let frames = logged.map(|logged| &logged.frame);
        Some(frames.filter(|frame| is_readable || frame.direction == Direction::Sent).cloned().collect())
    }

    /// Notes that `tab` now has the document of `loader_id`.
    pub(crate) fn note_new_page(&mut self, tab: &str, loader_id: &str) {
        for exchange in self.exchanges.items.iter_mut().filter(|exchange| exchange.summary.tab == tab) {
            exchange.summary.is_untracked |= exchange.loader_id != loader_id;
        }
    }

    /// Returns the hosts that have answered `tab` since its page's own request.
    pub(crate) fn hosts_of_present_page(&self, tab: &str, page: Option<&Destination>) -> HashSet<Destination> {
        let is_the_page =
            |exchange: &Exchange| exchange.summary.kind == "document" && exchange.destination.as_ref() == page;
        let newest_first = self.exchanges.items.iter().rev().filter(|exchange| exchange.summary.tab == tab);
        let since_the_page = newest_first.take_while(|exchange| !is_the_page(exchange));
        let answered = since_the_page.filter(|exchange| exchange.summary.status.is_some());
        answered.filter_map(|exchange| exchange.destination.clone()).collect()
    }

    fn latest(&mut self, request_id: &str) -> Option<&mut Exchange> {
        self.exchanges.items.iter_mut().rfind(|exchange| exchange.request_id == request_id)
    }

    fn update(&mut self, request_id: &str, change: impl FnOnce(&mut Exchange)) {
        if let Some(exchange) = self.latest(request_id) {
            change(exchange);
        }
    }

    fn record_request(&mut self, tab: &str, session: &Session, event: &RequestWillBeSent) {
        if let Some(response) = &event.redirect_response
            && let Some(previous) = self.latest(&event.request_id)
        {
            previous.is_redirect = true;
            previous.set_response(response);
            previous.end(event.timestamp, 0, None);
        }
        let request = &event.request;
        if !request.url.starts_with("http") && !request.url.starts_with("ws") {
            return;
        }
        let kind = event.resource_type.as_ref().map_or("", ResourceType::name);
        let mut summary = self.new_summary(tab, &request.method, &request.url, kind);
        summary.is_untracked = event.resource_type == Some(ResourceType::Script) && event.loader_id.is_empty();
        let post_body = match &request.post_data {
            Some(body) if body.len() <= MAX_STORED_POST_BYTES => PostBody::Stored(mask_fields(body)),
            _ if request.has_post_data => PostBody::InChromium,
            _ => PostBody::None,
        };
        self.push(Exchange {
            wall_time: event.wall_time,
            start_timestamp: Some(event.timestamp),
            request_headers: LoggedHeaders { headers: mask_headers(&request.headers), are_from_wire: false },
            post_body,
            loader_id: event.loader_id.clone(),
            ..Exchange::new(summary, session, &event.request_id, &request.url)
        });
    }

    fn new_summary(&self, tab: &str, method: &str, url: &str, kind: &str) -> RequestSummary {
        RequestSummary {
            id: format!("n{}", self.exchanges.total + 1),
            tab: tab.to_owned(),
            method: cut(method, MAX_METHOD_CHARS).to_owned(),
            url: mask_fields(&short_url(url)),
            kind: kind.to_lowercase(),
            status: None,
            error: None,
            bytes: 0,
            duration_ms: None,
            is_untracked: false,
        }
    }

    fn push(&mut self, exchange: Exchange) {
        let early = self.early_headers.take_matching(|early| early.request_id == exchange.request_id);
        self.exchanges.push(exchange);
        for EarlyHeaders { request_id, side, headers } in early {
            self.assign_wire_headers(&request_id, side, headers);
        }
    }

    fn record_wire_headers(&mut self, side: Side, event: &WireHeaders) {
        self.assign_wire_headers(&event.request_id, side, mask_headers(&event.headers));
    }

    /// Gives the headers to the first step of the request that lacks them.
    fn assign_wire_headers(&mut self, request_id: &str, side: Side, headers: MaskedHeaders) {
        let steps = self.exchanges.items.iter_mut().filter(|exchange| exchange.request_id == request_id);
        let mut candidates = steps.map(|exchange| match side {
            Side::Request => &mut exchange.request_headers,
            Side::Response => &mut exchange.response_headers,
        });
        match candidates.find(|logged| !logged.are_from_wire) {
            Some(logged) => *logged = LoggedHeaders { headers, are_from_wire: true },
            None => self.early_headers.push(EarlyHeaders { request_id: request_id.to_owned(), side, headers }),
        }
    }

    fn record_frame(&mut self, direction: Direction, event: &WebSocketFrameEvent) {
        let Some(socket) = self.latest(&event.request_id) else { return };
        socket.summary.bytes += event.frame.payload_data.len() as u64;
        let socket_id = socket.summary.id.clone();
        self.socket_frames.push(LoggedFrame { socket_id, frame: SocketFrame::new(direction, &event.frame) });
    }
}

impl Exchange {
    fn new(summary: RequestSummary, session: &Session, request_id: &str, url: &str) -> Self {
        Self {
            summary,
            wall_time: 0.0,
            start_timestamp: None,
            mime_type: String::new(),
            request_headers: LoggedHeaders::default(),
            response_headers: LoggedHeaders::default(),
            post_body: PostBody::None,
            destination: destination_of(url),
            session: session.clone(),
            request_id: request_id.to_owned(),
            loader_id: String::new(),
            is_redirect: false,
        }
    }

    fn set_response(&mut self, response: &Response) {
        self.mime_type = cut(&response.mime_type, MAX_MIME_TYPE_CHARS).to_owned();
        self.set_status(response.status, &response.headers);
    }

    fn set_status(&mut self, status: i64, headers: &Headers) {
        self.summary.status = status.try_into().ok();
        if !self.response_headers.are_from_wire {
            self.response_headers.headers = mask_headers(headers);
        }
    }

    fn set_duration(&mut self, end_timestamp: f64) {
        let seconds = self.start_timestamp.map_or(0.0, |start| end_timestamp - start);
        self.summary.duration_ms = Some((seconds * 1000.0) as u64);
    }

    fn end(&mut self, timestamp: f64, bytes: u64, error: Option<&str>) {
        self.set_duration(timestamp);
        self.summary.bytes = bytes;
        self.summary.error = error.map(str::to_owned);
    }

    /// A page may load assets from an unlisted host, and the agent must not get to read that host through them.
    fn is_readable(&self, policy: &NetworkPolicy) -> bool {
        self.destination.as_ref().is_some_and(|destination| policy.lists(destination, Purpose::Asset))
    }

    pub(crate) fn request_headers(&self) -> MaskedHeaders {
        self.request_headers.headers.clone()
    }

    pub(crate) fn response_headers(&self, policy: &NetworkPolicy) -> MaskedHeaders {
        if self.is_readable(policy) { self.response_headers.headers.clone() } else { MaskedHeaders::new() }
    }

    pub(crate) async fn request_body(&self) -> Option<String> {
        match &self.post_body {
            PostBody::None => None,
            PostBody::Stored(body) => Some(body.clone()),
            PostBody::InChromium => {
                let body = self.fetch_body(GetRequestPostData { request_id: &self.request_id }).await;
                Some(body.unwrap_or_else(|reason| format!("({reason})")))
            }
        }
    }

    /// Returns the text, or why there is none.
    pub(crate) async fn response_body(&self, policy: &NetworkPolicy) -> Result<String, &'static str> {
        if !self.is_readable(policy) {
            Err("not shown: its host is not an allowed domain")
        } else if self.summary.kind == WEBSOCKET {
            Err("a WebSocket has frames")
        } else if self.is_redirect {
            Err("a redirect has none")
        } else if self.summary.duration_ms.is_none() {
            Err("it has not arrived yet")
        } else {
            self.fetch_body(GetResponseBody { request_id: &self.request_id }).await
        }
    }

    async fn fetch_body(&self, command: impl Command<Reply = network::Body>) -> Result<String, &'static str> {
        let Ok(Ok(reply)) = timeout(BODY_TIMEOUT, self.session.call(command)).await else {
            return Err("not kept: it was too large, or is no longer held");
        };
        if !reply.base64_encoded {
            return Ok(mask_fields(&reply.body));
        }
        let decoded = BASE64_STANDARD.decode(&reply.body).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        decoded.map(|text| mask_fields(&text)).ok_or("not shown: it is not text")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cdp::transport;

    fn record(events: impl IntoIterator<Item = NetworkEvent>) -> Vec<Exchange> {
        let (session, _writing) = transport::connect(tokio::io::sink());
        let mut traffic = Traffic::default();
        for event in events {
            traffic.record("t1", &session, &event);
        }
        traffic.exchanges.items.into()
    }

    fn request(timestamp: u32, redirect_response: Value) -> NetworkEvent {
        let request = json!({"url": "https://a.example/", "method": "GET", "headers": {"Accept": "planned"}});
        let event = json!({
            "requestId": "R", "loaderId": "L", "request": request, "timestamp": timestamp, "wallTime": 0,
            "redirectResponse": redirect_response,
        });
        NetworkEvent::RequestWillBeSent(serde_json::from_value(event).unwrap())
    }

    #[test]
    fn a_redirect_ends_its_step_and_begins_another() {
        let redirect = json!({"url": "https://a.example/", "status": 302, "headers": {}, "mimeType": ""});
        let steps = record([request(1, Value::Null), request(3, redirect)]);
        let outcomes = Vec::from_iter(steps.iter().map(|step| (step.summary.status, step.summary.duration_ms)));
        assert_eq!(outcomes, [(Some(302), Some(2000)), (None, None)]);
    }

    #[test]
    fn wire_headers_that_come_before_their_request_are_given_to_it() {
        let wire = serde_json::from_value(json!({"requestId": "R", "headers": {"Accept": "sent"}})).unwrap();
        let steps = record([NetworkEvent::RequestWireHeaders(wire), request(1, Value::Null)]);
        assert_eq!(json!(steps[0].request_headers()), json!({"accept": "sent"}));
    }
}
