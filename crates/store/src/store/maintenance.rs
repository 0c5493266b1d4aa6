//! Runs a server's background work on its store: keeping room on the disk, and cleaning up after large writes.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{disk::Priority, error::StoreResult, quota, store::Store};

const DISK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const CLEANUP_INTERVAL: Duration = Duration::from_secs(30);
/// With less room than this, SQLite's free pages go back to the disk, where a workspace can use them too.
const LOW_DISK_BYTES: i64 = 1 << 30;

impl Store {
    /// Sets the disk's reserve aside, and keeps it whole for as long as the process runs.
    pub fn spawn_disk_reserve_task(self: &Arc<Self>) {
        if let Err(error) = self.disk.refill_reserve() {
            tracing::warn!("No room could be set aside for when the disk is full: {error}");
        }
        let store = self.clone();
        guichet_core::spawn(async move {
            loop {
                sleep(DISK_CHECK_INTERVAL).await;
                if let Err(error) = store.reclaim_disk_space().await {
                    tracing::debug!("No room could be regained on the disk: {error}");
                }
            }
        });
    }

    /// Keeps finishing or removing what large writes have left, even from before a restart. Only a home's one server
    /// does this.
    pub fn spawn_cleanup_task(self: &Arc<Self>) {
        let store = self.clone();
        guichet_core::spawn(async move {
            loop {
                let layers = store.records.clean_up_layers().await;
                let usage = quota::compact_usage(&store.database).await;
                if let Err(error) = layers.and(usage) {
                    tracing::warn!("The store could not be tidied, and that will be tried again: {error}");
                }
                // The end of a layer and the time-out both mean that it is time for the next round.
                let _ = timeout(CLEANUP_INTERVAL, store.records.wait_for_finished_layer()).await;
            }
        });
    }

    /// Lets the operator edit a small file on a full disk.
    pub fn make_room_for_operator(&self) {
        self.disk.release_if_full(Priority::Operator);
    }

    async fn reclaim_disk_space(&self) -> StoreResult<()> {
        let disk = self.disk.clone();
        // The operator was warned of a failed refill at the start, and need not hear of it every second.
        let _ = tokio::task::spawn_blocking(move || disk.refill_reserve()).await?;
        if self.disk.available_bytes()? < LOW_DISK_BYTES {
            self.database.shrink().await?;
            self.audit.database.shrink().await?;
        }
        Ok(())
    }
}
