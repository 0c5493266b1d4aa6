//! Answers a call that comes outside any session and wants nothing but its result, as a program's does.
//!
//! For each request outside a session, rmcp starts a whole service, with tasks and channels for questions and progress.
//! A plain call can have none of those, so it goes straight to the gate.

use std::{pin::pin, sync::Arc};

use guichet_core::{names::END_CONVERSATION_TOOL, spec::Arguments};
use guichet_gate::{CallRequest, CallTarget, Gate};
use rmcp::model::ServerResult;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::content;
use crate::request_info::RequestInfo;

/// The params of `tools/call`, if they have no other field than these.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlainCall {
    name: String,
    arguments: Option<Arguments>,
}

impl PlainCall {
    pub(crate) fn parse(params: &str) -> Option<Self> {
        serde_json::from_str::<Self>(params).ok().filter(|call| call.name != END_CONVERSATION_TOOL)
    }

    /// Dropping the future cancels the call.
    pub(crate) async fn run(self, gate: &Arc<Gate>, info: RequestInfo) -> ServerResult {
        let cancel = CancellationToken::new();
        let calling = pin!(gate.call(CallRequest {
            identity: info.identity,
            conversation: info.conversation.unwrap_or_default(),
            target: CallTarget::Tool { name: self.name, arguments: self.arguments.unwrap_or_default() },
            cancel: cancel.clone(),
            is_cancel_explicit: false,
            progress: None,
            relay: None,
            trace: info.trace,
        }));
        // This is dropped before the call is, so the gate learns of a cancellation and not just of a departure.
        let cancel_guard = cancel.drop_guard();
        let response = calling.await;
        cancel_guard.disarm();
        let mut result = ServerResult::CallToolResult(content::to_tool_result(response));
        result.strip_result_type_for_legacy_peer();
        result
    }
}
