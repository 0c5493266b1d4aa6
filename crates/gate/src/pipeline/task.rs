//! The task that sees one call through. However the call ends, it is audited, redacted and answered here.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc};

use futures::FutureExt;
use guichet_core::{
    blocking,
    error::{Refusal, ToolError, ToolResult},
    policy::grant::access,
    spec::{Arguments, ToolSpec},
    tool::{
        call::{Call, Origin},
        invoker::CallerContext,
        output::Output,
    },
};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::{
    call_state::CallState,
    caller::{CallOutcome, Caller},
    deadline::ReplyDeadline,
    gate::Gate,
};
use crate::{
    audit::CallAudit,
    identity::Identity,
    output::redact_result,
    telemetry::{outcome_label, spans},
    tools::{CallTarget, RegisteredTool, ResolvedTarget},
};

pub(super) enum RequestedTool {
    /// Something that the caller names, and that the project's catalogue may have.
    Named(CallTarget),
    /// A tool that was made for this one call.
    Given(Arc<RegisteredTool>, Arguments),
}

impl RequestedTool {
    fn arguments(&self) -> &Arguments {
        match self {
            Self::Named(CallTarget::Tool { arguments, .. } | CallTarget::Offer { arguments, .. })
            | Self::Given(_, arguments) => arguments,
        }
    }
}

impl Gate {
    pub(super) fn new_call(self: &Arc<Self>, identity: &Identity, caller_context: CallerContext) -> Call {
        let conversation = self.conversations.get_or_open(identity, caller_context.key.id.clone());
        Call::new(conversation, caller_context, self.invoker())
    }

    /// The call is a task of its own, so it gets its last audit row even if its caller leaves.
    pub(super) fn spawn_call(self: &Arc<Self>, identity: Identity, call: Call, tool: RequestedTool, caller: Caller) {
        let is_large = blocking::is_large_object(tool.arguments());
        let running = Box::pin(self.clone().run_call(identity, call, tool, caller));
        self.calls.tasks.spawn(blocking::poll_if(is_large, running));
    }

    async fn run_call(self: Arc<Self>, identity: Identity, mut call: Call, tool: RequestedTool, caller: Caller) {
        let _active = call.conversation.keep_active();
        let project = identity.project();
        let catalogue = self.registry.catalogue(&project);
        let given;
        let ResolvedTarget { registered, requested_name, arguments } = match tool {
            RequestedTool::Named(target) => {
                let is_granted = |spec: &ToolSpec| access(&project.settings, identity.who(), spec).is_some();
                catalogue.resolve(target, is_granted)
            }
            RequestedTool::Given(registered, arguments) => {
                given = registered;
                ResolvedTarget { registered: Some(&given), requested_name: given.tool.spec().name.clone(), arguments }
            }
        };
        let spec = registered.map(|registered| registered.tool.spec());
        let span = spans::open_call_span(&call, spec);
        call.trace = spans::trace_of(&span);
        let reply_timeout = match spec {
            Some(spec) if caller.is_client() && identity.origin == Origin::Mcp => {
                project.settings.reply_timeout(&spec.server)
            }
            _ => None,
        };
        let mut state = CallState {
            audit: CallAudit::new(&self.store.audit, &call, spec, &requested_name),
            deadline: ReplyDeadline::after(reply_timeout),
            arguments: Arc::new(arguments),
            access: None,
            file_hold: None,
            identity,
            call,
            caller,
            requested_name,
            registered,
        };
        self.pass_and_reply(&mut state).instrument(span).await;
    }

    async fn pass_and_reply<'a>(&'a self, state: &mut CallState<'a>) {
        // The panic hook has logged the panic.
        let result = AssertUnwindSafe(self.pass(state)).catch_unwind().await.unwrap_or_else(|_| {
            Err(ToolError::failed("The tool failed through a fault in Guichet. It may have done part of its work."))
        });
        if let Some(background) = state.call.take_background()
            && result.is_ok()
        {
            return Box::pin(self.reply_and_await_background(state, result, background)).await;
        }
        let may_take_long = is_large(&result);
        let finishing = pin!(async {
            self.record_result(state, &result).await;
            self.reply(state, result).await;
        });
        blocking::poll_if(may_take_long, finishing).await;
    }

    /// Replies that the work has started. The audit log gets the result of the work itself.
    async fn reply_and_await_background(
        &self,
        state: &mut CallState<'_>,
        started: ToolResult<Output>,
        background: oneshot::Receiver<ToolResult<Output>>,
    ) {
        self.reply(state, started).await;
        let result = match self.calls.closing.run_until_cancelled(background).await {
            Some(Ok(result)) => result,
            Some(Err(_)) | None => {
                Err(ToolError::refused(Refusal::Cancelled, "Guichet stopped while the work went on."))
            }
        };
        blocking::poll_if(is_large(&result), self.record_result(state, &result)).await;
    }

    /// Frees the call's files, and records its end in the metrics, its span and the audit log.
    async fn record_result(&self, state: &mut CallState<'_>, result: &ToolResult<Output>) {
        state.file_hold = None;
        // A secret may have been set meanwhile.
        if let Err(error) = self.load_secrets(&mut state.call).await {
            tracing::debug!(error = error.message, "Only the secrets that the call began with are masked.");
        }
        let outcome = outcome_label(result);
        self.metrics.count_call(state.call.project_name(), state.spec(), outcome, state.audit.run_time());
        spans::record_outcome(&state.call, outcome);
        state.audit.write_outcome(&state.call, &state.arguments, result).await;
    }

    async fn reply(&self, state: &mut CallState<'_>, mut result: ToolResult<Output>) {
        redact_result(&state.call, state.spec(), &mut result);
        let outcome = CallOutcome { result, granted: state.granted_tool() };
        state.caller.reply(&self.presenter, &state.call.conversation, outcome).await;
    }
}

fn is_large(result: &ToolResult<Output>) -> bool {
    match result {
        Ok(output) => blocking::is_large(output.text.len()) || blocking::is_large_value(&output.value),
        Err(error) => error.detail.as_ref().is_some_and(|detail| blocking::is_large(detail.len())),
    }
}
