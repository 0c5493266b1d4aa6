//! Tells files apart, and tells whether one has changed without reading it.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use cap_std::fs::{Metadata, MetadataExt};
use serde::{Deserialize, Serialize};

#[cfg(unix)]
use super::access::is_executable;
#[cfg(windows)]
use crate::win32::files::{identity, open_to_inspect};

/// No two files that exist at the same time have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    pub volume: u64,
    /// The file's number within its volume.
    pub number: u64,
}

#[cfg(unix)]
impl FileId {
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self::from_metadata(fs::metadata(path)?))
    }

    /// Identifies what stands under that name, and follows no link there. Gives `None` if nothing does.
    pub fn of_entry(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().map(Self::from_metadata)
    }

    pub fn of_file(file: &File) -> io::Result<Self> {
        Ok(Self::from_metadata(file.metadata()?))
    }

    fn from_metadata(metadata: fs::Metadata) -> Self {
        let metadata = Metadata::from_just_metadata(metadata);
        Self { volume: metadata.dev(), number: metadata.ino() }
    }
}

#[cfg(windows)]
impl FileId {
    pub fn of(path: &Path) -> io::Result<Self> {
        Self::of_file(&open_to_inspect(path, true)?)
    }

    /// Identifies what stands under that name, and follows no link there. Gives `None` if nothing does.
    pub fn of_entry(path: &Path) -> Option<Self> {
        Self::of_file(&open_to_inspect(path, false).ok()?).ok()
    }

    pub fn of_file(file: &File) -> io::Result<Self> {
        let (volume, number) = identity(file)?;
        Ok(Self { volume, number })
    }
}

/// Differs whenever the file may have changed. A workspace's index stores it, so the names of its fields must stay.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStamp {
    pub bytes: u64,
    pub is_executable: bool,
    inode: u64,
    /// The time of the last change, in seconds and nanoseconds. Unlike the time of modification, it cannot be set.
    pub changed: (i64, i64),
}

impl FileStamp {
    /// A listing on Windows has neither a file's number nor its time of change, so its other two times stand in. They
    /// advance only every few milliseconds.
    #[cfg(windows)]
    pub fn of(metadata: &Metadata) -> Self {
        const TICKS_PER_SECOND: i64 = 10_000_000;
        let written = metadata.last_write_time().cast_signed();
        let changed = (written / TICKS_PER_SECOND, written % TICKS_PER_SECOND * 100);
        Self { bytes: metadata.len(), is_executable: false, inode: metadata.creation_time(), changed }
    }

    #[cfg(unix)]
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            bytes: metadata.len(),
            is_executable: is_executable(metadata),
            inode: metadata.ino(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Gives `None` if the file does not exist or cannot be reached.
    pub fn at(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self::of(&Metadata::from_just_metadata(metadata)))
    }
}
