//! A child that is spoken to on its standard streams, and whose descendants end with it.

use std::{
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Command, Stdio},
};

use tokio::{
    process::{Child, ChildStderr, ChildStdout},
    time::timeout,
};

use super::{
    inherited::InheritedHandles,
    supervised::{EXIT_TIMEOUT, GroupGuard, exit_code},
    tree::ProcessId,
};
use crate::ipc;

pub struct StdioChild {
    /// This is dropped first, while the id is still the child's.
    group: GroupGuard,
    child: Child,
    pub id: ProcessId,
}

pub struct StdioStreams {
    /// This is a connection and not a pipe, as it is under Node.js, so the child can hand a socket back on it.
    pub input: ipc::Stream,
    pub output: ChildStdout,
    pub errors: ChildStderr,
}

impl StdioChild {
    /// This must not be called on a thread that ends, since the program would end with it.
    pub fn spawn(mut command: Command, handles: InheritedHandles) -> io::Result<(Self, StdioStreams)> {
        let (input, childs_input) = ipc::BlockingStream::pair()?;
        input.set_nonblocking(true)?;
        handles.pass_to(&mut command)?;
        command.stdin(OwnedFd::from(childs_input)).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let id = ProcessId::of(&child)?;
        let streams = StdioStreams {
            input: ipc::Stream::from_std(input)?,
            output: child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?,
            errors: child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?,
        };
        Ok((Self { group: GroupGuard(Some(id)), child, id }, streams))
    }

    /// Waits for the child to end, and returns its exit code as a shell would give it.
    pub async fn wait(&mut self) -> i32 {
        exit_code(self.child.wait().await)
    }

    /// Kills the child and all that it has started, and returns once they are gone.
    pub async fn kill(mut self) {
        let id = self.id;
        let killing = async {
            if self.child.id().is_some() {
                id.kill_descendants().await;
            }
            self.group = GroupGuard(None);
            self.child.wait().await
        };
        if !matches!(timeout(EXIT_TIMEOUT, killing).await, Ok(Ok(_))) {
            tracing::warn!(process = %id, "A killed process has not ended.");
        }
    }
}
