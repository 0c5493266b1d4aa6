//! Keeps the audit log. Its rows are only ever appended, and each is chained to the one before by a keyed hash.
//!
//! The head names the last row, so that rows cut from the end are missed. The tail names the last row that retention
//! removed. Each is stored as a mark, which only the holder of the master key can write.

mod chain;
mod commit;
mod decision;
mod entry;
mod interrupted;
mod prune;
mod read;
mod reserve;
mod statistics;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::{sync::watch, time::sleep};

pub(crate) use self::chain::HEAD_COPY_KEY;
use self::{chain::Chain, reserve::ReserveShares, writer::Writer};
pub use self::{
    decision::Decision,
    entry::{AuditEntry, AuditRow, EntryKind, MAX_ARGUMENT_CHARS, MAX_RESULT_CHARS},
    read::{CallFilter, CallPage, Nesting},
    statistics::CallCounts,
    verify::{ChainFault, Verification},
};
use crate::{
    database::Database,
    envelope::{Envelope, Sealed},
    error::StoreResult,
    master_key::MasterKey,
};

/// Stands for a server in the rows of the operator's changes and decisions. No server can have such a name.
pub const OPERATOR_SERVER: &str = "(operator)";

/// Rows that are committed within this time share one sync. That leaves the disk most of the promised second.
const SYNC_DELAY: Duration = Duration::from_millis(250);
/// A failed commit makes the log count as failing for this long. A node without calls must recover too.
const FAILURE_MEMORY: Duration = Duration::from_secs(10);
/// No secret of the vault has this label, so neither a secret nor a sealed text opens as the other.
const SEAL_LABEL: &[u8] = b"audit row";

pub struct AuditLog {
    pub(crate) database: Database,
    /// The main database keeps a copy of the head. With SQLite it is another file, so it shows if the log's file is
    /// swapped for an older one.
    main_database: Database,
    chain: Chain,
    envelope: Envelope,
    reserve_shares: ReserveShares,
    writer: Writer,
}

impl AuditLog {
    pub(crate) async fn open(database: Database, key: &MasterKey, main_database: Database) -> StoreResult<Self> {
        let chain = Chain::new(key);
        let writer = Writer::start(database.clone(), main_database.clone(), chain.clone()).await?;
        // Every write of data is followed by a row, so the same signal serves the main database.
        for database in [&database, &main_database] {
            if !database.is_postgres() {
                guichet_core::spawn(sync_after_commits(database.clone(), writer.subscribe_to_commits()));
            }
        }
        let envelope = Envelope::new(key);
        Ok(Self { database, main_database, chain, envelope, reserve_shares: ReserveShares::default(), writer })
    }

    /// Returns the row's id once it is committed. It reaches the disk within a second.
    pub async fn append(&self, entry: AuditEntry) -> StoreResult<i64> {
        let entry = entry.truncated();
        self.reserve_shares.admit(&self.database, &entry)?;
        self.writer.write(entry).await
    }

    /// Returns the row's id once it is on the disk, with all the rows before it.
    pub async fn append_synced(&self, entry: AuditEntry) -> StoreResult<i64> {
        let id = self.append(entry).await?;
        self.database.sync().await?;
        Ok(id)
    }

    /// Returns at once. The row is committed no later than any that is appended after it.
    pub async fn append_soon(&self, entry: AuditEntry) {
        let entry = entry.truncated();
        match self.reserve_shares.admit(&self.database, &entry) {
            Ok(()) => self.writer.submit(entry).await,
            Err(error) => tracing::debug!(%error, "An audit row was dropped, since its agent has used its reserve."),
        }
    }

    /// Encrypts what a row masks, so that it is under the chain and yet only the master key reads it.
    pub fn seal(&self, text: &str) -> String {
        let Sealed { key, value } = self.envelope.seal(text, SEAL_LABEL);
        format!("{}.{}", BASE64_STANDARD.encode(key), BASE64_STANDARD.encode(value))
    }

    /// Returns `None` if `sealed` was changed, or was made under another master key.
    pub fn unseal(&self, sealed: &str) -> Option<String> {
        let (key, value) = sealed.split_once('.')?;
        let sealed = Sealed { key: BASE64_STANDARD.decode(key).ok()?, value: BASE64_STANDARD.decode(value).ok()? };
        self.envelope.open(&sealed, SEAL_LABEL)
    }

    /// Whether the log is closed, or its last commit failed and did so lately.
    pub(crate) fn is_failing(&self) -> bool {
        self.writer.is_closed() || self.writer.failed_at().is_some_and(|time| time.elapsed() < FAILURE_MEMORY)
    }

    /// Returns a receiver that wakes when this process has added rows.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.writer.subscribe_to_commits()
    }

    /// Commits what is waiting and brings the copy of the head up to date. Nothing can be appended afterwards.
    pub async fn close(&self) {
        self.writer.stop().await;
        sync_or_log(&self.database).await;
        sync_or_log(&self.main_database).await;
    }
}

/// Brings committed rows to the disk soon, until the log is dropped. Ordinary calls do not wait for that.
async fn sync_after_commits(database: Database, mut commits: watch::Receiver<()>) {
    while commits.changed().await.is_ok() {
        sleep(SYNC_DELAY).await;
        commits.mark_unchanged();
        sync_or_log(&database).await;
    }
}

async fn sync_or_log(database: &Database) {
    if let Err(error) = database.sync().await {
        tracing::error!("The latest writes may not be on the disk: {error}");
    }
}
