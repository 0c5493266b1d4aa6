//! Where Guichet is root, so is a local server to the file system, or it could not use root's folders. It has none of
//! root's powers, but it would own the devices that every sandbox has. So this binary is started again to guard those.

use std::{io, os::unix::process::CommandExt, path::Path, process::Command};

use guichet_os::process::this_program;
use rustix::mount::{MountFlags, mount_bind, mount_remount};

use super::switch_user::{ERROR_PREFIX, make_mounts_private};

/// The argument that makes the binary call [`run`].
pub(super) const ARGUMENT: &str = "__guard-devices";
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub(super) fn command(program: &Path) -> Command {
    let mut command = this_program::command(ARGUMENT);
    command.arg(program);
    command
}

/// Becomes the program, and returns only if that could not be started.
pub(super) fn run() -> io::Error {
    let mut arguments = std::env::args_os().skip(2);
    let error = match mount_read_only() {
        Ok(()) => Command::new(arguments.next().unwrap_or_default()).args(arguments).exec(),
        Err(error) => error,
    };
    io::Error::other(format!("{ERROR_PREFIX}{error}"))
}

/// A device can still be written to then, but its permissions cannot be changed.
fn mount_read_only() -> io::Result<()> {
    make_mounts_private()?;
    for device in DEVICES {
        mount_bind(device, device)?;
        mount_remount(device, MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID, "")?;
    }
    Ok(())
}
