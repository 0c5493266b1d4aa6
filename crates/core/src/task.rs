//! Starts background tasks.

use std::pin::Pin;

use tokio::task::JoinHandle;

/// Does as [`tokio::spawn`] for a task that has no result. Tokio's code for a task is compiled again for each type of
/// future, so these tasks share one type.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    spawn_boxed(Box::pin(task))
}

fn spawn_boxed(task: Pin<Box<dyn Future<Output = ()> + Send>>) -> JoinHandle<()> {
    tokio::spawn(task)
}
