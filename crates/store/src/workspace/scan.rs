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

use super::Workspace;

/// Far more than a run can add between two looks.
const MAX_COUNTED_ENTRIES: usize = 200_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub bytes: u64,
    /// Of every kind.
    pub entries: usize,
    /// Whether some folder lies too deep to be looked into.
    pub is_too_deep: bool,
}

pub(super) struct ScannedEntry {
    pub(super) area: Area,
    pub(super) within: PathBuf,
    pub(super) metadata: Metadata,
}

impl ScannedEntry {
    /// If a path can spell it.
    pub(super) fn path(&self) -> Option<WorkspacePath> {
        WorkspacePath::of(self.area).join(self.within.to_str()?)
    }

    /// A file with holes counts in full, since it is read and saved in full.
    pub(super) fn bytes(&self) -> u64 {
        if self.metadata.is_file() { self.metadata.len() } else { 0 }
    }

    pub(super) fn is_too_deep(&self) -> bool {
        self.metadata.is_dir()
            && (self.within.iter().count() >= MAX_PATH_DEPTH || self.within.as_os_str().len() > MAX_PATH_LENGTH)
    }
}

impl Usage {
    pub(super) fn of(found: &[ScannedEntry]) -> Self {
        let bytes = found.iter().map(ScannedEntry::bytes).fold(0, u64::saturating_add);
        Self { bytes, entries: found.len(), is_too_deep: found.iter().any(ScannedEntry::is_too_deep) }
    }
}

impl Workspace {
    pub fn usage(&self) -> ToolResult<Usage> {
        Ok(Usage::of(&self.scan()?))
    }

    /// A folder comes before what it holds.
    pub(super) fn scan(&self) -> ToolResult<Vec<ScannedEntry>> {
        let mut found = Vec::new();
        for area in Area::ALL {
            // The area may not exist yet. Any other failure shows when it is opened.
            let _ = private::reset_folder(&self.root.join(area.name()));
            look_into(&self.area(area)?, area, Path::new(""), &mut found);
        }
        Ok(found)
    }
}

/// What changes under the walk is passed over, and met at the next.
fn look_into(folder: &Dir, area: Area, within: &Path, found: &mut Vec<ScannedEntry>) {
    for entry in folder.entries().into_iter().flatten().map_while(Result::ok) {
        let (name, Ok(metadata)) = (entry.file_name(), entry.metadata()) else { continue };
        unlock(folder, &name, &metadata);
        let one = ScannedEntry { area, within: within.join(name), metadata };
        let inner = (one.metadata.is_dir() && !one.is_too_deep()).then(|| one.within.clone());
        found.push(one);
        if found.len() >= MAX_COUNTED_ENTRIES {
            return;
        }
        if let Some(within) = inner
            && let Ok(inner) = entry.open_dir()
        {
            look_into(&inner, area, &within, found);
        }
    }
}

/// Where a run has Guichet's own user, it could otherwise hide files by their mode.
pub(super) fn unlock(folder: &Dir, name: &OsStr, metadata: &Metadata) {
    if let Err(error) = restore_owner_access(folder, name, metadata) {
        tracing::debug!(%error, "The permissions of a workspace's entry could not be restored.");
    }
}
