//! Makes the providers of tools, and binds their tools for the gate.

use std::{io, path::PathBuf, sync::Arc};

use guichet_browser::{Browser, BrowserOptions, ProfileKey};
use guichet_config::{Home, ProjectFiles, ProjectFolder, built_in::BUILT_IN_TOOLS, non_empty_variable, trust::Trust};
use guichet_core::tool::{Server, ToolSource};
use guichet_data::{DATA_SERVER, SECRETS_SERVER};
use guichet_exec::ProgramRunner;
use guichet_local::{Launcher, LocalFolders, ProjectPaths};
use guichet_net::{
    Dialer,
    http::{self, HTTP_SERVER},
};
use guichet_script::{SCRIPT_SERVER, ScriptService, WorkerTools};
use guichet_store::Store;
use guichet_upstream::Upstreams;

use crate::node_affinity::pin_to_one_node;

pub(crate) struct Providers {
    pub(crate) store: Arc<Store>,
    pub(crate) browser: Arc<Browser>,
    pub(crate) http: Arc<http::HttpTools>,
    pub(crate) scripts: Arc<ScriptService>,
    pub(crate) runner: Arc<ProgramRunner>,
    pub(crate) upstreams: Arc<Upstreams>,
}

impl Providers {
    /// Binds the tools that every project has.
    pub(crate) fn servers(&self) -> Vec<Server> {
        let mut browser = guichet_browser::server(&self.browser);
        if self.store.nodes.is_cluster() {
            browser = pin_to_one_node(browser, &self.store.nodes);
        }
        vec![
            browser,
            DATA_SERVER.bind(&self.store),
            SCRIPT_SERVER.bind(&Arc::new(self.scripts.clone())),
            HTTP_SERVER.bind(&self.http),
            SECRETS_SERVER.bind(&self.store),
            guichet_exec::workspace_server(&self.runner),
            guichet_exec::powershell_server(&self.runner),
        ]
    }

    /// Returns what makes the tools that a project's files declare.
    pub(crate) fn tool_sources(&self) -> Vec<ToolSource> {
        vec![
            http::endpoint_tools(self.http.clone()),
            guichet_script::script_tools(self.scripts.clone()),
            self.upstreams.tool_source(),
        ]
    }
}

/// The options are for a headless Chromium.
pub fn browser_options(home: &Home) -> BrowserOptions {
    let program = non_empty_variable("GUICHET_CHROMIUM").map(PathBuf::from);
    BrowserOptions { program, is_headed: false, home: home.path.clone() }
}

pub fn new_browser(options: BrowserOptions, dialer: Dialer, store: &Store) -> Browser {
    Browser::new(options, dialer, store.workspaces.clone(), ProfileKey::new(&store.key))
}

/// The runner hides the home and the projects' folders from the programs that it runs.
pub fn new_runner(home: &Home, store: &Store, folders: &[ProjectFolder]) -> Arc<ProgramRunner> {
    let hidden = folders.iter().map(|folder| &folder.path).chain([&home.path]).cloned().collect();
    ProgramRunner::new(store.workspaces.clone(), hidden, non_empty_variable("GUICHET_PWSH").map(PathBuf::from))
}

pub(crate) fn new_scripts(store: Arc<Store>) -> Arc<ScriptService> {
    let worker_tools = WorkerTools {
        open_tab: guichet_browser::TAB_OPEN,
        close_tab: guichet_browser::TAB_CLOSE,
        dequeue: guichet_data::QUEUE_DEQUEUE,
        commit: guichet_data::QUEUE_COMMIT,
        abort: guichet_data::QUEUE_ABORT,
    };
    ScriptService::new(store, worker_tools)
}

pub fn new_upstreams(home: &Home, store: Arc<Store>, dialer: Dialer) -> Arc<Upstreams> {
    let launcher = Arc::new(new_launcher(home, dialer.clone()));
    Upstreams::new(store, dialer, launcher, BUILT_IN_TOOLS.iter().map(|tool| tool.name.clone()).collect())
}

pub fn new_launcher(home: &Home, dialer: Dialer) -> Launcher {
    let folders = LocalFolders::in_home(&home.path);
    let projects_file = Trust::of(home).register_file();
    let home = home.clone();
    Launcher::new(folders, dialer, projects_file, Box::new(move || list_projects(&home).map_err(io::Error::other)))
}

/// Lists every project of the home, served or not, since no local server may write to the files of any.
fn list_projects(home: &Home) -> anyhow::Result<Vec<ProjectPaths>> {
    let mut folders = Trust::of(home).read_register()?.trusted_folders();
    folders.retain(|folder| folder.path.is_dir());
    let in_home = home.default_project()?;
    let paths_of = |folder: ProjectFolder| {
        // Files that cannot be read name no others.
        let named_files = ProjectFiles::read(home, &folder).map(|files| files.named_files()).unwrap_or_default();
        ProjectPaths { folder: folder.path, named_files }
    };
    Ok(folders.into_iter().chain([in_home]).map(paths_of).collect())
}
