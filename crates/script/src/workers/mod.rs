//! Workers drain a queue with a script. Their orders are stored, so that they go on after a restart.

mod lease;
pub(crate) mod oversight;
mod pool;
pub(crate) mod tab;
pub(crate) mod tools;

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;
use guichet_core::{
    error::{ToolError, ToolResult},
    names::ProjectName,
    settings::project::Project,
    spec::Arguments,
    tool::invoker::{CallerContext, Invoker},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Mutex;

use self::pool::{Start, WorkerPool};
use crate::{Scripts, saved};

/// By project and queue. It is held while a pool is replaced, so that a queue never has two.
pub(crate) type WorkerPools = Mutex<BTreeMap<(ProjectName, String), Arc<WorkerPool>>>;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Job {
    #[schemars(length(min = 1, max = 500))]
    queue: String,
    /// A saved script's name, or the source. It runs once for each item.
    script: String,
    /// Default: 1.
    #[schemars(range(min = 1, max = 16))]
    concurrency: Option<u8>,
    /// The least milliseconds from one item's start to the next's.
    throttle: Option<u32>,
    /// For each item. Default: 300.
    #[schemars(range(min = 1, max = 86_400))]
    timeout_seconds: Option<u32>,
    /// What the script reads as args.
    args: Option<Arguments>,
}

/// It is stored as JSON, so a field that is added must be optional.
#[derive(Serialize, Deserialize)]
struct Orders {
    job: Job,
    #[serde(rename = "mandate")]
    caller_context: CallerContext,
    /// The saved script as it was approved. Orders of format 1 have none, and read its file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<String>,
}

impl Orders {
    fn source(&self, project: &Project) -> ToolResult<String> {
        self.source.clone().map_or_else(|| self.job.source(project), Ok)
    }
}

impl Job {
    /// No script that does anything is a single word.
    fn names_a_file(&self) -> bool {
        !self.script.contains(['(', '\n', ';', '=', '`'])
    }

    fn source(&self, project: &Project) -> ToolResult<String> {
        if self.names_a_file() { saved::read(&saved::find(project, &self.script)?) } else { Ok(self.script.clone()) }
    }
}

impl Scripts {
    /// Makes the project's workers those that are stored: at the start, and when another node has changed them.
    pub async fn follow_rosters(self: &Arc<Self>, project: &ProjectName, invoker: &Arc<dyn Invoker>) -> ToolResult<()> {
        let mut pools = self.pools.lock().await;
        let mut wanted = Vec::new();
        for roster in self.store.rosters.of(project).await? {
            let orders: Orders =
                serde_json::from_str(&roster.plan).map_err(|error| ToolError::failed(error.to_string()))?;
            wanted.push((orders, roster.paused_by));
        }
        let is_wanted = |pool: &WorkerPool| wanted.iter().any(|(orders, _)| json!(orders) == json!(pool.orders));
        let outdated = Vec::from_iter(pools.extract_if(.., |(of, _), pool| of == project && !is_wanted(pool)));
        join_all(outdated.iter().map(|(_, pool)| pool.stop())).await;
        for (orders, paused_by) in wanted {
            let place = (project.clone(), orders.job.queue.clone());
            match pools.get(&place) {
                Some(pool) => drop(pool.paused_by.send_replace(paused_by)),
                None => {
                    drop(pools.insert(place, WorkerPool::start(self, invoker.clone(), orders, paused_by, Start::Again)))
                }
            }
        }
        Ok(())
    }
}
