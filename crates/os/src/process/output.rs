//! A pipe that a child prints to, and that can be emptied without waiting.

use std::{io, process::Stdio};

#[cfg(unix)]
pub(super) struct OutputPipe(tokio::net::unix::pipe::Receiver);

#[cfg(unix)]
impl OutputPipe {
    /// Returns our end and the child's.
    pub(super) fn open() -> io::Result<(Self, Stdio)> {
        let (sender, receiver) = tokio::net::unix::pipe::pipe()?;
        let childs_end = sender.into_blocking_fd()?;
        // A program of another user opens the pipe again when it writes to /dev/stdout.
        #[cfg(target_os = "linux")]
        rustix::fs::fchmod(&childs_end, rustix::fs::Mode::from_raw_mode(0o622))?;
        Ok((Self(receiver), childs_end.into()))
    }

    /// Waits for some bytes, and returns how many there are. None means that every writer has closed the pipe.
    pub(super) async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        tokio::io::AsyncReadExt::read(&mut self.0, buffer).await
    }

    /// Fails if the pipe is empty.
    pub(super) fn read_now(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }
}

/// A read that is under way could hold bytes that [`Self::read_now`] must give, so the pipe is polled instead.
#[cfg(windows)]
pub(super) struct OutputPipe(io::PipeReader);

#[cfg(windows)]
impl OutputPipe {
    const BUFFER_BYTES: u32 = 1 << 20;
    const POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(10);

    /// Returns our end and the child's.
    pub(super) fn open() -> io::Result<(Self, Stdio)> {
        let (reader, writer) = crate::win32::pipes::create_unnamed(Self::BUFFER_BYTES)?;
        Ok((Self(reader), writer.into()))
    }

    /// Waits for some bytes, and returns how many there are. It fails once every writer has closed the pipe.
    pub(super) async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A child that never stops printing must not keep this task from its other work.
        tokio::task::yield_now().await;
        loop {
            match self.read_now(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    tokio::time::sleep(Self::POLL_INTERVAL).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Fails if the pipe is empty.
    pub(super) fn read_now(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if crate::win32::pipes::available_bytes(&self.0)? == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        io::Read::read(&mut self.0, buffer)
    }
}
