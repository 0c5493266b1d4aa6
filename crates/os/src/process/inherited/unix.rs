//! The child inherits them as descriptors from 3 on.

use std::{io, os::fd::OwnedFd, process::Command};

use command_fds::{CommandFdExt, FdMapping};
use tokio::net::unix::pipe;
pub use tokio::net::unix::pipe::{Receiver as PipeReader, Sender as PipeWriter};

/// The three standard streams come before it.
const FIRST_DESCRIPTOR: i32 = 3;

/// The handles that a child is to inherit, in order.
#[derive(Default)]
pub struct InheritedHandles(Vec<FdMapping>);

impl InheritedHandles {
    /// Adds a handle, and returns the number by which the child knows it.
    pub fn add(&mut self, handle: impl Into<OwnedFd>) -> i32 {
        let child_fd = FIRST_DESCRIPTOR + self.0.len() as i32;
        self.0.push(FdMapping { parent_fd: handle.into(), child_fd });
        child_fd
    }

    /// Adds a pipe that the child reads. It returns our end, and the path by which the child opens its own.
    pub fn add_pipe_to_child(&mut self) -> io::Result<(PipeWriter, String)> {
        let (ours, theirs) = pipe::pipe()?;
        Ok((ours, self.add_with_path(theirs.into_blocking_fd()?)?))
    }

    /// Adds a pipe that the child writes to. It returns our end, and the path by which the child opens its own.
    pub fn add_pipe_from_child(&mut self) -> io::Result<(PipeReader, String)> {
        let (theirs, ours) = pipe::pipe()?;
        Ok((ours, self.add_with_path(theirs.into_blocking_fd()?)?))
    }

    fn add_with_path(&mut self, end: OwnedFd) -> io::Result<String> {
        // The child may run as another user.
        #[cfg(target_os = "linux")]
        rustix::fs::fchmod(&end, rustix::fs::Mode::from_raw_mode(0o666))?;
        Ok(format!("/dev/fd/{}", self.add(end)))
    }

    pub(in crate::process) fn pass_to(self, command: &mut Command) -> io::Result<()> {
        command.fd_mappings(self.0).map(drop).map_err(io::Error::other)
    }
}

/// Keeps from every child what Guichet's own parent left open, such as a lock or a socket.
pub fn keep_parents_handles_from_children() {
    close_fds::set_fds_cloexec_threadsafe(FIRST_DESCRIPTOR, &[]);
}
