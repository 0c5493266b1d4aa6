//! A private folder gives no rights to other users. One that is made here inherits none from above.

use std::{fs, io, path::Path};

use tempfile::TempDir;

use crate::win32::security::{SecurityDescriptor, Sid};

/// Makes a folder that is closed to other users, or closes an existing one to them.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let private = SecurityDescriptor::for_our_user_alone()?;
    if !path.is_dir() {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        // Another process may have made it meanwhile.
        private.create_folder(path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })?;
    }
    if !Sid::of_owner_of(path)?.is_owner_of_our_files()? {
        return Err(io::Error::other("it belongs to another user"));
    }
    // New rights pass to every file within, which takes long in a large folder.
    if !SecurityDescriptor::of(path)?.is_private()? {
        private.apply_to(path)?;
    }
    Ok(())
}

/// Does nothing, since only a sandboxed program would have changed the folder's rights.
pub fn reset_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(super) fn temp_folder_in(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix(prefix).tempdir_in(parent)?;
    create_folder(folder.path())?;
    Ok(folder)
}

/// Whether `path` is a real folder, and neither a link nor a junction, and is ours as `model` is.
pub fn is_folder_of_same_owner(path: &Path, _model: &Path) -> io::Result<bool> {
    Ok(fs::symlink_metadata(path)?.is_dir() && Sid::of_owner_of(path)?.is_owner_of_our_files()?)
}
