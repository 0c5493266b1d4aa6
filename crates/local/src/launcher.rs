//! Holds what all local servers on this machine are started with.

use std::{io, path::PathBuf, sync::Arc};

use guichet_net::Dialer;
use guichet_sandbox::Sandbox;

use crate::{folders::LocalFolders, process_table::ProcessTable};

/// Where one of the home's trusted projects is.
#[derive(Clone, PartialEq)]
pub struct ProjectPaths {
    pub folder: PathBuf,
    /// The project's files name these others, such as the script of a custom tool.
    pub named_files: Vec<PathBuf>,
}

type ListProjects = Box<dyn Fn() -> io::Result<Vec<ProjectPaths>> + Send + Sync>;

pub struct Launcher {
    pub folders: LocalFolders,
    pub(crate) sandbox: Sandbox,
    pub(crate) dialer: Dialer,
    pub(crate) list_projects: ListProjects,
    /// This file changes whenever the list of projects may have.
    pub(crate) projects_file: PathBuf,
    pub(crate) processes: Arc<ProcessTable>,
}

impl Launcher {
    pub fn new(folders: LocalFolders, dialer: Dialer, projects_file: PathBuf, list_projects: ListProjects) -> Self {
        let sandbox = Sandbox::of_this_system(Vec::new());
        Self { folders, sandbox, dialer, list_projects, projects_file, processes: Arc::default() }
    }
}
