//! Keeps the agent's calls away from a browser that the operator has.

use std::sync::Arc;

use async_trait::async_trait;
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    spec::{Arguments, ToolSpec},
    tool::{
        Tool,
        call::{ApprovalPreview, Call, Subject},
        output::Output,
    },
};

use crate::state::browser::Browser;

pub(crate) struct Guarded {
    pub(crate) tool: Arc<dyn Tool>,
    pub(crate) browser: Arc<Browser>,
}

impl Guarded {
    async fn unless_taken_over<T>(&self, call: &Call, step: impl Future<Output = ToolResult<T>>) -> ToolResult<T> {
        let seat = self.browser.seat(&call.conversation);
        let mut is_taken_over = seat.is_taken_over.subscribe();
        let consequence = if *is_taken_over.borrow() { "did not run" } else { "may have done part of its work" };
        tokio::select! {
            biased;
            () = async { drop(is_taken_over.wait_for(|is_taken_over| *is_taken_over).await) } => {}
            outcome = async { let _wheel = seat.wheel.read().await; step.await } => return outcome,
        }
        let message = format!(
            "The operator has taken over the browser, so the call {consequence}. Call takeover_wait, which answers \
             when it is handed back."
        );
        Err(ToolError::refused(Refusal::TakenOver, message))
    }
}

#[async_trait]
impl Tool for Guarded {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<Subject> {
        self.unless_taken_over(call, self.tool.inspect(call, arguments)).await
    }

    async fn describe(&self, call: &Call, arguments: &Arguments) -> ToolResult<ApprovalPreview> {
        self.unless_taken_over(call, self.tool.describe(call, arguments)).await
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        self.unless_taken_over(call, self.browser.run_noting_sources(&*self.tool, call, arguments)).await
    }
}
