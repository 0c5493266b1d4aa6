//! Tracks the work that goes on after the call that started it, so that the server can stop it and wait for it.

use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

#[derive(Clone, Default)]
pub(crate) struct Background {
    tracker: TaskTracker,
    /// This is cancelled when the server stops.
    pub(crate) closing: CancellationToken,
}

impl Background {
    pub(crate) fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.tracker.spawn(work)
    }

    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
