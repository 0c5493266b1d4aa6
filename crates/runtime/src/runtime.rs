//! A running server: how it starts, how it follows changes to its store, and how it stops.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use guichet_browser::{Browser, BrowserOptions, find_chromium};
use guichet_config::{Home, Projects};
use guichet_core::{error::ToolResult, settings::project::Project};
use guichet_gate::Gate;
use guichet_net::{Dialer, http};
use guichet_os::{open_files, process::this_program};
use guichet_script::ScriptService;
use guichet_store::{Store, nodes::Topic};
use guichet_upstream::Upstreams;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    health_probes::probe_idle_servers,
    providers::{Providers, browser_options, new_browser, new_runner, new_scripts, new_upstreams},
};

const RELOAD_RETRY_DELAY: Duration = Duration::from_secs(1);
/// A provider that closes may have a last write for a store that does not answer.
const PROVIDER_CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct RuntimeOptions {
    pub home: Home,
    pub store: Arc<Store>,
    pub projects: Arc<Projects>,
    pub dialer: Dialer,
    /// Whether Chromium shows its windows.
    pub is_headed: bool,
    pub mcp_url: String,
    pub console_port: u16,
    /// Links to requests for approval begin with this.
    pub console_origin: String,
}

pub struct Runtime {
    home: Home,
    providers: Arc<Providers>,
    gate: Arc<Gate>,
    projects: Arc<Projects>,
    mcp_url: String,
    console_port: u16,
}

impl Runtime {
    /// Makes the providers and the gate, and starts the tasks that run for as long as the server does.
    pub async fn start(options: RuntimeOptions) -> anyhow::Result<Arc<Self>> {
        let RuntimeOptions { home, store, projects, dialer, is_headed, mcp_url, console_port, console_origin } =
            options;
        let browser_options = BrowserOptions { is_headed, ..browser_options(&home) };
        remove_browser_leftovers(&browser_options);
        let folders = Vec::from_iter(projects.served().into_iter().map(|project| project.folder));
        let providers = Arc::new(Providers {
            upstreams: new_upstreams(&home, store.clone(), dialer.clone()),
            browser: Arc::new(new_browser(browser_options, dialer.clone(), &store)),
            http: Arc::new(http::HttpTools::new(dialer)),
            scripts: new_scripts(store.clone()),
            runner: new_runner(&home, &store, &folders),
            store: store.clone(),
        });
        let gate = Gate::new(store, projects.subscribe(), providers.servers(), providers.tool_sources());
        gate.console_link.set_origin(console_origin);
        let runtime = Arc::new(Self { home, providers, gate, projects, mcp_url, console_port });
        runtime.start_background_tasks().await?;
        Ok(runtime)
    }

    async fn start_background_tasks(self: &Arc<Self>) -> anyhow::Result<()> {
        for topic in [Topic::Access, Topic::Discoveries, Topic::WorkerPools] {
            self.follow_topic(topic);
        }
        self.reload_discoveries().await?;
        if let Err(error) = self.reload_workers().await {
            tracing::error!("The workers could not be started again: {error}");
        }
        if self.store().nodes.is_cluster() {
            guichet_core::spawn(self.gate.clone().share_approvals());
        }
        for project in self.projects.subscribe() {
            guichet_core::spawn(close_outdated_upstreams(self.upstreams().clone(), project));
        }
        guichet_core::spawn(self.projects.clone().watch_files());
        guichet_core::spawn(probe_idle_servers(self.gate.clone(), self.providers.clone(), self.projects.clone()));
        Ok(())
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.providers.store
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    pub fn projects(&self) -> &Arc<Projects> {
        &self.projects
    }

    pub fn browser(&self) -> &Browser {
        &self.providers.browser
    }

    pub fn scripts(&self) -> &ScriptService {
        &self.providers.scripts
    }

    pub fn upstreams(&self) -> &Arc<Upstreams> {
        &self.providers.upstreams
    }

    pub fn mcp_url(&self) -> &str {
        &self.mcp_url
    }

    pub fn console_port(&self) -> u16 {
        self.console_port
    }

    /// Returns the metrics in Prometheus's text format.
    pub fn metrics(&self) -> String {
        let resident_bytes = this_program::resident_bytes() as usize;
        self.gate.metrics([
            ("process_resident_memory_bytes", "Of the server, without its children", resident_bytes),
            ("process_open_fds", "The server's open descriptors", open_files::count()),
        ])
    }

    pub fn warn_if_chromium_is_missing(&self, is_headed: bool) {
        if let Err(error) = find_chromium(&BrowserOptions { is_headed, ..browser_options(&self.home) }) {
            tracing::warn!("{error}");
        }
    }

    /// Puts the changes to the files, the vault, the tokens and the stops in force now.
    pub async fn reload(&self) {
        self.projects.reload();
        self.reload_access().await;
    }

    /// Reloads whenever another node, or a command, has changed that part of the store.
    fn follow_topic(self: &Arc<Self>, topic: Topic) {
        let runtime = self.clone();
        let mut changes = self.store().nodes.changes(topic);
        guichet_core::spawn(async move {
            while changes.changed().await.is_ok() {
                while let Err(error) = runtime.reload_topic(topic).await {
                    tracing::debug!(%error, "A change to the store cannot be read yet.");
                    sleep(RELOAD_RETRY_DELAY).await;
                }
            }
        });
    }

    async fn reload_topic(&self, topic: Topic) -> ToolResult<()> {
        match topic {
            Topic::Access => self.reload_access().await,
            Topic::Discoveries => self.reload_discoveries().await?,
            Topic::WorkerPools => self.reload_workers().await?,
            // The upstreams and the gate follow the other topics themselves.
            _ => {}
        }
        Ok(())
    }

    async fn reload_access(&self) {
        self.store().vault.reload().await;
        self.gate.enforce_access().await;
    }

    async fn reload_discoveries(&self) -> ToolResult<()> {
        for project in self.projects.current() {
            let has_changed = self.upstreams().load_discoveries(&project.name).await?;
            if has_changed {
                self.projects.republish(&project.name);
            }
        }
        Ok(())
    }

    async fn reload_workers(&self) -> ToolResult<()> {
        for project in self.projects.current() {
            self.providers.scripts.sync_workers(&project.name, &self.gate.invoker()).await?;
        }
        Ok(())
    }

    /// Ends the scripts, and then every call that still runs. This is the first step of stopping.
    pub async fn end_calls(&self) {
        if timeout(PROVIDER_CLOSE_TIMEOUT, self.providers.scripts.close()).await.is_err() {
            tracing::debug!("The scripts did not end in time.");
        }
        self.gate.close().await;
    }

    /// Ends Chromium, the sandboxes and the sessions with upstreams. This comes after [`Self::end_calls`].
    pub async fn close_providers(&self) {
        let close_upstreams = async {
            if timeout(PROVIDER_CLOSE_TIMEOUT, self.providers.upstreams.close()).await.is_err() {
                tracing::debug!("The sessions with upstreams did not end in time.");
            }
        };
        tokio::join!(self.providers.browser.close(), self.providers.runner.close(), close_upstreams);
    }
}

/// A local server must not go on with rights that it has lost, even if nobody calls it again.
async fn close_outdated_upstreams(upstreams: Arc<Upstreams>, mut project: watch::Receiver<Arc<Project>>) {
    while project.changed().await.is_ok() {
        let current = project.borrow_and_update().clone();
        upstreams.close_outdated(&current);
    }
}

/// Whatever is in the scratch folder at the start was left by a machine that lost power.
fn remove_browser_leftovers(options: &BrowserOptions) {
    if let Err(error) = std::fs::remove_dir_all(options.scratch_folder())
        && error.kind() != ErrorKind::NotFound
    {
        tracing::debug!(%error, "The browser's scratch folder was not removed.");
    }
}
