//! A private folder has the mode 0700.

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

pub(super) fn temp_folder_in(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(OWNER_ONLY)).tempdir_in(parent)
}

/// Whether `path` is a real folder, and not a link, and has the same owner as `model`.
pub fn is_folder_of_same_owner(path: &Path, model: &Path) -> io::Result<bool> {
    let found = fs::symlink_metadata(path)?;
    Ok(found.is_dir() && found.uid() == fs::metadata(model)?.uid())
}
