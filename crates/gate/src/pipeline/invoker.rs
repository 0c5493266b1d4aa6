//! The gate as tools see it, when they make calls of their own.

use std::sync::Arc;

use async_trait::async_trait;
use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    names::ProjectName,
    settings::grant::MediaPolicy,
    spec::Arguments,
    tool::{
        Tool,
        call::Call,
        invoker::{Authorization, CallerContext, Invoker},
        output::Output,
    },
};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    caller::{CallOutcome, Caller, Recipient, call_lost},
    gate::Gate,
    task::RequestedTool,
};
use crate::{
    identity::Identity,
    policy::{access_withdrawn, before_start},
    tools::{CallTarget, RegisteredTool},
};

pub(super) struct GateInvoker {
    pub(super) gate: Arc<Gate>,
}

impl GateInvoker {
    fn identify(&self, caller_context: &CallerContext) -> ToolResult<Identity> {
        self.gate.authenticator.identify_context(caller_context).ok_or_else(access_withdrawn)
    }

    /// Takes a call through the gate. Dropping the future cancels it.
    async fn call(&self, identity: Identity, call: Call, tool: RequestedTool) -> ToolResult<CallOutcome> {
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let (reply_sender, reply) = oneshot::channel();
        let caller = Caller {
            left: cancel.clone(),
            cancel,
            is_cancel_explicit: true,
            recipient: Recipient::Internal(reply_sender),
            drain_token: None,
        };
        self.gate.spawn_call(identity, call, tool, caller);
        reply.await.map_err(|_| call_lost())
    }
}

#[async_trait]
impl Invoker for GateInvoker {
    async fn invoke(&self, caller_context: &CallerContext, tool: &str, arguments: Arguments) -> ToolResult<Output> {
        let identity = self.identify(caller_context)?;
        let call = self.gate.new_call(&identity, caller_context.clone());
        let conversation = call.conversation.clone();
        let target = CallTarget::Tool { name: tool.to_owned(), arguments };
        let CallOutcome { result, granted } = self.call(identity, call, RequestedTool::Named(target)).await?;
        let output = result?;
        match granted.as_ref().map(|granted| granted.tool.spec()) {
            Some(spec) if spec.upstream.is_some() && output.value.is_null() => {
                let policy = caller_context.media.as_ref().and_then(|policies| policies.get(&spec.server).copied());
                let policy = policy.unwrap_or(MediaPolicy::Off);
                Ok(self.gate.presenter.present_to_script(&conversation, policy, output).await)
            }
            _ => Ok(output),
        }
    }

    async fn invoke_given(
        &self,
        caller_context: &CallerContext,
        tool: Arc<dyn Tool>,
        arguments: Arguments,
    ) -> ToolResult<Output> {
        let identity = self.identify(caller_context)?;
        let call = self.gate.new_call(&identity, caller_context.clone());
        self.call(identity, call, RequestedTool::Given(RegisteredTool::new(tool), arguments)).await?.result
    }

    async fn session(&self, caller_context: &CallerContext) -> ToolResult<Arc<Conversation>> {
        let identity = self.identify(caller_context)?;
        self.gate.policy.check_caller(&identity).await?;
        Ok(self.gate.conversations.get_or_open(&identity, caller_context.key.id.clone()))
    }

    async fn recheck(&self, authorization: &Authorization) -> ToolResult<()> {
        let identity = self.identify(&authorization.caller_context).map_err(before_start)?;
        self.gate.policy.recheck(&identity, authorization).await
    }

    async fn until_withdrawn(&self, authorization: &Authorization) -> ToolError {
        let policy = &self.gate.policy;
        match self.identify(&authorization.caller_context) {
            Ok(identity) => policy.until_withdrawn(&identity, authorization, policy.watch_changes(&identity)).await,
            Err(error) => error,
        }
    }

    fn tools(&self, project: &ProjectName) -> Vec<Arc<dyn Tool>> {
        let Some(operator) = self.gate.identify_operator(project) else { return Vec::new() };
        let catalogue = self.gate.registry.catalogue(&operator.project());
        catalogue.iter().map(|registered| registered.tool.clone()).collect()
    }
}
