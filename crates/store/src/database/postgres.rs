//! Connects to PostgreSQL and brings the database to the current format.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::time::timeout;

use super::{availability::Availability, migrations::POSTGRES_MIGRATIONS};
use crate::{
    config::StoreConfig,
    error::{StoreError, StoreResult, postgres_cause},
};

const MIN_SERVER_VERSION: i64 = 140_000;
/// A connection that has served more recently than this is not worth a round trip to try.
const MAX_IDLE_WITHOUT_PING: Duration = Duration::from_millis(100);
const MAX_CONNECTIONS: u32 = 12;
/// A hosted database may first have to wake up.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A node whose machine is lost gives up its locks in about half a minute. Compiling a plan costs more than it saves.
/// A commit is on the disk when it is answered. These are not startup parameters, since PgBouncer refuses those.
const SESSION_SETTINGS: &str = "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; \
    SET tcp_keepalives_count = 3; SET tcp_user_timeout = 30000; SET jit = off; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// A statement that waits for another's lock keeps a connection from every other call.
const SET_LOCK_TIMEOUT: &str = "SET lock_timeout = '10s'";

#[derive(Clone)]
pub(crate) struct Postgres {
    pub(super) pool: PgPool,
    pub(crate) availability: Availability,
}

impl Postgres {
    pub(crate) async fn connect(url: &str) -> StoreResult<Self> {
        // The address may hold a password, so it is never repeated.
        let place = || format!("The database of {}", StoreConfig::DATABASE_URL_VARIABLE);
        let open_error = |cause: String| StoreError::Open { place: place(), cause };
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(open_error("write its address as postgres://USER:PASSWORD@HOST/DATABASE".to_owned()));
        }
        let misspelled = |error| open_error(format!("{error}. In a password, write / as %2F, # as %23 and ? as %3F"));
        let options = url.parse::<PgConnectOptions>().map_err(misspelled)?;
        let options = options.application_name("guichet").extra_float_digits(None).disable_statement_logging();
        let mut connection = open_connection(&options).await.map_err(open_error)?;
        let found = migrate(&mut connection).await.map_err(|error| open_error(postgres_cause(&error)))?;
        if found > POSTGRES_MIGRATIONS.len() as i64 {
            return Err(StoreError::LaterFormat { place: place(), found });
        }
        let availability = Availability::monitor(connection, options.clone());
        Ok(Self { pool: main_pool_options().connect_lazy_with(options), availability })
    }

    /// Makes a pool for connections that are held for long, or that wait for long.
    pub(crate) fn separate_pool(&self, max_connections: u32, acquire_timeout: Duration) -> PgPool {
        PgPoolOptions::new()
            .max_connections(max_connections)
            .acquire_timeout(acquire_timeout)
            .after_connect(|connection, _| Box::pin(execute(connection, SESSION_SETTINGS)))
            .connect_lazy_with((*self.pool.connect_options()).clone())
    }
}

/// PostgreSQL knows an advisory lock by a number. Nodes of every release must derive the same one from a name.
pub(crate) fn advisory_lock_id(name: &[&str]) -> i64 {
    let mut bytes = [0; 8];
    blake3::Hasher::new().update(name.join("\0").as_bytes()).finalize_xof().fill(&mut bytes);
    i64::from_le_bytes(bytes) & i64::MAX
}

/// Makes one attempt, where a pool would try again and lose the cause.
pub(super) async fn open_connection(options: &PgConnectOptions) -> Result<PgConnection, String> {
    let open = async {
        let mut connection = options.connect().await?;
        execute(&mut connection, SESSION_SETTINGS).await?;
        Ok(connection)
    };
    let opened = timeout(CONNECT_TIMEOUT, open).await.map_err(|_| "it does not answer".to_owned())?;
    opened.map_err(|error| postgres_cause(&error))
}

async fn execute(connection: &mut PgConnection, statements: &'static str) -> sqlx::Result<()> {
    sqlx::Executor::execute(connection, statements).await.map(drop)
}

fn main_pool_options() -> PgPoolOptions {
    PgPoolOptions::new()
        .max_connections(MAX_CONNECTIONS)
        .acquire_timeout(CONNECT_TIMEOUT)
        .after_connect(|connection, _| {
            Box::pin(async move {
                execute(connection, SESSION_SETTINGS).await?;
                execute(connection, SET_LOCK_TIMEOUT).await
            })
        })
        .test_before_acquire(false)
        .before_acquire(|connection, metadata| {
            Box::pin(async move { Ok(metadata.idle_for < MAX_IDLE_WITHOUT_PING || connection.ping().await.is_ok()) })
        })
}

/// Returns the format that the database had.
async fn migrate(connection: &mut PgConnection) -> sqlx::Result<i64> {
    let mut transaction = connection.begin().await?;
    let lock = sqlx::query_as(
        "SELECT current_setting('server_encoding'), current_setting('server_version_num')::BIGINT \
         FROM pg_advisory_xact_lock($1)",
    );
    let (encoding, version): (String, i64) =
        lock.bind(advisory_lock_id(&["format"])).fetch_one(&mut *transaction).await?;
    if encoding != "UTF8" || version < MIN_SERVER_VERSION {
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
