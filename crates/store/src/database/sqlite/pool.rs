//! Keeps a pool of SQLite connections, and hands each to one caller at a time.

use std::{path::PathBuf, sync::Arc, time::Duration};

use guichet_os::fs::disk;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::{JoinHandle, spawn_blocking},
    time::timeout,
};

use super::{connection::Connection, writer_thread::WriterThread};
use crate::error::{StoreError, StoreResult};

const WRITER_CACHE_KIB: u32 = 2000;
/// A reader's cache is emptied by every write, and the system has the same pages in its own.
const READER_CACHE_KIB: u32 = 256;
const READER_ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Pool {
    path: PathBuf,
    /// Each connection has a cache of pages of this size.
    cache_kib: u32,
    idle: Mutex<Vec<Connection>>,
    permits: Arc<Semaphore>,
    acquire_timeout: Duration,
    writer_thread: Option<WriterThread>,
}

/// Holds a connection that is out of the pool, and returns it when dropped.
pub(super) struct Checkout {
    connection: Option<Connection>,
    pub(super) pool: Arc<Pool>,
    _permit: OwnedSemaphorePermit,
}

impl Pool {
    pub(super) fn for_readers(path: PathBuf, size: usize) -> Arc<Self> {
        Arc::new(Self {
            path,
            cache_kib: READER_CACHE_KIB,
            idle: Mutex::default(),
            permits: Arc::new(Semaphore::new(size)),
            acquire_timeout: READER_ACQUIRE_TIMEOUT,
            writer_thread: None,
        })
    }

    pub(super) fn for_writer(path: PathBuf, thread: WriterThread) -> Arc<Self> {
        Arc::new(Self {
            path,
            cache_kib: WRITER_CACHE_KIB,
            idle: Mutex::default(),
            permits: Arc::new(Semaphore::new(1)),
            acquire_timeout: Duration::MAX,
            writer_thread: Some(thread),
        })
    }

    /// Runs blocking work on the writer's thread, or for a reader on any blocking thread.
    pub(super) fn spawn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        match &self.writer_thread {
            Some(thread) => thread.spawn(work),
            None => spawn_blocking(work),
        }
    }

    pub(crate) fn close_idle(&self) {
        self.idle.lock().clear();
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.permits.available_permits() == 0
    }

    /// Brings the write-ahead log to the disk. A commit is in that log until a checkpoint moves it, and a checkpoint
    /// syncs by itself. SQLite keeps no lock on the log's file, so closing it here releases none.
    pub(crate) async fn sync(&self) -> StoreResult<()> {
        let mut wal_path = self.path.clone().into_os_string();
        wal_path.push("-wal");
        let synced = spawn_blocking(move || disk::sync_file(wal_path.as_ref())).await?;
        synced.map_err(|error| StoreError::Sql(format!("{} cannot be synced: {error}", self.path.display())))
    }

    pub(crate) async fn acquire(self: &Arc<Self>) -> StoreResult<PooledConnection> {
        let Ok(Ok(permit)) = timeout(self.acquire_timeout, self.permits.clone().acquire_owned()).await else {
            return Err(StoreError::no_answer());
        };
        let idle = self.idle.lock().pop();
        let connection = match idle {
            Some(connection) => connection,
            None => {
                let pool = self.clone();
                self.spawn(move || Connection::open(&pool.path, pool.cache_kib)).await??
            }
        };
        let checkout = Checkout { connection: Some(connection), pool: self.clone(), _permit: permit };
        Ok(PooledConnection(Arc::new(checkout.into())))
    }
}

/// Gives one caller a connection to itself. A statement that runs on a thread shares it, so the next caller gets the
/// connection only once that statement has ended, even if this caller has left.
#[derive(Clone)]
pub(crate) struct PooledConnection(pub(super) Arc<tokio::sync::Mutex<Checkout>>);

impl Checkout {
    pub(super) fn connection(&mut self) -> StoreResult<&mut Connection> {
        self.connection.as_mut().ok_or_else(StoreError::no_answer)
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        match connection.roll_back() {
            Ok(()) => self.pool.idle.lock().push(connection),
            Err(error) => tracing::debug!(%error, "A connection could not roll back, so it is closed."),
        }
    }
}
