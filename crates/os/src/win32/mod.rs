//! Safe wrappers around the calls of the Windows API that the standard library lacks.
#![expect(unsafe_code, reason = "the Windows API is a C interface")]

pub(crate) mod balloon;
pub(crate) mod console;
pub(crate) mod dpapi;
pub(crate) mod files;
pub(crate) mod job;
pub(crate) mod pipes;
pub(crate) mod processes;
pub(crate) mod security;
pub(crate) mod shell;
pub(crate) mod tcp;

use std::{
    ffi::{OsStr, OsString, c_void},
    io,
    os::windows::{
        ffi::OsStrExt,
        io::{FromRawHandle, OwnedHandle},
    },
    path::{Component, Path, Prefix},
};

use windows_sys::Win32::Foundation::{HANDLE, LocalFree};

/// This is what a shell reports for a killed process on the other systems.
const KILLED_EXIT_CODE: u32 = 137;

/// Frees what the system has allocated for us.
struct LocalMemory(*mut c_void);

impl Drop for LocalMemory {
    fn drop(&mut self) {
        // SAFETY: The pointer came from a call that asks for `LocalFree`, and is freed only here.
        unsafe { LocalFree(self.0) };
    }
}

/// Spells a path as UTF-16, in the form that may be longer than 260 characters.
fn wide_path(path: &Path) -> io::Result<Vec<u16>> {
    let absolute = std::path::absolute(path)?;
    let is_on_a_drive = matches!(absolute.components().next(), Some(Component::Prefix(prefix)) if matches!(prefix.kind(), Prefix::Disk(_)));
    let mut spelled = OsString::from(if is_on_a_drive { r"\\?\" } else { "" });
    spelled.push(absolute);
    Ok(wide(spelled))
}

/// Checks the result of a call that returns zero when it fails.
fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Checks the result of a call that returns its error's number.
fn check_status(status: u32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status.cast_signed())) }
}

/// Takes over the result of a call that returns null when it fails.
///
/// # Safety
///
/// A handle that is not null must be open, and have no other owner.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: The caller has promised that.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Spells a text as UTF-16, with a zero at its end.
fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}
