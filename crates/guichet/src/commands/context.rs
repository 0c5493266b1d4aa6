//! The home and the project on which a command acts, and its way to their server.

use std::path::PathBuf;

use anyhow::ensure;
use guichet_admin::{HomeAdmin, ProjectAdmin, trust::admit_folder};
use guichet_config::{Home, ProjectFolder, ProjectSelection, ServedProject, trust::Trust};
use guichet_core::names::ProjectName;

use crate::{
    control::{
        client,
        protocol::{GetStatus, Reload, Request},
    },
    terminal::print_note,
};

pub(crate) struct CommandContext {
    pub(crate) home: Home,
    /// This is the project of `--project` or of the current folder. It is private, so that no command skips the check
    /// of trust.
    chosen: Option<ProjectFolder>,
}

impl CommandContext {
    pub(crate) fn new(project_flags: &[PathBuf]) -> anyhow::Result<Self> {
        ensure!(project_flags.len() < 2, "Only `guichet serve` takes --project more than once.");
        let chosen = match project_flags.first() {
            Some(path) => Some(ProjectFolder::open(path)?),
            None => ProjectFolder::current(),
        };
        Ok(Self { home: Home::open()?, chosen })
    }

    /// Returns the project of `--project` or of the current folder. This fails if the folder is not trusted.
    pub(crate) async fn trusted_choice(&self) -> anyhow::Result<Option<&ProjectFolder>> {
        if let Some(folder) = &self.chosen {
            admit_folder(&self.home, folder).await?;
        }
        Ok(self.chosen.as_ref())
    }

    /// Returns the project on which the command acts. This fails if the folder is not trusted.
    pub(super) async fn trusted_folder(&self) -> anyhow::Result<ProjectFolder> {
        let folder = self.folder_to_read().await?;
        admit_folder(&self.home, &folder).await?;
        Ok(folder)
    }

    /// Returns the same folder whether it is trusted or not, for a command that only reads its files.
    pub(super) async fn folder_to_read(&self) -> anyhow::Result<ProjectFolder> {
        if let Some(chosen) = &self.chosen {
            return Ok(chosen.clone());
        }
        let first = match client::status(&self.home).await {
            Some(status) => status.projects.into_iter().next().map(|served| served.folder),
            None => ProjectSelection::read_last(&self.home)?.named.into_iter().find(|folder| folder.path.is_dir()),
        };
        first.map_or_else(|| self.home.default_project(), Ok)
    }

    pub(super) async fn project_admin(&self) -> anyhow::Result<ProjectAdmin> {
        self.admin_of(self.trusted_folder().await?).await
    }

    /// Stopping and revoking use this, since they must work whatever has become of a trusted folder's files.
    pub(super) async fn emergency_admin(&self) -> anyhow::Result<ProjectAdmin> {
        let folder = self.folder_to_read().await?;
        if self.served_name_of(&folder).await.is_some() || Trust::of(&self.home).trusted_name(&folder)?.is_some() {
            return self.admin_of(folder).await;
        }
        self.project_admin().await
    }

    async fn admin_of(&self, folder: ProjectFolder) -> anyhow::Result<ProjectAdmin> {
        let name = self.name_of(&folder).await?;
        Ok(HomeAdmin::open(&self.home).await?.project(folder, name))
    }

    /// Returns the name under which the folder is served, or would be. Broken settings leave it the name that it had.
    pub(super) async fn name_of(&self, folder: &ProjectFolder) -> anyhow::Result<ProjectName> {
        if let Some(name) = self.served_name_of(folder).await {
            return Ok(name);
        }
        let trust = Trust::of(&self.home);
        let checked = folder.read_settings().and_then(|(name, _)| trust.check(folder, &name).map(|_| name));
        checked.or_else(|error| trust.trusted_name(folder)?.ok_or(error))
    }

    /// Gives `None` unless a server is running and serves the folder.
    pub(super) async fn served_name_of(&self, folder: &ProjectFolder) -> Option<ProjectName> {
        Some(client::status(&self.home).await?.find_project(folder)?.name.clone())
    }

    /// Returns the name under which the running server serves the chosen project, if one is chosen. This fails if no
    /// server runs.
    pub(super) async fn served_choice(&self) -> anyhow::Result<Option<ProjectName>> {
        let status = self.ask(GetStatus).await;
        // A served project stays within the operator's reach, whatever has become of its files.
        if let (Ok(status), Some(folder)) = (&status, &self.chosen)
            && let Some(served) = status.find_project(folder)
        {
            return Ok(Some(served.name.clone()));
        }
        let chosen = self.trusted_choice().await?;
        let status = status?;
        chosen.map(|folder| Ok(status.require_project(folder)?.name.clone())).transpose()
    }

    /// Sends a request to the home's server, and returns its first reply.
    pub(super) async fn ask<R: Request>(&self, request: R) -> anyhow::Result<R::Reply> {
        client::ask(&self.home.control_socket(), request).await
    }

    /// Has a running server put a change in force before the command ends.
    pub(super) async fn reload_server(&self) {
        // The next server reads everything at its start, so it is fine if none runs.
        let _ = self.ask(Reload).await;
    }

    /// Reloads a running server after an edit of the folder's files, and says so if the edit is not in force.
    pub(super) async fn reload_project(&self, folder: &ProjectFolder) {
        let Ok(status) = self.ask(Reload).await else { return };
        match status.require_project(folder) {
            Ok(served) => print_problems(served),
            Err(not_served) => print_note(not_served),
        }
    }
}

pub(super) fn print_problems(project: &ServedProject) {
    for problem in &project.problems {
        print_note(format_args!("Not in force: {problem}"));
    }
}
