//! Removes the log's oldest rows, and leaves a sealed mark from which the rest verifies.

use std::time::{Duration, Instant};

use futures::TryStreamExt;
use jiff::Timestamp;

use super::{AuditLog, Row, chain::Head, read::as_written};
use crate::{
    database::{Executor, sql},
    error::StoreResult,
};

/// Calls wait while these are removed.
const AT_ONCE: i64 = 2000;
/// A batch of large rows is cut short after this long.
const MAX_BATCH_TIME: Duration = Duration::from_millis(100);

impl AuditLog {
    /// Returns how many rows went. It stops before a row that does not verify, which is evidence.
    pub async fn prune(&self, before: Timestamp) -> StoreResult<u64> {
        let before = as_written(before);
        let mut removed = 0;
        loop {
            let mut transaction = self.database.begin(&["audit"]).await?;
            let first = self.tail((&mut transaction).into()).await?;
            let oldest = sql("SELECT * FROM entries ORDER BY id LIMIT $1").bind(AT_ONCE);
            let mut rows = oldest.stream::<Row>(&mut transaction);
            let mut last = first.clone();
            let began = Instant::now();
            while (last == first || began.elapsed() < MAX_BATCH_TIME)
                && let Ok(Some(Row { id, entry, previous, hash })) = rows.try_next().await
                && entry.time < before
                && (id, &previous, &hash) == (last.id + 1, &last.hash, &self.chain.hash(&previous, &entry))
            {
                last = Head { id, hash };
            }
            drop(rows);
            if last == first {
                return Ok(removed);
            }
            let mark = sql("INSERT INTO tail VALUES (1, $1) ON CONFLICT (one) DO UPDATE SET mark = $1");
            mark.bind(self.chain.of_the_tail().seal(&last)).run(&mut transaction).await?;
            removed += sql("DELETE FROM entries WHERE id <= $1").bind(last.id).run(&mut transaction).await?;
            transaction.commit().await?;
            self.database.let_others_write().await;
        }
    }

    /// The last row that was removed. A forged mark counts for nothing, so the rows that it stands for are missed.
    pub(super) async fn tail(&self, executor: Executor<'_>) -> StoreResult<Head> {
        let mark: Option<String> = sql("SELECT mark FROM tail").fetch_optional(executor).await?;
        Ok(mark.and_then(|mark| self.chain.of_the_tail().unseal(&mark)).unwrap_or_default())
    }
}
