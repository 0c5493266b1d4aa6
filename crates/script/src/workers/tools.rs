//! The `workers_*` tools. An agent sees its own workers, from any of its conversations, and the operator sees all.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::Source,
    spec::{ToolPolicy, binding::Binding},
    tool::{
        approval_waits::ApprovalWaits,
        builtin::{Builtin, ServerDefinition},
        call::{Call, Origin, Subject},
        invoker::CallerContext,
        output::Reply,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Job, Orders,
    oversight::{BY_THE_OPERATOR, Status},
    pool::{Start, WorkerPool},
};
use crate::{
    ACTS, MOVES, READS, Scripts,
    run::{Part, Run},
    sites::Sites,
};

const MAX_QUEUES: usize = 32;
const TRIAL_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) fn add_all(server: &mut ServerDefinition<Arc<Scripts>>) {
    server
        .add::<WorkersStart>()
        .add::<WorkersStop>()
        .add::<WorkersPause>()
        .add::<WorkersResume>()
        .add::<WorkersStatus>();
}

#[derive(Serialize, JsonSchema)]
struct Statuses {
    workers: Vec<Status>,
}

impl Reply for Statuses {
    fn advice(&self) -> Option<String> {
        let approval = self.workers.iter().find_map(|status| status.waiting_for.first())?;
        Some(format!("A worker waits for the operator's approval, and goes on by itself. {}", approval.advice()))
    }
}

fn is_seen(pool: &WorkerPool, call: &Call) -> bool {
    let owner = &pool.orders.caller_context.key;
    let caller = &call.conversation.key;
    owner.project == caller.project && (owner.agent == caller.agent || call.caller_context.origin == Origin::Operator)
}

#[derive(Default, Deserialize, JsonSchema)]
struct Which {
    /// Default: every queue.
    queue: Option<String>,
}

impl Which {
    async fn pools(&self, scripts: &Scripts, call: &Call) -> Vec<Arc<WorkerPool>> {
        let is_named =
            |pool: &WorkerPool| self.queue.as_ref().is_none_or(|it| it.is_empty() || *it == pool.orders.job.queue);
        scripts.pools.lock().await.values().filter(|pool| is_seen(pool, call) && is_named(pool)).cloned().collect()
    }

    async fn pause(&self, scripts: &Scripts, call: &Call, reason: Option<&str>) -> ToolResult<Statuses> {
        for pool in self.pools(scripts, call).await {
            let is_the_operators_word = pool.paused_by.borrow().as_deref() == Some(BY_THE_OPERATOR);
            if is_the_operators_word && call.caller_context.origin == Origin::Mcp {
                return Err(ToolError::failed(
                    "The operator has paused these workers, and only the operator can resume them.",
                ));
            }
            pool.pause(reason.map(str::to_owned)).await?;
        }
        self.statuses(scripts, call).await
    }

    async fn statuses(&self, scripts: &Scripts, call: &Call) -> ToolResult<Statuses> {
        let mut workers = Vec::new();
        for pool in self.pools(scripts, call).await {
            // The last error of another conversation's workers may quote what those have read.
            if pool.orders.caller_context.key != call.conversation.key {
                call.note_source(Source::Data);
            }
            workers.push(pool.status(&|text| call.redact(text)).await?);
        }
        Ok(Statuses { workers })
    }
}

/// Sets workers to drain queues, each with a tab of its own. An item is committed when its script ends, and aborted
/// if that throws. They go on until they are stopped, across restarts.
#[derive(Deserialize, JsonSchema)]
struct WorkersStart {
    /// One entry for each queue. It takes the place of that queue's earlier workers.
    #[schemars(length(min = 1, max = 32))]
    workers: Vec<Job>,
    #[serde(flatten)]
    sites: Sites,
}

impl Builtin<Arc<Scripts>> for WorkersStart {
    const NAME: &str = "workers_start";
    const POLICY: ToolPolicy = ACTS.bound(&[Binding::direct("workers.start()").gives("workers")]);
    type Reply = Statuses;

    async fn inspect(&self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Subject> {
        let pools = scripts.pools.lock().await;
        let mut count = pools.values().filter(|pool| is_seen(pool, call)).count();
        let mut subject = Subject::default();
        for job in &self.workers {
            if job.names_a_file() {
                subject.scripts.insert(job.script.clone(), job.source(&call.conversation.project())?);
            }
            match pools.get(&(call.project_name().clone(), job.queue.clone())) {
                Some(pool) if !is_seen(pool, call) => {
                    return Err(ToolError::failed("Another agent's workers have that queue."));
                }
                Some(_) => {}
                None => count += 1,
            }
        }
        if count > MAX_QUEUES {
            let message = format!("An agent may have workers on {MAX_QUEUES} queues. Call workers_stop.");
            return Err(ToolError::failed(message));
        }
        let source_of = |job: &Job| subject.scripts.get(&job.script).unwrap_or(&job.script).clone();
        let sources = Vec::from_iter(self.workers.iter().map(source_of));
        let programs = sources.iter().zip(&self.workers).map(|(source, job)| (source.as_str(), job.args.as_ref()));
        subject.outbound = self.sites.outbound(call, &Vec::from_iter(programs), None)?;
        Ok(subject)
    }

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Statuses> {
        let invoker = &call.invoker;
        for job in &self.workers {
            let source = if job.names_a_file() { call.saved_script(&job.script)? } else { job.script.clone() };
            let trial = Run {
                source,
                args: Value::Null,
                time: TRIAL_TIMEOUT,
                caller_context: call.delegate(),
                invoker: invoker.clone(),
                part: Part::Trial,
            };
            scripts.run_in_foreground(call, &trial).await?;
        }
        for job in self.workers {
            let source = call.scripts.get(&job.script).cloned();
            let orders = Orders {
                job,
                caller_context: CallerContext { trace: None, waits: ApprovalWaits::default(), ..call.delegate() },
                source,
            };
            let scripts = scripts.clone();
            let invoker = invoker.clone();
            // A worker may replace its own pool, which cancels its call half way.
            let replaced = scripts.clone().background.spawn(async move {
                let place = (orders.caller_context.key.project.clone(), orders.job.queue.clone());
                let mut pools = scripts.pools.lock().await;
                scripts.store.rosters.put(&place.0, &place.1, &json!(orders).to_string()).await?;
                if let Some(earlier) = pools.get(&place) {
                    earlier.stop().await;
                }
                pools.insert(place, WorkerPool::start(&scripts, invoker, orders, None, Start::Anew));
                ToolResult::Ok(())
            });
            replaced.await.map_err(|_| ToolError::failed("The workers failed through a fault in Guichet."))??;
        }
        Which::default().statuses(scripts, call).await
    }
}

/// Stops workers at once. The items that they have in hand go back to the queue.
#[derive(Deserialize, JsonSchema)]
struct WorkersStop {
    #[serde(flatten)]
    which: Which,
}

#[derive(Serialize, JsonSchema)]
struct Stopped {
    /// The queues whose workers were stopped.
    stopped: Vec<String>,
}

impl Reply for Stopped {}

impl Builtin<Arc<Scripts>> for WorkersStop {
    const NAME: &str = "workers_stop";
    const POLICY: ToolPolicy = MOVES.bound(&[Binding::direct("workers.stop(queue)").gives("stopped")]);
    type Reply = Stopped;

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Stopped> {
        let stopped =
            Vec::from_iter(self.which.pools(scripts, call).await.iter().map(|it| it.orders.job.queue.clone()));
        scripts.stop_workers(call.project_name(), &stopped).await?;
        Ok(Stopped { stopped })
    }
}

/// Lets workers finish the items that they have in hand, and take no more.
#[derive(Deserialize, JsonSchema)]
struct WorkersPause {
    #[serde(flatten)]
    which: Which,
}

impl Builtin<Arc<Scripts>> for WorkersPause {
    const NAME: &str = "workers_pause";
    const POLICY: ToolPolicy = MOVES.bound(&[Binding::direct("workers.pause(queue)").gives("workers")]);
    type Reply = Statuses;

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Statuses> {
        let reason =
            if call.caller_context.origin == Origin::Operator { BY_THE_OPERATOR } else { "The agent paused them." };
        self.which.pause(scripts, call, Some(reason)).await
    }
}

/// Lets paused workers go on.
#[derive(Deserialize, JsonSchema)]
struct WorkersResume {
    #[serde(flatten)]
    which: Which,
}

impl Builtin<Arc<Scripts>> for WorkersResume {
    const NAME: &str = "workers_resume";
    const POLICY: ToolPolicy = MOVES.bound(&[Binding::direct("workers.resume(queue)").gives("workers")]);
    type Reply = Statuses;

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Statuses> {
        self.which.pause(scripts, call, None).await
    }
}

/// Says how far the workers of each queue have come.
#[derive(Deserialize, JsonSchema)]
struct WorkersStatus {
    #[serde(flatten)]
    which: Which,
}

impl Builtin<Arc<Scripts>> for WorkersStatus {
    const NAME: &str = "workers_status";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("workers.status(queue)").gives("workers")]);
    type Reply = Statuses;

    async fn run(self, scripts: &Arc<Scripts>, call: &Call) -> ToolResult<Statuses> {
        self.which.statuses(scripts, call).await
    }
}
