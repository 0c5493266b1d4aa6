//! Says what a sandbox is to run, what it sees, and what it may use.

use std::{
    ffi::{OsStr, OsString},
    io::PipeReader,
    path::{Path, PathBuf},
};

use guichet_core::settings::Settings;
use guichet_os::{fs::access::UserId, process::inherited::InheritedHandles};

/// Where a program finds the workspace.
pub const WORKSPACE_FOLDER: &str = "/workspace";
/// Where the files of a plan usually go.
pub const RUN_FOLDER: &str = "/run";
/// A writable folder in memory, apart from `/tmp`.
pub const MEMORY_FOLDER: &str = "/dev/shm";
pub(crate) const PROGRAM_FOLDERS: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];

#[derive(Clone, Copy)]
pub struct WorkspaceMount<'a> {
    /// This folder of the host holds the three areas.
    pub root: &'a Path,
    /// The program runs as this user on the host, and otherwise as Guichet's.
    pub user: Option<UserId>,
}

#[derive(Default)]
pub struct Plan<'a> {
    /// The program, and then its arguments.
    pub command: Vec<OsString>,
    /// Read-only files, each with its path and its text.
    pub files: Vec<(&'a str, &'a str)>,
    pub variables: Vec<(&'a str, String)>,
    /// Folders of the host, by their real paths. They are read-only, and have the same paths inside.
    pub folders: Vec<PathBuf>,
    pub handles: InheritedHandles,
    pub deferred_file: Option<DeferredFile<'a>>,
    /// .NET sets aside far more memory than it uses, and has a limit of its own.
    pub limits_its_own_memory: bool,
}

/// A file that is written after the sandbox has been set up. The program does not start before that.
pub struct DeferredFile<'a> {
    /// The file has this name in the workspace's root.
    pub name: &'a OsStr,
    pub path_inside: &'a str,
    /// The program starts once the other end of this pipe is closed.
    pub written: PipeReader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Threads count too, as they do for the kernel.
    pub processes: u32,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    pub output_bytes: usize,
}

/// What all the processes of a sandbox use together.
#[derive(Default)]
pub struct SandboxUsage {
    pub threads: u32,
    pub memory_bytes: u64,
    /// The size of the files on disk that are open and have no name.
    pub unlinked_bytes: u64,
}

impl Limits {
    pub fn of(settings: &Settings) -> Self {
        let workspace = settings.server("workspace");
        Self {
            processes: workspace.max_processes.get(),
            memory_bytes: u64::from(workspace.memory_mb.get()) << 20,
            disk_bytes: u64::from(workspace.quota_mb.get()) << 20,
            output_bytes: (workspace.output_kb.get() as usize) << 10,
        }
    }
}
