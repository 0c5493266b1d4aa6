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

use crate::{
    CALL_LOST, Gate, Target,
    identity::Identity,
    pipeline::{
        caller::{Caller, Recipient},
        task::{Passed, Work},
    },
    policy::enforcer::withdrawn,
};

struct Inside(Arc<Gate>);

impl Gate {
    pub fn invoker(self: &Arc<Self>) -> Arc<dyn Invoker> {
        Arc::new(Inside(self.clone()))
    }

    pub(crate) fn begin_call(self: &Arc<Self>, identity: &Identity, caller_context: CallerContext) -> Call {
        Call::new(self.conversations.enter(identity, caller_context.key.id.clone()), caller_context, self.invoker())
    }
}

impl Inside {
    fn identity(&self, caller_context: &CallerContext) -> ToolResult<Identity> {
        self.0.identity_of(caller_context).ok_or_else(withdrawn)
    }
}

#[async_trait]
impl Invoker for Inside {
    async fn invoke(&self, caller_context: &CallerContext, tool: &str, arguments: Arguments) -> ToolResult<Output> {
        let identity = self.identity(caller_context)?;
        let call = self.0.begin_call(&identity, caller_context.clone());
        let conversation = call.conversation.clone();
        let cancel = CancellationToken::new();
        let _cancel_on_leaving = cancel.clone().drop_guard();
        let (reply, answer) = oneshot::channel();
        let recipient = Recipient::Internal(reply);
        let caller = Caller { left: cancel.clone(), cancel, is_cancel_explicit: true, recipient, visit: None };
        self.0.spawn_call(identity, call, Work::Named(Target::Tool { name: tool.to_owned(), arguments }), caller);

        let Passed { outcome, granted } = answer.await.map_err(|_| ToolError::failed(CALL_LOST))?;
        match (outcome, granted) {
            (Ok(output), Some((tool, _))) if tool.spec().foreign.is_some() && output.value.is_null() => {
                let policy = caller_context.media.as_ref().and_then(|media| media.get(&tool.spec().server).copied());
                Ok(self.0.for_a_script(&conversation, policy.unwrap_or(MediaPolicy::Off), output).await)
            }
            (outcome, _) => outcome,
        }
    }

    async fn invoke_given(
        &self,
        caller_context: &CallerContext,
        tool: Arc<dyn Tool>,
        arguments: Arguments,
    ) -> ToolResult<Output> {
        self.0.call_given(self.identity(caller_context)?, caller_context, tool, arguments).await
    }

    async fn session(&self, caller_context: &CallerContext) -> ToolResult<Arc<Conversation>> {
        let identity = self.identity(caller_context)?;
        self.0.check_caller(&identity).await?;
        Ok(self.0.conversations.enter(&identity, caller_context.key.id.clone()))
    }

    async fn recheck(&self, authorization: &Authorization) -> ToolResult<()> {
        self.0.recheck(&self.identity(&authorization.caller_context)?, authorization).await
    }

    async fn until_withdrawn(&self, authorization: &Authorization) -> ToolError {
        match self.identity(&authorization.caller_context) {
            Ok(identity) => self.0.until_withdrawn(&identity, authorization, self.0.policy_changes(&identity)).await,
            Err(error) => error,
        }
    }

    fn tools(&self, project: &ProjectName) -> Vec<Arc<dyn Tool>> {
        let catalogue = self.0.operator(project).map(|it| self.0.registry.of(&it.project()));
        catalogue.iter().flat_map(|it| it.all()).map(|registered| registered.tool.clone()).collect()
    }
}
