//! Owns everything that runs programs, from the server's start to its end.

use std::{path::PathBuf, sync::Arc};

use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    settings::project::Project,
    tool::output::Reply,
};
use guichet_sandbox::Sandbox;
use guichet_store::workspace::Workspaces;

use crate::{
    command::{CommandRequest, CommandRunner, Language},
    powershell::{PowerShellRequest, PowerShellRunner},
    run::{RunTracker, sandbox_error},
};

/// Runs programs, and sees that none outlives its call.
pub struct ProgramRunner {
    pub(crate) workspaces: Workspaces,
    pub(crate) commands: Arc<CommandRunner>,
    pub(crate) powershell: Arc<PowerShellRunner>,
    runs: RunTracker,
}

impl ProgramRunner {
    /// No sandbox sees `hidden`, even where that lies in a folder that it does see. `pwsh` is `GUICHET_PWSH`.
    pub fn new(workspaces: Workspaces, hidden: Vec<PathBuf>, pwsh: Option<PathBuf>) -> Arc<Self> {
        let sandbox = Arc::new(Sandbox::of_this_system(hidden));
        let runs = RunTracker::default();
        let commands = Arc::new(CommandRunner::new(workspaces.clone(), sandbox.clone(), runs.clone()));
        let powershell = Arc::new(PowerShellRunner::new(workspaces.clone(), sandbox, runs.clone(), pwsh));
        Arc::new(Self { workspaces, commands, powershell, runs })
    }

    /// Returns once the runs that were cancelled have been saved, and the PowerShell workers are gone.
    pub async fn close(&self) {
        self.runs.close().await;
        self.commands.close();
        self.powershell.close().await;
    }

    /// Runs Python as a call would, and returns its version.
    pub async fn check_sandbox(&self, conversation: Arc<Conversation>) -> ToolResult<String> {
        let source = "import sys; print(sys.version.split()[0])".to_owned();
        let request = CommandRequest { language: Language::Python, source, timeout_seconds: None };
        let result = self.commands.run(None, conversation, request).await?;
        if result.has_failed() { Err(sandbox_error(result.text())) } else { Ok(result.text()) }
    }

    /// Runs a script as a call would, and returns PowerShell's version.
    pub async fn check_powershell(&self, conversation: Arc<Conversation>) -> ToolResult<String> {
        let script = r#""$($PSVersionTable.PSVersion)""#.to_owned();
        let request = PowerShellRequest { script, ..PowerShellRequest::default() };
        let result = self.powershell.run(None, conversation, request).await?;
        if result.has_failed() { Err(ToolError::failed(result.text())) } else { Ok(result.text()) }
    }

    /// Starts a PowerShell worker on the host, for whichever conversation calls first.
    pub async fn warm_powershell(&self, project: &Project) -> ToolResult<()> {
        self.powershell.warm(project).await
    }
}
