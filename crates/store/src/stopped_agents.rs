//! Remembers which agents the operator has stopped. They stay stopped across restarts. The table is `stops`.

use std::time::{Duration, Instant};

use guichet_core::names::{AgentName, ProjectName};
use parking_lot::Mutex;

use crate::{
    database::{Database, sql},
    error::StoreResult,
};

/// A stop by another process may go unseen for this long, unless this process is told of it.
const CACHE_TTL: Duration = Duration::from_secs(1);

pub struct StoppedAgents {
    database: Database,
    /// Every call asks whether its agent is stopped, so the list is cached.
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// Counts the reloads, so that a list that was read before one is not kept after it.
    generation: u64,
    list: Option<StoppedList>,
}

struct StoppedList {
    read_at: Instant,
    /// Each pair is a project and an agent.
    agents: Vec<(String, String)>,
}

impl StoppedList {
    fn contains(&self, project: &ProjectName, agent: &AgentName) -> bool {
        self.agents.iter().any(|(its_project, name)| its_project == project.as_str() && name == agent.as_str())
    }
}

impl StoppedAgents {
    pub(crate) fn new(database: Database) -> Self {
        Self { database, cache: Mutex::default() }
    }

    /// Whether the agent is stopped.
    pub async fn contains(&self, project: &ProjectName, agent: &AgentName) -> StoreResult<bool> {
        let generation = {
            let cache = self.cache.lock();
            if let Some(list) = &cache.list
                && list.read_at.elapsed() <= CACHE_TTL
            {
                return Ok(list.contains(project, agent));
            }
            cache.generation
        };
        let read_at = Instant::now();
        let agents = sql("SELECT project, agent FROM stops").quick().fetch_all(&self.database).await?;
        let list = StoppedList { read_at, agents };
        let is_stopped = list.contains(project, agent);
        let mut cache = self.cache.lock();
        if cache.generation == generation {
            cache.list = Some(list);
        }
        Ok(is_stopped)
    }

    /// Stops or resumes an agent, and returns once the change is on the disk.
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

    /// Empties the cache. Call it when another process may have stopped or resumed an agent.
    pub async fn reload(&self) {
        let mut cache = self.cache.lock();
        cache.generation += 1;
        cache.list = None;
    }
}
