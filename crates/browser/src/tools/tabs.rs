//! `tab_list`, `tab_open`, `tab_select`, `tab_close` and `frame_list`.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::Outbound,
    spec::{Resource, ToolPolicy, binding::Binding},
    tool::{
        builtin::Builtin,
        call::{Call, Subject},
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    OnTab,
    navigation::{allowed_url, go},
};
use crate::{
    page::{Page, report::Report},
    state::{
        browser::Browser,
        context::Context,
        tab::{
            event::{Event, short_url},
            state::Life,
        },
    },
};

/// How long a page has to ask "Leave this page?" before its tab is closed without its say.
const BEFORE_UNLOAD_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Tabs {
    tabs: Vec<Listed>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    id: String,
    url: String,
    /// Absent for a page whose domain is no longer allowed.
    title: Option<String>,
    current: bool,
}

impl Reply for Tabs {
    fn text(&self) -> String {
        let lines = self.tabs.iter().map(|Listed { id, url, title, current }| {
            let title = title.as_deref().map_or("(not allowed)".to_owned(), |title| Value::from(title).to_string());
            format!("{id}: {url} {title}{}", if *current { " (current)" } else { "" })
        });
        if self.tabs.is_empty() { "No tab is open.".to_owned() } else { lines.collect::<Vec<_>>().join("\n") }
    }
}

impl Tabs {
    async fn of(context: &Context) -> ToolResult<Self> {
        let mut titles = context.titles().await?;
        let policy = context.conversation.network();
        let current = context.current();
        let tabs = context.tabs().into_iter().map(|tab| {
            let is_allowed = tab.state().check(&tab.target, &policy).is_ok();
            // An error page may be read, but its title is its address.
            let is_allowed = is_allowed && !tab.state().is_hidden(&tab.target, &policy);
            Listed {
                id: tab.id.clone(),
                url: tab.told_url(),
                title: titles.remove(&tab.target).filter(|_| is_allowed),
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
        match browser.existing(&call.conversation) {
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
    const NAME: &str = crate::TAB_OPEN;
    const POLICY: ToolPolicy = ToolPolicy::MOVES.everyday().bound(&[Binding::promise("tabs.open(url)")]);
    type Reply = Report;

    async fn inspect(&self, _: &Browser, call: &Call) -> ToolResult<Subject> {
        Ok(self.url(call)?.map_or(Outbound::Nothing, Outbound::Visit).into())
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        let url = self.url(call)?;
        let loss = browser.take_loss(&call.conversation);
        let context = browser.context(&call.conversation).await?;
        context.watch_planted_addresses().await?;
        let tab =
            if self.background == Some(true) { context.open_tab_aside().await? } else { context.open_tab().await? };
        loss.into_iter().for_each(|reason| tab.report(Event::BrowserClosed { reason }));
        let page = Page::new(context, tab, call).take_turn().await;
        let Some(url) = url else { return Ok(page.report().await) };
        page.tab.expect_page(call, &url);
        page.watch_sends(call).await?;
        let report = go(&page, "Page.navigate", json!({"url": url})).await;
        if report.is_err() {
            close(&page).await;
        }
        report
    }
}

impl TabOpen {
    fn url(&self, call: &Call) -> ToolResult<Option<url::Url>> {
        self.url.as_deref().filter(|url| !url.is_empty()).map(|url| allowed_url(call, url)).transpose()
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
    type Reply = Report;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Report> {
        let page = Page::required(browser, call, Some(&self.tab))?;
        page.context.select(&page.tab);
        page.tab.session.send("Page.bringToFront", json!({}));
        Ok(page.report().await)
    }
}

/// Closes a tab, and lists those that remain.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TabClose {
    #[serde(flatten)]
    on: OnTab,
}

impl Builtin<Browser> for TabClose {
    const NAME: &str = crate::TAB_CLOSE;
    const POLICY: ToolPolicy = ToolPolicy::MOVES.bound(&[Binding::promise("tabs.close(tab)")]);
    type Reply = Tabs;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Tabs> {
        let page = Page::required(browser, call, self.on.id())?;
        ask_to_close(&page).await?;
        close(&page).await;
        Tabs::of(&page.context).await
    }
}

/// A page that already has a dialog open is not asked, so that none can keep its tab from being closed.
async fn ask_to_close(page: &Page) -> ToolResult<()> {
    if page.check_able().is_err() {
        return Ok(());
    }
    page.tab.session.send("Page.close", json!({}));
    let has_answered = page.tab.until(|state| state.life == Life::Closed || state.asks_about_leaving());
    let _ = tokio::time::timeout(BEFORE_UNLOAD_TIMEOUT, has_answered).await;
    let state = page.tab.state();
    if state.life != Life::Closed && state.asks_about_leaving() {
        return Err(ToolError::failed(
            "The tab was not closed: its page asks \"Leave this page?\", and may hold changes that are not saved. Call \
             handle_dialog: accept to close it, or not to stay.",
        ));
    }
    Ok(())
}

async fn close(page: &Page) {
    page.tab.close();
    let is_closed = page.tab.until(|state| state.life == Life::Closed);
    let _ = tokio::time::timeout(Duration::from_secs(10), is_closed).await;
}

/// Lists a tab's frames. Snapshot and find read them all. Other tools take a frame's id.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FrameList {
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Frames {
    frames: Vec<ListedFrame>,
}

#[derive(Serialize, JsonSchema)]
struct ListedFrame {
    id: String,
    parent: Option<String>,
    url: String,
    /// False if it is blocked or has not loaded.
    readable: bool,
}

impl Reply for Frames {
    fn text(&self) -> String {
        let lines = self.frames.iter().map(|ListedFrame { id, parent, url, readable }| {
            let parent = parent.as_ref().map(|parent| format!(" in {parent}")).unwrap_or_default();
            format!(
                "{id}{parent}: {}",
                format!("{url} {}", if *readable { "" } else { "(blocked, or not loaded)" }).trim()
            )
        });
        Self::lines_or(lines, "The tab has no frame.")
    }
}

impl Builtin<Browser> for FrameList {
    const NAME: &str = "frame_list";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Frames;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Frames> {
        let page = Page::watch(browser, call, self.on.id()).await?;
        page.check_listed(page.main_frame())?;
        let policy = call.conversation.network();
        let state = page.tab.state();
        let mut frames = Vec::from_iter(&state.frames);
        frames.sort_by_key(|(_, frame)| frame.number);
        let listed = frames.into_iter().map(|(id, frame)| ListedFrame {
            id: frame.name(),
            parent: frame.parent.as_ref().and_then(|parent| Some(state.frames.get(parent)?.name())),
            url: short_url(&state.told_url(id, &policy)),
            readable: !frame.url.is_empty() && !frame.is_error_page && state.check(id, &policy).is_ok(),
        });
        Ok(Frames { frames: listed.collect() })
    }
}
