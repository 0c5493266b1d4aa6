//! Runs scripts in the background, for at most as long as their session.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::{Refusal, ToolError, ToolResult},
    tool::{
        approval_waits::{ApprovalWaits, AwaitedApproval},
        call::{Call, ProgressStep},
        output::{Output, Reply},
    },
};
use guichet_store::random;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::{
    background::Background,
    run::{
        Execution,
        log::ScriptLog,
        result::ScriptResult,
        slots::{ProcessSlots, too_many_scripts_error},
    },
};

/// Once a conversation has this many tasks, each new one makes it forget the oldest that has ended.
const MAX_REMEMBERED_TASKS: usize = 50;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskStatus {
    Running,
    Waiting,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Serialize, JsonSchema)]
pub struct TaskSummary {
    pub id: String,
    pub status: TaskStatus,
    /// What it last gave to g.progress.
    pub progress: Option<ProgressStep>,
    pub elapsed_ms: u64,
    /// The requests that the operator must answer before it goes on.
    pub waiting_for: Vec<AwaitedApproval>,
    /// The audit log has the task's outcome under this id.
    #[serde(skip)]
    pub call_id: Option<i64>,
}

impl Reply for TaskSummary {}

pub(crate) struct TaskRegistry {
    slots: Arc<ProcessSlots>,
    background: Background,
    by_conversation: Arc<Mutex<HashMap<ConversationKey, Vec<Arc<BackgroundTask>>>>>,
}

impl TaskRegistry {
    pub(crate) fn new(slots: Arc<ProcessSlots>, background: Background) -> Self {
        Self { slots, background, by_conversation: Arc::default() }
    }

    /// Starts a task, and gives its id. The task's outcome becomes that of `call` in the audit log.
    pub(crate) fn start(&self, call: &Call, mut execution: Execution) -> ToolResult<String> {
        let authorization =
            call.authorization.clone().ok_or_else(|| ToolError::failed("The call was not let through."))?;
        let slots = self.slots.top_level(&call.conversation.key);
        let slot = slots.try_acquire_owned().map_err(|_| too_many_scripts_error())?;
        execution.caller_context.waits = ApprovalWaits::unlimited();
        let id = format!("task_{}", random::name::<8>());
        let task = Arc::new(BackgroundTask {
            id: id.clone(),
            call_id: execution.caller_context.parent_id,
            started: Instant::now(),
            log: ScriptLog::default(),
            waits: execution.caller_context.waits.clone(),
            cancel: call.conversation.ended.child_token(),
            end: SetOnce::new(),
        });
        self.remember(&call.conversation, task.clone());
        let audit = call.continue_in_background();
        let closing = self.background.closing.clone();
        self.background.spawn(async move {
            let outcome = tokio::select! {
                biased;
                () = task.cancel.cancelled() => TaskOutcome::Cancelled,
                () = closing.cancelled() => TaskOutcome::Cancelled,
                error = execution.invoker.until_withdrawn(&authorization) => TaskOutcome::Failed(error),
                result = execution.run(&task.log) => result.map_or_else(TaskOutcome::Failed, TaskOutcome::Completed),
            };
            drop(slot);
            // The gate listens until it closes, and has then written the outcome itself.
            let _ = audit.send(task.audit_output(&outcome));
            // Nothing else sets the end, so this cannot fail.
            let _ = task.end.set(TaskEnd { elapsed: task.started.elapsed(), outcome });
        });
        Ok(id)
    }

    fn remember(&self, conversation: &Arc<Conversation>, task: Arc<BackgroundTask>) {
        let mut by_conversation = self.by_conversation.lock();
        if !by_conversation.contains_key(&conversation.key) {
            self.forget_at_session_end(conversation.clone());
        }
        let tasks = by_conversation.entry(conversation.key.clone()).or_default();
        if tasks.len() >= MAX_REMEMBERED_TASKS
            && let Some(oldest) = tasks.iter().position(|task| task.end.initialized())
        {
            tasks.remove(oldest);
        }
        tasks.push(task);
    }

    fn forget_at_session_end(&self, conversation: Arc<Conversation>) {
        let by_conversation = self.by_conversation.clone();
        guichet_core::spawn(async move {
            conversation.ended.cancelled().await;
            by_conversation.lock().remove(&conversation.key);
        });
    }

    /// Lists a conversation's tasks, oldest first.
    pub(crate) fn list(&self, owner: &ConversationKey) -> Vec<TaskSummary> {
        self.by_conversation.lock().get(owner).into_iter().flatten().map(|task| task.summary()).collect()
    }

    pub(crate) fn find(&self, owner: &ConversationKey, id: &str) -> ToolResult<Arc<BackgroundTask>> {
        let task = self.by_conversation.lock().get(owner).into_iter().flatten().find(|task| task.id == id).cloned();
        task.ok_or_else(|| {
            ToolError::failed("This conversation has no such task. Tasks end with their session. Call task_list.")
        })
    }

    /// Returns once the task has ended.
    pub(crate) async fn cancel(&self, owner: &ConversationKey, id: &str) -> ToolResult<TaskSummary> {
        let task = self.find(owner, id)?;
        task.cancel.cancel();
        task.end.wait().await;
        Ok(task.summary())
    }
}

pub(crate) struct BackgroundTask {
    id: String,
    call_id: Option<i64>,
    started: Instant,
    pub(crate) log: ScriptLog,
    waits: ApprovalWaits,
    cancel: CancellationToken,
    end: SetOnce<TaskEnd>,
}

struct TaskEnd {
    elapsed: Duration,
    outcome: TaskOutcome,
}

pub(crate) enum TaskOutcome {
    Completed(Value),
    Failed(ToolError),
    Cancelled,
}

impl BackgroundTask {
    /// Gives `None` while the task runs.
    pub(crate) fn outcome(&self) -> Option<&TaskOutcome> {
        self.end.get().map(|end| &end.outcome)
    }

    /// Returns when the task has ended, or begins to wait for an approval. A wait that had begun already does not
    /// count, or an agent that polls would never rest.
    pub(crate) async fn until_ended_or_waiting(&self) {
        let next_wait = async {
            self.waits.until_answered().await;
            self.waits.until_waiting().await;
        };
        tokio::select! {
            _ = self.end.wait() => {}
            () = next_wait => {}
        }
    }

    pub(crate) fn summary(&self) -> TaskSummary {
        let end = self.end.get();
        let waiting_for = if end.is_some() { Vec::new() } else { self.waits.list() };
        let elapsed = end.map_or_else(|| self.started.elapsed(), |end| end.elapsed);
        let status = match end.map(|end| &end.outcome) {
            None if waiting_for.is_empty() => TaskStatus::Running,
            None => TaskStatus::Waiting,
            Some(TaskOutcome::Completed(_)) => TaskStatus::Completed,
            Some(TaskOutcome::Failed(_)) => TaskStatus::Failed,
            Some(TaskOutcome::Cancelled) => TaskStatus::Cancelled,
        };
        let progress = self.log.last_step();
        TaskSummary {
            id: self.id.clone(),
            status,
            progress,
            elapsed_ms: elapsed.as_millis() as u64,
            waiting_for,
            call_id: self.call_id,
        }
    }

    fn audit_output(&self, outcome: &TaskOutcome) -> ToolResult<Output> {
        let error = match outcome {
            TaskOutcome::Completed(result) => {
                let text = ScriptResult::finished(result.clone(), self.log.lines()).text();
                return Ok(Output { text, ..Output::default() });
            }
            TaskOutcome::Failed(error) => error.clone(),
            TaskOutcome::Cancelled => {
                ToolError::refused(Refusal::Cancelled, "The task was cancelled. What it had done stays done.")
            }
        };
        Err(self.log.attach_to(error))
    }
}
