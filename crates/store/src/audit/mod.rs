//! The audit log: rows that are only ever appended, each chained to the one before by a keyed hash.

mod chain;
mod decision;
mod entry;
mod interrupted;
mod prune;
mod read;
mod reserve;
mod sealing;
mod statistics;
mod sync;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

use tokio::sync::watch;

pub(crate) use self::chain::HEAD_COPY_KEY;
use self::{chain::Chain, reserve::ReserveShares, writer::Writer};
pub use self::{
    decision::Decision,
    entry::{ARGUMENT_CHARS, Entry, Kind, RESULT_CHARS, Row},
    read::{Filter, Nesting, Page},
    statistics::Tally,
    verify::{Fault, Verification},
};
use crate::{database::Database, envelope::Envelope, error::StoreResult, master_key::MasterKey};

/// Stands for a server in the rows of the operator's changes and decisions. No server can have such a name.
pub const OPERATOR_SERVER: &str = "(operator)";

pub struct AuditLog {
    pub(crate) database: Database,
    chain: Chain,
    envelope: Envelope,
    shares: ReserveShares,
    /// Keeps a copy of the head. Beside an SQLite log it is another file, in case the log is swapped for an older one.
    main_database: Database,
    writer: Writer,
}

impl AuditLog {
    pub(crate) async fn open(database: Database, key: &MasterKey, main_database: Database) -> StoreResult<Self> {
        let chain = Chain::new(key);
        let writer = Writer::start(database.clone(), main_database.clone(), chain.clone()).await?;
        // Every write of data is followed by a row, so the same signal serves the data's database.
        for database in [&database, &main_database].into_iter().filter(|database| !database.is_postgres()) {
            tokio::spawn(sync::sync_periodically(database.clone(), writer.grown.subscribe()));
        }
        Ok(Self {
            database,
            chain,
            envelope: Envelope::new(key),
            shares: ReserveShares::default(),
            main_database,
            writer,
        })
    }

    /// Returns the row's id once it is committed. It reaches the disk within a second.
    pub async fn append(&self, entry: Entry) -> StoreResult<i64> {
        let entry = entry.within_limits();
        self.shares.admit(&self.database, &entry)?;
        self.writer.write(entry).await
    }

    /// Returns the row's id once it is on the disk, with all the rows before it.
    pub async fn append_synced(&self, entry: Entry) -> StoreResult<i64> {
        let id = self.append(entry).await?;
        self.database.sync().await?;
        Ok(id)
    }

    /// Returns at once. The row is committed no later than any that is appended after it.
    pub async fn append_soon(&self, entry: Entry) {
        let entry = entry.within_limits();
        if self.shares.admit(&self.database, &entry).is_ok() {
            self.writer.submit(entry).await;
        }
    }

    /// Whether the last commit failed, and did so lately. A node that is given no calls would otherwise fail for ever.
    pub(crate) fn is_failing(&self) -> bool {
        self.writer.failed_at.borrow().is_some_and(|time| time.elapsed().as_secs() < 10)
    }

    /// Wakes when this process has added rows.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.writer.grown.subscribe()
    }

    /// Commits what is waiting and brings the witness up to date. Nothing can be appended afterwards.
    pub async fn close(&self) {
        self.writer.stop().await;
        if let Err(error) = self.database.sync().await.and(self.main_database.sync().await) {
            tracing::error!("The latest writes may not be on the disk: {error}");
        }
    }
}
