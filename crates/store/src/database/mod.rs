//! One set of statements for SQLite and PostgreSQL.

mod availability;
mod batches;
mod disk_space;
mod migrations;
mod placeholders;
mod postgres;
mod row;
mod sqlite;
mod statement;

use std::sync::Arc;

use futures::{FutureExt, StreamExt, channel::mpsc, stream, stream::BoxStream};
use sqlx::{AssertSqlSafe, pool::PoolConnection};

use self::sqlite::{Pool, PooledConnection};
pub(crate) use self::{
    availability::Availability,
    batches::{BATCH_ROWS, id_list, split_into_batches},
    migrations::{SQLITE_AUDIT_MIGRATIONS, SQLITE_MAIN_MIGRATIONS},
    postgres::{CONNECT_TIMEOUT, Postgres},
    row::{FromRow, SqlRow, SqlValue},
    statement::{Executor, MAX_QUICK_BYTES, Statement, sql},
};
use crate::{
    disk::{Disk, Priority},
    error::StoreResult,
};

#[derive(Clone)]
pub(crate) enum Database {
    Sqlite {
        readers: Arc<Pool>,
        /// Every call makes quick reads, which must not wait for long searches and exports.
        quick_readers: Arc<Pool>,
        /// SQLite has one writer at a time, and those who wait for it there wait by sleeping.
        writer: Arc<Pool>,
        disk: Disk,
    },
    Postgres(Postgres),
}

/// A connection that one caller has to itself.
pub(crate) enum WriteConnection {
    Sqlite(PooledConnection),
    Postgres(PoolConnection<sqlx::Postgres>, Availability),
}

/// It is rolled back unless it is committed.
pub(crate) enum Transaction {
    Sqlite(PooledConnection),
    Postgres(sqlx::Transaction<'static, sqlx::Postgres>, Availability),
}

impl Database {
    pub(crate) fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// For the few words that the two spell differently.
    pub(crate) fn by_dialect<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_postgres() { postgres } else { sqlite }
    }

    pub(crate) fn check_available(&self) -> StoreResult<()> {
        match self {
            Self::Sqlite { .. } => Ok(()),
            Self::Postgres(postgres) => postgres.availability.check(),
        }
    }

    pub(crate) async fn writer(&self) -> StoreResult<WriteConnection> {
        Ok(match self {
            Self::Sqlite { writer, .. } => WriteConnection::Sqlite(writer.acquire().await?),
            Self::Postgres(Postgres { pool, availability }) => WriteConnection::Postgres(
                availability.clone().guard(Box::pin(pool.acquire())).await?,
                availability.clone(),
            ),
        })
    }

    /// Returns how many rows the statement changed. It is for writes that add little or nothing, such as a stop or a
    /// deletion, so on a full disk it draws on the reserve. An agent gets no further than its call's audit row does.
    pub(crate) async fn write(&self, statement: Statement) -> StoreResult<u64> {
        let priority = if statement.is_small() { Priority::Operator } else { Priority::Agent };
        self.retry_if_disk_full(priority, || self.write_without_reserve(statement.clone())).await
    }

    /// The same, without the reserve.
    pub(crate) async fn write_without_reserve(&self, statement: Statement) -> StoreResult<u64> {
        statement.run(&mut self.writer().await?).await
    }

    /// Returns once all that has been committed is on the disk.
    pub(crate) async fn sync(&self) -> StoreResult<()> {
        match self {
            Self::Sqlite { writer, .. } => writer.sync().await,
            // Its connections have `synchronous_commit` on.
            Self::Postgres(_) => Ok(()),
        }
    }

    /// Whether a write would have to wait for another.
    pub(crate) fn is_being_written(&self) -> bool {
        matches!(self, Self::Sqlite { writer, .. } if writer.is_all_taken())
    }

    /// No two transactions with one `turn` are open at once. In SQLite, no two are at all.
    pub(crate) async fn begin(&self, turn: &[&str]) -> StoreResult<Transaction> {
        match self {
            Self::Sqlite { writer, .. } => Transaction::of_sqlite(writer, "BEGIN IMMEDIATE").await,
            Self::Postgres(Postgres { pool, availability }) => {
                let mut transaction = availability.clone().guard(Box::pin(pool.begin())).await?;
                // A node that is frozen must not hold the others up for ever.
                let limit = "SET LOCAL idle_in_transaction_session_timeout = '30s'";
                let take = format!("{limit}; SELECT pg_advisory_xact_lock({})", advisory_lock_id(turn));
                let take = sqlx::Executor::execute(&mut *transaction, sqlx::raw_sql(AssertSqlSafe(take)));
                availability.clone().guard(take).await?;
                Ok(Transaction::Postgres(transaction, availability.clone()))
            }
        }
    }

    /// All that is read through it is as it stood at the first read.
    pub(crate) async fn snapshot(&self) -> StoreResult<Transaction> {
        Ok(match self {
            Self::Sqlite { readers, .. } => Transaction::of_sqlite(readers, "BEGIN").await?,
            Self::Postgres(Postgres { pool, availability }) => {
                let begin = Box::pin(pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
                Transaction::Postgres(availability.clone().guard(begin).await?, availability.clone())
            }
        })
    }

    /// `head` and `rest` stand on either side of the rows' `VALUES`.
    pub(crate) fn multi_row_insert<Cells: IntoIterator<Item = SqlValue>>(
        &self,
        head: &str,
        rows: impl IntoIterator<Item = Cells>,
        rest: &str,
    ) -> Statement {
        let mut text = format!("{head} VALUES");
        let mut cells = Vec::new();
        for row in rows {
            text += if cells.is_empty() { " (" } else { ", (" };
            for cell in row {
                cells.push(cell);
                // SQLite looks a numbered one up among all the others.
                if self.is_postgres() { text += &format!("${},", cells.len()) } else { text += "?," }
            }
            text.pop();
            text.push(')');
        }
        sql(text + " " + rest).bind_all(cells)
    }

    pub(crate) async fn get_meta(&self, name: &str) -> StoreResult<Option<String>> {
        sql("SELECT value FROM meta WHERE name = $1").bind(name).quick().fetch_optional(self).await
    }

    pub(crate) async fn set_meta(&self, name: &str, value: &str) -> StoreResult<()> {
        let upsert = "INSERT INTO meta (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.write(sql(upsert).bind(name).bind(value)).await.map(drop)
    }
}

impl Transaction {
    async fn of_sqlite(pool: &Arc<Pool>, begin: &'static str) -> StoreResult<Self> {
        let lease = pool.acquire().await?;
        lease.clone().run(sql(begin).quick()).await.map(|_| Self::Sqlite(lease))
    }

    /// Runs a last statement, and ends without a commit when its rows are dropped.
    pub(crate) fn into_stream<T: FromRow>(mut self, statement: Statement) -> BoxStream<'static, StoreResult<T>> {
        let (sender, rows) = mpsc::channel(0);
        let read = async move { statement.stream(&mut self).map(Ok).forward(sender).await };
        stream::select(read.boxed().into_stream().filter_map(|_| std::future::ready(None)), rows).boxed()
    }

    pub(crate) async fn commit(self) -> StoreResult<()> {
        match self {
            Self::Sqlite(lease) => lease.run(sql("COMMIT")).await.map(drop),
            Self::Postgres(transaction, availability) => availability.guard(Box::pin(transaction.commit())).await,
        }
    }
}

/// PostgreSQL knows an advisory lock by a number.
pub(crate) fn advisory_lock_id(name: &[&str]) -> i64 {
    let mut bytes = [0; 8];
    blake3::Hasher::new().update(name.join("\0").as_bytes()).finalize_xof().fill(&mut bytes);
    i64::from_le_bytes(bytes) & i64::MAX
}
