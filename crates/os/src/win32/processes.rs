//! Other processes, and the handles that a child inherits.

use std::{
    io,
    os::windows::io::{AsHandle, AsRawHandle, OwnedHandle, RawHandle},
};

use windows_sys::Win32::{
    Foundation::{FILETIME, HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::Threading::{
        GetCurrentProcess, GetProcessHandleCount, GetProcessTimes, INFINITE, OpenProcess,
        PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, TerminateProcess,
        WaitForSingleObject,
    },
};

use super::{KILLED_EXIT_CODE, check, own, security::Sid};

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The documented way needs the first thread's handle, which the standard library closes.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

pub(crate) struct Process(OwnedHandle);

impl Process {
    pub(crate) fn open(id: u32) -> io::Result<Self> {
        // SAFETY: The call takes no pointer, and the handle that it opens is ours alone.
        unsafe { own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, 0, id)).map(Self) }
    }

    pub(crate) fn is_of_our_user(&self) -> io::Result<bool> {
        Ok(Sid::of_user_of(self.0.as_handle())? == Sid::of_our_user()?)
    }

    /// Gives the time of its start, in the system's ticks since 1601.
    pub(crate) fn started_at(&self) -> io::Result<u64> {
        let [mut started, mut ended, mut in_kernel, mut in_user] = [FILETIME::default(); 4];
        // SAFETY: The handle is open, and each pointer has room for a time.
        check(unsafe {
            GetProcessTimes(self.0.as_raw_handle(), &mut started, &mut ended, &mut in_kernel, &mut in_user)
        })?;
        Ok(u64::from(started.dwHighDateTime) << 32 | u64::from(started.dwLowDateTime))
    }

    /// Blocks until the process has ended.
    pub(crate) fn wait(&self) {
        // SAFETY: The handle is open.
        unsafe { WaitForSingleObject(self.0.as_raw_handle(), INFINITE) };
    }
}

pub(crate) fn kill(id: u32) -> io::Result<()> {
    // SAFETY: Neither call takes a pointer, and the handle that the first opens is ours alone.
    unsafe {
        let process = own(OpenProcess(PROCESS_TERMINATE, 0, id))?;
        check(TerminateProcess(process.as_raw_handle(), KILLED_EXIT_CODE))
    }
}

/// Lets a process run that was started suspended.
pub(crate) fn resume(process: RawHandle) -> io::Result<()> {
    // SAFETY: The call checks the handle, and takes no pointer.
    let status = unsafe { NtResumeProcess(process) };
    if status < 0 { Err(io::Error::other(format!("the process could not be resumed ({status:#x})"))) } else { Ok(()) }
}

pub(crate) fn set_inherited(handle: &impl AsRawHandle, is_inherited: bool) -> io::Result<()> {
    let flags = if is_inherited { HANDLE_FLAG_INHERIT } else { 0 };
    // SAFETY: The call checks the handle, and takes no pointer.
    check(unsafe { SetHandleInformation(handle.as_raw_handle(), HANDLE_FLAG_INHERIT, flags) })
}

pub(crate) fn own_handle_count() -> io::Result<u32> {
    let mut count = 0;
    // SAFETY: The pointer has room for the count.
    check(unsafe { GetProcessHandleCount(GetCurrentProcess(), &mut count) })?;
    Ok(count)
}
