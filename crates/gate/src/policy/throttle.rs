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

const MINUTE: Duration = Duration::from_secs(60);
const MAX_CONCURRENT_CALLS: usize = 64;
/// Anyone can be turned away, so without a limit anyone could fill the disk with audit rows.
const STRANGERS_A_MINUTE: u32 = 60;

#[derive(Default)]
pub(crate) struct Throttle {
    windows: Mutex<HashMap<AgentKey, Window>>,
    calls: ConcurrencyLimiter,
    strangers: Mutex<Window>,
}

/// The moments of the calls that were admitted in the last minute.
#[derive(Default)]
struct Window(VecDeque<Instant>);

impl Window {
    /// Admits a call, or says how long it is until one will be.
    fn admit(&mut self, limit: u32) -> Result<(), Duration> {
        while self.0.pop_front_if(|moment| moment.elapsed() >= MINUTE).is_some() {}
        if let Some(over) = self.0.len().checked_sub(limit as usize) {
            return Err(MINUTE.saturating_sub(self.0[over].elapsed()));
        }
        self.0.push_back(Instant::now());
        Ok(())
    }
}

impl Throttle {
    pub(crate) fn admit(&self, caller: &ConversationKey, calls_per_minute: u32) -> ToolResult<()> {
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
        self.calls.slots(caller.agent_key(), MAX_CONCURRENT_CALLS)
    }

    pub(crate) fn admits_stranger(&self) -> bool {
        self.strangers.lock().admit(STRANGERS_A_MINUTE).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_window_slides_and_a_refusal_costs_nothing() {
        let mut window = Window::default();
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
