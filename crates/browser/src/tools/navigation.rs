//! `navigate`, `go_back`, `go_forward` and `reload`.

use guichet_core::{
    error::{ToolError, ToolResult},
    network::site::read_url,
    policy::flow::Outbound,
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::Builtin,
        call::{Call, CallInspection},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::OnTab;
use crate::{
    acting::navigation::{go_through_history, open_url, reload},
    page::{Page, report::PageReport},
    state::{browser::Browser, tab::event::TabEvent},
};

/// Opens a URL and waits for the page. Only allowed domains open: see domain_list.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Navigate {
    /// An http or https URL.
    url: String,
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for Navigate {
    const NAME: &str = "navigate";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.everyday().bound(&[Binding::promise("nav.navigateToUrl(url)")]);
    type Reply = PageReport;

    async fn inspect(&self, _: &Browser, call: &Call) -> ToolResult<CallInspection> {
        Ok(Outbound::Visit(allowed_url(call, &self.url)?).into())
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        let url = allowed_url(call, &self.url)?;
        // A move does not need the old page, so a browser that was closed is only worth a remark.
        let close_reason = browser.for_conversation(&call.conversation).take_close_reason();
        let page = Page::open(browser, call, self.on.id()).await?;
        if let Some(reason) = close_reason {
            page.tab.report(TabEvent::BrowserClosed { reason });
        }
        open_url(&page, call, &url).await
    }
}

/// Goes back one page in the tab's history.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GoBack {
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for GoBack {
    const NAME: &str = "go_back";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.everyday().bound(&[Binding::promise("nav.back()")]);
    type Reply = PageReport;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        go_through_history(&Page::open(browser, call, self.on.id()).await?, call, -1).await
    }
}

/// Goes forward one page in the tab's history.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GoForward {
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for GoForward {
    const NAME: &str = "go_forward";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.bound(&[Binding::promise("nav.forward()")]);
    type Reply = PageReport;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        go_through_history(&Page::open(browser, call, self.on.id()).await?, call, 1).await
    }
}

/// Loads the tab's address again. A form is never sent a second time.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Reload {
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for Reload {
    const NAME: &str = "reload";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.bound(&[Binding::promise("nav.reload()")]);
    type Reply = PageReport;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        let page = Page::open(browser, call, self.on.id()).await?;
        allowed_url(call, &page.tab.url())?;
        // Sending it again would repeat an action that was approved once.
        if page.tab.state().was_posted {
            return Err(ToolError::failed(
                "This page is the answer to a form, and reloading would send the form again. Call navigate instead.",
            ));
        }
        reload(&page).await
    }
}

/// This check only gives an early and clear answer. The list is enforced at the network.
pub(super) fn allowed_url(call: &Call, given: &str) -> ToolResult<Url> {
    let url = read_url(given)
        .ok_or_else(|| ToolError::invalid("url is not an address. Give one such as https://example.com/."))?;
    if let Err(blocked) = call.conversation.network().check_document(&url) {
        call.conversation.note_refusal(&blocked);
        return Err(blocked.into());
    }
    Ok(url)
}
