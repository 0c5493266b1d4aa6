//! Works out how much more a workspace may take: the least that its own quota, its project's quota and the disk leave.

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    path::WorkspacePath,
};
use tokio::runtime::Handle;

use super::{MAX_ENTRIES, Workspace};
use crate::{
    error::StoreError,
    quota::{self, FILE_OVERHEAD_BYTES},
};

/// Says how many more bytes may be stored, and which limit is the nearest.
pub struct FreeSpace {
    pub bytes: u64,
    limit: Limit,
}

#[derive(Clone, Copy)]
enum Limit {
    Workspace,
    Project,
    Disk,
}

impl Workspace {
    /// Returns the workspace's own quota, in bytes.
    pub fn quota_bytes(&self) -> u64 {
        self.quota_bytes
    }

    /// Returns how large a new file may be, if it takes the place of what is at `replacing`.
    pub fn free_space(&self, replacing: Option<&WorkspacePath>) -> ToolResult<FreeSpace> {
        self.free_space_with_staged(replacing, 0)
    }

    /// Does as [`Self::free_space`] for a file of which `staged_bytes` are on the disk already.
    pub(super) fn free_space_with_staged(
        &self,
        replacing: Option<&WorkspacePath>,
        staged_bytes: u64,
    ) -> ToolResult<FreeSpace> {
        let (replaced, others): (Vec<_>, Vec<_>) =
            self.list(None)?.into_iter().partition(|entry| Some(&entry.path) == replacing);
        if others.len() >= MAX_ENTRIES {
            let message =
                format!("The workspace holds {MAX_ENTRIES} files and folders, which is its limit. Delete some.");
            return Err(ToolError::refused(Refusal::OverQuota, message));
        }
        let in_workspace = self.quota_bytes.saturating_sub(others.iter().filter_map(|entry| entry.bytes).sum());
        let in_project = match replaced.first() {
            Some(entry) => self.free_project_bytes()? + entry.bytes.unwrap_or(0).cast_signed(),
            None => self.free_project_bytes()? - FILE_OVERHEAD_BYTES.cast_signed(),
        };
        let on_disk = self.free_disk_bytes(staged_bytes)?;
        let bytes = in_workspace.cast_signed().min(in_project).min(on_disk);
        let limit = if bytes == in_workspace.cast_signed() {
            Limit::Workspace
        } else if bytes == in_project {
            Limit::Project
        } else {
            Limit::Disk
        };
        let room = FreeSpace { bytes: bytes.max(0).cast_unsigned(), limit };
        if bytes < 0 { Err(self.no_space_error(&room)) } else { Ok(room) }
    }

    /// Fails unless the disk can take `bytes` more and keep its headroom. It does not block.
    pub fn check_disk_space(&self, bytes: u64) -> ToolResult<()> {
        let fits = u64::try_from(self.disk.available_bytes()?).is_ok_and(|available| bytes <= available);
        if fits { Ok(()) } else { Err(StoreError::DiskFull.into()) }
    }

    /// Returns the error for a file that is larger than `room`.
    pub fn no_space_error(&self, room: &FreeSpace) -> ToolError {
        match room.limit {
            Limit::Workspace => self.over_quota_error(),
            Limit::Project => self.project_quota.exceeded().into(),
            Limit::Disk => StoreError::DiskFull.into(),
        }
    }

    /// Returns the error for a file that would pass the workspace's own quota.
    pub fn over_quota_error(&self) -> ToolError {
        let megabytes = self.quota_bytes >> 20;
        let message = format!("That would pass the workspace's quota of {megabytes} MiB. Nothing was saved.");
        ToolError::refused(Refusal::OverQuota, message)
    }

    /// Returns the most that a run may leave in a workspace that holds `used_bytes` now.
    pub(super) fn max_bytes_after_run(&self, used_bytes: u64) -> ToolResult<u64> {
        let free_bytes = self.free_project_bytes()?.min(self.free_disk_bytes(0)?).max(0).cast_unsigned();
        let max_bytes = self.quota_bytes.min(used_bytes + free_bytes);
        Ok(max_bytes.max(used_bytes))
    }

    fn free_project_bytes(&self) -> ToolResult<i64> {
        let remaining = quota::remaining_bytes(&self.database, self.project.as_str(), self.project_quota);
        Ok(Handle::current().block_on(remaining)?)
    }

    /// A file is on the disk twice, in its folder and in the blob store, unless the blob store is elsewhere.
    fn free_disk_bytes(&self, staged_bytes: u64) -> ToolResult<i64> {
        let copies = if self.blobs.is_in_the_home() { 2 } else { 1 };
        Ok((self.disk.available_bytes()? + staged_bytes.cast_signed()) / copies)
    }
}
