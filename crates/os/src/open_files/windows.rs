//! A process can have millions of handles, so there is no limit to raise or to stay under.

use std::{fs::File, io};

use tokio::net::TcpSocket;
use windows_sys::Win32::Networking::WinSock::{WSAEMFILE, WSAENOBUFS};

use super::MAX_OPEN_FILES;
use crate::win32::processes::own_handle_count;

pub fn raise_limit() {}

/// Gives the number that Guichet asks for on the other systems.
pub fn limit() -> usize {
    MAX_OPEN_FILES as usize
}

/// Counts the handles that this process has open.
pub fn count() -> usize {
    own_handle_count().unwrap_or(0) as usize
}

pub fn check_outside_reserve(_: &TcpSocket) -> io::Result<()> {
    Ok(())
}

/// Whether `error` means that no more sockets can be opened.
pub fn is_exhausted(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(WSAEMFILE | WSAENOBUFS))
}

pub fn open_placeholder() -> io::Result<File> {
    File::open("NUL")
}
