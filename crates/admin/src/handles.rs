//! What the console and the commands hold in place of the store and the running server.

use std::sync::Arc;

use guichet_config::{Home, ProjectFolder, ServedProject};
use guichet_core::{names::ProjectName, settings::project::Project, spec::ToolSpec};
use guichet_gate::Gate;
use guichet_runtime::{Runtime, storage::open_store};
use guichet_store::Store;

use crate::audit::{OperatorAudit, Via};

/// Administers a home and its store. No server needs to be running.
#[derive(Clone)]
pub struct HomeAdmin {
    home: Home,
    store: Arc<Store>,
    via: Via,
}

impl HomeAdmin {
    /// Opens the store for a command.
    pub async fn open(home: &Home) -> anyhow::Result<Self> {
        Ok(Self::new(home, open_store(home).await?, Via::Command))
    }

    pub fn new(home: &Home, store: Arc<Store>, via: Via) -> Self {
        Self { home: home.clone(), store, via }
    }

    pub fn project(&self, folder: ProjectFolder, name: ProjectName) -> ProjectAdmin {
        ProjectAdmin { home_admin: self.clone(), folder, name }
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Audits changes that belong to no project.
    pub(crate) fn audit(&self) -> OperatorAudit {
        OperatorAudit { store: self.store.clone(), project: None, via: self.via }
    }

    pub(crate) fn audit_in(&self, project: &ProjectName) -> OperatorAudit {
        OperatorAudit { project: Some(project.clone()), ..self.audit() }
    }
}

/// Administers one project's files and data. No server needs to be running. One that does run puts each change in
/// force within a second, or at [`RuntimeAdmin::reload`].
pub struct ProjectAdmin {
    home_admin: HomeAdmin,
    folder: ProjectFolder,
    name: ProjectName,
}

impl ProjectAdmin {
    pub fn name(&self) -> &ProjectName {
        &self.name
    }

    pub fn folder(&self) -> &ProjectFolder {
        &self.folder
    }

    pub fn home(&self) -> &Home {
        self.home_admin.home()
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        self.home_admin.store()
    }

    pub(crate) fn audit(&self) -> OperatorAudit {
        self.home_admin.audit_in(&self.name)
    }
}

/// Administers the server that runs in this process: its sessions, approvals, browser and workers.
#[derive(Clone)]
pub struct RuntimeAdmin {
    runtime: Arc<Runtime>,
    home_admin: HomeAdmin,
}

impl RuntimeAdmin {
    pub fn new(runtime: Arc<Runtime>, via: Via) -> Self {
        let home_admin = HomeAdmin::new(runtime.home(), runtime.store().clone(), via);
        Self { runtime, home_admin }
    }

    pub fn home_admin(&self) -> &HomeAdmin {
        &self.home_admin
    }

    pub fn project_admin(&self, project: &Project) -> ProjectAdmin {
        self.home_admin.project(ProjectFolder { path: project.folder.clone() }, project.name.clone())
    }

    pub fn mcp_url(&self) -> &str {
        self.runtime.mcp_url()
    }

    pub fn console_port(&self) -> u16 {
        self.runtime.console_port()
    }

    /// Returns the metrics in Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.runtime.metrics()
    }

    /// Returns each project as it is in force now.
    pub fn projects(&self) -> Vec<Arc<Project>> {
        self.runtime.projects().current()
    }

    pub fn project(&self, name: &ProjectName) -> Option<Arc<Project>> {
        self.gate().identify_operator(name).map(|identity| identity.project())
    }

    pub fn served_projects(&self) -> Vec<ServedProject> {
        self.runtime.projects().served()
    }

    /// Returns the project that serves a request without a token, if any does.
    pub fn local_project(&self) -> Option<ProjectName> {
        self.gate().identify_local().ok().map(|identity| identity.project().name.clone())
    }

    /// Returns every tool of the project, whether or not any agent is granted it.
    pub fn tools(&self, project: &ProjectName) -> Vec<ToolSpec> {
        self.gate().invoker().tools(project).iter().map(|tool| tool.spec().clone()).collect()
    }

    /// Puts the changes to the files, the vault, the tokens and the stops in force now.
    pub async fn reload(&self) {
        self.runtime.reload().await;
    }

    /// Has every node read the store again, since a restore may have changed anything in it.
    pub async fn reload_after_restore(&self) {
        self.runtime.store().nodes.announce_all();
        self.reload().await;
    }

    pub(crate) fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    pub(crate) fn gate(&self) -> &Arc<Gate> {
        self.runtime.gate()
    }

    pub(crate) fn audit_in(&self, project: &ProjectName) -> OperatorAudit {
        self.home_admin.audit_in(project)
    }
}
