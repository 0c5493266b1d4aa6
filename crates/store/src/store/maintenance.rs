//! What a server does to its store in the background.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{disk::Priority, error::StoreResult, quota, store::Store};

const DISK_INTERVAL: Duration = Duration::from_secs(1);
const TIDY_INTERVAL: Duration = Duration::from_secs(30);
/// With less room than this, SQLite's free pages go back to the disk, where a workspace can use them too.
const LOW_ROOM_BYTES: i64 = 1 << 30;

impl Store {
    /// Sets the disk's reserve aside, and keeps it whole for as long as the process runs.
    pub fn keep_reserve(self: &Arc<Self>) {
        if let Err(error) = self.disk.refill() {
            tracing::warn!("No room could be set aside for when the disk is full: {error}");
        }
        let store = self.clone();
        tokio::spawn(async move {
            loop {
                sleep(DISK_INTERVAL).await;
                if let Err(error) = store.regain_room().await {
                    tracing::debug!("No room could be regained on the disk: {error}");
                }
            }
        });
    }

    /// Finishes or removes what large writes have left, also before a restart. Only a home's one server does this.
    pub fn keep_tidy(self: &Arc<Self>) {
        let store = self.clone();
        tokio::spawn(async move {
            loop {
                if let Err(error) = store.records.tidy().await.and(quota::compact_usage(&store.database).await) {
                    tracing::warn!("The store could not be tidied, and that will be tried again: {error}");
                }
                let _ = timeout(TIDY_INTERVAL, store.records.until_untidy()).await;
            }
        });
    }

    /// Lets the operator edit a small file on a full disk.
    pub fn make_room_for_operator(&self) {
        self.disk.release_if_full(Priority::Operator);
    }

    async fn regain_room(&self) -> StoreResult<()> {
        let disk = self.disk.clone();
        // A failure was told at the start.
        let _ = tokio::task::spawn_blocking(move || disk.refill()).await?;
        if self.disk.room()? < LOW_ROOM_BYTES {
            self.database.shrink().await?;
            self.audit.database.shrink().await?;
        }
        Ok(())
    }
}
