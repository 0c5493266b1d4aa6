//! A child and all that it starts, which end together.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(super) use self::unix::*;
#[cfg(windows)]
pub(super) use self::windows::*;

/// A process that waits for a disk ends only after that.
pub(super) const EXIT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);
