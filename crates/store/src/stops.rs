//! The agents that the operator has stopped. They stay so across restarts.

use std::time::{Duration, Instant};

use guichet_core::names::{AgentName, ProjectName};
use parking_lot::Mutex;

use crate::{
    database::{Database, sql},
    error::StoreResult,
};

/// How long a stop by another process may go unseen, unless this one is told of it.
const CACHE_TTL: Duration = Duration::from_secs(1);

pub struct Stops {
    database: Database,
    /// Every call asks, so the list is kept at hand.
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// Counts the reloads, so that a list that was read before one is not kept after it.
    generation: u64,
    known: Option<Known>,
}

struct Known {
    since: Instant,
    agents: Vec<(String, String)>,
}

impl Known {
    fn has(&self, project: &ProjectName, agent: &AgentName) -> bool {
        self.agents.iter().any(|stopped| stopped.0 == project.as_str() && stopped.1 == agent.as_str())
    }
}

impl Stops {
    pub(crate) fn new(database: Database) -> Self {
        Self { database, cache: Mutex::default() }
    }

    pub async fn has(&self, project: &ProjectName, agent: &AgentName) -> StoreResult<bool> {
        let generation = {
            let cache = self.cache.lock();
            if let Some(known) = cache.known.as_ref().filter(|known| known.since.elapsed() <= CACHE_TTL) {
                return Ok(known.has(project, agent));
            }
            cache.generation
        };
        let since = Instant::now();
        let agents = sql("SELECT project, agent FROM stops").quick().fetch_all(&self.database).await?;
        let known = Known { since, agents };
        let is_stopped = known.has(project, agent);
        let mut cache = self.cache.lock();
        if cache.generation == generation {
            cache.known = Some(known);
        }
        Ok(is_stopped)
    }

    /// Returns once the change is on the disk.
    pub async fn set(&self, project: &ProjectName, agent: &AgentName, is_stopped: bool) -> StoreResult<()> {
        let query = if is_stopped {
            sql("INSERT INTO stops (project, agent) VALUES ($1, $2) ON CONFLICT DO NOTHING")
        } else {
            sql("DELETE FROM stops WHERE project = $1 AND agent = $2")
        };
        self.database.write(query.bind(project.as_str()).bind(agent.as_str())).await?;
        self.reload().await;
        self.database.sync().await
    }

    /// For when another process may have changed them.
    pub async fn reload(&self) {
        let mut cache = self.cache.lock();
        cache.generation += 1;
        cache.known = None;
    }
}
