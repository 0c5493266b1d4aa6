//! Whoever waits for a call's reply, and how long they will wait.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use guichet_core::{
    conversation::Conversation,
    error::{Refusal, ToolError, ToolResult},
    tool::{
        call::{Call, Progress},
        relay::Relay,
    },
};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout_at},
};
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use crate::{
    Gate,
    output::presenter::Presented,
    pipeline::{task::Passed, unfinished::UnfinishedCall},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Caller {
    /// Stops the call wherever it is.
    pub(crate) cancel: CancellationToken,
    /// See [`crate::Request::is_cancel_explicit`].
    pub(crate) is_cancel_explicit: bool,
    /// Says that nobody waits for the reply. A call that has not started then never will.
    pub(crate) left: CancellationToken,
    pub(crate) recipient: Recipient,
    /// Keeps a server that stops gently waiting for the reply.
    pub(crate) visit: Option<TaskTrackerToken>,
}

/// Says on being dropped that the caller has left, unless it has cancelled first. A door does both in the end, and
/// which came first decides whether a joined call goes on.
pub(crate) struct Leaving {
    pub(crate) left: CancellationToken,
    pub(crate) cancel: CancellationToken,
}

impl Drop for Leaving {
    fn drop(&mut self) {
        if !self.cancel.is_cancelled() {
            self.left.cancel();
        }
    }
}

pub(crate) enum Recipient {
    /// A client, which gets the outcome as it is presented.
    Client(oneshot::Sender<Presented>),
    /// A script or a route of Guichet's, which gets the outcome as it is.
    Internal(oneshot::Sender<Passed>),
    /// The identical call that will come for it.
    Joiner(Arc<UnfinishedCall>),
    Nobody,
}

impl Caller {
    pub(crate) fn is_a_client(&self) -> bool {
        matches!(self.recipient, Recipient::Client(_))
    }

    pub(crate) fn awaits_reply(&self) -> bool {
        self.is_a_client() && !self.left.is_cancelled()
    }

    pub(crate) async fn finish(&mut self, gate: &Gate, conversation: &Conversation, passed: Passed) {
        std::mem::replace(&mut self.recipient, Recipient::Nobody).send(gate, conversation, passed).await;
        self.visit = None;
    }
}

impl Recipient {
    /// A recipient that has left is no error: the audit log has the outcome.
    pub(crate) async fn send(self, gate: &Gate, conversation: &Conversation, passed: Passed) {
        match self {
            Self::Client(reply) => {
                let granted = passed.granted.as_ref().map(|(tool, access)| (tool.spec(), *access));
                let _ = reply.send(Box::pin(gate.present(conversation, granted, passed.outcome)).await);
            }
            Self::Internal(reply) => drop(reply.send(passed)),
            Self::Joiner(unfinished) => unfinished.finish(passed.outcome),
            Self::Nobody => {}
        }
    }
}

/// The moment by which a client must have a reply of some kind, if there is one.
#[derive(Clone, Copy)]
pub(crate) struct ReplyDeadline(Option<(Instant, Duration)>);

impl ReplyDeadline {
    pub(crate) fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.map(|timeout| (Instant::now() + timeout, timeout)))
    }

    pub(crate) fn time_left(self) -> Duration {
        self.0.map_or(Duration::MAX, |(deadline, _)| deadline.saturating_duration_since(Instant::now()))
    }

    /// Gives up on a step that comes before the call runs.
    pub(crate) async fn bound<T>(self, step: impl Future<Output = ToolResult<T>>) -> ToolResult<T> {
        let Some((deadline, _)) = self.0 else { return step.await };
        let late = |_| ToolError::failed("The call could not be checked in time, and did not run. Make it again.");
        timeout_at(deadline, step).await.map_err(late)?
    }

    /// A reply would end a question that the client has open. If the deadline passes during one, the time begins anew.
    pub(crate) async fn passed(self, relay: Option<&Relay>) {
        let Some((mut deadline, timeout)) = self.0 else { return pending().await };
        loop {
            sleep_until(deadline).await;
            let Some(relay) = relay.filter(|relay| *relay.open_questions.borrow() > 0) else { return };
            // The relay holds the sender, so this ends only when the questions have.
            let _ = relay.open_questions.subscribe().wait_for(|open| *open == 0).await;
            deadline = Instant::now() + timeout;
        }
    }
}

pub(crate) fn caller_left() -> ToolError {
    ToolError::refused(Refusal::Cancelled, "The caller left before the call could start. It did not run.")
}

pub(crate) async fn report_waiting(call: &Call, progress: Progress) -> Infallible {
    loop {
        if let Some(listener) = call.listener() {
            listener.tell(progress.clone()).await;
        }
        sleep(PROGRESS_INTERVAL).await;
    }
}
