//! Secrets at rest.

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
    database::{Database, Statement, sql},
    envelope::Envelope,
    error::{StoreError, StoreResult},
    master_key::MasterKey,
};

pub const MAX_VALUE_BYTES: usize = 16 << 10;
const MAX_SECRETS_PER_AGENT: usize = 100;

pub struct Vault {
    database: Database,
    envelope: Envelope,
    /// Every call masks them in its result, so they are kept at hand.
    unsealed: Mutex<HashMap<ProjectName, Unsealed>>,
    /// Counts the changes. It begins at 1, so that a project that was never read is out of date.
    generation: Arc<AtomicU64>,
}

#[derive(Default)]
struct Unsealed {
    secrets: Arc<Secrets>,
    /// The vault's, from just before they were read.
    generation: u64,
}

type Row = (String, String, String, Vec<u8>, Vec<u8>);

/// What a sealed value is tied to, so that an edit of the database can neither move nor rebind it.
fn label(project: &ProjectName, name: &str, owner: &str, hosts: &str) -> Vec<u8> {
    json!([project, name, owner, hosts]).to_string().into_bytes()
}

impl Vault {
    pub(crate) fn new(database: Database, key: &MasterKey) -> Self {
        Self { database, envelope: Envelope::new(key), unsealed: Mutex::default(), generation: Arc::new(1.into()) }
    }

    pub async fn secrets(&self, project: &ProjectName) -> StoreResult<Arc<Secrets>> {
        let generation = self.generation.load(SeqCst);
        if let Some(unsealed) = self.unsealed.lock().get(project).filter(|it| it.generation >= generation) {
            return Ok(unsealed.secrets.clone());
        }
        let query = sql("SELECT name, owner, hosts, sealed_key, sealed_value FROM secrets WHERE project = $1");
        let rows: Vec<Row> = query.bind(project.as_str()).quick().fetch_all(&self.database).await?;
        let open = |row: &Row| self.open(project, row).ok_or_else(|| StoreError::Unsealable(row.0.clone()));
        let current = rows.iter().map(open).collect::<Result<_, _>>()?;
        let mut all = self.unsealed.lock();
        let unsealed = all.entry(project.clone()).or_default();
        if unsealed.generation < generation {
            *unsealed = Unsealed { secrets: Arc::new(unsealed.secrets.followed_by(current)), generation };
        }
        Ok(unsealed.secrets.clone())
    }

    /// For when another process may have changed them.
    pub async fn reload(&self) {
        self.generation.fetch_add(1, SeqCst);
    }

    fn open(&self, project: &ProjectName, (name, owner, hosts, key, value): &Row) -> Option<Secret> {
        let value = self.envelope.open(key, value, &label(project, name, owner, hosts))?.into();
        Some(Secret {
            name: name.parse().ok()?,
            hosts: serde_json::from_str(hosts).ok()?,
            owner: owner.parse().ok()?,
            value,
        })
    }

    /// It takes the place of one of that name only if that has the same owner, or if its own is the operator.
    pub async fn set(&self, project: &ProjectName, secret: &Secret) -> ToolResult<()> {
        let Secret { name, owner, .. } = secret;
        if !Redactions::can_mask(secret.expose()) || secret.expose().len() > MAX_VALUE_BYTES {
            return Err(ToolError::invalid(format!(
                "A secret has at least {MIN_MASKED_LENGTH} characters, since fewer cannot be masked, and at most {} KiB.",
                MAX_VALUE_BYTES >> 10
            )));
        }
        let is_a_sibling = |other: &&Secret| other.owner == *owner && other.name != *name;
        if !secret.is_the_operators()
            && self.secrets(project).await?.all().filter(is_a_sibling).count() >= MAX_SECRETS_PER_AGENT
        {
            return Err(ToolError::failed(format!("An agent may have {MAX_SECRETS_PER_AGENT} secrets. Delete some.")));
        }
        let hosts = json!(secret.hosts).to_string();
        let label = label(project, name.as_str(), owner.as_str(), &hosts);
        let query = sql(
            "INSERT INTO secrets (project, name, owner, hosts, sealed_key, sealed_value) VALUES ($1, $2, $3, $4, $5, $6) \
             ON CONFLICT (project, name) DO UPDATE SET owner = $3, hosts = $4, sealed_key = $5, sealed_value = $6 \
             WHERE $3 IN (secrets.owner, 'operator')",
        );
        let query = query.bind(project.as_str()).bind(name.as_str()).bind(owner.as_str()).bind(hosts);
        let [key, value] = self.envelope.seal(secret.expose(), &label);
        if self.change(query.bind(key).bind(value)).await? {
            Ok(())
        } else {
            Err(ToolError::failed(format!("The secret {name} is not this agent's to replace. Choose another name.")))
        }
    }

    /// Returns whether there was one of that name that `by` may delete.
    pub async fn delete(&self, project: &ProjectName, name: &SecretName, by: &AgentName) -> StoreResult<bool> {
        let query = sql("DELETE FROM secrets WHERE project = $1 AND name = $2 AND $3 IN (owner, 'operator')");
        self.change(query.bind(project.as_str()).bind(name.as_str()).bind(by.as_str())).await
    }

    async fn change(&self, statement: Statement) -> StoreResult<bool> {
        let database = self.database.clone();
        let generation = self.generation.clone();
        // It is a task of its own, since the caller may be cancelled between the write and its answer.
        let change = tokio::spawn(async move {
            let changed = database.write(statement).await;
            generation.fetch_add(1, SeqCst);
            changed
        });
        Ok(change.await?? > 0)
    }
}
