//! A process confines itself with a job and a low integrity level. Its parent decides whether it has a console.

use std::{io, process::Command, sync::LazyLock};

use tokio::process::{Child, Command as AsyncCommand};
use windows_sys::Win32::System::Threading::CREATE_BREAKAWAY_FROM_JOB;

use crate::{
    process::{
        group::{OWN_HIDDEN_CONSOLE, exit_code, spawn_in},
        inherited::keep_parents_handles_from_children,
    },
    win32::{job::Job, security::lower_own_integrity},
};

/// Every process of this binary calls this first.
pub fn prepare() {
    keep_parents_handles_from_children();
}

pub(super) fn bare_command() -> Command {
    // Without a path, the start fails and says so.
    Command::new(std::env::current_exe().unwrap_or_default())
}

/// The child is in a job that ends with Guichet.
pub(super) fn spawn_dependent(command: Command) -> io::Result<Child> {
    static JOB: LazyLock<io::Result<Job>> = LazyLock::new(Job::new);
    spawn_in(JOB.as_ref().map_err(|error| io::Error::other(error.to_string()))?, command)
}

/// A confined process calls this first. It then starts no program, and changes none of the user's files.
pub fn confine(max_memory_bytes: u64) -> io::Result<()> {
    Job::limit_this_process(max_memory_bytes)?;
    lower_own_integrity()
}

/// Runs `command` in the place of this process, and returns only if that fails. Windows cannot replace a process.
pub fn replace_with(mut command: Command) -> io::Error {
    match command.status() {
        Ok(status) => std::process::exit(exit_code(Ok(status))),
        Err(error) => error,
    }
}

/// Starts a server that is to outlive this process, with a console of its own that has no window.
pub fn spawn_detached(command: &mut AsyncCommand) -> io::Result<Child> {
    // A client may keep its children in a job that none may leave. The server then ends with that client.
    let outside_job = command.creation_flags(OWN_HIDDEN_CONSOLE | CREATE_BREAKAWAY_FROM_JOB).spawn();
    outside_job.or_else(|_| command.creation_flags(OWN_HIDDEN_CONSOLE).spawn())
}

/// Does nothing, since [`spawn_detached`] has done it.
pub fn detach() {}
