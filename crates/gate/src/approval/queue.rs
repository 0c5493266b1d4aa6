//! The requests and allowances of this node. An approval is decided here, in [`ApprovalQueue::decide_approval`].

use std::{mem, sync::Arc};

use guichet_core::error::{Refusal, ToolError, ToolResult};
use tokio::sync::oneshot;

use super::{
    allowance::Allowance,
    queued_request::QueuedRequest,
    request::{AnswerError, ApprovalAnswer, ApprovalRequest, ApprovalScope},
    ticket::PostedRequest,
};

const MAX_OPEN_REQUESTS_PER_AGENT: usize = 100;
const MAX_LATE_ANSWERS_PER_AGENT: usize = 100;

/// Both lists have their oldest entry first.
#[derive(Default)]
pub(super) struct ApprovalQueue {
    pub(super) requests: Vec<QueuedRequest>,
    pub(super) allowances: Vec<Allowance>,
}

impl ApprovalQueue {
    /// Applies the operator's answer to the request `id`, and returns the request as it stood.
    pub(super) fn decide_approval(&mut self, id: &str, answer: ApprovalAnswer) -> Result<ApprovalRequest, AnswerError> {
        let is_meant = |request: &QueuedRequest| request.shown.id.eq_ignore_ascii_case(id) && !request.is_answered();
        let index = self.requests.iter().position(is_meant).ok_or(AnswerError::NoSuchRequest)?;
        let request = &mut self.requests[index];
        let shown = request.to_approval();
        let answer = shown.narrow_answer(answer)?;
        // An answer that comes late must still be there for the retry.
        let _active = request.conversation.keep_active();
        if let ApprovalAnswer::Allow(scope) = answer {
            request.approve_flow(scope);
        }
        match answer {
            ApprovalAnswer::Allow(
                scope @ (ApprovalScope::Session
                | ApprovalScope::ConfirmSends
                | ApprovalScope::Always
                | ApprovalScope::Site),
            ) => {
                self.allow_for_session(index, scope);
            }
            _ if !shown.waiting => request.keep_for_retry(answer),
            ApprovalAnswer::Allow(ApprovalScope::Once) => self.requests.remove(index).answer_latest_waiter(answer),
            ApprovalAnswer::Deny { .. } => self.requests.remove(index).answer_all_waiters(&answer),
        }
        Ok(shown)
    }

    /// Allows the request at `index`, and with it every other that the new allowance covers.
    fn allow_for_session(&mut self, index: usize, scope: ApprovalScope) {
        let answered = self.requests.remove(index);
        let widens_allowances = scope == ApprovalScope::Site || !self.has_allowance_for(&answered);
        if scope.confirms_sends() || answered.requirement.tool_asks && widens_allowances {
            self.allowances.push(Allowance::new(&answered.conversation, &answered.shown, scope));
        }
        let requests = mem::take(&mut self.requests);
        let (covered, still_open): (Vec<_>, Vec<_>) = requests.into_iter().partition(|other| self.is_allowed(other));
        self.requests = still_open;
        for request in covered.into_iter().chain([answered]) {
            request.answer_all_waiters(&ApprovalAnswer::Allow(scope));
        }
        // A rule carries "always" from here on.
        self.allowances.retain(|allowance| allowance.scope != ApprovalScope::Always);
    }

    /// Whether earlier answers for the session let the call run, so that nobody need be asked.
    pub(super) fn is_allowed(&self, request: &QueuedRequest) -> bool {
        let is_tool_allowed = !request.requirement.tool_asks
            || request.shown.widest > ApprovalScope::Once && self.has_allowance_for(request);
        is_tool_allowed && !request.conversation.flow().objects_to(&request.requirement.review)
    }

    fn has_allowance_for(&self, request: &QueuedRequest) -> bool {
        self.allowances.iter().any(|allowance| allowance.covers(&request.conversation, &request.shown))
    }

    /// Returns the answer that `request` has already: one for the session, or a late one, which this uses up.
    pub(super) fn take_standing_answer(&mut self, request: &QueuedRequest) -> Option<ApprovalAnswer> {
        if self.is_allowed(request) {
            return Some(ApprovalAnswer::Allow(ApprovalScope::Session));
        }
        let index = self.find_identical(request)?;
        if self.requests[index].is_answered() { self.requests.remove(index).late_answer } else { None }
    }

    /// Makes `waiter` wait at `new`, or at the identical request if one is queued.
    pub(super) fn enqueue(
        &mut self,
        new: QueuedRequest,
        waiter: oneshot::Sender<ApprovalAnswer>,
    ) -> ToolResult<PostedRequest> {
        let identical = self.find_identical(&new);
        let is_awaited_sibling =
            |other: &QueuedRequest| Arc::ptr_eq(&other.conversation, &new.conversation) && other.is_awaited();
        let is_first = identical.is_none() && !self.requests.iter().any(is_awaited_sibling);
        let expires = new.expires;
        let request = match identical {
            Some(index) => &mut self.requests[index],
            None => {
                self.make_room_for(&new.shown)?;
                let index = self.requests.len();
                self.requests.push(new);
                &mut self.requests[index]
            }
        };
        request.waiters.push(waiter);
        request.expires = expires;
        Ok(PostedRequest { id: request.shown.id.clone(), tool: request.shown.tool.clone(), is_first })
    }

    fn find_identical(&self, request: &QueuedRequest) -> Option<usize> {
        self.requests.iter().position(|other| other.is_identical(request))
    }

    /// Only requests without an answer count against the limit. Of the answers kept for a retry, the oldest goes.
    fn make_room_for(&mut self, new: &ApprovalRequest) -> ToolResult<()> {
        let is_same_agent = |other: &ApprovalRequest| other.agent == new.agent && other.project == new.project;
        let (answered, open): (Vec<_>, Vec<_>) = (0..self.requests.len())
            .filter(|&index| is_same_agent(&self.requests[index].shown))
            .partition(|&index| self.requests[index].is_answered());
        if open.len() >= MAX_OPEN_REQUESTS_PER_AGENT {
            let message =
                format!("{MAX_OPEN_REQUESTS_PER_AGENT} calls await the operator already. Wait for the answers.");
            return Err(ToolError::refused(Refusal::RateLimited, message));
        }
        if answered.len() > MAX_LATE_ANSWERS_PER_AGENT {
            self.requests.remove(answered[0]);
        }
        Ok(())
    }

    /// Forgets the callers that have left, and the requests and allowances that have expired or ended.
    pub(super) fn remove_ended(&mut self) {
        self.allowances.retain(|allowance| !allowance.has_ended());
        self.requests.retain_mut(|request| {
            request.waiters.retain(|waiter| !waiter.is_closed());
            !request.has_ended()
        });
    }
}
