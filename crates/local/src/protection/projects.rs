//! Notices when a project has come into, or left, the folders that a running server may write to.

use std::{io, path::Path, sync::Arc};

use guichet_core::settings::local::LocalServer;
use guichet_os::fs::stamp::FileStamp;
use parking_lot::Mutex;

use crate::launcher::{Launcher, ProjectPaths};

/// The projects that had files in a server's writable folders when its process started.
pub(crate) struct KnownProjects {
    launcher: Arc<Launcher>,
    server: Arc<LocalServer>,
    pub(crate) paths: Vec<ProjectPaths>,
    /// The list was last found to be right at this stamp of the launcher's file of projects.
    stamp: Mutex<Option<FileStamp>>,
}

impl KnownProjects {
    pub(crate) fn list(launcher: &Arc<Launcher>, server: &Arc<LocalServer>) -> io::Result<Self> {
        let stamp = Mutex::new(FileStamp::at(&launcher.projects_file));
        Ok(Self {
            paths: list_within_reach(launcher, server)?,
            launcher: launcher.clone(),
            server: server.clone(),
            stamp,
        })
    }

    pub(crate) fn is_current(&self) -> bool {
        if self.server.rights.write.is_empty() {
            return true;
        }
        let stamp = FileStamp::at(&self.launcher.projects_file);
        let mut checked_stamp = self.stamp.lock();
        if stamp == *checked_stamp {
            return true;
        }
        let is_current = list_within_reach(&self.launcher, &self.server).is_ok_and(|paths| paths == self.paths);
        if is_current {
            *checked_stamp = stamp;
        }
        is_current
    }
}

fn list_within_reach(launcher: &Launcher, server: &LocalServer) -> io::Result<Vec<ProjectPaths>> {
    let overlaps =
        |path: &Path| server.rights.write.iter().any(|folder| path.starts_with(folder) || folder.starts_with(path));
    let mut projects = (launcher.list_projects)()?;
    projects.retain(|project| {
        project.files().any(|file| overlaps(&file.canonicalize().unwrap_or(file))) || overlaps(&project.folder)
    });
    Ok(projects)
}
