//! A conversation's files. Each area is opened as a capability, so that no path or link leads out of it.

mod digests;
mod free_space;
mod maintenance;
mod receiving;
mod runs;
mod scan;
mod sync;

use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use guichet_core::{
    conversation::Conversation,
    error::{Refusal, ToolError, ToolResult},
    names::ProjectName,
    path::{Area, WorkspacePath},
    tool::output::Saved,
};
use guichet_os::fs::open_without_blocking;
use object_store::path::Path as Key;
use tempfile::{NamedTempFile, TempPath};

pub use self::{
    digests::changed_since_approval,
    free_space::Room,
    runs::{Loan, Returned},
    scan::Usage,
};
use crate::{
    blobs::{self, Blobs},
    database::Database,
    disk::{Disk, Priority},
    error::StoreError,
    folder_name::folder_name,
    nodes::Nodes,
    quota::Quota,
};

/// Files and folders together.
pub const MAX_ENTRIES: usize = 10_000;

#[derive(Clone)]
pub struct Workspaces {
    root: PathBuf,
    /// Where a file is written until it is whole. It must be on the file system of `root`.
    staging: PathBuf,
    blobs: Blobs,
    nodes: Arc<Nodes>,
    database: Database,
    disk: Disk,
}

/// Its methods block, so they are called through [`Workspace::with`].
#[derive(Clone)]
pub struct Workspace {
    root: PathBuf,
    staging: PathBuf,
    quota: u64,
    project: ProjectName,
    project_quota: Quota,
    /// Its folder in the blob store.
    stored: Key,
    blobs: Blobs,
    nodes: Arc<Nodes>,
    database: Database,
    disk: Disk,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: WorkspacePath,
    /// `None` for a folder.
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum IfExists {
    Replace,
    Number,
    Refuse,
}

impl Workspaces {
    pub(crate) fn new(home: &Path, blobs: Blobs, nodes: Arc<Nodes>, database: Database) -> Self {
        Self {
            root: home.join("workspaces"),
            staging: home.join("run/staging"),
            blobs,
            nodes,
            database,
            disk: Disk::of(home),
        }
    }

    pub fn of(&self, conversation: &Conversation) -> Workspace {
        let key = &conversation.key;
        let folders = [key.project.as_str(), key.agent.as_str(), key.id.as_str()].map(folder_name);
        let user = key.user.as_ref().map(|user| format!("@{}", folder_name(user.as_str())));
        Workspace {
            root: self.root.join(folders.join("/") + &user.unwrap_or_default()),
            stored: blobs::folder(blobs::WORKSPACES, key),
            nodes: self.nodes.clone(),
            blobs: self.blobs.clone(),
            database: self.database.clone(),
            disk: self.disk.clone(),
            project: key.project.clone(),
            project_quota: Quota::of(&conversation.project()),
            staging: self.staging.clone(),
            quota: u64::from(conversation.project().settings.server("workspace").quota_mb.get()) << 20,
        }
    }
}

impl Workspace {
    /// Runs `job` on the files as they were last saved, by whichever node.
    pub async fn with<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self) -> ToolResult<T> + Send + 'static,
    ) -> ToolResult<T> {
        self.glance(|workspace| workspace.catch_up().and_then(|()| job(workspace))).await
    }

    /// Runs `job` on this node's folder as it is.
    pub async fn glance<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self) -> ToolResult<T> + Send + 'static,
    ) -> ToolResult<T> {
        let workspace = self.clone();
        let done = tokio::task::spawn_blocking(move || job(&workspace)).await;
        done.unwrap_or_else(|_| Err(ToolError::failed("The workspace failed through a fault in Guichet.")))
    }

    /// Everything at or below `path`, or in the whole workspace, in order. Links and devices are left out.
    pub fn list(&self, path: Option<&WorkspacePath>) -> ToolResult<Vec<Entry>> {
        let mut entries = Vec::new();
        for start in path.cloned().map_or_else(|| Area::ALL.map(WorkspacePath::of).to_vec(), |path| vec![path]) {
            let area = self.area(start.area)?;
            let found = area.symlink_metadata(relative(&start)).map_err(|error| failure(&start, &error))?;
            if found.is_file() {
                entries.push(Entry { path: start, bytes: Some(found.len()) })
            } else {
                walk(&area, &start, &mut entries).map_err(|error| failure(&start, &error))?
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    pub fn entry(&self, path: &WorkspacePath) -> ToolResult<Option<Entry>> {
        let found =
            self.area(path.area)?.symlink_metadata(relative(path)).ok().filter(|it| it.is_file() || it.is_dir());
        Ok(found.map(|found| Entry { path: path.clone(), bytes: found.is_file().then(|| found.len()) }))
    }

    pub fn open(&self, path: &WorkspacePath) -> ToolResult<File> {
        let file =
            open_without_blocking(&self.area(path.area)?, relative(path)).map_err(|error| failure(path, &error))?;
        if file.metadata().is_ok_and(|found| found.is_file()) {
            Ok(file)
        } else {
            Err(ToolError::failed(format!("{path} is not a file. Call list_files to see what is there.")))
        }
    }

    /// Gives a file a second name outside the workspace, for a program that takes only paths.
    pub fn link_out(&self, path: &WorkspacePath, folder: &Path) -> ToolResult<PathBuf> {
        self.open(path)?;
        let area = self.area(path.area)?;
        let link = || {
            area.hard_link(
                area.canonicalize(relative(path))?,
                &Dir::open_ambient_dir(folder, ambient_authority())?,
                path.name(),
            )?;
            let linked = folder.join(path.name());
            linked.symlink_metadata()?.is_file().then_some(linked).ok_or(ErrorKind::PermissionDenied.into())
        };
        link().map_err(|error| failure(path, &error))
    }

    pub fn quota(&self) -> u64 {
        self.quota
    }

    pub fn over_quota(&self) -> ToolError {
        ToolError::refused(
            Refusal::OverQuota,
            format!("That would pass the workspace's quota of {} MiB. Nothing was saved.", self.quota >> 20),
        )
    }

    pub fn stage(&self) -> ToolResult<NamedTempFile> {
        std::fs::create_dir_all(&self.staging).and_then(|()| NamedTempFile::new_in(&self.staging)).map_err(unsaved)
    }

    /// Moves a file from elsewhere in the home into place, whole or not at all, and returns where it went.
    pub fn commit(&self, staged: TempPath, path: &WorkspacePath, if_exists: IfExists) -> ToolResult<Saved> {
        let area = self.area(path.area)?;
        // Two writers must not both take the last of the quota.
        let _turn = self.take_turn("commit")?;
        let is_free = |path: &WorkspacePath| area.symlink_metadata(relative(path)).is_err();
        let path = match if_exists {
            IfExists::Number if !is_free(path) => (2..).map(|number| path.numbered(number)).find(is_free),
            IfExists::Refuse if !is_free(path) => return Err(ToolError::failed(format!("{path} exists already."))),
            IfExists::Number | IfExists::Replace | IfExists::Refuse => {
                Some(path.clone()).filter(|path| !path.within().is_empty())
            }
        };
        let path = path.ok_or_else(|| ToolError::invalid("Give a file's name, such as work/notes.txt."))?;
        let bytes = staged.metadata().map_err(unsaved)?.len();
        let room = self.room_with_staged(Some(&path), bytes)?;
        if bytes > room.bytes {
            return Err(self.exceeded(&room));
        }
        place(&staged, &area, &path).map_err(|error| failure(&path, &error))?;
        self.save()?;
        Ok(Saved { path: path.to_string(), bytes })
    }

    pub fn write(&self, path: &WorkspacePath, bytes: &[u8], if_exists: IfExists) -> ToolResult<Saved> {
        let mut staged = self.stage()?;
        staged.write_all(bytes).map_err(unsaved)?;
        self.commit(staged.into_temp_path(), path, if_exists)
    }

    /// Deletes a file, or a folder that is empty.
    pub fn delete(&self, path: &WorkspacePath) -> ToolResult<()> {
        let area = self.area(path.area)?;
        let deleted = match area.symlink_metadata(relative(path)) {
            _ if path.within().is_empty() => return Err(ToolError::failed(format!("{path} cannot be deleted."))),
            Ok(found) if found.is_dir() => area.remove_dir(relative(path)),
            _ => area.remove_file(relative(path)),
        };
        deleted.map_err(|error| failure(path, &error))?;
        self.disk.release_if_full(Priority::Agent);
        self.save().map(drop)
    }

    fn area(&self, area: Area) -> ToolResult<Dir> {
        let path = self.root.join(area.name());
        std::fs::create_dir_all(&path).and_then(|()| Dir::open_ambient_dir(path, ambient_authority())).map_err(unsaved)
    }

    /// Waits until nobody else is doing `job` in this workspace. The turn lasts until the file is dropped.
    pub fn take_turn(&self, job: &str) -> ToolResult<File> {
        let lock =
            std::fs::create_dir_all(&self.root).and_then(|()| File::create(self.root.join(format!(".{job}.lock"))));
        lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(unsaved)
    }
}

fn place(staged: &Path, area: &Dir, path: &WorkspacePath) -> io::Result<()> {
    area.create_dir_all(relative(path).parent().unwrap_or(Path::new("")))?;
    let (folder, name) = staged.parent().zip(staged.file_name()).ok_or(ErrorKind::NotFound)?;
    Dir::open_ambient_dir(folder, ambient_authority())?.rename(name, area, relative(path))
}

fn relative(path: &WorkspacePath) -> &Path {
    Path::new(if path.within().is_empty() { "." } else { path.within() })
}

/// A name that no path could spell is passed over, which also bounds the depth.
fn walk(area: &Dir, folder: &WorkspacePath, entries: &mut Vec<Entry>) -> io::Result<()> {
    for entry in area.read_dir(relative(folder))? {
        let entry = entry?;
        let path = entry.file_name().to_str().and_then(|name| folder.join(name));
        match path.zip(entry.metadata().ok()) {
            _ if entries.len() > MAX_ENTRIES => break,
            Some((path, found)) if found.is_file() => entries.push(Entry { path, bytes: Some(found.len()) }),
            Some((path, found)) if found.is_dir() => {
                entries.push(Entry { path: path.clone(), bytes: None });
                // A run may be removing it just now.
                walk(area, &path, entries)
                    .or_else(|error| (error.kind() == ErrorKind::NotFound).then_some(()).ok_or(error))?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn failure(path: &WorkspacePath, error: &io::Error) -> ToolError {
    ToolError::failed(match error.kind() {
        ErrorKind::NotFound => format!("{path} does not exist. Call list_files to see what does."),
        ErrorKind::PermissionDenied => format!("{path} cannot be used: it leads out of its folder, or is locked."),
        ErrorKind::IsADirectory => format!("{path} is a folder."),
        ErrorKind::DirectoryNotEmpty => format!("{path} is a folder that is not empty."),
        ErrorKind::NotADirectory | ErrorKind::AlreadyExists => {
            format!("{path} cannot be used: a part of it is a file, not a folder.")
        }
        kind => format!("{path} cannot be used: {kind}."),
    })
}

pub fn unsaved(error: io::Error) -> ToolError {
    if error.kind() == ErrorKind::StorageFull {
        return StoreError::DiskFull.into();
    }
    ToolError::failed(format!("The workspace cannot be written: {}.", error.kind()))
}
