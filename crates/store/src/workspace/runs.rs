//! Prepares a workspace's folders for a sandboxed run, and afterwards holds what the run left to the limits.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use guichet_core::{error::ToolResult, path::Area};
use guichet_os::fs::{access::UserId, stamp::FileId};

use super::{
    MAX_ENTRIES, Workspace,
    errors::workspace_write_error,
    scan::{ScannedEntry, Usage},
    trim::trim_to_limits,
};

/// Tells a run where the workspace's folders are, and how much it may leave in them.
#[derive(Clone)]
pub struct RunAccess {
    /// This folder holds the three areas.
    pub root: PathBuf,
    /// The id changes if the folder is made again.
    pub root_id: FileId,
    /// The files belong to this user, if not to Guichet's own.
    pub user: Option<UserId>,
    /// These are the limits, or what was there if that was more. A run can then still delete.
    pub limits: Usage,
}

/// Says what a run changed in the workspace.
#[derive(Default)]
pub struct RunChanges {
    /// Lists the paths of the files that are new or changed.
    pub saved: Vec<String>,
    /// This is the usage as the run left it, before anything was removed.
    pub usage: Usage,
    /// Counts the entries that were removed to meet the limits.
    pub removed: usize,
}

impl Workspace {
    /// Makes the folders ready for a run. `choose_user` says who is to own the files of a root folder, if anyone but
    /// Guichet's user.
    pub fn prepare_run(&self, choose_user: impl FnOnce(FileId) -> Option<UserId>) -> ToolResult<RunAccess> {
        let entries = self.scan()?;
        let root_id = FileId::of(&self.root).map_err(workspace_write_error)?;
        let user = choose_user(root_id);
        if let Some(user) = user {
            for area in Area::ALL {
                change_owner(&self.open_area(area)?, user, entries.iter().filter(|entry| entry.area == area));
            }
        }
        let usage = Usage::of(&entries);
        let limits = Usage {
            bytes: self.max_bytes_after_run(usage.bytes)?,
            entries: usage.entries.max(MAX_ENTRIES),
            is_too_deep: false,
        };
        Ok(RunAccess { root: self.root.clone(), root_id, user, limits })
    }

    /// Removes what the run left beyond its limits, and saves the rest.
    pub fn finish_run(&self, access: &RunAccess) -> ToolResult<RunChanges> {
        let entries = self.scan()?;
        let usage = Usage::of(&entries);
        let limits = access.limits;
        let is_over = usage.bytes > limits.bytes || usage.entries > limits.entries || usage.is_too_deep;
        let removed = if is_over { trim_to_limits(self, &entries, limits)? } else { 0 };
        Ok(RunChanges { saved: self.save()?, usage, removed })
    }
}

/// An entry whose owner cannot be changed stays closed to the run.
fn change_owner<'a>(area: &Dir, user: UserId, entries: impl Iterator<Item = &'a ScannedEntry>) {
    let here = Path::new(".");
    let change = |path: &Path| {
        // Another run may be swapping a folder for a link, so the folder is opened within the area first.
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(here);
        user.take_ownership(&area.open_dir(parent)?, path.file_name().unwrap_or(here.as_os_str()))
    };
    let foreign = entries.filter(|entry| !user.owns(&entry.metadata)).map(|entry| entry.path_in_area.as_path());
    for path in [here].into_iter().chain(foreign) {
        if let Err(error) = change(path) {
            tracing::debug!(%error, "The owner of a workspace's entry could not be changed.");
        }
    }
}
