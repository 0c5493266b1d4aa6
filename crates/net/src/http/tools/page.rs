//! Fetches a web page for an agent, without a browser and at the pace that its host allows.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::network::Purpose,
    tool::call::Call,
};
use url::Url;

use super::{
    fetch::HttpTools,
    host_throttle::{HostThrottle, MAX_DELAY},
    request::ToolRequest,
    response::HttpResponse,
};
use crate::Dialer;

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RETRIES: usize = 2;
/// A host that says only "too many requests" gets this pause.
const DEFAULT_PAUSE: Duration = Duration::from_secs(2);

pub struct PageFetcher {
    http: HttpTools,
    throttle: HostThrottle,
}

pub struct FetchedPage {
    /// This is the address after any redirects.
    pub url: Url,
    pub body: String,
    pub is_html: bool,
}

impl PageFetcher {
    pub fn new(dialer: Dialer) -> Self {
        Self { http: HttpTools::new(dialer), throttle: HostThrottle::default() }
    }

    /// The request starts at least `delay` after the last one to its host that had a delay. Any answer but a success is an error.
    pub async fn fetch(&self, call: &Call, url: &Url, delay: Duration) -> ToolResult<FetchedPage> {
        let pace = self.throttle.of_host(url.host_str().unwrap_or_default());
        let mut retries = 0;
        loop {
            let mut request = ToolRequest::new("GET", url.clone(), Purpose::Document)?;
            request.set_header("accept", "text/html, */*;q=0.8")?;
            let _slot = pace.await_turn(call, delay).await?;
            let response = self.http.fetch(call, request, FETCH_TIMEOUT).await?;
            let Some(pause) = requested_pause(&response) else { return into_page(response) };
            pace.pause(pause.min(MAX_DELAY));
            if retries == MAX_RETRIES || pause > MAX_DELAY {
                let message = "The host asks for fewer requests. Try again later, with delay_ms.";
                return Err(ToolError::failed(message));
            }
            retries += 1;
        }
    }
}

fn requested_pause(response: &HttpResponse) -> Option<Duration> {
    let retry_after = response.header("retry-after");
    if response.status != 429 && (response.status != 503 || retry_after.is_none()) {
        return None;
    }
    Some(retry_after.and_then(|seconds| seconds.parse().ok()).map_or(DEFAULT_PAUSE, Duration::from_secs))
}

fn into_page(response: HttpResponse) -> ToolResult<FetchedPage> {
    if !response.ok {
        let message = format!("The server answered HTTP {}. Call navigate to see its page.", response.status);
        return Err(ToolError::failed(message));
    }
    if response.binary {
        return Err(ToolError::failed("That is a file, and not a page. Download it with navigate."));
    }
    if response.is_garbled {
        return Err(ToolError::failed("The page names no encoding, and is not in UTF-8. Call navigate instead."));
    }
    let content_type = response.header("content-type").unwrap_or("text/html").to_ascii_lowercase();
    if content_type.contains("xhtml") {
        return Err(ToolError::failed("The page is served as XHTML, which only the browser reads. Call navigate."));
    }
    Ok(FetchedPage { url: response.url, body: response.body, is_html: content_type.contains("html") })
}
