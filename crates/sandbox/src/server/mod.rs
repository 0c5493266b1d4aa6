//! The sandbox of a local server. It has some of the owner's folders, under their own paths, and a port for a proxy.

pub mod devices;
pub mod entry;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
};

use guichet_os::{
    process::{
        inherited::InheritedHandles,
        stdio::{StdioChild, StdioStreams},
    },
    system::is_root,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

pub use self::entry::{PROXY_PORT, receive_listener};
use crate::{
    arguments::{Arguments, PROGRAM_FOLDERS, file_in_memory, find_bubblewrap},
    plan::{Limits, RUN_FOLDER},
    seccomp,
};

/// A server finds its home here.
pub const HOME_FOLDER: &str = "/run/home";
/// A server finds the package that it came in here.
pub const PACKAGE_FOLDER: &str = "/run/package";
/// Programs look here for the authorities to trust.
pub const ROOTS_FILE: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The sandbox makes these itself, so no folder of the owner's can be at or above one, nor in the first three.
const OWN_FOLDERS: [&str; 4] = ["/proc", "/dev", "/sys", RUN_FOLDER];
const TIME_ZONE_LINK: &str = "/etc/localtime";
const ACCOUNT_FILES: [(&str, &str); 3] = [
    ("/etc/passwd", "server:x:1000:1000::/run/home:/bin/bash\n"),
    ("/etc/group", "server:x:1000:\n"),
    ("/etc/hosts", "127.0.0.1 localhost sandbox\n"),
];

pub struct ServerPlan {
    /// The program, and then its arguments. Only the program sees these and the variables, which may hold secrets.
    pub command: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub directory: PathBuf,
    /// Says what stands at each path inside. A deeper path lies over those above it.
    pub mounts: BTreeMap<PathBuf, Mount>,
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Read-only files, each with its path and its text.
    pub files: Vec<(&'static str, &'static str)>,
    pub limits: Limits,
}

/// A folder or a file of the host is given by its real path. If a link has come into that path, the start fails.
#[derive(Clone, Debug, PartialEq)]
pub enum Mount {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// Something empty covers what the host has there.
    Hidden,
}

/// Whether a server sees `path` without being given it.
pub fn is_system_path(path: &Path) -> bool {
    PROGRAM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// Whether a folder of the host can stand under its own path in the sandbox.
pub fn can_be_given(path: &Path) -> bool {
    let is_above_own = OWN_FOLDERS.iter().any(|own| Path::new(own).starts_with(path));
    !is_above_own && !OWN_FOLDERS[..3].iter().any(|own| path.starts_with(own))
}

pub(crate) fn start(plan: ServerPlan) -> io::Result<(StdioChild, StdioStreams)> {
    let bwrap = find_bubblewrap()?;
    let mut arguments = Arguments { words: Vec::new(), handles: InheritedHandles::default() };
    arguments.isolate(plan.limits);
    arguments.add(["--cap-drop", "ALL"]).mount_system();
    for (path, text) in ACCOUNT_FILES.iter().chain(&plan.files) {
        arguments.add_bytes("--file", text.as_bytes())?.add([path]);
    }
    let is_there = |path: &Path| {
        is_system_path(path)
            || plan.mounts.iter().any(|(inside, mount)| *mount != Mount::Hidden && path.starts_with(inside))
    };
    let mut links = plan.links.clone();
    links.extend(fs::canonicalize(TIME_ZONE_LINK).map(|zone| (TIME_ZONE_LINK.into(), zone)));
    for (link, target) in links.iter().filter(|(link, target)| !is_there(link) && link != target) {
        arguments.add(["--symlink"]).add([target, link]);
    }
    if !is_there(&plan.directory) {
        arguments.add(["--dir"]).add([&plan.directory]);
    }
    add_mounts(&mut arguments, &plan.mounts)?;
    arguments.add_bytes("--add-seccomp-fd", seccomp::program()?)?;
    arguments.add_bytes("--add-seccomp-fd", seccomp::no_setuid_program()?)?;
    arguments.add(["--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir"]);
    arguments.add([&plan.directory]).add(["--"]).run_under_prlimit(plan.limits, false);

    let this_program = arguments.handles.add(File::open("/proc/self/exe")?);
    let order = arguments.handles.add(file_in_memory(&entry::encode_order(&plan.variables, &plan.command)?)?);
    arguments.add([format!("/proc/self/fd/{this_program}"), entry::ARGUMENT.into(), format!("/proc/self/fd/{order}")]);
    let mut command = if is_root() { devices::command(&bwrap) } else { Command::new(&bwrap) };
    command.args(arguments.words).current_dir("/").env_clear();
    StdioChild::spawn(command, arguments.handles)
}

/// Each source is opened first, so that a server that is running already cannot swap a link in behind the check.
fn add_mounts(arguments: &mut Arguments, mounts: &BTreeMap<PathBuf, Mount>) -> io::Result<()> {
    let mut emptied = Vec::new();
    for (inside, mount) in mounts {
        match mount {
            Mount::ReadOnly(source) => arguments.add_handle("--ro-bind-fd", open_real_path(source)?.into()),
            Mount::Writable(source) => arguments.add_handle("--bind-fd", open_real_path(source)?.into()),
            Mount::Hidden if inside.is_dir() => {
                emptied.push(inside);
                arguments.add(["--tmpfs"])
            }
            Mount::Hidden => arguments.add_bytes("--ro-bind-data", b"")?,
        };
        arguments.add([inside]);
    }
    for folder in emptied {
        arguments.add(["--remount-ro"]).add([folder]);
    }
    Ok(())
}

fn open_real_path(path: &Path) -> io::Result<File> {
    match openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(handle) => Ok(handle.into()),
        Err(rustix::io::Errno::LOOP) => Err(io::Error::other(format!("{} now leads through a link.", path.display()))),
        Err(error) => Err(io::Error::other(format!("{} cannot be opened: {error}.", path.display()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sandboxs_own_folders_cannot_be_given() {
        let paths = ["/", "/run", "/proc/1", "/dev/shm", "/run/media/disk", "/tmp", "/home/me"];
        assert_eq!(paths.map(|path| can_be_given(path.as_ref())), [false, false, false, false, true, true, true]);
    }
}
