//! A call's wait for the operator: how long it lasts, and what the caller is told of it.

use std::{convert::Infallible, time::Duration};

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
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    console_link::ConsoleLink,
    request::ApprovalScope,
    ticket::{ApprovalTicket, PostedRequest},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) fn is_background(call: &Call) -> bool {
    call.caller_context.waits.limit == WaitLimit::Unlimited
}

/// Says how long `call` waits before it is answered as pending.
pub(crate) fn max_wait(call: &Call) -> Duration {
    if is_background(call) {
        return Duration::MAX;
    }
    Duration::from_secs(call.conversation.project().settings.approvals.wait_seconds.into())
}

/// Waits for the answer, and meanwhile tells the caller where the operator can give it.
pub(crate) async fn await_answer(
    console: &ConsoleLink,
    call: &Call,
    mut ticket: ApprovalTicket<'_>,
    mut max_wait: Duration,
) -> ToolResult<ApprovalScope> {
    let Some(PostedRequest { id, tool, is_first }) = ticket.request.take() else {
        return ticket.wait(max_wait).await;
    };
    let approval = AwaitedApproval { link: link_for_caller(console, call, &id), id, tool };
    let _listed = call.caller_context.waits.begin(approval.clone());
    let _keeps_tabs = call.conversation.begin_approval_wait();

    let wait_ended = CancellationToken::new();
    let _ends_prompt = wait_ended.clone().drop_guard();
    if is_first
        && let Some(link) = approval.link.clone()
        && let Some(relay) = &call.relay
        && should_prompt(console, call, &approval.tool, relay)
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
    match answer {
        Err(error) if error.refusal == Some(Refusal::Pending) => Err(pending_error(&approval)),
        answer => answer,
    }
}

/// Tells the caller again and again why its call waits.
pub(crate) async fn report_waiting(call: &Call, progress: Progress) -> Infallible {
    loop {
        if let Some(listener) = call.progress_reporter() {
            listener.report(progress.clone()).await;
        }
        sleep(PROGRESS_INTERVAL).await;
    }
}

/// The users of a public widget are strangers, who have no business with the console.
fn link_for_caller(console: &ConsoleLink, call: &Call, request_id: &str) -> Option<String> {
    let project = call.conversation.project();
    let agent = project.settings.agents.get(&call.conversation.key.agent);
    if agent.is_some_and(|agent| agent.surface == Surface::Widget) {
        return None;
    }
    console.request_url(request_id)
}

fn should_prompt(console: &ConsoleLink, call: &Call, tool: &str, relay: &Relay) -> bool {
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
        LinkDelivery::InResult => !console.has_open_page(),
    }
}

fn pending_error(approval: &AwaitedApproval) -> ToolError {
    let message = format!(
        "This call is pending the operator's approval, and has not run. {} Then make the identical call again: it \
         joins the same request.",
        approval.advice()
    );
    ToolError::refused(Refusal::Pending, message)
}
