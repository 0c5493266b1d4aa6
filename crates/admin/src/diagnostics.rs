//! Tries the store and the programs that a server needs, for `guichet doctor`.

use std::sync::Arc;

use std::path::PathBuf;

use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_browser::find_chromium;
use guichet_config::{DEFAULT_PROJECT, Home, ProjectFolder, trust::Trust};
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::ToolError,
    names::AgentName,
    settings::{
        powershell::{Mode, SERVER},
        project::Project,
    },
};
use guichet_net::Dialer;
use guichet_os::system::is_root;
use guichet_runtime::{
    providers::{browser_options, new_browser, new_runner},
    storage::open_store,
};
use guichet_sandbox::Sandbox;
use guichet_store::{Store, StoreConfig, random};
use tempfile::TempDir;
use tokio::sync::watch;

/// Says in a sentence that something works, or else why it does not.
pub type Finding = anyhow::Result<String>;

pub struct ProgramFindings {
    pub sandbox: Finding,
    pub powershell: Finding,
}

pub async fn check_store(home: &Home) -> Finding {
    let store = open_store(home).await?;
    store.check_blobs().await?;
    let database = if store.nodes.is_cluster() { "PostgreSQL" } else { "SQLite" };
    Ok(format!("{database} and the blobs answer. The master key is in {}.", store.key.source))
}

/// Tries programs on a store of its own, so that a fault of the real store does not hide theirs.
pub struct ProgramChecker<'a> {
    home: &'a Home,
    store: Store,
    _scratch: TempDir,
}

/// Looks for the browser's program, and does not start it.
pub fn find_browser(home: &Home) -> anyhow::Result<PathBuf> {
    Ok(find_chromium(&browser_options(home))?)
}

impl<'a> ProgramChecker<'a> {
    pub async fn new(home: &'a Home) -> anyhow::Result<Self> {
        let scratch = TempDir::with_prefix_in("doctor-", &home.path)?;
        let key = BASE64_STANDARD.encode(random::bytes::<32>());
        let store = Store::open(scratch.path(), &StoreConfig::with_key(&key)).await?;
        Ok(Self { home, store, _scratch: scratch })
    }

    pub async fn check_chromium(&self) -> Finding {
        let options = browser_options(self.home);
        let program = find_chromium(&options)?;
        let browser = new_browser(options, Dialer::from_environment(), &self.store);
        let version = browser.probe().await;
        browser.close().await;
        let warning = if is_root() { "\nAs root it runs without its sandbox. Use an ordinary user." } else { "" };
        Ok(format!("{} starts, from {}.{warning}", version?, program.display()))
    }

    /// Runs Python and PowerShell as a call of the operator's in that project would.
    pub async fn check_sandbox_and_powershell(&self, folder: ProjectFolder) -> anyhow::Result<ProgramFindings> {
        let conversation = self.conversation_in(&folder)?;
        let runner = new_runner(self.home, &self.store, &[folder]);
        let sandbox = match runner.check_sandbox(conversation.clone()).await {
            Ok(version) => Ok(format!("Python {version} runs in it.")),
            Err(error) => {
                let finding = format!("{}\nrun_python and run_command refuse. {}", cause(error), Sandbox::remedy());
                // On a system that has no sandbox, there is nothing to mend.
                if Sandbox::of_this_system(Vec::new()).require().is_ok() { Err(anyhow!(finding)) } else { Ok(finding) }
            }
        };
        let settings = &conversation.project().settings;
        let mode = if settings.server(SERVER).mode == Mode::Host { "on the host" } else { "in the sandbox" };
        let mut all_grants = settings.agents.values().filter_map(|agent| agent.grants.as_ref());
        let is_granted = all_grants.any(|grants| grants.contains_key(SERVER));
        let powershell = match runner.check_powershell(conversation.clone()).await {
            Ok(version) => Ok(format!("{version} runs {mode}.")),
            Err(error) if is_granted => Err(anyhow!(cause(error))),
            Err(error) => Ok(format!("No agent is granted it, and it does not start: {}", cause(error))),
        };
        runner.close().await;
        Ok(ProgramFindings { sandbox, powershell })
    }

    fn conversation_in(&self, folder: &ProjectFolder) -> anyhow::Result<Arc<Conversation>> {
        // The check of the files reports a project that is broken or not trusted.
        let project = Trust::of(self.home).load_project(folder).unwrap_or(Project::named(DEFAULT_PROJECT.parse()?));
        let key = ConversationKey {
            project: project.name.clone(),
            agent: AgentName::operator(),
            user: None,
            id: "doctor".parse()?,
        };
        Ok(Arc::new(Conversation::new(key, watch::channel(Arc::new(project)).1)))
    }
}

fn cause(error: ToolError) -> String {
    error.detail.unwrap_or(error.message)
}
