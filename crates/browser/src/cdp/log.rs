//! The `Log` domain: Chromium's own complaints about a page.

use serde::{Deserialize, Serialize};

use super::command::commands;

commands! {
    "Log.enable": Enable;
}

#[derive(Serialize)]
pub(crate) struct Enable {}

#[derive(Deserialize)]
pub(crate) struct EntryAdded {
    pub(crate) entry: LogEntry,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LogEntry {
    pub(crate) level: String,
    pub(crate) text: String,
    pub(crate) url: Option<String>,
    pub(crate) line_number: Option<i64>,
}
