//! Shows this node's approval requests to the others, and theirs here. A request stays with the node on which its
//! call waits, and only its answer travels.

use std::{sync::Arc, time::Duration};

use guichet_core::tool::call::Picture;
use guichet_store::{StoreError, StoreResult, nodes::Topic};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    Gate,
    approval::approvals::{Answer, AnswerError, Approval},
};

/// A node dies, and a request expires, without a sign.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// A request of another node's.
pub(crate) type Foreign = (Approval, Option<Arc<Picture>>);

impl Gate {
    /// Answers a request, on whichever node it waits. Returns it as it stood.
    pub async fn answer(&self, request: Approval, answer: Answer) -> Result<Approval, AnswerError> {
        if self.is_sharing.get().is_none() {
            return self.approvals.answer(&request.id, answer);
        }
        let posted = json!(request.fit(answer.clone())?).to_string();
        let unsent = |error: StoreError| AnswerError::Unsent(error.to_string());
        match self.store.requests.answer(&request.id, &posted).await.map_err(unsent)? {
            None => self.approvals.answer(&request.id, answer),
            Some(false) => Err(AnswerError::NoSuchRequest),
            Some(true) => {
                self.approvals.forget_foreign(&request.id);
                Ok(self.approvals.answer(&request.id, answer).unwrap_or(request))
            }
        }
    }

    /// Runs for as long as the server does.
    pub async fn share_approvals(self: Arc<Self>) {
        let _ = self.is_sharing.set(());
        let mut here = self.approvals.changes();
        let mut there = self.store.nodes.changes(Topic::Requests);
        loop {
            if let Err(error) = self.exchange_requests().await {
                tracing::debug!("Approval requests cannot be shared, because {error}.");
            }
            tokio::select! {
                _ = here.changed() => {}
                _ = there.changed() => {}
                () = sleep(POLL_INTERVAL) => {}
            }
        }
    }

    async fn exchange_requests(&self) -> StoreResult<()> {
        let requests = &self.store.requests;
        let (ours, theirs): (Vec<_>, Vec<_>) = requests.all().await?.into_iter().partition(|posted| posted.is_ours);
        for posted in &ours {
            if let Some(answer) = posted.answer.as_deref().and_then(|json| serde_json::from_str(json).ok()) {
                let _ = self.approvals.answer(&posted.id, answer);
            }
        }
        let open = self.approvals.own();
        for posted in ours.iter().filter(|posted| open.iter().all(|request| request.id != posted.id)) {
            requests.remove(&posted.id).await?;
        }
        for request in &open {
            if !ours.iter().any(|posted| posted.id == request.id && posted.is_waiting == request.waiting) {
                let json = json!((request, self.approvals.picture(&request.id))).to_string();
                requests.post(&request.id, &json, request.waiting).await?;
            }
        }

        let mut foreign = Vec::new();
        for posted in theirs.iter().filter(|posted| posted.answer.is_none()) {
            let known = match self.approvals.foreign(&posted.id) {
                None => requests.get(&posted.id).await?.and_then(|json| serde_json::from_str(&json).ok()),
                known => known,
            };
            foreign.extend(
                known.map(|(request, picture): Foreign| (Approval { waiting: posted.is_waiting, ..request }, picture)),
            );
        }
        foreign.sort_by_key(|(request, _)| request.time);
        self.approvals.set_foreign(foreign);
        Ok(())
    }
}
