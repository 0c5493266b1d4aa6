//! Finds the configurations in a server's writable folders, at any depth, and each one that appears there later.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, FileType},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use guichet_core::blocking;
use guichet_os::fs::watch::{FolderChange, FolderWatcher};

use super::{paths::is_configuration_name, repository::is_for_worktrees};

const MAX_WATCHED_FOLDERS: usize = 100_000;
/// No client is opened in these. A folder that is moved out of one is searched as it arrives, and a link into one counts
/// as a configuration.
const UNSEARCHED_FOLDERS: [&str; 4] = ["node_modules", ".git", ".venv", ".cache"];

pub(super) struct ConfigurationSearch {
    writable_folders: Vec<PathBuf>,
    /// The server cannot write to these, though they lie in its folders.
    out_of_reach: BTreeSet<PathBuf>,
    watcher: FolderWatcher,
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) configurations: Vec<PathBuf>,
    pub(super) repositories: Vec<PathBuf>,
    /// These folders cannot be read, and so could hold anything.
    pub(super) closed_folders: Vec<PathBuf>,
    /// Says why some folder cannot be watched. It has been searched even so.
    pub(super) watch_error: Option<io::Error>,
}

impl ConfigurationSearch {
    pub(super) fn new(writable_folders: Vec<PathBuf>, out_of_reach: BTreeSet<PathBuf>) -> io::Result<Self> {
        Ok(Self { writable_folders, out_of_reach, watcher: FolderWatcher::new()? })
    }

    pub(super) fn search_all(&mut self) -> Findings {
        let mut findings = Findings::default();
        blocking::run(|| self.search(self.writable_folders.clone(), &mut findings));
        findings
    }

    /// Searches what has been added since the last call. Returns `None` if no name has changed at all.
    pub(super) fn search_changes(&mut self) -> Option<Findings> {
        let changes = self.watcher.take_changes();
        if changes.is_empty() {
            return None;
        }
        let mut findings = Findings::default();
        let mut folders = Vec::new();
        for change in changes {
            match change {
                FolderChange::Added(path) if self.is_searched(&path) => {
                    // What has gone again by now is of no interest.
                    if let Ok(metadata) = path.symlink_metadata() {
                        findings.classify(path, Some(metadata.file_type()), &mut folders);
                    }
                }
                FolderChange::Added(path) if is_for_worktrees(&path) => findings.repositories.push(path),
                FolderChange::Added(_) | FolderChange::Removed => {}
                FolderChange::Lost => return Some(self.search_all()),
            }
        }
        blocking::run_if(!folders.is_empty(), || self.search(folders, &mut findings));
        Some(findings)
    }

    /// Has a change to `path` noticed even if the search does not go there, as with the configuration in `.git`.
    pub(super) fn watch_folders_above(&mut self, path: &Path) -> io::Result<()> {
        let unwatched = Vec::from_iter(path.ancestors().take_while(|ancestor| !self.is_searched(ancestor)));
        for folder in unwatched.iter().filter_map(|ancestor| ancestor.parent()).filter(|folder| folder.is_dir()) {
            self.watcher.add(folder)?;
        }
        Ok(())
    }

    /// Whether the search reads the folder that holds `path`.
    fn is_searched(&self, path: &Path) -> bool {
        let mut folders_between = self.writable_folders.iter().filter_map(|top| path.strip_prefix(top).ok()?.parent());
        folders_between.any(|between| !between.iter().any(|name| is_unsearched(name) || is_configuration_name(name)))
    }

    /// Each folder is watched before it is read, so nothing can appear unseen in between.
    fn search(&mut self, mut folders: Vec<PathBuf>, findings: &mut Findings) {
        while let Some(folder) = folders.pop() {
            if self.out_of_reach.contains(&folder) {
                continue;
            }
            let watched = self.watch(&folder);
            match enter_and_list(&folder) {
                Ok(entries) => {
                    for entry in entries.flatten() {
                        findings.classify(folder.join(entry.file_name()), entry.file_type().ok(), &mut folders);
                    }
                    if let Err(error) = watched
                        && !has_gone(&error)
                    {
                        findings.watch_error = Some(error);
                    }
                }
                Err(error) if has_gone(&error) => {}
                Err(_) => findings.closed_folders.push(folder),
            }
        }
    }

    fn watch(&mut self, folder: &Path) -> io::Result<()> {
        if self.watcher.folder_count() >= MAX_WATCHED_FOLDERS {
            return Err(io::Error::other(format!("there are more than {MAX_WATCHED_FOLDERS} of them")));
        }
        self.watcher.add(folder)
    }
}

impl Findings {
    fn classify(&mut self, path: PathBuf, kind: Option<FileType>, folders_to_search: &mut Vec<PathBuf>) {
        let is_folder = kind.is_some_and(|kind| kind.is_dir());
        let is_link = kind.is_some_and(|kind| kind.is_symlink());
        let name = path.file_name().unwrap_or_default();
        if is_configuration_name(name) || is_link && leads_into_unsearched_folder(&path) {
            self.configurations.push(path);
        } else if name == ".git" {
            self.repositories.extend(path.parent().map(Path::to_owned));
        } else if is_folder && !is_unsearched(name) {
            folders_to_search.push(path);
        }
    }
}

/// Fails also for a folder that may be listed and not entered.
pub(super) fn enter_and_list(folder: &Path) -> io::Result<fs::ReadDir> {
    fs::read_dir(folder.join("."))
}

pub(super) fn is_unsearched(name: &OsStr) -> bool {
    UNSEARCHED_FOLDERS.iter().any(|unsearched| name.eq_ignore_ascii_case(unsearched))
}

/// In any chain of links that leads into such a folder, one link names it. That holds before the folder exists, too.
fn leads_into_unsearched_folder(link: &Path) -> bool {
    link.read_link().is_ok_and(|target| target.iter().any(is_unsearched))
}

fn has_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
