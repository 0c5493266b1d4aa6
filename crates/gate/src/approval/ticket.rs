//! One call's place at an approval request, through which the answer reaches it.

use std::time::Duration;

use guichet_core::error::{Refusal, ToolError, ToolResult};
use tokio::{
    sync::{oneshot, watch},
    time::timeout,
};

use super::{
    queued_request::ApprovalSnapshot,
    request::{ApprovalAnswer, ApprovalScope},
};

/// Dropping the ticket says that its call no longer waits.
pub(crate) struct ApprovalTicket<'a> {
    queue_changed: &'a watch::Sender<()>,
    answer: oneshot::Receiver<ApprovalAnswer>,
    /// There is no snapshot if an answer for the session stood, so that nobody was asked.
    pub(crate) snapshot: Option<ApprovalSnapshot>,
    /// There is no request if any answer stood.
    pub(super) request: Option<PostedRequest>,
}

/// The request at which a ticket waits.
pub(super) struct PostedRequest {
    pub(super) id: String,
    pub(super) tool: String,
    /// Whether it is new, and no other call of its conversation waits. Only then is the client sent to the console, so
    /// that neither a retry nor a burst of calls opens one dialog after another.
    pub(super) is_first: bool,
}

impl<'a> ApprovalTicket<'a> {
    pub(super) fn new(
        queue_changed: &'a watch::Sender<()>,
        answer: oneshot::Receiver<ApprovalAnswer>,
        snapshot: Option<ApprovalSnapshot>,
        request: Option<PostedRequest>,
    ) -> Self {
        Self { queue_changed, answer, snapshot, request }
    }

    /// Takes the answer if it is there already.
    pub(crate) fn try_answer(&mut self) -> Option<ToolResult<ApprovalScope>> {
        self.answer.try_recv().ok().map(scope_or_denial)
    }

    pub(super) async fn wait(mut self, max_wait: Duration) -> ToolResult<ApprovalScope> {
        match timeout(max_wait, &mut self.answer).await {
            Ok(Ok(answer)) => scope_or_denial(answer),
            Ok(Err(_)) => Err(ToolError::refused(
                Refusal::Cancelled,
                "This call did not run: the operator allowed it once, and an identical call took that approval.",
            )),
            Err(_) => {
                // An answer given in this very instant must not be lost.
                self.answer.close();
                let pending = || ToolError::refused(Refusal::Pending, "This call is pending the operator's approval.");
                self.try_answer().unwrap_or_else(|| Err(pending()))
            }
        }
    }
}

impl Drop for ApprovalTicket<'_> {
    fn drop(&mut self) {
        // The channel is closed first, so that a watcher who looks at once finds that the call has left.
        if !self.answer.is_terminated() {
            self.answer.close();
        }
        self.queue_changed.send_replace(());
    }
}

fn scope_or_denial(answer: ApprovalAnswer) -> ToolResult<ApprovalScope> {
    match answer {
        ApprovalAnswer::Allow(scope) => Ok(scope),
        ApprovalAnswer::Deny { reason } => {
            let reason = reason.map(|reason| format!(" The operator says: {reason}")).unwrap_or_default();
            let message =
                format!("The operator denied this call, and it did not run. Do not try it another way.{reason}");
            Err(ToolError::refused(Refusal::Denied, message))
        }
    }
}
