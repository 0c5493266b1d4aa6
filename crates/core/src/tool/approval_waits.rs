//! Keeps track of the approvals for which a chain of calls waits, so that background work can stop its clock.

use std::{fmt, pin::pin, time::Duration};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

/// A request that the operator has yet to answer.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct AwaitedApproval {
    pub id: String,
    pub tool: String,
    /// Where the operator answers. It signs nobody in.
    pub link: Option<String>,
}

impl AwaitedApproval {
    /// Gives a sentence for the model, to follow one that says that something waits.
    pub fn advice(&self) -> String {
        match &self.link {
            Some(link) => format!("Tell the user to answer it at {link} (that page does not open for you)."),
            None => "Tell the user that it awaits approval.".to_owned(),
        }
    }
}

impl fmt::Display for AwaitedApproval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Waiting for the operator to approve {}", self.tool)?;
        match &self.link {
            Some(link) => write!(f, " at {link}"),
            None => f.write_str("."),
        }
    }
}

/// Says how long a call waits for the operator.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum WaitLimit {
    /// A client waits for a reply, so the call is answered as pending after `wait_seconds`.
    #[default]
    Configured,
    /// Nobody could repeat the call of a task or a worker, so it waits for the answer and its clock stands still.
    Unlimited,
}

/// Lists the approvals for which a chain of calls waits. Clones share the list, so every call that a script starts
/// reports to the same one.
#[derive(Clone, Debug, Default)]
pub struct ApprovalWaits {
    pub limit: WaitLimit,
    open: watch::Sender<Vec<AwaitedApproval>>,
}

/// Lists an approval as awaited until it is dropped.
pub struct WaitGuard<'a> {
    waits: &'a ApprovalWaits,
    approval: AwaitedApproval,
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        self.waits.open.send_modify(|open| {
            if let Some(index) = open.iter().position(|other| *other == self.approval) {
                open.remove(index);
            }
        });
    }
}

impl ApprovalWaits {
    pub fn unlimited() -> Self {
        Self { limit: WaitLimit::Unlimited, ..Self::default() }
    }

    pub fn begin(&self, approval: AwaitedApproval) -> WaitGuard<'_> {
        self.open.send_modify(|open| open.push(approval.clone()));
        WaitGuard { waits: self, approval }
    }

    /// Lists the awaited approvals, with the oldest first.
    pub fn list(&self) -> Vec<AwaitedApproval> {
        self.open.borrow().clone()
    }

    pub async fn until_waiting(&self) {
        // The wait cannot fail, since `self` holds the sender.
        let _ = self.open.subscribe().wait_for(|open| !open.is_empty()).await;
    }

    pub async fn until_answered(&self) {
        // The wait cannot fail, since `self` holds the sender.
        let _ = self.open.subscribe().wait_for(Vec::is_empty).await;
    }

    /// Gives up on `work` once it has had `time_limit`. Unlimited waits do not count towards that.
    pub async fn timeout<T>(&self, time_limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let work = pin!(work);
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            () = self.count_down(time_limit) => None,
        }
    }

    /// Returns once `time_left` has passed, not counting the time of unlimited waits.
    async fn count_down(&self, mut time_left: Duration) {
        loop {
            let resumed = Instant::now();
            tokio::select! {
                biased;
                () = self.until_waiting(), if self.limit == WaitLimit::Unlimited => {}
                () = sleep(time_left) => return,
            }
            time_left = time_left.saturating_sub(resumed.elapsed());
            self.until_answered().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Works, waits an hour for the operator, and works again, under a limit of ten seconds.
    async fn finishes(waits: ApprovalWaits, seconds_before: u32, seconds_after: u32) -> bool {
        let work = async {
            sleep(SECOND * seconds_before).await;
            let guard = waits.begin(AwaitedApproval { id: "a".into(), tool: "click".into(), link: None });
            sleep(SECOND * 3600).await;
            drop(guard);
            sleep(SECOND * seconds_after).await;
        };
        waits.timeout(SECOND * 10, work).await.is_some()
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_unlimited_wait_stops_the_clock_and_the_time_around_it_adds_up() {
        assert!(finishes(ApprovalWaits::unlimited(), 6, 3).await);
        assert!(!finishes(ApprovalWaits::unlimited(), 6, 5).await);
        assert!(!finishes(ApprovalWaits::default(), 6, 3).await);
    }
}
