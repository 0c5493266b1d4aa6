//! Holds the approval queue behind its lock, beside the requests of other nodes, and tells watchers of each change.

use std::{sync::Arc, time::Duration};

use guichet_core::{conversation::Conversation, error::ToolResult, network::site::Site, tool::call::Picture};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{oneshot, watch};

use super::{
    allowance::Allowance,
    queue::ApprovalQueue,
    queued_request::{ApprovalQuestion, ApprovalSnapshot, QueuedRequest, send_answer},
    request::{AnswerError, ApprovalAnswer, ApprovalRequest, ApprovalScope},
    ticket::ApprovalTicket,
};

/// The requests that wait for the operator, and what the operator has allowed for whole sessions.
#[derive(Default)]
pub struct Approvals {
    queue: Mutex<ApprovalQueue>,
    remote: Mutex<Vec<RemoteRequest>>,
    changed: watch::Sender<()>,
}

/// A request whose call waits on another node.
#[derive(Clone)]
pub(super) struct RemoteRequest {
    pub(super) shown: ApprovalRequest,
    pub(super) picture: Option<Arc<Picture>>,
}

impl Approvals {
    /// Lists the requests that have no answer yet, on any node, oldest first.
    pub fn list(&self) -> Vec<ApprovalRequest> {
        let mut requests = self.list_local();
        requests.extend(self.remote.lock().iter().map(|request| request.shown.clone()));
        requests.sort_by_key(|request| request.time);
        requests
    }

    /// Lists the requests of this node that have no answer yet, oldest first.
    pub fn list_local(&self) -> Vec<ApprovalRequest> {
        let queue = self.lock_queue();
        queue.requests.iter().filter(|request| !request.is_answered()).map(QueuedRequest::to_approval).collect()
    }

    /// Returns the picture of the page as it was when the request was made.
    pub fn picture(&self, id: &str) -> Option<Arc<Picture>> {
        if let Some(request) = self.lock_queue().requests.iter().find(|request| request.shown.id == id) {
            return request.picture.clone();
        }
        self.find_remote(id)?.picture
    }

    /// Lists what the operator has allowed for the sessions that are open, oldest first.
    pub fn allowances(&self) -> Vec<Allowance> {
        self.lock_queue().allowances.clone()
    }

    /// Ends an allowance, so that the calls which it covered ask again.
    pub fn withdraw_allowance(&self, id: &str) {
        self.lock_queue().allowances.retain(|allowance| allowance.id != id);
        self.notify_watchers();
    }

    /// Returns a receiver that wakes whenever the requests or the allowances may have changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Ends a request whose answer is kept for a retry, for a caller who does at once what was allowed.
    pub fn spend_late_answer(&self, id: &str) -> Option<Arc<Conversation>> {
        let mut queue = self.lock_queue();
        let index = queue.requests.iter().position(|request| request.shown.id == id && request.is_answered())?;
        Some(queue.requests.remove(index).conversation)
    }

    /// Puts the question, or joins the identical one. The ticket holds the answer already if one stands.
    /// `snapshot` is awaited only if the operator may have to see it.
    pub(crate) async fn ask(
        &self,
        question: ApprovalQuestion<'_>,
        snapshot: impl Future<Output = ToolResult<ApprovalSnapshot>>,
        max_wait: Duration,
    ) -> ToolResult<ApprovalTicket<'_>> {
        let mut request = QueuedRequest::new(question);
        let (waiter, answer) = oneshot::channel();
        if self.lock_queue().is_allowed(&request) {
            send_answer(waiter, ApprovalAnswer::Allow(ApprovalScope::Session));
            return Ok(ApprovalTicket::new(&self.changed, answer, None, None));
        }
        let snapshot = snapshot.await?;
        request.bind_to(snapshot.clone());
        request.expire_after_wait(max_wait);

        let mut queue = self.lock_queue();
        if let Some(standing) = queue.take_standing_answer(&request) {
            send_answer(waiter, standing);
            return Ok(ApprovalTicket::new(&self.changed, answer, Some(snapshot), None));
        }
        let posted = queue.enqueue(request, waiter)?;
        self.notify_watchers();
        Ok(ApprovalTicket::new(&self.changed, answer, Some(snapshot), Some(posted)))
    }

    /// Applies the operator's answer to a request of this node, and returns the request as it stood.
    pub(crate) fn decide(&self, id: &str, answer: ApprovalAnswer) -> Result<ApprovalRequest, AnswerError> {
        let mut queue = self.lock_queue();
        let request = queue.decide_approval(id, answer)?;
        self.notify_watchers();
        Ok(request)
    }

    /// Drops what belonged to sessions that have ended, and tells the watchers.
    pub(crate) fn remove_ended(&self) {
        self.queue.lock().remove_ended();
        self.notify_watchers();
    }

    /// Whether an answer for the session has the operator confirm what pages send on `site`.
    pub(super) fn confirms_sends(&self, conversation: &Arc<Conversation>, site: &Site) -> bool {
        self.lock_queue().allowances.iter().any(|allowance| allowance.confirms_sends(conversation, site))
    }

    pub(super) fn find_remote(&self, id: &str) -> Option<RemoteRequest> {
        self.remote.lock().iter().find(|request| request.shown.id == id).cloned()
    }

    pub(super) fn replace_remote(&self, requests: Vec<RemoteRequest>) {
        let mut known = self.remote.lock();
        let is_unchanged = known.iter().map(|old| &old.shown).eq(requests.iter().map(|new| &new.shown));
        if !is_unchanged {
            *known = requests;
            self.notify_watchers();
        }
    }

    pub(super) fn remove_remote(&self, id: &str) {
        self.remote.lock().retain(|request| request.shown.id != id);
        self.notify_watchers();
    }

    /// Nothing expires on a timer, so the queue is brought up to date each time that it is locked.
    fn lock_queue(&self) -> MutexGuard<'_, ApprovalQueue> {
        let mut queue = self.queue.lock();
        queue.remove_ended();
        queue
    }

    fn notify_watchers(&self) {
        self.changed.send_replace(());
    }
}
