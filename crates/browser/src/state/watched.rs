//! A value whose changes can be waited for.

use std::time::Duration;

use tokio::{sync::watch, time::timeout};

/// Its clones share the value.
#[derive(Default)]
pub(crate) struct Watched<T>(watch::Sender<T>);

impl<T> Clone for Watched<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Watched<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(watch::Sender::new(value))
    }

    /// The result is a read lock, which must be dropped before the next `update` or `await`.
    pub(crate) fn get(&self) -> watch::Ref<'_, T> {
        self.0.borrow()
    }

    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut result = None;
        self.0.send_modify(|value| result = Some(change(value)));
        result.expect("send_modify calls its closure")
    }

    pub(crate) async fn until(&self, condition: impl FnMut(&T) -> bool) {
        // The wait fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(condition).await;
    }

    /// Waits for the condition, but no longer than `time_limit`. Returns whether it came to hold.
    pub(crate) async fn until_or_timeout(&self, time_limit: Duration, condition: impl FnMut(&T) -> bool) -> bool {
        timeout(time_limit, self.until(condition)).await.is_ok()
    }
}
