//! Requests to addresses that an upstream has named, and that the operator never wrote.

use std::{net::IpAddr, time::Duration};

use guichet_core::{
    error::ToolError,
    network::domain::{Destination, Host},
    policy::network::Purpose,
};
use guichet_net::http::{OutboundRequest, SendError};
use hyper::{
    HeaderMap, Method, StatusCode,
    header::{ACCEPT, HeaderValue, LOCATION},
};
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use crate::{
    events::whole,
    failure::{Attempt, Failure},
    link::Caller,
};

const MAX_RESPONSE_BYTES: usize = 1 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 5;

/// Our words, and the other side's.
pub(super) fn refused(message: &str, detail: impl ToString) -> Failure {
    ToolError::failed(message).with_detail(guichet_core::text::cut(&detail.to_string(), 1000)).into()
}

/// Codes and tokens do not cross a public network in the clear.
pub(super) fn check_secure(url: &Url) -> Attempt<()> {
    let is_near = Destination::of(url).is_some_and(|to| to.host.is_private());
    if url.scheme() == "https" || url.scheme() == "http" && is_near {
        Ok(())
    } else {
        Err(refused("OAuth needs https, and this address does not use it.", url))
    }
}

fn is_this_machine(host: &Host) -> bool {
    let usual: [IpAddr; 2] = [[127, 0, 0, 1].into(), std::net::Ipv6Addr::LOCALHOST.into()];
    host.is_localhost() || matches!(host, Host::Address(address) if usual.contains(address))
}

impl Caller {
    /// The status and the JSON, which is null if there is none. Only a GET follows redirects.
    pub(super) async fn fetch(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: String,
    ) -> Attempt<(StatusCode, Value)> {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let fetch = async {
            let mut url = url.clone();
            for _ in 0..=MAX_REDIRECTS {
                check_secure(&url)?;
                let request = OutboundRequest {
                    method: method.clone(),
                    url: url.clone(),
                    headers: headers.clone(),
                    body: body.clone().into(),
                };
                let sent = self.link.http.send(self.connect_options(self.purpose_of(&url)), &request).await;
                let response = sent.map_err(|error| match error {
                    SendError::Blocked(_) => refused(
                        "The sign-in leads to an address that is private or not allowed, and nothing was sent there. \
                         The operator can add it to the allowed domains.",
                        url.origin().ascii_serialization(),
                    ),
                    other => Failure::Unreachable(format!("For the sign-in: {other}")),
                })?;
                let status = response.status();
                let location = response.headers().get(LOCATION);
                match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                    Some(next) if status.is_redirection() && method == Method::GET => url = next,
                    _ => {
                        let body =
                            whole(response.into_body(), MAX_RESPONSE_BYTES).await.map_err(Failure::before_sending)?;
                        return Ok((status, serde_json::from_slice(&body).unwrap_or_default()));
                    }
                }
            }
            Err(refused("The sign-in is redirected too many times.", url))
        };
        let late = || Failure::Unreachable(format!("The sign-in got no answer in {} s.", REQUEST_TIMEOUT.as_secs()));
        timeout(REQUEST_TIMEOUT, fetch).await.unwrap_or_else(|_| Err(late()))
    }

    /// The upstream's own host is open on any port, as it is to the upstream. Any other must be public or listed.
    fn purpose_of(&self, url: &Url) -> Purpose {
        match [url, &self.link.address.plain].map(|url| Destination::of(url).map(|to| to.host)) {
            [Some(a), Some(b)] if a == b || is_this_machine(&a) && is_this_machine(&b) => Purpose::Declared,
            _ => Purpose::Asset,
        }
    }
}
