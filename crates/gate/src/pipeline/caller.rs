//! Whoever waits for a call's reply, and how the reply reaches them.

use std::{mem, sync::Arc};

use guichet_core::{
    conversation::Conversation,
    error::{Refusal, ToolError, ToolResult},
    tool::output::Output,
};
use tokio::sync::oneshot;
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use super::unfinished::UnfinishedCall;
use crate::output::{CallResponse, GrantedTool, Presenter};

pub(super) const CALL_LOST: &str = "Guichet failed on this call. It may or may not have run.";

pub(super) struct Caller {
    /// Stops the call wherever it is.
    pub(super) cancel: CancellationToken,
    /// See [`super::CallRequest::is_cancel_explicit`].
    pub(super) is_cancel_explicit: bool,
    /// Says that nobody waits for the reply. A call that has not started then never will.
    pub(super) left: CancellationToken,
    pub(super) recipient: Recipient,
    /// Keeps a server that drains waiting for the reply.
    pub(super) drain_token: Option<TaskTrackerToken>,
}

pub(super) enum Recipient {
    /// A client, which gets the outcome as it is presented.
    Client(oneshot::Sender<CallResponse>),
    /// A script or a route of Guichet's, which gets the outcome as it is.
    Internal(oneshot::Sender<CallOutcome>),
    /// The identical call that will come for the outcome.
    Joiner(Arc<UnfinishedCall>),
    Nobody,
}

pub(super) struct CallOutcome {
    pub(super) result: ToolResult<Output>,
    /// This is `None` if the tool does not exist, or was not granted.
    pub(super) granted: Option<GrantedTool>,
}

/// Says on being dropped that the caller has left, unless it has cancelled first. A door does both in the end, and
/// which came first decides whether a joined call goes on.
pub(super) struct CallerLeftGuard {
    pub(super) left: CancellationToken,
    pub(super) cancel: CancellationToken,
}

impl Drop for CallerLeftGuard {
    fn drop(&mut self) {
        if !self.cancel.is_cancelled() {
            self.left.cancel();
        }
    }
}

impl Caller {
    pub(super) fn is_client(&self) -> bool {
        matches!(self.recipient, Recipient::Client(_))
    }

    pub(super) fn awaits_reply(&self) -> bool {
        self.is_client() && !self.left.is_cancelled()
    }

    pub(super) async fn reply(&mut self, presenter: &Presenter, conversation: &Conversation, outcome: CallOutcome) {
        let recipient = mem::replace(&mut self.recipient, Recipient::Nobody);
        recipient.send(presenter, conversation, outcome).await;
        self.drain_token = None;
    }
}

impl Recipient {
    pub(super) async fn send(self, presenter: &Presenter, conversation: &Conversation, outcome: CallOutcome) {
        let is_delivered = match self {
            Self::Client(sender) => {
                let response = Box::pin(presenter.present(conversation, outcome.granted.as_ref(), outcome.result));
                sender.send(response.await).is_ok()
            }
            Self::Internal(sender) => sender.send(outcome).is_ok(),
            Self::Joiner(unfinished) => return unfinished.finish(outcome.result),
            Self::Nobody => return,
        };
        if !is_delivered {
            tracing::debug!("The caller left before its reply. The audit log has the outcome.");
        }
    }
}

pub(super) fn caller_left() -> ToolError {
    ToolError::refused(Refusal::Cancelled, "The caller left before the call could start. It did not run.")
}

pub(super) fn call_lost() -> ToolError {
    ToolError::failed(CALL_LOST)
}
