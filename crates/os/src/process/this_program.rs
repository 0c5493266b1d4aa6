//! Guichet's own process, and starting its binary again for work that needs a process to itself.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit, setsid};

use super::tree::{read_lossy, sum_fields};

/// Unlike the binary's path, this still names it after an upgrade.
const THIS_PROGRAM: &str = "/proc/self/exe";

/// Makes a command that starts this binary with `argument`. Ctrl-C in the terminal does not reach it.
pub fn command(argument: &str) -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.arg0("guichet").arg(argument).process_group(0);
    command
}

/// Makes a command for a process that runs a script or parses a stranger's file, where a fault must do little harm.
/// The process has no environment, answers on a pipe, and is killed when its handle is dropped.
pub fn confined_command(argument: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::from(command(argument));
    command.env_clear().current_dir("/").kill_on_drop(true);
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

/// A confined process calls this first. It then opens no file or socket, writes to no file, and ends with its parent.
pub fn confine(max_memory_bytes: u64) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // `poll` takes no more descriptors than the limit, and the first is in use, so a limit of one opens none.
    let limits = [(Resource::Nofile, 1), (Resource::Fsize, 0), (Resource::Core, 0), (Resource::Data, max_memory_bytes)];
    for (resource, max) in limits {
        // The server may run under a lower one.
        let max = Some(getrlimit(resource).current.unwrap_or(max).min(max));
        setrlimit(resource, Rlimit { current: max, maximum: max })?;
    }
    Ok(())
}

/// Replaces this process with `command`, and returns only if that fails.
pub fn replace_with(mut command: Command) -> io::Error {
    command.exec()
}

/// Leaves the terminal and the process group of whoever started this process.
pub fn detach() {
    // This fails only for a process that leads a group already.
    let _ = setsid();
}

pub fn resident_bytes() -> u64 {
    sum_fields(&read_lossy("/proc/self/status"), &["VmRSS"]) << 10
}
