//! What must happen between a fork and a program's start. This binary is started again to do it.

use std::{
    ffi::OsString,
    io,
    os::{fd::AsRawFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use rustix::{
    fs::{Mode, OFlags, open},
    mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change},
    process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal},
    thread::UnshareFlags,
};

pub const ARGUMENT: &str = "__enter";
const THIS_PROGRAM: &str = "/proc/self/exe";
const ON_THE_HOST: &str = "host";

/// Starts `program` as `user`, who could not reach `folders` by their paths. It finds each at [`staged`].
pub(super) fn as_user(user: u32, folders: &[&Path], program: &Path) -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.args([ARGUMENT, &user.to_string()]).args(folders).arg("--").arg(program);
    command
}

pub(super) fn staged(place: usize) -> PathBuf {
    format!("/run/{place}").into()
}

/// Starts `program` so that it ends with Guichet, and no process can leave its tree.
pub(crate) fn on_the_host(program: &Path) -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.args([ARGUMENT, ON_THE_HOST, "--"]).arg(program);
    command
}

/// Returns only if the program could not be started.
pub fn run() -> io::Error {
    let mut words = std::env::args_os().skip(2);
    let user = words.next().unwrap_or_default();
    let folders = Vec::from_iter(words.by_ref().take_while(|it| it != "--"));
    let mut command = Command::new(words.next().unwrap_or_default());
    let prepared = match user.to_str().and_then(|user| user.parse().ok()) {
        Some(user) => stage(&folders).map(|()| command.uid(user).gid(user)),
        None if user == ON_THE_HOST => adopt().map(|()| &mut command),
        None => Err(io::ErrorKind::InvalidInput.into()),
    };
    let error = prepared.map_or_else(|error| error, |command| command.args(words).exec());
    io::Error::other(format!("sandbox: {error}"))
}

fn adopt() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Nothing outside this process and its children sees these mounts.
fn stage(folders: &[OsString]) -> io::Result<()> {
    #[expect(deprecated, reason = "it is unsafe only with the flag for descriptors")]
    rustix::thread::unshare(UnshareFlags::NEWNS)?;
    mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)?;
    let held = folders.iter().map(|folder| open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));
    let held = held.collect::<Result<Vec<_>, _>>()?;
    mount("tmpfs", "/run", "tmpfs", MountFlags::empty(), c"mode=755")?;
    for (place, folder) in held.iter().enumerate() {
        std::fs::create_dir(staged(place))?;
        mount_bind_recursive(format!("/proc/self/fd/{}", folder.as_raw_fd()), staged(place))?;
    }
    Ok(())
}
