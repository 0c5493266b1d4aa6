//! Sees a request through to its result: in a live session, within the server's time, over as many rounds as it takes.

use std::{sync::Arc, time::Duration};

use guichet_core::settings::{ServerSettings, upstream::Transport};
use guichet_local::Ending;
use serde_json::{Map, Value};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    capabilities::Capabilities,
    exchange::exchange,
    listener::ensure_listening,
    relay::{ask_client, send_user_to_pages},
    request::UpstreamRequest,
    session::{Era, Session},
    session_table::{SessionSlot, SessionTable},
};
use crate::{
    error::{URL_VISIT_REQUIRED, UpstreamError, UpstreamResult},
    http::RequestContext,
    transport::HttpTransport,
};

const PING_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_INPUT_ROUNDS: u32 = 20;
/// A server that wants another round but asks nothing is polled, and the pause grows by this much each time.
const POLL_DELAY_STEP: Duration = Duration::from_millis(50);

/// One conversation's client of one upstream.
#[derive(Clone)]
pub(crate) struct McpClient {
    pub(crate) transport: HttpTransport,
    sessions: Arc<SessionTable>,
    /// A session that this client opens declares these.
    capabilities: Capabilities,
}

impl McpClient {
    pub(super) fn new(transport: HttpTransport, sessions: Arc<SessionTable>, capabilities: Capabilities) -> Self {
        Self { transport, sessions, capabilities }
    }

    pub(crate) fn context(&self) -> &RequestContext {
        &self.transport.context
    }

    pub(crate) fn known_era(&self) -> Option<Era> {
        *self.sessions.known_era.lock()
    }

    /// Makes the next handshake find out the server's era anew.
    pub(crate) fn forget_era(&self) {
        *self.sessions.known_era.lock() = None;
    }

    /// Returns the conversation's session, which is opened if there is none.
    pub(crate) async fn session(&self) -> UpstreamResult<Arc<Session>> {
        self.sessions.get_or_open(&self.transport, self.capabilities).await
    }

    pub(super) fn slot(&self) -> Arc<SessionSlot> {
        self.sessions.slot(&self.transport)
    }

    pub(crate) async fn ensure_listening(&self, session: &Session) {
        ensure_listening(&self.transport, session).await;
    }

    /// Sends `request` once and in this very session, with no time limit. The result is not masked.
    pub(crate) async fn exchange(&self, session: &Session, request: &UpstreamRequest<'_>) -> UpstreamResult<Value> {
        // Only a client can be asked or told anything.
        if request.downstream.is_some() {
            Box::pin(self.ensure_listening(session)).await;
        }
        Ok(exchange(&self.transport, session, request).await?.result)
    }

    /// Returns the result, with secrets masked.
    pub(crate) async fn request(&self, mut request: UpstreamRequest<'_>) -> UpstreamResult<Value> {
        let context = self.context();
        let is_local = context.server.local_declaration().is_some();
        // On the one stream of a process or of legacy SSE, a question does not say which call it is for.
        if is_local || context.server.settings.transport == Transport::Sse {
            request.open_questions = self.slot().open_questions.clone();
        }
        let mut result = if is_local {
            Box::pin(self.request_from_process(&mut request)).await?
        } else {
            self.request_in_time(&mut request).await?
        };
        context.mask(&mut result);
        Ok(result)
    }

    pub(super) async fn request_in_time(&self, request: &mut UpstreamRequest<'_>) -> UpstreamResult<Value> {
        let call_timeout = self.context().current_setting(ServerSettings::call_timeout);
        let open_questions = request.open_questions.clone();
        tokio::select! {
            biased;
            outcome = self.run_input_rounds(request) => return outcome,
            () = until_timed_out(call_timeout, open_questions) => {}
        }
        if request.may_have_been_sent {
            Err(Box::pin(self.blame_timeout(call_timeout)).await)
        } else {
            Err(UpstreamError::connect_timed_out(call_timeout))
        }
    }

    /// One caller's slow requests must not open the breaker for all, so a time-out counts only if a ping is lost too.
    /// A process that loses the ping is killed instead, since the next call gets a new one.
    async fn blame_timeout(&self, call_timeout: Duration) -> UpstreamError {
        let mut session = None;
        let pinging = async { self.ping(session.insert(self.session().await?)).await };
        if let Ok(Ok(())) = timeout(PING_TIMEOUT, pinging).await {
            return UpstreamError::TooSlow(call_timeout);
        }
        let Some(pipe) = session.as_ref().and_then(|session| session.pipe.as_ref()) else {
            return UpstreamError::TimedOut(call_timeout);
        };
        pipe.process.kill(Ending::Hung);
        pipe.explain_ending().await
    }

    /// An error of JSON-RPC is an answer too.
    pub(super) async fn ping(&self, session: &Session) -> UpstreamResult<()> {
        match self.exchange(session, &UpstreamRequest::new(session.era.ping_method(), Map::new())).await {
            Ok(_) | Err(UpstreamError::Rpc(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Sends the request again with the client's answers for as long as the server asks for input.
    async fn run_input_rounds(&self, request: &mut UpstreamRequest<'_>) -> UpstreamResult<Value> {
        for round in 0..MAX_INPUT_ROUNDS {
            let mut result = match self.send_in_live_session(request).await {
                // An earlier round may have done part of the work.
                Err(UpstreamError::Unreachable(cause)) if round > 0 => return Err(UpstreamError::Broken(cause)),
                // The server has not run the request, and may once the user has been there.
                Err(UpstreamError::Rpc(error)) if round == 0 && error["code"] == URL_VISIT_REQUIRED => {
                    if Box::pin(send_user_to_pages(self.context(), request, &error)).await {
                        continue;
                    }
                    return Err(UpstreamError::Rpc(error));
                }
                outcome => outcome?,
            };
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let questions = result["inputRequests"].as_object_mut().map(std::mem::take).unwrap_or_default();
            let answers = if questions.is_empty() {
                sleep(round * POLL_DELAY_STEP).await;
                Value::Null
            } else {
                Box::pin(ask_client(self.context(), request, questions)).await?.into()
            };
            request.replace_param("inputResponses", answers);
            request.replace_param("requestState", result["requestState"].take());
        }
        let server = &self.context().server.name;
        let message = format!("The server {server} asked for input {MAX_INPUT_ROUNDS} times, which is the limit.");
        Err(UpstreamError::local(message))
    }

    /// Sends the request once more, in a new session, if the server turned it away unread.
    async fn send_in_live_session(&self, request: &mut UpstreamRequest<'_>) -> UpstreamResult<Value> {
        let session = self.session().await?;
        request.may_have_been_sent = true;
        let error = match self.exchange(&session, request).await {
            Err(error) if session.is_expired_by(&error) => error,
            outcome => return outcome,
        };
        self.sessions.discard(&self.transport, &session).await;
        let new_session = self.session().await?;
        let would_be_the_same = new_session.era == session.era && !new_session.is_stateful() && !session.has_id();
        if would_be_the_same {
            return Err(error);
        }
        Box::pin(self.exchange(&new_session, request)).await
    }
}

/// The time stands still while a person is being asked, and then begins anew.
pub(super) async fn until_timed_out(call_timeout: Duration, open_questions: watch::Sender<usize>) {
    let mut count = open_questions.subscribe();
    // The wait cannot fail, since the sender is held here.
    while count.wait_for(|count| *count == 0).await.is_ok() {
        if timeout(call_timeout, count.changed()).await.is_err() {
            return;
        }
    }
}
