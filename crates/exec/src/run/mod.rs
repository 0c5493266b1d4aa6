//! Holds what every run of a program has, whether it is bash, Python or PowerShell.

pub(crate) mod limit;
pub(crate) mod loan;
pub(crate) mod report;

use std::sync::Arc;

use guichet_core::{
    error::{ErrorCause, Refusal, ToolError, ToolResult},
    tool::call::Call,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Gives each run a task of its own, which outlasts a cancelled call for as long as it needs to clean up.
#[derive(Clone, Default)]
pub(crate) struct RunTracker(TaskTracker);

impl RunTracker {
    /// A call is cancelled by dropping it. `run` has its token cancelled instead, so that it can end its processes and
    /// save its files.
    pub(crate) async fn run_to_completion<T, Run>(&self, run: impl FnOnce(CancellationToken) -> Run) -> ToolResult<T>
    where
        T: Send + 'static,
        Run: Future<Output = ToolResult<T>> + Send + 'static,
    {
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        // The task fails only by a panic, which has been printed already.
        let outcome = self.0.spawn(run(cancel)).await;
        outcome.unwrap_or_else(|_| Err(ToolError::failed("The run failed through a fault in Guichet.")))
    }

    /// Waits for every run to end.
    pub(crate) async fn close(&self) {
        self.0.close();
        self.0.wait().await;
    }
}

/// Takes one of `slots` for a call. A check, such as that of `doctor`, has no call and takes no slot.
pub(crate) async fn acquire_slot(
    call: Option<&Call>,
    slots: Arc<Semaphore>,
) -> ToolResult<Option<OwnedSemaphorePermit>> {
    let Some(call) = call else { return Ok(None) };
    call.acquire(slots).await.map(Some)
}

pub(crate) fn cancelled_error() -> ToolError {
    ToolError::refused(Refusal::Cancelled, "The call was cancelled.")
}

pub(crate) fn sandbox_error(cause: impl ToString) -> ToolError {
    let message = "The sandbox cannot start on this machine, so nothing ran. Tell the user.";
    ToolError::failed(message).with_detail(cause.to_string().trim()).caused_by(ErrorCause::Setup)
}
