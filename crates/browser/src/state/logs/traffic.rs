//! The requests of a conversation's tabs. Bodies stay in Chromium until one is asked for.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{
    network::domain::Destination,
    policy::network::{NetworkPolicy, Purpose},
    text::cut,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Duration, timeout};

use super::{
    Ring,
    masking::{Headers, mask_fields, mask_headers},
    websockets::{Direction, SocketFrame},
};
use crate::state::{
    chromium::cdp::{Session, text},
    tab::event::short_url,
};

/// A longer one is asked of Chromium when it is wanted.
const MAX_KEPT_POST_BYTES: usize = 8 << 10;
const WEBSOCKET: &str = "websocket";
const BODY_TIMEOUT: Duration = Duration::from_secs(3);

/// How much of the bodies Chromium keeps for each tab, beyond its page's life too.
pub(crate) fn buffers() -> Value {
    json!({
        "maxTotalBufferSize": 32 << 20,
        "maxResourceBufferSize": 8 << 20,
        "maxPostDataSize": MAX_KEPT_POST_BYTES,
        "enableDurableMessages": true,
    })
}

#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) exchanges: Ring<Exchange>,
    /// Each with the id of its socket in the log.
    frames: Ring<(String, SocketFrame)>,
    /// Headers as they went over the wire, which can be told before their request is.
    early: Ring<(String, Side, Value), 50>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Request,
    Response,
}

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Summary {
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

#[derive(Clone)]
pub(crate) struct Exchange {
    pub(crate) summary: Summary,
    /// Seconds since 1970.
    pub(crate) started: f64,
    pub(crate) mime_type: String,
    /// Read through [`Self::headers`].
    headers: [Headers; 2],
    has_wire_headers: [bool; 2],
    post: Post,
    destination: Option<Destination>,
    session: Session,
    /// Chromium's, which each step of a redirect shares.
    request_id: String,
    /// Names the document that made it.
    loader: String,
    is_redirect: bool,
    /// On Chromium's clock.
    began: f64,
}

#[derive(Clone)]
enum Post {
    None,
    Kept(String),
    InChromium,
}

impl Traffic {
    pub(crate) fn observe(&mut self, tab: &str, session: &Session, method: &str, params: &Value) {
        let id = text(&params["requestId"]);
        if method.starts_with("Network.webSocket") {
            return self.observe_socket(tab, session, method, params);
        }
        match (method, self.exchanges.items.iter_mut().rfind(|exchange| exchange.request_id == id)) {
            ("Network.requestWillBeSent", last) => {
                if let Some(last) = last.filter(|_| params["redirectResponse"].is_object()) {
                    last.is_redirect = true;
                    last.respond(&params["redirectResponse"]);
                    last.end(params);
                }
                self.begin(tab, session, params);
            }
            ("Network.requestWillBeSentExtraInfo", _) => self.add_wire_headers(id, Side::Request, &params["headers"]),
            ("Network.responseReceivedExtraInfo", _) => self.add_wire_headers(id, Side::Response, &params["headers"]),
            ("Network.responseReceived", Some(exchange)) => exchange.respond(&params["response"]),
            ("Network.loadingFinished" | "Network.loadingFailed", Some(exchange)) => {
                // A frame's document is asked for by its parent's process, and read by its own.
                exchange.session = session.clone();
                exchange.end(params);
            }
            _ => {}
        }
    }

    fn observe_socket(&mut self, tab: &str, session: &Session, method: &str, params: &Value) {
        if method == "Network.webSocketCreated" {
            let request = json!({"url": params["url"], "method": "GET"});
            return self.begin(
                tab,
                session,
                &json!({"requestId": params["requestId"], "type": WEBSOCKET, "request": request}),
            );
        }
        let id = text(&params["requestId"]);
        let Some(socket) = self.exchanges.items.iter_mut().rfind(|exchange| exchange.request_id == id) else { return };
        let direction = match method {
            "Network.webSocketFrameSent" => Direction::Sent,
            "Network.webSocketFrameReceived" => Direction::Received,
            _ => return socket.follow_socket(method, params),
        };
        socket.summary.bytes += text(&params["response"]["payloadData"]).len() as u64;
        self.frames.push((socket.summary.id.clone(), SocketFrame::read(direction, params)));
    }

    /// Those that are still kept, oldest first, or `None` for a request that is no WebSocket.
    pub(crate) fn frames_of(&self, socket: &Exchange, policy: &NetworkPolicy) -> Option<Vec<SocketFrame>> {
        if socket.summary.kind != WEBSOCKET {
            return None;
        }
        let is_readable = socket.is_readable(policy);
        let own = self.frames.items.iter().filter(|(id, _)| *id == socket.summary.id).map(|(_, frame)| frame);
        Some(own.filter(|frame| is_readable || frame.direction == Direction::Sent).cloned().collect())
    }

    /// Notes that `tab` now has the document of `loader`.
    pub(crate) fn leave_page(&mut self, tab: &str, loader: &str) {
        for exchange in self.exchanges.items.iter_mut().filter(|exchange| exchange.summary.tab == tab) {
            exchange.summary.is_untracked |= exchange.loader != loader;
        }
    }

    /// The hosts that have answered `tab` since its page's own request.
    pub(crate) fn hosts_of_present_page(&self, tab: &str, page: Option<&Destination>) -> HashSet<Destination> {
        let own = self.exchanges.items.iter().rev().filter(|exchange| exchange.summary.tab == tab);
        let since = own.take_while(|it| it.summary.kind != "document" || it.destination.as_ref() != page);
        since.filter(|it| it.summary.status.is_some()).filter_map(|it| it.destination.clone()).collect()
    }

    fn begin(&mut self, tab: &str, session: &Session, params: &Value) {
        let request = &params["request"];
        let id = text(&params["requestId"]);
        let url = text(&request["url"]);
        if !url.starts_with("http") && !url.starts_with("ws") {
            return;
        }
        let summary = Summary {
            id: format!("n{}", self.exchanges.count + 1),
            tab: tab.to_owned(),
            method: cut(text(&request["method"]), 30).to_owned(),
            url: mask_fields(&short_url(url)),
            kind: text(&params["type"]).to_lowercase(),
            status: None,
            error: None,
            bytes: 0,
            duration_ms: None,
            is_untracked: params["type"] == "Script" && params["loaderId"] == "",
        };
        self.exchanges.push(Exchange {
            summary,
            started: params["wallTime"].as_f64().unwrap_or_default(),
            mime_type: String::new(),
            headers: [mask_headers(&request["headers"]), Headers::new()],
            has_wire_headers: [false; 2],
            post: match request["postData"].as_str().filter(|post| post.len() <= MAX_KEPT_POST_BYTES) {
                Some(post) => Post::Kept(mask_fields(post)),
                None if request["hasPostData"] == true => Post::InChromium,
                None => Post::None,
            },
            destination: url.parse().ok().as_ref().and_then(Destination::of),
            session: session.clone(),
            request_id: id.to_owned(),
            loader: text(&params["loaderId"]).to_owned(),
            is_redirect: false,
            began: params["timestamp"].as_f64().unwrap_or_default(),
        });
        let (own, others) = self.early.items.drain(..).partition(|(early, ..)| early == id);
        self.early.items = others;
        own.into_iter().for_each(|(_, side, headers)| self.add_wire_headers(id, side, &headers));
    }

    fn add_wire_headers(&mut self, id: &str, side: Side, headers: &Value) {
        let lacks_them =
            |exchange: &&mut Exchange| exchange.request_id == id && !exchange.has_wire_headers[side as usize];
        match self.exchanges.items.iter_mut().find(lacks_them) {
            Some(exchange) => {
                exchange.has_wire_headers[side as usize] = true;
                exchange.headers[side as usize] = mask_headers(headers);
            }
            None => self.early.push((id.to_owned(), side, headers.clone())),
        }
    }
}

impl Exchange {
    fn follow_socket(&mut self, method: &str, params: &Value) {
        match method {
            "Network.webSocketWillSendHandshakeRequest" => {
                self.started = params["wallTime"].as_f64().unwrap_or_default();
                self.began = params["timestamp"].as_f64().unwrap_or_default();
                self.headers[Side::Request as usize] = mask_headers(&params["request"]["headers"]);
            }
            "Network.webSocketHandshakeResponseReceived" => self.respond(&params["response"]),
            "Network.webSocketFrameError" => {
                self.summary.error = Some(cut(text(&params["errorMessage"]), 200).to_owned())
            }
            "Network.webSocketClosed" => {
                let seconds = params["timestamp"].as_f64().unwrap_or_default() - self.began;
                // One that never got as far as its handshake has no beginning.
                self.summary.duration_ms = Some(if self.began == 0.0 { 0 } else { (seconds * 1000.0) as u64 });
            }
            _ => {}
        }
    }

    fn respond(&mut self, response: &Value) {
        self.summary.status = response["status"].as_u64();
        self.mime_type = cut(text(&response["mimeType"]), 100).to_owned();
        if !self.has_wire_headers[Side::Response as usize] {
            self.headers[Side::Response as usize] = mask_headers(&response["headers"]);
        }
    }

    fn end(&mut self, params: &Value) {
        let seconds = params["timestamp"].as_f64().unwrap_or_default() - self.began;
        self.summary.duration_ms = Some((seconds * 1000.0) as u64);
        self.summary.bytes = params["encodedDataLength"].as_f64().unwrap_or_default() as u64;
        self.summary.error = match params["blockedReason"].as_str() {
            Some("inspector") => Some("blocked by network_block".to_owned()),
            _ => params["errorText"].as_str().map(str::to_owned),
        };
    }

    /// A page may load assets from an unlisted host, and the agent must not get to read that host through them.
    pub(crate) fn is_readable(&self, policy: &NetworkPolicy) -> bool {
        self.destination.as_ref().is_some_and(|destination| policy.lists(destination, Purpose::Asset))
    }

    /// The request's and the response's.
    pub(crate) fn headers(&self, policy: &NetworkPolicy) -> [Headers; 2] {
        [self.headers[0].clone(), if self.is_readable(policy) { self.headers[1].clone() } else { Headers::new() }]
    }

    pub(crate) async fn request_body(&self) -> Option<String> {
        match &self.post {
            Post::None => None,
            Post::Kept(post) => Some(post.clone()),
            Post::InChromium => {
                Some(self.body("Network.getRequestPostData", "postData").await.unwrap_or_else(|why| format!("({why})")))
            }
        }
    }

    /// The text, or why there is none.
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
            self.body("Network.getResponseBody", "body").await
        }
    }

    async fn body(&self, method: &str, field: &str) -> Result<String, &'static str> {
        let reply = timeout(BODY_TIMEOUT, self.session.call(method, json!({"requestId": self.request_id}))).await;
        let reply = reply.ok().and_then(Result::ok).ok_or("not kept: it was too large, or is no longer held")?;
        if reply["base64Encoded"] != true {
            return Ok(mask_fields(text(&reply[field])));
        }
        let decoded = BASE64_STANDARD.decode(text(&reply[field])).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        decoded.map(|text| mask_fields(&text)).ok_or("not shown: it is not text")
    }
}
