//! Wraps each tool, to keep its calls away from a browser that the operator has, and to tell the flow guard which site
//! its result comes from.

use std::sync::Arc;

use async_trait::async_trait;
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::domain::Destination,
    policy::flow::Source,
    spec::{Arguments, ToolSpec},
    tool::{
        Tool,
        call::{ApprovalPreview, Call, CallInspection},
        output::Output,
    },
};
use serde_json::Value;
use tokio::task::yield_now;

use crate::{
    cdp::runtime::Evaluate,
    page::error::PageError,
    state::{browser::Browser, tab::Tab},
};

pub(super) struct GuardedTool {
    pub(super) tool: Arc<dyn Tool>,
    pub(super) browser: Arc<Browser>,
}

impl GuardedTool {
    async fn unless_taken_over<T>(&self, call: &Call, step: impl Future<Output = ToolResult<T>>) -> ToolResult<T> {
        let owner = self.browser.for_conversation(&call.conversation);
        let consequence = if owner.is_taken_over() { "did not run" } else { "may have done part of its work" };
        let run = async {
            let _running = owner.takeover.running_calls.read().await;
            step.await
        };
        tokio::select! {
            biased;
            () = owner.takeover.is_active.until(|is_active| *is_active) => {}
            outcome = run => return outcome,
        }
        let message = format!(
            "The operator has taken over the browser, so the call {consequence}. Call takeover_wait, which answers \
             when it is handed back."
        );
        Err(ToolError::refused(Refusal::TakenOver, message))
    }

    /// The page may change while it is read, so both the site before and the site after count.
    async fn run_noting_sources(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let tab = tab_argument(arguments);
        let site_before = self.site_of_tab(call, tab);
        let outcome = self.tool.run(call, arguments).await;
        if self.is_of_one_page() {
            for site in site_before.into_iter().chain(self.site_of_tab(call, tab)) {
                call.note_source(Source::site(&site));
            }
        }
        let current_site = self.site_of_tab(call, None);
        *call.conversation.current_site.lock() = current_site;
        outcome
    }

    fn site_of_tab(&self, call: &Call, id: Option<&str>) -> Option<Destination> {
        self.find_tab(call, id)?.destination()
    }

    fn find_tab(&self, call: &Call, id: Option<&str>) -> Option<Arc<Tab>> {
        self.browser.for_conversation(&call.conversation).peek_context()?.find_tab(id)
    }

    fn is_of_one_page(&self) -> bool {
        self.spec().argument_names().any(|name| name == "tab")
    }

    /// After a model's turn, the first command takes several times as long as the next to get through Chromium's
    /// processes. So one that does nothing goes ahead while the gate finishes. A script's calls leave no such pause.
    async fn wake_page(&self, call: &Call, arguments: &Arguments) {
        if !call.is_nested()
            && self.is_of_one_page()
            && let Some(tab) = self.find_tab(call, tab_argument(arguments))
            && PageError::from_state(&tab.state()).is_none()
        {
            tab.session.send(Evaluate::ping());
            // The task that writes to Chromium may share this thread.
            yield_now().await;
        }
    }
}

fn tab_argument(arguments: &Arguments) -> Option<&str> {
    arguments.get("tab").and_then(Value::as_str).filter(|id| !id.is_empty())
}

#[async_trait]
impl Tool for GuardedTool {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<CallInspection> {
        let inspect = async {
            self.wake_page(call, arguments).await;
            self.tool.inspect(call, arguments).await
        };
        self.unless_taken_over(call, inspect).await
    }

    async fn describe(&self, call: &Call, arguments: &Arguments) -> ToolResult<ApprovalPreview> {
        self.unless_taken_over(call, self.tool.describe(call, arguments)).await
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        self.unless_taken_over(call, self.run_noting_sources(call, arguments)).await
    }
}
