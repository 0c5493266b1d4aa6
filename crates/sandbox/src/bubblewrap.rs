//! The sandbox of Linux. It starts a program in bubblewrap, with nothing of the host but its installed programs.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Seek, Write},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::Command,
};

use guichet_core::path::Area;
use guichet_os::{
    open_files,
    process::{inherited::InheritedHandles, supervised::SupervisedChild},
};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::{
    plan::{DeferredFile, Limits, MEMORY_FOLDER, Plan, WORKSPACE_FOLDER, WorkspaceMount},
    seccomp, switch_user,
};

pub(crate) const TMPFS_FOLDERS: [&str; 2] = ["/tmp", MEMORY_FOLDER];
/// A program has this user inside every sandbox. Outside, it has the workspace's own user, or Guichet's.
const USER: &str = "1000";
const PROGRAM_FOLDERS: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];
/// Installed programs need these parts of `/etc`.
const SYSTEM_SETTINGS: [&str; 4] = ["/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts", "/etc/matplotlibrc"];
const ACCOUNT_FILES: [(&str, &str); 3] = [
    ("/etc/passwd", "agent:x:1000:1000::/tmp:/bin/bash\n"),
    ("/etc/group", "agent:x:1000:\n"),
    ("/etc/hosts", "127.0.0.1 localhost sandbox\n"),
];
const VARIABLES: [(&str, &str); 4] =
    [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("HOME", "/tmp"), ("LANG", "C.UTF-8"), ("USER", "agent")];

pub struct Bubblewrap {
    pub(crate) hidden_folders: Vec<PathBuf>,
}

impl Bubblewrap {
    pub(crate) fn start(
        &self,
        workspace: WorkspaceMount<'_>,
        limits: Limits,
        plan: Plan<'_>,
    ) -> io::Result<SupervisedChild> {
        let bwrap = which::which("bwrap").map_err(|_| io::Error::other("bubblewrap is not installed."))?;
        let extra_folders = Vec::from_iter(plan.folders.iter().map(PathBuf::as_path));
        let folders = [&[workspace.root], &extra_folders[..]].concat();
        // bubblewrap finds the host's folders here, in the same order.
        let sources: Vec<_> = match workspace.user {
            Some(_) => (0..folders.len()).map(switch_user::mount_point).collect(),
            None => folders.iter().map(PathBuf::from).collect(),
        };

        let mut arguments = Arguments { words: Vec::new(), handles: plan.handles };
        arguments.isolate(limits);
        arguments.mount_system();
        for (source, folder) in sources[1..].iter().zip(&extra_folders) {
            arguments.add(["--ro-bind"]).add([source, *folder]);
        }
        for hidden in self.hidden_in(&[&PROGRAM_FOLDERS.map(Path::new), &extra_folders[..]].concat()) {
            arguments.add(["--tmpfs"]).add([hidden]).add(["--remount-ro"]).add([hidden]);
        }
        arguments.mount_workspace(&sources[0]);
        for (path, text) in ACCOUNT_FILES.into_iter().chain(plan.files) {
            arguments.add_bytes("--file", text.as_bytes())?.add([path]);
        }
        if let Some(DeferredFile { name, path_inside, written }) = plan.deferred_file {
            arguments.add_handle("--block-fd", written.into());
            arguments.add(["--ro-bind"]).add([sources[0].join(name), path_inside.into()]);
        }
        arguments.add_bytes("--seccomp", seccomp::program()?)?;
        arguments.add(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE_FOLDER, "--"]);
        arguments.run_under_prlimit(limits, plan.limits_its_own_memory);
        arguments.add(plan.command);

        let mut command = match workspace.user {
            Some(user) => switch_user::command(user, &folders, &bwrap),
            None => Command::new(&bwrap),
        };
        command.args(arguments.words).current_dir("/");
        command.env_clear().envs(plan.variables).envs(VARIABLES);
        SupervisedChild::spawn(command, arguments.handles, limits.output_bytes)
    }

    /// Gives the outermost of the hidden folders that lie in one of `visible`.
    fn hidden_in(&self, visible: &[&Path]) -> Vec<&PathBuf> {
        let is_exposed = |hidden: &&PathBuf| visible.iter().any(|folder| hidden.starts_with(folder));
        let exposed = Vec::from_iter(self.hidden_folders.iter().filter(is_exposed));
        let is_outermost =
            |hidden: &&PathBuf| !exposed.iter().any(|other| hidden != other && hidden.starts_with(other));
        exposed.iter().copied().filter(is_outermost).collect()
    }
}

/// bubblewrap's arguments, and the handles that they name by number.
struct Arguments {
    words: Vec<OsString>,
    handles: InheritedHandles,
}

impl Arguments {
    fn isolate(&mut self, limits: Limits) {
        self.add(["--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session"]);
        self.add(["--uid", USER, "--gid", USER, "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]);
        for folder in TMPFS_FOLDERS {
            self.add(["--size", &limits.memory_bytes.to_string(), "--tmpfs", folder]);
        }
    }

    fn mount_system(&mut self) {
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

    fn mount_workspace(&mut self, source: &Path) {
        for area in Area::ALL {
            let option = if area == Area::Uploads { "--ro-bind" } else { "--bind" };
            self.add([option]).add([source.join(area.name()), Path::new(WORKSPACE_FOLDER).join(area.name())]);
        }
    }

    fn run_under_prlimit(&mut self, limits: Limits, limits_its_own_memory: bool) {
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

    fn add<Word: AsRef<OsStr>>(&mut self, words: impl IntoIterator<Item = Word>) -> &mut Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    fn add_bytes(&mut self, option: &str, bytes: &[u8]) -> io::Result<&mut Self> {
        let mut file = File::from(memfd_create("guichet", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(self.add_handle(option, file.into()))
    }

    fn add_handle(&mut self, option: &str, handle: OwnedFd) -> &mut Self {
        let number = self.handles.add(handle);
        self.add([option, &number.to_string()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_hidden_folders_that_could_be_seen_are_covered() {
        let hidden_folders = ["/usr/home/project", "/usr/home", "/usr/homework", "/root"].map(PathBuf::from).into();
        let sandbox = Bubblewrap { hidden_folders };
        assert_eq!(sandbox.hidden_in(&[Path::new("/usr")]), [Path::new("/usr/home"), Path::new("/usr/homework")]);
    }
}
