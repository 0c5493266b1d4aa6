//! `history_list` and `history_search`.

use guichet_core::{
    error::ToolResult,
    spec::ToolPolicy,
    tool::{builtin::Builtin, call::Call},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::listing::{Item, Listing, Paging};
use crate::state::{browser::Browser, logs::history::Visit};

impl Item for Visit {
    const NOUN: [&str; 2] = ["visit", "visits"];

    fn line(&self) -> String {
        format!("{} {}: {} {}", self.time, self.tab, self.url, json!(self.title))
    }
}

fn visits(browser: &Browser, call: &Call, query: &str, paging: &Paging) -> Listing<Visit> {
    let lasting = browser.lasting(&call.conversation);
    let policy = call.conversation.network();
    let query = query.to_lowercase();
    let is_wanted = |visit: &&Visit| {
        let text = format!("{} {}", visit.url, visit.title).to_lowercase();
        query.split_whitespace().all(|word| text.contains(word))
            && visit.url.parse().is_ok_and(|url| policy.check_document(&url).is_ok())
    };
    let ring = &lasting.history.lock().0;
    paging.latest(ring.items.iter().filter(is_wanted), ring.dropped())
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
    type Reply = Listing<Visit>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<Visit>> {
        Ok(visits(browser, call, "", &self.paging))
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
    type Reply = Listing<Visit>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<Visit>> {
        Ok(visits(browser, call, &self.query, &self.paging))
    }
}
