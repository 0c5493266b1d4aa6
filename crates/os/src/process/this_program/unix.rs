//! A process confines itself with resource limits, and leaves its terminal with a session of its own.

use std::{io, os::unix::process::CommandExt, process::Command};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, setsid};
use tokio::process::{Child, Command as AsyncCommand};

#[cfg(target_os = "macos")]
pub(in crate::process) const PARENT_POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(50);

/// Every process of this binary calls this first.
pub fn prepare() {}

pub(super) fn bare_command() -> Command {
    // Unlike the binary's path, the one in /proc still names it after an upgrade.
    let path = if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() };
    // Without a path, the start fails and says so.
    let mut command = Command::new(path.unwrap_or_default());
    command.arg0("guichet");
    command
}

/// The child sees to it that it ends with Guichet, in [`confine`].
pub(super) fn spawn_dependent(command: Command) -> io::Result<Child> {
    AsyncCommand::from(command).kill_on_drop(true).spawn()
}

/// A confined process calls this first. It then opens no file or socket, writes to no file, and ends with its parent.
pub fn confine(max_memory_bytes: u64) -> io::Result<()> {
    limit_lifetime_and_memory(max_memory_bytes)?;
    // `poll` takes no more descriptors than the limit, and the first is in use, so a limit of one opens none.
    lower_limit(Resource::Nofile, 1)?;
    lower_limit(Resource::Fsize, 0)?;
    lower_limit(Resource::Core, 0)
}

#[cfg(target_os = "linux")]
fn limit_lifetime_and_memory(max_memory_bytes: u64) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    lower_limit(Resource::Data, max_memory_bytes)
}

/// The kernel of macOS sees to neither, so a thread does.
#[cfg(target_os = "macos")]
fn limit_lifetime_and_memory(max_memory_bytes: u64) -> io::Result<()> {
    std::thread::Builder::new().spawn(move || {
        while !is_orphan() && super::resident_bytes() <= max_memory_bytes {
            std::thread::sleep(PARENT_POLL_INTERVAL);
        }
        std::process::abort();
    })?;
    Ok(())
}

#[cfg(target_os = "macos")]
pub(in crate::process) fn is_orphan() -> bool {
    rustix::process::getppid().is_none_or(rustix::process::Pid::is_init)
}

/// The server may run under a lower limit, which then stays.
fn lower_limit(resource: Resource, max: u64) -> io::Result<()> {
    let max = Some(getrlimit(resource).current.unwrap_or(max).min(max));
    Ok(setrlimit(resource, Rlimit { current: max, maximum: max })?)
}

/// Replaces this process with `command`, and returns only if that fails.
pub fn replace_with(mut command: Command) -> io::Error {
    command.exec()
}

/// Starts a server that is to outlive this process. That server then calls [`detach`].
pub fn spawn_detached(command: &mut AsyncCommand) -> io::Result<Child> {
    command.spawn()
}

/// Leaves the terminal and the process group of whoever started this process.
pub fn detach() {
    // This fails only for a process that leads a group already.
    let _ = setsid();
}
