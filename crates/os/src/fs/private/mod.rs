//! Folders that only Guichet's user can open.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::{io, path::Path};

use tempfile::TempDir;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

/// Says, for an error message, that [`temp_folder_for_secrets`] found no place. A size in MiB follows it.
pub const NO_FOLDER_FOR_SECRETS: &str = if cfg!(target_os = "linux") {
    "neither /dev/shm nor XDG_RUNTIME_DIR is a tmpfs with"
} else {
    "the folder for temporary files does not have"
};

/// Makes a private folder among the system's temporary files.
pub fn temp_folder(prefix: &str) -> io::Result<TempDir> {
    temp_folder_in(&std::env::temp_dir(), prefix)
}

/// Makes a private folder whose files never reach a disk, in a place that has more than `free_bytes` of room.
#[cfg(target_os = "linux")]
pub fn temp_folder_for_secrets(prefix: &str, free_bytes: u64) -> Option<TempDir> {
    const TMPFS_MAGIC: u64 = 0x0102_1994;
    let is_suitable = |found: rustix::fs::StatFs| {
        found.f_type as u64 == TMPFS_MAGIC && found.f_bavail * found.f_bsize as u64 > free_bytes
    };
    let places = ["/dev/shm".into()].into_iter().chain(std::env::var_os("XDG_RUNTIME_DIR"));
    let mut suitable = places.filter(|place| rustix::fs::statfs(place).is_ok_and(is_suitable));
    suitable.find_map(|place| temp_folder_in(place.as_ref(), prefix).ok())
}

/// Makes a private folder that has more than `free_bytes` of room. This system has none in memory, so it is on the disk.
#[cfg(not(target_os = "linux"))]
pub fn temp_folder_for_secrets(prefix: &str, free_bytes: u64) -> Option<TempDir> {
    let folder = temp_folder(prefix).ok()?;
    #[cfg(windows)]
    if let Err(error) = crate::win32::files::encrypt(folder.path()) {
        tracing::debug!(%error, "This edition of Windows, or this disk, does not encrypt folders.");
    }
    if super::disk::space(folder.path()).ok()?.free_bytes > free_bytes { Some(folder) } else { None }
}

/// Whether the files in a folder from [`temp_folder_for_secrets`] reach the disk unencrypted.
#[cfg(unix)]
pub fn writes_in_clear(_folder_for_secrets: &Path) -> bool {
    !cfg!(target_os = "linux")
}

/// Whether the files in a folder from [`temp_folder_for_secrets`] reach the disk unencrypted.
#[cfg(windows)]
pub fn writes_in_clear(folder_for_secrets: &Path) -> bool {
    !crate::win32::files::is_encrypted(folder_for_secrets)
}
