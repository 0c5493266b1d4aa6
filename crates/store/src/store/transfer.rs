//! Copies one store into another, of either kind: a backup, its restoring, and a move to PostgreSQL.

use std::{fs::File, io, path::Path};

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use url::Url;

use super::{AUDIT_FILE, DATABASE_FILE, Store};
pub use crate::progress::Progress;
use crate::{
    audit::HEAD_COPY_KEY,
    backing::Backing,
    database::{Database, SQLITE_MAIN_MIGRATIONS, SqlValue, Transaction, sql},
    error::{StoreError, StoreResult},
    records::BATCH,
};

/// All but `meta`, which is each store's own, and `usage`, which triggers keep. The first four number their rows, and the
/// last two only describe what is stored elsewhere.
pub(crate) const DATA: [&str; 11] = [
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
pub(crate) const AUDIT: [&str; 3] = ["entries", "head", "tail"];
const HAS_A_LOG: &str = "SELECT EXISTS (SELECT 1 FROM head) OR EXISTS (SELECT 1 FROM entries)";
const BYTES_AT_ONCE: usize = 4 << 20;

/// How much a store holds.
#[derive(Serialize, Deserialize)]
pub struct Census {
    pub rows: u64,
    pub audit_rows: u64,
    pub blobs: u64,
}

impl Store {
    /// Whether `home` has an SQLite database of an earlier format.
    pub fn needs_migration(home: &Path) -> bool {
        Database::format_of(&home.join(DATABASE_FILE))
            .is_some_and(|format| format < SQLITE_MAIN_MIGRATIONS.len() as i64)
    }

    /// Opening would migrate a backup of an earlier format, and the release that made it could then not restore it. So
    /// its databases are opened in a copy within `scratch`, which lasts as long as the folder that is returned.
    pub async fn open_backup(folder: &Path, key: &str, scratch: &Path) -> StoreResult<(Self, Option<TempDir>)> {
        let backing = Backing::with_key(key);
        if !Self::needs_migration(folder) {
            return Ok((Self::open(folder, &backing).await?, None));
        }
        let failed =
            |error: io::Error| StoreError::Open { place: "A copy of the backup".to_owned(), cause: error.to_string() };
        let copy = tempfile::Builder::new().prefix("restoring-").tempdir_in(scratch).map_err(failed)?;
        let names = [DATABASE_FILE, AUDIT_FILE].into_iter().flat_map(|name| [name.to_owned(), format!("{name}-wal")]);
        for name in names.filter(|name| folder.join(name).exists()) {
            // The copy must be writable, whatever the backup is.
            let mut target = File::create(copy.path().join(&name)).map_err(failed)?;
            File::open(folder.join(&name)).and_then(|mut source| io::copy(&mut source, &mut target)).map_err(failed)?;
        }
        let blob_url = Url::from_directory_path(folder.join("blobs")).ok().map(String::from);
        Ok((Self::open(copy.path(), &Backing { blob_url, ..backing }).await?, Some(copy)))
    }

    pub async fn has_data(&self) -> StoreResult<bool> {
        let any = DATA.map(|table| format!("EXISTS (SELECT 1 FROM {table})"))[..DATA.len() - 2].join(" OR ");
        sql(format!("SELECT {any}")).fetch_one(&self.database).await
    }

    pub async fn census(&self) -> StoreResult<Census> {
        let count = async |tables: &[&str], database: &Database| {
            let counts = Vec::from_iter(tables.iter().map(|table| format!("(SELECT COUNT(*) FROM {table})")));
            sql(format!("SELECT {}", counts.join(" + "))).fetch_one(database).await.map(i64::cast_unsigned)
        };
        Ok(Census {
            rows: count(&DATA, &self.database).await?,
            audit_rows: count(&["entries"], &self.audit.database).await?,
            blobs: self.blobs.below(&"".into()).try_fold(0, async |number, _| Ok(number + 1)).await?,
        })
    }

    /// Adds the blobs of `source`, and says how many there were. Its workspaces take the place of their namesakes.
    pub async fn take_blobs(&self, source: &Self, progress: Progress<'_>) -> StoreResult<u64> {
        self.workspaces.take_all(&source.blobs, progress).await
    }

    /// Puts `source`'s data, as it stands at one moment, in place of this store's: all of it or none. Returns how many
    /// rows there were.
    pub async fn take_data(&self, source: &Self, progress: Progress<'_>) -> StoreResult<u64> {
        let mut transaction = self.database.begin(&["data"]).await?;
        let rows = self.put_data(source, &mut transaction, progress).await?;
        transaction.commit().await.map(|()| rows)
    }

    /// Takes `source`'s audit log, unless this store has begun its own: what has happened is never undone.
    pub async fn take_audit_log(&self, source: &Self, progress: Progress<'_>) -> StoreResult<bool> {
        Ok(self.take_log(source, false, progress).await?.is_some())
    }

    /// Whether it has neither data nor a log.
    pub async fn is_new(&self) -> StoreResult<bool> {
        Ok(!self.has_data().await? && !sql(HAS_A_LOG).fetch_one::<bool>(&self.audit.database).await?)
    }

    /// Fills a new PostgreSQL store with `source`'s data and its audit log: both or neither.
    pub async fn take_data_and_log(&self, source: &Self, progress: Progress<'_>) -> StoreResult<u64> {
        let rows = self.take_log(source, true, progress).await?;
        rows.ok_or_else(|| StoreError::Sql("a server has begun to use it".to_owned()))
    }

    /// Returns how many rows of data came with it, or nothing if this store has a log.
    async fn take_log(&self, source: &Self, with_data: bool, progress: Progress<'_>) -> StoreResult<Option<u64>> {
        // Read first, so that it names no row that is written after the copy.
        let witnessed = source.database.get_meta(HEAD_COPY_KEY).await?;
        let mut transaction = self.audit.database.begin(&["audit"]).await?;
        if sql(HAS_A_LOG).fetch_one(&mut transaction).await? {
            return Ok(None);
        }
        let rows = if with_data { self.put_data(source, &mut transaction, progress).await? } else { 0 };
        self.copy(&AUDIT, &source.audit.database, &mut transaction, progress).await?;
        transaction.commit().await?;
        if let Some(witnessed) = witnessed {
            self.database.set_meta(HEAD_COPY_KEY, &witnessed).await?;
        }
        Ok(Some(rows))
    }

    async fn put_data(&self, source: &Self, into: &mut Transaction, progress: Progress<'_>) -> StoreResult<u64> {
        if !self.database.is_postgres() {
            return self.copy(&DATA, &source.database, into, progress).await;
        }
        sql(format!("LOCK TABLE {} IN EXCLUSIVE MODE", DATA.join(", "))).run(&mut *into).await?;
        let rows = self.copy(&DATA, &source.database, into, progress).await?;
        for table in &DATA[..4] {
            let sequence = format!("pg_get_serial_sequence('{table}', 'id')");
            let advance = format!("SELECT setval({sequence}, GREATEST(MAX(id), nextval({sequence}))) FROM {table}");
            sql(advance).run(&mut *into).await?;
        }
        Ok(rows)
    }

    async fn copy(
        &self,
        tables: &[&str],
        source: &Database,
        into: &mut Transaction,
        progress: Progress<'_>,
    ) -> StoreResult<u64> {
        let mut snapshot = source.snapshot().await?;
        let mut copied = 0;
        for table in tables {
            sql(format!("DELETE FROM {table}")).run(&mut *into).await?;
            let total: i64 = sql(format!("SELECT COUNT(*) FROM {table}")).fetch_one(&mut snapshot).await?;
            let mut rows = sql(format!("SELECT * FROM {table} ORDER BY 1")).stream::<Vec<SqlValue>>(&mut snapshot);
            let mut batch = Vec::new();
            let mut bytes = 0;
            let mut done = 0;
            while let Some(row) = rows.try_next().await? {
                bytes += row.iter().map(SqlValue::bytes).sum::<usize>();
                batch.push(row);
                done += 1;
                if batch.len() == BATCH || bytes >= BYTES_AT_ONCE || done == total.cast_unsigned() {
                    let is_full = batch.len() == BATCH;
                    let insert = self.database.multi_row_insert(&format!("INSERT INTO {table}"), batch.drain(..), "");
                    insert.cached_if(is_full).run(&mut *into).await?;
                    progress(table, done, total.cast_unsigned());
                    bytes = 0;
                }
            }
            copied += done;
        }
        Ok(copied)
    }

    /// Leaves all of an SQLite store in its two files, with nothing in their logs.
    pub async fn flush(&self) -> StoreResult<()> {
        for database in [&self.database, &self.audit.database].into_iter().filter(|it| !it.is_postgres()) {
            database.write(sql("PRAGMA wal_checkpoint(TRUNCATE)")).await?;
        }
        Ok(())
    }
}
