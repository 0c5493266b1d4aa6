//! The disk that holds a folder: its room, and when writes have reached it.

use std::{fs::File, io, path::Path};

pub struct DiskSpace {
    /// It is 0 for a file system that has no limit of its own.
    pub total_bytes: u64,
    pub free_bytes: u64,
}

#[cfg(unix)]
pub fn space(folder: &Path) -> io::Result<DiskSpace> {
    let found = rustix::fs::statvfs(folder)?;
    Ok(DiskSpace {
        total_bytes: found.f_blocks.saturating_mul(found.f_frsize),
        free_bytes: found.f_bavail.saturating_mul(found.f_frsize),
    })
}

#[cfg(windows)]
pub fn space(folder: &Path) -> io::Result<DiskSpace> {
    let (total_bytes, free_bytes) = crate::win32::files::total_and_free_bytes(folder)?;
    Ok(DiskSpace { total_bytes, free_bytes })
}

/// Gives the file `length` bytes of the disk from `offset` on, without writing them. It returns `false` if the file
/// system cannot do that.
#[cfg(unix)]
pub fn allocate(file: &File, offset: u64, length: u64) -> io::Result<bool> {
    use rustix::{
        fs::{FallocateFlags, fallocate},
        io::Errno,
    };

    match fallocate(file, FallocateFlags::empty(), offset, length) {
        Ok(()) => Ok(true),
        Err(error) if error == Errno::OPNOTSUPP || error == Errno::NOTSUP => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// A file of Windows is not sparse unless it is made so, and takes its whole length.
#[cfg(windows)]
pub fn allocate(file: &File, offset: u64, length: u64) -> io::Result<bool> {
    file.set_len(offset + length)?;
    Ok(true)
}

/// Waits until what any process has written to the file is on its disk.
pub fn sync_file(path: &Path) -> io::Result<()> {
    File::options().read(true).write(cfg!(windows)).open(path)?.sync_data()
}

/// Waits until the names in `folder` are on its disk. Windows has no call for that, and keeps a journal of them.
pub fn sync_names(folder: &Path) -> io::Result<()> {
    if cfg!(windows) { Ok(()) } else { File::open(folder)?.sync_all() }
}

/// Waits until all that lies in `folder` is on its disk.
#[cfg(target_os = "linux")]
pub fn sync(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder)?)?)
}

#[cfg(not(target_os = "linux"))]
pub fn sync(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => sync(&entry.path())?,
            kind if kind.is_file() => sync_file(&entry.path())?,
            _ => {}
        }
    }
    sync_names(folder)
}
