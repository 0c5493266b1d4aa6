//! Finds room for SQLite on a full disk, and gives back what it no longer needs.

use super::{Database, sql};
use crate::{
    disk::Priority,
    error::{StoreError, StoreResult},
};

const VACUUM_PAGES_PER_STEP: i64 = 256;

impl Database {
    /// Tries `write` again for as long as it fails on a full disk and room can be made.
    pub(crate) async fn retry_if_disk_full<T, Write: Future<Output = StoreResult<T>>>(
        &self,
        priority: Priority,
        write: impl Fn() -> Write,
    ) -> StoreResult<T> {
        let mut attempt = 0;
        loop {
            let result = write().await;
            if !matches!(result, Err(StoreError::DiskFull)) || !self.make_room(priority, attempt).await {
                return result;
            }
            attempt += 1;
        }
    }

    /// Returns whether another attempt is worth making. The first costs no reserve: after a checkpoint, the write-ahead
    /// log begins again in the space that it has.
    pub(crate) async fn make_room(&self, priority: Priority, attempt: u32) -> bool {
        let Self::Sqlite { disk, .. } = self else { return false };
        if attempt == 0 {
            self.checkpoint_or_log().await;
            return true;
        }
        disk.release_reserve(priority, attempt - 1)
    }

    /// Cuts free pages from the file. A file that was made in format 1 cannot shrink, and reuses them.
    pub(crate) async fn shrink(&self) -> StoreResult<()> {
        if self.is_postgres() {
            return Ok(());
        }
        let free_pages =
            sql("SELECT freelist_count * (auto_vacuum = 2) FROM pragma_freelist_count, pragma_auto_vacuum");
        let steps = free_pages.quick().fetch_one::<i64>(self).await? / VACUUM_PAGES_PER_STEP;
        for _ in 0..steps {
            self.write(sql(format!("PRAGMA incremental_vacuum({VACUUM_PAGES_PER_STEP})"))).await?;
            self.let_others_write().await;
        }
        if steps > 0 { self.checkpoint().await } else { Ok(()) }
    }

    /// A checkpoint needs room itself. If it finds none, the write that follows reports the full disk.
    pub(crate) async fn checkpoint_or_log(&self) {
        if let Err(error) = self.checkpoint().await {
            tracing::debug!(%error, "A checkpoint on a full disk failed.");
        }
    }

    async fn checkpoint(&self) -> StoreResult<()> {
        sql("PRAGMA wal_checkpoint(PASSIVE)").run(&mut self.writer().await?).await.map(drop)
    }
}
