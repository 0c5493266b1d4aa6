//! Says how long a client will wait for a reply before it gives up.

use std::{future::pending, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    tool::relay::Relay,
};
use tokio::time::{Instant, sleep_until, timeout_at};

/// The moment by which a client must have a reply of some kind.
#[derive(Clone, Copy)]
pub(super) enum ReplyDeadline {
    Never,
    At { deadline: Instant, timeout: Duration },
}

impl ReplyDeadline {
    pub(super) fn after(timeout: Option<Duration>) -> Self {
        timeout.map_or(Self::Never, |timeout| Self::At { deadline: Instant::now() + timeout, timeout })
    }

    pub(super) fn time_left(self) -> Duration {
        match self {
            Self::Never => Duration::MAX,
            Self::At { deadline, .. } => deadline.saturating_duration_since(Instant::now()),
        }
    }

    /// Gives up at the deadline on a step that comes before the call runs.
    pub(super) async fn limit<T>(self, step: impl Future<Output = ToolResult<T>>) -> ToolResult<T> {
        let Self::At { deadline, .. } = self else { return step.await };
        let too_late = |_| ToolError::failed("The call could not be checked in time, and did not run. Make it again.");
        timeout_at(deadline, step).await.map_err(too_late)?
    }

    /// A reply would end a question that the client has open. If the deadline passes during one, the time begins anew.
    pub(super) async fn until_passed(self, relay: Option<&Relay>) {
        let Self::At { mut deadline, timeout } = self else { return pending().await };
        loop {
            sleep_until(deadline).await;
            let Some(relay) = relay else { return };
            if *relay.open_questions.borrow() == 0 {
                return;
            }
            // The relay holds the sender, so this cannot fail, and ends only when the questions have.
            let _ = relay.open_questions.subscribe().wait_for(|open| *open == 0).await;
            deadline = Instant::now() + timeout;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_step_is_given_up_at_the_deadline() {
        let start = Instant::now();
        let timeout = Duration::from_secs(50);
        let error = ReplyDeadline::after(Some(timeout)).limit(pending::<ToolResult<()>>()).await.unwrap_err();
        assert_eq!(error.message, "The call could not be checked in time, and did not run. Make it again.");
        assert_eq!(start.elapsed(), timeout);
    }
}
