//! Sends a tool's request. Each redirect is checked anew, and no secret goes with one to another host.

use std::time::Duration;

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::domain::Destination,
    policy::{
        flow::{NavigationKind, Source},
        network::Purpose,
    },
    secret::redaction::is_credential,
    tool::call::Call,
};
use hyper::{
    HeaderMap, Method, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION},
};
use tokio::time::timeout;
use url::Url;

use super::{
    request::{ToolRequest, web_destination},
    response::{ACCEPTED_ENCODINGS, HttpResponse, broken_response},
};
use crate::{
    dialer::{CheckedAddress, Dialer},
    http::{
        client::HttpClient,
        connector::ConnectOptions,
        error::{NotSent, SendError},
        redirect::{Redirect, RedirectPolicy, follow_redirects},
        request::OutboundRequest,
    },
};

/// The state that the HTTP tools share.
pub struct HttpTools {
    http: HttpClient,
}

impl HttpTools {
    pub fn new(dialer: Dialer) -> Self {
        Self { http: HttpClient::new(dialer) }
    }

    pub(super) async fn fetch(
        &self,
        call: &Call,
        request: ToolRequest,
        time_limit: Duration,
    ) -> ToolResult<HttpResponse> {
        let ToolRequest { http: mut request, purpose, has_agents_headers } = request;
        let policy = ToolRedirects { client: &self.http, call, purpose, has_agents_headers, is_redirected: false };
        let fetching = async {
            let response = follow_redirects(policy, &mut request).await?;
            HttpResponse::read(request.url, response).await
        };
        timeout(time_limit, fetching).await.unwrap_or_else(|_| {
            let seconds = time_limit.as_secs_f32();
            Err(ToolError::failed(format!("No whole answer came in {seconds} s. The request may have had its effect.")))
        })
    }
}

struct ToolRedirects<'a> {
    client: &'a HttpClient,
    call: &'a Call,
    purpose: Purpose,
    has_agents_headers: bool,
    is_redirected: bool,
}

impl RedirectPolicy for ToolRedirects<'_> {
    type Error = ToolError;
    const MAX_REDIRECTS: usize = 10;

    async fn send(&mut self, request: &mut OutboundRequest) -> ToolResult<Response<Incoming>> {
        let destination = web_destination(&request.url)?;
        let options = ConnectOptions { policy: self.call.conversation.network(), purpose: self.purpose, timeout: None };
        let on_connect = |address| self.note_source(&destination, address, &request.headers);
        let sent = self.client.send_observed(options, &with_default_headers(request), on_connect).await;
        if let Err(SendError::Blocked(blocked)) = &sent {
            self.call.conversation.note_refusal(blocked);
        }
        sent.map_err(|error| self.explain(error))
    }

    fn redirect(&mut self, request: &mut OutboundRequest, response: &Response<Incoming>) -> ToolResult<Redirect> {
        let location = match response.headers().get(LOCATION) {
            Some(location) if matches!(response.status().as_u16(), 301..=303 | 307 | 308) => location.as_bytes(),
            _ => return Ok(Redirect::Stop),
        };
        let Ok(next) = request.url.join(&String::from_utf8_lossy(location)) else {
            return Err(ToolError::failed("The server redirects to something that is not an address."));
        };
        if becomes_get(response.status(), &request.method) {
            request.method = Method::GET;
            request.body = Bytes::new();
            request.headers.remove(CONTENT_TYPE);
        }
        if next.origin() != request.url.origin() {
            // An address has its host in lower case, where a secret would not be recognised.
            if self.holds_secret(location) || self.holds_secret(next.as_str()) || self.holds_secret(&request.body) {
                let message = "The server redirects to another host, and a secret would go there. It was not followed.";
                return Err(ToolError::refused(Refusal::Blocked, message));
            }
            let harmless = request.headers.iter().filter(|(name, value)| !self.is_credential(name, value));
            request.headers = harmless.map(|(name, value)| (name.clone(), value.clone())).collect();
            self.check_flow(request, &next)?;
            self.purpose = Purpose::Document;
        }
        request.url = next;
        self.is_redirected = true;
        Ok(Redirect::Follow)
    }

    fn on_too_many_redirects(&self, _: &OutboundRequest, _: Response<Incoming>) -> ToolResult<Response<Incoming>> {
        Err(ToolError::failed(format!("The server redirected more than the limit of {} times.", Self::MAX_REDIRECTS)))
    }
}

impl ToolRedirects<'_> {
    /// Tells the flow guard where the answer comes from, and whether that site's data is private.
    fn note_source(&self, destination: &Destination, address: CheckedAddress, headers: &HeaderMap) {
        if self.purpose != Purpose::Document {
            return;
        }
        self.call.note_source(Source::site(destination));
        if !address.is_public(destination) || headers.iter().any(|(name, value)| self.is_credential(name, value)) {
            self.call.conversation.note_private_site(destination);
        }
    }

    /// An open redirect must not take the agent's text to a site that the flow guard would have asked about.
    fn check_flow(&self, request: &OutboundRequest, next: &Url) -> ToolResult<()> {
        // An address without a host is refused when it is to be sent.
        let Some(site) = Destination::of(next) else { return Ok(()) };
        if self.call.reach.covers(&site) {
            return Ok(());
        }
        let network = self.call.conversation.network();
        let flow = self.call.conversation.flow();
        let is_allowed = if !request.body.is_empty() || self.has_agents_headers {
            flow.allows_text(&site)
        } else {
            flow.allows_link(next, Destination::of(&request.url).as_ref(), NavigationKind::Redirect, &network)
        };
        if is_allowed {
            return Ok(());
        }
        let message = "The request was sent, and the server redirects to another site. Private data could go with it, \
                       so it was not followed. Request that address yourself, and the operator will be asked.";
        Err(ToolError::refused(Refusal::Blocked, message).with_detail(next.as_str()))
    }

    fn holds_secret(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.call.secrets.redactions.finds(&String::from_utf8_lossy(bytes.as_ref()))
    }

    fn is_credential(&self, name: &HeaderName, value: &HeaderValue) -> bool {
        is_credential(name.as_str()) || self.holds_secret(value)
    }

    fn explain(&self, error: SendError) -> ToolError {
        let prefix = if self.is_redirected { "The request was sent, and redirected. " } else { "" };
        match error {
            SendError::Blocked(_) => ToolError::refused(Refusal::Blocked, format!("{prefix}{error}")),
            SendError::NotSent(NotSent::Dial(_) | NotSent::TimedOut { .. }) => {
                ToolError::failed(format!("{prefix}{error}"))
            }
            SendError::NotSent(NotSent::InvalidAddress(_)) => ToolError::invalid(error.to_string()),
            SendError::NotSent(NotSent::Tls { destination, cause }) => {
                let message = format!("No secure connection to {destination} could be made, so nothing was sent.");
                ToolError::failed(message).with_detail(cause)
            }
            SendError::NotSent(NotSent::Closed) | SendError::Broken(_) => broken_response(error),
        }
    }
}

/// The defaults are added anew to each request, since a redirect can change the method and the body.
fn with_default_headers(request: &OutboundRequest) -> OutboundRequest {
    let mut headers = HeaderMap::new();
    headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
    headers.insert(ACCEPT_ENCODING, ACCEPTED_ENCODINGS);
    if [Method::POST, Method::PUT, Method::PATCH].contains(&request.method) {
        headers.insert(CONTENT_LENGTH, request.body.len().into());
    }
    headers.extend(request.headers.clone());
    OutboundRequest { method: request.method.clone(), url: request.url.clone(), headers, body: request.body.clone() }
}

/// Whether a redirect drops the method and the body, as it does in a browser.
fn becomes_get(status: StatusCode, method: &Method) -> bool {
    match status {
        StatusCode::SEE_OTHER => method != Method::HEAD,
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => method == Method::POST,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_changes_the_method_as_a_browser_does() {
        let changes = |method: Method| {
            [301, 302, 303, 307, 308].map(|status| becomes_get(StatusCode::from_u16(status).unwrap(), &method))
        };
        assert_eq!(changes(Method::POST), [true, true, true, false, false]);
        assert_eq!(changes(Method::PUT), [false, false, true, false, false]);
        assert_eq!(changes(Method::HEAD), [false; 5]);
    }
}
