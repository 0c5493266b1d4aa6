//! Builds bubblewrap's command line.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Seek, Write},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use guichet_core::path::Area;
use guichet_os::{open_files, process::inherited::InheritedHandles};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::plan::{Limits, MEMORY_FOLDER, PROGRAM_FOLDERS, WORKSPACE_FOLDER};

pub(crate) const TMPFS_FOLDERS: [&str; 2] = ["/tmp", MEMORY_FOLDER];
/// A program has this user inside every sandbox. Outside, it has the workspace's own user, or Guichet's.
const USER: &str = "1000";
/// Installed programs need these parts of `/etc`.
const SYSTEM_SETTINGS: [&str; 4] = ["/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts", "/etc/matplotlibrc"];

/// bubblewrap's arguments, and the handles that they name by number.
pub(crate) struct Arguments {
    pub(crate) words: Vec<OsString>,
    pub(crate) handles: InheritedHandles,
}

impl Arguments {
    pub(crate) fn isolate(&mut self, limits: Limits) {
        self.add(["--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session"]);
        self.add(["--uid", USER, "--gid", USER, "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]);
        for folder in TMPFS_FOLDERS {
            self.add(["--size", &limits.memory_bytes.to_string(), "--tmpfs", folder]);
        }
    }

    pub(crate) fn mount_system(&mut self) {
        for folder in PROGRAM_FOLDERS {
            match std::fs::read_link(folder) {
                Ok(target) => self.add(["--symlink"]).add([target]).add([folder]),
                Err(_) => self.add(["--ro-bind-try", folder, folder]),
            };
        }
        for path in SYSTEM_SETTINGS {
            self.add(["--ro-bind-try", path, path]);
        }
    }

    pub(crate) fn mount_workspace(&mut self, source: &Path) {
        for area in Area::ALL {
            let option = if area == Area::Uploads { "--ro-bind" } else { "--bind" };
            self.add([option]).add([source.join(area.name()), Path::new(WORKSPACE_FOLDER).join(area.name())]);
        }
    }

    pub(crate) fn run_under_prlimit(&mut self, limits: Limits, limits_its_own_memory: bool) {
        // These two lie just past their limits, so that whoever watches the sandbox finds the limit passed.
        // bubblewrap has a process of its own in here too.
        self.add(["prlimit", "--core=0", &format!("--nproc={}", u64::from(limits.processes) + 2)]);
        self.add([format!("--fsize={}", limits.disk_bytes + 1)]);
        // A program keeps the limit that Guichet was started with, since `select` fails past 1,024.
        self.add(open_files::inherited_limit().map(|limit| format!("--nofile={limit}:")));
        if !limits_its_own_memory {
            // Each thread's whole stack counts as data.
            let stack = (limits.memory_bytes / 4 * 3 / u64::from(limits.processes)).clamp(2 << 20, 8 << 20) & !0xffff;
            self.add([format!("--data={}", limits.memory_bytes), format!("--stack={stack}:")]);
        }
        self.add(["--"]);
    }

    pub(crate) fn add<Word: AsRef<OsStr>>(&mut self, words: impl IntoIterator<Item = Word>) -> &mut Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    pub(crate) fn add_bytes(&mut self, option: &str, bytes: &[u8]) -> io::Result<&mut Self> {
        Ok(self.add_handle(option, file_in_memory(bytes)?.into()))
    }

    pub(crate) fn add_handle(&mut self, option: &str, handle: OwnedFd) -> &mut Self {
        let number = self.handles.add(handle);
        self.add([option, &number.to_string()])
    }
}

pub(crate) fn find_bubblewrap() -> io::Result<PathBuf> {
    which::which("bwrap").map_err(|_| io::Error::other("bubblewrap is not installed."))
}

pub(crate) fn file_in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("guichet", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}
