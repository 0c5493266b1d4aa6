//! A child that is spoken to on its standard streams, and whose descendants end with it.

use std::{
    io,
    process::{Command, Stdio},
};

use tokio::{
    process::{ChildStderr, ChildStdout},
    time::timeout,
};

use super::{
    group::{EXIT_TIMEOUT, ProcessGroup, exit_code},
    inherited::InheritedHandles,
    tree::ProcessId,
};

/// This is a connection and not a pipe, as it is under Node.js, so the child can hand a socket back on it.
#[cfg(unix)]
pub type ChildInput = tokio::net::UnixStream;
#[cfg(windows)]
pub type ChildInput = tokio::process::ChildStdin;

pub struct StdioChild {
    group: ProcessGroup,
    pub id: ProcessId,
}

pub struct StdioStreams {
    pub input: ChildInput,
    pub output: ChildStdout,
    pub errors: ChildStderr,
}

impl StdioChild {
    /// This must not be called on a thread that ends, since the program would end with it.
    pub fn spawn(mut command: Command, handles: InheritedHandles) -> io::Result<(Self, StdioStreams)> {
        handles.pass_to(&mut command)?;
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut group, input) = spawn_with_input(command)?;
        let streams = StdioStreams {
            input,
            output: group.leader.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?,
            errors: group.leader.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?,
        };
        Ok((Self { id: group.id, group }, streams))
    }

    /// Waits for the child to end, and returns its exit code as a shell would give it.
    pub async fn wait(&mut self) -> i32 {
        exit_code(self.group.leader.wait().await)
    }

    /// Kills the child and all that it has started, and returns once they are gone.
    pub async fn kill(mut self) {
        if !matches!(timeout(EXIT_TIMEOUT, self.group.kill()).await, Ok(Ok(()))) {
            tracing::warn!(process = %self.id, "A killed process has not ended.");
        }
    }
}

#[cfg(unix)]
fn spawn_with_input(mut command: Command) -> io::Result<(ProcessGroup, ChildInput)> {
    let (input, childs_input) = std::os::unix::net::UnixStream::pair()?;
    input.set_nonblocking(true)?;
    command.stdin(std::os::fd::OwnedFd::from(childs_input));
    Ok((ProcessGroup::spawn(command)?, ChildInput::from_std(input)?))
}

#[cfg(windows)]
fn spawn_with_input(mut command: Command) -> io::Result<(ProcessGroup, ChildInput)> {
    command.stdin(Stdio::piped());
    let mut group = ProcessGroup::spawn(command)?;
    let input = group.leader.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((group, input))
}
