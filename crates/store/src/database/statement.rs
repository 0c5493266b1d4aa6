//! A statement with its values, and the ways to run it.

use std::{borrow::Cow, sync::Arc};

use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use sqlx::{AssertSqlSafe, PgConnection, PgPool, Postgres, postgres::PgArguments, query::Query};

use super::{
    Availability, Cell, Database, FromRow, Row, Transaction, Writer, placeholders,
    row::escaped,
    sqlite::{Lease, Pool},
};
use crate::{StoreError, StoreResult};

/// A statement with more bytes of values is not quick, whatever it does.
pub(super) const MAX_QUICK_BYTES: usize = 32 << 10;

#[derive(Clone)]
#[must_use]
pub(crate) struct Statement {
    pub(super) text: Cow<'static, str>,
    pub(super) cells: Vec<Cell>,
    pub(super) is_kept: bool,
    touches_little: bool,
}

/// Values go in by `$1`, never in the text. `brief(name)` stands where PostgreSQL's index has that, and is just the
/// name to SQLite.
pub(crate) fn sql(text: impl Into<Cow<'static, str>>) -> Statement {
    Statement { text: text.into(), cells: Vec::new(), is_kept: true, touches_little: false }
}

/// Where a statement runs. A `&Database` is for reading.
pub(crate) enum Link<'a> {
    SqlitePool { readers: &'a Arc<Pool>, quick_readers: &'a Arc<Pool> },
    Sqlite(&'a Lease),
    PostgresPool(&'a PgPool, Availability),
    Postgres(&'a mut PgConnection, Availability),
}

impl<'a> From<&'a Database> for Link<'a> {
    fn from(database: &'a Database) -> Self {
        match database {
            Database::Sqlite { readers, quick_readers, .. } => Self::SqlitePool { readers, quick_readers },
            Database::Postgres(postgres) => Self::PostgresPool(&postgres.pool, postgres.availability.clone()),
        }
    }
}

impl<'a> From<&'a mut Writer> for Link<'a> {
    fn from(writer: &'a mut Writer) -> Self {
        match writer {
            Writer::Sqlite(connection) => Self::Sqlite(connection),
            Writer::Postgres(connection, availability) => Self::Postgres(connection, availability.clone()),
        }
    }
}

impl<'a> From<&'a mut Transaction> for Link<'a> {
    fn from(transaction: &'a mut Transaction) -> Self {
        match transaction {
            Transaction::Sqlite(transaction) => Self::Sqlite(transaction),
            Transaction::Postgres(transaction, availability) => Self::Postgres(transaction, availability.clone()),
        }
    }
}

impl Statement {
    pub(crate) fn bind(mut self, value: impl Into<Cell>) -> Self {
        self.cells.push(value.into());
        self
    }

    pub(crate) fn bind_all(mut self, values: impl IntoIterator<Item: Into<Cell>>) -> Self {
        self.cells.extend(values.into_iter().map(Into::into));
        self
    }

    /// Whether the connection keeps it prepared, as it does unless it is told.
    pub(crate) fn kept_if(self, is_kept: bool) -> Self {
        Self { is_kept, ..self }
    }

    /// Promises that it touches a few rows, which an index finds. SQLite then runs it on the caller's thread.
    pub(crate) fn quick(self) -> Self {
        self.quick_if(true)
    }

    pub(crate) fn quick_if(self, touches_little: bool) -> Self {
        Self { touches_little, ..self }
    }

    pub(super) fn is_quick(&self) -> bool {
        self.touches_little && self.is_small()
    }

    pub(super) fn is_small(&self) -> bool {
        self.cells.iter().map(Cell::bytes).sum::<usize>() <= MAX_QUICK_BYTES
    }

    /// Returns how many rows it changed.
    pub(crate) fn run<'a>(self, link: impl Into<Link<'a>>) -> BoxFuture<'a, StoreResult<u64>> {
        self.run_on(link.into())
    }

    pub(crate) fn stream<'a, T: FromRow>(self, link: impl Into<Link<'a>>) -> BoxStream<'a, StoreResult<T>> {
        self.rows(link.into()).map(|row| T::read(&mut row?)).boxed()
    }

    pub(crate) fn all<'a, T: FromRow>(self, link: impl Into<Link<'a>>) -> BoxFuture<'a, StoreResult<Vec<T>>> {
        self.stream(link).try_collect().boxed()
    }

    pub(crate) fn optional<'a, T: FromRow>(self, link: impl Into<Link<'a>>) -> BoxFuture<'a, StoreResult<Option<T>>> {
        self.all(link).map_ok(|mut rows| rows.pop()).boxed()
    }

    pub(crate) fn one<'a, T: FromRow>(self, link: impl Into<Link<'a>>) -> BoxFuture<'a, StoreResult<T>> {
        self.optional(link).map(|row| Ok(row?.ok_or(sqlx::Error::RowNotFound)?)).boxed()
    }

    fn run_on(self, link: Link<'_>) -> BoxFuture<'_, StoreResult<u64>> {
        let done = match link {
            Link::SqlitePool { readers, .. } => return readers.lease().and_then(|lease| lease.run(self)).boxed(),
            Link::Sqlite(lease) => return lease.clone().run(self).boxed(),
            Link::PostgresPool(pool, availability) => {
                self.for_postgres().map(|query| availability.guard(query.execute(pool).boxed()))
            }
            Link::Postgres(connection, availability) => {
                self.for_postgres().map(|query| availability.guard(query.execute(connection).boxed()))
            }
        };
        async { Ok(done?.await?.rows_affected()) }.boxed()
    }

    fn rows(self, link: Link<'_>) -> BoxStream<'_, StoreResult<Row>> {
        let rows = match link {
            Link::SqlitePool { readers, quick_readers } => {
                let pool = if self.is_quick() { quick_readers } else { readers };
                return pool.lease().map_ok(|lease| lease.rows(self)).try_flatten_stream().boxed();
            }
            Link::Sqlite(lease) => return lease.clone().rows(self).boxed(),
            Link::PostgresPool(pool, availability) => {
                self.for_postgres().map(|query| availability.guard_stream(query.fetch(pool)))
            }
            Link::Postgres(connection, availability) => {
                self.for_postgres().map(|query| availability.guard_stream(query.fetch(connection)))
            }
        };
        std::future::ready(rows).try_flatten_stream().map_ok(Row::of_postgres).boxed()
    }

    fn for_postgres(self) -> StoreResult<Query<'static, Postgres, PgArguments>> {
        let expected = placeholders::count(&self.text);
        if expected != self.cells.len() {
            return Err(StoreError::wrong_count(expected, self.cells.len()));
        }
        let query = sqlx::query(AssertSqlSafe(self.text.into_owned())).persistent(self.is_kept);
        Ok(self.cells.into_iter().fold(query, |query, cell| match cell {
            Cell::Text(text) => query.bind(text.map(escaped)),
            Cell::Integer(number) => query.bind(number),
            Cell::Bytes(bytes) => query.bind(bytes),
            Cell::Truth(truth) => query.bind(truth),
        }))
    }
}
