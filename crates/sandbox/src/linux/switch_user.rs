//! Where Guichet is root, each workspace's programs run as a user of their own. That user cannot reach the workspace by
//! its path, so this binary is started again to mount it elsewhere, and only then becomes the user.

use std::{
    ffi::OsString,
    io,
    os::{fd::AsRawFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use guichet_os::{
    fs::{access::UserId, stamp::FileId},
    process::this_program,
    system::is_root,
};
use rustix::{
    fs::{Mode, OFlags, open},
    mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change},
    thread::UnshareFlags,
};

/// The argument that makes the binary call [`run`].
pub(super) const ARGUMENT: &str = "__enter";
pub(crate) const ERROR_PREFIX: &str = "sandbox: ";
/// The users come from a range that systemd gives to nothing else.
const FIRST_USER: u32 = 0x7000_0000;
const USER_COUNT: u64 = 1 << 27;

/// Gives the user who owns the workspace in `folder`, unless that is Guichet's own.
pub fn user_for(folder: FileId) -> Option<UserId> {
    // No two folders have one number, so this needs no register.
    let user = UserId(FIRST_USER + (folder.number % USER_COUNT) as u32);
    if is_root() { Some(user) } else { None }
}

/// Makes a command that starts `program` as `user`, who finds each of `folders` at its [`mount_point`].
pub(crate) fn command(user: UserId, folders: &[&Path], program: &Path) -> Command {
    let mut command = this_program::command(ARGUMENT);
    command.arg(user.0.to_string()).args(folders).arg("--").arg(program);
    command
}

pub(crate) fn mount_point(index: usize) -> PathBuf {
    format!("/run/{index}").into()
}

/// Becomes the program, and returns only if that could not be started.
pub(super) fn run() -> io::Error {
    let mut arguments = std::env::args_os().skip(2);
    let user = arguments.next().and_then(|user| user.to_str()?.parse().ok());
    let folders = Vec::from_iter(arguments.by_ref().take_while(|argument| argument != "--"));
    let program = arguments.next().unwrap_or_default();
    let error = match user {
        None => io::ErrorKind::InvalidInput.into(),
        Some(user) => match mount_folders(&folders) {
            Ok(()) => Command::new(program).args(arguments).uid(user).gid(user).exec(),
            Err(error) => error,
        },
    };
    io::Error::other(format!("{ERROR_PREFIX}{error}"))
}

/// Nothing outside this process and its children sees the mounts that it makes from now on.
pub(crate) fn make_mounts_private() -> io::Result<()> {
    #[expect(deprecated, reason = "it is unsafe only with the flag for descriptors")]
    rustix::thread::unshare(UnshareFlags::NEWNS)?;
    Ok(mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)?)
}

fn mount_folders(folders: &[OsString]) -> io::Result<()> {
    make_mounts_private()?;
    let held = folders.iter().map(|folder| open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));
    let held = held.collect::<Result<Vec<_>, _>>()?;
    mount("tmpfs", "/run", "tmpfs", MountFlags::empty(), c"mode=755")?;
    for (index, folder) in held.iter().enumerate() {
        std::fs::create_dir(mount_point(index))?;
        mount_bind_recursive(format!("/proc/self/fd/{}", folder.as_raw_fd()), mount_point(index))?;
    }
    Ok(())
}
