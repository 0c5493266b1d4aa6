//! Tracks the calls in flight, so that the server can stop. It first drains them, and then cancels what is left.

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    tool::call::Call,
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

#[derive(Default)]
pub(super) struct CallTracker {
    /// Holds the task of every call.
    pub(super) tasks: TaskTracker,
    /// Counts the calls that came through a door and have not had their reply.
    door_calls: TaskTracker,
    pub(super) draining: CancellationToken,
    pub(super) closing: CancellationToken,
}

impl CallTracker {
    /// Returns a token that keeps [`Self::drain`] waiting until it is dropped.
    pub(super) fn drain_token(&self) -> TaskTrackerToken {
        self.door_calls.token()
    }

    /// Refuses a new call while the server drains. A running script may still make its own.
    pub(super) fn check_not_draining(&self, call: &Call) -> ToolResult<()> {
        if !call.is_nested() && self.draining.is_cancelled() { Err(server_stopping()) } else { Ok(()) }
    }

    /// Returns once the call is cancelled, its session ends or the server closes, and says which it was.
    pub(super) async fn until_interrupted(&self, call: &Call, cancel: &CancellationToken) -> ToolError {
        let cause = tokio::select! {
            () = cancel.cancelled() => "The call was cancelled.",
            () = call.conversation.ended.cancelled() => "The session ended during the call.",
            () = self.closing.cancelled() => "Guichet stopped during the call.",
        };
        ToolError::refused(Refusal::Cancelled, cause)
    }

    /// Returns whether any call had to be waited for.
    pub(super) async fn drain(&self) -> bool {
        let was_busy = !self.door_calls.is_empty();
        self.draining.cancel();
        self.door_calls.close();
        self.door_calls.wait().await;
        was_busy
    }

    pub(super) async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

pub(super) fn server_stopping() -> ToolError {
    ToolError::refused(Refusal::Cancelled, "Guichet is stopping, so the call did not run. Try again in a moment.")
}
