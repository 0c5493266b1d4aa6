//! Starts this binary again, to run a script or to parse a stranger's file where a fault can do little harm.

use std::{io, process::Stdio};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};
use tokio::process::Command;

/// Unlike the program's path, this still names it after an upgrade.
const THIS_PROGRAM: &str = "/proc/self/exe";

/// The process has no environment, answers on a pipe, and is killed when it is dropped.
pub fn command(argument: &str) -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.arg0("guichet").arg(argument).env_clear().current_dir("/").process_group(0).kill_on_drop(true);
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

/// The child calls this first. It then opens no file or socket, writes to no file, and ends with its parent.
pub fn restrict_this_process(max_memory_bytes: u64) -> io::Result<()> {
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
