//! The pages that a conversation has been on.

use schemars::JsonSchema;
use serde::Serialize;

use super::Ring;
use crate::state::tab::event::short_url;

#[derive(Default)]
pub(crate) struct History(pub(crate) Ring<Visit, 1000>);

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Visit {
    pub(crate) time: String,
    pub(crate) tab: String,
    pub(crate) url: String,
    pub(crate) title: String,
}

impl History {
    pub(crate) fn visit(&mut self, tab: &str, url: &str) {
        let time = format!("{:.0}", jiff::Timestamp::now());
        self.0.push(Visit { time, tab: tab.to_owned(), url: short_url(url), title: String::new() });
    }

    /// A page has its title only some time after it arrives.
    pub(crate) fn entitle(&mut self, tab: &str, url: &str, title: &str) {
        if let Some(visit) = self.0.items.iter_mut().rfind(|visit| visit.tab == tab).filter(|visit| visit.url == url) {
            title.clone_into(&mut visit.title);
        }
    }
}
