//! Chains a group of entries to the end of the log, and commits them together with the new head.

use std::time::Duration;

use tokio::time::timeout;

use super::{
    chain::{Chain, HEAD_COPY_KEY, Head},
    entry::AuditEntry,
};
use crate::{
    database::{Database, SqlValue, Statement, WriteConnection, sql},
    disk::Priority,
    error::{StoreError, StoreResult},
};

/// A PostgreSQL whose machine is lost or frozen says nothing, and every call waits behind the commit.
const POSTGRES_WRITE_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Committer {
    database: Database,
    main_database: Database,
    chain: Chain,
    /// The log is known to have reached this far.
    latest: Head,
    /// This is the head's mark as this process last wrote it.
    last_mark: Option<String>,
}

/// Holds a statement that appends rows, and the head that the log has once it is committed.
struct Append {
    statement: Statement,
    head: Head,
    mark: String,
}

impl Committer {
    pub(super) async fn new(database: Database, main_database: Database, chain: Chain) -> StoreResult<Self> {
        if let WriteConnection::Sqlite(connection) = database.writer().await? {
            connection.run_script(include_str!("appended.sql")).await?;
        }
        let head_copy = main_database.get_meta(HEAD_COPY_KEY).await?;
        let latest = head_copy.and_then(|mark| chain.unseal(&mark)).unwrap_or_default();
        Ok(Self { database, main_database, chain, latest, last_mark: None })
    }

    /// Returns the id of the first row.
    pub(super) async fn commit(&mut self, entries: &[AuditEntry]) -> StoreResult<i64> {
        with_timeout(write_timeout(&self.database), self.commit_with_reserve(entries)).await
    }

    /// On a full disk, what the operator does or approves is still recorded once agents have used their share.
    async fn commit_with_reserve(&mut self, entries: &[AuditEntry]) -> StoreResult<i64> {
        let mut attempt = 0;
        loop {
            let first_id = self.commit_once(entries).await;
            if !matches!(first_id, Err(StoreError::DiskFull)) {
                return first_id;
            }
            let has_operator_row = entries.iter().any(AuditEntry::is_from_operator);
            let priority = if has_operator_row { Priority::Operator } else { Priority::Agent };
            if !self.database.make_room(priority, attempt).await {
                return first_id;
            }
            // A row takes several pages of the write-ahead log, so the agents' slices go to a checkpoint first. That
            // may need much room at once, and the operator's half is not risked on it.
            if !has_operator_row {
                self.database.checkpoint_or_log().await;
            }
            attempt += 1;
        }
    }

    async fn commit_once(&mut self, entries: &[AuditEntry]) -> StoreResult<i64> {
        if let Some(mark) = self.last_mark.take()
            && !self.database.is_postgres()
        {
            match self.commit_after_own_head(&mark, entries).await {
                Ok(first_id) => return Ok(first_id),
                Err(error) => tracing::debug!(%error, "The audit log's head is read again before the rows are added."),
            }
        }
        self.commit_after_stored_head(entries).await
    }

    /// An SQLite log mostly ends where this process left it, and then one statement does it all. The statement fails
    /// if the head's mark is no longer `mark`.
    async fn commit_after_own_head(&mut self, mark: &str, entries: &[AuditEntry]) -> StoreResult<i64> {
        let append = self.prepare_append(&self.latest, Some(mark), entries);
        // A group that is not quick is on a blocking thread already.
        self.database.write_without_reserve(append.statement.quick()).await?;
        let first_id = self.latest.id + 1;
        self.latest = append.head;
        self.last_mark = Some(append.mark);
        Ok(first_id)
    }

    /// Another process may append too, so the head is read under the write lock.
    async fn commit_after_stored_head(&mut self, entries: &[AuditEntry]) -> StoreResult<i64> {
        let mut transaction = self.database.begin(&["audit"]).await?;
        let query = sql("SELECT (SELECT mark FROM head), COALESCE(MAX(id), 0) FROM entries");
        let (mark, last_id): (Option<String>, i64) = query.fetch_one(&mut transaction).await?;
        let previous = self.head_to_continue(mark.as_deref(), last_id);
        let append = self.prepare_append(&previous, mark.as_deref(), entries);
        append.statement.run(&mut transaction).await?;
        transaction.commit().await?;
        self.latest = append.head;
        self.last_mark = Some(append.mark);
        Ok(previous.id + 1)
    }

    /// Chooses the head to go on from. New rows must not heal a log that was cut short, so they leave the gap in place.
    fn head_to_continue(&self, mark: Option<&str>, last_id: i64) -> Head {
        let head = match mark.and_then(|mark| self.chain.unseal(mark)) {
            Some(head) if head.id >= self.latest.id => head,
            Some(_) => self.latest.clone(),
            None if mark.is_none() && last_id == 0 => self.latest.clone(),
            // There is no telling how many rows went with the head, so the gap stands for them.
            None => Head { id: last_id.max(self.latest.id) + 1, hash: String::new() },
        };
        Head { id: head.id.max(last_id), ..head }
    }

    /// Builds the statement that puts `entries` after `previous`, if the stored head's mark is `expected_mark`.
    fn prepare_append(&self, previous: &Head, expected_mark: Option<&str>, entries: &[AuditEntry]) -> Append {
        let last_id = previous.id + entries.len() as i64;
        let mut head = previous.clone();
        let mut mark = String::new();
        let mut rows = Vec::with_capacity(entries.len());
        for entry in entries {
            let next = Head { id: head.id + 1, hash: self.chain.hash(&head.hash, entry) };
            let previous_hash = std::mem::replace(&mut head, next).hash;
            // Only the last row moves the head.
            let mut marks = [SqlValue::Text(None), SqlValue::Text(None)];
            if head.id == last_id {
                mark = self.chain.seal(&head);
                marks = [expected_mark.into(), (&mark).into()];
            }
            rows.push(row_values(entry, previous_hash, &head).into_iter().chain(marks));
        }
        Append { statement: self.database.multi_row_insert(sql("INSERT INTO appended"), rows, ""), head, mark }
    }

    pub(super) fn is_postgres(&self) -> bool {
        self.database.is_postgres()
    }

    pub(super) fn is_main_database_busy(&self) -> bool {
        self.main_database.is_being_written()
    }

    pub(super) async fn save_head_copy(&self) {
        let mark = self.chain.seal(&self.latest);
        let save = self.main_database.set_meta(HEAD_COPY_KEY, &mark);
        if let Err(error) = with_timeout(write_timeout(&self.main_database), save).await {
            tracing::warn!("The end of the audit log could not be noted apart: {error}");
        }
    }
}

/// Returns the values in the order of the columns of `entries`. `head` has the row's own id and hash.
fn row_values(entry: &AuditEntry, previous_hash: String, head: &Head) -> [SqlValue; 19] {
    [
        head.id.into(),
        entry.kind.as_str().into(),
        entry.intent_id.into(),
        entry.parent_id.into(),
        (&entry.time).into(),
        (&entry.project).into(),
        (&entry.agent).into(),
        (&entry.user).into(),
        (&entry.conversation).into(),
        (&entry.server).into(),
        (&entry.tool).into(),
        (&entry.arguments).into(),
        (&entry.result).into(),
        (&entry.error).into(),
        entry.decision.as_str().into(),
        entry.duration_ms.into(),
        previous_hash.into(),
        (&head.hash).into(),
        (&entry.details).into(),
    ]
}

fn write_timeout(database: &Database) -> Duration {
    if database.is_postgres() { POSTGRES_WRITE_TIMEOUT } else { Duration::MAX }
}

async fn with_timeout<T>(limit: Duration, write: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
    timeout(limit, write).await.map_err(|_| StoreError::no_answer())?
}
