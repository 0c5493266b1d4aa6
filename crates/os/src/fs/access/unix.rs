//! A file has an owner and a mode.

use std::{ffi::OsStr, fs::File, io, os::unix::fs::PermissionsExt};

use cap_std::fs::{Dir, Metadata, MetadataExt, Permissions};
use rustix::fs::{AtFlags, Gid, Uid, chownat};

use super::UserId;

impl UserId {
    pub fn owns(self, metadata: &Metadata) -> bool {
        metadata.uid() == self.0
    }

    /// Makes this user the owner of an entry of `folder`. It follows no link.
    pub fn take_ownership(self, folder: &Dir, name: &OsStr) -> io::Result<()> {
        let owner = Some(Uid::from_raw(self.0));
        let group = Some(Gid::from_raw(self.0));
        Ok(chownat(folder, name, owner, group, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

pub(in crate::fs) fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// Closes the file to all but its owner.
pub fn make_private(file: &File, is_executable: bool) -> io::Result<()> {
    file.set_permissions(PermissionsExt::from_mode(if is_executable { 0o700 } else { 0o600 }))
}

/// Lets any user read the file, if they can reach it.
pub fn make_readable_by_all(file: &File) -> io::Result<()> {
    file.set_permissions(PermissionsExt::from_mode(0o644))
}

/// Gives the owner back the rights to read a file or to work in a folder, if a program has taken them away.
pub fn restore_owner_access(folder: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<()> {
    let needed = match metadata.file_type() {
        kind if kind.is_dir() => 0o700,
        kind if kind.is_file() => 0o400,
        _ => 0,
    };
    if metadata.mode() & needed == needed {
        return Ok(());
    }
    let restored = std::fs::Permissions::from_mode(metadata.mode() & 0o777 | needed);
    folder.set_permissions(name, Permissions::from_std(restored))
}
