//! Hands a link to the desktop, with no command line that could read a part of it as a command.

use std::{
    io,
    ptr::{null, null_mut},
};

use windows_sys::Win32::UI::{Shell::ShellExecuteW, WindowsAndMessaging::SW_SHOWNORMAL};

use super::wide;

/// The call returns a number up to this for an error.
const LAST_ERROR_CODE: usize = 32;

pub(crate) fn open(url: &str) -> io::Result<()> {
    let verb = wide("open");
    let url = wide(url);
    // SAFETY: Both texts end in a zero, and the other pointers may be null.
    let result = unsafe { ShellExecuteW(null_mut(), verb.as_ptr(), url.as_ptr(), null(), null(), SW_SHOWNORMAL) };
    if result.addr() > LAST_ERROR_CODE { Ok(()) } else { Err(io::Error::last_os_error()) }
}
