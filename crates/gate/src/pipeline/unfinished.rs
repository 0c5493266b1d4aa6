//! The calls that were answered as still running. Each goes on, and its conversation's identical call gets its result.

use std::{mem, sync::Arc, time::Duration};

use guichet_core::{
    conversation::{ActivePeriod, Conversation},
    error::{Refusal, ToolError, ToolResult},
    policy::grant::Access,
    spec::{Arguments, ToolSpec},
    tool::{
        call::{Call, Progress},
        invoker::Authorization,
        output::Output,
    },
};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    call_state::CallState,
    caller::{CallOutcome, Caller, Recipient},
};
use crate::{
    approval::report_waiting,
    output::{GrantedTool, Presenter},
};

/// Past this, the oldest of the results that an agent has not come for is dropped.
const MAX_UNDELIVERED_RESULTS_PER_AGENT: usize = 100;
/// A result that is older than this says so, because the caller may have meant a new call.
const MAX_FRESH_RESULT_AGE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct UnfinishedCalls(Mutex<Vec<Arc<UnfinishedCall>>>);

pub(super) struct UnfinishedCall {
    conversation: Arc<Conversation>,
    period: ActivePeriod,
    tool: String,
    arguments: Arc<Arguments>,
    intent_id: Option<i64>,
    cancel: CancellationToken,
    result: watch::Sender<Option<LateResult>>,
}

#[derive(Clone)]
struct LateResult {
    ended_at: Instant,
    result: ToolResult<Output>,
}

/// One identical call's place at an unfinished one.
pub(super) struct JoinTicket {
    call: Arc<UnfinishedCall>,
    result: watch::Receiver<Option<LateResult>>,
}

impl UnfinishedCalls {
    /// Replies in the place of a call that goes on. The end of that request no longer cancels the call.
    pub(super) async fn reply_still_running(
        &self,
        presenter: &Presenter,
        call: &Call,
        caller: &mut Caller,
        authorization: &Authorization,
        access: Option<Access>,
    ) {
        if !caller.awaits_reply() {
            return;
        }
        caller.cancel = CancellationToken::new();
        caller.left = CancellationToken::new();
        let unfinished = Arc::new(UnfinishedCall {
            conversation: call.conversation.clone(),
            period: call.conversation.active_period(),
            tool: authorization.tool.spec().name.clone(),
            arguments: authorization.arguments.clone(),
            intent_id: call.id,
            cancel: caller.cancel.clone(),
            result: watch::Sender::new(None),
        });
        self.add(unfinished.clone());
        let client = mem::replace(&mut caller.recipient, Recipient::Joiner(unfinished));
        let granted = access.map(|access| GrantedTool { tool: authorization.tool.clone(), access });
        client.send(presenter, &call.conversation, CallOutcome { result: Err(still_running()), granted }).await;
    }

    /// If several unfinished calls are identical to `call`, this takes the one for which the fewest wait.
    pub(super) fn find_identical(&self, call: &Call, spec: &ToolSpec, arguments: &Arguments) -> Option<JoinTicket> {
        if call.is_nested() {
            return None;
        }
        let mut calls = self.0.lock();
        calls.retain(|other| !other.has_expired());
        let identical = calls.iter().filter(|other| {
            Arc::ptr_eq(&other.conversation, &call.conversation)
                && other.tool == spec.name
                && *other.arguments == *arguments
        });
        let least_awaited = identical.min_by_key(|other| other.result.receiver_count())?;
        Some(JoinTicket { call: least_awaited.clone(), result: least_awaited.result.subscribe() })
    }

    /// Waits for the result of the identical call. Nothing runs.
    pub(super) async fn join(&self, state: &mut CallState<'_>, mut ticket: JoinTicket) -> ToolResult<Output> {
        let CallState { call, caller, audit, deadline, .. } = state;
        let unfinished = ticket.call.clone();
        audit.note_joined(unfinished.intent_id);
        tokio::select! {
            biased;
            () = caller.left.cancelled() => Err(joiner_left()),
            () = caller.cancel.cancelled() => {
                if !caller.is_cancel_explicit {
                    return Err(joiner_left());
                }
                unfinished.cancel.cancel();
                self.remove(&unfinished);
                let message = "The call was cancelled. It may have done part of its work.";
                Err(ToolError::refused(Refusal::Cancelled, message))
            }
            result = ticket.await_result() => {
                self.remove(&unfinished);
                result
            }
            () = deadline.until_passed(None) => Err(still_running()),
            never = report_waiting(call, Progress::Joined) => match never {},
        }
    }

    fn add(&self, new: Arc<UnfinishedCall>) {
        let mut calls = self.0.lock();
        let owner = &new.conversation.key;
        let is_undelivered = |call: &UnfinishedCall| {
            let key = &call.conversation.key;
            key.agent == owner.agent && key.project == owner.project && call.has_ended()
        };
        let undelivered = Vec::from_iter((0..calls.len()).filter(|&index| is_undelivered(&calls[index])));
        if undelivered.len() >= MAX_UNDELIVERED_RESULTS_PER_AGENT {
            calls.remove(undelivered[0]);
        }
        calls.push(new);
    }

    fn remove(&self, call: &Arc<UnfinishedCall>) {
        self.0.lock().retain(|other| !Arc::ptr_eq(other, call));
    }
}

impl UnfinishedCall {
    pub(super) fn finish(&self, result: ToolResult<Output>) {
        self.result.send_replace(Some(LateResult { ended_at: Instant::now(), result }));
    }

    fn has_ended(&self) -> bool {
        self.result.borrow().is_some()
    }

    /// Whoever uses a conversation after it was idle may be another caller, who means a new call.
    fn has_expired(&self) -> bool {
        self.conversation.ended.is_cancelled() || self.has_ended() && self.conversation.active_period() != self.period
    }
}

impl JoinTicket {
    async fn await_result(&mut self) -> ToolResult<Output> {
        let late = self.result.wait_for(Option::is_some).await.ok().and_then(|late| late.clone());
        let LateResult { ended_at, mut result } =
            late.ok_or_else(|| ToolError::failed("The call's result was lost."))?;
        let age = ended_at.elapsed();
        if age > MAX_FRESH_RESULT_AGE {
            let seconds = age.as_secs();
            let note =
                format!("This is the result of the identical call that ended {seconds} s ago. Nothing ran again.");
            let text = match &mut result {
                Ok(output) => output.advice.get_or_insert_default(),
                Err(error) => &mut error.message,
            };
            *text = format!("{text} {note}").trim_start().to_owned();
        }
        result
    }
}

fn joiner_left() -> ToolError {
    ToolError::refused(Refusal::Cancelled, "The caller left. The call that it had joined goes on.")
}

fn still_running() -> ToolError {
    ToolError::refused(
        Refusal::StillRunning,
        "This call is still running. Make the identical call again to get its result: that joins it, and it does not \
         run twice.",
    )
}
