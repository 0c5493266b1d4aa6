//! Runs a program under a parent of our own, which kills all that the program has started once the program or Guichet
//! has ended. That parent is this binary, started again.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, ExitStatus},
};

use rustix::process::{Pid, WaitOptions, wait};
use tokio::{runtime::Builder, task::spawn_blocking};

use super::{group::exit_code, this_program, tree::ProcessId};

/// The argument that makes the binary call [`run`].
pub(super) const ARGUMENT: &str = "__keeper";

pub(super) fn command(program: &Path) -> Command {
    let mut command = this_program::command(ARGUMENT);
    command.arg(program);
    command
}

/// Exits with the program's code, and returns only if that could not be started.
pub(super) fn run() -> io::Error {
    let runtime = match Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return error,
    };
    match runtime.block_on(keep_program()) {
        Ok(code) => std::process::exit(code),
        Err(error) => error,
    }
}

async fn keep_program() -> io::Result<i32> {
    let parents_death = adopt_orphans_and_watch_parent()?;
    let mut arguments = std::env::args_os().skip(2);
    let program = Command::new(arguments.next().unwrap_or_default()).args(arguments).spawn()?;
    let program = Pid::from_child(&program);
    let status = tokio::select! {
        status = spawn_blocking(move || reap_until(program)) => status?,
        () = parents_death => Err(io::ErrorKind::Interrupted.into()),
    };
    ProcessId::current().kill_descendants_in_turn().await;
    Ok(exit_code(status))
}

/// The future ends when Guichet has.
#[cfg(target_os = "linux")]
fn adopt_orphans_and_watch_parent() -> io::Result<impl Future<Output = ()>> {
    use rustix::process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal};
    use tokio::signal::unix::{SignalKind, signal};

    let mut parents_death = signal(SignalKind::terminate())?;
    set_parent_process_death_signal(Some(Signal::TERM))?;
    set_child_subreaper(Some(getpid()))?;
    Ok(async move {
        parents_death.recv().await;
    })
}

/// macOS lets no process adopt orphans, so one whose parent has ended is lost, unless it is still in our process group.
#[cfg(target_os = "macos")]
fn adopt_orphans_and_watch_parent() -> io::Result<impl Future<Output = ()>> {
    Ok(async {
        while !this_program::is_orphan() {
            tokio::time::sleep(this_program::PARENT_POLL_INTERVAL).await;
        }
    })
}

/// Orphans become this process's children, so it waits for any child.
fn reap_until(program: Pid) -> io::Result<ExitStatus> {
    loop {
        if let Some((id, status)) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty()))?
            && id == program
        {
            return Ok(ExitStatus::from_raw(status.as_raw()));
        }
    }
}
