//! One set of statements for SQLite and PostgreSQL.

mod availability;
mod placeholders;
mod postgres;
mod row;
mod sqlite;
mod statement;

use std::sync::Arc;

use sqlx::{AssertSqlSafe, pool::PoolConnection};

pub(crate) use self::{
    availability::Availability,
    postgres::{CONNECT_TIMEOUT, Postgres},
    row::{Cell, FromRow, Row},
    statement::{Link, Statement, sql},
};
use self::{
    sqlite::{Lease, Pool},
    statement::LARGEST_QUICK,
};
use crate::StoreResult;

#[derive(Clone)]
pub(crate) enum Database {
    Sqlite {
        readers: Arc<Pool>,
        /// Every call makes quick reads, which must not wait for long searches and exports.
        quick_readers: Arc<Pool>,
        /// SQLite has one writer at a time, and those who wait for it there wait by sleeping.
        writer: Arc<Pool>,
    },
    Postgres(Postgres),
}

/// A connection that one caller has to itself.
pub(crate) enum Writer {
    Sqlite(Lease),
    Postgres(PoolConnection<sqlx::Postgres>, Availability),
}

/// It is rolled back unless it is committed.
pub(crate) enum Transaction {
    Sqlite(Lease),
    Postgres(sqlx::Transaction<'static, sqlx::Postgres>, Availability),
}

impl Database {
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// For the few words that the two spell differently.
    pub(crate) fn pick<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_shared() { postgres } else { sqlite }
    }

    pub(crate) fn check_available(&self) -> StoreResult<()> {
        match self {
            Self::Sqlite { .. } => Ok(()),
            Self::Postgres(postgres) => postgres.availability.check(),
        }
    }

    pub(crate) async fn writer(&self) -> StoreResult<Writer> {
        Ok(match self {
            Self::Sqlite { writer, .. } => Writer::Sqlite(writer.lease().await?),
            Self::Postgres(Postgres { pool, availability }) => {
                Writer::Postgres(availability.clone().guard(Box::pin(pool.acquire())).await?, availability.clone())
            }
        })
    }

    /// Returns how many rows the statement changed.
    pub(crate) async fn write(&self, statement: Statement) -> StoreResult<u64> {
        statement.run(&mut self.writer().await?).await
    }

    /// Writes one row that has words. That is quick unless it replaces a row with many, which must all leave the index.
    /// `upsert` is given the condition of its update, and `old_bytes` says how to measure the old words.
    pub(crate) async fn put(&self, old_bytes: &str, upsert: impl Fn(&str) -> Statement) -> StoreResult<()> {
        if self.is_shared() || self.write(upsert(&format!("WHERE {old_bytes} <= {LARGEST_QUICK}")).quick()).await? == 0
        {
            self.write(upsert("")).await?;
        }
        Ok(())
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
                let take = format!("{limit}; SELECT pg_advisory_xact_lock({})", lock_number(turn));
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
    pub(crate) fn insertion<Cells: IntoIterator<Item = Cell>>(
        &self,
        head: &str,
        rows: impl IntoIterator<Item = Cells>,
        rest: &str,
    ) -> Statement {
        let (mut text, mut cells) = (format!("{head} VALUES"), Vec::new());
        for row in rows {
            text += if cells.is_empty() { " (" } else { ", (" };
            for cell in row {
                cells.push(cell);
                // SQLite looks a numbered one up among all the others.
                match self.is_shared() {
                    true => text += &format!("${},", cells.len()),
                    false => text += "?,",
                }
            }
            text.pop();
            text.push(')');
        }
        sql(text + " " + rest).bind_all(cells)
    }

    pub(crate) async fn meta(&self, name: &str) -> StoreResult<Option<String>> {
        sql("SELECT value FROM meta WHERE name = $1").bind(name).optional(self).await
    }

    pub(crate) async fn set_meta(&self, name: &str, value: &str) -> StoreResult<()> {
        let upsert = "INSERT INTO meta (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.write(sql(upsert).bind(name).bind(value)).await.map(drop)
    }
}

impl Transaction {
    async fn of_sqlite(pool: &Arc<Pool>, begin: &'static str) -> StoreResult<Self> {
        let lease = pool.lease().await?;
        lease.clone().run(sql(begin).quick()).await.map(|_| Self::Sqlite(lease))
    }

    pub(crate) async fn commit(self) -> StoreResult<()> {
        match self {
            Self::Sqlite(lease) => lease.run(sql("COMMIT")).await.map(drop),
            Self::Postgres(transaction, availability) => availability.guard(Box::pin(transaction.commit())).await,
        }
    }
}

/// Without the line of PostgreSQL's source that raised it.
pub(crate) fn cause_of(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().to_owned())
}

/// PostgreSQL knows an advisory lock by a number.
pub(crate) fn lock_number(name: &[&str]) -> i64 {
    let mut bytes = [0; 8];
    blake3::Hasher::new().update(name.join("\0").as_bytes()).finalize_xof().fill(&mut bytes);
    i64::from_le_bytes(bytes) & i64::MAX
}
