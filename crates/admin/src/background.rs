//! Lists and stops what scripts run in the background: tasks, and the workers of queues.

use guichet_core::{conversation::ConversationKey, error::ToolResult, names::ProjectName};
pub use guichet_script::{TaskStatus, TaskSummary, WorkerPoolStatus};
use serde_json::json;

use crate::handles::RuntimeAdmin;

pub fn tasks(admin: &RuntimeAdmin, owner: &ConversationKey) -> Vec<TaskSummary> {
    admin.runtime().scripts().tasks(owner)
}

/// Describes the workers of each queue, with the conversation that started them.
pub async fn workers(
    admin: &RuntimeAdmin,
    project: &ProjectName,
) -> ToolResult<Vec<(ConversationKey, WorkerPoolStatus)>> {
    admin.runtime().scripts().worker_statuses(project).await
}

pub async fn cancel_task(admin: &RuntimeAdmin, owner: &ConversationKey, task: &str) -> anyhow::Result<()> {
    let arguments = json!({"agent": owner.agent, "conversation": owner.id, "task": task});
    let cancel = admin.runtime().scripts().cancel_task(owner, task);
    admin.audit_in(&owner.project).record("task_cancel", arguments, cancel).await?;
    Ok(())
}

pub async fn pause_workers(admin: &RuntimeAdmin, project: &ProjectName, queue: &str) -> anyhow::Result<()> {
    let pause = admin.runtime().scripts().set_workers_paused(project, queue, true);
    admin.audit_in(project).record("workers_pause", json!({"queue": queue}), pause).await
}

pub async fn resume_workers(admin: &RuntimeAdmin, project: &ProjectName, queue: &str) -> anyhow::Result<()> {
    let resume = admin.runtime().scripts().set_workers_paused(project, queue, false);
    admin.audit_in(project).record("workers_resume", json!({"queue": queue}), resume).await
}

pub async fn stop_workers(admin: &RuntimeAdmin, project: &ProjectName, queue: &str) -> anyhow::Result<()> {
    let queues = [queue.to_owned()];
    let stop = admin.runtime().scripts().stop_workers(project, &queues);
    admin.audit_in(project).record("workers_stop", json!({"queue": queue}), stop).await
}
