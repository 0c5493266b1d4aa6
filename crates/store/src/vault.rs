//! Stores secrets under the master key, and caches each project's secrets in clear.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use guichet_core::{
    error::{ToolError, ToolResult},
    names::{AgentName, ProjectName, SecretName},
    secret::{
        Secret, Secrets,
        redaction::{MIN_MASKED_LENGTH, Redactions},
    },
};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    database::{Database, FromRow, SqlRow, Statement, sql},
    envelope::{Envelope, Sealed},
    error::{StoreError, StoreResult},
    master_key::MasterKey,
};

pub const MAX_SECRET_BYTES: usize = 16 << 10;
const MAX_SECRETS_PER_AGENT: usize = 100;

pub struct Vault {
    database: Database,
    envelope: Envelope,
    /// Every call masks the secrets in its result, so they are cached.
    cache: Mutex<HashMap<ProjectName, CachedSecrets>>,
    /// Counts the changes. It begins at 1, so that a project that was never read is out of date.
    generation: Arc<AtomicU64>,
}

#[derive(Default)]
struct CachedSecrets {
    secrets: Arc<Secrets>,
    /// This was the vault's generation just before the secrets were read.
    generation: u64,
}

struct SecretRow {
    name: String,
    owner: String,
    /// The hosts are a JSON array.
    hosts: String,
    sealed: Sealed,
}

impl FromRow for SecretRow {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        Ok(Self { name: row.take()?, owner: row.take()?, hosts: row.take()?, sealed: row.take()? })
    }
}

/// Ties a sealed value to its row, so that an edit of the database can neither move nor rebind it.
fn label(project: &ProjectName, name: &str, owner: &str, hosts: &str) -> Vec<u8> {
    json!([project, name, owner, hosts]).to_string().into_bytes()
}

impl Vault {
    pub(crate) fn new(database: Database, key: &MasterKey) -> Self {
        Self { database, envelope: Envelope::new(key), cache: Mutex::default(), generation: Arc::new(1.into()) }
    }

    pub async fn secrets(&self, project: &ProjectName) -> StoreResult<Arc<Secrets>> {
        let generation = self.generation.load(SeqCst);
        if let Some(cached) = self.cache.lock().get(project)
            && cached.generation >= generation
        {
            return Ok(cached.secrets.clone());
        }
        let query = sql("SELECT name, owner, hosts, sealed_key, sealed_value FROM secrets WHERE project = $1");
        let rows: Vec<SecretRow> = query.bind(project.as_str()).quick().fetch_all(&self.database).await?;
        let unseal = |row: SecretRow| self.unseal(project, &row).ok_or(StoreError::Unsealable(row.name));
        let current = rows.into_iter().map(unseal).collect::<Result<_, _>>()?;
        let mut cache = self.cache.lock();
        let cached = cache.entry(project.clone()).or_default();
        if cached.generation < generation {
            *cached = CachedSecrets { secrets: Arc::new(cached.secrets.updated_to(current)), generation };
        }
        Ok(cached.secrets.clone())
    }

    /// Marks the cache as out of date. Call it when another process may have changed a secret.
    pub async fn reload(&self) {
        self.generation.fetch_add(1, SeqCst);
    }

    fn unseal(&self, project: &ProjectName, row: &SecretRow) -> Option<Secret> {
        let SecretRow { name, owner, hosts, sealed } = row;
        let value = self.envelope.open(sealed, &label(project, name, owner, hosts))?.into();
        Some(Secret {
            name: name.parse().ok()?,
            hosts: serde_json::from_str(hosts).ok()?,
            owner: owner.parse().ok()?,
            value,
        })
    }

    /// Stores a secret. An agent can replace only its own secrets, and the operator can replace any.
    pub async fn set(&self, project: &ProjectName, secret: &Secret) -> ToolResult<()> {
        self.check_limits(project, secret).await?;
        let Secret { name, owner, .. } = secret;
        let hosts = json!(secret.hosts).to_string();
        let sealed = self.envelope.seal(secret.expose(), &label(project, name.as_str(), owner.as_str(), &hosts));
        let text = "INSERT INTO secrets (project, name, owner, hosts, sealed_key, sealed_value) \
                    VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (project, name) \
                    DO UPDATE SET owner = $3, hosts = $4, sealed_key = $5, sealed_value = $6 \
                    WHERE $3 IN (secrets.owner, 'operator')";
        let upsert = sql(text).bind(project.as_str()).bind(name.as_str()).bind(owner.as_str()).bind(hosts);
        if self.write_and_invalidate(upsert.bind(sealed.key).bind(sealed.value)).await? {
            Ok(())
        } else {
            Err(ToolError::failed(format!("The secret {name} is not this agent's to replace. Choose another name.")))
        }
    }

    async fn check_limits(&self, project: &ProjectName, secret: &Secret) -> ToolResult<()> {
        if !Redactions::can_mask(secret.expose()) || secret.expose().len() > MAX_SECRET_BYTES {
            return Err(ToolError::invalid(format!(
                "A secret has at least {MIN_MASKED_LENGTH} characters, since fewer cannot be masked, \
                 and at most {} KiB.",
                MAX_SECRET_BYTES >> 10
            )));
        }
        if secret.is_operator_owned() {
            return Ok(());
        }
        let secrets = self.secrets(project).await?;
        let others = secrets.all().filter(|other| other.owner == secret.owner && other.name != secret.name);
        if others.count() >= MAX_SECRETS_PER_AGENT {
            return Err(ToolError::failed(format!("An agent may have {MAX_SECRETS_PER_AGENT} secrets. Delete some.")));
        }
        Ok(())
    }

    /// Returns whether there was a secret of that name that `agent` may delete.
    pub async fn delete(&self, project: &ProjectName, name: &SecretName, agent: &AgentName) -> StoreResult<bool> {
        let delete = sql("DELETE FROM secrets WHERE project = $1 AND name = $2 AND $3 IN (owner, 'operator')");
        self.write_and_invalidate(delete.bind(project.as_str()).bind(name.as_str()).bind(agent.as_str())).await
    }

    /// Returns whether the statement changed a row.
    async fn write_and_invalidate(&self, statement: Statement) -> StoreResult<bool> {
        let database = self.database.clone();
        let generation = self.generation.clone();
        // The write is a task of its own, since the caller may be cancelled before the cache is invalidated.
        let write = tokio::spawn(async move {
            let changed = database.write(statement).await;
            generation.fetch_add(1, SeqCst);
            changed
        });
        Ok(write.await?? > 0)
    }
}
