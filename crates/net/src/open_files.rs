//! Shares out the process's limit on open files, so that no kind of connection can use it up.

use std::{io, os::fd::AsRawFd};

use rustix::{
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

const WANTED_LIMIT: u64 = 65_536;

/// Raises the soft limit, as far as the hard one allows.
pub fn raise_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(WANTED_LIMIT, |maximum| maximum.min(WANTED_LIMIT));
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!("The limit on open files cannot be raised: {error}.");
    }
}

/// The soft limit, of which no more than Guichet asks for is counted.
pub fn limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(WANTED_LIMIT, |current| current.min(WANTED_LIMIT)) as usize
}

/// For the agents' port: 288 under a limit of 1,024.
pub fn max_agent_connections() -> usize {
    share(9)
}

/// For the console's port: 32 under a limit of 1,024.
pub fn max_console_connections() -> usize {
    share(1)
}

/// For all of the browser's proxies: 160 under a limit of 1,024. Each takes two descriptors.
pub fn max_proxy_connections() -> usize {
    share(5)
}

fn share(thirty_seconds: usize) -> usize {
    (limit() * thirty_seconds / 32).max(8)
}

/// Refuses an outbound socket that has one of the last descriptors, which are kept for the listeners and the store.
/// The kernel gives out the lowest free number, so a high one means that all below it are taken.
pub(crate) fn check_outside_reserve(socket: &impl AsRawFd) -> io::Result<()> {
    let limit = limit();
    if socket.as_raw_fd() as usize >= limit - limit / 16 {
        return Err(Errno::MFILE.into());
    }
    Ok(())
}

pub(crate) fn is_exhausted(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}
