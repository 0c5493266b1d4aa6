//! `tab_list`, `tab_open`, `tab_select`, `tab_close` and `frame_list`.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::Outbound,
    spec::{Resource, ToolPolicy, binding::Binding},
    tool::{
        builtin::{Builtin, given},
        call::{Call, CallInspection},
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{OnTab, navigation::allowed_url};
use crate::{
    acting::navigation::open_url,
    cdp::page::{BringToFront, Close},
    names::{TAB_CLOSE, TAB_OPEN},
    page::{Page, report::PageReport},
    state::{
        browser::Browser,
        context::Context,
        requests::flow_guard,
        tab::{event::TabEvent, privacy::url_for_agent, state::TabState, urls::short_url},
    },
};

/// A page has this long to ask "Leave this page?" before its tab is closed without its say.
const BEFORE_UNLOAD_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Tabs {
    tabs: Vec<TabSummary>,
}

#[derive(Serialize, JsonSchema)]
struct TabSummary {
    id: String,
    url: String,
    /// Absent for a page whose domain is no longer allowed.
    title: Option<String>,
    current: bool,
}

impl Reply for Tabs {
    fn text(&self) -> String {
        let lines = self.tabs.iter().map(|TabSummary { id, url, title, current }| {
            let title = title.as_deref().map_or("(not allowed)".to_owned(), |title| Value::from(title).to_string());
            format!("{id}: {url} {title}{}", if *current { " (current)" } else { "" })
        });
        Self::lines_or(lines, "No tab is open.")
    }
}

impl Tabs {
    async fn of(context: &Context) -> ToolResult<Self> {
        let mut titles = context.titles().await?;
        let policy = context.conversation.network();
        let current = context.current_tab();
        let tabs = context.tabs().into_iter().map(|tab| {
            let is_allowed = tab.state().check_allowed(&tab.target_id, &policy).is_ok();
            // An error page may be read, but its title is its address.
            let is_allowed = is_allowed && !tab.state().is_hidden(&tab.target_id, &policy);
            TabSummary {
                id: tab.id.clone(),
                url: url_for_agent(&tab),
                title: if is_allowed { titles.remove(&tab.target_id) } else { None },
                current: current.as_ref().is_some_and(|current| current.id == tab.id),
            }
        });
        Ok(Self { tabs: tabs.collect() })
    }
}

/// Lists this conversation's tabs.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TabList {}

impl Builtin<Browser> for TabList {
    const NAME: &str = "tab_list";
    const POLICY: ToolPolicy = ToolPolicy::READS
        .everyday()
        .resource(Resource { uri: "guichet://tabs", name: "Open tabs", argument: None })
        .bound(&[Binding::promise("tabs.list()").gives("tabs")]);
    type Reply = Tabs;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Tabs> {
        match browser.existing_context(&call.conversation) {
            Some(context) => Tabs::of(&context).await,
            None => Ok(Tabs::default()),
        }
    }
}

/// Opens a new tab, which becomes the current one.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TabOpen {
    /// Default: a blank page.
    url: Option<String>,
    /// Whether to leave the current tab as it is.
    background: Option<bool>,
}

impl Builtin<Browser> for TabOpen {
    const NAME: &str = TAB_OPEN;
    const POLICY: ToolPolicy = ToolPolicy::MOVES.everyday().bound(&[Binding::promise("tabs.open(url)")]);
    type Reply = PageReport;

    async fn inspect(&self, _: &Browser, call: &Call) -> ToolResult<CallInspection> {
        Ok(self.url(call)?.map_or(Outbound::Nothing, Outbound::Visit).into())
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        let url = self.url(call)?;
        let close_reason = browser.for_conversation(&call.conversation).take_close_reason();
        let context = browser.context(&call.conversation).await?;
        flow_guard::watch_planted_addresses(&context).await?;
        let tab = if self.background == Some(true) {
            context.open_background_tab().await?
        } else {
            context.open_tab().await?
        };
        if let Some(reason) = close_reason {
            tab.report(TabEvent::BrowserClosed { reason });
        }
        let page = Page::new(context, tab, call).lock_tab().await;
        let Some(url) = url else { return Ok(PageReport::now(&page).await) };
        let report = open_url(&page, call, &url).await;
        if report.is_err() {
            page.tab.close_and_wait().await;
        }
        report
    }
}

impl TabOpen {
    fn url(&self, call: &Call) -> ToolResult<Option<url::Url>> {
        given(&self.url).map(|url| allowed_url(call, url)).transpose()
    }
}

/// Makes a tab the current one, which page tools use when they are given no tab.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TabSelect {
    /// A tab's id, such as t2.
    tab: String,
}

impl Builtin<Browser> for TabSelect {
    const NAME: &str = "tab_select";
    const POLICY: ToolPolicy = ToolPolicy::MOVES.everyday().bound(&[Binding::promise("tabs.select(tab)")]);
    type Reply = PageReport;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageReport> {
        let page = Page::require(browser, call, Some(&self.tab))?;
        page.context.select_tab(&page.tab);
        page.tab.session.send(BringToFront {});
        Ok(PageReport::now(&page).await)
    }
}

/// Closes a tab, and lists those that remain.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TabClose {
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for TabClose {
    const NAME: &str = TAB_CLOSE;
    const POLICY: ToolPolicy = ToolPolicy::MOVES.bound(&[Binding::promise("tabs.close(tab)")]);
    type Reply = Tabs;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Tabs> {
        let page = Page::require(browser, call, self.on.id())?;
        ask_to_close(&page).await?;
        page.tab.close_and_wait().await;
        Tabs::of(&page.context).await
    }
}

/// A page that already has a dialog open is not asked, so that none can keep its tab from being closed.
async fn ask_to_close(page: &Page) -> ToolResult<()> {
    if page.check_responsive().is_err() {
        return Ok(());
    }
    page.tab.session.send(Close {});
    let has_answered = |state: &TabState| state.is_closed() || state.asks_about_leaving();
    page.tab.until_or_timeout(BEFORE_UNLOAD_TIMEOUT, has_answered).await;
    let state = page.tab.state();
    if !state.is_closed() && state.asks_about_leaving() {
        return Err(ToolError::failed(
            "The tab was not closed: its page asks \"Leave this page?\", and may hold changes that are not saved. Call \
             handle_dialog: accept to close it, or not to stay.",
        ));
    }
    Ok(())
}

/// Lists a tab's frames. Snapshot and find read them all. Other tools take a frame's id.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FrameList {
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Frames {
    frames: Vec<FrameSummary>,
}

#[derive(Serialize, JsonSchema)]
struct FrameSummary {
    id: String,
    parent: Option<String>,
    url: String,
    /// False if it is blocked or has not loaded.
    readable: bool,
}

impl Reply for Frames {
    fn text(&self) -> String {
        let lines = self.frames.iter().map(|FrameSummary { id, parent, url, readable }| {
            let parent = parent.as_ref().map(|parent| format!(" in {parent}")).unwrap_or_default();
            let remark = if *readable { "" } else { "(blocked, or not loaded)" };
            format!("{id}{parent}: {}", format!("{url} {remark}").trim())
        });
        Self::lines_or(lines, "The tab has no frame.")
    }
}

impl Builtin<Browser> for FrameList {
    const NAME: &str = "frame_list";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Frames;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Frames> {
        let page = Page::open_unlocked(browser, call, self.on.id()).await?;
        page.check_listed(page.main_frame())?;
        let policy = call.conversation.network();
        let state = page.tab.state();
        let mut frames = Vec::from_iter(&state.frames);
        frames.sort_by_key(|(_, frame)| frame.number);
        let listed = frames.into_iter().map(|(id, frame)| FrameSummary {
            id: frame.name(),
            parent: frame.parent.as_ref().and_then(|parent| Some(state.frames.get(parent)?.name())),
            url: short_url(&state.url_for_agent(id, &policy)),
            readable: !frame.url.is_empty() && !frame.is_error_page && state.check_allowed(id, &policy).is_ok(),
        });
        Ok(Frames { frames: listed.collect() })
    }
}
