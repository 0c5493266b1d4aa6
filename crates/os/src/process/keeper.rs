//! Runs a program under a parent of our own, which kills all that the program has started once the program or Guichet
//! has ended. That parent is this binary, started again.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, ExitStatus},
};

use rustix::process::{Pid, Signal, WaitOptions, getpid, set_child_subreaper, set_parent_process_death_signal, wait};
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
    task::spawn_blocking,
};

use super::{supervised::exit_code, this_program, tree::ProcessId};

/// The argument that makes the binary call [`run`].
pub const ARGUMENT: &str = "__keeper";

pub fn command(program: &Path) -> Command {
    let mut command = this_program::command(ARGUMENT);
    command.arg(program);
    command
}

/// Exits with the program's code, and returns only if that could not be started.
pub fn run() -> io::Error {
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
    let mut parents_death = signal(SignalKind::terminate())?;
    set_parent_process_death_signal(Some(Signal::TERM))?;
    set_child_subreaper(Some(getpid()))?;
    let mut arguments = std::env::args_os().skip(2);
    let program = Command::new(arguments.next().unwrap_or_default()).args(arguments).spawn()?;
    let program = Pid::from_child(&program);
    let status = tokio::select! {
        status = spawn_blocking(move || reap_until(program)) => status?,
        _ = parents_death.recv() => Err(io::ErrorKind::Interrupted.into()),
    };
    ProcessId::current().kill_descendants_in_turn().await;
    Ok(exit_code(status))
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
