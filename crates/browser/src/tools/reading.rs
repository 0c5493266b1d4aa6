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
use serde_json::json;

use super::{
    OnTab, join_advice,
    listing::{ListItem, Listing, Paging},
};
use crate::{
    page::{Page, introductions::introduce_roots_and_frames, locator::Locator, report::PageReport},
    reading::{
        changes::read_changes,
        snapshot::{continue_snapshot, start_snapshot},
        view::{View, measure_view},
    },
    state::{
        browser::Browser,
        tab::{event::TabEvent, snapshots::SnapshotPart},
    },
};

/// Gives a tab's address, title, HTTP status, size and scroll position.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PageInfo {
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct PageDetails {
    #[serde(flatten)]
    report: PageReport,
    view: Option<View>,
}

impl Reply for PageDetails {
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
    type Reply = PageDetails;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<PageDetails> {
        let page = Page::open_unlocked(browser, call, self.on.id()).await?;
        page.check_listed(page.main_frame())?;
        // A page that cannot be measured is reported all the same.
        let view = page.unless_leaving(measure_view(&page)).await.ok();
        Ok(PageDetails { report: PageReport::now(&page).await, view })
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
    locator: Locator,
    #[serde(flatten)]
    on: OnTab,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SnapshotReply {
    #[serde(flatten)]
    report: PageReport,
    outline: String,
    /// Present if there is more to read.
    cursor: Option<String>,
}

impl Reply for SnapshotReply {
    fn text(&self) -> String {
        let outline = if self.outline.is_empty() { "(The page shows nothing.)" } else { self.outline.trim_end() };
        format!("{}\n\n{outline}", self.report.text())
    }

    fn advice(&self) -> Option<String> {
        let more =
            self.cursor.as_ref().map(|cursor| format!("The page goes on: call snapshot with cursor \"{cursor}\"."));
        join_advice(self.report.advice().into_iter().chain(more))
    }
}

impl Builtin<Browser> for Snapshot {
    const NAME: &str = "snapshot";
    const POLICY: ToolPolicy = ToolPolicy::READS.paged().everyday();
    type Reply = SnapshotReply;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<SnapshotReply> {
        let mut page = Page::open(browser, call, self.on.id()).await?;
        let cursor = given(&self.cursor);
        // The rest of the reply's size is left for the heading.
        let budget = call.page_size(None).map(|bound| bound / 6 * 5);
        let changes = match self.changed {
            Some(true) if cursor.is_some() || self.locator.is_given() => {
                return Err(ToolError::invalid(
                    "changed is for the whole page. Give it without cursor, ref and selector.",
                ));
            }
            Some(true) => read_changes(&mut page, budget).await?,
            Some(false) | None => None,
        };
        let SnapshotPart { text: outline, cursor } = match (changes, cursor) {
            (Some(text), _) => SnapshotPart { text, cursor: None },
            (None, Some(cursor)) => continue_snapshot(&mut page, cursor, budget).await?,
            (None, None) => start_snapshot(&mut page, &self.locator, budget).await?,
        };
        let mut report = PageReport::now(&page).await;
        report.events.retain(|event| !matches!(event, TabEvent::Navigated { .. }));
        Ok(SnapshotReply { report, outline, cursor })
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

impl ListItem for Match {
    const SINGULAR: &str = "match";
    const PLURAL: &str = "matches";

    fn line(&self) -> String {
        self.0.clone()
    }
}

#[derive(Deserialize)]
struct MatchesInFrame {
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
        let mut all = self.paging.complete(Listing::default());
        let mut frames = vec![page.main_frame().to_owned()];
        while let Some(frame) = frames.pop() {
            let offset = all.offset.saturating_sub(all.total);
            let limit = self.paging.limit() - all.items.len();
            let request = json!({"text": self.text, "offset": offset, "limit": limit});
            let search = async {
                introduce_roots_and_frames(&page, &frame).await?;
                page.call_script_with_refs::<MatchesInFrame>(&frame, "findLines", request).await
            };
            let matches = match search.await {
                Err(error) if error.may_be_of_one_frame() && frame != page.main_frame() => continue,
                matches => matches?,
            };
            all.total += matches.total;
            all.items.extend(matches.items);
            all.partial = all.partial.or(matches.partial);
            frames.extend(matches.frames.into_iter().rev());
        }
        Ok(all)
    }
}
