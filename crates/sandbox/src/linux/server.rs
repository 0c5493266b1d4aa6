//! Starts a local server in bubblewrap.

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

use super::{
    arguments::{Arguments, file_in_memory, find_bubblewrap},
    devices, entry, seccomp,
};
use crate::server::{HOME_FOLDER, Mount, ServerPlan, is_system_path};

const SCRATCH_FOLDERS: [&str; 3] = ["/dev", "/tmp", HOME_FOLDER];
const TIME_ZONE_LINK: &str = "/etc/localtime";
const ACCOUNT_FILES: [(&str, &str); 3] = [
    ("/etc/passwd", "server:x:1000:1000::/run/home:/bin/bash\n"),
    ("/etc/group", "server:x:1000:\n"),
    ("/etc/hosts", "127.0.0.1 localhost sandbox\n"),
];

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
    if !plan.brokered_folders.is_empty() {
        // What Landlock allows in a folder, it allows in all that is mounted below.
        let is_scratch = |scratch: &&str| !plan.brokered_folders.iter().any(|folder| folder.starts_with(scratch));
        arguments.add(SCRATCH_FOLDERS.into_iter().filter(is_scratch));
    }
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
