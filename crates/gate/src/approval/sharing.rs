//! Shows this node's approval requests to the others, and theirs here. A request stays with the node on which its
//! call waits, and only its answer travels.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use guichet_store::{Store, StoreError, StoreResult, approval_requests::SharedRequestStatus, nodes::Topic};
use serde_json::json;
use tokio::time::sleep;

use super::{
    approvals::{Approvals, RemoteRequest},
    request::{AnswerError, ApprovalAnswer, ApprovalRequest},
};

/// The store is polled as well as watched, because a node dies, and a request expires, without a sign.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct ApprovalSharing {
    store: Arc<Store>,
    /// Whether [`Self::run`] has started. A server that has no other nodes never starts it.
    is_running: AtomicBool,
}

impl ApprovalSharing {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { store, is_running: AtomicBool::new(false) }
    }

    /// Takes the answer to whichever node the request waits on, and returns the request as it stood.
    pub(crate) async fn deliver_answer(
        &self,
        approvals: &Approvals,
        request: ApprovalRequest,
        answer: ApprovalAnswer,
    ) -> Result<ApprovalRequest, AnswerError> {
        if !self.is_running.load(Ordering::Acquire) {
            return approvals.decide(&request.id, answer);
        }
        let json = json!(request.narrow_answer(answer.clone())?).to_string();
        let unsent = |error: StoreError| AnswerError::Unsent(error.to_string());
        match self.store.approval_requests.answer(&request.id, &json).await.map_err(unsent)? {
            // The request has not been posted yet.
            None => approvals.decide(&request.id, answer),
            // Another answer came first.
            Some(false) => Err(AnswerError::NoSuchRequest),
            Some(true) => {
                approvals.remove_remote(&request.id);
                // This node has no such request if the call waits on another, which reads the answer from the store.
                Ok(approvals.decide(&request.id, answer).unwrap_or(request))
            }
        }
    }

    /// Exchanges requests with the other nodes for as long as the server runs.
    pub(crate) async fn run(&self, approvals: &Approvals) {
        self.is_running.store(true, Ordering::Release);
        let mut local_changes = approvals.changes();
        let mut remote_changes = self.store.nodes.changes(Topic::ApprovalRequests);
        loop {
            if let Err(error) = self.exchange_requests(approvals).await {
                tracing::debug!("Approval requests cannot be shared, because {error}.");
            }
            tokio::select! {
                _ = local_changes.changed() => {}
                _ = remote_changes.changed() => {}
                () = sleep(POLL_INTERVAL) => {}
            }
        }
    }

    async fn exchange_requests(&self, approvals: &Approvals) -> StoreResult<()> {
        let posted = self.store.approval_requests.list().await?;
        let (ours, theirs): (Vec<_>, Vec<_>) = posted.into_iter().partition(|posted| posted.is_ours);
        apply_posted_answers(approvals, &ours);
        self.post_local_requests(approvals, &ours).await?;
        self.fetch_remote_requests(approvals, &theirs).await
    }

    /// Brings this node's rows, which are `ours`, in line with its queue.
    async fn post_local_requests(&self, approvals: &Approvals, ours: &[SharedRequestStatus]) -> StoreResult<()> {
        let open = approvals.list_local();
        for posted in ours {
            if open.iter().all(|request| request.id != posted.id) {
                self.store.approval_requests.remove(&posted.id).await?;
            }
        }
        for request in &open {
            if !ours.iter().any(|posted| posted.id == request.id && posted.is_waiting == request.waiting) {
                let json = json!((request, approvals.picture(&request.id))).to_string();
                self.store.approval_requests.post(&request.id, &json, request.waiting).await?;
            }
        }
        Ok(())
    }

    async fn fetch_remote_requests(&self, approvals: &Approvals, theirs: &[SharedRequestStatus]) -> StoreResult<()> {
        let mut remote = Vec::new();
        for posted in theirs.iter().filter(|posted| posted.answer.is_none()) {
            let request = match approvals.find_remote(&posted.id) {
                Some(known) => Some(known),
                None => self.store.approval_requests.get(&posted.id).await?.and_then(|json| parse_request(&json)),
            };
            if let Some(mut request) = request {
                request.shown.waiting = posted.is_waiting;
                remote.push(request);
            }
        }
        remote.sort_by_key(|request| request.shown.time);
        approvals.replace_remote(remote);
        Ok(())
    }
}

fn apply_posted_answers(approvals: &Approvals, ours: &[SharedRequestStatus]) {
    for posted in ours {
        let Some(json) = &posted.answer else { continue };
        let Ok(answer) = serde_json::from_str(json) else {
            tracing::debug!(id = posted.id, "Another node's answer cannot be read.");
            continue;
        };
        if let Err(error) = approvals.decide(&posted.id, answer) {
            tracing::debug!(%error, id = posted.id, "A posted answer was not applied.");
        }
    }
}

/// The parser's error is not logged, because it may quote the call's arguments.
fn parse_request(json: &str) -> Option<RemoteRequest> {
    let Ok((shown, picture)) = serde_json::from_str(json) else {
        tracing::debug!("Another node's approval request cannot be read.");
        return None;
    };
    Some(RemoteRequest { shown, picture })
}
