//! The pages that a conversation has been on.

use schemars::JsonSchema;
use serde::Serialize;

use crate::state::{ring::Ring, tab::urls::short_url};

const MAX_VISITS: usize = 1000;

#[derive(Default)]
pub(crate) struct History {
    pub(crate) visits: Ring<HistoryEntry, MAX_VISITS>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct HistoryEntry {
    pub(crate) time: String,
    pub(crate) tab: String,
    pub(crate) url: String,
    pub(crate) title: String,
}

impl History {
    pub(crate) fn add_visit(&mut self, tab: &str, url: &str) {
        let time = format!("{:.0}", jiff::Timestamp::now());
        self.visits.push(HistoryEntry { time, tab: tab.to_owned(), url: short_url(url), title: String::new() });
    }

    /// A page has its title only some time after it arrives.
    pub(crate) fn set_title(&mut self, tab: &str, url: &str, title: &str) {
        if let Some(latest) = self.visits.items.iter_mut().rfind(|visit| visit.tab == tab)
            && latest.url == url
        {
            title.clone_into(&mut latest.title);
        }
    }
}
