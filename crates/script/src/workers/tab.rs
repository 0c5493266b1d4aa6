//! A worker's tab, which is opened when its script first needs one.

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

use crate::WorkerTools;

pub(crate) struct OwnTab {
    /// That of the worker whose tab it is.
    pub(super) caller_context: CallerContext,
    invoker: Arc<dyn Invoker>,
    tools: WorkerTools,
    /// In a later session, the same id names another tab.
    open: Mutex<Option<(Arc<Conversation>, String)>>,
}

impl OwnTab {
    pub(super) fn new(caller_context: CallerContext, invoker: Arc<dyn Invoker>, tools: WorkerTools) -> Self {
        Self { caller_context, invoker, tools, open: Mutex::default() }
    }

    pub(crate) async fn id(&self) -> ToolResult<String> {
        let mut open = self.open.lock().await;
        if let Some((_, id)) = open.as_ref().filter(|(session, _)| !session.ended.is_cancelled()) {
            return Ok(id.clone());
        }
        let session = self.invoker.session(&self.caller_context).await?;
        let aside = Arguments::from_iter([("background".to_owned(), true.into())]);
        let opened = self.invoker.invoke(&self.caller_context, self.tools.open_tab, aside).await?;
        Ok(open.insert((session, opened.value["tab"].as_str().unwrap_or_default().to_owned())).1.clone())
    }

    pub(super) async fn close(&self) {
        if let Some((_, id)) = self.open.lock().await.take().filter(|(session, _)| !session.ended.is_cancelled()) {
            // Stopping the workers waits for this call, so it must not wait for the operator without a limit.
            let caller_context = CallerContext { waits: ApprovalWaits::default(), ..self.caller_context.clone() };
            let _ = self
                .invoker
                .invoke(&caller_context, self.tools.close_tab, Arguments::from_iter([("tab".to_owned(), id.into())]))
                .await;
        }
    }
}
