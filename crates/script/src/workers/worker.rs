//! Takes items from a queue one at a time, runs the script for each, and commits or aborts it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use guichet_core::{
    error::{ErrorCause, Refusal, ToolError, ToolResult},
    spec::Arguments,
    tool::{
        approval_waits::ApprovalWaits,
        invoker::{Authorization, CallerContext},
    },
};
use guichet_store::queues::ItemLease;
use heck::ToLowerCamelCase;
use serde_json::{Map, Value, json};
use tokio::{
    sync::MutexGuard,
    time::{Instant, sleep, timeout},
};

use super::{START_TOOL, lease::LeaseRenewer, pool::WorkerPool};
use crate::run::{Execution, ExecutionKind, log::ScriptLog, worker_tab::WorkerTab};

/// An item is leased for this much longer than its script may take.
const LEASE_MARGIN_SECONDS: u32 = 120;
/// Past this, something is wrong with more than the items, and going on would make dead letters of them all.
const MAX_CONSECUTIVE_FAILURES: u32 = 25;
const IDLE_TAB_TIMEOUT: Duration = Duration::from_secs(10);
/// A worker waits this long before it tries again at what only time can mend.
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Worker<'a> {
    pool: &'a WorkerPool,
    /// This is the pool's context, with the worker's own approval waits.
    caller_context: CallerContext,
    tab: Arc<WorkerTab>,
}

impl<'a> Worker<'a> {
    pub(super) fn new(pool: &'a WorkerPool, waits: ApprovalWaits) -> Self {
        let caller_context = CallerContext { waits, ..pool.plan.caller_context.clone() };
        let tab = Arc::new(WorkerTab::new(caller_context.clone(), pool.invoker.clone(), pool.services.tools));
        Self { pool, caller_context, tab }
    }

    pub(super) async fn close_tab(&self) {
        self.tab.close().await;
    }

    /// Handles items until the future is dropped, and pauses the pool on an error.
    pub(super) async fn run(&self) {
        loop {
            let Err(error) = self.handle_next_item().await else { continue };
            // The pause outlasts a stop, so its reason must stay true.
            let reason = match error.refusal {
                Some(Refusal::Stopped) => "They paused when the operator stopped the agent.",
                _ => &error.message,
            };
            // While the store is away, the workers only wait.
            if error.cause != ErrorCause::Store && self.pool.set_paused(Some(reason)).await.is_ok() {
                tracing::warn!("The workers of the queue {:?} have paused. {reason}", self.pool.queue_name());
            } else {
                sleep(RETRY_DELAY).await;
            }
        }
    }

    /// Fails only for a cause that no other item would escape. A script that throws is no such cause.
    async fn handle_next_item(&self) -> ToolResult<()> {
        let pool = self.pool;
        let job = &pool.plan.job;
        let mut next_start = self.wait_for_turn().await?;
        let _slot = pool.services.slots.top_level(pool.owner()).acquire_owned().await;
        let project = pool.invoker.session(&self.caller_context).await?.project();
        let authorization = self.authorization()?;
        pool.invoker.recheck(&authorization).await?;
        let source = pool.plan.read_source(&project)?;
        if pool.pause_reason().is_some() {
            return Ok(());
        }
        let _active = ActiveGuard::new(&pool.active_workers);
        let lease_seconds = job.item_timeout_seconds() + LEASE_MARGIN_SECONDS;
        let arguments = json!({"queue": job.queue, "lease_seconds": lease_seconds});
        let mut dequeued = self.call_with_retry(pool.services.tools.dequeue, arguments).await?;
        let Value::Object(item) = dequeued["item"].take() else { return Ok(()) };
        *next_start = Instant::now() + Duration::from_millis(job.throttle.unwrap_or(0).into());
        drop(next_start);

        let id = item["id"].as_i64().ok_or_else(|| ToolError::failed("The queue gave an item without an id."))?;
        let lease = LeaseRenewer {
            queues: &pool.services.store.queues,
            claim: ItemLease { holder: pool.owner(), id, attempt: item["attempts"].as_i64() },
            duration: Duration::from_secs(lease_seconds.into()),
        };
        let execution = self.prepare_execution(source, item);
        lease.hold_during(&self.caller_context.waits, self.run_item(&execution, &lease.claim, &authorization)).await
    }

    /// Waits for the pool's next item, and closes the tab if that takes long.
    async fn wait_for_turn(&self) -> ToolResult<MutexGuard<'a, Instant>> {
        let mut turn = std::pin::pin!(self.pool.wait_for_turn());
        if let Ok(next_start) = timeout(IDLE_TAB_TIMEOUT, &mut turn).await {
            return next_start;
        }
        let (next_start, ()) = tokio::join!(turn, self.close_tab());
        next_start
    }

    /// Rebuilds the call that started the workers, so that the gate can decide on it again.
    fn authorization(&self) -> ToolResult<Authorization> {
        let plan = &self.pool.plan;
        let tools = self.pool.invoker.tools(&self.pool.owner().project);
        let tool = tools.into_iter().find(|tool| tool.spec().name == START_TOOL);
        Ok(Authorization {
            site: None,
            caller_context: plan.caller_context.clone(),
            tool: tool.ok_or_else(|| ToolError::failed("The project is no longer served."))?,
            arguments: Arc::new(Arguments::from_iter([("workers".to_owned(), json!([plan.job]))])),
            scripts: Arc::default(),
            is_approved: true,
            files: None,
        })
    }

    fn prepare_execution(&self, source: String, item: Map<String, Value>) -> Execution {
        let job = &self.pool.plan.job;
        let item = Map::from_iter(item.into_iter().map(|(name, field)| (name.to_lower_camel_case(), field)));
        let context = json!({"item": item, "queueName": job.queue});
        Execution {
            source,
            args: job.args.clone().unwrap_or_default().into(),
            timeout: Duration::from_secs(job.item_timeout_seconds().into()),
            caller_context: self.caller_context.clone(),
            invoker: self.pool.invoker.clone(),
            kind: ExecutionKind::Worker { context, tab: self.tab.clone() },
        }
    }

    /// Runs the script, and then commits or aborts its item.
    async fn run_item(
        &self,
        execution: &Execution,
        claim: &ItemLease<'_>,
        authorization: &Authorization,
    ) -> ToolResult<()> {
        let log = ScriptLog::default();
        let failure = tokio::select! {
            biased;
            error = self.pool.invoker.until_withdrawn(authorization) => {
                self.pool.release_items().await;
                return Err(error);
            }
            outcome = execution.run(&log) => outcome.err().map(|error| error.to_string()),
        };
        self.commit_or_abort(claim, failure.as_deref()).await?;
        let Some(error) = failure else {
            self.pool.consecutive_failures.store(0, Ordering::Relaxed);
            return Ok(());
        };
        *self.pool.last_error.lock() = Some(error);
        // Whatever went wrong may have been the tab's fault.
        self.close_tab().await;
        let failures = self.pool.consecutive_failures.fetch_add(1, Ordering::Relaxed) + 1;
        if failures == MAX_CONSECUTIVE_FAILURES {
            return Err(ToolError::failed(format!("{MAX_CONSECUTIVE_FAILURES} attempts in a row failed.")));
        }
        Ok(())
    }

    async fn commit_or_abort(&self, claim: &ItemLease<'_>, failure: Option<&str>) -> ToolResult<()> {
        let pool = self.pool;
        let tools = pool.services.tools;
        let mut arguments = json!({"id": claim.id, "attempt": claim.attempt});
        if let Some(error) = failure {
            arguments["error"] = error.into();
        }
        let tool = if failure.is_some() { tools.abort } else { tools.commit };
        // Only a refusal matters. The call also fails if the script has committed or aborted its item itself.
        if let Err(error) = self.call_with_retry(tool, arguments).await
            && error.refusal.is_some()
        {
            return Err(error);
        }
        pool.services
            .store
            .worker_pools
            .record_attempt(&pool.owner().project, pool.queue_name(), failure.is_none())
            .await?;
        Ok(())
    }

    /// Makes one of the worker's own calls, which wait out a rate limit and a store that is away.
    async fn call_with_retry(&self, tool: &str, arguments: Value) -> ToolResult<Value> {
        let arguments: Arguments = arguments.as_object().cloned().unwrap_or_default();
        loop {
            match self.pool.invoker.invoke(&self.caller_context, tool, arguments.clone()).await {
                Err(error) if is_transient(&error) => sleep(RETRY_DELAY).await,
                outcome => return outcome.map(|output| output.value),
            }
        }
    }
}

fn is_transient(error: &ToolError) -> bool {
    error.cause == ErrorCause::Store || matches!(error.refusal, Some(Refusal::RateLimited | Refusal::Unavailable))
}

/// Counts a worker as active until it is dropped.
struct ActiveGuard<'a>(&'a AtomicU32);

impl<'a> ActiveGuard<'a> {
    fn new(count: &'a AtomicU32) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for ActiveGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
