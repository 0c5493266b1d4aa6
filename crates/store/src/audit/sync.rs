//! Brings committed rows to the disk. Ordinary calls do not wait for that, and many of them share one sync.

use std::time::Duration;

use tokio::{sync::watch, time::sleep};

use crate::database::Database;

/// It leaves the disk most of a second.
const SYNC_DELAY: Duration = Duration::from_millis(250);

/// Syncs `database` soon after each time that the log has `grown`, until the log is dropped.
pub(super) async fn sync_periodically(database: Database, mut grown: watch::Receiver<()>) {
    while grown.changed().await.is_ok() {
        sleep(SYNC_DELAY).await;
        grown.mark_unchanged();
        if let Err(error) = database.sync().await {
            tracing::error!("The latest writes may not be on the disk: {error}");
        }
    }
}
