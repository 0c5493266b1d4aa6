//! Gives a worker a tab of its own, which is opened when its script first needs one.

use std::sync::Arc;

use guichet_core::{
    conversation::Conversation,
    error::ToolResult,
    spec::Arguments,
    tool::{
        approval_waits::ApprovalWaits,
        invoker::{CallerContext, Invoker},
    },
};
use tokio::sync::Mutex;

use crate::worker_tools::WorkerTools;

pub(crate) struct WorkerTab {
    caller_context: CallerContext,
    invoker: Arc<dyn Invoker>,
    tools: WorkerTools,
    open: Mutex<Option<OpenTab>>,
}

struct OpenTab {
    id: String,
    /// In a later session, the same id names another tab.
    session: Arc<Conversation>,
}

impl OpenTab {
    fn is_in_live_session(&self) -> bool {
        !self.session.ended.is_cancelled()
    }
}

impl WorkerTab {
    pub(crate) fn new(caller_context: CallerContext, invoker: Arc<dyn Invoker>, tools: WorkerTools) -> Self {
        Self { caller_context, invoker, tools, open: Mutex::default() }
    }

    /// Gives the tab's id, after opening the tab if need be.
    pub(super) async fn id(&self) -> ToolResult<String> {
        let mut open = self.open.lock().await;
        if let Some(tab) = &*open
            && tab.is_in_live_session()
        {
            return Ok(tab.id.clone());
        }
        let session = self.invoker.session(&self.caller_context).await?;
        let arguments = Arguments::from_iter([("background".to_owned(), true.into())]);
        let output = self.invoker.invoke(&self.caller_context, self.tools.open_tab, arguments).await?;
        let id = output.value["tab"].as_str().unwrap_or_default().to_owned();
        *open = Some(OpenTab { id: id.clone(), session });
        Ok(id)
    }

    pub(crate) async fn close(&self) {
        let mut open = self.open.lock().await;
        let Some(tab) = open.take() else { return };
        if !tab.is_in_live_session() {
            return;
        }
        // Stopping the workers waits for this call, so it must not wait for the operator without a limit.
        let caller_context = CallerContext { waits: ApprovalWaits::default(), ..self.caller_context.clone() };
        let arguments = Arguments::from_iter([("tab".to_owned(), tab.id.into())]);
        if let Err(error) = self.invoker.invoke(&caller_context, self.tools.close_tab, arguments).await {
            tracing::debug!(refusal = ?error.refusal, "A worker's tab could not be closed.");
        }
    }
}
