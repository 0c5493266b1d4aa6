//! Binds values to a statement, and runs it on either database.

use std::{borrow::Cow, sync::Arc};

use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use sqlx::{AssertSqlSafe, PgConnection, PgPool, Postgres, postgres::PgArguments, query::Query};

use super::{
    Availability, Database, FromRow, SqlRow, SqlValue, Transaction, WriteConnection, placeholders,
    row::escape_nul,
    sqlite::{Pool, PooledConnection},
};
use crate::error::{StoreError, StoreResult};

/// A statement with more bytes of values is not quick, whatever it does.
pub(crate) const MAX_QUICK_BYTES: usize = 32 << 10;

#[derive(Clone)]
#[must_use]
pub(crate) struct Statement {
    pub(super) text: Cow<'static, str>,
    pub(super) values: Vec<SqlValue>,
    pub(super) is_cached: bool,
    touches_few_rows: bool,
}

/// Makes a statement. Values go in by `$1`, never in the text.
///
/// Write `brief(name)` where PostgreSQL's index has that function, which shortens a long name. SQLite ignores it.
pub(crate) fn sql(text: impl Into<Cow<'static, str>>) -> Statement {
    Statement { text: text.into(), values: Vec::new(), is_cached: true, touches_few_rows: false }
}

/// Says where a statement runs. A `&Database` is for reading.
pub(crate) enum Executor<'a> {
    SqlitePool { readers: &'a Arc<Pool>, quick_readers: &'a Arc<Pool> },
    Sqlite(&'a PooledConnection),
    PostgresPool(&'a PgPool, Availability),
    Postgres(&'a mut PgConnection, Availability),
}

impl<'a> From<&'a Database> for Executor<'a> {
    fn from(database: &'a Database) -> Self {
        match database {
            Database::Sqlite { readers, quick_readers, .. } => Self::SqlitePool { readers, quick_readers },
            Database::Postgres(postgres) => Self::PostgresPool(&postgres.pool, postgres.availability.clone()),
        }
    }
}

impl<'a> From<&'a mut WriteConnection> for Executor<'a> {
    fn from(writer: &'a mut WriteConnection) -> Self {
        match writer {
            WriteConnection::Sqlite(connection) => Self::Sqlite(connection),
            WriteConnection::Postgres(connection, availability) => Self::Postgres(connection, availability.clone()),
        }
    }
}

impl<'a> From<&'a mut Transaction> for Executor<'a> {
    fn from(transaction: &'a mut Transaction) -> Self {
        match transaction {
            Transaction::Sqlite(transaction) => Self::Sqlite(transaction),
            Transaction::Postgres(transaction, availability) => Self::Postgres(transaction, availability.clone()),
        }
    }
}

impl Statement {
    pub(crate) fn bind(mut self, value: impl Into<SqlValue>) -> Self {
        self.values.push(value.into());
        self
    }

    pub(crate) fn bind_all(mut self, values: impl IntoIterator<Item: Into<SqlValue>>) -> Self {
        self.values.extend(values.into_iter().map(Into::into));
        self
    }

    /// Says whether the connection keeps the statement prepared, as it does by default.
    pub(crate) fn cached_if(self, is_cached: bool) -> Self {
        Self { is_cached, ..self }
    }

    /// Promises that the statement touches a few rows, found by an index. SQLite then runs it on the caller's thread.
    pub(crate) fn quick(self) -> Self {
        self.quick_if(true)
    }

    pub(crate) fn quick_if(self, touches_few_rows: bool) -> Self {
        Self { touches_few_rows, ..self }
    }

    pub(super) fn is_quick(&self) -> bool {
        self.touches_few_rows && self.is_small()
    }

    pub(super) fn is_small(&self) -> bool {
        self.values.iter().map(SqlValue::bytes).sum::<usize>() <= MAX_QUICK_BYTES
    }

    /// Runs the statement, and returns how many rows it changed.
    pub(crate) fn run<'a>(self, executor: impl Into<Executor<'a>>) -> BoxFuture<'a, StoreResult<u64>> {
        self.run_on(executor.into())
    }

    pub(crate) fn stream<'a, T: FromRow>(self, executor: impl Into<Executor<'a>>) -> BoxStream<'a, StoreResult<T>> {
        self.rows(executor.into()).map(|row| T::read(&mut row?)).boxed()
    }

    pub(crate) fn fetch_all<'a, T: FromRow>(
        self,
        executor: impl Into<Executor<'a>>,
    ) -> BoxFuture<'a, StoreResult<Vec<T>>> {
        self.stream(executor).try_collect().boxed()
    }

    pub(crate) fn fetch_optional<'a, T: FromRow>(
        self,
        executor: impl Into<Executor<'a>>,
    ) -> BoxFuture<'a, StoreResult<Option<T>>> {
        self.fetch_all(executor).map_ok(|mut rows| rows.pop()).boxed()
    }

    pub(crate) fn fetch_one<'a, T: FromRow>(self, executor: impl Into<Executor<'a>>) -> BoxFuture<'a, StoreResult<T>> {
        self.fetch_optional(executor).map(|row| Ok(row?.ok_or(sqlx::Error::RowNotFound)?)).boxed()
    }

    fn run_on(self, executor: Executor<'_>) -> BoxFuture<'_, StoreResult<u64>> {
        let execution = match executor {
            Executor::SqlitePool { readers, .. } => {
                return readers.acquire().and_then(|connection| connection.run(self)).boxed();
            }
            Executor::Sqlite(connection) => return connection.clone().run(self).boxed(),
            Executor::PostgresPool(pool, availability) => {
                self.into_postgres_query().map(|query| availability.guard(query.execute(pool).boxed()))
            }
            Executor::Postgres(connection, availability) => {
                self.into_postgres_query().map(|query| availability.guard(query.execute(connection).boxed()))
            }
        };
        async { Ok(execution?.await?.rows_affected()) }.boxed()
    }

    fn rows(self, executor: Executor<'_>) -> BoxStream<'_, StoreResult<SqlRow>> {
        let rows = match executor {
            Executor::SqlitePool { readers, quick_readers } => {
                let pool = if self.is_quick() { quick_readers } else { readers };
                return pool.acquire().map_ok(|connection| connection.rows(self)).try_flatten_stream().boxed();
            }
            Executor::Sqlite(connection) => return connection.clone().rows(self).boxed(),
            Executor::PostgresPool(pool, availability) => {
                self.into_postgres_query().map(|query| availability.guard_stream(query.fetch(pool)))
            }
            Executor::Postgres(connection, availability) => {
                self.into_postgres_query().map(|query| availability.guard_stream(query.fetch(connection)))
            }
        };
        std::future::ready(rows).try_flatten_stream().map_ok(SqlRow::from_postgres).boxed()
    }

    fn into_postgres_query(self) -> StoreResult<Query<'static, Postgres, PgArguments>> {
        let expected = placeholders::count(&self.text);
        if expected != self.values.len() {
            return Err(StoreError::wrong_count(expected, self.values.len()));
        }
        let mut query = sqlx::query(AssertSqlSafe(self.text.into_owned())).persistent(self.is_cached);
        for value in self.values {
            query = match value {
                SqlValue::Text(text) => query.bind(text.map(escape_nul)),
                SqlValue::Integer(number) => query.bind(number),
                SqlValue::Bytes(bytes) => query.bind(bytes),
                SqlValue::Boolean(boolean) => query.bind(boolean),
            };
        }
        Ok(query)
    }
}
