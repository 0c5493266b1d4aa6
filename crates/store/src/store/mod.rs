//! Opens all the parts of a store. The modules below it do the jobs that involve several of those parts.

mod blob_location;
mod maintenance;
mod results;
pub mod transfer;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use guichet_core::names::ProjectName;

use crate::{
    audit::AuditLog,
    backing::Backing,
    blobs::Blobs,
    database::{Database, SQLITE_AUDIT_MIGRATIONS, SQLITE_MAIN_MIGRATIONS, sql},
    disk::Disk,
    documents::Documents,
    error::{StoreError, StoreResult},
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

/// What the operator has put in place of the home's own key, databases and blobs.
/// The file by which a folder is known to hold a store.
pub const DATABASE_FILE: &str = "guichet.db";
const AUDIT_FILE: &str = "mcp-audit.db";
const PROJECT_TABLES: [&str; 7] = ["records", "documents", "items", "rosters", "secrets", "sign_ins", "tokens"];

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
    pub(crate) database: Database,
    disk: Disk,
}

impl Store {
    pub async fn open(home: &Path, backing: &Backing) -> StoreResult<Self> {
        // Two first runs at once must not each make a key.
        let _turn = lock_file(home.join("store.lock")).await?;
        let blobs = backing.blob_url.as_deref().map_or_else(|| Blobs::in_folder(&home.join("blobs")), Blobs::at)?;
        let (database, log) = match &backing.database_url {
            Some(_) if backing.master_key.is_none() => return Err(KeyError::NotShared.into()),
            Some(url) => {
                tracing::info!("Connecting to the database.");
                Box::pin(Database::connect(url)).await.map(|shared| (shared.clone(), shared))?
            }
            None => (
                Database::open(&home.join(DATABASE_FILE), &SQLITE_MAIN_MIGRATIONS).await?,
                Database::open(&home.join(AUDIT_FILE), &SQLITE_AUDIT_MIGRATIONS).await?,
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

    pub async fn has_data_of(&self, project: &ProjectName) -> StoreResult<bool> {
        let any = PROJECT_TABLES.map(|table| format!("EXISTS (SELECT 1 FROM {table} WHERE project = $1)")).join(" OR ");
        sql(format!("SELECT {any}")).bind(project.as_str()).fetch_one(&self.database).await
    }

    /// Whether the database answers.
    pub async fn probe(&self) -> StoreResult<()> {
        self.database.get_meta("").await.map(drop)
    }
}

async fn lock_file(path: PathBuf) -> StoreResult<std::fs::File> {
    let failed =
        |cause: std::io::Error| StoreError::Open { place: path.display().to_string(), cause: cause.to_string() };
    let file = std::fs::File::create(&path).map_err(failed)?;
    let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
    locked.map_err(std::io::Error::other).flatten().map_err(failed)
}
