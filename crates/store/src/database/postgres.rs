//! Connects to PostgreSQL and brings the database to the current format.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::time::timeout;

use super::{Availability, Database, advisory_lock_id, migrations::POSTGRES_MIGRATIONS};
use crate::{
    backing::Backing,
    error::{StoreError, StoreResult, postgres_cause},
};

const MAX_CONNECTIONS: u32 = 12;
/// A hosted database may first have to wake up.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A node whose machine is lost gives up its locks in about half a minute. Compiling a plan costs more than it saves.
/// A commit is on the disk when it is answered. These are no startup parameters, since PgBouncer refuses those.
const SETTINGS: &str = "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; \
    SET tcp_user_timeout = 30000; SET jit = off; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// A statement that waits for another's lock keeps a connection from every other call.
const LOCK_TIMEOUT: &str = "SET lock_timeout = '10s'";

#[derive(Clone)]
pub(crate) struct Postgres {
    pub(super) pool: PgPool,
    pub(crate) availability: Availability,
}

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
        let options = options.application_name("guichet").extra_float_digits(None).disable_statement_logging();
        let mut connection = open_connection(&options).await.map_err(failed)?;
        let found = migrate(&mut connection).await.map_err(|error| failed(postgres_cause(&error)))?;
        if found > POSTGRES_MIGRATIONS.len() as i64 {
            return Err(StoreError::LaterFormat { place: place(), found });
        }
        let availability = Availability::monitor(connection, options.clone());
        Ok(Self::Postgres(Postgres { pool: main_pool().connect_lazy_with(options), availability }))
    }
}

impl Postgres {
    /// A pool for connections that are held for long, or that wait for long.
    pub(crate) fn separate_pool(&self, max_connections: u32, acquire_timeout: Duration) -> PgPool {
        PgPoolOptions::new()
            .max_connections(max_connections)
            .acquire_timeout(acquire_timeout)
            .after_connect(|connection, _| Box::pin(execute(connection, SETTINGS)))
            .connect_lazy_with((*self.pool.connect_options()).clone())
    }
}

/// Makes one attempt, where a pool would try again and lose the cause.
pub(super) async fn open_connection(options: &PgConnectOptions) -> Result<PgConnection, String> {
    let open = async {
        let mut connection = options.connect().await?;
        execute(&mut connection, SETTINGS).await?;
        Ok(connection)
    };
    let opened = timeout(CONNECT_TIMEOUT, open).await.map_err(|_| "it does not answer".to_owned())?;
    opened.map_err(|error| postgres_cause(&error))
}

async fn execute(connection: &mut PgConnection, statements: &'static str) -> sqlx::Result<()> {
    sqlx::Executor::execute(connection, statements).await.map(drop)
}

fn main_pool() -> PgPoolOptions {
    let pool = PgPoolOptions::new().max_connections(MAX_CONNECTIONS).acquire_timeout(CONNECT_TIMEOUT);
    let pool = pool.after_connect(|connection, _| {
        Box::pin(async move {
            execute(connection, SETTINGS).await?;
            execute(connection, LOCK_TIMEOUT).await
        })
    });
    // One that has only just served is not worth a round trip to try.
    pool.test_before_acquire(false).before_acquire(|connection, about| {
        Box::pin(async move { Ok(about.idle_for < Duration::from_millis(100) || connection.ping().await.is_ok()) })
    })
}

/// Returns the format that the database had.
async fn migrate(connection: &mut PgConnection) -> sqlx::Result<i64> {
    let mut transaction = connection.begin().await?;
    let turn = sqlx::query_as(
        "SELECT current_setting('server_encoding'), current_setting('server_version_num')::BIGINT \
         FROM pg_advisory_xact_lock($1)",
    );
    let (encoding, version): (String, i64) =
        turn.bind(advisory_lock_id(&["format"])).fetch_one(&mut *transaction).await?;
    if encoding != "UTF8" || version < 140_000 {
        return Err(sqlx::Error::Configuration("it must be PostgreSQL 14 or later, with the encoding UTF8".into()));
    }
    sqlx::raw_sql("CREATE TABLE IF NOT EXISTS formats (number BIGINT PRIMARY KEY)").execute(&mut *transaction).await?;
    let found = sqlx::query_scalar("SELECT COALESCE(MAX(number), 0) FROM formats").fetch_one(&mut *transaction).await?;
    for (format, migration) in (1_i64..).zip(POSTGRES_MIGRATIONS).filter(|(format, _)| *format > found) {
        sqlx::raw_sql(migration).execute(&mut *transaction).await?;
        sqlx::query("INSERT INTO formats VALUES ($1)").bind(format).execute(&mut *transaction).await?;
    }
    transaction.commit().await?;
    Ok(found)
}
