//! The gate's part in confirming sends. It says on which sites the browser must hold them, and each one that is held
//! comes back as a call to a tool that was made for it.

use std::sync::Arc;

use guichet_core::{
    error::{ToolError, ToolResult},
    network::site::Site,
    policy::rule,
    settings::project::Project,
    spec::Arguments,
    tool::{
        Tool,
        call::{Call, Origin, Subject},
        invoker::CallerContext,
        output::Output,
    },
};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    CALL_LOST, Gate,
    approval::approvals::Scope,
    audit::Permit,
    identity::Identity,
    pipeline::{
        caller::{Caller, Recipient},
        task::Work,
    },
    tools::registry::register,
};

impl Permit {
    /// The rule that "always" writes may not have reached this node yet, so the answer itself counts.
    pub(crate) fn confirms_sends(&self) -> bool {
        matches!(self, Self::Approved(Scope::ConfirmSends | Scope::Always))
    }
}

impl Gate {
    /// Whether an answer or a rule has the operator confirm sends on the site that `call` acts on or goes to.
    pub(crate) fn confirms_sends(
        &self,
        project: &Project,
        call: &Call,
        subject: &Subject,
        site: Option<&Site>,
    ) -> bool {
        let Some(site) = site else { return false };
        if call.caller_context.origin == Origin::Operator {
            return false;
        }
        let conversation = &call.conversation;
        let by_rule = if subject.site.is_some() { rule::confirms_sends } else { rule::confirms_sends_on_arrival };
        by_rule(&project.settings.rules, &conversation.key.agent, site)
            || self.approvals.allowances().iter().any(|allowance| allowance.confirms_sends(conversation, site))
    }

    /// Takes a call to `tool` through the gate. Dropping the future cancels it.
    pub(crate) async fn call_given(
        self: &Arc<Self>,
        identity: Identity,
        caller_context: &CallerContext,
        tool: Arc<dyn Tool>,
        arguments: Arguments,
    ) -> ToolResult<Output> {
        let call = self.begin_call(&identity, caller_context.clone());
        let cancel = CancellationToken::new();
        let _cancel_on_leaving = cancel.clone().drop_guard();
        let (reply, answer) = oneshot::channel();
        let recipient = Recipient::Internal(reply);
        let caller = Caller { left: cancel.clone(), cancel, is_cancel_explicit: true, recipient, visit: None };
        self.spawn_call(identity, call, Work::Given(register(tool), arguments), caller);
        answer.await.map_err(|_| ToolError::failed(CALL_LOST))?.outcome
    }
}
