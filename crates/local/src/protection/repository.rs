//! Lists the files of a Git repository that name programs to run, or that tell Git where to find such files.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::search::enter_and_list;

/// `commondir` makes Git take its hooks and its configuration from another folder.
const FILES_OF_GIT_FOLDER: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
/// These hold a Git folder for each submodule and each linked worktree.
const NESTING_FOLDERS: [&str; 2] = ["modules", "worktrees"];
const MAX_PATH_BYTES: u64 = 10_000;

/// Lists the files of the checkout in `folder`, and of its submodules and worktrees, whether they exist or not.
pub(super) fn repository_files(folder: &Path) -> Vec<PathBuf> {
    let dot_git = folder.join(".git");
    let mut files = Vec::new();
    let mut git_folders = Vec::new();
    // In a submodule or a linked worktree, `.git` is a file that names the Git folder.
    if dot_git.is_file() {
        if let Some(git_folder) = read_path(&dot_git, "gitdir: ") {
            git_folders.extend(read_path(&git_folder.join("commondir"), ""));
            git_folders.push(git_folder);
        }
        files.push(dot_git);
    } else {
        git_folders.push(dot_git);
    }
    while let Some(git_folder) = git_folders.pop() {
        files.extend(FILES_OF_GIT_FOLDER.map(|name| git_folder.join(name)));
        git_folders.extend(nested_git_folders(&git_folder, &mut files));
    }
    files
}

/// Whether `path` is the Git folder of a linked worktree, or the folder that holds those.
pub(super) fn is_for_worktrees(path: &Path) -> bool {
    path.ancestors().take(2).any(|folder| folder.ends_with(".git/worktrees"))
}

/// Reads the path that follows `prefix` in `file`. A relative one starts at the file's folder.
fn read_path(file: &Path, prefix: &str) -> Option<PathBuf> {
    // To open a named pipe would block.
    if !file.is_file() {
        return None;
    }
    let text = io::read_to_string(File::open(file).ok()?.take(MAX_PATH_BYTES)).ok()?;
    Some(file.with_file_name(text.strip_prefix(prefix)?.trim_end()))
}

/// A submodule's name may have slashes, so its Git folder may lie at any depth. No link is followed, and a folder that
/// cannot be read is added to `closed_folders`.
fn nested_git_folders(git_folder: &Path, closed_folders: &mut Vec<PathBuf>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = NESTING_FOLDERS.map(|name| git_folder.join(name)).to_vec();
    while let Some(folder) = folders.pop() {
        if !folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            continue;
        }
        // A server could remove any other sign of a Git folder.
        let has_settings = folder.join("config").is_file() || folder.join("commondir").is_file();
        if has_settings && folder.parent() != Some(git_folder) {
            found.push(folder);
        } else if let Ok(entries) = enter_and_list(&folder) {
            folders.extend(entries.flatten().map(|entry| folder.join(entry.file_name())));
        } else {
            closed_folders.push(folder);
        }
    }
    found
}
