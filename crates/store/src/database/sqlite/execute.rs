//! Where a statement runs. To wake a thread and be woken by it takes longer than a quick statement does, so that runs
//! in place, and any other on a thread.

use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::{
    sync::mpsc,
    task::{JoinHandle, spawn_blocking},
};

use super::{
    connection::{Connection, Execution},
    pool::PooledConnection,
};
use crate::{
    database::{SqlRow, Statement},
    error::StoreResult,
};

impl PooledConnection {
    /// Returns how many rows it changed.
    pub(crate) async fn run(self, statement: Statement) -> StoreResult<u64> {
        let done = match self.at_once(&statement).await? {
            Some(done) => done,
            None => self.on_a_thread(move |connection| connection.run(&statement, None)).await.await??,
        };
        Ok(done.changes)
    }

    pub(crate) fn rows(self, statement: Statement) -> impl Stream<Item = StoreResult<SqlRow>> {
        let parts = async move {
            if let Some(done) = self.at_once(&statement).await? {
                return Ok(stream::iter([Ok(done.rows)]).left_stream());
            }
            let (sender, mut parts) = mpsc::channel(1);
            let hand_over = move |rows| sender.blocking_send(rows).is_ok();
            let done = self.on_a_thread(move |connection| connection.run(&statement, Some(&hand_over))).await;
            let parts = stream::poll_fn(move |context| parts.poll_recv(context)).map(Ok);
            StoreResult::Ok(parts.chain(stream::once(async { Ok(done.await??.rows) })).right_stream())
        };
        parts.try_flatten_stream().map_ok(|rows| stream::iter(rows).map(Ok)).try_flatten()
    }

    /// Runs several statements that take no values.
    pub(crate) async fn run_script(self, script: &'static str) -> StoreResult<()> {
        self.on_a_thread(move |connection| connection.raw.execute_batch(script)).await.await?
    }

    async fn at_once(&self, statement: &Statement) -> StoreResult<Option<Execution>> {
        if statement.is_quick() { Ok(self.0.lock().await.connection()?.run_at_once(statement)?) } else { Ok(None) }
    }

    /// Returns once `work` has begun. It then goes on whether or not it is awaited.
    pub(super) async fn on_a_thread<T: Send + 'static>(
        self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> JoinHandle<StoreResult<T>> {
        let mut held = self.0.lock_owned().await;
        spawn_blocking(move || Ok(work(held.connection()?)?))
    }
}
