//! Connects to PostgreSQL and brings the database to the current format.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, PgConnection,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::time::timeout;

use super::{Database, cause_of, lock_number};
use crate::{Backing, StoreError, StoreResult};

const MIGRATIONS: [&str; 2] =
    [include_str!("../../migrations/postgres/1.sql"), include_str!("../../migrations/postgres/2.sql")];
const MOST_CONNECTIONS: u32 = 12;
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);

/// A node whose machine is lost gives up its locks in about half a minute. Compiling a plan costs more than it saves.
const SETTINGS: [(&str, &str); 6] = [
    ("tcp_keepalives_idle", "15"),
    ("tcp_keepalives_interval", "5"),
    ("tcp_keepalives_count", "3"),
    ("tcp_user_timeout", "30000"),
    ("jit", "off"),
    ("synchronous_commit", "on"),
];

impl Database {
    pub(crate) async fn connect(url: &str) -> StoreResult<Self> {
        // The address may hold a password, so it is never repeated.
        let place = || format!("The database of {}", Backing::DATABASE);
        let failed = |cause: String| StoreError::Open { place: place(), cause };
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(failed("write its address as postgres://USER:PASSWORD@HOST/DATABASE".to_owned()));
        }
        let misspelled = |error| failed(format!("{error}. In a password, write / as %2F, # as %23 and ? as %3F"));
        let options = url.parse::<PgConnectOptions>().map_err(misspelled)?;
        let options = options.application_name("guichet").options(SETTINGS).disable_statement_logging();
        let connected = timeout(TIME_TO_CONNECT, options.connect()).await;
        let connected = connected.map_err(|_| failed("it does not answer".to_owned()))?;
        let migrated = async { migrate(connected?).await }.await;
        match migrated.map_err(|error| failed(cause_of(&error)))? {
            found if found > MIGRATIONS.len() as i64 => Err(StoreError::LaterFormat { place: place(), found }),
            _ => Ok(Self::Postgres(pool().connect_lazy_with(options))),
        }
    }
}

fn pool() -> PgPoolOptions {
    let pool = PgPoolOptions::new().max_connections(MOST_CONNECTIONS).acquire_timeout(TIME_TO_CONNECT);
    // One that has only just served is not worth a round trip to try.
    pool.test_before_acquire(false).before_acquire(|connection, about| {
        Box::pin(async move { Ok(about.idle_for < Duration::from_millis(100) || connection.ping().await.is_ok()) })
    })
}

/// Returns the format that the database had.
async fn migrate(mut connection: PgConnection) -> sqlx::Result<i64> {
    let mut transaction = connection.begin().await?;
    let turn = sqlx::query_as(
        "SELECT current_setting('server_encoding'), current_setting('server_version_num')::BIGINT \
         FROM pg_advisory_xact_lock($1)",
    );
    let (encoding, version): (String, i64) = turn.bind(lock_number(&["format"])).fetch_one(&mut *transaction).await?;
    if encoding != "UTF8" || version < 140_000 {
        return Err(sqlx::Error::Configuration("it must be PostgreSQL 14 or later, with the encoding UTF8".into()));
    }
    sqlx::raw_sql("CREATE TABLE IF NOT EXISTS formats (number BIGINT PRIMARY KEY)").execute(&mut *transaction).await?;
    let found = sqlx::query_scalar("SELECT COALESCE(MAX(number), 0) FROM formats").fetch_one(&mut *transaction).await?;
    for (format, migration) in (1_i64..).zip(MIGRATIONS).filter(|(format, _)| *format > found) {
        sqlx::raw_sql(migration).execute(&mut *transaction).await?;
        sqlx::query("INSERT INTO formats VALUES ($1)").bind(format).execute(&mut *transaction).await?;
    }
    transaction.commit().await?;
    connection.close().await.map(|()| found)
}
