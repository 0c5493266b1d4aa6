//! Starts a program in bubblewrap, with nothing of the host but its installed programs.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Seek, Write},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::Command,
};

use guichet_core::path::Area;
use guichet_store::workspace::Loan;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Printed, Process, Tree, entry, filter};
use crate::limits::Limits;

/// Where a program finds the workspace.
pub(crate) const ROOT: &str = "/workspace";
/// The same in every sandbox. Outside, it is the workspace's own user, or Guichet's.
const USER: &str = "1000";
const PROGRAMS: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];
/// What installed programs need of `/etc`.
const SETTINGS: [&str; 4] = ["/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts", "/etc/matplotlibrc"];
const ACCOUNTS: [(&str, &str); 3] = [
    ("/etc/passwd", "agent:x:1000:1000::/tmp:/bin/bash\n"),
    ("/etc/group", "agent:x:1000:\n"),
    ("/etc/hosts", "127.0.0.1 localhost sandbox\n"),
];

pub(crate) struct Sandbox {
    pub(crate) hidden: Vec<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Plan<'a> {
    pub(crate) words: Vec<OsString>,
    /// Read-only, each at its path.
    pub(crate) files: Vec<(&'a str, &'a str)>,
    pub(crate) variables: Vec<(&'a str, String)>,
    /// Of the host, by their real paths. They are read-only, and keep their places.
    pub(crate) folders: Vec<PathBuf>,
    /// They get the descriptors from 3 on.
    pub(crate) pipes: Vec<OwnedFd>,
    /// A file beside the areas, its path inside, and a pipe. The program starts once the pipe's other end is closed.
    pub(crate) later: Option<(&'a OsStr, &'a str, OwnedFd)>,
    /// .NET sets aside far more memory than it uses, and has a limit of its own.
    pub(crate) limits_its_own_memory: bool,
}

/// bubblewrap's arguments, and what they name by number.
#[derive(Default)]
struct Layout {
    words: Vec<OsString>,
    descriptors: Vec<OwnedFd>,
}

impl Layout {
    fn add<Word: AsRef<OsStr>>(&mut self, words: impl IntoIterator<Item = Word>) -> &mut Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    fn pass(&mut self, option: &str, bytes: &[u8]) -> io::Result<&mut Self> {
        let mut file = File::from(memfd_create("guichet", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes).and_then(|()| file.rewind())?;
        Ok(self.number(option, file.into()))
    }

    fn number(&mut self, option: &str, descriptor: OwnedFd) -> &mut Self {
        self.descriptors.push(descriptor);
        self.add([option, &(self.descriptors.len() + 2).to_string()])
    }
}

impl Sandbox {
    pub(crate) fn start(&self, loan: &Loan, limits: Limits, plan: Plan<'_>) -> io::Result<Process> {
        let bwrap = which::which("bwrap").map_err(|_| io::Error::other("bubblewrap is not installed."))?;
        if !Tree::is_readable() {
            return Err(io::Error::other("The kernel lacks CONFIG_PROC_CHILDREN, so limits could not be kept."));
        }
        let folders = Vec::from_iter([&loan.root].into_iter().chain(&plan.folders).map(PathBuf::as_path));
        let source = |place: usize| loan.user.map_or_else(|| folders[place].to_owned(), |_| entry::staged(place));
        let mut layout = Layout { descriptors: plan.pipes, ..Layout::default() };

        layout.add(["--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session"]);
        layout.add(["--uid", USER, "--gid", USER, "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]);
        for folder in ["/tmp", "/dev/shm"] {
            layout.add(["--size", &limits.memory_bytes.to_string(), "--tmpfs", folder]);
        }
        for folder in PROGRAMS {
            match std::fs::read_link(folder) {
                Ok(target) => layout.add(["--symlink"]).add([target]).add([folder]),
                Err(_) => layout.add(["--ro-bind-try", folder, folder]),
            };
        }
        for path in SETTINGS {
            layout.add(["--ro-bind-try", path, path]);
        }
        for (place, folder) in folders.iter().enumerate().skip(1) {
            layout.add(["--ro-bind"]).add([&source(place), *folder]);
        }
        for hidden in self.hidden_in(&[&PROGRAMS.map(Path::new), &folders[1..]].concat()) {
            layout.add(["--tmpfs"]).add([hidden]).add(["--remount-ro"]).add([hidden]);
        }
        for area in Area::ALL {
            let option = if area == Area::Uploads { "--ro-bind" } else { "--bind" };
            layout.add([option]).add([source(0).join(area.name()), Path::new(ROOT).join(area.name())]);
        }
        for (path, text) in ACCOUNTS.into_iter().chain(plan.files) {
            layout.pass("--file", text.as_bytes())?.add([path]);
        }
        if let Some((name, path, waiting)) = plan.later {
            layout.number("--block-fd", waiting).add(["--ro-bind"]).add([source(0).join(name), path.into()]);
        }
        layout.pass("--seccomp", filter::program()?)?;
        layout.add(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", ROOT, "--"]);

        // Each is just past its limit, so that the watch finds the limit passed. bubblewrap has a process in here too.
        layout.add(["prlimit", "--core=0", &format!("--nproc={}", u64::from(limits.processes) + 2)]);
        layout.add([format!("--fsize={}", limits.disk_bytes + 1)]);
        layout.add(super::open_files::prlimit_option());
        if !plan.limits_its_own_memory {
            // Each thread's whole stack counts as data.
            let stack = (limits.memory_bytes / 4 * 3 / u64::from(limits.processes)).clamp(2 << 20, 8 << 20) & !0xffff;
            layout.add([format!("--data={}", limits.memory_bytes), format!("--stack={stack}:")]);
        }
        layout.add(["--"]).add(plan.words);

        let mut command = loan.user.map_or_else(|| Command::new(&bwrap), |user| entry::as_user(user, &folders, &bwrap));
        command.args(layout.words).current_dir("/").env_clear().envs(plan.variables);
        command.envs([
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
            ("HOME", "/tmp"),
            ("LANG", "C.UTF-8"),
            ("USER", "agent"),
        ]);
        Process::start(command, layout.descriptors, limits.output_bytes)
    }

    /// The outermost of the hidden folders that lie in one of `seen`.
    fn hidden_in(&self, seen: &[&Path]) -> Vec<&PathBuf> {
        let exposed = Vec::from_iter(self.hidden.iter().filter(|it| seen.iter().any(|seen| it.starts_with(seen))));
        let is_outermost = |it: &&PathBuf| !exposed.iter().any(|other| it != other && it.starts_with(other));
        exposed.iter().copied().filter(is_outermost).collect()
    }

    pub(crate) fn did_not_start(printed: &Printed) -> bool {
        printed.stdout.is_empty()
            && ["bwrap: ", "sandbox: ", "prlimit: "].iter().any(|it| printed.stderr.starts_with(it))
    }
}
