//! Runs the workers of one queue. Every node has the pool, and the node that holds its claim runs the workers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;
use guichet_core::{
    conversation::ConversationKey,
    error::ToolResult,
    text::cut,
    tool::{approval_waits::ApprovalWaits, invoker::Invoker},
};
use guichet_store::{
    Store,
    nodes::{ClaimMode, ClaimOutcome},
    queues::Queue,
};
use tokio::{
    sync::{Mutex, MutexGuard, watch},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{plan::WorkerPlan, status::WorkerPoolStatus, worker::Worker};
use crate::{background::Background, run::slots::ProcessSlots, worker_tools::WorkerTools};

const CLAIM_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_SHOWN_SCRIPT_CHARS: usize = 200;

/// Every pool needs these.
#[derive(Clone)]
pub(crate) struct WorkerServices {
    pub(crate) store: Arc<Store>,
    pub(crate) tools: WorkerTools,
    pub(crate) slots: Arc<ProcessSlots>,
    pub(crate) background: Background,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PoolOrigin {
    /// A call to this node started the pool, so this node has the first chance to run it.
    Call,
    /// The pool was found in the store. Its earlier run may have left items leased.
    Store,
}

pub(crate) struct WorkerPool {
    pub(super) services: WorkerServices,
    pub(super) invoker: Arc<dyn Invoker>,
    pub(super) plan: WorkerPlan,
    /// Holds the reason for the pause, if the workers are paused.
    pub(super) paused_by: watch::Sender<Option<String>>,
    pub(super) active_workers: AtomicU32,
    pub(super) consecutive_failures: AtomicU32,
    pub(super) last_error: parking_lot::Mutex<Option<String>>,
    runs_on_this_node: AtomicBool,
    /// Each worker has its own waits, so that one worker's wait stops no other's clock.
    waits: Vec<ApprovalWaits>,
    /// The throttle lets the next item start at this time. The worker that holds the lock is the next to take one.
    next_start: Mutex<Instant>,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

impl WorkerPool {
    pub(super) fn start(
        services: WorkerServices,
        invoker: Arc<dyn Invoker>,
        plan: WorkerPlan,
        paused_by: Option<String>,
        origin: PoolOrigin,
    ) -> Arc<Self> {
        let waits = (0..plan.job.worker_count()).map(|_| ApprovalWaits::unlimited()).collect();
        let stopping = services.background.closing.child_token();
        let pool = Arc::new(Self {
            services,
            invoker,
            plan,
            paused_by: watch::Sender::new(paused_by),
            active_workers: AtomicU32::new(0),
            consecutive_failures: AtomicU32::new(0),
            last_error: parking_lot::Mutex::new(None),
            runs_on_this_node: AtomicBool::new(false),
            waits,
            next_start: Mutex::new(Instant::now()),
            stopping,
            stopped: CancellationToken::new(),
        });
        pool.services.background.spawn(pool.clone().run(origin));
        pool
    }

    /// Gives the conversation that started the workers.
    pub(crate) fn owner(&self) -> &ConversationKey {
        &self.plan.caller_context.key
    }

    pub(crate) fn queue_name(&self) -> &str {
        &self.plan.job.queue
    }

    fn queue(&self) -> Queue<'_> {
        self.services.store.queues.queue(&self.owner().project, self.queue_name())
    }

    /// Stops the workers at once, and gives a future that waits for their end. The items in hand go back to the queue
    /// as though they had not been taken.
    pub(super) fn stop(&self) -> impl Future<Output = ()> + use<> {
        self.stopping.cancel();
        self.stopped.clone().cancelled_owned()
    }

    pub(crate) fn pause_reason(&self) -> Option<String> {
        self.paused_by.borrow().clone()
    }

    /// Pauses the workers once they have finished the items in hand, or resumes them if there is no reason.
    pub(crate) async fn set_paused(&self, reason: Option<&str>) -> ToolResult<()> {
        self.services.store.worker_pools.set_paused(&self.owner().project, self.queue_name(), reason).await?;
        self.consecutive_failures.store(0, Ordering::Relaxed);
        self.paused_by.send_replace(reason.map(str::to_owned));
        Ok(())
    }

    pub(crate) async fn status(&self, redact: &(dyn Fn(&str) -> String + Sync)) -> ToolResult<WorkerPoolStatus> {
        let job = &self.plan.job;
        // These are read in this order so that a status which is paused, or has nothing remaining and no worker active,
        // counts every item.
        let paused_by = self.pause_reason();
        let [ready, leased, dead] = self.queue().counts().await?;
        let active_workers = if self.runs_on_this_node.load(Ordering::Relaxed) {
            self.active_workers.load(Ordering::Relaxed)
        } else {
            leased.min(job.worker_count().into()) as u32
        };
        let [processed, failed] =
            self.services.store.worker_pools.count_attempts(&self.owner().project, &job.queue).await?;
        Ok(WorkerPoolStatus {
            queue: job.queue.clone(),
            script: cut(&redact(job.script.trim()), MAX_SHOWN_SCRIPT_CHARS).to_owned(),
            concurrency: job.worker_count(),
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

    /// Waits until the pool is not paused, the throttle allows another item, and the queue has one. The other workers
    /// wait behind the guard, which holds the time at which the item after that may start.
    pub(super) async fn wait_for_turn(&self) -> ToolResult<MutexGuard<'_, Instant>> {
        let next_start = self.next_start.lock().await;
        // This fails only once the sender is gone, and the pool owns the sender.
        let _ = self.paused_by.subscribe().wait_for(Option::is_none).await;
        if *next_start > Instant::now() {
            sleep_until(*next_start).await;
        }
        self.queue().wait_until_ready().await?;
        Ok(next_start)
    }

    pub(super) async fn release_items(&self) {
        if let Err(error) = self.queue().release(self.owner(), None).await {
            tracing::error!("The workers' items stay leased until their time is up, because {error}.");
        }
    }

    async fn run(self: Arc<Self>, origin: PoolOrigin) {
        let _stopped = self.stopped.clone().drop_guard();
        let workers = Vec::from_iter(self.waits.iter().map(|waits| Worker::new(&self, waits.clone())));
        self.stopping.run_until_cancelled(self.run_while_claimed(&workers, origin)).await;
        if self.runs_on_this_node.load(Ordering::Relaxed) {
            self.release_items().await;
            if let Err(error) = self.services.store.nodes.release(&self.claim_name()).await {
                tracing::debug!(%error, "The claim on a queue's workers could not be released.");
            }
        }
        if !self.services.background.closing.is_cancelled() {
            join_all(workers.iter().map(Worker::close_tab)).await;
        }
    }

    /// Runs the workers whenever this node holds their claim. It never returns.
    async fn run_while_claimed(&self, workers: &[Worker<'_>], origin: PoolOrigin) {
        let nodes = &self.services.store.nodes;
        let claim = async || nodes.claim(&self.claim_name(), ClaimMode::IfAbsent).await;
        if origin == PoolOrigin::Store && nodes.is_cluster() {
            sleep(CLAIM_POLL_INTERVAL).await;
        }
        loop {
            match claim().await {
                Ok(ClaimOutcome::Ours) if origin == PoolOrigin::Call => {}
                Ok(ClaimOutcome::Ours | ClaimOutcome::TakenFrom(_)) => self.release_items().await,
                // An error means that the store is away, which only time can mend.
                Ok(ClaimOutcome::Elsewhere(_)) | Err(_) => {
                    sleep(CLAIM_POLL_INTERVAL).await;
                    continue;
                }
            }
            let until_claim_lost = async {
                while !matches!(claim().await, Ok(ClaimOutcome::Elsewhere(_))) {
                    sleep(CLAIM_POLL_INTERVAL).await;
                }
            };
            self.runs_on_this_node.store(true, Ordering::Relaxed);
            tokio::select! {
                _ = join_all(workers.iter().map(Worker::run)) => {}
                () = until_claim_lost, if nodes.is_cluster() => {}
            }
            self.runs_on_this_node.store(false, Ordering::Relaxed);
        }
    }

    fn claim_name(&self) -> [&str; 3] {
        ["workers", self.owner().project.as_str(), self.queue_name()]
    }
}
