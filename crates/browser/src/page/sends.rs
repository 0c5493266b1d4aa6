//! A call's part in confirming sends: it starts the watch, and waits for the answers on what it set off.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    tool::call::Call,
};
use tokio::time::{Instant, timeout};

use super::{Page, settle::settle};
use crate::state::{sends::RunningAction, tab::state::SendWatch};

/// This is enough for the gate to pass a send that needs no answer.
const UNASKED_SEND_TIMEOUT: Duration = Duration::from_millis(500);

/// Starts holding sends on the call's site, if the operator confirms them there.
pub(crate) async fn watch_sends(page: &Page, call: &Call) -> ToolResult<()> {
    if call.confirms_sends {
        page.context.intercept_all_requests().await?;
        page.context.sends.watch_site(call)?;
    } else {
        page.context.sends.stand_by(call);
    }
    Ok(())
}

/// Has the page's sends count as the call's doing. This must come before the action's first input.
pub(crate) async fn begin_action(page: &mut Page, call: &Call) -> ToolResult<()> {
    watch_sends(page, call).await?;
    if call.confirms_sends {
        page.tab.update(|state| state.send_watch = SendWatch::On);
    }
    page.action = page.context.sends.begin_action(&page.context, &page.tab, call);
    Ok(())
}

/// The cause of a failure may be a send that was held or denied.
pub(crate) fn add_send_reports(page: &Page, mut error: ToolError) -> ToolError {
    for report in page.context.sends.take_reports(&page.tab) {
        if let Some(advice) = report.advice()
            && !error.message.contains(advice)
        {
            error.message = format!("{} {advice}", error.message);
        }
        error.detail = Some(match error.detail {
            Some(detail) => format!("{detail}\n{report}"),
            None => report.to_string(),
        });
    }
    error
}

/// Waits until the operator has answered on every send of this tab, and the page has taken that in. Returns whether
/// any was held.
pub(crate) async fn await_held_sends(page: &Page, time_limit: Duration) -> bool {
    if !page.context.sends.holds_any(&page.tab) {
        return false;
    }
    if timeout(time_limit, page.context.sends.until_none_held(&page.tab)).await.is_ok() {
        settle(page, Instant::now()).await;
    }
    true
}

/// One reply's wait for the sends that were held during its call.
pub(super) struct SendWait<'a> {
    page: &'a Page,
    /// Counts the sends that had been decided when the page last settled.
    decided: u64,
    deadline: Option<Instant>,
}

impl<'a> SendWait<'a> {
    pub(super) fn new(page: &'a Page) -> Self {
        let soon = Instant::now() + UNASKED_SEND_TIMEOUT;
        let deadline = match &page.action {
            Some(action) => action.reply_deadline.map(|deadline| deadline.max(soon)),
            None => Some(soon),
        };
        Self { page, decided: 0, deadline }
    }

    fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Returns whether sends were decided, so that the page has to settle again.
    pub(super) async fn await_answers(&mut self) -> bool {
        let Page { context, tab, start, action, .. } = self.page;
        let action = action.as_ref();
        if context.sends.holds_since(tab, start.time, action) {
            // What the page sends while the operator reads is not the action's doing.
            let _paused = action.map(RunningAction::pause);
            let answered = context.sends.until_none_held_since(tab, start.time, action);
            if timeout(self.time_left(), answered).await.is_err() {
                return false;
            }
            self.decided = action.map_or(0, RunningAction::sends_decided);
            return true;
        }
        // A quick answer may have come while the page was settling, and cut that short.
        let decided = action.map_or(0, RunningAction::sends_decided);
        let has_new_answers = decided != self.decided;
        self.decided = decided;
        has_new_answers && !self.time_left().is_zero()
    }
}
