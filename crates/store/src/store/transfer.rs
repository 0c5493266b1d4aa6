//! Copies one store into another, of either kind. That makes a backup, restores one, or moves a home to PostgreSQL.

use std::{fs::File, io, path::Path};

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use url::Url;

use super::{AUDIT_FILE, BLOBS_FOLDER, DATABASE_FILE, Store};
pub use crate::progress::Progress;
use crate::{
    audit::HEAD_COPY_KEY,
    blobs::{MEDIA, RESULTS},
    config::StoreConfig,
    database::{Database, MAX_BATCH_ROWS, SQLITE_MAIN_MIGRATIONS, SqlValue, Transaction, sql},
    error::{StoreError, StoreResult},
};

/// A copy takes every table of data but `meta`, which is each store's own, and `usage`, which triggers keep.
pub(crate) const DATA_TABLES: [&str; 11] = [
    "records",
    "documents",
    "items",
    "discoveries",
    "rosters",
    "secrets",
    "sign_ins",
    "tokens",
    "stops",
    "layers",
    "blob_sizes",
];
pub(crate) const AUDIT_TABLES: [&str; 3] = ["entries", "head", "tail"];
/// PostgreSQL numbers the rows of these tables from a sequence.
const NUMBERED_TABLES: [&str; 4] = ["records", "documents", "items", "discoveries"];
/// These tables only describe what is stored elsewhere.
const BOOKKEEPING_TABLES: [&str; 2] = ["layers", "blob_sizes"];
const HAS_AUDIT_LOG: &str = "SELECT EXISTS (SELECT 1 FROM head) OR EXISTS (SELECT 1 FROM entries)";
const MAX_INSERT_BYTES: usize = 4 << 20;

/// Counts what a store holds. A backup's manifest stores these fields by name.
#[derive(Serialize, Deserialize)]
pub struct StoreCounts {
    pub rows: u64,
    pub audit_rows: u64,
    pub blobs: u64,
}

/// Says what is copied in the transaction that copies the audit log.
#[derive(Clone, Copy)]
enum CopyScope {
    LogOnly,
    LogAndData,
}

impl Store {
    /// Whether `home` has an SQLite database of an earlier format.
    pub fn needs_migration(home: &Path) -> bool {
        Database::sqlite_format(&home.join(DATABASE_FILE))
            .is_some_and(|format| format < SQLITE_MAIN_MIGRATIONS.len() as i64)
    }

    /// Opens a backup without changing it. Opening would migrate one of an earlier format, and the release that made it
    /// could then not restore it. So its databases are opened in a copy within `scratch`, which lasts as long as the
    /// folder that is returned.
    pub async fn open_backup(folder: &Path, key: &str, scratch: &Path) -> StoreResult<(Self, Option<TempDir>)> {
        let config = StoreConfig::with_key(key);
        if !Self::needs_migration(folder) {
            return Ok((Self::open(folder, &config).await?, None));
        }
        let copy = copy_database_files(folder, scratch)
            .map_err(|error| StoreError::Open { place: "A copy of the backup".to_owned(), cause: error.to_string() })?;
        let blob_url = Url::from_directory_path(folder.join(BLOBS_FOLDER)).ok().map(String::from);
        let store = Self::open(copy.path(), &StoreConfig { blob_url, ..config }).await?;
        Ok((store, Some(copy)))
    }

    pub async fn has_data(&self) -> StoreResult<bool> {
        let tables = DATA_TABLES.iter().filter(|table| !BOOKKEEPING_TABLES.contains(table));
        let any = Vec::from_iter(tables.map(|table| format!("EXISTS (SELECT 1 FROM {table})"))).join(" OR ");
        sql(format!("SELECT {any}")).fetch_one(&self.database).await
    }

    /// Whether the store has neither data nor an audit log.
    pub async fn is_new(&self) -> StoreResult<bool> {
        Ok(!self.has_data().await? && !sql(HAS_AUDIT_LOG).fetch_one::<bool>(&self.audit.database).await?)
    }

    pub async fn count_contents(&self) -> StoreResult<StoreCounts> {
        Ok(StoreCounts {
            rows: count_rows(&self.database, &DATA_TABLES).await?,
            audit_rows: count_rows(&self.audit.database, &["entries"]).await?,
            blobs: self.blobs.list(&"".into()).try_fold(0, async |count, _| Ok(count + 1)).await?,
        })
    }

    /// Adds the blobs of `source`, which may be in use, and returns how many there were. Each of its workspaces
    /// replaces the one of the same conversation.
    pub async fn copy_blobs_from(&self, source: &Self, progress: Progress<'_>) -> StoreResult<u64> {
        let mut copied = 0;
        for kind in [RESULTS, MEDIA] {
            let blobs: Vec<_> = source.blobs.list(&kind.into()).try_collect().await?;
            for (done, (key, _)) in (1..).zip(&blobs) {
                copied += u64::from(self.blobs.copy_from(&source.blobs, key).await?);
                progress(kind, done, blobs.len() as u64);
            }
        }
        Ok(copied + self.workspaces.copy_all_from(&source.blobs, progress).await?)
    }

    /// Puts `source`'s data, as it stands at one moment, in place of this store's: all of it or none. Returns how many
    /// rows there were.
    pub async fn copy_data_from(&self, source: &Self, progress: Progress<'_>) -> StoreResult<u64> {
        let mut transaction = self.database.begin(&["data"]).await?;
        let rows = self.copy_data_tables(source, &mut transaction, progress).await?;
        transaction.commit().await?;
        Ok(rows)
    }

    /// Copies `source`'s audit log, unless this store has begun its own: what has happened is never undone. Returns
    /// whether the log was copied.
    pub async fn copy_audit_log_from(&self, source: &Self, progress: Progress<'_>) -> StoreResult<bool> {
        Ok(self.copy_log(source, CopyScope::LogOnly, progress).await?.is_some())
    }

    /// Fills a new PostgreSQL store with `source`'s data and its audit log: both or neither.
    pub async fn copy_data_and_log_from(&self, source: &Self, progress: Progress<'_>) -> StoreResult<u64> {
        let rows = self.copy_log(source, CopyScope::LogAndData, progress).await?;
        rows.ok_or_else(|| StoreError::Sql("a server has begun to use it".to_owned()))
    }

    /// Returns how many rows of data came with the log, or `None` if this store has a log already.
    async fn copy_log(&self, source: &Self, scope: CopyScope, progress: Progress<'_>) -> StoreResult<Option<u64>> {
        // The copy of the head is read first, so that it names no row that is written after the log was copied.
        let head_copy = source.database.get_meta(HEAD_COPY_KEY).await?;
        let mut transaction = self.audit.database.begin(&["audit"]).await?;
        if sql(HAS_AUDIT_LOG).fetch_one(&mut transaction).await? {
            return Ok(None);
        }
        let rows = match scope {
            CopyScope::LogOnly => 0,
            CopyScope::LogAndData => self.copy_data_tables(source, &mut transaction, progress).await?,
        };
        self.copy_tables(&AUDIT_TABLES, &source.audit.database, &mut transaction, progress).await?;
        transaction.commit().await?;
        if let Some(head_copy) = head_copy {
            self.database.set_meta(HEAD_COPY_KEY, &head_copy).await?;
        }
        Ok(Some(rows))
    }

    async fn copy_data_tables(
        &self,
        source: &Self,
        target: &mut Transaction,
        progress: Progress<'_>,
    ) -> StoreResult<u64> {
        if !self.database.is_postgres() {
            return self.copy_tables(&DATA_TABLES, &source.database, target, progress).await;
        }
        sql(format!("LOCK TABLE {} IN EXCLUSIVE MODE", DATA_TABLES.join(", "))).run(&mut *target).await?;
        let rows = self.copy_tables(&DATA_TABLES, &source.database, target, progress).await?;
        for table in NUMBERED_TABLES {
            let sequence = format!("pg_get_serial_sequence('{table}', 'id')");
            let advance = format!("SELECT setval({sequence}, GREATEST(MAX(id), nextval({sequence}))) FROM {table}");
            sql(advance).run(&mut *target).await?;
        }
        Ok(rows)
    }

    /// Replaces the rows of `tables` with those of one snapshot of `source`, and returns how many there were.
    async fn copy_tables(
        &self,
        tables: &[&str],
        source: &Database,
        target: &mut Transaction,
        progress: Progress<'_>,
    ) -> StoreResult<u64> {
        let mut snapshot = source.snapshot().await?;
        let mut copied = 0;
        for table in tables {
            sql(format!("DELETE FROM {table}")).run(&mut *target).await?;
            let total: i64 = sql(format!("SELECT COUNT(*) FROM {table}")).fetch_one(&mut snapshot).await?;
            let total = total.cast_unsigned();
            let mut rows = sql(format!("SELECT * FROM {table} ORDER BY 1")).stream::<Vec<SqlValue>>(&mut snapshot);
            let mut batch = Vec::new();
            let mut batch_bytes = 0;
            let mut done = 0;
            while let Some(row) = rows.try_next().await? {
                batch_bytes += row.iter().map(SqlValue::bytes).sum::<usize>();
                batch.push(row);
                done += 1;
                let is_full = batch.len() == MAX_BATCH_ROWS;
                if is_full || batch_bytes >= MAX_INSERT_BYTES || done == total {
                    let insert =
                        self.database.multi_row_insert(sql(format!("INSERT INTO {table}")), batch.drain(..), "");
                    insert.cached_if(is_full).run(&mut *target).await?;
                    progress(table, done, total);
                    batch_bytes = 0;
                }
            }
            copied += done;
        }
        Ok(copied)
    }

    /// Leaves all of an SQLite store in its two files, with nothing in their write-ahead logs.
    pub async fn flush(&self) -> StoreResult<()> {
        for database in [&self.database, &self.audit.database] {
            if !database.is_postgres() {
                database.write(sql("PRAGMA wal_checkpoint(TRUNCATE)")).await?;
            }
        }
        Ok(())
    }
}

async fn count_rows(database: &Database, tables: &[&str]) -> StoreResult<u64> {
    let counts = Vec::from_iter(tables.iter().map(|table| format!("(SELECT COUNT(*) FROM {table})")));
    sql(format!("SELECT {}", counts.join(" + "))).fetch_one(database).await.map(i64::cast_unsigned)
}

/// Copies the SQLite files of `folder` to a new temporary folder in `scratch`.
fn copy_database_files(folder: &Path, scratch: &Path) -> io::Result<TempDir> {
    let copy = tempfile::Builder::new().prefix("restoring-").tempdir_in(scratch)?;
    let names = [DATABASE_FILE, AUDIT_FILE].into_iter().flat_map(|name| [name.to_owned(), format!("{name}-wal")]);
    for name in names.filter(|name| folder.join(name).exists()) {
        // `fs::copy` would keep the permissions, and the copy must be writable even if the backup is not.
        let mut target = File::create(copy.path().join(&name))?;
        io::copy(&mut File::open(folder.join(&name))?, &mut target)?;
    }
    Ok(copy)
}
