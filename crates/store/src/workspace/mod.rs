//! Keeps each conversation's files. Each area is opened as a capability, so that no path or link leads out of it.
//!
//! A node works on its own folder. Every change is then saved to the blob store, from which the other nodes update
//! theirs.

mod errors;
mod free_space;
mod index;
mod maintenance;
mod read;
mod runs;
mod scan;
mod sync;
mod trim;
mod write;

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    names::ProjectName,
    path::{Area, WorkspacePath, portable_name},
};
use guichet_os::fs::TAKES_ANY_NAME;
use object_store::path::Path as Key;

pub use self::{
    errors::{changed_since_approval, workspace_write_error},
    free_space::FreeSpace,
    read::WorkspaceEntry,
    runs::{RunAccess, RunChanges},
    scan::Usage,
    write::IfExists,
};
use crate::{
    blobs::{Blobs, WORKSPACES, conversation_folder},
    database::Database,
    disk::Disk,
    folder_name::{folder_name, join_folder_names},
    nodes::Nodes,
    quota::Quota,
};

/// A workspace holds at most this many files and folders together.
pub const MAX_ENTRIES: usize = 10_000;
/// Holds this node's copies of the workspaces. Copies whose names are escaped lie apart, so that a home which has come
/// from another system makes its own from the blobs.
pub const LOCAL_FOLDER: &str = if TAKES_ANY_NAME { "workspaces" } else { "escaped-workspaces" };

#[derive(Clone)]
pub struct Workspaces {
    root: PathBuf,
    /// A file is written in this folder until it is whole. The folder must be on the file system of `root`.
    staging: PathBuf,
    blobs: Blobs,
    nodes: Arc<Nodes>,
    database: Database,
    disk: Disk,
}

/// Gives access to one conversation's files. Its methods block, so call them through [`Workspace::with`].
#[derive(Clone)]
pub struct Workspace {
    root: PathBuf,
    staging: PathBuf,
    quota_bytes: u64,
    project: ProjectName,
    project_quota: Quota,
    blob_folder: Key,
    blobs: Blobs,
    nodes: Arc<Nodes>,
    database: Database,
    disk: Disk,
}

impl Workspaces {
    pub(crate) fn new(home: &Path, blobs: Blobs, nodes: Arc<Nodes>, database: Database) -> Self {
        Self {
            root: home.join(LOCAL_FOLDER),
            staging: home.join("run/staging"),
            blobs,
            nodes,
            database,
            disk: Disk::of(home),
        }
    }

    pub fn of(&self, conversation: &Conversation) -> Workspace {
        let key = &conversation.key;
        let project = conversation.project();
        let owners = [Some(key.id.as_str()), key.user.as_ref().map(|user| user.as_str())];
        let own_folder = join_folder_names(owners.into_iter().flatten().map(folder_name));
        let folders = [folder_name(key.project.as_str()), folder_name(key.agent.as_str()), own_folder];
        Workspace {
            root: self.root.join(PathBuf::from_iter(folders)),
            staging: self.staging.clone(),
            quota_bytes: u64::from(project.settings.server("workspace").quota_mb.get()) << 20,
            project: key.project.clone(),
            project_quota: Quota::of(&project),
            blob_folder: conversation_folder(WORKSPACES, key),
            blobs: self.blobs.clone(),
            nodes: self.nodes.clone(),
            database: self.database.clone(),
            disk: self.disk.clone(),
        }
    }
}

impl Workspace {
    /// Runs `job` on a blocking thread, with the files as they were last saved by whichever node.
    pub async fn with<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self) -> ToolResult<T> + Send + 'static,
    ) -> ToolResult<T> {
        let update_and_run = |workspace: &Self| {
            workspace.pull_if_changed()?;
            job(workspace)
        };
        self.with_local_copy(update_and_run).await
    }

    /// Runs `job` on a blocking thread, with this node's folder as it is.
    pub async fn with_local_copy<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self) -> ToolResult<T> + Send + 'static,
    ) -> ToolResult<T> {
        let workspace = self.clone();
        let joined = tokio::task::spawn_blocking(move || job(&workspace)).await;
        joined.map_err(|_| ToolError::failed("The workspace failed through a fault in Guichet."))?
    }

    /// Waits for this workspace's lock of that name, on this node. The lock lasts until the file is dropped.
    pub fn lock(&self, name: &str) -> ToolResult<File> {
        fs::create_dir_all(&self.root).map_err(workspace_write_error)?;
        let file = File::create(self.root.join(format!(".{name}.lock"))).map_err(workspace_write_error)?;
        file.lock().map_err(workspace_write_error)?;
        Ok(file)
    }

    fn open_area(&self, area: Area) -> ToolResult<Dir> {
        let path = self.root.join(area.name());
        fs::create_dir_all(&path).map_err(workspace_write_error)?;
        Dir::open_ambient_dir(path, ambient_authority()).map_err(workspace_write_error)
    }
}

/// Returns `path` as the [`Dir`] of its area takes it.
fn path_in_area(path: &WorkspacePath) -> PathBuf {
    match path.within() {
        "" => ".".into(),
        within if TAKES_ANY_NAME => within.into(),
        within => within.split('/').map(portable_name::escape).collect(),
    }
}

/// Gives the name that a file on the disk has in the workspace. One that Guichet has not made may have none.
fn name_in_workspace(on_disk: &OsStr) -> Option<String> {
    let name = on_disk.to_str()?;
    if TAKES_ANY_NAME { Some(name.to_owned()) } else { portable_name::unescape(name) }
}
