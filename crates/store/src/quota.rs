//! Holds each project to its storage quota. Triggers keep the table `usage`, so a check reads one sum.

use guichet_core::settings::project::Project;
use object_store::path::Path as Key;

use crate::{
    database::{Database, Executor, sql},
    error::{StoreError, StoreResult},
};

/// A row counts for this much besides its texts. The triggers have the same number.
pub(crate) const ROW_OVERHEAD_BYTES: usize = 100;
/// A file or a folder counts for this much besides its content.
pub(crate) const FILE_OVERHEAD_BYTES: u64 = 4096;
/// A row is also in its indexes and, for a while, in the write-ahead log.
const DISK_BYTES_PER_BYTE: i64 = 3;

const SELECT_USAGE: &str = "SELECT CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM usage WHERE project = $1";

/// Limits how much a project may store. Every function that stores more takes one.
#[derive(Clone, Copy)]
pub struct Quota {
    pub(crate) megabytes: u32,
}

/// Says how much a write would add to a project.
#[derive(Clone, Copy)]
pub(crate) struct Growth<'a> {
    pub(crate) project: &'a str,
    pub(crate) quota: Quota,
    pub(crate) bytes: usize,
}

impl Quota {
    pub fn of(project: &Project) -> Self {
        Self { megabytes: project.settings.limits.storage_mb.get() }
    }

    pub(crate) fn exceeded(self) -> StoreError {
        StoreError::OverQuota { megabytes: self.megabytes }
    }

    fn bytes(self) -> i64 {
        i64::from(self.megabytes) << 20
    }
}

/// Fails unless the quota and the disk both have room for `growth`. `executor` is the connection that will write. In
/// SQLite no other can write meanwhile, so two writes never both take the last room.
pub(crate) async fn check_growth(database: &Database, executor: Executor<'_>, growth: Growth<'_>) -> StoreResult<()> {
    let bytes = growth.bytes as i64;
    let missing_disk_bytes = match database {
        Database::Sqlite { disk, .. } => bytes * DISK_BYTES_PER_BYTE - disk.available_bytes()?,
        Database::Postgres(_) => 0,
    };
    // The pages that deletions have freed are used before the file grows.
    let reusable = if missing_disk_bytes > 0 {
        "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    } else {
        "CAST(0 AS BIGINT)"
    };
    let query = sql(format!("SELECT ({SELECT_USAGE}), ({reusable})")).bind(growth.project).quick();
    let (used, reusable): (i64, i64) = query.fetch_one(executor).await?;
    if used + bytes > growth.quota.bytes() {
        return Err(growth.quota.exceeded());
    }
    if missing_disk_bytes > reusable {
        return Err(StoreError::DiskFull);
    }
    Ok(())
}

/// Returns how much more the project may store. The number is negative for a project that is over its quota.
pub(crate) async fn remaining_bytes(database: &Database, project: &str, quota: Quota) -> StoreResult<i64> {
    Ok(quota.bytes() - sql(SELECT_USAGE).bind(project).quick().fetch_one::<i64>(database).await?)
}

/// Counts a stored result or a whole workspace towards its project's quota.
pub(crate) async fn set_blob_size(database: &Database, project: &str, key: &Key, bytes: u64) -> StoreResult<()> {
    let upsert = sql("INSERT INTO blob_sizes VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET bytes = $3");
    database.write(upsert.bind(key.as_ref()).bind(project).bind(bytes.cast_signed()).quick()).await.map(drop)
}

pub(crate) async fn forget_blob_size(database: &Database, key: &Key) -> StoreResult<()> {
    database.write(sql("DELETE FROM blob_sizes WHERE name = $1").bind(key.as_ref()).quick()).await.map(drop)
}

/// Adds up the rows that PostgreSQL's closed connections have left in `usage`.
pub(crate) async fn compact_usage(database: &Database) -> StoreResult<()> {
    if database.is_postgres() {
        let compact = "WITH closed AS (\
                   DELETE FROM usage WHERE backend <> 0 AND backend NOT IN (SELECT pid FROM pg_stat_activity) \
                   RETURNING *) \
                 INSERT INTO usage SELECT project, SUM(bytes), 0 FROM closed GROUP BY project ORDER BY project \
                 ON CONFLICT (project, backend) DO UPDATE SET bytes = usage.bytes + excluded.bytes";
        database.write(sql(compact)).await?;
    }
    Ok(())
}
