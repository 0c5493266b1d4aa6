//! The pipes are the standard streams of a wrapper, which is this binary. That starts nothing else, so it can let the
//! program inherit them. It keeps the program in a job, and clears up after it.

use std::{
    env,
    fs::{self, File},
    io,
    os::windows::io::AsRawHandle,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use tokio::{
    process::{Child, ChildStderr, ChildStdin, ChildStdout},
    runtime::Builder,
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::EXIT_TIMEOUT;
use crate::{
    process::{
        group::{ProcessGroup, exit_code},
        remove_private_variables, this_program,
        tree::ProcessId,
    },
    win32::processes::{Process, set_inherited},
};

/// The argument that makes the binary call [`run_wrapper`].
pub(in crate::process) const WRAPPER_ARGUMENT: &str = "__piped";
/// A lock ends with Guichet's own process. The wrapper has killed the program within this time after that.
pub const DELAY_AFTER_LOCK: Duration = Duration::from_secs(1);
const REMOVE_RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct PipedChild {
    /// This is the wrapper, which is the program's parent.
    pub id: ProcessId,
    child: Child,
}

pub struct Pipes {
    pub input: ChildStdin,
    pub output: ChildStdout,
    pub errors: ChildStderr,
}

impl PipedChild {
    /// Makes a command that runs `program` in a wrapper, which removes `scratch` afterwards even if Guichet is killed.
    pub fn command(program: &Path, scratch: &Path) -> Command {
        let mut command = this_program::command(WRAPPER_ARGUMENT);
        command.arg(std::process::id().to_string()).arg(scratch).arg(program);
        remove_private_variables(&mut command);
        command
    }

    /// Starts a command that [`Self::command`] has made. No other process can hold a lock of ours.
    pub fn spawn(mut command: Command, _lock: Option<&File>) -> io::Result<(Self, Pipes)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = tokio::process::Command::from(command).spawn()?;
        let pipes = Pipes {
            input: child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?,
            output: child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?,
            errors: child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?,
        };
        Ok((Self { id: ProcessId::of(&child)?, child }, pipes))
    }

    /// Waits for the exit that follows the closing of the pipes, and forces it if it does not come.
    pub async fn wait_or_kill(mut self) {
        if timeout(EXIT_TIMEOUT, self.child.wait()).await.is_err()
            && let Err(error) = self.child.kill().await
        {
            tracing::warn!(%error, "A process could not be killed.");
        }
    }
}

/// Exits with the program's code, and returns only if that could not be started.
pub(in crate::process) fn run_wrapper() -> io::Error {
    match Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(wrap_program());
            // A thread is still waiting for Guichet to end.
            runtime.shutdown_background();
            outcome.map_or_else(|error| error, |code| std::process::exit(code))
        }
        Err(error) => error,
    }
}

async fn wrap_program() -> io::Result<i32> {
    let mut arguments = env::args_os().skip(2);
    let parent = arguments.next().and_then(|id| id.to_str()?.parse().ok()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = Process::open(parent)?;
    let scratch = PathBuf::from(arguments.next().unwrap_or_default());
    let mut command = Command::new(arguments.next().unwrap_or_default());
    set_inherited(&io::stdin(), true)?;
    set_inherited(&io::stdout(), true)?;
    // An inherited handle has the same number in the child.
    let [input, output] = [io::stdin().as_raw_handle().addr(), io::stdout().as_raw_handle().addr()];
    command.args(arguments).arg(format!("--remote-debugging-io-pipes={input},{output}"));
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let mut group = ProcessGroup::spawn(command)?;
    let status = tokio::select! {
        status = group.leader.wait() => status,
        _ = spawn_blocking(move || parent.wait()) => Err(io::ErrorKind::Interrupted.into()),
    };
    // What has not ended by then is killed as this process ends.
    let _ = timeout(EXIT_TIMEOUT, group.kill()).await;
    // A scanner for viruses may still have a file open for a moment.
    if fs::remove_dir_all(&scratch).is_err() {
        sleep(REMOVE_RETRY_DELAY).await;
        // Nobody is left to tell, and Guichet clears that folder's parent at its next start.
        let _ = fs::remove_dir_all(&scratch);
    }
    Ok(exit_code(status))
}
