//! Lends a workspace to a sandbox, and holds the sandbox to its limits meanwhile.

use std::time::Duration;

use guichet_core::error::ToolResult;
use guichet_os::{fs::stamp::FileId, process::tree::ProcessId};
use guichet_sandbox::{Limits, SandboxUsage, WorkspaceMount, user_for};
use guichet_store::workspace::{RunAccess, RunChanges, Usage, Workspace};
use tokio::time::{Instant, sleep};

use super::limit::Limit;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(25);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A workspace while a sandbox has it.
#[derive(Clone)]
pub(crate) struct LoanedWorkspace {
    workspace: Workspace,
    loan: RunAccess,
    pub(crate) limits: Limits,
}

impl LoanedWorkspace {
    pub(crate) async fn lend(workspace: Workspace, limits: Limits) -> ToolResult<Self> {
        let loan = workspace.with(|workspace| workspace.prepare_run(user_for)).await?;
        Ok(Self { workspace, loan, limits })
    }

    pub(crate) fn mount(&self) -> WorkspaceMount<'_> {
        WorkspaceMount { root: &self.loan.root, user: self.loan.user }
    }

    /// Identifies the workspace's folder. The id changes if the folder is made again.
    pub(crate) fn root_id(&self) -> FileId {
        self.loan.root_id
    }

    /// Holds the workspace to its quota, and saves it.
    pub(crate) async fn take_back(&self) -> ToolResult<RunChanges> {
        let loan = self.loan.clone();
        self.workspace.with(move |workspace| workspace.finish_run(&loan)).await
    }

    pub(crate) fn limit_exceeded_by(&self, usage: Usage) -> Option<Limit> {
        Limit::exceeded_by(usage, self.loan.limits)
    }

    /// Returns when a limit is exceeded. The kernel holds each process to the limits, but not all of them together.
    pub(crate) async fn until_limit_exceeded(&self, sandbox: ProcessId) -> Limit {
        let mut interval = MIN_POLL_INTERVAL;
        loop {
            sleep(interval).await;
            let started = Instant::now();
            if let Some(limit) = self.check_limits(sandbox).await {
                return limit;
            }
            // Checking a large workspace must not keep a core busy.
            interval = (3 * started.elapsed()).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        }
    }

    /// Gives the limit that the sandbox exceeds now, if there is one.
    pub(crate) async fn check_limits(&self, sandbox: ProcessId) -> Option<Limit> {
        let loan = self.loan.clone();
        let limits = self.limits;
        let check = move |workspace: &Workspace| {
            let load = SandboxUsage::measure(sandbox, &loan.root, limits.memory_bytes);
            if load.threads > limits.processes {
                return Ok(Some(Limit::Processes));
            }
            if load.memory_bytes > limits.memory_bytes {
                return Ok(Some(Limit::Memory));
            }
            let mut usage = workspace.usage()?;
            usage.bytes = usage.bytes.saturating_add(load.unlinked_bytes);
            Ok(Limit::exceeded_by(usage, loan.limits))
        };
        // A workspace that cannot be measured counts as full, so that the guard fails closed.
        self.workspace.with_local_copy(check).await.unwrap_or(Some(Limit::Disk))
    }
}
