//! Runs bash and Python in a sandbox.

mod prepared;
mod result;

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use guichet_core::{
    conversation::Conversation,
    error::ToolResult,
    tool::{call::Call, limiter::ConcurrencyLimiter},
};
use guichet_os::process::supervised::SupervisedChild;
use guichet_sandbox::{Limits, Sandbox};
use guichet_store::workspace::Workspaces;
use tempfile::NamedTempFile;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub(crate) use self::{prepared::Language, result::CommandResult};
use self::{
    prepared::{PreparedSandbox, SandboxPool},
    result::FinishedCommand,
};
use crate::{
    flow_sources::note_every_file,
    run::{RunTracker, acquire_slot, cancelled_error, limit::Limit, loan::LoanedWorkspace, sandbox_error},
};

const MAX_COMMANDS_PER_AGENT: usize = 16;

pub(crate) struct CommandRequest {
    pub(crate) language: Language,
    pub(crate) source: String,
    pub(crate) timeout_seconds: Option<NonZeroU32>,
}

pub(crate) struct CommandRunner {
    workspaces: Workspaces,
    sandbox: Arc<Sandbox>,
    runs: RunTracker,
    pool: SandboxPool,
    /// Limits how many commands each agent runs at once.
    limiter: ConcurrencyLimiter,
}

impl CommandRunner {
    pub(crate) fn new(workspaces: Workspaces, sandbox: Arc<Sandbox>, runs: RunTracker) -> Self {
        Self { workspaces, sandbox, runs, pool: SandboxPool::default(), limiter: ConcurrencyLimiter::default() }
    }

    pub(crate) fn close(&self) {
        self.pool.clear();
    }

    pub(crate) async fn run(
        self: &Arc<Self>,
        call: Option<&Call>,
        conversation: Arc<Conversation>,
        request: CommandRequest,
    ) -> ToolResult<CommandResult> {
        let slots = self.limiter.slots(conversation.key.agent_key(), MAX_COMMANDS_PER_AGENT);
        let slot = acquire_slot(call, slots).await?;
        if let Some(call) = call {
            note_every_file(&self.workspaces, call).await?;
        }
        let project = conversation.project();
        let settings = project.settings.server("workspace");
        let limits = Limits::of(&project.settings);
        let timeout_seconds = request.timeout_seconds.unwrap_or(settings.timeout_seconds);
        let timeout_seconds = timeout_seconds.min(settings.max_timeout_seconds).get();
        let runner = self.clone();
        let run = async move |cancel| {
            let _slot = slot;
            let workspace = LoanedWorkspace::lend(runner.workspaces.of(&conversation), limits).await?;
            let (process, _program_file) = runner.start(&workspace, &request).map_err(sandbox_error)?;
            runner.prepare_next_sandbox(&workspace, request.language);
            supervise(process, &workspace, timeout_seconds, &cancel).await
        };
        self.runs.run_to_completion(run).await
    }

    fn start(
        &self,
        workspace: &LoanedWorkspace,
        request: &CommandRequest,
    ) -> std::io::Result<(SupervisedChild, NamedTempFile)> {
        let prepared = match self.pool.take(workspace, request.language) {
            Some(prepared) => prepared,
            None => PreparedSandbox::start(&self.sandbox, workspace, request.language)?,
        };
        prepared.run(&request.source)
    }

    fn prepare_next_sandbox(&self, workspace: &LoanedWorkspace, language: Language) {
        match PreparedSandbox::start(&self.sandbox, workspace, language) {
            Ok(prepared) => self.pool.put(prepared),
            Err(error) => tracing::debug!(%error, "The next command's sandbox could not be prepared."),
        }
    }
}

/// Waits until the program ends, meets a limit or is cancelled, and then saves the workspace.
async fn supervise(
    mut process: SupervisedChild,
    workspace: &LoanedWorkspace,
    timeout_seconds: u32,
    cancel: &CancellationToken,
) -> ToolResult<CommandResult> {
    let process_id = process.id;
    let mut exit_code = None;
    let mut stopped_by = None;
    tokio::select! {
        code = process.wait() => exit_code = Some(code),
        limit = workspace.until_limit_exceeded(process_id) => stopped_by = Some(limit),
        () = sleep(Duration::from_secs(timeout_seconds.into())) => stopped_by = Some(Limit::Time),
        () = cancel.cancelled() => {}
    }
    process.kill().await;
    let files = workspace.take_back().await?;
    let output = process.take_output();
    if cancel.is_cancelled() {
        return Err(cancelled_error());
    }
    if exit_code == Some(1) && Sandbox::failed_to_start(&output) {
        return Err(sandbox_error(output.stderr));
    }
    let met_limit = stopped_by.or(workspace.limit_exceeded_by(files.usage));
    let command = FinishedCommand { output, exit_code, met_limit, files };
    Ok(command.into_result(workspace.limits, timeout_seconds))
}
