//! Keeps workers warm between calls, each for the one conversation that it has served.

use std::{
    num::NonZeroU32,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use guichet_core::{
    conversation::Conversation,
    error::ToolResult,
    names::ProjectName,
    settings::{
        powershell::{Mode, SERVER},
        project::Project,
    },
};
use guichet_os::process::tree::ProcessId;
use guichet_sandbox::Sandbox;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{launch::WorkerConfig, worker::PowerShellWorker};
use crate::run::{cancelled_error, loan::LoanedWorkspace};

const DEFAULT_MAX_CONCURRENT_SCRIPTS: u32 = 10;
const DEFAULT_IDLE_TIMEOUT_SECONDS: u32 = 120;
/// After this many calls have waited for a runspace, their waits add up to a worker's start.
const MAX_DELAYED_CALLS: u32 = 50;
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A sandbox in which a script has left nothing running holds bubblewrap's own process and the worker.
const PROCESSES_IN_IDLE_SANDBOX: usize = 2;

/// Says how many scripts a project may run at once, which is also how many idle workers it may keep.
pub(super) fn max_concurrent_scripts(project: &Project) -> usize {
    project.powershell.max_concurrent.unwrap_or(DEFAULT_MAX_CONCURRENT_SCRIPTS) as usize
}

/// The worker that has been idle longest is first.
type IdleWorkers = Mutex<Vec<IdleWorker>>;

pub(super) struct PowerShellPool {
    sandbox: Arc<Sandbox>,
    idle: Arc<IdleWorkers>,
    next_idle_id: AtomicU64,
}

struct IdleWorker {
    /// A worker gets a new id each time that it becomes idle.
    id: u64,
    worker: PowerShellWorker,
    project: ProjectName,
    /// Any conversation may have a worker that has no owner.
    owner: Option<Arc<Conversation>>,
    expires: Instant,
}

impl IdleWorker {
    fn can_serve(&self, conversation: &Arc<Conversation>, config: &WorkerConfig) -> bool {
        self.worker.config == *config && self.owner.as_ref().is_none_or(|owner| Arc::ptr_eq(owner, conversation))
    }

    fn has_expired(&self) -> bool {
        Instant::now() >= self.expires || self.owner.as_ref().is_some_and(|owner| owner.ended.is_cancelled())
    }
}

struct TakenWorker {
    worker: PowerShellWorker,
    /// Whether it was the conversation's only worker, and is still cleaning up after its last script.
    delays_call: bool,
}

impl PowerShellPool {
    pub(super) fn new(sandbox: Arc<Sandbox>) -> Self {
        Self { sandbox, idle: Arc::default(), next_idle_id: AtomicU64::new(0) }
    }

    /// Starts a worker on the host that any conversation may have.
    pub(super) async fn warm(&self, config: WorkerConfig, project: &Project) -> ToolResult<()> {
        let mut worker = PowerShellWorker::start(config, &self.sandbox, None)?;
        worker.wait_until_ready().await?;
        self.add_idle(worker, project, None, None).await;
        Ok(())
    }

    /// Gives a worker that is ready for a script.
    pub(super) async fn acquire(
        &self,
        conversation: &Arc<Conversation>,
        config: &WorkerConfig,
        workspace: Option<&LoanedWorkspace>,
        cancel: &CancellationToken,
    ) -> ToolResult<PowerShellWorker> {
        let project = conversation.project();
        let start_worker = || PowerShellWorker::start(config.clone(), &self.sandbox, workspace);
        loop {
            let taken = self.take_idle(conversation, config);
            let is_new = taken.is_none();
            let mut worker = match taken {
                Some(TakenWorker { mut worker, delays_call }) => {
                    worker.delayed_calls += u32::from(delays_call);
                    // Calls that come back to back then take turns, so one runspace opens while the other is in use.
                    if worker.delayed_calls > MAX_DELAYED_CALLS && max_concurrent_scripts(&project) != 1 {
                        worker.delayed_calls = 0;
                        self.add_idle(start_worker()?, &project, Some(conversation), workspace.cloned()).await;
                    }
                    worker
                }
                None => start_worker()?,
            };
            match cancel.run_until_cancelled(worker.wait_until_ready()).await {
                Some(Ok(())) => return Ok(worker),
                Some(Err(error)) if is_new => return Err(error),
                // A worker ends when its last script has changed it for good, so the next one is tried.
                Some(Err(_)) => {}
                None => {
                    worker.process.kill().await;
                    return Err(cancelled_error());
                }
            }
        }
    }

    /// Takes back a worker whose script has finished. It is used again only if the script left no process running.
    pub(super) async fn release(
        &self,
        mut worker: PowerShellWorker,
        conversation: &Arc<Conversation>,
        workspace: Option<LoanedWorkspace>,
    ) {
        let descendants = worker.process.id.descendants().len();
        match worker.config.mode {
            Mode::Sandbox if descendants > PROCESSES_IN_IDLE_SANDBOX => worker.process.kill().await,
            Mode::Host if descendants > 0 => worker.process.abandon(),
            Mode::Sandbox | Mode::Host => {
                self.add_idle(worker, &conversation.project(), Some(conversation), workspace).await;
            }
        }
    }

    pub(super) async fn close(&self) {
        let idle_workers = std::mem::take(&mut *self.idle.lock());
        for mut idle in idle_workers {
            idle.worker.process.kill().await;
        }
    }

    async fn add_idle(
        &self,
        worker: PowerShellWorker,
        project: &Project,
        owner: Option<&Arc<Conversation>>,
        workspace: Option<LoanedWorkspace>,
    ) {
        let seconds =
            project.settings.server(SERVER).idle_seconds.map_or(DEFAULT_IDLE_TIMEOUT_SECONDS, NonZeroU32::get);
        let expires = Instant::now() + Duration::from_secs(seconds.into());
        let id = self.next_idle_id.fetch_add(1, Ordering::Relaxed);
        let process_id = worker.process.id;
        let surplus = {
            let mut idle_workers = self.idle.lock();
            idle_workers.push(IdleWorker { id, worker, project: project.name.clone(), owner: owner.cloned(), expires });
            remove_surplus(&mut idle_workers, project)
        };
        guichet_core::spawn(watch_idle_worker(Arc::downgrade(&self.idle), id, process_id, workspace));
        if let Some(mut surplus) = surplus {
            surplus.worker.process.kill().await;
        }
    }

    fn take_idle(&self, conversation: &Arc<Conversation>, config: &WorkerConfig) -> Option<TakenWorker> {
        let mut idle = self.idle.lock();
        let candidates = Vec::from_iter((0..idle.len()).filter(|index| idle[*index].can_serve(conversation, config)));
        // The latest is preferred, so that the others expire once a burst of calls is over.
        if let Some(&index) = candidates.iter().rev().find(|index| idle[**index].worker.has_responded()) {
            return Some(TakenWorker { worker: idle.remove(index).worker, delays_call: false });
        }
        // A worker that is cleaning up will be ready sooner than one that is starting.
        let index = *candidates.iter().min_by_key(|index| idle[**index].worker.is_starting())?;
        let worker = idle.remove(index).worker;
        let delays_call = candidates.len() == 1 && !worker.is_starting();
        Some(TakenWorker { worker, delays_call })
    }
}

/// Removes the project's oldest idle worker if it has too many.
fn remove_surplus(idle_workers: &mut Vec<IdleWorker>, project: &Project) -> Option<IdleWorker> {
    let is_in_project = |idle: &IdleWorker| idle.project == project.name;
    if idle_workers.iter().filter(|idle| is_in_project(idle)).count() <= max_concurrent_scripts(project) {
        return None;
    }
    let oldest = idle_workers.iter().position(is_in_project)?;
    Some(idle_workers.remove(oldest))
}

/// Ends an idle worker when it expires or exceeds a limit, which it can since a script may leave a thread behind.
/// Returns early once the worker has left the pool.
async fn watch_idle_worker(
    pool: Weak<IdleWorkers>,
    id: u64,
    process_id: ProcessId,
    workspace: Option<LoanedWorkspace>,
) {
    loop {
        sleep(POLL_INTERVAL).await;
        let Some(has_expired) = check_expiry(&pool, id) else { return };
        let exceeds_limit = match &workspace {
            Some(workspace) => workspace.check_limits(process_id).await.is_some(),
            None => false,
        };
        if !has_expired && !exceeds_limit {
            continue;
        }
        let Some(mut idle) = remove_idle(&pool, id) else { return };
        idle.worker.process.kill().await;
        if exceeds_limit
            && let Some(workspace) = &workspace
            && let Err(error) = workspace.take_back().await
        {
            tracing::debug!(error = %error.message, "An idle PowerShell worker's workspace could not be saved.");
        }
        return;
    }
}

/// Says whether an idle worker has expired, or gives `None` if it has left the pool.
fn check_expiry(pool: &Weak<IdleWorkers>, id: u64) -> Option<bool> {
    pool.upgrade()?.lock().iter().find(|idle| idle.id == id).map(IdleWorker::has_expired)
}

fn remove_idle(pool: &Weak<IdleWorkers>, id: u64) -> Option<IdleWorker> {
    pool.upgrade()?.lock().extract_if(.., |idle| idle.id == id).next()
}
