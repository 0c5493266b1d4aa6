//! `network_list`, `network_get` and `network_block`.

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::ToolPolicy,
    tool::{
        builtin::{Builtin, given},
        call::Call,
        output::{Done, Reply},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    listing::{ListItem, Listing, Paging},
    passes_filter,
};
use crate::{
    acting::overrides::apply_to_all_tabs,
    cdp::network::SetBlockedUrls,
    page::Page,
    state::{
        browser::Browser,
        logs::{masking::MaskedHeaders, traffic::RequestSummary, websockets::SocketFrame},
    },
};

/// Lists the requests that this conversation's tabs have made, newest first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct NetworkList {
    /// Only those whose address holds this.
    contains: Option<String>,
    /// Only those of one kind, such as document, fetch (which takes in xhr), script, image or websocket.
    kind: Option<String>,
    /// Only those that failed or have a status of 400 or more.
    failed: Option<bool>,
    /// Only one tab's.
    tab: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

impl ListItem for RequestSummary {
    const SINGULAR: &str = "request";
    const PLURAL: &str = "requests";

    fn line(&self) -> String {
        let Self { id, tab, method, url, kind, bytes, .. } = self;
        let status = self.status.map(|status| format!("{status}, ")).unwrap_or_default();
        let end = match (&self.error, self.duration_ms) {
            (Some(error), _) => error.clone(),
            (None, Some(duration)) => format!("{bytes} bytes, {duration} ms"),
            (None, None) if self.is_untracked => "its end is not known".to_owned(),
            (None, None) if self.status == Some(101) => "open".to_owned(),
            (None, None) => "under way".to_owned(),
        };
        format!("{id} {method} {url} ({kind} in {tab}): {status}{end}")
    }
}

impl Builtin<Browser> for NetworkList {
    const NAME: &str = "network_list";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Listing<RequestSummary>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<RequestSummary>> {
        let Some(context) = browser.existing_context(&call.conversation) else { return Ok(Listing::default()) };
        let is_wanted = |request: &&RequestSummary| {
            passes_filter(&request.url, &self.contains)
                && passes_filter(if request.kind == "xhr" { "fetch xhr" } else { &request.kind }, &self.kind)
                && given(&self.tab).is_none_or(|tab| request.tab == tab)
                && (self.failed != Some(true) || request.error.is_some() || request.status >= Some(400))
        };
        let log = &context.traffic.lock().exchanges;
        Ok(self
            .paging
            .newest_first(log.items.iter().map(|exchange| &exchange.summary).filter(is_wanted), log.dropped()))
    }
}

/// Gives one request's headers and body, and its response's, or a WebSocket's latest frames. Cookies, credentials and passwords are masked.
#[derive(Deserialize, JsonSchema)]
pub(super) struct NetworkGet {
    /// From network_list, such as n12.
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct RequestDetail {
    #[serde(flatten)]
    summary: RequestSummary,
    request_headers: MaskedHeaders,
    request_body: Option<String>,
    response_headers: MaskedHeaders,
    response_body: Option<String>,
    /// Why there is no response_body.
    remark: Option<&'static str>,
    /// For a WebSocket, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    frames: Option<Vec<SocketFrame>>,
}

impl Reply for RequestDetail {
    fn text(&self) -> String {
        let part = |title: &str, headers: &MaskedHeaders, body: Option<String>| {
            let lines = headers.iter().map(|(name, value)| format!("\n{name}: {value}"));
            format!("{title}{}{}", String::from_iter(lines), body.map(|body| format!("\n\n{body}")).unwrap_or_default())
        };
        let response_body = self.response_body.clone().or(self.remark.map(|remark| format!("(Body: {remark}.)")));
        let request = part("Request", &self.request_headers, self.request_body.clone());
        let frames = self
            .frames
            .iter()
            .flatten()
            .map(|SocketFrame { direction, text }| format!("\n{}: {}", direction.name(), json!(text)));
        let response = part("Response", &self.response_headers, response_body) + &String::from_iter(frames);
        [self.summary.line(), request, response].join("\n\n")
    }
}

impl Builtin<Browser> for NetworkGet {
    const NAME: &str = "network_get";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = RequestDetail;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<RequestDetail> {
        let context = browser.existing_context(&call.conversation);
        let exchange = context.as_ref().and_then(|context| {
            context.traffic.lock().exchanges.items.iter().find(|exchange| exchange.summary.id == self.id).cloned()
        });
        let exchange =
            exchange.ok_or_else(|| ToolError::failed("The log holds no such request. Call network_list."))?;
        let policy = call.conversation.network();
        let request_headers = exchange.request_headers();
        let response_headers = exchange.response_headers(&policy);
        let (request_body, body) = futures::join!(exchange.request_body(), exchange.response_body(&policy));
        let remark = body.as_ref().err().copied();
        let response_body = body.ok();
        let frames = context.and_then(|context| context.traffic.lock().frames_of(&exchange, &policy));
        let summary = exchange.summary;
        Ok(RequestDetail { summary, request_headers, request_body, response_headers, response_body, remark, frames })
    }
}

/// Keeps pages from loading the images, scripts and data whose address matches a pattern, in all tabs. Each call
/// replaces the patterns of the last.
#[derive(Deserialize, JsonSchema)]
pub(super) struct NetworkBlock {
    /// Parts of an address, with * for any text: "/ads/", "*.png". An empty list blocks nothing.
    #[schemars(length(max = 200), inner(length(min = 1, max = 500)))]
    patterns: Vec<String>,
}

impl Builtin<Browser> for NetworkBlock {
    const NAME: &str = "network_block";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.trusted();
    type Reply = Done;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Done> {
        let page = Page::open(browser, call, None).await?;
        apply_to_all_tabs(&page, SetBlockedUrls { urls: &self.patterns }.into()).await?;
        Ok(Done::new(if self.patterns.is_empty() {
            "No request is blocked now."
        } else {
            "Requests that match are blocked from now on. Call reload to see the page without them."
        }))
    }
}
