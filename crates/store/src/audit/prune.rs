//! Removes the log's oldest rows, and leaves a sealed mark from which the rest verifies.

use std::time::{Duration, Instant};

use futures::TryStreamExt;
use jiff::Timestamp;

use super::{AuditLog, AuditRow, chain::Head, entry::format_time};
use crate::{
    database::{Executor, Transaction, sql},
    error::StoreResult,
};

/// Calls wait while a batch is removed.
const MAX_BATCH_ROWS: i64 = 2000;
/// A batch of large rows is cut short after this long.
const MAX_BATCH_TIME: Duration = Duration::from_millis(100);

impl AuditLog {
    /// Removes the rows that are older than `before`, and returns how many there were. It stops at a row that does not
    /// verify, since that is evidence.
    pub async fn prune(&self, before: Timestamp) -> StoreResult<u64> {
        let before = format_time(before);
        let mut removed = 0;
        loop {
            let mut transaction = self.database.begin(&["audit"]).await?;
            let Some(tail) = self.find_next_tail(&before, &mut transaction).await? else { return Ok(removed) };
            let upsert = sql("INSERT INTO tail VALUES (1, $1) ON CONFLICT (one) DO UPDATE SET mark = $1");
            upsert.bind(self.chain.for_tail().seal(&tail)).run(&mut transaction).await?;
            removed += sql("DELETE FROM entries WHERE id <= $1").bind(tail.id).run(&mut transaction).await?;
            transaction.commit().await?;
            self.database.let_others_write().await;
        }
    }

    /// Returns the last row of the next batch to remove, or `None` if no row may be removed.
    async fn find_next_tail(&self, before: &str, transaction: &mut Transaction) -> StoreResult<Option<Head>> {
        let old_tail = self.read_tail((&mut *transaction).into()).await?;
        let oldest = sql("SELECT * FROM entries ORDER BY id LIMIT $1").bind(MAX_BATCH_ROWS);
        let mut rows = oldest.stream::<AuditRow>(transaction);
        let mut new_tail = None;
        let started_at = Instant::now();
        while new_tail.is_none() || started_at.elapsed() < MAX_BATCH_TIME {
            // A row that cannot be read does not verify either.
            let Ok(Some(row)) = rows.try_next().await else { break };
            let previous: &Head = new_tail.as_ref().unwrap_or(&old_tail);
            let follows = row.id == previous.id + 1 && row.previous == previous.hash;
            if row.entry.time.as_str() >= before || !follows || !self.chain.has_valid_hash(&row) {
                break;
            }
            new_tail = Some(Head { id: row.id, hash: row.hash });
        }
        Ok(new_tail)
    }

    /// Returns the last row that was removed. A forged mark counts for nothing, so its rows show as missing.
    pub(super) async fn read_tail(&self, executor: Executor<'_>) -> StoreResult<Head> {
        let mark: Option<String> = sql("SELECT mark FROM tail").fetch_optional(executor).await?;
        Ok(mark.and_then(|mark| self.chain.for_tail().unseal(&mark)).unwrap_or_default())
    }
}
