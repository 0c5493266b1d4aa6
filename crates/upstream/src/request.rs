//! Sees a request through to its result: in a live session, within the server's time, over as many rounds as it takes.

use std::time::Duration;

use guichet_core::settings::upstream::Transport;
use hyper::StatusCode;
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    failure::{Attempt, Failure, OTHER_REVISION},
    link::Caller,
    session::{Era, Session},
    upstream_request::UpstreamRequest,
};

const MAX_ROUNDS: usize = 20;

/// The specification says 404. The official SDK's examples, which many servers began as, say 400.
pub(crate) fn says_session_is_gone(status: StatusCode, body: &[u8]) -> bool {
    let names_it = || body.windows(7).take(1000).any(|word| word.eq_ignore_ascii_case(b"session"));
    status == StatusCode::NOT_FOUND || status == StatusCode::BAD_REQUEST && names_it()
}

/// Whether the server turned the request away unread, as one does that has been restarted or replaced.
pub(crate) fn is_stale(session: &Session, failure: &Failure) -> bool {
    match failure {
        Failure::Status(status, body) if session.has_id() || session.endpoint.is_some() => {
            says_session_is_gone(*status, body.as_bytes())
        }
        Failure::Status(status, _) => session.era != Era::Bare && *status == StatusCode::BAD_REQUEST,
        failure => failure.code() == Some(OTHER_REVISION),
    }
}

impl Caller {
    /// The result, with secrets masked.
    pub(crate) async fn request(&self, mut upstream_request: UpstreamRequest<'_>) -> Attempt<Value> {
        let time_limit = self.conversation.project().settings.server(&self.link.name).call_timeout();
        // On the one stream of legacy SSE, a question does not say which call it is for.
        if self.link.settings.transport == Transport::Sse {
            upstream_request.questions = self.seat().questions.clone();
        }
        let questions = upstream_request.questions.clone();
        let outcome = tokio::select! {
            biased;
            outcome = self.rounds(&mut upstream_request) => Some(outcome),
            () = run_out(time_limit, questions) => None,
        };
        let mut result = outcome.unwrap_or_else(|| {
            if upstream_request.has_left {
                Err(Failure::Late(time_limit.as_secs()))
            } else {
                Err(Failure::Unreachable(format!("Connecting timed out after {} s.", time_limit.as_secs())))
            }
        })?;
        self.mask(&mut result);
        Ok(result)
    }

    async fn rounds(&self, upstream_request: &mut UpstreamRequest<'_>) -> Attempt<Value> {
        for round in 0..MAX_ROUNDS {
            let mut result = self.in_live_session(upstream_request).await.map_err(|failure| match failure {
                Failure::Unreachable(cause) if round > 0 => Failure::Broken(cause),
                other => other,
            })?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let questions = result["inputRequests"].as_object_mut().map(std::mem::take).unwrap_or_default();
            let answers = if questions.is_empty() {
                (sleep(Duration::from_millis(50 * round as u64)).await, Value::Null).1
            } else {
                Box::pin(upstream_request.ask(self, questions)).await?.into()
            };
            for (key, value) in [("inputResponses", answers), ("requestState", result["requestState"].take())] {
                upstream_request.params.remove(key);
                upstream_request.params.extend((!value.is_null()).then(|| (key.to_owned(), value)));
            }
        }
        Err(Failure::ours(format!(
            "The server {} asked for input {MAX_ROUNDS} times, which is the limit.",
            self.link.name
        )))
    }

    async fn in_live_session(&self, upstream_request: &mut UpstreamRequest<'_>) -> Attempt<Value> {
        let session = self.session().await?;
        upstream_request.has_left = true;
        let failure = match self.in_session(&session, upstream_request).await {
            Err(failure) if is_stale(&session, &failure) => failure,
            outcome => return outcome,
        };
        self.forget(&session).await;
        match self.session().await? {
            new if new.era == session.era && !new.has_id() && new.endpoint.is_none() && !session.has_id() => {
                Err(failure)
            }
            new => Box::pin(self.in_session(&new, upstream_request)).await,
        }
    }

    async fn in_session(&self, session: &Session, upstream_request: &UpstreamRequest<'_>) -> Attempt<Value> {
        // Only a client can be asked or told anything.
        if upstream_request.client.is_some() {
            Box::pin(self.listen(session)).await;
        }
        self.exchange(session, upstream_request).await.map(|(result, _)| result)
    }
}

/// The time stands still while a person is being asked, and then begins anew.
async fn run_out(time_limit: Duration, questions: watch::Sender<usize>) {
    let mut open = questions.subscribe();
    while open.wait_for(|open| *open == 0).await.is_ok() && timeout(time_limit, open.changed()).await.is_ok() {}
}
