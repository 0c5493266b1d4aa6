//! The limit is one of the resource limits.

use std::{fs::File, io, os::fd::AsRawFd, sync::LazyLock};

use rustix::{
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use tokio::net::TcpSocket;

use super::MAX_OPEN_FILES;

/// macOS may refuse more than its `OPEN_MAX`, whatever the hard limit says.
const MAX_SOFT_LIMIT: u64 = if cfg!(target_os = "macos") { 10_240 } else { MAX_OPEN_FILES };

static INHERITED_LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| getrlimit(Resource::Nofile).current);

/// Raises the soft limit, as far as the hard one allows.
pub fn raise_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let wanted = maximum.map_or(MAX_SOFT_LIMIT, |maximum| maximum.min(MAX_SOFT_LIMIT));
    if inherited_limit().is_some_and(|inherited| inherited < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!("The limit on open files cannot be raised: {error}.");
    }
}

/// Gives the soft limit that Guichet was started with.
pub fn inherited_limit() -> Option<u64> {
    *INHERITED_LIMIT
}

/// Gives the soft limit, or the number that Guichet asks for if that is less.
pub fn limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(MAX_OPEN_FILES, |current| current.min(MAX_OPEN_FILES)) as usize
}

/// Counts the files that this process has open.
pub fn count() -> usize {
    std::fs::read_dir("/dev/fd").map_or(0, Iterator::count)
}

/// Refuses an outbound socket that has one of the last descriptors, which are kept for the listeners and the store.
/// The kernel gives out the lowest free number, so a high one means that all below it are taken.
pub fn check_outside_reserve(socket: &TcpSocket) -> io::Result<()> {
    let limit = limit();
    if socket.as_raw_fd() as usize >= limit - limit / 16 {
        return Err(Errno::MFILE.into());
    }
    Ok(())
}

/// Whether `error` means that no more files can be opened.
pub fn is_exhausted(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// Opens a file that does nothing but hold a place under the limit.
pub fn open_placeholder() -> io::Result<File> {
    File::open("/dev/null")
}
