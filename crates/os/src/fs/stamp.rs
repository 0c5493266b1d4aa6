//! Tells files apart, and tells whether one has changed without reading it.

use std::{fs, io, path::Path};

use cap_std::fs::{Metadata, MetadataExt};
use serde::{Deserialize, Serialize};

use super::access::is_executable;

/// No two files that exist at the same time have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    pub volume: u64,
    /// The file's number within its volume.
    pub number: u64,
}

impl FileId {
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self::from_metadata(fs::metadata(path)?))
    }

    /// Identifies what stands under that name, and follows no link there. Gives `None` if nothing does.
    pub fn of_entry(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().map(Self::from_metadata)
    }

    pub fn from_metadata(metadata: fs::Metadata) -> Self {
        let metadata = Metadata::from_just_metadata(metadata);
        Self { volume: metadata.dev(), number: metadata.ino() }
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
