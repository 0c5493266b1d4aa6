//! SQLite connections, and whose turn it is at each.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::timeout,
};

use super::connection::Connection;
use crate::error::{StoreError, StoreResult};

pub(crate) struct Pool {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    turns: Arc<Semaphore>,
    time_limit: Duration,
}

/// A connection that one caller has to itself. A statement that runs on a thread shares it, so the next caller's turn
/// comes only once that has ended, even if this one has left.
#[derive(Clone)]
pub(crate) struct PooledConnection(pub(super) Arc<tokio::sync::Mutex<Checkout>>);

pub(super) struct Checkout {
    connection: Option<Connection>,
    pool: Arc<Pool>,
    _turn: OwnedSemaphorePermit,
}

impl Pool {
    pub(super) fn new(path: PathBuf, size: usize, time_limit: Duration) -> Arc<Self> {
        Arc::new(Self { path, idle: Mutex::default(), turns: Arc::new(Semaphore::new(size)), time_limit })
    }

    pub(crate) fn is_all_taken(&self) -> bool {
        self.turns.available_permits() == 0
    }

    /// A commit is in the write-ahead log until a checkpoint moves it, and a checkpoint syncs by itself. SQLite keeps
    /// no lock on that file, so closing it here releases none.
    pub(crate) async fn sync(&self) -> StoreResult<()> {
        let mut log = self.path.clone().into_os_string();
        log.push("-wal");
        let synced = spawn_blocking(move || std::fs::File::open(log)?.sync_data()).await?;
        synced.map_err(|error| StoreError::Sql(format!("{} cannot be synced: {error}", self.path.display())))
    }

    pub(crate) async fn acquire(self: &Arc<Self>) -> StoreResult<PooledConnection> {
        let turn = timeout(self.time_limit, self.turns.clone().acquire_owned()).await;
        let turn = turn.ok().and_then(Result::ok).ok_or_else(StoreError::no_answer)?;
        let idle = self.idle.lock().pop();
        let pool = self.clone();
        let connection = match idle {
            Some(connection) => connection,
            None => spawn_blocking(move || Connection::open(&pool.path)).await??,
        };
        let held = Checkout { connection: Some(connection), pool: self.clone(), _turn: turn };
        Ok(PooledConnection(Arc::new(held.into())))
    }
}

impl Checkout {
    pub(super) fn connection(&mut self) -> StoreResult<&mut Connection> {
        self.connection.as_mut().ok_or_else(StoreError::no_answer)
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        let clean = self.connection.take().filter(|connection| connection.roll_back().is_ok());
        self.pool.idle.lock().extend(clean);
    }
}
