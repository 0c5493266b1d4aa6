//! Says why a local server's process has ended.

use std::path::PathBuf;

pub(super) const MAX_HOME_BYTES: u64 = 1 << 30;
pub(super) const MAX_HOME_ENTRIES: usize = 100_000;

/// Each message follows the server's name. None has text of the server's own, so a path is left to [`Self::path`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Ending {
    #[error("was stopped")]
    Stopped,
    #[error("ended with the exit code {0}")]
    Exited(i32),
    #[error("was killed, since it answered nothing any more")]
    Hung,
    #[error("was killed, since it wrote a line past the limit of {} MiB", .max_bytes >> 20)]
    LineTooLong { max_bytes: usize },
    #[error("was killed, since it wrote a line with more values than the limit of {}", guichet_core::json::MAX_VALUES)]
    TooManyValues,
    #[error("was killed at its memory limit of {megabytes} MiB")]
    OutOfMemory { megabytes: u64 },
    #[error("was killed at its limit of {max} processes and threads")]
    TooManyThreads { max: u32 },
    #[error("was killed, since its home is past the limit of {} MiB or {MAX_HOME_ENTRIES} files", MAX_HOME_BYTES >> 20)]
    HomeFull(PathBuf),
    #[error(
        "was killed, since a protected file in its folders was added or replaced, and it must be kept from the new one"
    )]
    ProtectedFileChanged(PathBuf),
    #[error("was killed, since its folders cannot be watched for new configurations: {cause}")]
    Unwatchable { cause: String },
}

impl Ending {
    /// Whether the process failed in its work, and was not ended for a change that the owner made.
    pub fn is_crash(&self) -> bool {
        matches!(
            self,
            Self::Exited(_)
                | Self::Hung
                | Self::LineTooLong { .. }
                | Self::TooManyValues
                | Self::OutOfMemory { .. }
                | Self::TooManyThreads { .. }
                | Self::HomeFull(_)
        )
    }

    /// Gives the file or the folder that the message speaks of.
    pub fn path(&self) -> Option<&PathBuf> {
        match self {
            Self::HomeFull(path) | Self::ProtectedFileChanged(path) => Some(path),
            _ => None,
        }
    }
}
