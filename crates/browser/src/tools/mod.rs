//! The browser's tools, with a file for each group. A tool that acts on a page implements `Action`, and any other
//! implements `Builtin`.

mod action;
mod choices;
mod console;
mod content;
mod cookies;
mod domains;
mod downloads;
mod elements;
mod emulation;
mod evaluate;
mod extract;
mod fetch_page;
mod forms;
mod guard;
mod har;
mod history;
mod http_login;
mod listing;
mod mouse;
mod navigation;
mod network;
mod print_pdf;
mod profiles;
mod reading;
mod save_as;
mod screenshot;
mod scroll_argument;
mod storage;
mod table;
mod tabs;
mod takeover;
mod then_read;
mod totp;
mod typing;
mod upload;
mod wait_for;

use std::sync::{Arc, LazyLock};

use guichet_core::{
    spec::ToolSpec,
    tool::{
        Server,
        builtin::{ServerDefinition, given},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::{
    action::ActionTool,
    fetch_page::StaticPages,
    guard::GuardedTool,
    then_read::{ThenReadTool, with_then_arguments},
};
use crate::{names::SERVER, state::browser::Browser};

/// These tools are refused while the operator has taken the browser over.
static GUARDED_TOOLS: LazyLock<ServerDefinition<Browser>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new(SERVER);
    add_navigation_tools(&mut server);
    add_reading_tools(&mut server);
    add_acting_tools(&mut server);
    add_log_tools(&mut server);
    add_state_tools(&mut server);
    server
});

/// These tools work while the operator has the browser.
static TAKEOVER_TOOLS: LazyLock<ServerDefinition<Browser>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new(SERVER);
    server.add::<takeover::RequestTakeover>().add::<takeover::TakeoverWait>();
    server
});

/// These tools need no Chromium.
static STATIC_TOOLS: LazyLock<ServerDefinition<StaticPages>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new(SERVER);
    server.add::<fetch_page::FetchPage>();
    server
});

pub fn specs() -> Vec<ToolSpec> {
    let specs = [GUARDED_TOOLS.specs(), STATIC_TOOLS.specs(), TAKEOVER_TOOLS.specs()].concat();
    specs.into_iter().map(with_then_arguments).collect()
}

pub fn server(browser: &Arc<Browser>) -> Server {
    let mut server = GUARDED_TOOLS.bind(browser);
    for tool in &mut server.tools {
        *tool = Arc::new(GuardedTool { tool: ThenReadTool::wrap(tool.clone()), browser: browser.clone() });
    }
    server.tools.extend(STATIC_TOOLS.bind(&Arc::new(StaticPages::new(browser.dialer.clone()))).tools);
    server.tools.extend(TAKEOVER_TOOLS.bind(browser).tools);
    server
}

fn add_navigation_tools(server: &mut ServerDefinition<Browser>) {
    server
        .add::<navigation::Navigate>()
        .add::<navigation::GoBack>()
        .add::<navigation::GoForward>()
        .add::<navigation::Reload>()
        .add::<reading::PageInfo>()
        .add::<wait_for::WaitFor>()
        .add::<tabs::TabList>()
        .add::<tabs::TabOpen>()
        .add::<tabs::TabSelect>()
        .add::<tabs::TabClose>()
        .add::<tabs::FrameList>();
}

fn add_reading_tools(server: &mut ServerDefinition<Browser>) {
    server
        .add::<reading::Snapshot>()
        .add::<reading::Find>()
        .add::<elements::GetElements>()
        .add::<content::GetText>()
        .add::<content::GetHtml>()
        .add::<content::GetMarkdown>()
        .add::<elements::GetLinks>()
        .add::<table::GetTable>()
        .add::<forms::GetForms>()
        .add::<content::GetMetadata>()
        .add::<extract::Extract>()
        .add::<screenshot::Screenshot>()
        .add::<print_pdf::PrintPdf>();
}

fn add_acting_tools(server: &mut ServerDefinition<Browser>) {
    server
        .add::<ActionTool<mouse::Click>>()
        .add::<ActionTool<mouse::ClickAt>>()
        .add::<ActionTool<typing::TypeText>>()
        .add::<ActionTool<forms::FillForm>>()
        .add::<ActionTool<choices::SelectOption>>()
        .add::<ActionTool<choices::SetChecked>>()
        .add::<ActionTool<typing::PressKey>>()
        .add::<ActionTool<mouse::Drag>>()
        .add::<ActionTool<upload::UploadFile>>()
        .add::<ActionTool<choices::HandleDialog>>()
        .add::<ActionTool<evaluate::Evaluate>>()
        .add::<ActionTool<typing::FillSecret>>()
        .add::<ActionTool<http_login::HttpLogin>>()
        .add::<mouse::Hover>()
        .add::<mouse::Scroll>();
}

fn add_log_tools(server: &mut ServerDefinition<Browser>) {
    server
        .add::<network::NetworkList>()
        .add::<network::NetworkGet>()
        .add::<har::NetworkExportHar>()
        .add::<network::NetworkBlock>()
        .add::<console::ConsoleList>()
        .add::<downloads::DownloadList>()
        .add::<downloads::DownloadWait>();
}

fn add_state_tools(server: &mut ServerDefinition<Browser>) {
    server
        .add::<cookies::CookieList>()
        .add::<cookies::CookieSet>()
        .add::<cookies::CookieClear>()
        .add::<ActionTool<storage::StorageGet>>()
        .add::<ActionTool<storage::StorageSet>>()
        .add::<ActionTool<storage::StorageClear>>()
        .add::<profiles::ProfileList>()
        .add::<profiles::ProfileUse>()
        .add::<emulation::SetViewport>()
        .add::<emulation::Emulate>()
        .add::<history::HistoryList>()
        .add::<history::HistorySearch>()
        .add::<domains::DomainList>()
        .add::<domains::DomainRequest>();
}

/// The argument that every page tool takes.
#[derive(Deserialize, JsonSchema)]
struct OnTab {
    /// Default: the current tab.
    tab: Option<String>,
}

impl OnTab {
    fn id(&self) -> Option<&str> {
        given(&self.tab)
    }
}

/// Whether `text` holds `filter` in any letter case. Any text passes a filter that is not given.
fn passes_filter(text: &str, filter: &Option<String>) -> bool {
    given(filter).is_none_or(|part| text.to_lowercase().contains(&part.to_lowercase()))
}

/// Joins sentences of advice. Returns `None` if there are none.
fn join_advice(sentences: impl IntoIterator<Item = String>) -> Option<String> {
    sentences.into_iter().reduce(|first, second| format!("{first} {second}"))
}
