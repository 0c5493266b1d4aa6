//! Sends requests to addresses that an upstream has named, and that the operator never wrote.

use std::time::Duration;

use guichet_core::{network::domain::Destination, policy::network::Purpose};
use guichet_net::http::{OutboundRequest, Redirect, RedirectPolicy, SendError, follow_redirects};
use hyper::{
    Method, Response, StatusCode,
    body::Incoming,
    header::{ACCEPT, HeaderValue, LOCATION},
};
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use crate::{
    error::{UpstreamError, UpstreamResult},
    http::{RequestContext, ResponseBody, read_body},
};

const MAX_RESPONSE_BYTES: usize = 1 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct JsonResponse {
    pub(super) status: StatusCode,
    /// A body that is not JSON is null here.
    pub(super) body: Value,
}

impl JsonResponse {
    /// Keeps only the fields of an OAuth error, since the rest of a response may hold a token.
    pub(super) fn error_summary(&self) -> Value {
        let Self { status, body } = self;
        json!({"status": status.as_u16(), "error": body["error"], "description": body["error_description"]})
    }
}

pub(super) async fn fetch_json(context: &RequestContext, mut request: OutboundRequest) -> UpstreamResult<JsonResponse> {
    request.headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    let fetching = async {
        let response = follow_redirects(OAuthRedirects { context }, &mut request).await?;
        let status = response.status();
        let reading = async { read_body(ResponseBody::decode(response)?, MAX_RESPONSE_BYTES).await };
        let body = reading.await.map_err(UpstreamError::before_sending)?;
        Ok(JsonResponse { status, body: serde_json::from_slice(&body).unwrap_or_default() })
    };
    timeout(REQUEST_TIMEOUT, fetching).await.unwrap_or_else(|_| {
        Err(UpstreamError::Unreachable(format!("The sign-in got no answer in {} s.", REQUEST_TIMEOUT.as_secs())))
    })
}

/// Follows only the redirects of a GET, since any other request carries a code, a token or a secret.
struct OAuthRedirects<'a> {
    context: &'a RequestContext,
}

impl RedirectPolicy for OAuthRedirects<'_> {
    type Error = UpstreamError;
    const MAX_REDIRECTS: usize = 5;

    async fn send(&mut self, request: &mut OutboundRequest) -> UpstreamResult<Response<Incoming>> {
        check_secure(&request.url)?;
        let server = &self.context.server;
        let options = self.context.connect_options(purpose_of(&request.url, &server.address()?.plain));
        server.http.send(options, request).await.map_err(|error| match error {
            SendError::Blocked(_) => UpstreamError::with_detail(
                "The sign-in leads to an address that is private or not allowed, and nothing was sent there. \
                 The operator can add it to the allowed domains.",
                request.url.origin().ascii_serialization(),
            ),
            other => UpstreamError::Unreachable(format!("For the sign-in: {other}")),
        })
    }

    fn redirect(&mut self, request: &mut OutboundRequest, response: &Response<Incoming>) -> UpstreamResult<Redirect> {
        if request.method == Method::GET
            && response.status().is_redirection()
            && let Some(location) = response.headers().get(LOCATION)
            && let Ok(location) = location.to_str()
            && let Ok(next) = request.url.join(location)
        {
            request.url = next;
            return Ok(Redirect::Follow);
        }
        Ok(Redirect::Stop)
    }

    fn on_too_many_redirects(
        &self,
        next: &OutboundRequest,
        _: Response<Incoming>,
    ) -> UpstreamResult<Response<Incoming>> {
        Err(UpstreamError::with_detail("The sign-in is redirected too many times.", &next.url))
    }
}

/// Codes and tokens do not cross a public network in the clear.
pub(super) fn check_secure(url: &Url) -> UpstreamResult<()> {
    let is_private = Destination::of(url).is_some_and(|destination| destination.host.is_private());
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_private => Ok(()),
        _ => Err(UpstreamError::with_detail("OAuth needs https, and this address does not use it.", url)),
    }
}

/// The upstream's own host is open on any port, as it is to the upstream. Any other must be public or listed.
fn purpose_of(url: &Url, upstream: &Url) -> Purpose {
    let Some(Destination { host, .. }) = Destination::of(url) else { return Purpose::Asset };
    let is_upstreams_host = Destination::of(upstream)
        .is_some_and(|upstream| host == upstream.host || host.is_this_machine() && upstream.host.is_this_machine());
    if is_upstreams_host { Purpose::Declared } else { Purpose::Asset }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_serves_only_a_private_host() {
        let is_secure = |url: &str| check_secure(&url.parse().unwrap()).is_ok();
        assert_eq!(["https://a.example", "http://localhost", "http://a.example"].map(is_secure), [true, true, false]);
    }

    #[test]
    fn only_the_upstreams_own_host_counts_as_declared() {
        let purpose = |url: &str, upstream: &str| purpose_of(&url.parse().unwrap(), &upstream.parse().unwrap());
        assert_eq!(purpose("https://a.example:8443", "https://a.example/mcp"), Purpose::Declared);
        assert_eq!(purpose("http://127.0.0.1:1", "http://localhost:2/mcp"), Purpose::Declared);
        assert_eq!(purpose("http://127.0.0.1:1", "https://a.example/mcp"), Purpose::Asset);
    }
}
