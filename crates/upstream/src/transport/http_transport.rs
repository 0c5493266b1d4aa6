//! Sends an upstream its requests. One goes again only where the response says that it was not taken.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use guichet_core::{error::ToolError, policy::network::Purpose};
use guichet_net::http::{OutboundRequest, Redirect, RedirectPolicy, follow_redirects};
use hyper::{
    HeaderMap, Method, Response, StatusCode,
    body::Incoming,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue, LOCATION, RETRY_AFTER},
};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use serde::Serialize;
use tokio::time::timeout;
use url::Url;

use super::{headers::LAST_EVENT_ID, sse::EventStreamError};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::{RequestContext, ResponseBody, header_value, read_body},
    oauth::{Challenge, TokenManager},
};

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(2);
const EVENT_STREAM: &str = "text/event-stream";

/// One conversation's way to one upstream.
#[derive(Clone)]
pub(crate) struct HttpTransport {
    pub(crate) context: RequestContext,
    pub(crate) token_manager: Option<Arc<TokenManager>>,
}

#[derive(Clone, Copy)]
pub(crate) enum ConnectionUse {
    /// The response ends, and its connection serves another request.
    Pooled,
    /// The response is a stream that may never end, so it gets a connection of its own.
    Dedicated,
}

impl HttpTransport {
    pub(crate) async fn send(
        &self,
        mut request: OutboundRequest,
        connection_use: ConnectionUse,
    ) -> UpstreamResult<Response<ResponseBody>> {
        self.context.add_configured_headers(&mut request.headers)?;
        let policy = UpstreamRedirects { transport: self, connection_use, refused_token: None };
        let response = follow_redirects(policy, &mut request).await?;
        if let Some(retry_after) = retry_after(&response) {
            return Err(UpstreamError::Busy { status: response.status(), retry_after });
        }
        ResponseBody::decode(response)
    }

    pub(crate) async fn post(
        &self,
        url: Url,
        mut headers: HeaderMap,
        message: &impl Serialize,
        connection_use: ConnectionUse,
    ) -> UpstreamResult<Response<ResponseBody>> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let body = serde_json::to_vec(message).map_err(|error| UpstreamError::local(error.to_string()))?;
        self.send(OutboundRequest { method: Method::POST, url, headers, body: body.into() }, connection_use).await
    }

    /// Opens a stream of the server's events, after the event `last_event_id` if there is one.
    pub(crate) async fn open_stream(
        &self,
        headers: HeaderMap,
        last_event_id: Option<&str>,
    ) -> UpstreamResult<ResponseBody> {
        let mut request = OutboundRequest { headers, ..OutboundRequest::new(Method::GET, self.context.url()?) };
        request.headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        if let Some(id) = last_event_id
            && let Ok(id) = HeaderValue::from_bytes(id.as_bytes())
        {
            request.headers.insert(LAST_EVENT_ID, id);
        }
        let response = self.send(request, ConnectionUse::Dedicated).await?;
        if is_event_stream(&response) { Ok(response.into_body()) } else { Err(read_http_error(response).await) }
    }
}

/// Follows only the redirects that keep the method and the body, and only within the server's origin.
struct UpstreamRedirects<'a> {
    transport: &'a HttpTransport,
    connection_use: ConnectionUse,
    /// A request is sent again with a new token once, however often it is redirected.
    refused_token: Option<String>,
}

impl RedirectPolicy for UpstreamRedirects<'_> {
    type Error = UpstreamError;
    const MAX_REDIRECTS: usize = 3;

    async fn send(&mut self, request: &mut OutboundRequest) -> UpstreamResult<Response<Incoming>> {
        loop {
            let token = self.add_token(request).await?;
            let response = self.send_once(request).await?;
            if response.status() == StatusCode::UNAUTHORIZED && token.is_some() && self.refused_token.is_none() {
                self.refused_token = token;
                continue;
            }
            let Some(challenge) = Challenge::parse(&response) else { return Ok(response) };
            if let Some(token_manager) = &self.transport.token_manager {
                token_manager.add_wanted_scopes(&challenge.scopes).boxed().await?;
            }
            return Err(challenge.into_error());
        }
    }

    fn redirect(&mut self, request: &mut OutboundRequest, response: &Response<Incoming>) -> UpstreamResult<Redirect> {
        if !matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
            return Ok(Redirect::Stop);
        }
        let location = response.headers().get(LOCATION).map(HeaderValue::as_bytes).unwrap_or_default();
        let server = &self.transport.context.server.name;
        request.url = resolve_on_same_origin(server, &request.url, &String::from_utf8_lossy(location))?;
        Ok(Redirect::Follow)
    }

    /// The last redirect is reported like any other status that is no answer.
    fn on_too_many_redirects(
        &self,
        _: &OutboundRequest,
        response: Response<Incoming>,
    ) -> UpstreamResult<Response<Incoming>> {
        Ok(response)
    }
}

impl UpstreamRedirects<'_> {
    /// Returns the token that it added, if the server has OAuth.
    async fn add_token(&self, request: &mut OutboundRequest) -> UpstreamResult<Option<String>> {
        let Some(token_manager) = &self.transport.token_manager else { return Ok(None) };
        let token = token_manager.access_token(&self.transport.context, self.refused_token.as_deref()).await?;
        request.headers.insert(AUTHORIZATION, header_value(&format!("Bearer {token}"))?);
        Ok(Some(token))
    }

    async fn send_once(&self, request: &OutboundRequest) -> UpstreamResult<Response<Incoming>> {
        let context = &self.transport.context;
        let http = &context.server.http;
        let sent = match self.connection_use {
            ConnectionUse::Pooled => {
                http.send_pooled(&context.conversation.project(), context.connect_timeout(), request).await
            }
            ConnectionUse::Dedicated => Box::pin(http.send(context.connect_options(Purpose::Declared), request)).await,
        };
        Ok(sent?)
    }
}

impl From<EventStreamError> for UpstreamError {
    fn from(error: EventStreamError) -> Self {
        match error {
            EventStreamError::TooLarge { max_bytes } => Self::TooLarge { max_bytes },
            EventStreamError::Broken(cause) => Self::Broken(cause),
        }
    }
}

pub(crate) fn is_event_stream(response: &Response<ResponseBody>) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
    let media_type = content_type.get(..EVENT_STREAM.len()).unwrap_or_default();
    response.status().is_success() && media_type.eq_ignore_ascii_case(EVENT_STREAM.as_bytes())
}

/// Returns how long a server that has turned a request away wants to be left alone, if it says.
fn retry_after<Body>(response: &Response<Body>) -> Option<Duration> {
    if !matches!(response.status(), StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        return None;
    }
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = match text.parse() {
        Ok(seconds) => seconds,
        Err(_) => (DateTimeParser::new().parse_timestamp(text).ok()?.as_second() - Timestamp::now().as_second()) as f64,
    };
    Duration::try_from_secs_f64(f64::max(seconds, 1.0).ceil()).ok()
}

/// Resolves an address that the server gave. Its credentials and its calls go to no other origin.
pub(crate) fn resolve_on_same_origin(server: &str, base: &Url, address: &str) -> UpstreamResult<Url> {
    match base.join(address.trim()) {
        Ok(url) if url.origin() == base.origin() => Ok(url),
        _ => {
            let problem = "points to another host, and nothing was sent there. The operator must correct its url.";
            Err(ToolError::failed(format!("The server {server} {problem}")).with_detail(address).into())
        }
    }
}

async fn read_http_error(response: Response<ResponseBody>) -> UpstreamError {
    let status = response.status();
    let body = match timeout(ERROR_BODY_TIMEOUT, read_body(response, MAX_ERROR_BODY_BYTES)).await {
        Ok(Ok(body)) => String::from_utf8_lossy(&body).into_owned(),
        // The status says enough by itself.
        _ => String::new(),
    };
    UpstreamError::Http { status, body }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_as_seconds_or_as_a_date() {
        let pause = |status: u16, text| {
            let response = Response::builder().status(status).header(RETRY_AFTER, text).body(()).unwrap();
            retry_after(&response).map(|pause| pause.as_secs())
        };
        assert_eq!([pause(429, "37"), pause(503, "1.5"), pause(429, "soon")], [Some(37), Some(2), None]);
        assert_eq!([pause(429, "Sun, 06 Nov 1994 08:49:37 GMT"), pause(200, "37")], [Some(1), None]);
    }

    #[test]
    fn a_server_can_point_only_to_its_own_origin() {
        let base = "https://a.example/mcp".parse().unwrap();
        let resolve = |address| resolve_on_same_origin("shop", &base, address).ok().map(String::from);
        assert_eq!(resolve(" /messages?id=1 ").unwrap(), "https://a.example/messages?id=1");
        assert_eq!(["//b.example/", "http://a.example/", "https://a.example:8443/"].map(resolve), [None, None, None]);
    }
}
