//! Chooses the thread on which an SQLite statement runs. To wake a thread and be woken by it takes longer than a quick
//! statement does, so a quick one runs on the caller's thread, and any other on a blocking thread.

use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::{sync::mpsc, task::JoinHandle};

use super::{
    connection::{Connection, Execution},
    pool::PooledConnection,
};
use crate::{
    database::{SqlRow, Statement},
    error::StoreResult,
};

impl PooledConnection {
    /// Runs a statement, and returns how many rows it changed.
    pub(crate) async fn run(self, statement: Statement) -> StoreResult<u64> {
        if let Some(execution) = self.try_run_inline(&statement).await? {
            return Ok(execution.changes);
        }
        let task = self.spawn_on_thread(move |connection| connection.run(&statement, None)).await;
        Ok(task.await??.changes)
    }

    pub(crate) fn rows(self, statement: Statement) -> impl Stream<Item = StoreResult<SqlRow>> {
        let chunks = async move {
            if let Some(execution) = self.try_run_inline(&statement).await? {
                return Ok(stream::iter([Ok(execution.rows)]).left_stream());
            }
            let (sender, mut receiver) = mpsc::channel(1);
            let sink = move |rows| sender.blocking_send(rows).is_ok();
            let task = self.spawn_on_thread(move |connection| connection.run(&statement, Some(&sink))).await;
            let full_chunks = stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok);
            let last_chunk = stream::once(async { Ok(task.await??.rows) });
            StoreResult::Ok(full_chunks.chain(last_chunk).right_stream())
        };
        chunks.try_flatten_stream().map_ok(|rows| stream::iter(rows).map(Ok)).try_flatten()
    }

    /// Runs several statements that take no values.
    pub(crate) async fn run_script(self, script: &'static str) -> StoreResult<()> {
        let task = self.spawn_on_thread(move |connection| connection.raw.execute_batch(script)).await;
        task.await?
    }

    /// Runs a quick statement on the caller's thread. Returns `None` if the statement needs a thread of its own.
    async fn try_run_inline(&self, statement: &Statement) -> StoreResult<Option<Execution>> {
        if !statement.is_quick() {
            return Ok(None);
        }
        let mut checkout = self.0.lock().await;
        Ok(checkout.connection()?.run_without_waiting(statement)?)
    }

    /// Returns once `work` has begun. It then goes on whether or not it is awaited.
    pub(super) async fn spawn_on_thread<T: Send + 'static>(
        self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> JoinHandle<StoreResult<T>> {
        let mut checkout = self.0.lock_owned().await;
        let pool = checkout.pool.clone();
        pool.spawn(move || Ok(work(checkout.connection()?)?))
    }
}
