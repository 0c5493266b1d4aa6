//! Holds the state of the `script` server, and offers what the operator may do with it.

use std::sync::Arc;

use guichet_core::{conversation::ConversationKey, error::ToolResult, names::ProjectName, tool::invoker::Invoker};
use guichet_store::Store;

use crate::{
    background::Background,
    run::slots::ProcessSlots,
    tasks::{TaskRegistry, TaskSummary},
    worker_tools::WorkerTools,
    workers::{WorkerRegistry, WorkerServices, status::WorkerPoolStatus},
};

pub struct ScriptService {
    pub(crate) slots: Arc<ProcessSlots>,
    pub(crate) tasks: TaskRegistry,
    pub(crate) workers: Arc<WorkerRegistry>,
    background: Background,
}

impl ScriptService {
    pub fn new(store: Arc<Store>, worker_tools: WorkerTools) -> Arc<Self> {
        let slots = Arc::new(ProcessSlots::default());
        let background = Background::default();
        let tasks = TaskRegistry::new(slots.clone(), background.clone());
        let services =
            WorkerServices { store, tools: worker_tools, slots: slots.clone(), background: background.clone() };
        Arc::new(Self { slots, tasks, workers: Arc::new(WorkerRegistry::new(services)), background })
    }

    /// Stops the tasks, and stops the workers until the next start. The gate must still be open.
    pub async fn close(&self) {
        self.background.close().await;
    }

    /// Lists a conversation's tasks, oldest first.
    pub fn tasks(&self, owner: &ConversationKey) -> Vec<TaskSummary> {
        self.tasks.list(owner)
    }

    pub async fn cancel_task(&self, owner: &ConversationKey, id: &str) -> ToolResult<TaskSummary> {
        self.tasks.cancel(owner, id).await
    }

    /// Gives the status of each queue's workers, with the conversation that started them.
    pub async fn worker_statuses(&self, project: &ProjectName) -> ToolResult<Vec<(ConversationKey, WorkerPoolStatus)>> {
        self.workers.statuses(project).await
    }

    /// Pauses or resumes a queue's workers as the operator, whose pause no agent can lift.
    pub async fn set_workers_paused(&self, project: &ProjectName, queue: &str, is_paused: bool) -> ToolResult<()> {
        self.workers.set_paused_by_operator(project, queue, is_paused).await
    }

    pub async fn stop_workers(&self, project: &ProjectName, queues: &[String]) -> ToolResult<()> {
        self.workers.stop(project, queues).await
    }

    /// Makes the project's workers match the stored ones. This is called at the start, and when another node has
    /// changed them.
    pub async fn sync_workers(&self, project: &ProjectName, invoker: &Arc<dyn Invoker>) -> ToolResult<()> {
        self.workers.sync_with_store(project, invoker).await
    }
}
