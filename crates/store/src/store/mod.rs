//! Opens all the parts of a store. The modules below it do the jobs that involve several of those parts.

mod blob_location;
mod maintenance;
mod results;
pub mod transfer;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use guichet_core::names::ProjectName;

use crate::{
    approval_requests::ApprovalRequests,
    audit::AuditLog,
    blobs::Blobs,
    config::StoreConfig,
    database::{Database, Postgres, SQLITE_AUDIT_MIGRATIONS, SQLITE_MAIN_MIGRATIONS, sql},
    disk::Disk,
    documents::Documents,
    error::{StoreError, StoreResult},
    folder_migration::migrate_folder_names,
    master_key::{KeyError, MasterKey},
    nodes::Nodes,
    queues::Queues,
    records::Records,
    stopped_agents::StoppedAgents,
    tokens::Tokens,
    upstreams::UpstreamStore,
    vault::Vault,
    worker_pools::WorkerPools,
    workspace::Workspaces,
};

/// A folder that has this file holds a store.
pub const DATABASE_FILE: &str = "guichet.db";
const AUDIT_FILE: &str = "mcp-audit.db";
const LOCK_FILE: &str = "store.lock";
const BLOBS_FOLDER: &str = "blobs";
/// A project has data if one of these tables has a row with its name.
const PROJECT_TABLES: [&str; 7] = ["records", "documents", "items", "rosters", "secrets", "sign_ins", "tokens"];

/// Holds everything that one installation has stored. Several processes may have it open at once.
pub struct Store {
    pub key: MasterKey,
    pub tokens: Tokens,
    pub stopped_agents: StoppedAgents,
    pub blobs: Blobs,
    pub workspaces: Workspaces,
    pub audit: AuditLog,
    pub records: Records,
    pub queues: Queues,
    pub documents: Documents,
    pub worker_pools: WorkerPools,
    pub vault: Vault,
    pub upstreams: UpstreamStore,
    pub nodes: Arc<Nodes>,
    pub approval_requests: ApprovalRequests,
    pub(crate) database: Database,
    disk: Disk,
}

impl Store {
    pub async fn open(home: &Path, config: &StoreConfig) -> StoreResult<Self> {
        // Two first runs at once must not each make a key.
        let _lock = lock_file(home.join(LOCK_FILE)).await?;
        let blobs = match &config.blob_url {
            Some(url) => Blobs::open_url(url)?,
            None => Blobs::open_folder(&home.join(BLOBS_FOLDER))?,
        };
        let Databases { main: database, audit } = Databases::open(home, config).await?;
        let key = MasterKey::load(&database, home, config.master_key.as_deref()).await?;
        migrate_folder_names(home)
            .map_err(|cause| StoreError::Open { place: home.display().to_string(), cause: cause.to_string() })?;
        let nodes = Nodes::new(database.clone());
        Ok(Self {
            audit: AuditLog::open(audit, &key, database.clone()).await?,
            workspaces: Workspaces::new(home, blobs.clone(), nodes.clone(), database.clone()),
            approval_requests: ApprovalRequests::new(database.clone(), &key, nodes.node_id),
            records: Records::new(database.clone(), nodes.node_id),
            nodes,
            blobs,
            disk: Disk::of(home),
            queues: Queues::new(database.clone()),
            documents: Documents::new(database.clone()),
            worker_pools: WorkerPools::new(database.clone()),
            vault: Vault::new(database.clone(), &key),
            upstreams: UpstreamStore::new(database.clone(), &key),
            stopped_agents: StoppedAgents::new(database.clone()),
            tokens: Tokens::new(database.clone()),
            database,
            key,
        })
    }

    /// Closes the files of an SQLite store, which can then be moved on any system.
    pub fn close_files(self) {
        self.database.close_idle_connections();
        self.audit.database.close_idle_connections();
    }

    /// Whether calls can be served, as far as is known without waiting.
    pub fn is_healthy(&self) -> bool {
        self.database.check_available().is_ok() && !self.audit.is_failing()
    }

    /// Fails unless the database answers a query.
    pub async fn probe(&self) -> StoreResult<()> {
        self.database.get_meta("").await?;
        Ok(())
    }

    /// Whether anything is stored under the project's name.
    pub async fn has_data_of(&self, project: &ProjectName) -> StoreResult<bool> {
        let any = PROJECT_TABLES.map(|table| format!("EXISTS (SELECT 1 FROM {table} WHERE project = $1)")).join(" OR ");
        sql(format!("SELECT {any}")).bind(project.as_str()).fetch_one(&self.database).await
    }
}

/// With SQLite these are two files. With PostgreSQL they are the same database.
struct Databases {
    main: Database,
    audit: Database,
}

impl Databases {
    async fn open(home: &Path, config: &StoreConfig) -> StoreResult<Self> {
        let Some(url) = &config.database_url else {
            return Ok(Self {
                main: Database::open_sqlite(&home.join(DATABASE_FILE), &SQLITE_MAIN_MIGRATIONS).await?,
                audit: Database::open_sqlite(&home.join(AUDIT_FILE), &SQLITE_AUDIT_MIGRATIONS).await?,
            });
        };
        if config.master_key.is_none() {
            return Err(KeyError::NotShared.into());
        }
        tracing::info!("Connecting to the database.");
        let database = Database::Postgres(Box::pin(Postgres::connect(url)).await?);
        Ok(Self { main: database.clone(), audit: database })
    }
}

/// Waits for an exclusive lock on `path`. The lock lasts until the file is dropped.
async fn lock_file(path: PathBuf) -> StoreResult<File> {
    let open_error =
        |cause: io::Error| StoreError::Open { place: path.display().to_string(), cause: cause.to_string() };
    let file = File::create(&path).map_err(open_error)?;
    let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
    locked.map_err(io::Error::other).flatten().map_err(open_error)
}
