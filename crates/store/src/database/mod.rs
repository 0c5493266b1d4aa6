//! Runs one set of statements on SQLite and on PostgreSQL.

mod availability;
mod batches;
mod disk_space;
mod migrations;
mod placeholders;
mod postgres;
mod row;
mod sqlite;
mod statement;
mod transaction;

use std::sync::Arc;

use futures::future::BoxFuture;
use sqlx::pool::PoolConnection;

use self::{
    availability::Availability,
    sqlite::{Pool, PooledConnection},
};
pub(crate) use self::{
    batches::{MAX_BATCH_ROWS, id_list, split_into_batches},
    migrations::{SQLITE_AUDIT_MIGRATIONS, SQLITE_MAIN_MIGRATIONS},
    postgres::{CONNECT_TIMEOUT, Postgres, advisory_lock_id},
    row::{FromRow, SqlRow, SqlValue},
    statement::{Executor, MAX_QUICK_BYTES, Statement, sql},
    transaction::Transaction,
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
        /// This pool has one connection. SQLite has one writer at a time, and makes any other wait by sleeping.
        writer: Arc<Pool>,
        disk: Disk,
    },
    Postgres(Postgres),
}

/// Gives one caller a connection to itself, on which it may write.
pub(crate) enum WriteConnection {
    Sqlite(PooledConnection),
    Postgres(PoolConnection<sqlx::Postgres>, Availability),
}

impl Database {
    pub(crate) fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Chooses between the two databases' spellings of a piece of SQL.
    pub(crate) fn by_dialect<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_postgres() { postgres } else { sqlite }
    }

    /// Fails during an outage of PostgreSQL, without asking it anything.
    pub(crate) fn check_available(&self) -> StoreResult<()> {
        match self {
            Self::Sqlite { .. } => Ok(()),
            Self::Postgres(postgres) => postgres.availability.check(),
        }
    }

    pub(crate) fn writer(&self) -> BoxFuture<'_, StoreResult<WriteConnection>> {
        Box::pin(async move {
            match self {
                Self::Sqlite { writer, .. } => Ok(WriteConnection::Sqlite(writer.acquire().await?)),
                Self::Postgres(Postgres { pool, availability }) => {
                    let connection = availability.clone().guard(Box::pin(pool.acquire())).await?;
                    Ok(WriteConnection::Postgres(connection, availability.clone()))
                }
            }
        })
    }

    /// Returns how many rows the statement changed. It is for writes that add little or nothing, such as a stop or a
    /// deletion, so on a full disk it draws on the reserve. An agent gets no further than its call's audit row does.
    pub(crate) fn write(&self, statement: Statement) -> BoxFuture<'_, StoreResult<u64>> {
        Box::pin(async move {
            let priority = if statement.is_small() { Priority::Operator } else { Priority::Agent };
            self.retry_if_disk_full(priority, || self.write_without_reserve(statement.clone())).await
        })
    }

    /// Returns how many rows the statement changed. On a full disk it fails at once.
    pub(crate) async fn write_without_reserve(&self, statement: Statement) -> StoreResult<u64> {
        statement.run(&mut self.writer().await?).await
    }

    /// Returns once all that has been committed is on the disk.
    pub(crate) async fn sync(&self) -> StoreResult<()> {
        match self {
            Self::Sqlite { writer, .. } => writer.sync().await,
            // Our connections to PostgreSQL have `synchronous_commit` on.
            Self::Postgres(_) => Ok(()),
        }
    }

    pub(crate) fn close_idle_connections(&self) {
        if let Self::Sqlite { readers, quick_readers, writer, .. } = self {
            [readers, quick_readers, writer].into_iter().for_each(|pool| pool.close_idle());
        }
    }

    /// Whether a write would have to wait for another.
    pub(crate) fn is_being_written(&self) -> bool {
        matches!(self, Self::Sqlite { writer, .. } if writer.is_exhausted())
    }

    /// Begins a transaction. No two with the same `lock_name` are open at once. In SQLite, no two are at all.
    pub(crate) fn begin<'a>(&'a self, lock_name: &'a [&'a str]) -> BoxFuture<'a, StoreResult<Transaction>> {
        Box::pin(async move {
            match self {
                Self::Sqlite { writer, .. } => Transaction::begin_sqlite(writer, "BEGIN IMMEDIATE").await,
                Self::Postgres(postgres) => Transaction::begin_postgres(postgres, lock_name).await,
            }
        })
    }

    /// Begins a transaction for reading, which sees everything as it stood at its first read.
    pub(crate) fn snapshot(&self) -> BoxFuture<'_, StoreResult<Transaction>> {
        Box::pin(async move {
            match self {
                Self::Sqlite { readers, .. } => Transaction::begin_sqlite(readers, "BEGIN").await,
                Self::Postgres(postgres) => Transaction::begin_postgres_snapshot(postgres).await,
            }
        })
    }

    /// Builds one statement that inserts all of `rows`. `head` and `rest` stand on either side of their `VALUES`.
    pub(crate) fn multi_row_insert<Values: IntoIterator<Item = SqlValue>>(
        &self,
        head: Statement,
        rows: impl IntoIterator<Item = Values>,
        rest: &str,
    ) -> Statement {
        let mut text = format!("{} VALUES", head.text);
        let mut values = head.values;
        for (index, row) in rows.into_iter().enumerate() {
            text += if index == 0 { " (" } else { ", (" };
            for value in row {
                values.push(value);
                if self.is_postgres() {
                    text += &format!("${},", values.len());
                } else {
                    // SQLite would look a numbered placeholder up among all the others.
                    text += "?,";
                }
            }
            text.pop();
            text.push(')');
        }
        sql(text + " " + rest).bind_all(values)
    }

    /// Reads a value from the table `meta`, in which the store keeps notes about itself.
    pub(crate) async fn get_meta(&self, name: &str) -> StoreResult<Option<String>> {
        sql("SELECT value FROM meta WHERE name = $1").bind(name).quick().fetch_optional(self).await
    }

    pub(crate) async fn set_meta(&self, name: &str, value: &str) -> StoreResult<()> {
        let upsert = "INSERT INTO meta (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.write(sql(upsert).bind(name).bind(value)).await?;
        Ok(())
    }
}
