//! `page_info`, `snapshot` and `find`.

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::{ToolPolicy, binding::Binding},
    tool::{
        builtin::{Builtin, given},
        call::Call,
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    OnTab,
    listing::{Item, Listing, Paging},
};
use crate::{
    page::{Page, page_error::PageError, report::Report, target::Target},
    state::{browser::Browser, tab::event::Event},
};

/// Gives a tab's address, title, HTTP status, size and scroll position.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PageInfo {
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Info {
    #[serde(flatten)]
    report: Report,
    view: Option<View>,
}

/// In CSS pixels.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct View {
    pub(super) width: u32,
    pub(super) height: u32,
    pub(super) page_width: u32,
    pub(super) page_height: u32,
    pub(super) scroll_x: i64,
    pub(super) scroll_y: i64,
}

impl Reply for Info {
    fn text(&self) -> String {
        let view = self.view.as_ref().map(|View { width, height, page_width, page_height, scroll_x, scroll_y }| {
            format!("\nWindow {width}x{height}, page {page_width}x{page_height}, scrolled to {scroll_x},{scroll_y}")
        });
        self.report.text() + &view.unwrap_or_default()
    }

    fn advice(&self) -> Option<String> {
        self.report.advice()
    }
}

impl Builtin<Browser> for PageInfo {
    const NAME: &str = "page_info";
    const POLICY: ToolPolicy = ToolPolicy::READS.bound(&[Binding::promise("nav.info()")]);
    type Reply = Info;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Info> {
        let page = Page::watch(browser, call, self.on.id()).await?;
        page.check_listed(page.main_frame())?;
        let view = page.unless_leaving(page.script(page.main_frame(), "measurePage", Value::Null)).await.ok();
        Ok(Info { report: page.report().await, view })
    }
}

/// Gives the page as an outline of its text and controls, frames included. Each control has a ref, for click and
/// type_text. A long page comes in parts. Give ref or selector to read one element alone.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Snapshot {
    /// The cursor that came with the last part, to read the next.
    cursor: Option<String>,
    /// Gives only the lines that have come (+) and gone (-) since the last snapshot, if that is shorter.
    changed: Option<bool>,
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Outline {
    #[serde(flatten)]
    report: Report,
    outline: String,
    /// Present if there is more to read.
    cursor: Option<String>,
}

impl Reply for Outline {
    fn text(&self) -> String {
        let outline = if self.outline.is_empty() { "(The page shows nothing.)" } else { self.outline.trim_end() };
        format!("{}\n\n{outline}", self.report.text())
    }

    fn advice(&self) -> Option<String> {
        let more =
            self.cursor.as_ref().map(|cursor| format!("The page goes on: call snapshot with cursor \"{cursor}\"."));
        self.report.advice().into_iter().chain(more).reduce(|first, second| format!("{first} {second}"))
    }
}

impl Builtin<Browser> for Snapshot {
    const NAME: &str = "snapshot";
    const POLICY: ToolPolicy = ToolPolicy::READS.paged().everyday();
    type Reply = Outline;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Outline> {
        let mut page = Page::open(browser, call, self.on.id()).await?;
        // The rest is left for the heading.
        let cursor = given(&self.cursor);
        let budget = call.page_size(None) / 6 * 5;
        let changes = match self.changed {
            Some(true) if cursor.is_some() || self.target.is_given() => {
                return Err(ToolError::invalid(
                    "changed is for the whole page. Give it without cursor, ref and selector.",
                ));
            }
            Some(true) => page.changes(budget).await?,
            Some(false) | None => None,
        };
        let (outline, cursor) = match changes {
            Some(changes) => (changes, None),
            None => page.snapshot(&self.target, cursor, budget).await.map(|part| (part.text, part.cursor))?,
        };
        let mut report = page.report().await;
        report.events.retain(|event| !matches!(event, Event::Navigated { .. }));
        Ok(Outline { report, outline, cursor })
    }
}

/// Searches the whole page, frames included, and gives the lines of its snapshot that hold a text. Each comes with
/// its row or the control beside it, and their refs. The text that was found has a ref too.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Find {
    /// In any letter case.
    #[schemars(length(min = 1, max = 1000))]
    text: String,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct Match(String);

impl Item for Match {
    const NOUN: [&str; 2] = ["match", "matches"];

    fn line(&self) -> String {
        self.0.clone()
    }
}

#[derive(Deserialize)]
struct FoundInFrame {
    total: usize,
    items: Vec<Match>,
    frames: Vec<String>,
    partial: Option<String>,
}

impl Builtin<Browser> for Find {
    const NAME: &str = "find";
    const POLICY: ToolPolicy = ToolPolicy::READS.everyday();
    type Reply = Listing<Match>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<Match>> {
        let page = Page::open(browser, call, self.on.id()).await?;
        let mut all = self.paging.given(Listing::default());
        let mut frames = vec![page.main_frame().to_owned()];
        while let Some(frame) = frames.pop() {
            let offset = all.offset.saturating_sub(all.total);
            let limit = self.paging.limit() - all.items.len();
            let request = json!({"text": self.text, "offset": offset, "limit": limit});
            let search = async {
                page.uncover(&frame).await?;
                page.script_with_refs::<FoundInFrame>(&frame, "findLines", request).await
            };
            let found = match search.await {
                // As a snapshot shows, a frame can be blocked or not loaded.
                Err(PageError::Other(_) | PageError::Replaced | PageError::Stalled) if frame != page.main_frame() => {
                    continue;
                }
                found => found?,
            };
            all.total += found.total;
            all.items.extend(found.items);
            all.partial = all.partial.or(found.partial);
            frames.extend(found.frames.into_iter().rev());
        }
        Ok(all)
    }
}
