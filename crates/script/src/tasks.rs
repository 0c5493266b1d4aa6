//! Scripts that run in the background for as long as their session: `task_list`, `task_get` and `task_cancel`.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use guichet_core::{
    conversation::ConversationKey,
    error::{Refusal, ToolError, ToolResult},
    spec::{ToolPolicy, binding::Binding},
    tool::{
        approval_waits::{ApprovalWaits, AwaitedApproval},
        builtin::Builtin,
        call::{Call, Step},
        output::{Output, Reply},
    },
};
use guichet_store::random;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::{
    MOVES, READS, Scripts,
    execute::{Ran, too_many},
    run::{Run, journal::Journal},
};

/// Of a conversation's tasks that have ended, the oldest are forgotten.
const MAX_ENDED_TASKS: usize = 50;

#[derive(Default)]
pub(crate) struct Tasks(Mutex<HashMap<ConversationKey, Vec<Arc<Task>>>>);

struct Task {
    id: String,
    began: Instant,
    journal: Journal,
    waits: ApprovalWaits,
    cancel: CancellationToken,
    /// How long it took, and what came of it unless it was cancelled.
    end: SetOnce<(Duration, Option<ToolResult<Value>>)>,
}

impl Scripts {
    pub(crate) fn start_task(self: &Arc<Self>, call: &Call, mut run: Run) -> ToolResult<String> {
        run.caller_context.waits = ApprovalWaits::unlimited();
        let scripts = self.clone();
        let conversation = call.conversation.clone();
        let slot = self.slots(&conversation.key, false).try_acquire_owned().map_err(|_| too_many())?;
        let id = format!("task_{}", random::name::<8>());
        let cancel = conversation.ended.child_token();
        let task = Arc::new(Task {
            id: id.clone(),
            began: Instant::now(),
            journal: Journal::default(),
            waits: run.caller_context.waits.clone(),
            cancel,
            end: SetOnce::new(),
        });

        let mut all = self.tasks.0.lock();
        let own = all.entry(conversation.key.clone()).or_insert_with(|| {
            let scripts = scripts.clone();
            let conversation = conversation.clone();
            tokio::spawn(async move {
                conversation.ended.cancelled().await;
                scripts.tasks.0.lock().remove(&conversation.key);
            });
            Vec::new()
        });
        if let Some(oldest) =
            own.iter().position(|task| task.end.initialized()).filter(|_| own.len() >= MAX_ENDED_TASKS)
        {
            own.remove(oldest);
        }
        own.push(task.clone());
        let authorization =
            call.authorization.clone().ok_or_else(|| ToolError::failed("The call was not let through."))?;
        let audit = call.continue_in_background();
        self.background.spawn(async move {
            let outcome = tokio::select! {
                biased;
                () = task.cancel.cancelled() => None,
                () = scripts.closing.cancelled() => None,
                error = run.invoker.until_withdrawn(&authorization) => Some(Err(error)),
                outcome = run.finish(&task.journal) => Some(outcome),
            };
            drop(slot);
            // The gate listens until it closes, and has then written the outcome itself.
            let _ = audit.send(task.for_the_audit_log(outcome.clone()));
            let _ = task.end.set((task.began.elapsed(), outcome));
        });
        Ok(id)
    }

    /// Oldest first.
    pub fn tasks(&self, owner: &ConversationKey) -> Vec<Summary> {
        self.tasks.0.lock().get(owner).into_iter().flatten().map(|task| task.summary()).collect()
    }

    pub async fn cancel_task(&self, owner: &ConversationKey, id: &str) -> ToolResult<Summary> {
        let task = self.task(owner, id)?;
        task.cancel.cancel();
        task.end.wait().await;
        Ok(task.summary())
    }

    fn task(&self, owner: &ConversationKey, id: &str) -> ToolResult<Arc<Task>> {
        let found = self.tasks.0.lock().get(owner).into_iter().flatten().find(|task| task.id == id).cloned();
        found.ok_or_else(|| {
            ToolError::failed("This conversation has no such task. Tasks end with their session. Call task_list.")
        })
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Waiting,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    pub id: String,
    pub status: Status,
    /// What it last gave to g.progress.
    pub progress: Option<Step>,
    pub elapsed_ms: u64,
    /// The requests that the operator must answer before it goes on.
    pub waiting_for: Vec<AwaitedApproval>,
}

impl Reply for Summary {}

impl Task {
    fn for_the_audit_log(&self, outcome: Option<ToolResult<Value>>) -> ToolResult<Output> {
        let cancelled =
            || ToolError::refused(Refusal::Cancelled, "The task was cancelled. What it had done stays done.");
        let result = outcome.unwrap_or_else(|| Err(cancelled())).map_err(|error| self.journal.added_to(error))?;
        Ok(Output { text: Ran::new(result, self.journal.lines()).text(), ..Output::default() })
    }

    fn summary(&self) -> Summary {
        let waiting_for = if self.end.initialized() { Vec::new() } else { self.waits.list() };
        let (elapsed, status) = match self.end.get() {
            None if waiting_for.is_empty() => (self.began.elapsed(), Status::Running),
            None => (self.began.elapsed(), Status::Waiting),
            Some((elapsed, None)) => (*elapsed, Status::Cancelled),
            Some((elapsed, Some(Ok(_)))) => (*elapsed, Status::Completed),
            Some((elapsed, Some(Err(_)))) => (*elapsed, Status::Failed),
        };
        Summary {
            id: self.id.clone(),
            status,
            progress: self.journal.step(),
            elapsed_ms: elapsed.as_millis() as u64,
            waiting_for,
        }
    }
}

/// Lists this conversation's background scripts.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct TaskList {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Listing {
    tasks: Vec<Summary>,
}

impl Reply for Listing {}

impl Builtin<Arc<Scripts>> for TaskList {
    const NAME: &str = "task_list";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("tasks.list()").gives("tasks")]);
    type Reply = Listing;

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Listing> {
        Ok(Listing { tasks: scripts.tasks(&call.conversation.key) })
    }
}

/// Gives a background script's status, progress and log, and its result once it has ended.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct TaskGet {
    /// The task's id.
    id: String,
    /// How long to wait for it to end, or to need approval. Default: 0.
    #[schemars(range(max = 50))]
    wait_seconds: Option<u8>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Detail {
    #[serde(flatten)]
    summary: Summary,
    result: Value,
    error: Option<String>,
    logs: Vec<String>,
}

impl Reply for Detail {
    fn advice(&self) -> Option<String> {
        let approval = self.summary.waiting_for.first()?;
        Some(format!("The task waits for the operator's approval, and goes on by itself. {}", approval.advice()))
    }
}

impl Builtin<Arc<Scripts>> for TaskGet {
    const NAME: &str = "task_get";
    const POLICY: ToolPolicy = READS.own_time().bound(&[Binding::promise("tasks.get(id)")]);
    type Reply = Detail;

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Detail> {
        let task = scripts.task(&call.conversation.key, &self.id)?;
        // A wait that had begun already is no news, or an agent that polls would never rest.
        let next_wait = async {
            task.waits.until_answered().await;
            task.waits.until_waiting().await;
        };
        tokio::select! {
            _ = task.end.wait() => {}
            () = next_wait => {}
            () = tokio::time::sleep(Duration::from_secs(self.wait_seconds.unwrap_or(0).into())) => {}
        }
        let summary = task.summary();
        let outcome = task.end.get().and_then(|(_, outcome)| outcome.clone());
        let error = outcome.as_ref().and_then(|outcome| outcome.as_ref().err()).map(ToString::to_string);
        Ok(Detail {
            summary,
            result: outcome.and_then(Result::ok).unwrap_or_default(),
            error,
            logs: task.journal.lines(),
        })
    }
}

/// Stops a background script. What it has done stays done.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct TaskCancel {
    /// The task's id.
    id: String,
}

impl Builtin<Arc<Scripts>> for TaskCancel {
    const NAME: &str = "task_cancel";
    const POLICY: ToolPolicy = MOVES.bound(&[Binding::direct("tasks.cancel(id)")]);
    type Reply = Summary;

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Summary> {
        scripts.cancel_task(&call.conversation.key, &self.id).await
    }
}
