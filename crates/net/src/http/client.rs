//! Follows a request through its redirects. Each is checked anew, and no secret goes with one to another host.

use std::{collections::BTreeMap, time::Duration};

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::{address::is_public, domain::Destination},
    policy::{
        flow::{Source, Step},
        network::{Blocked, Purpose},
    },
    secret::redaction::is_credential,
    text::{cut, visible},
    tool::{call::Call, output::Reply},
};
use http_body_util::Full;
use hyper::{
    HeaderMap, Method, Request,
    body::Bytes,
    header::{self, HeaderName, HeaderValue},
    http::response::Parts,
};
use schemars::JsonSchema;
use serde::Serialize;
use url::{Position, Url};

use super::{charset, exchange};
use crate::{DialError, Dialer};

const MAX_REDIRECTS: usize = 10;
/// These say where the request goes and how it is framed.
const OURS: [&str; 7] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "accept-encoding"];

pub struct Client {
    dialer: Dialer,
}

pub(super) struct Outgoing {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// For the first host. Any other must be listed.
    pub(super) purpose: Purpose,
    /// Whether the agent chose a header or the method, in which it could send any text.
    pub(super) has_agents_headers: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Fetched {
    pub(super) status: u16,
    status_text: String,
    /// Whether the status is from 200 to 299.
    pub(super) ok: bool,
    /// After any redirects.
    url: String,
    /// By their names in lower case.
    headers: BTreeMap<String, String>,
    pub(super) body: String,
    /// Whether the body was left out, because it is not text.
    pub(super) binary: bool,
}

impl Reply for Fetched {
    fn text(&self) -> String {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        format!("HTTP {} {} from {}\n{headers}\n{}", self.status, self.status_text, self.url, self.body)
    }

    fn advice(&self) -> Option<String> {
        let advice = "The body is not text, and was left out. Download it with navigate, and then call read_file.";
        self.binary.then(|| advice.to_owned())
    }
}

impl Outgoing {
    pub(super) fn new(method: &str, url: Url, purpose: Purpose) -> ToolResult<Self> {
        // TRACE would send the headers back, and CONNECT would open a tunnel.
        let method =
            method.to_uppercase().parse().ok().filter(|method| ![Method::TRACE, Method::CONNECT].contains(method));
        let method =
            method.ok_or_else(|| ToolError::invalid("method is not one that can be sent, such as GET or POST."))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(ToolError::invalid(
                "An address may hold no user name or password. Send an Authorization header.",
            ));
        }
        Ok(Self { method, url, headers: HeaderMap::new(), body: Bytes::new(), purpose, has_agents_headers: false })
    }

    pub(super) fn set(&mut self, name: &str, value: &str) -> ToolResult<()> {
        let bad = |why: &str| ToolError::invalid(format!("The header \"{}\" {why}", visible(cut(name, 100))));
        let name = HeaderName::try_from(name).map_err(|_| bad("has no valid name."))?;
        if name == header::HOST {
            return Err(bad("cannot be set: the address decides it."));
        }
        let value =
            HeaderValue::from_bytes(value.as_bytes()).map_err(|_| bad("holds a line break or a control character."))?;
        if !OURS.contains(&name.as_str()) {
            self.headers.insert(name, value);
        }
        Ok(())
    }

    pub(super) fn destination(&self) -> ToolResult<Destination> {
        match self.url.scheme() {
            "http" | "https" => Ok(Destination::of(&self.url).ok_or(Blocked::NoHost)?),
            _ => Err(ToolError::refused(Refusal::Blocked, "A request goes only to an http or https address.")),
        }
    }

    fn request(&self) -> ToolResult<Request<Full<Bytes>>> {
        let mut request = Request::builder()
            .method(&self.method)
            .uri(&self.url[Position::BeforePath..Position::AfterQuery])
            .header(header::HOST, &self.url[Position::BeforeHost..Position::AfterPort])
            .header(header::USER_AGENT, exchange::USER_AGENT)
            .header(header::ACCEPT, "*/*")
            .header(header::ACCEPT_ENCODING, "gzip, deflate");
        if [Method::POST, Method::PUT, Method::PATCH].contains(&self.method) {
            request = request.header(header::CONTENT_LENGTH, self.body.len());
        }
        let request = request.body(Full::new(self.body.clone()));
        let mut request =
            request.map_err(|error| ToolError::invalid(format!("The address cannot be sent: {error}.")))?;
        request.headers_mut().extend(self.headers.clone());
        Ok(request)
    }

    /// Becomes the request that `head` redirects to, if it does.
    fn follow(&mut self, head: &Parts, call: &Call) -> ToolResult<bool> {
        let location =
            head.headers.get(header::LOCATION).filter(|_| matches!(head.status.as_u16(), 301..=303 | 307 | 308));
        let Some(location) = location else { return Ok(false) };
        let next = self.url.join(&String::from_utf8_lossy(location.as_bytes()));
        let next = next.map_err(|_| ToolError::failed("The server redirects to something that is not an address."))?;
        if head.status == 303 && self.method != Method::HEAD
            || head.status.as_u16() < 303 && self.method == Method::POST
        {
            (self.method, self.body) = (Method::GET, Bytes::new());
            self.headers.remove(header::CONTENT_TYPE);
        }
        if next.origin() != self.url.origin() {
            let is_secret = |bytes: &[u8]| call.secrets.redactions.finds(&String::from_utf8_lossy(bytes));
            // An address has its host in lower case, where a secret would not be recognised.
            if is_secret(location.as_bytes()) || is_secret(next.as_str().as_bytes()) || is_secret(&self.body) {
                let message = "The server redirects to another host, and a secret would go there. It was not followed.";
                return Err(ToolError::refused(Refusal::Blocked, message));
            }
            let kept = self.headers.iter().filter(|header| !is_a_credential(*header, call));
            self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
            self.check_flow(&next, call)?;
            self.purpose = Purpose::Document;
        }
        self.url = next;
        Ok(true)
    }

    /// An open redirect must not take the agent's text to a site that the flow guard would have asked about.
    fn check_flow(&self, next: &Url, call: &Call) -> ToolResult<()> {
        let Some(site) = Destination::of(next).filter(|site| !call.reach.covers(site)) else { return Ok(()) };
        let network = call.conversation.network();
        let flow = call.conversation.flow();
        let is_allowed = if !self.body.is_empty() || self.has_agents_headers {
            flow.allows_text(&site)
        } else {
            flow.allows_link(next, Destination::of(&self.url).as_ref(), Step::Redirect, &network)
        };
        if is_allowed {
            return Ok(());
        }
        let message = "The request was sent, and the server redirects to another site. Private data could go with it, \
                       so it was not followed. Request that address yourself, and the operator will be asked.";
        Err(ToolError::refused(Refusal::Blocked, message).with_detail(next.as_str()))
    }
}

fn is_a_credential((name, value): (&HeaderName, &HeaderValue), call: &Call) -> bool {
    is_credential(name.as_str()) || call.secrets.redactions.finds(&String::from_utf8_lossy(value.as_bytes()))
}

impl Client {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer }
    }

    pub(super) async fn fetch(&self, call: &Call, outgoing: Outgoing, time_limit: Duration) -> ToolResult<Fetched> {
        let late =
            format!("No whole answer came in {} s. The request may have had its effect.", time_limit.as_secs_f32());
        tokio::time::timeout(time_limit, self.follow(call, outgoing)).await.unwrap_or(Err(ToolError::failed(late)))
    }

    async fn follow(&self, call: &Call, mut outgoing: Outgoing) -> ToolResult<Fetched> {
        for redirects in 0..=MAX_REDIRECTS {
            let destination = outgoing.destination()?;
            let request = outgoing.request()?;
            let link = self.dialer.connect(&call.conversation.network(), &destination, outgoing.purpose).await;
            let link = link.map_err(|error| {
                if let DialError::Blocked(blocked) = &error {
                    call.conversation.note_refusal(blocked);
                }
                let message =
                    format!("{}{error}", if redirects > 0 { "The request was sent, and redirected. " } else { "" });
                ToolError {
                    refusal: matches!(error, DialError::Blocked(_)).then_some(Refusal::Blocked),
                    ..ToolError::failed(message)
                }
            })?;
            if outgoing.purpose == Purpose::Document {
                call.note_source(Source::site(&destination));
                if !is_public(link.address) || outgoing.headers.iter().any(|header| is_a_credential(header, call)) {
                    call.conversation.note_private_site(&destination);
                }
            }
            let answer = exchange::send(link.stream, &destination, outgoing.url.scheme() == "https", request).await?;
            if !outgoing.follow(&answer.head, call)? {
                return answer.read().await.map(|(head, body)| Fetched::new(outgoing.url, &head, &body));
            }
        }
        Err(ToolError::failed(format!("The server redirected more than the limit of {MAX_REDIRECTS} times.")))
    }
}

impl Fetched {
    fn new(url: Url, head: &Parts, body: &[u8]) -> Self {
        let joined = |name: &HeaderName| {
            let values = head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            (name.to_string(), Vec::from_iter(values).join(", "))
        };
        let headers: BTreeMap<_, _> = head.headers.keys().map(joined).collect();
        let text = charset::decode(headers.get("content-type").map(String::as_str), body);
        Self {
            status: head.status.as_u16(),
            status_text: head.status.canonical_reason().unwrap_or_default().to_owned(),
            ok: head.status.is_success(),
            url: url.into(),
            headers,
            binary: text.is_none(),
            body: text.unwrap_or_default(),
        }
    }
}
