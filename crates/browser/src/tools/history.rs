//! `history_list` and `history_search`.

use guichet_core::{
    error::ToolResult,
    spec::ToolPolicy,
    tool::{builtin::Builtin, call::Call},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::listing::{ListItem, Listing, Paging};
use crate::state::{browser::Browser, logs::history::HistoryEntry};

impl ListItem for HistoryEntry {
    const SINGULAR: &str = "visit";
    const PLURAL: &str = "visits";

    fn line(&self) -> String {
        format!("{} {}: {} {}", self.time, self.tab, self.url, json!(self.title))
    }
}

fn find_visits(browser: &Browser, call: &Call, query: &str, paging: &Paging) -> Listing<HistoryEntry> {
    let records = browser.for_conversation(&call.conversation).records.clone();
    let policy = call.conversation.network();
    let query = query.to_lowercase();
    let is_wanted = |visit: &&HistoryEntry| {
        let text = format!("{} {}", visit.url, visit.title).to_lowercase();
        query.split_whitespace().all(|word| text.contains(word))
            && visit.url.parse().is_ok_and(|url| policy.check_document(&url).is_ok())
    };
    let visits = &records.history.lock().visits;
    paging.newest_first(visits.items.iter().filter(is_wanted), visits.dropped())
}

/// Lists the pages that this conversation has been on, newest first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HistoryList {
    #[serde(flatten)]
    paging: Paging,
}

impl Builtin<Browser> for HistoryList {
    const NAME: &str = "history_list";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Listing<HistoryEntry>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<HistoryEntry>> {
        Ok(find_visits(browser, call, "", &self.paging))
    }
}

/// Finds pages that this conversation has been on, by their address and title.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HistorySearch {
    /// Words that must all occur, in any letter case.
    #[schemars(length(max = 1000))]
    query: String,
    #[serde(flatten)]
    paging: Paging,
}

impl Builtin<Browser> for HistorySearch {
    const NAME: &str = "history_search";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Listing<HistoryEntry>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<HistoryEntry>> {
        Ok(find_visits(browser, call, &self.query, &self.paging))
    }
}
