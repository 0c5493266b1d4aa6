//! Runs PowerShell scripts, in a sandbox or on the host, on workers that stay warm between calls.

mod installation;
mod launch;
mod pool;
mod result;
mod worker;
mod working_directory;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    names::ProjectName,
    settings::{
        powershell::{MAX_TIMEOUT_SECONDS, Mode, SERVER},
        project::Project,
    },
    tool::{builtin::given, call::Call, limiter::ConcurrencyLimiter},
};
use guichet_sandbox::Sandbox;
use guichet_store::workspace::Workspaces;
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) use self::result::PowerShellResult;
use self::{
    launch::WorkerConfig,
    pool::{PowerShellPool, max_concurrent_scripts},
    result::FinishedScript,
    worker::{ScriptEnd, WorkerRequest},
};
use crate::run::{RunTracker, acquire_slot, cancelled_error, loan::LoanedWorkspace};

const DEFAULT_HOST_TIMEOUT_SECONDS: u32 = 300;

#[derive(Default)]
pub(crate) struct PowerShellRequest {
    pub(crate) script: String,
    pub(crate) parameters: Map<String, Value>,
    pub(crate) working_directory: Option<String>,
    pub(crate) timeout_seconds: Option<i64>,
}

pub(crate) struct PowerShellRunner {
    pub(crate) workspaces: Workspaces,
    runs: RunTracker,
    /// The operator may name the program in `GUICHET_PWSH`.
    pwsh: Option<PathBuf>,
    pool: PowerShellPool,
    sandbox: Arc<Sandbox>,
    /// Limits how many scripts each project runs at once.
    limiter: ConcurrencyLimiter<ProjectName>,
}

impl PowerShellRunner {
    pub(crate) fn new(workspaces: Workspaces, sandbox: Arc<Sandbox>, runs: RunTracker, pwsh: Option<PathBuf>) -> Self {
        Self {
            workspaces,
            runs,
            pwsh,
            pool: PowerShellPool::new(sandbox.clone()),
            sandbox,
            limiter: ConcurrencyLimiter::default(),
        }
    }

    pub(crate) async fn close(&self) {
        self.pool.close().await;
    }

    /// Starts a worker ahead of the first call. A worker in a sandbox can be started only for a conversation.
    pub(crate) async fn warm(&self, project: &Project) -> ToolResult<()> {
        let config = WorkerConfig::new(project, self.pwsh.as_deref())?;
        match config.mode {
            Mode::Host => self.pool.warm(config, project).await,
            Mode::Sandbox => Ok(()),
        }
    }

    pub(crate) async fn run(
        self: &Arc<Self>,
        call: Option<&Call>,
        conversation: Arc<Conversation>,
        request: PowerShellRequest,
    ) -> ToolResult<PowerShellResult> {
        let started = Instant::now();
        let project = conversation.project();
        let settings = &project.powershell;
        if project.settings.server(SERVER).mode == Mode::Sandbox {
            self.sandbox.require().map_err(crate::run::sandbox_error)?;
        }
        let config = WorkerConfig::new(&project, self.pwsh.as_deref())?;
        let resolve =
            |path| working_directory::resolve(Path::new(path), config.mode, settings.allowed_paths.as_deref());
        let folder = given(&request.working_directory).map(resolve).transpose()?;

        let timeout_seconds = choose_timeout_seconds(request.timeout_seconds, &project);
        let time_limit = Duration::from_secs(timeout_seconds.into());
        let max_concurrent = max_concurrent_scripts(&project);
        let slots = self.limiter.slots(project.name.clone(), max_concurrent);
        let Ok(slot) = timeout(time_limit, acquire_slot(call, slots)).await else {
            return Err(ToolError::failed(format!(
                "The script did not run: it timed out after {timeout_seconds} s, waiting behind the limit of \
                 {max_concurrent} at once."
            )));
        };
        let slot = slot?;

        let request = WorkerRequest {
            script: request.script,
            parameters: request.parameters,
            folder,
            timeout_ms: time_limit.saturating_sub(started.elapsed()).as_millis() as u64,
            max_chars: settings.output_chars.unwrap_or(config.limits.output_bytes),
            validates: settings.validates,
            blocks_dangerous: settings.blocks_dangerous,
            restricted: settings.restricted_commands.clone(),
        };
        let runner = self.clone();
        let run = async move |cancel| {
            let _slot = slot;
            let limits = config.limits;
            let script = runner.run_on_worker(&conversation, config, &request, &cancel).await?;
            Ok(script.into_result(limits, timeout_seconds, request.max_chars))
        };
        self.runs.run_to_completion(run).await
    }

    async fn run_on_worker(
        &self,
        conversation: &Arc<Conversation>,
        mut config: WorkerConfig,
        request: &WorkerRequest,
        cancel: &CancellationToken,
    ) -> ToolResult<FinishedScript> {
        let workspace = match config.mode {
            Mode::Sandbox => Some(LoanedWorkspace::lend(self.workspaces.of(conversation), config.limits).await?),
            Mode::Host => None,
        };
        config.workspace_root = workspace.as_ref().map(LoanedWorkspace::root_id);
        let mut worker = self.pool.acquire(conversation, &config, workspace.as_ref(), cancel).await?;
        let (streams, end) = worker.run(request, workspace.as_ref(), cancel).await;
        match end {
            ScriptEnd::Finished => self.pool.release(worker, conversation, workspace.clone()).await,
            ScriptEnd::MetLimit(_) | ScriptEnd::WorkerDied | ScriptEnd::Cancelled => worker.process.kill().await,
        }
        let mut script = FinishedScript { streams, met_limit: None, files: None };
        if let Some(workspace) = &workspace {
            let files = workspace.take_back().await?;
            script.met_limit = workspace.limit_exceeded_by(files.usage);
            script.files = Some(files);
        }
        match end {
            ScriptEnd::Cancelled => return Err(cancelled_error()),
            ScriptEnd::MetLimit(limit) => script.met_limit = Some(limit),
            ScriptEnd::Finished | ScriptEnd::WorkerDied => {}
        }
        Ok(script)
    }
}

fn choose_timeout_seconds(requested: Option<i64>, project: &Project) -> u32 {
    let workspace = project.settings.server("workspace");
    let mode = project.settings.server(SERVER).mode;
    let configured = project.powershell.timeout_seconds;
    let default = configured.unwrap_or(match mode {
        Mode::Host => DEFAULT_HOST_TIMEOUT_SECONDS,
        Mode::Sandbox => workspace.timeout_seconds.get(),
    });
    let max = match mode {
        Mode::Host => MAX_TIMEOUT_SECONDS,
        Mode::Sandbox => workspace.max_timeout_seconds.get().max(configured.unwrap_or(1)),
    };
    requested.unwrap_or(default.into()).clamp(1, max.into()) as u32
}
