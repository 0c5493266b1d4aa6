//! The tools `task_list`, `task_get` and `task_cancel`.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::ToolResult,
    spec::{ToolPolicy, binding::Binding},
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use super::{MOVES, READS};
use crate::{
    service::ScriptService,
    tasks::{TaskOutcome, TaskSummary},
};

/// Lists this conversation's background scripts.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskList {}

#[derive(Serialize, JsonSchema)]
pub(super) struct TaskListReply {
    tasks: Vec<TaskSummary>,
}

impl Reply for TaskListReply {}

impl Builtin<Arc<ScriptService>> for TaskList {
    const NAME: &str = "task_list";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("tasks.list()").gives("tasks")]);
    type Reply = TaskListReply;

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<TaskListReply> {
        Ok(TaskListReply { tasks: scripts.tasks(&call.conversation.key) })
    }
}

/// Gives a background script's status, progress and log, and its result once it has ended.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskGet {
    /// The task's id.
    id: String,
    /// How long to wait for it to end, or to need approval. Default: 0.
    #[schemars(range(max = 50))]
    wait_seconds: Option<u8>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TaskDetails {
    #[serde(flatten)]
    summary: TaskSummary,
    result: Value,
    error: Option<String>,
    logs: Vec<String>,
}

impl Reply for TaskDetails {
    fn advice(&self) -> Option<String> {
        let approval = self.summary.waiting_for.first()?;
        Some(format!("The task waits for the operator's approval, and goes on by itself. {}", approval.advice()))
    }
}

impl Builtin<Arc<ScriptService>> for TaskGet {
    const NAME: &str = "task_get";
    const POLICY: ToolPolicy = READS.own_time().bound(&[Binding::promise("tasks.get(id)")]);
    type Reply = TaskDetails;

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<TaskDetails> {
        let task = scripts.tasks.find(&call.conversation.key, &self.id)?;
        let wait = Duration::from_secs(self.wait_seconds.unwrap_or(0).into());
        // A time-out means only that the task is reported as it stands.
        let _ = timeout(wait, task.until_ended_or_waiting()).await;
        let summary = task.summary();
        let (result, error) = match task.outcome() {
            Some(TaskOutcome::Completed(result)) => (result.clone(), None),
            Some(TaskOutcome::Failed(error)) => (Value::Null, Some(error.to_string())),
            Some(TaskOutcome::Cancelled) | None => (Value::Null, None),
        };
        Ok(TaskDetails { summary, result, error, logs: task.log.lines() })
    }
}

/// Stops a background script. What it has done stays done.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskCancel {
    /// The task's id.
    id: String,
}

impl Builtin<Arc<ScriptService>> for TaskCancel {
    const NAME: &str = "task_cancel";
    const POLICY: ToolPolicy = MOVES.bound(&[Binding::direct("tasks.cancel(id)")]);
    type Reply = TaskSummary;

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<TaskSummary> {
        scripts.cancel_task(&call.conversation.key, &self.id).await
    }
}
