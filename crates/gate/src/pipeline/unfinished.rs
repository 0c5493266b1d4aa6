//! The calls that were answered as still running. Each goes on, and its conversation's identical call gets its result.

use std::{sync::Arc, time::Duration};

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

use crate::{
    Gate,
    pipeline::{
        caller::{Caller, Recipient, report_waiting},
        pass::Passage,
        task::Passed,
    },
};

/// Of the results that an agent has not come for, the oldest goes.
const MAX_UNDELIVERED_RESULTS: usize = 100;
/// A result that is older than this says so, because the caller may have meant a new call.
const STALE_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct UnfinishedCalls(Mutex<Vec<Arc<UnfinishedCall>>>);

pub(crate) struct UnfinishedCall {
    conversation: Arc<Conversation>,
    period: ActivePeriod,
    tool: String,
    arguments: Arc<Arguments>,
    audit_id: Option<i64>,
    cancel: CancellationToken,
    ended: watch::Sender<Option<Ended>>,
}

#[derive(Clone)]
struct Ended {
    time: Instant,
    outcome: ToolResult<Output>,
}

/// One identical call's place at an unfinished one.
pub(crate) struct Joined {
    call: Arc<UnfinishedCall>,
    ended: watch::Receiver<Option<Ended>>,
}

impl UnfinishedCall {
    pub(crate) fn finish(&self, outcome: ToolResult<Output>) {
        self.ended.send_replace(Some(Ended { time: Instant::now(), outcome }));
    }

    /// Whoever uses a conversation after it was idle may be another caller, who means a new call.
    fn has_expired(&self) -> bool {
        self.conversation.ended.is_cancelled()
            || self.ended.borrow().is_some() && self.conversation.active_period() != self.period
    }
}

impl UnfinishedCalls {
    /// Of several identical calls, it takes the one for which the fewest wait.
    pub(crate) fn find(&self, call: &Call, spec: &ToolSpec, arguments: &Arguments) -> Option<Joined> {
        if call.is_nested() {
            return None;
        }
        let mut all = self.0.lock();
        all.retain(|other| !other.has_expired());
        let identical = all.iter().filter(|other| {
            Arc::ptr_eq(&other.conversation, &call.conversation)
                && other.tool == spec.name
                && *other.arguments == *arguments
        });
        let found = identical.min_by_key(|other| other.ended.receiver_count())?;
        Some(Joined { call: found.clone(), ended: found.ended.subscribe() })
    }

    fn add(&self, new: Arc<UnfinishedCall>) {
        let mut all = self.0.lock();
        let owner = &new.conversation.key;
        let is_undelivered = |index: &usize| {
            let key = &all[*index].conversation.key;
            key.agent == owner.agent && key.project == owner.project && all[*index].ended.borrow().is_some()
        };
        let undelivered = Vec::from_iter((0..all.len()).filter(is_undelivered));
        if undelivered.len() >= MAX_UNDELIVERED_RESULTS {
            all.remove(undelivered[0]);
        }
        all.push(new);
    }

    fn remove(&self, call: &Arc<UnfinishedCall>) {
        self.0.lock().retain(|other| !Arc::ptr_eq(other, call));
    }
}

impl Joined {
    async fn outcome(&mut self) -> ToolResult<Output> {
        let ended = self.ended.wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
        let Ended { time, mut outcome } = ended.ok_or_else(|| ToolError::failed("The call's result was lost."))?;
        if time.elapsed() > STALE_AFTER {
            let note = format!(
                "This is the result of the identical call that ended {} s ago. Nothing ran again.",
                time.elapsed().as_secs()
            );
            let words = match &mut outcome {
                Ok(output) => output.advice.get_or_insert_default(),
                Err(error) => &mut error.message,
            };
            *words = format!("{words} {note}").trim_start().to_owned();
        }
        outcome
    }
}

impl Gate {
    /// Replies in the place of a call that goes on. The end of that request no longer cancels the call.
    pub(crate) async fn answer_still_running(
        &self,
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
            audit_id: call.id,
            cancel: caller.cancel.clone(),
            ended: watch::Sender::new(None),
        });
        self.unfinished.add(unfinished.clone());
        let client = std::mem::replace(&mut caller.recipient, Recipient::Joiner(unfinished));
        let granted = access.map(|access| (authorization.tool.clone(), access));
        client.send(self, &call.conversation, Passed { outcome: Err(still_running()), granted }).await;
    }

    /// Waits for the result of the call that `passage` is identical to. Nothing runs.
    pub(crate) async fn join(&self, passage: &mut Passage<'_>, mut joined: Joined) -> ToolResult<Output> {
        let Passage { call, caller, record, deadline, .. } = passage;
        let unfinished = joined.call.clone();
        record.note_joined(unfinished.audit_id);
        let goes_on =
            || ToolError::refused(Refusal::Cancelled, "The caller left. The call that it had joined goes on.");
        tokio::select! {
            biased;
            () = caller.left.cancelled() => Err(goes_on()),
            () = caller.cancel.cancelled() => {
                if !caller.is_cancel_explicit {
                    return Err(goes_on());
                }
                unfinished.cancel.cancel();
                self.unfinished.remove(&unfinished);
                Err(ToolError::refused(Refusal::Cancelled, "The call was cancelled. It may have done part of its work."))
            }
            outcome = joined.outcome() => {
                self.unfinished.remove(&unfinished);
                outcome
            }
            () = deadline.passed(None) => Err(still_running()),
            never = report_waiting(call, Progress::Joined) => match never {},
        }
    }
}

fn still_running() -> ToolError {
    ToolError::refused(
        Refusal::StillRunning,
        "This call is still running. Make the identical call again to get its result: that joins it, and it does not \
         run twice.",
    )
}
