//! Finds all that a run may have left in a workspace, whatever its kind, name or mode. It follows no link.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use cap_std::fs::{Dir, Metadata};
use guichet_core::{
    error::ToolResult,
    path::{Area, MAX_PATH_DEPTH, MAX_PATH_LENGTH, WorkspacePath},
};
use guichet_os::fs::{access::restore_owner_access, private};

use super::{Workspace, name_in_workspace};

/// This is far more than a run can add between two scans.
const MAX_SCANNED_ENTRIES: usize = 200_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub bytes: u64,
    /// Counts the entries of every kind, links and devices too.
    pub entries: usize,
    /// Whether some folder lies too deep to be looked into.
    pub is_too_deep: bool,
}

pub(super) struct ScannedEntry {
    pub(super) area: Area,
    pub(super) path_in_area: PathBuf,
    pub(super) metadata: Metadata,
}

impl ScannedEntry {
    /// Returns `None` if no workspace path can spell the entry's name.
    pub(super) fn workspace_path(&self) -> Option<WorkspacePath> {
        let names: Option<Vec<_>> = self.path_in_area.iter().map(name_in_workspace).collect();
        WorkspacePath::of(self.area).join(&names?.join("/"))
    }

    /// A file with holes counts in full, since it is read and saved in full.
    pub(super) fn bytes(&self) -> u64 {
        if self.metadata.is_file() { self.metadata.len() } else { 0 }
    }

    pub(super) fn depth(&self) -> usize {
        self.path_in_area.iter().count()
    }

    pub(super) fn is_too_deep(&self) -> bool {
        self.metadata.is_dir()
            && (self.depth() >= MAX_PATH_DEPTH || self.path_in_area.as_os_str().len() > MAX_PATH_LENGTH)
    }
}

impl Usage {
    pub(super) fn of(entries: &[ScannedEntry]) -> Self {
        let bytes = entries.iter().map(ScannedEntry::bytes).fold(0, u64::saturating_add);
        Self { bytes, entries: entries.len(), is_too_deep: entries.iter().any(ScannedEntry::is_too_deep) }
    }
}

impl Workspace {
    pub fn usage(&self) -> ToolResult<Usage> {
        Ok(Usage::of(&self.scan()?))
    }

    /// Finds every entry of every area. A folder comes before what it holds.
    pub(super) fn scan(&self) -> ToolResult<Vec<ScannedEntry>> {
        let mut entries = Vec::new();
        for area in Area::ALL {
            // The area may not exist yet. Any other failure shows when it is opened.
            let _ = private::reset_folder(&self.root.join(area.name()));
            scan_folder(&self.open_area(area)?, area, Path::new(""), &mut entries);
        }
        Ok(entries)
    }
}

/// An entry that fails because a run is changing it is passed over, and the next scan meets it.
fn scan_folder(folder: &Dir, area: Area, folder_path: &Path, entries: &mut Vec<ScannedEntry>) {
    let Ok(children) = folder.entries() else { return };
    for child in children.map_while(Result::ok) {
        let Ok(metadata) = child.metadata() else { continue };
        let name = child.file_name();
        restore_access(folder, &name, &metadata);
        let entry = ScannedEntry { area, path_in_area: folder_path.join(&name), metadata };
        let is_folder_to_scan = entry.metadata.is_dir() && !entry.is_too_deep();
        entries.push(entry);
        if entries.len() >= MAX_SCANNED_ENTRIES {
            return;
        }
        if is_folder_to_scan && let Ok(subfolder) = child.open_dir() {
            scan_folder(&subfolder, area, &folder_path.join(name), entries);
        }
    }
}

/// Where a run has Guichet's own user, it could otherwise hide files by their mode.
pub(super) fn restore_access(folder: &Dir, name: &OsStr, metadata: &Metadata) {
    if let Err(error) = restore_owner_access(folder, name, metadata) {
        tracing::debug!(%error, "The permissions of a workspace's entry could not be restored.");
    }
}
