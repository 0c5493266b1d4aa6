//! Tells which names have come and gone in some folders.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(not(target_os = "linux"))]
pub use self::unsupported::*;

#[derive(Debug, PartialEq)]
pub enum FolderChange {
    /// Something was made at the path, or moved there.
    Added(PathBuf),
    Removed,
    /// Changes came faster than they were read, so any folder may have changed.
    Lost,
}
