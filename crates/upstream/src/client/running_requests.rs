//! Gives out the turns of one local server's process, and keeps count of the requests that it is working on.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

/// A request that runs alone takes all of these, and any other takes one.
const TURN_PERMITS: u32 = 1 << 20;

pub(super) struct RunningRequests {
    turns: Semaphore,
    tracker: TaskTracker,
    started_count: AtomicU64,
    has_cancelled_request: AtomicBool,
}

#[derive(Clone, Copy)]
pub(super) enum Turn {
    Shared,
    Exclusive,
}

/// A request counts as running until this is dropped, and as cancelled unless it has been finished by then.
pub(super) struct RunningRequest<'a> {
    all: &'a RunningRequests,
    number: u64,
    started_beside_another: bool,
    is_finished: bool,
    _token: TaskTrackerToken,
}

impl RunningRequests {
    pub(super) fn new() -> Self {
        // Only a tracker that is closed says when it is empty. It still takes tokens.
        let tracker = TaskTracker::new();
        tracker.close();
        let turns = Semaphore::new(TURN_PERMITS as usize);
        Self { turns, tracker, started_count: AtomicU64::new(0), has_cancelled_request: AtomicBool::new(false) }
    }

    /// Turns are given in the order in which they were asked for.
    pub(super) async fn await_turn(&self, turn: Turn) -> SemaphorePermit<'_> {
        let permits = match turn {
            Turn::Shared => 1,
            Turn::Exclusive => TURN_PERMITS,
        };
        self.turns.acquire_many(permits).await.expect("the semaphore is never closed")
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tracker.is_empty()
    }

    pub(super) async fn until_empty(&self) {
        self.tracker.wait().await;
    }

    /// Whether the process may still be busy with a request for which nobody waits.
    pub(super) fn has_cancelled_request(&self) -> bool {
        self.has_cancelled_request.load(Ordering::SeqCst)
    }

    pub(super) fn forget_cancelled_requests(&self) {
        self.has_cancelled_request.store(false, Ordering::SeqCst);
    }

    pub(super) fn start(&self) -> RunningRequest<'_> {
        let token = self.tracker.token();
        let number = self.started_count.fetch_add(1, Ordering::SeqCst) + 1;
        let started_beside_another = self.tracker.len() > 1;
        RunningRequest { all: self, number, started_beside_another, is_finished: false, _token: token }
    }
}

impl RunningRequest<'_> {
    pub(super) fn has_overlapped_another(&self) -> bool {
        self.started_beside_another || self.all.started_count.load(Ordering::SeqCst) != self.number
    }

    pub(super) fn finish(&mut self) {
        self.is_finished = true;
    }
}

impl Drop for RunningRequest<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.all.has_cancelled_request.store(true, Ordering::SeqCst);
        }
    }
}
