//! Aborts a send that the operator is not asked about, and has the gate log that.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    network::site::Site,
    spec::{Arguments, ToolSpec},
    tool::{
        Tool,
        call::{ApprovalPreview, Call, CallInspection},
        output::Output,
    },
};

use super::{
    holding::{SendingPage, send_spec},
    report::{Outcome, SendReport},
    request::SendRequest,
    state::Trigger,
};
use crate::state::{context::Context, requests::PausedRequest};

pub(super) fn drop_send(
    context: &Context,
    page: Option<&SendingPage>,
    paused: PausedRequest,
    request: SendRequest,
    trigger: Trigger,
    reason: &'static str,
) {
    paused.abort();
    let tab = page.map_or_else(Weak::new, |page| Arc::downgrade(&page.tab));
    let report = SendReport {
        request: request.summary(),
        outcome: Outcome::Dropped,
        reason: Some(reason.to_owned()),
        approval: None,
    };
    let is_logged = context.sends.state.update(|state| {
        let is_logged = state.admit_drop_to_log(Site::of(&request.url));
        if is_logged || trigger != Trigger::Background {
            state.report(tab, report);
        }
        is_logged
    });
    // A call would begin an ended session anew.
    if is_logged && !context.conversation.ended.is_cancelled() {
        log_drop(context, &request, reason);
    }
}

fn log_drop(context: &Context, request: &SendRequest, reason: &'static str) {
    let Some(call) = context.sends.state.get().responsible_call.clone() else { return };
    let mut arguments = request.preview(&call.secrets, &context.conversation.passwords.lock()).arguments;
    arguments.retain(|name, _| name == "method" || name == "url");
    let tool = Arc::new(DroppedSendTool { spec: send_spec(), reason });
    // The call always fails, and is made only for its row in the audit log.
    tokio::spawn(async move { call.invoker.invoke_given(&call.caller_context, tool, arguments).await });
}

/// The gate logs its refusal as it does that of a blocked address.
struct DroppedSendTool {
    spec: ToolSpec,
    reason: &'static str,
}

impl DroppedSendTool {
    fn refusal(&self) -> ToolError {
        ToolError::refused(Refusal::Blocked, format!("The request was dropped: {}.", self.reason))
    }
}

#[async_trait]
impl Tool for DroppedSendTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, _: &Call, _: &Arguments) -> ToolResult<CallInspection> {
        Err(self.refusal())
    }

    async fn describe(&self, _: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        Err(self.refusal())
    }

    async fn run(&self, _: &Call, _: &Arguments) -> ToolResult<Output> {
        Err(self.refusal())
    }
}
