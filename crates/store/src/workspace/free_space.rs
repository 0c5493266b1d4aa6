//! How much more a workspace may take: the least that its own quota, its project's and the disk leave.

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    path::WorkspacePath,
};
use tokio::runtime::Handle;

use super::{MAX_ENTRIES, Workspace};
use crate::{error::StoreError, quota, quota::FILE_BYTES};

pub struct Room {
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
    /// How many more bytes may be stored, if they are to replace what is at `path`.
    pub fn room(&self, replacing: Option<&WorkspacePath>) -> ToolResult<Room> {
        self.room_with_staged(replacing, 0)
    }

    /// `staged_bytes` of them are on the disk already.
    pub(super) fn room_with_staged(&self, replacing: Option<&WorkspacePath>, staged_bytes: u64) -> ToolResult<Room> {
        let (replaced, others): (Vec<_>, Vec<_>) =
            self.list(None)?.into_iter().partition(|entry| Some(&entry.path) == replacing);
        if others.len() >= MAX_ENTRIES {
            let message =
                format!("The workspace holds {MAX_ENTRIES} files and folders, which is its limit. Delete some.");
            return Err(ToolError::refused(Refusal::OverQuota, message));
        }
        let own = self.quota.saturating_sub(others.iter().filter_map(|entry| entry.bytes).sum());
        let freed = replaced.first().map_or(-FILE_BYTES.cast_signed(), |it| it.bytes.unwrap_or(0).cast_signed());
        let mut least = (own.cast_signed(), Limit::Workspace);
        let project = (self.project_room()? + freed, Limit::Project);
        for other in [project, (self.disk_room(staged_bytes)?, Limit::Disk)] {
            least = std::cmp::min_by_key(least, other, |(bytes, _)| *bytes);
        }
        let (bytes, limit) = least;
        let room = Room { bytes: bytes.max(0).cast_unsigned(), limit };
        if bytes < 0 { Err(self.exceeded(&room)) } else { Ok(room) }
    }

    /// Fails unless the disk can take `bytes` more and keep its headroom. It does not block.
    pub fn check_disk_room(&self, bytes: u64) -> ToolResult<()> {
        let fits = u64::try_from(self.disk.room()?).is_ok_and(|room| bytes <= room);
        if fits { Ok(()) } else { Err(StoreError::DiskFull.into()) }
    }

    /// The error for a file that is larger than `room`.
    pub fn exceeded(&self, room: &Room) -> ToolError {
        match room.limit {
            Limit::Workspace => self.over_quota(),
            Limit::Project => self.project_quota.exceeded().into(),
            Limit::Disk => StoreError::DiskFull.into(),
        }
    }

    /// The most that a run may leave in a workspace that holds `bytes` now.
    pub(super) fn max_bytes(&self, bytes: u64) -> ToolResult<u64> {
        let shared_room = self.project_room()?.min(self.disk_room(0)?).max(0).cast_unsigned();
        Ok(bytes.max(self.quota.min(bytes + shared_room)))
    }

    fn project_room(&self) -> ToolResult<i64> {
        Ok(Handle::current().block_on(quota::remaining_bytes(
            &self.database,
            self.project.as_str(),
            self.project_quota,
        ))?)
    }

    /// A file is on the disk twice, in its folder and in the blob store, unless that is elsewhere.
    fn disk_room(&self, staged_bytes: u64) -> ToolResult<i64> {
        let copies = if self.blobs.is_in_the_home() { 2 } else { 1 };
        Ok((self.disk.room()? + staged_bytes.cast_signed()) / copies)
    }
}
