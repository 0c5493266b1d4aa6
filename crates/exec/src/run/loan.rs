//! Watches a running program until it is done, its time is up or it passes a limit.

use std::time::Duration;

use guichet_core::error::{Blame, Refusal, ToolError, ToolResult};
use guichet_os::process::tree::ProcessId;
use guichet_sandbox::{Limits, SandboxUsage, WorkspaceMount, user_for};
use guichet_store::workspace::{Loan, Returned, Usage, Workspace};
use tokio::time::{Instant, sleep};

use crate::limits::Limit;

const FIRST_POLL_DELAY: Duration = Duration::from_millis(25);

/// A workspace while a sandbox has it.
#[derive(Clone)]
pub(crate) struct Lent {
    workspace: Workspace,
    pub(crate) loan: Loan,
    pub(crate) limits: Limits,
}

impl Lent {
    pub(crate) async fn begin(workspace: Workspace, limits: Limits) -> ToolResult<Self> {
        Ok(Self { loan: workspace.with(|workspace| workspace.lend(user_for)).await?, workspace, limits })
    }

    pub(crate) fn mount(&self) -> WorkspaceMount<'_> {
        WorkspaceMount { root: &self.loan.root, user: self.loan.user }
    }

    pub(crate) async fn end(&self) -> ToolResult<Returned> {
        let loan = self.loan.clone();
        self.workspace.with(move |workspace| workspace.take_back(&loan)).await
    }

    /// Returns when a limit is passed. The kernel holds each process to them, but not all together.
    pub(crate) async fn watch(&self, sandbox: ProcessId) -> Limit {
        let mut pause = FIRST_POLL_DELAY;
        loop {
            sleep(pause).await;
            let began = Instant::now();
            if let Some(limit) = self.look(sandbox).await {
                return limit;
            }
            // A large workspace must not keep a core busy.
            pause = (3 * began.elapsed()).clamp(FIRST_POLL_DELAY, 10 * FIRST_POLL_DELAY);
        }
    }

    pub(crate) async fn look(&self, sandbox: ProcessId) -> Option<Limit> {
        let loan = self.loan.clone();
        let limits = self.limits;
        let look = move |workspace: &Workspace| {
            let load = SandboxUsage::measure(sandbox, &loan.root, limits.memory_bytes);
            if load.threads > limits.processes {
                return Ok(Some(Limit::Processes));
            }
            if load.memory_bytes > limits.memory_bytes {
                return Ok(Some(Limit::Memory));
            }
            let usage = workspace.usage()?;
            Ok(Limit::passed_by(Usage { bytes: usage.bytes.saturating_add(load.unlinked_bytes), ..usage }, &loan))
        };
        self.workspace.glance(look).await.unwrap_or(Some(Limit::Disk))
    }
}

pub(crate) fn cancelled() -> ToolError {
    ToolError::refused(Refusal::Cancelled, "The call was cancelled.")
}

pub(crate) fn no_sandbox(cause: impl ToString) -> ToolError {
    let message = "The sandbox cannot start on this machine, so nothing ran. Tell the user.";
    ToolError::failed(message).with_detail(cause.to_string().trim()).blaming(Blame::Setup)
}
