//! Follows each download, and moves it into the workspace once it is whole.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use guichet_core::{error::ToolResult, path::WorkspacePath, policy::grant::has_workspace, tool::output::Saved};
use guichet_store::workspace::{IfExists, Workspace, unsaved};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempPath;
use tokio::sync::watch;
use url::Url;

use super::Ring;
use crate::state::{
    chromium::cdp::text,
    context::Context,
    tab::{
        Tab,
        event::{Event, short_url},
    },
};

const MAX_RUNNING_DOWNLOADS: usize = 20;

#[derive(Default)]
pub(crate) struct Downloads(pub(crate) watch::Sender<Ring<Download, 200>>);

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
    fn fail(&mut self, why: impl Into<String>) {
        (self.state, self.error) = (Progress::Failed, Some(why.into()));
    }
}

impl Downloads {
    pub(crate) fn get(&self, id: &str) -> Option<Download> {
        self.0.borrow().items.iter().find(|download| download.id == id).cloned()
    }

    /// Gives it, and marks it as given if it has ended.
    pub(crate) fn collect(&self, id: &str) -> Option<Download> {
        self.0.send_modify(|ring| {
            let own = ring.items.iter_mut().filter(|download| download.id == id);
            own.for_each(|download| download.is_collected = download.state != Progress::Running);
        });
        self.get(id)
    }

    pub(crate) async fn ended(&self, id: &str) {
        let is_running = |download: &Download| download.id == id && download.state == Progress::Running;
        let _ = self.0.subscribe().wait_for(|ring| !ring.items.iter().any(is_running)).await;
    }

    /// Fails those that a context was writing to its `folder`.
    pub(crate) fn abandon(&self, folder: &Path) {
        self.change(|download| download.file.starts_with(folder), |download| download.fail("The browser closed."));
    }

    fn running(&self) -> Vec<Download> {
        self.0.borrow().items.iter().filter(|download| download.state == Progress::Running).cloned().collect()
    }

    /// One that has ended stays as it ended.
    fn change(&self, is_meant: impl Fn(&Download) -> bool, change: impl Fn(&mut Download)) {
        self.0.send_modify(|ring| {
            ring.items
                .iter_mut()
                .filter(|download| download.state == Progress::Running && is_meant(download))
                .for_each(change);
        });
    }

    fn finish(&self, id: &str, outcome: &ToolResult<Saved>) {
        self.change(
            |download| download.id == id,
            |download| match outcome.clone() {
                Ok(Saved { path, bytes }) => {
                    (download.state, download.path, download.bytes) = (Progress::Saved, path, bytes)
                }
                Err(error) => download.fail(error.message),
            },
        );
    }
}

pub(crate) fn begin(tab: &Tab, params: &Value) {
    let Some(context) = tab.context() else { return };
    let downloads = &context.lasting.downloads;
    let guid = text(&params["guid"]);
    let url = text(&params["url"]);
    let conversation = &context.conversation;
    let verdict = match Url::parse(url).ok().filter(|url| !matches!(url.scheme(), "blob" | "data")) {
        Some(fetched) => conversation.network().check_document(&fetched),
        // The page made it by itself.
        None => tab.state().check(text(&params["frameId"]), &conversation.network()),
    };
    if let Err(blocked) = verdict {
        cancel(&context, guid);
        return tab.report_or_withdraw(Event::blocked(url, blocked));
    }
    let mut download = Download {
        id: format!("d{}", downloads.0.borrow().count + 1),
        url: if url.starts_with("data:") { "data:".to_owned() } else { short_url(url) },
        state: Progress::Running,
        path: WorkspacePath::output(text(&params["suggestedFilename"])).to_string(),
        bytes: 0,
        error: None,
        is_collected: false,
        file: context.folder.path().join(guid),
    };
    if !has_workspace(&conversation.project().settings, conversation.key.who()) {
        download.fail("This agent has no workspace.");
    } else if downloads.running().len() >= MAX_RUNNING_DOWNLOADS {
        download.fail(format!("{MAX_RUNNING_DOWNLOADS} downloads are running, which is the limit."));
    }
    if download.state == Progress::Failed {
        cancel(&context, guid);
    }
    downloads.0.send_modify(|ring| ring.push(download.clone()));
    tab.report_or_withdraw(Event::Download(download));
}

pub(crate) fn cancel(context: &Context, guid: &str) {
    drop(context.ask("Browser.cancelDownload", json!({"guid": guid})));
}

/// Each context is told of each download's progress, and passes over those of the others.
pub(crate) fn advance(context: &Arc<Context>, params: &Value) {
    let downloads = &context.lasting.downloads;
    let guid = text(&params["guid"]);
    let file = context.folder.path().join(guid);
    let running = downloads.running();
    let Some(Download { id, path, .. }) = running.iter().find(|download| download.file == file).cloned() else {
        // One that was refused can be complete before it is cancelled.
        return drop((params["state"] == "completed").then(|| std::fs::remove_file(file)));
    };
    let [bytes, total] = ["receivedBytes", "totalBytes"].map(|field| params[field].as_f64().unwrap_or_default() as u64);
    let others: u64 = running.iter().filter(|download| download.id != id).map(|download| download.bytes).sum();
    let workspace = context.workspaces.of(&context.conversation);
    match text(&params["state"]) {
        "completed" => {
            let lasting = context.lasting.clone();
            tokio::spawn(async move {
                let save = move |workspace: &Workspace| {
                    let file = TempPath::try_from_path(file).map_err(unsaved)?;
                    workspace.commit(file, &path.parse()?, IfExists::Number)
                };
                lasting.downloads.finish(&id, &workspace.with(save).await);
            });
        }
        "canceled" => downloads.change(|it| it.id == id, |it| it.fail("The server refused it, or broke it off.")),
        _ if bytes.max(total) + others > workspace.quota() => {
            cancel(context, guid);
            downloads.finish(&id, &Err(workspace.over_quota()));
        }
        _ => match workspace.check_disk_room(total.saturating_sub(bytes)) {
            Ok(()) => downloads.change(|it| it.id == id, |it| it.bytes = bytes),
            Err(error) => {
                cancel(context, guid);
                downloads.finish(&id, &Err(error));
            }
        },
    }
}
