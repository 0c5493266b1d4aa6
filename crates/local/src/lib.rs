//! Installs and runs local servers, which are programs that speak MCP on their standard streams. This crate knows their
//! processes, folders and packages. `guichet_upstream` speaks the protocol with them.

mod backup;
mod folders;
mod install;
mod launch;
mod launcher;
mod lines;
mod log;
mod process;
mod process_table;
mod protection;

pub use crate::{
    backup::copy_missing_homes,
    folders::{LocalFolders, ServerFolder},
    install::{InstallRequest, PackageCommand, check_sandbox, give_folder, install},
    launcher::{Launcher, ProjectPaths},
    lines::{Line, LineReader},
    process::{Ending, LocalProcess, OpenRequest, ProcessRequest, RunningServer},
};
