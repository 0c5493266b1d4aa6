//! The workers of one queue.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;
use guichet_core::{
    error::{Blame, Refusal, ToolError, ToolResult},
    spec::Arguments,
    tool::{
        approval_waits::ApprovalWaits,
        invoker::{Authorization, CallerContext, Invoker},
    },
};
use guichet_store::{
    nodes::{Claim, Taking},
    queues::{self, Queue},
};
use heck::ToLowerCamelCase;
use serde_json::{Map, Value, json};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Orders, lease::Lease, tab::OwnTab};
use crate::{
    Scripts,
    run::{Part, Run, journal::Journal},
};

const USUAL_SECONDS: u32 = 300;
/// An item is leased for this much longer than its script may take.
const LEASE_MARGIN_SECONDS: u32 = 120;
/// Past this, something is wrong with more than the items, and going on would make dead letters of them all.
const MAX_FAILURES_IN_A_ROW: u32 = 25;
const IDLE_TAB_TIMEOUT: Duration = Duration::from_secs(10);
/// Between two tries at what only time can mend.
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// By a call to this node, which so has the first chance to run them.
    Anew,
    /// From the store. Their earlier run may have left items in hand.
    Again,
}

/// Every node has it, and it works on one of them.
pub(crate) struct WorkerPool {
    pub(super) is_here: AtomicBool,
    pub(super) scripts: Arc<Scripts>,
    invoker: Arc<dyn Invoker>,
    pub(super) orders: Orders,
    pub(super) paused_by: watch::Sender<Option<String>>,
    pub(super) active: AtomicU32,
    /// Each worker has its own, so that one worker's wait stops no other's clock.
    pub(super) waits: Vec<ApprovalWaits>,
    failures_in_a_row: AtomicU32,
    pub(super) last_error: parking_lot::Mutex<Option<String>>,
    /// When the throttle lets the next item start. The worker that holds it is the next to take one.
    next_start: Mutex<Instant>,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

impl WorkerPool {
    pub(super) fn start(
        scripts: &Arc<Scripts>,
        invoker: Arc<dyn Invoker>,
        orders: Orders,
        paused_by: Option<String>,
        start: Start,
    ) -> Arc<Self> {
        let (is_here, active, failures_in_a_row, last_error, stopped) = Default::default();
        let waits = (0..orders.job.concurrency.unwrap_or(1)).map(|_| ApprovalWaits::unlimited()).collect();
        let pool = Arc::new(Self {
            is_here,
            waits,
            scripts: scripts.clone(),
            invoker,
            orders,
            paused_by: watch::Sender::new(paused_by),
            active,
            failures_in_a_row,
            last_error,
            next_start: Mutex::new(Instant::now()),
            stopping: scripts.closing.child_token(),
            stopped,
        });
        scripts.background.spawn(pool.clone().serve(start));
        pool
    }

    pub(super) fn concurrency(&self) -> u8 {
        self.orders.job.concurrency.unwrap_or(1)
    }

    pub(super) fn queue(&self) -> Queue<'_> {
        self.scripts.store.queues.queue(&self.orders.caller_context.key.project, &self.orders.job.queue)
    }

    /// The items in hand go back to the queue as though they had not been taken.
    pub(super) fn stop(&self) -> impl Future<Output = ()> + use<> {
        self.stopping.cancel();
        self.stopped.clone().cancelled_owned()
    }

    /// With no reason, it resumes. The items in hand are finished.
    pub(super) async fn pause(&self, reason: Option<String>) -> ToolResult<()> {
        let Orders { job, caller_context, .. } = &self.orders;
        self.scripts.store.rosters.set_paused(&caller_context.key.project, &job.queue, reason.as_deref()).await?;
        self.failures_in_a_row.store(0, Ordering::Relaxed);
        self.paused_by.send_replace(reason);
        Ok(())
    }

    async fn serve(self: Arc<Self>, start: Start) {
        let _stopped = self.stopped.clone().drop_guard();
        let tab = |waits| {
            let caller_context = CallerContext { waits, ..self.orders.caller_context.clone() };
            Arc::new(OwnTab::new(caller_context, self.invoker.clone(), self.scripts.worker_tools))
        };
        let tabs = Vec::from_iter(self.waits.iter().cloned().map(tab));
        self.stopping.run_until_cancelled(self.work_while_claimed(&tabs, start)).await;
        if self.is_here.load(Ordering::Relaxed) {
            self.put_items_back().await;
            let _ = self.scripts.store.nodes.release(&self.claim_name()).await;
        }
        if !self.scripts.closing.is_cancelled() {
            join_all(tabs.iter().map(|tab| tab.close())).await;
        }
    }

    async fn work_while_claimed(&self, tabs: &[Arc<OwnTab>], start: Start) {
        let nodes = &self.scripts.store.nodes;
        let claim = async || nodes.claim(&self.claim_name(), Taking::IfAbsent).await;
        if start == Start::Again && nodes.are_several() {
            sleep(RETRY_DELAY).await;
        }
        loop {
            match claim().await {
                Ok(Claim::Ours) if start == Start::Anew => {}
                Ok(Claim::Ours | Claim::TakenFrom(_)) => self.put_items_back().await,
                Ok(Claim::Elsewhere(_)) | Err(_) => {
                    sleep(RETRY_DELAY).await;
                    continue;
                }
            }
            let until_lost = async {
                while !matches!(claim().await, Ok(Claim::Elsewhere(_))) {
                    sleep(RETRY_DELAY).await;
                }
            };
            self.is_here.store(true, Ordering::Relaxed);
            tokio::select! {
                _ = join_all(tabs.iter().map(|tab| self.work(tab))) => {}
                () = until_lost, if nodes.are_several() => {}
            }
            self.is_here.store(false, Ordering::Relaxed);
        }
    }

    fn claim_name(&self) -> [&str; 3] {
        ["workers", self.orders.caller_context.key.project.as_str(), &self.orders.job.queue]
    }

    async fn put_items_back(&self) {
        if let Err(error) = self.queue().release(&self.orders.caller_context.key, None).await {
            tracing::error!("The workers' items stay leased until their time is up, because {error}.");
        }
    }

    async fn work(&self, tab: &Arc<OwnTab>) {
        loop {
            let Err(error) = self.do_one(tab).await else { continue };
            // The pause outlasts a stop, so its reason must stay true.
            let reason = match error.refusal {
                Some(Refusal::Stopped) => "They paused when the operator stopped the agent.".to_owned(),
                _ => error.message,
            };
            // While the store is away they only wait.
            if error.blame != Blame::Store && self.pause(Some(reason.clone())).await.is_ok() {
                tracing::warn!("The workers of the queue {:?} have paused. {reason}", self.orders.job.queue)
            } else {
                sleep(RETRY_DELAY).await
            }
        }
    }

    /// An error is one that no other item would escape.
    async fn do_one(&self, tab: &Arc<OwnTab>) -> ToolResult<()> {
        let job = &self.orders.job;
        let caller_context = &tab.caller_context;
        let mut turn = std::pin::pin!(self.await_turn());
        let mut next_start = match timeout(IDLE_TAB_TIMEOUT, &mut turn).await {
            Ok(next_start) => next_start?,
            Err(_) => tokio::join!(turn, tab.close()).0?,
        };
        let _slot = self.scripts.slots(&caller_context.key, false).acquire_owned().await;
        let project = self.invoker.session(caller_context).await?.project();
        let seconds = job.timeout_seconds.unwrap_or(USUAL_SECONDS);
        let authorization = self.authorization()?;
        self.invoker.recheck(&authorization).await?;
        let source = self.orders.source(&project)?;
        if self.paused_by.borrow().is_some() {
            return Ok(());
        }
        let _active = Active::new(&self.active);
        let lease_seconds = seconds + LEASE_MARGIN_SECONDS;
        let dequeue = json!({"queue": job.queue, "lease_seconds": lease_seconds});
        let Value::Object(item) =
            self.call(caller_context, self.scripts.worker_tools.dequeue, dequeue).await?["item"].take()
        else {
            return Ok(());
        };
        *next_start = Instant::now() + Duration::from_millis(job.throttle.unwrap_or(0).into());
        drop(next_start);

        let id = item["id"].as_i64().ok_or_else(|| ToolError::failed("The queue gave an item without an id."))?;
        let lease = Lease {
            queues: &self.scripts.store.queues,
            claim: queues::Claim { holder: &caller_context.key, id, attempt: item["attempts"].as_i64() },
            duration: Duration::from_secs(lease_seconds.into()),
        };
        let item = Map::from_iter(item.into_iter().map(|(name, field)| (name.to_lower_camel_case(), field)));
        let run = Run {
            source,
            args: job.args.clone().unwrap_or_default().into(),
            time: Duration::from_secs(seconds.into()),
            caller_context: caller_context.clone(),
            invoker: self.invoker.clone(),
            part: Part::Worker { context: json!({"item": item, "queueName": job.queue}), tab: tab.clone() },
        };
        lease.hold_during(&caller_context.waits, self.run_item(&run, &lease.claim, &authorization, tab)).await
    }

    /// Runs the script, and then commits or aborts its item.
    async fn run_item(
        &self,
        run: &Run,
        claim: &queues::Claim<'_>,
        authorization: &Authorization,
        tab: &OwnTab,
    ) -> ToolResult<()> {
        let Orders { job, caller_context, .. } = &self.orders;
        let mut claim = json!({"id": claim.id, "attempt": claim.attempt});
        let journal = Journal::default();
        let failure = tokio::select! {
            biased;
            error = self.invoker.until_withdrawn(authorization) => {
                self.put_items_back().await;
                return Err(error);
            }
            outcome = run.finish(&journal) => outcome.err().map(|error| error.to_string()),
        };
        if let Some(error) = &failure {
            claim["error"] = error.as_str().into();
        }
        let tools = self.scripts.worker_tools;
        let tool = if failure.is_some() { tools.abort } else { tools.commit };
        // The script may have committed or aborted its item itself, and then the claim no longer holds.
        match self.call(&run.caller_context, tool, claim).await {
            Err(error) if error.refusal.is_some() => return Err(error),
            _ => self.scripts.store.rosters.count(&caller_context.key.project, &job.queue, failure.is_none()).await?,
        }
        let Some(error) = failure else {
            self.failures_in_a_row.store(0, Ordering::Relaxed);
            return Ok(());
        };
        *self.last_error.lock() = Some(error);
        // Whatever went wrong may have been the tab's.
        tab.close().await;
        match self.failures_in_a_row.fetch_add(1, Ordering::Relaxed) + 1 {
            MAX_FAILURES_IN_A_ROW => {
                Err(ToolError::failed(format!("{MAX_FAILURES_IN_A_ROW} attempts in a row failed.")))
            }
            _ => Ok(()),
        }
    }

    /// The workers run for as long as the call that started them would be let through.
    fn authorization(&self) -> ToolResult<Authorization> {
        let Orders { job, caller_context, .. } = &self.orders;
        let tool = self
            .invoker
            .tools(&caller_context.key.project)
            .into_iter()
            .find(|tool| tool.spec().name == "workers_start");
        Ok(Authorization {
            site: None,
            caller_context: caller_context.clone(),
            tool: tool.ok_or_else(|| ToolError::failed("The project is no longer served."))?,
            arguments: Arc::new(Arguments::from_iter([("workers".to_owned(), json!([job]))])),
            scripts: Arc::default(),
            is_approved: true,
            files: None,
        })
    }

    async fn await_turn(&self) -> ToolResult<tokio::sync::MutexGuard<'_, Instant>> {
        let next_start = self.next_start.lock().await;
        let _ = self.paused_by.subscribe().wait_for(Option::is_none).await;
        if *next_start > Instant::now() {
            sleep_until(*next_start).await;
        }
        self.queue().until_ready().await?;
        Ok(next_start)
    }

    /// The workers' own calls wait out a rate limit, and a store that is away.
    async fn call(&self, caller_context: &CallerContext, tool: &str, arguments: Value) -> ToolResult<Value> {
        let arguments: Arguments = arguments.as_object().cloned().unwrap_or_default();
        loop {
            match self.invoker.invoke(caller_context, tool, arguments.clone()).await {
                Err(
                    ToolError { refusal: Some(Refusal::RateLimited | Refusal::Unavailable), .. }
                    | ToolError { blame: Blame::Store, .. },
                ) => sleep(RETRY_DELAY).await,
                outcome => return outcome.map(|output| output.value),
            }
        }
    }
}

struct Active<'a>(&'a AtomicU32);

impl<'a> Active<'a> {
    fn new(count: &'a AtomicU32) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Active<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
