//! The `script` server: JavaScript in a process of its own, whose every reach outward is a call through the gate.

mod api;
mod custom;
pub mod engine;
mod execute;
mod run;
mod saved;
mod sites;
mod tasks;
mod wire;
mod workers;

use std::sync::{Arc, LazyLock};

use guichet_core::{
    conversation::ConversationKey,
    spec::{Audience, ToolPolicy},
    tool::{builtin::ServerDefinition, limiter::ConcurrencyLimiter},
};
use guichet_store::Store;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use crate::{
    api::declarations::declarations,
    custom::script_tools,
    run::journal::LOG_HEADING,
    tasks::{Status as TaskStatus, Summary as Task},
    workers::oversight::Status as Workers,
};
use crate::{tasks::Tasks, workers::WorkerPools};

const SERVER: &str = "script";
const READS: ToolPolicy = ToolPolicy::READS.audience(Audience::NotThePublic);
const MOVES: ToolPolicy = ToolPolicy::MOVES.audience(Audience::NotThePublic);
const ACTS: ToolPolicy = ToolPolicy::ACTS.audience(Audience::NotThePublic).runs_code().own_time();

/// How many processes an agent may have for its scripts, and as many again for the scripts that those start.
const MAX_PROCESSES: usize = 32;

/// The names of the tools that a worker calls. Other servers provide them.
#[derive(Clone, Copy)]
pub struct WorkerTools {
    pub open_tab: &'static str,
    pub close_tab: &'static str,
    pub dequeue: &'static str,
    pub commit: &'static str,
    pub abort: &'static str,
}

pub struct Scripts {
    store: Arc<Store>,
    worker_tools: WorkerTools,
    tasks: Tasks,
    pools: WorkerPools,
    processes: ConcurrencyLimiter,
    nested_processes: ConcurrencyLimiter,
    /// What goes on after the call that started it.
    background: TaskTracker,
    closing: CancellationToken,
}

impl Scripts {
    pub fn new(store: Arc<Store>, worker_tools: WorkerTools) -> Arc<Self> {
        Arc::new(Self {
            store,
            worker_tools,
            tasks: Tasks::default(),
            pools: WorkerPools::default(),
            processes: ConcurrencyLimiter::default(),
            nested_processes: ConcurrencyLimiter::default(),
            background: TaskTracker::new(),
            closing: CancellationToken::new(),
        })
    }

    /// Stops the tasks, and the workers until the next start. The gate must still be open.
    pub async fn close(&self) {
        self.closing.cancel();
        self.background.close();
        self.background.wait().await;
    }

    fn slots(&self, key: &ConversationKey, is_nested: bool) -> Arc<Semaphore> {
        let limiter = if is_nested { &self.nested_processes } else { &self.processes };
        limiter.slots(key.agent_key(), MAX_PROCESSES)
    }
}

pub static SCRIPT_SERVER: LazyLock<ServerDefinition<Arc<Scripts>>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new(SERVER);
    server.add::<execute::ExecuteScript>().add::<saved::ScriptList>().add::<execute::ScriptRun>();
    server.add::<api::manual::ScriptApi>();
    server.add::<tasks::TaskList>().add::<tasks::TaskGet>().add::<tasks::TaskCancel>();
    workers::tools::add_all(&mut server);
    server
});
