//! Holds each agent to its rate of calls, and to a number of calls at once.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use guichet_core::{
    conversation::ConversationKey,
    error::{Refusal, ToolError, ToolResult},
    names::AgentKey,
    tool::limiter::ConcurrencyLimiter,
};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};

const WINDOW_LENGTH: Duration = Duration::from_secs(60);
const MAX_CONCURRENT_CALLS_PER_AGENT: usize = 64;
/// Anyone can be turned away, so without a limit anyone could fill the disk with audit rows.
const MAX_REJECTION_ROWS_PER_MINUTE: u32 = 60;

#[derive(Default)]
pub(crate) struct Throttle {
    windows: Mutex<HashMap<AgentKey, RateWindow>>,
    concurrency: ConcurrencyLimiter,
    rejection_rows: Mutex<RateWindow>,
}

/// The moments of the calls that were admitted in the last minute.
#[derive(Default)]
struct RateWindow(VecDeque<Instant>);

impl RateWindow {
    /// Admits a call, or says how long it is until one will be.
    fn admit(&mut self, limit: u32) -> Result<(), Duration> {
        while self.0.pop_front_if(|moment| moment.elapsed() >= WINDOW_LENGTH).is_some() {}
        if let Some(excess) = self.0.len().checked_sub(limit as usize) {
            return Err(WINDOW_LENGTH.saturating_sub(self.0[excess].elapsed()));
        }
        self.0.push_back(Instant::now());
        Ok(())
    }
}

impl Throttle {
    pub(crate) fn admit_call(&self, caller: &ConversationKey, calls_per_minute: u32) -> ToolResult<()> {
        if calls_per_minute == 0 {
            return Ok(());
        }
        let admission = self.windows.lock().entry(caller.agent_key()).or_default().admit(calls_per_minute);
        admission.map_err(|wait| {
            let seconds = wait.as_secs_f32().ceil();
            let message =
                format!("Too many calls: the limit is {calls_per_minute} a minute. Try again in {seconds} s.");
            ToolError::refused(Refusal::RateLimited, message)
        })
    }

    pub(crate) fn slots(&self, caller: &ConversationKey) -> Arc<Semaphore> {
        self.concurrency.slots(caller.agent_key(), MAX_CONCURRENT_CALLS_PER_AGENT)
    }

    /// Whether one more request that a door refused may be audited.
    pub(crate) fn admit_rejection_row(&self) -> bool {
        self.rejection_rows.lock().admit(MAX_REJECTION_ROWS_PER_MINUTE).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_is_admitted_a_minute_after_the_oldest_admitted_one() {
        let mut window = RateWindow::default();
        let seconds = Duration::from_secs;
        assert_eq!(window.admit(2), Ok(()));
        advance(seconds(20)).await;
        assert_eq!(window.admit(2), Ok(()));
        assert_eq!(window.admit(2), Err(seconds(40)));
        assert_eq!(window.admit(1), Err(seconds(60)));
        advance(seconds(40)).await;
        assert_eq!(window.admit(2), Ok(()));
        assert_eq!(window.admit(2), Err(seconds(20)));
    }
}
