//! Stores the pool of workers of each queue, so that the pool can go on after a restart. The table is `rosters`.

use guichet_core::names::ProjectName;

use crate::{
    database::{Database, sql},
    error::StoreResult,
};

pub struct WorkerPools {
    database: Database,
}

pub struct StoredWorkerPool {
    /// The plan is JSON, which only the workers read.
    pub plan: String,
    /// Says why the workers are paused, if they are.
    pub paused_by: Option<String>,
}

impl WorkerPools {
    pub(crate) fn new(database: Database) -> Self {
        Self { database }
    }

    pub async fn list(&self, project: &ProjectName) -> StoreResult<Vec<StoredWorkerPool>> {
        let query = sql("SELECT plan, paused_by FROM rosters WHERE project = $1 ORDER BY queue");
        let rows = query.bind(project.as_str()).fetch_all(&self.database).await?.into_iter();
        Ok(rows.map(|(plan, paused_by)| StoredWorkerPool { plan, paused_by }).collect())
    }

    /// Stores a queue's plan, and ends any pause. The counts of the queue's earlier workers are kept.
    pub async fn put(&self, project: &ProjectName, queue: &str, plan: &str) -> StoreResult<()> {
        let text = "INSERT INTO rosters (project, queue, plan) VALUES ($1, $2, $3) \
                   ON CONFLICT (project, brief(queue)) DO UPDATE SET plan = $3, paused_by = NULL";
        self.database.write(sql(text).bind(project.as_str()).bind(queue).bind(plan)).await.map(drop)
    }

    /// Counts one attempt at an item.
    pub async fn record_attempt(&self, project: &ProjectName, queue: &str, is_success: bool) -> StoreResult<()> {
        let text =
            "UPDATE rosters SET processed = processed + $3, failed = failed + 1 - $3 WHERE project = $1 AND queue = $2";
        self.database.write(sql(text).bind(project.as_str()).bind(queue).bind(i64::from(is_success))).await.map(drop)
    }

    /// Returns how many attempts have succeeded, and how many have failed.
    pub async fn count_attempts(&self, project: &ProjectName, queue: &str) -> StoreResult<[i64; 2]> {
        let query = sql("SELECT processed, failed FROM rosters WHERE project = $1 AND queue = $2");
        let row: Option<(i64, i64)> = query.bind(project.as_str()).bind(queue).fetch_optional(&self.database).await?;
        Ok(row.unwrap_or_default().into())
    }

    pub async fn set_paused(&self, project: &ProjectName, queue: &str, reason: Option<&str>) -> StoreResult<()> {
        let query = sql("UPDATE rosters SET paused_by = $3 WHERE project = $1 AND queue = $2");
        self.database.write(query.bind(project.as_str()).bind(queue).bind(reason)).await.map(drop)
    }

    pub async fn remove(&self, project: &ProjectName, queue: &str) -> StoreResult<()> {
        let query = sql("DELETE FROM rosters WHERE project = $1 AND queue = $2");
        self.database.write(query.bind(project.as_str()).bind(queue)).await.map(drop)
    }
}
