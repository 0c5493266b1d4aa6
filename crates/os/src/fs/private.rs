//! Folders that only Guichet's user can open.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::Path,
};

use rustix::process::geteuid;
use tempfile::TempDir;

const OWNER_ONLY: u32 = 0o700;
const OTHERS: u32 = 0o077;
const STICKY: u32 = 0o1000;
const TMPFS_MAGIC: u64 = 0x0102_1994;

/// Says, for an error message, that [`temp_folder_in_memory`] found no place. A size in MiB follows it.
pub const NO_MEMORY_FOLDER: &str = "neither /dev/shm nor XDG_RUNTIME_DIR is a tmpfs with";

/// Makes a folder that is closed to other users, or closes an existing one to them.
pub fn create_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(path)?;
    let found = fs::metadata(path)?;
    if found.uid() != geteuid().as_raw() || found.mode() & STICKY != 0 {
        return Err(io::Error::other("it is shared, or belongs to another user"));
    }
    if found.mode() & OTHERS != 0 {
        reset_folder(path)?;
    }
    Ok(())
}

/// Gives the folder's owner every right to it, and all others none.
pub fn reset_folder(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))
}

/// Makes a private folder among the system's temporary files.
pub fn temp_folder(prefix: &str) -> io::Result<TempDir> {
    temp_folder_in(&std::env::temp_dir(), prefix)
}

/// Makes a private folder whose files never reach a disk, in a place that has more than `free_bytes` of room.
pub fn temp_folder_in_memory(prefix: &str, free_bytes: u64) -> Option<TempDir> {
    let is_suitable = |found: rustix::fs::StatFs| {
        found.f_type as u64 == TMPFS_MAGIC && found.f_bavail * found.f_bsize as u64 > free_bytes
    };
    let places = ["/dev/shm".into()].into_iter().chain(std::env::var_os("XDG_RUNTIME_DIR"));
    let mut suitable = places.filter(|place| rustix::fs::statfs(place).is_ok_and(is_suitable));
    suitable.find_map(|place| temp_folder_in(place.as_ref(), prefix).ok())
}

fn temp_folder_in(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(OWNER_ONLY)).tempdir_in(parent)
}

/// Whether `path` is a real folder, and not a link, and has the same owner as `model`.
pub fn is_folder_of_same_owner(path: &Path, model: &Path) -> io::Result<bool> {
    let found = fs::symlink_metadata(path)?;
    Ok(found.is_dir() && found.uid() == fs::metadata(model)?.uid())
}
