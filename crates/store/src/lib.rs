//! What Guichet keeps: the databases, the master key and the blobs.

pub mod audit;
pub mod blobs;
mod database;
mod disk;
pub mod documents;
mod envelope;
mod full_text;
mod maintenance;
pub mod master_key;
pub mod nodes;
pub mod nss;
mod projects;
pub mod queues;
pub mod quota;
pub mod random;
pub mod records;
pub mod requests;
pub mod rosters;
pub mod stops;
#[cfg(test)]
mod tests;
pub mod tokens;
pub mod transfer;
pub mod upstreams;
pub mod vault;
pub mod workspace;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use guichet_core::error::{Blame, Refusal, ToolError};

pub use crate::disk::room_on_disk;
use crate::{
    audit::AuditLog,
    blobs::Blobs,
    database::Database,
    disk::Disk,
    documents::Documents,
    master_key::{KeyError, MasterKey},
    nodes::Nodes,
    queues::Queues,
    records::Records,
    requests::Requests,
    rosters::Rosters,
    stops::Stops,
    tokens::Tokens,
    upstreams::Upstreams,
    vault::Vault,
    workspace::Workspaces,
};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{place} cannot be opened: {cause}")]
    Open { place: String, cause: String },
    #[error("{place} was written by a later version of Guichet (format {found}). Upgrade Guichet.")]
    LaterFormat { place: String, found: i64 },
    #[error("the database failed: {0}")]
    Sql(String),
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// It repeats the error of a commit for each row that was in it.
    #[error("{0}")]
    AuditCommit(String),
    #[error("the disk is full")]
    DiskFull,
    #[error("the project's storage quota of {megabytes} MiB is used up")]
    OverQuota { megabytes: u32 },
    #[error("the blob store failed: {0}")]
    Blob(String),
    #[error("the secret {0} cannot be unsealed. Set it again, or remove it")]
    Unsealable(String),
    #[error(transparent)]
    Key(#[from] KeyError),
}

impl StoreError {
    pub(crate) fn no_answer() -> Self {
        Self::Sql("it does not answer".to_owned())
    }

    /// SQLite would take a missing value for a null, and both databases would ignore one too many.
    pub(crate) fn wrong_count(expected: usize, bound: usize) -> Self {
        Self::Sql(format!("a statement takes {expected} values, and was given {bound}"))
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::PoolTimedOut => Self::no_answer(),
            sqlx::Error::Database(error) if error.code().is_some_and(|code| code == "55P03") => {
                Self::Sql("it does not answer, because another transaction holds a lock".to_owned())
            }
            error => Self::Sql(database::cause_of(&error)),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error {
            rusqlite::Error::InvalidParameterCount(bound, expected) => Self::wrong_count(expected, bound),
            rusqlite::Error::SqliteFailure(failure, _)
                if matches!(
                    failure.extended_code.get(),
                    rusqlite::ffi::SQLITE_FULL | rusqlite::ffi::SQLITE_IOERR_SHMSIZE
                ) =>
            {
                Self::DiskFull
            }
            error => Self::Sql(error.to_string()),
        }
    }
}

impl From<tokio::task::JoinError> for StoreError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Sql(error.to_string())
    }
}

impl From<StoreError> for ToolError {
    fn from(error: StoreError) -> Self {
        if let StoreError::OverQuota { megabytes } = error {
            let message = format!(
                "That would pass the project's storage quota of {megabytes} MiB, so nothing was saved. Delete records, \
                 queue items, documents or files that are no longer needed, or ask the user to raise storage_mb."
            );
            return Self::refused(Refusal::OverQuota, message);
        }
        tracing::error!("A call failed because {error}.");
        let blame = if matches!(error, StoreError::Unsealable(_)) { Blame::Setup } else { Blame::Store };
        Self::failed(format!("The call failed because {error}. Tell the user.")).blaming(blame)
    }
}

pub type StoreResult<T> = Result<T, StoreError>;

/// What the operator has put in place of the home's own key, databases and blobs.
#[derive(Clone, Default)]
pub struct Backing {
    pub master_key: Option<String>,
    pub database_url: Option<String>,
    pub blob_url: Option<String>,
}

impl Backing {
    pub const KEY: &str = "GUICHET_MASTER_KEY";
    pub const DATABASE: &str = "GUICHET_DATABASE_URL";
    pub const BLOBS: &str = "GUICHET_BLOB_URL";

    pub fn with_key(key: &str) -> Self {
        Self { master_key: Some(key.to_owned()), ..Self::default() }
    }
}

const MIGRATIONS: [&str; 2] =
    [include_str!("../migrations/sqlite/main-1.sql"), include_str!("../migrations/sqlite/main-2.sql")];

/// The file by which a folder is known to hold a store.
pub const DATABASE_FILE: &str = "guichet.db";
const AUDIT_FILE: &str = "mcp-audit.db";

/// Everything that one installation has stored. Several processes may have it open at once.
pub struct Store {
    pub key: MasterKey,
    pub tokens: Tokens,
    pub stops: Stops,
    pub blobs: Blobs,
    pub workspaces: Workspaces,
    pub audit: AuditLog,
    pub records: Records,
    pub queues: Queues,
    pub documents: Documents,
    pub rosters: Rosters,
    pub vault: Vault,
    pub upstreams: Upstreams,
    pub nodes: Arc<Nodes>,
    pub requests: Requests,
    database: Database,
    disk: Disk,
}

const AUDIT_MIGRATIONS: [&str; 2] =
    [include_str!("../migrations/sqlite/audit-1.sql"), include_str!("../migrations/sqlite/audit-2.sql")];

impl Store {
    pub async fn open(home: &Path, backing: &Backing) -> StoreResult<Self> {
        // Two first runs at once must not each make a key.
        let _turn = take_turn(home.join("store.lock")).await?;
        let blobs = backing.blob_url.as_deref().map_or_else(|| Blobs::in_folder(&home.join("blobs")), Blobs::at)?;
        let (database, log) = match &backing.database_url {
            Some(_) if backing.master_key.is_none() => return Err(KeyError::NotShared.into()),
            Some(url) => {
                tracing::info!("Connecting to the database.");
                Box::pin(Database::connect(url)).await.map(|shared| (shared.clone(), shared))?
            }
            None => (
                Database::open(&home.join(DATABASE_FILE), &MIGRATIONS).await?,
                Database::open(&home.join(AUDIT_FILE), &AUDIT_MIGRATIONS).await?,
            ),
        };
        let key = MasterKey::load(&database, home, backing.master_key.as_deref()).await?;
        let nodes = Nodes::new(database.clone());
        Ok(Self {
            audit: AuditLog::open(log, &key, database.clone()).await?,
            workspaces: Workspaces::new(home, blobs.clone(), nodes.clone(), database.clone()),
            requests: Requests::new(database.clone(), &key, nodes.number),
            records: Records::new(database.clone(), nodes.number),
            nodes,
            blobs,
            disk: Disk::of(home),
            queues: Queues::new(database.clone()),
            documents: Documents::new(database.clone()),
            rosters: Rosters::new(database.clone()),
            vault: Vault::new(database.clone(), &key),
            upstreams: Upstreams::new(database.clone(), &key),
            stops: Stops::new(database.clone()),
            tokens: Tokens::new(database.clone()),
            database,
            key,
        })
    }

    /// Whether calls can be served, as far as is known without waiting.
    pub fn is_healthy(&self) -> bool {
        self.database.check_available().is_ok() && !self.audit.is_failing()
    }

    /// Whether the database answers.
    pub async fn probe(&self) -> StoreResult<()> {
        self.database.meta("").await.map(drop)
    }
}

/// A folder's name for any name: the same where that is plain, and never that of another. Stored files depend on it.
pub fn folder_name(name: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if name.len() <= 64 && name.chars().all(|c| is_plain(&c)) {
        name.to_owned()
    } else {
        format!(
            "{}~{}",
            String::from_iter(name.chars().filter(is_plain).take(32)),
            &blake3::hash(name.as_bytes()).to_hex()[..32]
        )
    }
}

/// Now, as the tables have it: in microseconds since 1970.
fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

async fn take_turn(path: PathBuf) -> StoreResult<std::fs::File> {
    let failed =
        |cause: std::io::Error| StoreError::Open { place: path.display().to_string(), cause: cause.to_string() };
    let file = std::fs::File::create(&path).map_err(failed)?;
    let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
    locked.map_err(std::io::Error::other).flatten().map_err(failed)
}
