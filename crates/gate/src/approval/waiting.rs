//! A call's wait for the operator: how long it lasts, and what the caller is told of it.

use std::time::Duration;

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    names::REQUEST_TAKEOVER,
    settings::Surface,
    tool::{
        approval_waits::{AwaitedApproval, WaitLimit},
        call::{Call, Progress},
        relay::{ApprovalPrompt, LinkDelivery, Relay, Relayed},
    },
};
use tokio_util::sync::CancellationToken;

use crate::{
    Gate,
    approval::approvals::{Scope, Ticket},
    pipeline::caller::report_waiting,
};

/// The request at which a ticket waits.
pub(crate) struct PostedRequest {
    pub(crate) id: String,
    pub(crate) tool: String,
    /// Whether it is new, and no other call of its conversation waits. Only then is the client sent to the console, so
    /// that neither a retry nor a burst of calls opens one dialog after another.
    pub(crate) is_first: bool,
}

pub(crate) fn is_background(call: &Call) -> bool {
    call.caller_context.waits.limit == WaitLimit::Unlimited
}

/// How long `call` waits before it is answered as pending.
pub(crate) fn max_wait(call: &Call) -> Duration {
    if is_background(call) {
        return Duration::MAX;
    }
    Duration::from_secs(call.conversation.project().settings.approvals.wait_seconds.into())
}

impl Gate {
    /// Waits for the answer, and meanwhile tells the caller where the operator can give it.
    pub(crate) async fn await_answer(
        &self,
        call: &Call,
        mut ticket: Ticket<'_>,
        mut max_wait: Duration,
    ) -> ToolResult<Scope> {
        let Some(PostedRequest { id, tool, is_first }) = ticket.request.take() else {
            return ticket.wait(max_wait).await;
        };
        let approval = AwaitedApproval { link: self.link_for(call, &id), id, tool };
        let _listed = call.caller_context.waits.begin(approval.clone());
        let _keeps_tabs = call.conversation.begin_approval_wait();

        let wait_ended = CancellationToken::new();
        let _ends_prompt = wait_ended.clone().drop_guard();
        if is_first
            && let Some(link) = approval.link.clone()
            && let Some(relay) = call.relay.as_ref().filter(|relay| self.should_prompt(call, &approval.tool, relay))
        {
            let prompt = ApprovalPrompt { id: approval.id.clone(), tool: approval.tool.clone(), link, wait_ended };
            let is_sent = relay.sender.try_send(Relayed::Approval(prompt)).is_ok();
            if is_sent && relay.link_delivery == LinkDelivery::InResult {
                max_wait = Duration::ZERO;
            }
        }

        let answer = tokio::select! {
            biased;
            answer = ticket.wait(max_wait) => answer,
            never = report_waiting(call, Progress::Waiting(approval.to_string())) => match never {},
        };
        answer.map_err(|error| if error.refusal == Some(Refusal::Pending) { pending(&approval) } else { error })
    }

    /// The users of a public widget are strangers, who have no business with the console.
    fn link_for(&self, call: &Call, id: &str) -> Option<String> {
        let project = call.conversation.project();
        let agent = project.settings.agents.get(&call.conversation.key.agent);
        if agent.is_some_and(|agent| agent.surface == Surface::Widget) {
            return None;
        }
        self.console_link.to_request(id)
    }

    fn should_prompt(&self, call: &Call, tool: &str, relay: &Relay) -> bool {
        if !call.conversation.project().settings.approvals.elicit {
            return false;
        }
        match relay.link_delivery {
            LinkDelivery::Unsupported => false,
            LinkDelivery::DuringCall => true,
            // The client repeats the call when its dialog closes. By then a takeover may be over, and would be asked
            // for again, and a call that has started would do its work twice.
            LinkDelivery::InResult if call.has_started() || tool == REQUEST_TAKEOVER => false,
            // Such a dialog cannot be withdrawn, so an operator who has the console open would have to answer twice.
            LinkDelivery::InResult => !self.console_link.has_open_page(),
        }
    }
}

fn pending(approval: &AwaitedApproval) -> ToolError {
    let message = format!(
        "This call is pending the operator's approval, and has not run. {} Then make the identical call again: it \
         joins the same request.",
        approval.advice()
    );
    ToolError::refused(Refusal::Pending, message)
}
