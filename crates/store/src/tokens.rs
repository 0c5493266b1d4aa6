//! Issues, checks and revokes agents' bearer tokens. Only their hashes are stored.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use guichet_core::names::{AgentName, ProjectName};
use parking_lot::Mutex;

use crate::{
    database::{Database, sql},
    error::StoreResult,
    random,
};

/// A valid token is not looked up again for this long. A revocation that this process is told of holds at once.
const CACHE_TTL: Duration = Duration::from_secs(1);

pub struct Tokens {
    database: Database,
    cache: Mutex<TokenCache>,
}

/// Holds the tokens that were found valid since the cache was last emptied.
struct TokenCache {
    emptied_at: Instant,
    holders: HashMap<String, (ProjectName, AgentName)>,
}

impl TokenCache {
    fn new() -> Self {
        Self { emptied_at: Instant::now(), holders: HashMap::new() }
    }
}

/// A token has 200 random bits, so a plain hash cannot be reversed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenHash(pub String);

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self(blake3::hash(token.as_bytes()).to_string())
    }
}

impl Tokens {
    pub(crate) fn new(database: Database) -> Self {
        Self { database, cache: Mutex::new(TokenCache::new()) }
    }

    pub async fn issue(&self, project: &ProjectName, agent: &AgentName) -> StoreResult<String> {
        let token = format!("gct_{}", random::name::<40>());
        let insert = sql("INSERT INTO tokens (hash, project, agent, created) VALUES ($1, $2, $3, $4)")
            .bind(TokenHash::of(&token).0)
            .bind(project.as_str())
            .bind(agent.as_str())
            .bind(jiff::Timestamp::now().to_string());
        self.database.write(insert).await?;
        Ok(token)
    }

    /// Returns the project and the agent that a token was issued to, unless it has been revoked.
    pub async fn find_holder(&self, token: &TokenHash) -> StoreResult<Option<(ProjectName, AgentName)>> {
        let emptied_at = {
            let mut cache = self.cache.lock();
            if cache.emptied_at.elapsed() > CACHE_TTL {
                *cache = TokenCache::new();
            } else if let Some(holder) = cache.holders.get(&token.0) {
                return Ok(Some(holder.clone()));
            }
            cache.emptied_at
        };
        let Some(holder) = self.read_holder(token).await? else { return Ok(None) };
        let mut cache = self.cache.lock();
        // If the cache was emptied meanwhile, the token may have been revoked since it was read.
        if cache.emptied_at == emptied_at {
            cache.holders.insert(token.0.clone(), holder.clone());
        }
        Ok(Some(holder))
    }

    /// A row whose names are not valid identifies nobody.
    async fn read_holder(&self, token: &TokenHash) -> StoreResult<Option<(ProjectName, AgentName)>> {
        let query = sql("SELECT project, agent FROM tokens WHERE hash = $1").bind(&token.0).quick();
        let row: Option<(String, String)> = query.fetch_optional(&self.database).await?;
        Ok(row.and_then(|(project, agent)| project.parse().ok().zip(agent.parse().ok())))
    }

    /// Empties the cache. Call it when another process may have revoked a token.
    pub fn reload(&self) {
        *self.cache.lock() = TokenCache::new();
    }

    pub async fn count(&self, project: &ProjectName, agent: &AgentName) -> StoreResult<u64> {
        let query = sql("SELECT COUNT(*) FROM tokens WHERE project = $1 AND agent = $2");
        query.bind(project.as_str()).bind(agent.as_str()).fetch_one(&self.database).await.map(i64::cast_unsigned)
    }

    /// Returns the hash of each of an agent's tokens, with the time at which it was issued, oldest first.
    pub async fn list(&self, project: &ProjectName, agent: &AgentName) -> StoreResult<Vec<(String, String)>> {
        let query = sql("SELECT hash, created FROM tokens WHERE project = $1 AND agent = $2 ORDER BY created");
        query.bind(project.as_str()).bind(agent.as_str()).fetch_all(&self.database).await
    }

    pub async fn revoke_one(&self, project: &ProjectName, token: &TokenHash) -> StoreResult<()> {
        let query = sql("DELETE FROM tokens WHERE project = $1 AND hash = $2");
        self.database.write(query.bind(project.as_str()).bind(&token.0)).await?;
        self.reload();
        self.database.sync().await
    }

    /// Revokes all of an agent's tokens, and says how many there were.
    pub async fn revoke(&self, project: &ProjectName, agent: &AgentName) -> StoreResult<u64> {
        let query = sql("DELETE FROM tokens WHERE project = $1 AND agent = $2");
        let revoked = self.database.write(query.bind(project.as_str()).bind(agent.as_str())).await?;
        self.reload();
        self.database.sync().await?;
        Ok(revoked)
    }
}
