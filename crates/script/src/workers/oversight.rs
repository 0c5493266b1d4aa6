//! How the workers stand, and the operator's hold on them.

use std::sync::atomic::Ordering;

use futures::future::join_all;
use guichet_core::{
    conversation::ConversationKey,
    error::{ToolError, ToolResult},
    names::ProjectName,
    text::cut,
    tool::approval_waits::{ApprovalWaits, AwaitedApproval},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::pool::WorkerPool;
use crate::Scripts;

pub(super) const BY_THE_OPERATOR: &str = "The operator paused them.";

#[derive(Serialize, JsonSchema)]
pub struct Status {
    pub queue: String,
    /// Its name, or the beginning of its source.
    pub script: String,
    pub concurrency: u8,
    pub active_workers: u32,
    pub processed: i64,
    /// Attempts, not items.
    pub failed: i64,
    /// The items that are ready or in hand.
    pub remaining: i64,
    pub dead: i64,
    pub paused: bool,
    pub paused_by: Option<String>,
    pub last_error: Option<String>,
    /// The requests that the operator must answer before their workers go on.
    pub waiting_for: Vec<AwaitedApproval>,
}

impl WorkerPool {
    pub(super) async fn status(&self, redact: &(dyn Fn(&str) -> String + Sync)) -> ToolResult<Status> {
        // In this order, a status with nothing remaining and no worker active has counted every item.
        let job = &self.orders.job;
        let [ready, leased, dead] = self.queue().counts().await?;
        let active_workers = if self.is_here.load(Ordering::Relaxed) {
            self.active.load(Ordering::Relaxed)
        } else {
            leased.min(self.concurrency().into()) as u32
        };
        let paused_by = self.paused_by.borrow().clone();
        let [processed, failed] =
            self.scripts.store.rosters.counts(&self.orders.caller_context.key.project, &job.queue).await?;
        Ok(Status {
            queue: job.queue.clone(),
            script: cut(&redact(job.script.trim()), 200).to_owned(),
            concurrency: self.concurrency(),
            active_workers,
            processed,
            failed,
            remaining: ready + leased,
            dead,
            paused: paused_by.is_some(),
            paused_by,
            last_error: self.last_error.lock().clone(),
            waiting_for: self.waits.iter().flat_map(ApprovalWaits::list).collect(),
        })
    }
}

impl Scripts {
    /// Each queue's, with the conversation that started them.
    pub async fn workers(&self, project: &ProjectName) -> ToolResult<Vec<(ConversationKey, Status)>> {
        let pools = Vec::from_iter(self.pools.lock().await.values().cloned());
        let secrets = self.store.vault.secrets(project).await?;
        let mut all = Vec::new();
        for pool in pools.iter().filter(|pool| pool.orders.caller_context.key.project == *project) {
            let status = pool.status(&|text| secrets.redactions.apply(text).into_owned()).await?;
            all.push((pool.orders.caller_context.key.clone(), status));
        }
        Ok(all)
    }

    /// As the operator, whose pause no agent can lift.
    pub async fn set_workers_paused(&self, project: &ProjectName, queue: &str, is_paused: bool) -> ToolResult<()> {
        let pool = self.pools.lock().await.get(&(project.clone(), queue.to_owned())).cloned();
        let pool = pool.ok_or_else(|| ToolError::failed("That queue has no workers."))?;
        pool.pause(is_paused.then(|| BY_THE_OPERATOR.to_owned())).await
    }

    pub async fn stop_workers(&self, project: &ProjectName, queues: &[String]) -> ToolResult<()> {
        let mut pools = self.pools.lock().await;
        for queue in queues {
            self.store.rosters.remove(project, queue).await?;
        }
        let removed = queues.iter().filter_map(|queue| pools.remove(&(project.clone(), queue.clone())));
        join_all(removed.map(|pool| pool.stop())).await;
        Ok(())
    }
}
