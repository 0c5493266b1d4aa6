//! The `workers_*` tools. An agent sees its own workers, from any of its conversations, and the operator sees all.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::Source,
    spec::{ToolPolicy, binding::Binding},
    tool::{
        approval_waits::ApprovalWaits,
        builtin::{Builtin, given},
        call::{Call, CallInspection, Origin},
        invoker::CallerContext,
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ACTS, MOVES, READS};
use crate::{
    run::{Execution, ExecutionKind, foreground::run_in_foreground},
    saved,
    service::ScriptService,
    sites::{ScriptText, Sites},
    workers::{
        PAUSED_BY_OPERATOR, START_TOOL,
        plan::{WorkerJob, WorkerPlan},
        pool::WorkerPool,
        status::WorkerPoolStatus,
    },
};

const MAX_QUEUES_PER_AGENT: usize = 32;
const SYNTAX_CHECK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, JsonSchema)]
pub(super) struct WorkersReply {
    workers: Vec<WorkerPoolStatus>,
}

impl Reply for WorkersReply {
    fn advice(&self) -> Option<String> {
        let approval = self.workers.iter().find_map(|status| status.waiting_for.first())?;
        Some(format!("A worker waits for the operator's approval, and goes on by itself. {}", approval.advice()))
    }
}

/// Whether the caller may see and control a pool of its own project.
fn is_visible(pool: &WorkerPool, call: &Call) -> bool {
    pool.owner().agent == call.conversation.key.agent || call.caller_context.origin == Origin::Operator
}

#[derive(Default, Deserialize, JsonSchema)]
struct QueueFilter {
    /// Default: every queue.
    queue: Option<String>,
}

impl QueueFilter {
    async fn pools(&self, scripts: &ScriptService, call: &Call) -> Vec<Arc<WorkerPool>> {
        let queue = given(&self.queue);
        let mut pools = scripts.workers.pools(call.project_name()).await;
        pools.retain(|pool| is_visible(pool, call) && queue.is_none_or(|queue| queue == pool.queue_name()));
        pools
    }

    async fn set_paused(&self, scripts: &ScriptService, call: &Call, reason: Option<&str>) -> ToolResult<WorkersReply> {
        for pool in self.pools(scripts, call).await {
            let is_paused_by_operator = pool.pause_reason().as_deref() == Some(PAUSED_BY_OPERATOR);
            if is_paused_by_operator && call.caller_context.origin == Origin::Mcp {
                return Err(ToolError::failed(
                    "The operator has paused these workers, and only the operator can resume them.",
                ));
            }
            pool.set_paused(reason).await?;
        }
        self.statuses(scripts, call).await
    }

    async fn statuses(&self, scripts: &ScriptService, call: &Call) -> ToolResult<WorkersReply> {
        let mut workers = Vec::new();
        for pool in self.pools(scripts, call).await {
            // The last error of another conversation's workers may quote what those have read.
            if *pool.owner() != call.conversation.key {
                call.note_source(Source::Data);
            }
            workers.push(pool.status(&|text| call.redact(text)).await?);
        }
        Ok(WorkersReply { workers })
    }
}

/// Sets workers to drain queues, each with a tab of its own. An item is committed when its script ends, and aborted
/// if that throws. They go on until they are stopped, across restarts.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkersStart {
    /// One entry for each queue. It takes the place of that queue's earlier workers.
    #[schemars(length(min = 1, max = 32))]
    workers: Vec<WorkerJob>,
    #[serde(flatten)]
    sites: Sites,
}

impl Builtin<Arc<ScriptService>> for WorkersStart {
    const NAME: &str = START_TOOL;
    const POLICY: ToolPolicy = ACTS.bound(&[Binding::direct("workers.start()").gives("workers")]);
    type Reply = WorkersReply;

    async fn inspect(&self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<CallInspection> {
        let pools = scripts.workers.pools(call.project_name()).await;
        let mut queue_count = pools.iter().filter(|pool| is_visible(pool, call)).count();
        let mut subject = CallInspection::default();
        for job in &self.workers {
            if job.names_saved_script() {
                let source = saved::read_named(&call.conversation.project(), &job.script)?;
                subject.scripts.insert(job.script.clone(), source);
            }
            match pools.iter().find(|pool| pool.queue_name() == job.queue) {
                Some(pool) if !is_visible(pool, call) => {
                    return Err(ToolError::failed("Another agent's workers have that queue."));
                }
                Some(_) => {}
                None => queue_count += 1,
            }
        }
        if queue_count > MAX_QUEUES_PER_AGENT {
            let message = format!("An agent may have workers on {MAX_QUEUES_PER_AGENT} queues. Call workers_stop.");
            return Err(ToolError::failed(message));
        }
        let texts = Vec::from_iter(self.workers.iter().map(|job| ScriptText {
            source: subject.scripts.get(&job.script).unwrap_or(&job.script),
            args: job.args.as_ref(),
        }));
        subject.outbound = self.sites.outbound(call, &texts, None)?;
        Ok(subject)
    }

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<WorkersReply> {
        for job in &self.workers {
            check_syntax(job, scripts, call).await?;
        }
        for job in self.workers {
            let source = call.scripts.get(&job.script).cloned();
            let caller_context = CallerContext { trace: None, waits: ApprovalWaits::default(), ..call.delegate() };
            scripts.workers.start(WorkerPlan { job, caller_context, source }, call.invoker.clone()).await?;
        }
        QueueFilter::default().statuses(scripts, call).await
    }
}

async fn check_syntax(job: &WorkerJob, scripts: &ScriptService, call: &Call) -> ToolResult<()> {
    let source = if job.names_saved_script() { call.saved_script(&job.script)? } else { job.script.clone() };
    let execution = Execution {
        source,
        args: Value::Null,
        timeout: SYNTAX_CHECK_TIMEOUT,
        caller_context: call.delegate(),
        invoker: call.invoker.clone(),
        kind: ExecutionKind::SyntaxCheck,
    };
    run_in_foreground(&execution, &scripts.slots, call).await?;
    Ok(())
}

/// Stops workers at once. The items that they have in hand go back to the queue.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkersStop {
    #[serde(flatten)]
    filter: QueueFilter,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct WorkersStopReply {
    /// The queues whose workers were stopped.
    stopped: Vec<String>,
}

impl Reply for WorkersStopReply {}

impl Builtin<Arc<ScriptService>> for WorkersStop {
    const NAME: &str = "workers_stop";
    const POLICY: ToolPolicy = MOVES.bound(&[Binding::direct("workers.stop(queue)").gives("stopped")]);
    type Reply = WorkersStopReply;

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<WorkersStopReply> {
        let pools = self.filter.pools(scripts, call).await;
        let stopped = Vec::from_iter(pools.iter().map(|pool| pool.queue_name().to_owned()));
        scripts.stop_workers(call.project_name(), &stopped).await?;
        Ok(WorkersStopReply { stopped })
    }
}

/// Lets workers finish the items that they have in hand, and take no more.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkersPause {
    #[serde(flatten)]
    filter: QueueFilter,
}

impl Builtin<Arc<ScriptService>> for WorkersPause {
    const NAME: &str = "workers_pause";
    const POLICY: ToolPolicy = MOVES.bound(&[Binding::direct("workers.pause(queue)").gives("workers")]);
    type Reply = WorkersReply;

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<WorkersReply> {
        let reason =
            if call.caller_context.origin == Origin::Operator { PAUSED_BY_OPERATOR } else { "The agent paused them." };
        self.filter.set_paused(scripts, call, Some(reason)).await
    }
}

/// Lets paused workers go on.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkersResume {
    #[serde(flatten)]
    filter: QueueFilter,
}

impl Builtin<Arc<ScriptService>> for WorkersResume {
    const NAME: &str = "workers_resume";
    const POLICY: ToolPolicy = MOVES.bound(&[Binding::direct("workers.resume(queue)").gives("workers")]);
    type Reply = WorkersReply;

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<WorkersReply> {
        self.filter.set_paused(scripts, call, None).await
    }
}

/// Says how far the workers of each queue have come.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkersStatus {
    #[serde(flatten)]
    filter: QueueFilter,
}

impl Builtin<Arc<ScriptService>> for WorkersStatus {
    const NAME: &str = "workers_status";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("workers.status(queue)").gives("workers")]);
    type Reply = WorkersReply;

    async fn run(self, scripts: &Arc<ScriptService>, call: &Call) -> ToolResult<WorkersReply> {
        self.filter.statuses(scripts, call).await
    }
}
