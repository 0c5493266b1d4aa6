//! A name that points to a folder elsewhere. It is a link, or on Windows a file that holds the path, since an ordinary
//! user may not make a link there. Either is removed as a file is.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

#[cfg(unix)]
pub fn create(folder: &Path, pointer: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(folder, pointer)
}

#[cfg(windows)]
pub fn create(folder: &Path, pointer: &Path) -> io::Result<()> {
    fs::write(pointer, folder.to_str().ok_or(io::ErrorKind::InvalidFilename)?)
}

/// The folder itself may be gone.
pub fn read(pointer: &Path) -> io::Result<PathBuf> {
    if cfg!(windows) { fs::read_to_string(pointer).map(PathBuf::from) } else { fs::read_link(pointer) }
}
