//! Agents' bearer tokens. Only their hashes are stored.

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

/// How long a token is taken on trust. A revocation that this process is told of holds at once.
const CACHE_TTL: Duration = Duration::from_secs(1);

pub struct Tokens {
    database: Database,
    recent: Mutex<Recent>,
}

/// The tokens that were found valid since a moment.
struct Recent {
    since: Instant,
    holders: HashMap<String, (ProjectName, AgentName)>,
}

impl Recent {
    fn new() -> Self {
        Self { since: Instant::now(), holders: HashMap::new() }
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
        Self { database, recent: Mutex::new(Recent::new()) }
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

    pub async fn holder(&self, token: &TokenHash) -> StoreResult<Option<(ProjectName, AgentName)>> {
        let since = {
            let mut recent = self.recent.lock();
            match recent.holders.get(&token.0) {
                _ if recent.since.elapsed() > CACHE_TTL => *recent = Recent::new(),
                Some(holder) => return Ok(Some(holder.clone())),
                None => {}
            }
            recent.since
        };
        let query = sql("SELECT project, agent FROM tokens WHERE hash = $1").bind(&token.0).quick();
        let row: Option<(String, String)> = query.fetch_optional(&self.database).await?;
        let holder = row.and_then(|(project, agent)| project.parse().ok().zip(agent.parse().ok()));
        let mut recent = self.recent.lock();
        if let Some(holder) = holder.clone().filter(|_| recent.since == since) {
            recent.holders.insert(token.0.clone(), holder);
        }
        Ok(holder)
    }

    /// For when another process may have revoked some.
    pub fn reload(&self) {
        *self.recent.lock() = Recent::new();
    }

    pub async fn count(&self, project: &ProjectName, agent: &AgentName) -> StoreResult<u64> {
        let query = sql("SELECT COUNT(*) FROM tokens WHERE project = $1 AND agent = $2");
        query.bind(project.as_str()).bind(agent.as_str()).fetch_one(&self.database).await.map(i64::cast_unsigned)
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
