//! `download_list` and `download_wait`.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::ToolPolicy,
    tool::{
        builtin::{Builtin, given},
        call::Call,
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::listing::{ListItem, Listing, Paging};
use crate::state::{
    browser::Browser,
    logs::downloads::{Download, Progress},
};

const DEFAULT_TIMEOUT_MS: u32 = 30_000;

/// Lists this conversation's downloads, newest first. They are saved in outputs/.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DownloadList {
    #[serde(flatten)]
    paging: Paging,
}

impl ListItem for Download {
    const SINGULAR: &str = "download";
    const PLURAL: &str = "downloads";

    fn line(&self) -> String {
        self.to_string()
    }
}

impl Builtin<Browser> for DownloadList {
    const NAME: &str = "download_list";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Listing<Download>;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Listing<Download>> {
        let records = browser.for_conversation(&call.conversation).records.clone();
        let log = records.downloads.log.get();
        Ok(self.paging.newest_first(log.items.iter(), log.dropped()))
    }
}

/// Waits until a download is saved, and says where. It need not have begun yet.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DownloadWait {
    /// Such as d1. Default: the newest that this tool has not given yet, else the next to begin.
    id: Option<String>,
    /// Default: 30000.
    #[schemars(range(max = 50_000))]
    timeout_ms: Option<u32>,
}

impl Reply for Download {
    fn text(&self) -> String {
        self.to_string()
    }
}

impl Builtin<Browser> for DownloadWait {
    const NAME: &str = "download_wait";
    const POLICY: ToolPolicy = ToolPolicy::READS;
    type Reply = Download;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Download> {
        // A browser that is waited on is not idle.
        let _context = browser.existing_context(&call.conversation);
        let records = browser.for_conversation(&call.conversation).records.clone();
        let downloads = &records.downloads;
        let mut id = given(&self.id).map(str::to_owned);
        if id.as_ref().is_some_and(|id| downloads.get(id).is_none()) {
            return Err(ToolError::failed("There is no such download. Call download_list."));
        }
        let wait = async {
            if id.is_none() {
                id = downloads.next_uncollected().await;
            }
            if let Some(id) = &id {
                downloads.until_ended(id).await;
            }
        };
        let time_limit = self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
        // If the time runs out, the reply says how far the download has come.
        let _ = timeout(Duration::from_millis(time_limit.into()), wait).await;
        let download = id.and_then(|id| downloads.collect(&id));
        let download = download.ok_or_else(|| ToolError::failed(format!("No download began in {time_limit} ms.")))?;
        let message = match download.state {
            Progress::Saved => return Ok(download),
            Progress::Running => "The download has not ended yet. Call download_wait again.",
            Progress::Failed => "The download failed.",
        };
        Err(ToolError::failed(message).with_detail(download.to_string()))
    }
}
