//! The disk that holds a folder: its room, and when writes have reached it.

use std::{fs::File, io, path::Path};

use rustix::{
    fs::{FallocateFlags, fallocate, statvfs, syncfs},
    io::Errno,
};

pub struct DiskSpace {
    /// It is 0 for a file system that has no limit of its own.
    pub total_bytes: u64,
    pub free_bytes: u64,
}

pub fn space(folder: &Path) -> io::Result<DiskSpace> {
    let found = statvfs(folder)?;
    Ok(DiskSpace {
        total_bytes: found.f_blocks.saturating_mul(found.f_frsize),
        free_bytes: found.f_bavail.saturating_mul(found.f_frsize),
    })
}

/// Gives the file `length` bytes of the disk from `offset` on, without writing them. It returns `false` if the file
/// system cannot do that.
pub fn allocate(file: &File, offset: u64, length: u64) -> io::Result<bool> {
    match fallocate(file, FallocateFlags::empty(), offset, length) {
        Ok(()) => Ok(true),
        Err(Errno::OPNOTSUPP) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Waits until all that was written to the file system of `path` is on its disk.
pub fn sync(path: &Path) -> io::Result<()> {
    Ok(syncfs(File::open(path)?)?)
}
