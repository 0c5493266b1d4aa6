//! The browser's tools, a file for each group.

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
mod forms;
mod har;
mod history;
mod http_login;
mod listing;
mod mouse;
mod navigation;
mod network;
mod output_file;
mod print_pdf;
mod profiles;
mod reading;
mod screenshot;
mod scrolling_through;
mod sources;
mod storage;
mod table;
mod tabs;
mod takeover;
mod totp;
mod typing;
mod upload;
mod wait_for;

use guichet_core::tool::builtin::{ServerDefinition, given};
use schemars::JsonSchema;
use serde::Deserialize;

use self::action::Acting;
use crate::state::browser::Browser;

pub(crate) fn add_all(server: &mut ServerDefinition<Browser>) {
    server
        .add::<navigation::Navigate>()
        .add::<navigation::GoBack>()
        .add::<navigation::GoForward>()
        .add::<navigation::Reload>();
    server.add::<reading::PageInfo>().add::<wait_for::WaitFor>();
    server.add::<tabs::TabList>().add::<tabs::TabOpen>().add::<tabs::TabSelect>().add::<tabs::TabClose>();
    server.add::<tabs::FrameList>();

    server.add::<reading::Snapshot>().add::<reading::Find>().add::<elements::GetElements>();
    server.add::<content::GetText>().add::<content::GetHtml>().add::<content::GetMarkdown>();
    server.add::<elements::GetLinks>().add::<table::GetTable>().add::<forms::GetForms>();
    server.add::<content::GetMetadata>().add::<extract::Extract>();
    server.add::<screenshot::Screenshot>().add::<print_pdf::PrintPdf>();

    server.add::<Acting<mouse::Click>>().add::<Acting<mouse::ClickAt>>().add::<Acting<typing::TypeText>>();
    server.add::<Acting<forms::FillForm>>().add::<Acting<choices::SelectOption>>().add::<Acting<choices::SetChecked>>();
    server.add::<Acting<typing::PressKey>>().add::<Acting<mouse::Drag>>().add::<Acting<upload::UploadFile>>();
    server.add::<Acting<choices::HandleDialog>>().add::<Acting<evaluate::Evaluate>>();
    server.add::<Acting<typing::FillSecret>>().add::<Acting<http_login::HttpLogin>>();
    server.add::<mouse::Hover>().add::<mouse::Scroll>();

    server.add::<network::NetworkList>().add::<network::NetworkGet>().add::<har::NetworkExportHar>();
    server.add::<network::NetworkBlock>().add::<console::ConsoleList>();
    server.add::<downloads::DownloadList>().add::<downloads::DownloadWait>();

    server.add::<cookies::CookieList>().add::<cookies::CookieSet>().add::<cookies::CookieClear>();
    server
        .add::<Acting<storage::StorageGet>>()
        .add::<Acting<storage::StorageSet>>()
        .add::<Acting<storage::StorageClear>>();
    server.add::<profiles::ProfileList>().add::<profiles::ProfileUse>();
    server.add::<emulation::SetViewport>().add::<emulation::Emulate>();
    server.add::<history::HistoryList>().add::<history::HistorySearch>();

    server.add::<domains::DomainList>().add::<domains::DomainRequest>();
}

/// The tools that work while the operator has the browser.
pub(crate) fn add_for_takeovers(server: &mut ServerDefinition<Browser>) {
    server.add::<takeover::RequestTakeover>().add::<takeover::TakeoverWait>();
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

/// Whether `text` holds `part` in any letter case. Any text holds a part that is not given.
fn holds(text: &str, part: &Option<String>) -> bool {
    given(part).is_none_or(|part| text.to_lowercase().contains(&part.to_lowercase()))
}
