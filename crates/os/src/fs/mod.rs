//! Files and folders: who may open them, whether they have changed, and how much room their disk has.

pub mod access;
pub mod disk;
pub mod private;
pub mod stamp;
pub mod watch;

use std::{
    fs::{File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::{Mode, OFlags};

pub fn link_to_folder(folder: &Path, link: &Path) -> io::Result<()> {
    symlink(folder, link)
}

/// Makes a link in `folder`. Its target may lie anywhere.
pub fn make_link_in(folder: &Dir, target: &Path, link: &Path) -> io::Result<()> {
    folder.symlink_contents(target, link)
}

/// Gives the owner of `folder` the right to list it, enter it and change it.
pub fn open_to_owner(folder: &Path) -> io::Result<()> {
    let mode = folder.metadata()?.permissions().mode() | Mode::RWXU.bits();
    std::fs::set_permissions(folder, Permissions::from_mode(mode))
}

/// Opens a file to read it. It returns at once even for a named pipe, which would otherwise wait for a writer.
pub fn open_without_blocking(folder: &Dir, path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
    Ok(folder.open_with(path, &options)?.into_std())
}
