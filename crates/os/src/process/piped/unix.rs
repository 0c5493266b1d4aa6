//! The program has the pipes as descriptors 3 and 4, and runs under a shell that clears up after it.

use std::{
    fs::File,
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use tokio::process::{Child, ChildStderr};

use super::EXIT_TIMEOUT;
use crate::process::{
    inherited::{InheritedHandles, PipeReader, PipeWriter},
    remove_private_variables,
    tree::ProcessId,
};

/// The wrapper holds its lock until the program has ended, so whoever gets the lock need not wait.
pub const DELAY_AFTER_LOCK: Duration = Duration::ZERO;

pub struct PipedChild {
    /// This is the wrapper, which is the program's parent and leads their process group.
    pub id: ProcessId,
    child: Child,
}

pub struct Pipes {
    pub input: PipeWriter,
    pub output: PipeReader,
    pub errors: ChildStderr,
}

impl PipedChild {
    /// Makes a command that runs `program` in a wrapper, which removes `scratch` afterwards even if Guichet is killed.
    pub fn command(program: &Path, scratch: &Path) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", include_str!("remove_after.sh"), "guichet-chromium"]).arg(scratch).arg(program);
        remove_private_variables(&mut command);
        command
    }

    /// Starts a command that [`Self::command`] has made. The wrapper holds `lock` for as long as the program runs.
    pub fn spawn(mut command: Command, lock: Option<&File>) -> io::Result<(Self, Pipes)> {
        let (childs_input, input) = io::pipe()?;
        let (output, childs_output) = io::pipe()?;
        let mut handles = InheritedHandles::default();
        handles.add(childs_input);
        handles.add(childs_output);
        if let Some(lock) = lock {
            handles.add(lock.try_clone()?);
        }
        handles.pass_to(&mut command)?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        // Ctrl-C in the terminal is for Guichet, which then closes the program in good order.
        command.process_group(0);
        let mut child = tokio::process::Command::from(command).spawn()?;
        let pipes = Pipes {
            input: PipeWriter::from_owned_fd(input.into())?,
            output: PipeReader::from_owned_fd(output.into())?,
            errors: child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?,
        };
        Ok((Self { id: ProcessId::of(&child)?, child }, pipes))
    }

    /// Waits for the exit that follows the closing of the pipes, and forces it if it does not come.
    pub async fn wait_or_kill(mut self) {
        if tokio::time::timeout(EXIT_TIMEOUT, self.child.wait()).await.is_ok() {
            return;
        }
        self.id.kill_group();
        if let Err(error) = self.child.wait().await {
            tracing::warn!(%error, "A killed process could not be waited for.");
        }
    }
}
