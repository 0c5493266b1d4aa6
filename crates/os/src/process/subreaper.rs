//! Starts a program so that it ends with Guichet, and so that no process can leave its tree. That must be arranged
//! between the fork and the program's start, so this binary is started again to do it.

use std::{io, os::unix::process::CommandExt, path::Path, process::Command};

use rustix::process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

use super::this_program;

/// The argument that makes the binary call [`run`].
pub(super) const ARGUMENT: &str = "__subreaper";

pub(super) fn command(program: &Path) -> Command {
    let mut command = this_program::command(ARGUMENT);
    command.arg(program);
    command
}

/// Becomes the program, and returns only if that could not be started.
pub(super) fn run() -> io::Error {
    let mut arguments = std::env::args_os().skip(2);
    let program = arguments.next().unwrap_or_default();
    match become_subreaper() {
        Ok(()) => Command::new(program).args(arguments).exec(),
        Err(error) => error,
    }
}

fn become_subreaper() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(set_child_subreaper(Some(getpid()))?)
}
