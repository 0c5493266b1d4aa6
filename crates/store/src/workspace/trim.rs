//! Undoes a run's changes to a workspace, until what is left fits the limits.

use std::{cmp::Reverse, collections::HashSet, io, path::Path};

use cap_std::{ambient_authority, fs::Dir};
use guichet_core::{error::ToolResult, path::Area};
use guichet_os::fs::stamp::FileStamp;

use super::{
    Workspace,
    index::Index,
    scan::{ScannedEntry, Usage, restore_access},
    sync::SAVE_LOCK,
};

/// Undoes the largest changes and the latest additions until the rest fits, and returns how many entries it removed.
/// Deletions are all undone, since a file that is removed here may have been moved from there.
pub(super) fn trim_to_limits(workspace: &Workspace, entries: &[ScannedEntry], limits: Usage) -> ToolResult<usize> {
    let _lock = workspace.lock(SAVE_LOCK)?;
    let index = workspace.read_local_index()?;
    let mut trimmer = Trimmer { workspace, limits, usage: usage_with_deleted_files(entries, &index), removed: 0 };
    let mut changes = Vec::from_iter(entries.iter().filter_map(|entry| Change::detect(entry, &index)));

    changes.sort_by_key(|change| Reverse(change.added_bytes));
    trimmer.trim_bytes_and_depth(&changes)?;
    changes.sort_by_key(|change| Reverse(FileStamp::of(&change.entry.metadata).changed));
    trimmer.trim_entries(&changes)?;
    // A folder goes only once it is empty, so those that are left are tried again, the deepest first.
    changes.sort_by_key(|change| Reverse(change.entry.depth()));
    trimmer.trim_entries(&changes)?;

    workspace.restore(index)?;
    Ok(trimmer.removed)
}

/// Returns the usage that there will be once the files that the run deleted are back.
fn usage_with_deleted_files(entries: &[ScannedEntry], index: &Index) -> Usage {
    let mut usage = Usage::of(entries);
    let paths = entries.iter().filter_map(ScannedEntry::workspace_path);
    let present: HashSet<_> = paths.map(|path| path.to_string()).collect();
    for (path, file) in &index.files {
        if !present.contains(path) {
            usage.bytes += file.stamp.bytes;
            usage.entries += 1;
        }
    }
    usage
}

/// Describes an entry that is not as it was last saved.
struct Change<'a> {
    entry: &'a ScannedEntry,
    added_bytes: u64,
    /// Whether the entry is anything but a changed version of a saved file.
    is_new: bool,
}

impl<'a> Change<'a> {
    fn detect(entry: &'a ScannedEntry, index: &Index) -> Option<Self> {
        // A run cannot write there, so a change among the uploads is not the run's.
        if entry.area == Area::Uploads {
            return None;
        }
        let path = entry.workspace_path().map(|path| path.to_string()).unwrap_or_default();
        if entry.metadata.is_dir() && index.folders.contains(&path) && !entry.is_too_deep() {
            return None;
        }
        match index.files.get(&path) {
            Some(saved) if entry.metadata.is_file() => {
                if saved.stamp == FileStamp::of(&entry.metadata) {
                    return None;
                }
                Some(Self { entry, added_bytes: entry.bytes().saturating_sub(saved.stamp.bytes), is_new: false })
            }
            _ => Some(Self { entry, added_bytes: entry.bytes(), is_new: true }),
        }
    }
}

struct Trimmer<'a> {
    workspace: &'a Workspace,
    limits: Usage,
    usage: Usage,
    removed: usize,
}

impl Trimmer<'_> {
    fn trim_bytes_and_depth(&mut self, changes: &[Change<'_>]) -> ToolResult<()> {
        for change in changes {
            let frees_needed_bytes = self.usage.bytes > self.limits.bytes && change.added_bytes > 0;
            if frees_needed_bytes || change.entry.is_too_deep() {
                self.undo(change)?;
            }
        }
        Ok(())
    }

    fn trim_entries(&mut self, changes: &[Change<'_>]) -> ToolResult<()> {
        for change in changes {
            if change.is_new && self.usage.entries > self.limits.entries {
                self.undo(change)?;
            }
        }
        Ok(())
    }

    fn undo(&mut self, change: &Change<'_>) -> ToolResult<()> {
        let entry = change.entry;
        let area = self.workspace.open_area(entry.area)?;
        let removal = if entry.is_too_deep() {
            remove_deep_tree(&area, &entry.path_in_area, &self.workspace.root)
        } else if entry.metadata.is_dir() {
            area.remove_dir(&entry.path_in_area)
        } else {
            area.remove_file(&entry.path_in_area)
        };
        // A failure is usual, since a folder may not be empty yet, and an earlier pass may have removed the entry.
        if removal.is_ok() {
            self.usage.bytes = self.usage.bytes.saturating_sub(change.added_bytes);
            self.usage.entries -= usize::from(change.is_new);
            self.removed += 1;
        }
        Ok(())
    }
}

/// Removes a tree of any depth without recursion. Each of its folders is moved to a temporary folder in `scratch`,
/// under the next number, and is emptied there.
fn remove_deep_tree(area: &Dir, tree: &Path, scratch: &Path) -> io::Result<()> {
    let trash_path = tempfile::tempdir_in(scratch)?;
    let trash = Dir::open_ambient_dir(&trash_path, ambient_authority())?;
    area.rename(tree, &trash, "0")?;
    let mut moved = 1_u64;
    let mut emptied = 0_u64;
    while emptied < moved {
        let folder = trash.open_dir(emptied.to_string())?;
        for child in folder.entries()? {
            let child = child?;
            let name = child.file_name();
            let metadata = child.metadata()?;
            if metadata.is_dir() {
                restore_access(&folder, &name, &metadata);
                folder.rename(name, &trash, moved.to_string())?;
                moved += 1;
            } else {
                folder.remove_file(name)?;
            }
        }
        trash.remove_dir(emptied.to_string())?;
        emptied += 1;
    }
    Ok(())
}
