//! Lets one process answer the system calls of others, through the notifications of seccomp. Only Linux has this.
#![expect(unsafe_code, reason = "no library wraps these calls without the C library libseccomp")]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
};

/// Receives the system calls that a filter has held back.
pub struct Listener(OwnedFd);

/// A system call whose thread waits for an answer.
pub struct Notification {
    id: u64,
    pub thread_id: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

pub enum Answer {
    /// The kernel runs the call. It reads the call's memory anew, so no check of that memory counts.
    Continue,
    Success,
    /// The call returns a handle of this file.
    File {
        file: OwnedFd,
        closes_on_exec: bool,
    },
    Failure(io::Error),
}

impl Listener {
    /// Puts this thread, and all that it starts, under `filter`. It fails before Linux 5.19, and under another listener.
    pub fn install(filter: &mut [libc::sock_filter]) -> io::Result<Self> {
        let program =
            libc::sock_fprog { len: filter.len().try_into().map_err(io::Error::other)?, filter: filter.as_mut_ptr() };
        // Without the second flag, a signal would restart a call that has been carried out.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: `program` points to `len` instructions, which the kernel copies.
        let handle =
            unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
        if handle < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: The kernel has just made this handle, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(handle as RawFd) }))
    }

    /// Waits for the next call. Returns `None` once no process is left under the filter.
    pub fn receive(&self) -> io::Result<Option<Notification>> {
        loop {
            let mut handles = [PollFd::new(&self.0, PollFlags::IN)];
            retry_on_intr(|| poll(&mut handles, None))?;
            if handles[0].revents().contains(PollFlags::HUP) {
                return Ok(None);
            }
            // The kernel reports an error if a signal interrupts it.
            if !handles[0].revents().contains(PollFlags::IN) {
                continue;
            }
            let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
            let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
            // SAFETY: This request writes one `seccomp_notif`.
            let result = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) };
            match check(result) {
                Ok(_) => {
                    let libc::seccomp_notif { id, pid, data, .. } = call;
                    return Ok(Some(Notification { id, thread_id: pid, number: data.nr.into(), arguments: data.args }));
                }
                // A signal has come meanwhile, to the caller or to this thread.
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::Interrupted) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Whether the caller still waits. If it does, its id has not passed to another thread.
    pub fn is_waiting(&self, call: &Notification) -> bool {
        // SAFETY: This request reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const call.id) == 0 }
    }

    /// Lets the caller go on. This fails if it has been killed.
    pub fn answer(&self, call: &Notification, answer: Answer) -> io::Result<()> {
        let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
        let outcome = match answer {
            Answer::Continue => {
                response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                Ok(0)
            }
            Answer::Success => Ok(0),
            Answer::File { file, closes_on_exec } => self.hand_over(call, file, closes_on_exec),
            Answer::Failure(error) => Err(error),
        };
        match outcome {
            Ok(value) => response.val = value.into(),
            Err(error) => response.error = -error.raw_os_error().unwrap_or(libc::EIO),
        }
        // SAFETY: This request reads one `seccomp_notif_resp`.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) })?;
        Ok(())
    }

    /// Returns the file's number in the caller. Our handle is closed before the caller goes on, since a program cannot be
    /// run while anybody has it open for writing.
    fn hand_over(&self, call: &Notification, file: OwnedFd, closes_on_exec: bool) -> io::Result<i32> {
        let request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: 0,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        };
        loop {
            // SAFETY: This request reads one `seccomp_notif_addfd`.
            match check(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) })
            {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                number => return number,
            }
        }
    }
}

impl From<OwnedFd> for Listener {
    fn from(handle: OwnedFd) -> Self {
        Self(handle)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
