//! Begins and ends transactions on either database.

use std::sync::Arc;

use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    stream::{self, BoxStream},
};
use sqlx::AssertSqlSafe;

use super::{
    availability::Availability,
    postgres::{Postgres, advisory_lock_id},
    row::FromRow,
    sqlite::{Pool, PooledConnection},
    statement::{Statement, sql},
};
use crate::error::StoreResult;

/// A node that is frozen in a transaction must not hold the others up for ever.
const SET_IDLE_TIMEOUT: &str = "SET LOCAL idle_in_transaction_session_timeout = '30s'";

/// A transaction is rolled back unless it is committed.
pub(crate) enum Transaction {
    Sqlite(PooledConnection),
    Postgres(sqlx::Transaction<'static, sqlx::Postgres>, Availability),
}

impl Transaction {
    pub(super) async fn begin_sqlite(pool: &Arc<Pool>, begin: &'static str) -> StoreResult<Self> {
        let connection = pool.acquire().await?;
        connection.clone().run(sql(begin).quick()).await?;
        Ok(Self::Sqlite(connection))
    }

    pub(super) async fn begin_postgres(postgres: &Postgres, lock_name: &[&str]) -> StoreResult<Self> {
        let Postgres { pool, availability } = postgres;
        let mut transaction = availability.clone().guard(Box::pin(pool.begin())).await?;
        let script = format!("{SET_IDLE_TIMEOUT}; SELECT pg_advisory_xact_lock({})", advisory_lock_id(lock_name));
        let lock = sqlx::Executor::execute(&mut *transaction, sqlx::raw_sql(AssertSqlSafe(script)));
        availability.clone().guard(lock).await?;
        Ok(Self::Postgres(transaction, availability.clone()))
    }

    pub(super) async fn begin_postgres_snapshot(Postgres { pool, availability }: &Postgres) -> StoreResult<Self> {
        let begin = Box::pin(pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
        Ok(Self::Postgres(availability.clone().guard(begin).await?, availability.clone()))
    }

    /// Runs a last statement. The transaction ends, without a commit, when the stream of rows is dropped.
    pub(crate) fn into_stream<T: FromRow>(mut self, statement: Statement) -> BoxStream<'static, StoreResult<T>> {
        let (sender, rows) = mpsc::channel(0);
        // The rows borrow the transaction, so a future owns both and sends the rows on. It yields nothing itself.
        let producer = async move { statement.stream(&mut self).map(Ok).forward(sender).await };
        let producer = producer.boxed().into_stream().filter_map(|_| std::future::ready(None));
        stream::select(producer, rows).boxed()
    }

    pub(crate) async fn commit(self) -> StoreResult<()> {
        match self {
            Self::Sqlite(connection) => connection.run(sql("COMMIT")).await.map(drop),
            Self::Postgres(transaction, availability) => availability.guard(Box::pin(transaction.commit())).await,
        }
    }
}
