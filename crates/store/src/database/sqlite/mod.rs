//! Opens an SQLite file and brings it to the current format.

mod connection;
mod execute;
mod pool;
mod writer_thread;

use std::{path::Path, sync::Arc};

pub(crate) use self::pool::{Pool, PooledConnection};
use self::{connection::Connection, writer_thread::WriterThread};
use super::Database;
use crate::{
    disk::{Disk, Priority},
    error::{StoreError, StoreResult},
};

const MAX_OPEN_RETRIES: u32 = 6;
const MAX_READERS: usize = 8;
const MAX_QUICK_READERS: usize = 4;

impl Database {
    /// Returns the format of the file at `path`, if it can be read. Nothing is migrated.
    pub(crate) fn sqlite_format(path: &Path) -> Option<i64> {
        let file = rusqlite::Connection::open_with_flags(path, rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE).ok()?;
        file.query_one("PRAGMA user_version", [], |row| row.get(0)).ok()
    }

    /// Opens or makes the file, and applies those of `migrations` that it has not been through.
    pub(crate) async fn open_sqlite(path: &Path, migrations: &'static [&'static str]) -> StoreResult<Self> {
        let place = path.display().to_string();
        let thread =
            WriterThread::new().map_err(|error| StoreError::Open { place: place.clone(), cause: error.to_string() })?;
        let writer = Pool::for_writer(path.to_owned(), thread);
        let readers = Pool::for_readers(path.to_owned(), MAX_READERS);
        let quick_readers = Pool::for_readers(path.to_owned(), MAX_QUICK_READERS);
        let disk = Disk::of(path.parent().unwrap_or(path));
        let mut format = migrate_on_thread(&writer, migrations).await;
        // Opening needs room for the files beside the database, unless another process has it open.
        for attempt in 0..MAX_OPEN_RETRIES {
            if !matches!(format, Err(StoreError::DiskFull)) || !disk.release_reserve(Priority::Operator, attempt) {
                break;
            }
            format = migrate_on_thread(&writer, migrations).await;
        }
        match format {
            Ok(found) if found > migrations.len() as i64 => Err(StoreError::LaterFormat { place, found }),
            Ok(_) => Ok(Self::Sqlite { readers, quick_readers, writer, disk }),
            Err(StoreError::Sql(cause)) => Err(StoreError::Open { place, cause }),
            Err(full @ StoreError::DiskFull) => Err(StoreError::Open { place, cause: full.to_string() }),
            Err(other) => Err(other),
        }
    }
}

async fn migrate_on_thread(writer: &Arc<Pool>, migrations: &'static [&'static str]) -> StoreResult<i64> {
    let task = writer.acquire().await?.spawn_on_thread(|connection| migrate(connection, migrations)).await;
    task.await?
}

/// Returns the format that the file had.
fn migrate(Connection { raw, .. }: &mut Connection, migrations: &[&str]) -> rusqlite::Result<i64> {
    let found = raw.query_one("PRAGMA user_version", [], |row| row.get(0))?;
    for (format, migration) in (1_i64..).zip(migrations).filter(|(format, _)| *format > found) {
        raw.execute_batch(&format!("BEGIN;\n{migration}\nPRAGMA user_version = {format}; COMMIT"))?;
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;

    use super::*;
    use crate::database::sql;

    const FIRST: &str = "CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT);";
    const SECOND: &str = "ALTER TABLE meta ADD COLUMN more TEXT;";

    #[tokio::test]
    async fn an_earlier_format_is_migrated_and_a_later_one_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.db");
        Database::open_sqlite(&path, &[FIRST]).await.unwrap().set_meta("kept", "yes").await.unwrap();

        let migrated = Database::open_sqlite(&path, &[FIRST, SECOND]).await.unwrap();
        assert_eq!(migrated.get_meta("kept").await.unwrap().as_deref(), Some("yes"));
        assert!(matches!(Database::open_sqlite(&path, &[FIRST]).await, Err(StoreError::LaterFormat { found: 2, .. })));
    }

    fn insertion(name: usize, bytes: usize) -> crate::database::Statement {
        sql("INSERT INTO meta VALUES ($1, $2)").bind(name.to_string()).bind("x".repeat(bytes)).quick()
    }

    #[tokio::test]
    async fn a_quick_write_waits_for_another_process_without_holding_up_its_thread() {
        let folder = tempfile::tempdir().unwrap();
        let open = async || Database::open_sqlite(&folder.path().join("a.db"), &[FIRST]).await.unwrap();
        let ours = open().await;
        let theirs = open().await;
        let held = theirs.begin(&[]).await.unwrap();
        let (written, ()) = tokio::join!(biased; ours.write(insertion(1, 1)), async { held.commit().await.unwrap() });
        assert_eq!(written.unwrap(), 1);
    }

    #[tokio::test]
    async fn quick_writes_alone_keep_the_log_short() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open_sqlite(&folder.path().join("a.db"), &[FIRST]).await.unwrap();
        for name in 0..2000 {
            database.write(insertion(name, 20_000)).await.unwrap();
        }
        assert!(std::fs::metadata(folder.path().join("a.db-wal")).unwrap().len() < 17 << 20);
    }

    #[tokio::test]
    async fn what_is_left_half_way_is_undone_and_frees_its_connection() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open_sqlite(&folder.path().join("a.db"), &[FIRST]).await.unwrap();
        let endless = "WITH RECURSIVE every (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM every) SELECT n FROM every";
        for name in 0..9 {
            let mut transaction = database.begin(&[]).await.unwrap();
            insertion(name, 1).run(&mut transaction).await.unwrap();
            assert_eq!(sql(endless).stream(&mut transaction).try_next().await.unwrap(), Some(1_i64));
            assert_eq!(sql(endless).stream(&database).try_next().await.unwrap(), Some(1_i64));
        }
        database.write(insertion(0, 1)).await.unwrap();
        assert_eq!(sql("SELECT name FROM meta").fetch_all::<String>(&database).await.unwrap(), ["0"]);
    }
}
