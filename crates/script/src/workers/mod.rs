//! Drains queues with scripts. A `Worker` handles one item at a time, a `WorkerPool` holds the workers of one queue,
//! and the `WorkerRegistry` holds the pools.

mod lease;
pub(crate) mod plan;
pub(crate) mod pool;
pub(crate) mod status;
mod worker;

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;
use guichet_core::{
    conversation::ConversationKey,
    error::{ToolError, ToolResult},
    names::ProjectName,
    tool::invoker::Invoker,
};
use serde_json::json;
use tokio::sync::Mutex;

pub(crate) use self::pool::WorkerServices;
use self::{
    plan::WorkerPlan,
    pool::{PoolOrigin, WorkerPool},
    status::WorkerPoolStatus,
};

/// No agent can lift a pause that has this reason.
pub(crate) const PAUSED_BY_OPERATOR: &str = "The operator paused them.";
/// The workers run for as long as a call to this tool would be let through.
pub(crate) const START_TOOL: &str = "workers_start";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueueKey {
    project: ProjectName,
    queue: String,
}

impl QueueKey {
    fn new(project: &ProjectName, queue: &str) -> Self {
        Self { project: project.clone(), queue: queue.to_owned() }
    }
}

pub(crate) struct WorkerRegistry {
    services: WorkerServices,
    /// The lock is held while a pool is replaced, so that a queue never has two.
    pools: Mutex<BTreeMap<QueueKey, Arc<WorkerPool>>>,
}

impl WorkerRegistry {
    pub(crate) fn new(services: WorkerServices) -> Self {
        Self { services, pools: Mutex::default() }
    }

    /// Gives the project's pools, in the order of their queues' names.
    pub(crate) async fn pools(&self, project: &ProjectName) -> Vec<Arc<WorkerPool>> {
        let pools = self.pools.lock().await;
        pools.iter().filter(|(key, _)| key.project == *project).map(|(_, pool)| pool.clone()).collect()
    }

    /// Stores a plan and starts its workers, in the place of any that the queue has.
    pub(crate) async fn start(self: &Arc<Self>, plan: WorkerPlan, invoker: Arc<dyn Invoker>) -> ToolResult<()> {
        let registry = self.clone();
        // A worker may replace its own pool, which cancels its call half way, so this is a task of its own.
        let task = self.services.background.spawn(async move { registry.replace_pool(plan, invoker).await });
        task.await.map_err(|_| ToolError::failed("The workers failed through a fault in Guichet."))?
    }

    async fn replace_pool(&self, plan: WorkerPlan, invoker: Arc<dyn Invoker>) -> ToolResult<()> {
        let key = QueueKey::new(&plan.caller_context.key.project, &plan.job.queue);
        let mut pools = self.pools.lock().await;
        self.services.store.worker_pools.put(&key.project, &key.queue, &json!(plan).to_string()).await?;
        if let Some(earlier) = pools.get(&key) {
            earlier.stop().await;
        }
        pools.insert(key, WorkerPool::start(self.services.clone(), invoker, plan, None, PoolOrigin::Call));
        Ok(())
    }

    pub(crate) async fn stop(&self, project: &ProjectName, queues: &[String]) -> ToolResult<()> {
        let mut pools = self.pools.lock().await;
        for queue in queues {
            self.services.store.worker_pools.remove(project, queue).await?;
        }
        let removed = queues.iter().filter_map(|queue| pools.remove(&QueueKey::new(project, queue)));
        join_all(removed.map(|pool| pool.stop())).await;
        Ok(())
    }

    /// Stops the project's pools whose plans are no longer stored, and starts a pool for each plan that has none.
    pub(crate) async fn sync_with_store(&self, project: &ProjectName, invoker: &Arc<dyn Invoker>) -> ToolResult<()> {
        let mut pools = self.pools.lock().await;
        let mut stored = Vec::new();
        for roster in self.services.store.worker_pools.list(project).await? {
            let plan: WorkerPlan =
                serde_json::from_str(&roster.plan).map_err(|error| ToolError::failed(error.to_string()))?;
            stored.push((plan, roster.paused_by));
        }
        let is_stored = |pool: &WorkerPool| stored.iter().any(|(plan, _)| json!(plan) == json!(pool.plan));
        let outdated = Vec::from_iter(pools.extract_if(.., |key, pool| key.project == *project && !is_stored(pool)));
        join_all(outdated.iter().map(|(_, pool)| pool.stop())).await;
        for (plan, paused_by) in stored {
            let key = QueueKey::new(project, &plan.job.queue);
            if let Some(pool) = pools.get(&key) {
                pool.paused_by.send_replace(paused_by);
            } else {
                let pool =
                    WorkerPool::start(self.services.clone(), invoker.clone(), plan, paused_by, PoolOrigin::Store);
                pools.insert(key, pool);
            }
        }
        Ok(())
    }

    pub(crate) async fn statuses(&self, project: &ProjectName) -> ToolResult<Vec<(ConversationKey, WorkerPoolStatus)>> {
        let pools = self.pools(project).await;
        let secrets = self.services.store.vault.secrets(project).await?;
        let mut statuses = Vec::new();
        for pool in pools {
            let status = pool.status(&|text| secrets.redactions.apply(text).into_owned()).await?;
            statuses.push((pool.owner().clone(), status));
        }
        Ok(statuses)
    }

    pub(crate) async fn set_paused_by_operator(
        &self,
        project: &ProjectName,
        queue: &str,
        is_paused: bool,
    ) -> ToolResult<()> {
        let pool = self.pools.lock().await.get(&QueueKey::new(project, queue)).cloned();
        let pool = pool.ok_or_else(|| ToolError::failed("That queue has no workers."))?;
        let reason = if is_paused { Some(PAUSED_BY_OPERATOR) } else { None };
        pool.set_paused(reason).await
    }
}
