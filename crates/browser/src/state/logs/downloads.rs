//! Follows each download, and moves it into the workspace once it is whole.

use std::{
    fmt,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use guichet_core::{error::ToolResult, path::WorkspacePath, policy::grant::has_workspace, tool::output::Saved};
use guichet_store::workspace::{IfExists, Workspace, workspace_write_error};
use schemars::JsonSchema;
use serde::Serialize;
use tempfile::TempPath;
use url::Url;

use crate::{
    cdp::browser::{CancelDownload, DownloadProgress, DownloadState, DownloadWillBegin},
    state::{
        context::Context,
        ring::Ring,
        tab::{Tab, event::TabEvent, urls::short_url},
        watched::Watched,
    },
};

const MAX_RUNNING_DOWNLOADS: usize = 20;
const MAX_LOGGED_DOWNLOADS: usize = 200;

#[derive(Default)]
pub(crate) struct Downloads {
    pub(crate) log: Watched<Ring<Download, MAX_LOGGED_DOWNLOADS>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Download {
    pub(crate) id: String,
    url: String,
    pub(crate) state: Progress,
    /// In the workspace. It is final once the file is saved.
    path: String,
    bytes: u64,
    pub(crate) error: Option<String>,
    /// Whether `download_wait` has given it.
    #[serde(skip)]
    pub(crate) is_collected: bool,
    /// Where Chromium writes it.
    #[serde(skip)]
    file: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Progress {
    Running,
    Saved,
    Failed,
}

impl fmt::Display for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, path, bytes, url, .. } = self;
        match self.state {
            Progress::Running => write!(f, "Download {id} of {url} is running ({bytes} bytes so far)."),
            Progress::Saved => write!(f, "Download {id} is saved as {path} ({bytes} bytes)."),
            Progress::Failed => {
                write!(f, "Download {id} of {url} failed. {}", self.error.as_deref().unwrap_or_default())
            }
        }
    }
}

impl Download {
    fn is_running(&self) -> bool {
        self.state == Progress::Running
    }

    fn fail(&mut self, reason: impl Into<String>) {
        self.state = Progress::Failed;
        self.error = Some(reason.into());
    }
}

impl Downloads {
    pub(crate) fn get(&self, id: &str) -> Option<Download> {
        self.log.get().items.iter().find(|download| download.id == id).cloned()
    }

    /// Returns the download, and marks it as given to the agent if it has ended.
    pub(crate) fn collect(&self, id: &str) -> Option<Download> {
        self.log.update(|log| {
            let download = log.items.iter_mut().find(|download| download.id == id)?;
            download.is_collected = !download.is_running();
            Some(download.clone())
        })
    }

    /// Waits until there is a download that the agent has not been given, and returns the id of the newest.
    pub(crate) async fn next_uncollected(&self) -> Option<String> {
        let mut id = None;
        let find = |log: &Ring<Download, _>| {
            id = log.items.iter().rfind(|download| !download.is_collected).map(|download| download.id.clone());
            id.is_some()
        };
        self.log.until(find).await;
        id
    }

    pub(crate) async fn until_ended(&self, id: &str) {
        self.log.until(|log| !log.items.iter().any(|download| download.id == id && download.is_running())).await;
    }

    /// Fails the downloads that a context was writing to its `folder`.
    pub(crate) fn fail_all_in(&self, folder: &Path) {
        self.log.update(|log| {
            for download in &mut log.items {
                if download.is_running() && download.file.starts_with(folder) {
                    download.fail("The browser closed.");
                }
            }
        });
    }

    fn running(&self) -> Vec<Download> {
        self.log.get().items.iter().filter(|download| download.is_running()).cloned().collect()
    }

    /// A download that has ended stays as it ended.
    fn update_running(&self, id: &str, change: impl FnOnce(&mut Download)) {
        self.log.update(|log| {
            if let Some(download) = log.items.iter_mut().find(|download| download.id == id && download.is_running()) {
                change(download);
            }
        });
    }

    fn finish(&self, id: &str, outcome: ToolResult<Saved>) {
        self.update_running(id, |download| match outcome {
            Ok(Saved { path, bytes }) => {
                download.state = Progress::Saved;
                download.path = path;
                download.bytes = bytes;
            }
            Err(error) => download.fail(error.message),
        });
    }
}

pub(crate) fn begin(tab: &Tab, event: &DownloadWillBegin) {
    let Some(context) = tab.context() else { return };
    let DownloadWillBegin { guid, url, .. } = event;
    let downloads = &context.records.downloads;
    let conversation = &context.conversation;
    let verdict = match Url::parse(url) {
        Ok(fetched) if !matches!(fetched.scheme(), "blob" | "data") => conversation.network().check_document(&fetched),
        // The page made the file by itself.
        Ok(_) | Err(_) => tab.state().check_allowed(&event.frame_id, &conversation.network()),
    };
    if let Err(blocked) = verdict {
        cancel(&context, guid);
        return tab.report_instead_of_page(TabEvent::blocked(url, blocked));
    }
    let mut download = Download {
        id: format!("d{}", downloads.log.get().total + 1),
        url: if url.starts_with("data:") { "data:".to_owned() } else { short_url(url) },
        state: Progress::Running,
        path: WorkspacePath::output(&event.suggested_filename).to_string(),
        bytes: 0,
        error: None,
        is_collected: false,
        file: context.folder.path().join(guid),
    };
    if !has_workspace(&conversation.project().settings, conversation.key.principal()) {
        download.fail("This agent has no workspace.");
    } else if downloads.running().len() >= MAX_RUNNING_DOWNLOADS {
        download.fail(format!("{MAX_RUNNING_DOWNLOADS} downloads are running, which is the limit."));
    }
    if download.state == Progress::Failed {
        cancel(&context, guid);
    }
    downloads.log.update(|log| log.push(download.clone()));
    tab.report_instead_of_page(TabEvent::Download(download));
}

pub(crate) fn cancel(context: &Context, guid: &str) {
    context.chromium.session.send(CancelDownload { guid, browser_context_id: context.id() });
}

/// Each context is told of each download's progress, and passes over those of the others.
pub(crate) fn advance(context: &Context, progress: &DownloadProgress) {
    let downloads = &context.records.downloads;
    let file = context.folder.path().join(&progress.guid);
    let running = downloads.running();
    let Some(download) = running.iter().find(|download| download.file == file) else {
        // A download that was refused can be complete before it is cancelled.
        if progress.state == DownloadState::Completed
            && let Err(error) = std::fs::remove_file(file)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!(%error, "A refused download could not be removed.");
        }
        return;
    };
    let id = &download.id;
    match progress.state {
        DownloadState::Completed => move_to_workspace(context, download.clone()),
        DownloadState::Canceled => {
            downloads.update_running(id, |download| download.fail("The server refused it, or broke it off."));
        }
        DownloadState::InProgress => {
            let others_bytes = running.iter().filter(|other| other.id != *id).map(|other| other.bytes).sum();
            match check_room(context, progress, others_bytes) {
                Ok(()) => downloads.update_running(id, |download| download.bytes = progress.received_bytes as u64),
                Err(error) => {
                    cancel(context, &progress.guid);
                    downloads.finish(id, Err(error));
                }
            }
        }
    }
}

fn check_room(context: &Context, progress: &DownloadProgress, others_bytes: u64) -> ToolResult<()> {
    let received = progress.received_bytes as u64;
    let total = progress.total_bytes as u64;
    let workspace = context.workspaces.of(&context.conversation);
    if received.max(total) + others_bytes > workspace.quota_bytes() {
        return Err(workspace.over_quota_error());
    }
    workspace.check_disk_space(total.saturating_sub(received))
}

fn move_to_workspace(context: &Context, Download { id, path, file, .. }: Download) {
    let workspace = context.workspaces.of(&context.conversation);
    let records = context.records.clone();
    let save = move |workspace: &Workspace| {
        let file = TempPath::try_from_path(file).map_err(workspace_write_error)?;
        workspace.commit(file, &path.parse()?, IfExists::Number)
    };
    guichet_core::spawn(async move { records.downloads.finish(&id, workspace.with(save).await) });
}
