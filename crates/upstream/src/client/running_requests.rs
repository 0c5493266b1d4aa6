//! Keeps count of the requests that one local server's process is working on.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::{Mutex, MutexGuard};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

pub(super) struct RunningRequests {
    tracker: TaskTracker,
    started_count: AtomicU64,
    retry_turn: Mutex<()>,
}

/// A request counts as running until this is dropped.
pub(super) struct RunningRequest<'a> {
    all: &'a RunningRequests,
    number: u64,
    started_beside_another: bool,
    _token: TaskTrackerToken,
}

impl RunningRequests {
    pub(super) fn new() -> Self {
        // Only a tracker that is closed says when it is empty. It still takes tokens.
        let tracker = TaskTracker::new();
        tracker.close();
        Self { tracker, started_count: AtomicU64::new(0), retry_turn: Mutex::new(()) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tracker.is_empty()
    }

    pub(super) async fn until_empty(&self) {
        self.tracker.wait().await;
    }

    pub(super) fn start(&self) -> RunningRequest<'_> {
        let token = self.tracker.token();
        let number = self.started_count.fetch_add(1, Ordering::SeqCst) + 1;
        RunningRequest { all: self, number, started_beside_another: self.tracker.len() > 1, _token: token }
    }

    /// Requests are retried one at a time, so that the one which ended the process takes no other retry with it.
    pub(super) async fn await_retry_turn(&self) -> MutexGuard<'_, ()> {
        self.retry_turn.lock().await
    }
}

impl RunningRequest<'_> {
    pub(super) fn has_overlapped_another(&self) -> bool {
        self.started_beside_another || self.all.started_count.load(Ordering::SeqCst) != self.number
    }
}
