//! Guichet's own process, and starting its binary again for work that needs a process to itself.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::{
    io,
    process::{Command, Stdio},
};

use tokio::process::Child;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;
use super::{clear_variables, shield_from_terminal, tree::ProcessId};

/// Makes a command that starts this binary with `argument`. Ctrl-C in the terminal does not reach it.
pub fn command(argument: &str) -> Command {
    let mut command = bare_command();
    command.arg(argument);
    shield_from_terminal(&mut command);
    command
}

/// Starts this binary to run a script or parse a stranger's file, where a fault must do little harm. The process has no
/// environment, answers on a pipe, and is killed when its handle is dropped.
pub fn spawn_confined(argument: &str, request: Option<&str>, input: Stdio) -> io::Result<Child> {
    let mut command = command(argument);
    clear_variables(&mut command);
    command.args(request).current_dir("/");
    command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::null());
    spawn_dependent(command)
}

pub fn resident_bytes() -> u64 {
    ProcessId::current().resident_bytes()
}
