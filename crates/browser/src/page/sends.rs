//! A call's part in confirming sends: it starts the watch, and waits for the answers on what it set off.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    tool::call::Call,
};
use tokio::time::{Instant, timeout};

use super::Page;
use crate::state::{sends::RunningAction, tab::state::SendWatch};

/// Enough for the gate to pass a send that needs no answer.
const UNASKED_SEND_TIMEOUT: Duration = Duration::from_millis(500);

/// One reply's wait for the sends that were held during its call.
pub(super) struct SendWait<'a> {
    page: &'a Page,
    /// How many sends had been decided when the page last settled.
    decided: u64,
    deadline: Option<Instant>,
}

impl Page {
    /// Starts holding sends on the call's site, if the operator confirms them there.
    pub(crate) async fn watch_sends(&self, call: &Call) -> ToolResult<()> {
        if call.confirms_sends {
            self.context.intercept_all_requests().await?;
            self.context.sends.watch_site(call)?;
        } else {
            self.context.sends.stand_by(call);
        }
        Ok(())
    }

    /// It must come before the action's first input.
    pub(crate) async fn begin_action(&mut self, call: &Call) -> ToolResult<()> {
        self.watch_sends(call).await?;
        if call.confirms_sends {
            self.tab.change(|state| state.send_watch = SendWatch::On);
        }
        self.action = self.context.sends.begin_action(&self.context, &self.tab, call);
        Ok(())
    }

    /// The cause of a failure may be a send that was held or denied.
    pub(crate) fn explain_sends(&self, mut error: ToolError) -> ToolError {
        for report in self.context.sends.take_reports(&self.tab) {
            if let Some(advice) = report.advice().filter(|advice| !error.message.contains(advice)) {
                error.message = format!("{} {advice}", error.message);
            }
            error.detail =
                Some(error.detail.map_or_else(|| report.to_string(), |detail| format!("{detail}\n{report}")));
        }
        error
    }

    /// Waits until the operator has answered on every send of this tab, and the page has taken that in. Returns
    /// whether any was held.
    pub(crate) async fn await_held_sends(&self, time_limit: Duration) -> bool {
        if !self.context.sends.holds_any(&self.tab) {
            return false;
        }
        if timeout(time_limit, self.context.sends.until_none_held(&self.tab)).await.is_ok() {
            self.settle(Instant::now()).await;
        }
        true
    }

    pub(super) fn send_wait(&self) -> SendWait<'_> {
        let soon = Instant::now() + UNASKED_SEND_TIMEOUT;
        let deadline = self.action.as_ref().map_or(Some(soon), |action| Some(action.reply_deadline?.max(soon)));
        SendWait { page: self, decided: 0, deadline }
    }
}

impl SendWait<'_> {
    fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Returns whether sends were decided, so that the page has to settle again.
    pub(super) async fn await_answers(&mut self) -> bool {
        let Page { context, tab, began, action, .. } = self.page;
        let sends = &context.sends;
        if sends.holds_since(tab, began.moment, action.as_ref()) {
            // What the page sends while the operator reads is not the action's doing.
            let _paused = action.as_ref().map(RunningAction::pause);
            let answered = sends.until_none_held_since(tab, began.moment, action.as_ref());
            if timeout(self.time_left(), answered).await.is_err() {
                return false;
            }
            self.decided = action.as_ref().map_or(0, RunningAction::sends_decided);
            return true;
        }
        // A quick answer may have come while the page was settling, and cut that short.
        let decided = action.as_ref().map_or(0, RunningAction::sends_decided);
        std::mem::replace(&mut self.decided, decided) != decided && !self.time_left().is_zero()
    }
}
