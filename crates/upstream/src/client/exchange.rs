//! Sends one JSON-RPC request, and handles all that comes before its answer.

use std::{pin::pin, sync::atomic::Ordering, time::Duration};

use hyper::{Response, header::HeaderValue};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};

use super::{
    inbox::InboxReceiver,
    pipe::Pipe,
    relay::handle_server_message,
    request::UpstreamRequest,
    session::{Era, Session, says_session_is_gone},
};
use crate::{
    error::{UpstreamError, UpstreamResult},
    http::{MAX_MESSAGE_BYTES, ResponseBody, read_body},
    transport::{
        ConnectionUse, EventStream, HttpTransport,
        headers::{SESSION_ID, add_mirrored_headers},
        is_event_stream,
        jsonrpc::{check_value_count, into_result, is_answer_to, parse_event_messages, parse_messages},
    },
};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection serves again only if its response is read to the end. These limit the wait for that end.
const POST_DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
const STREAM_DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_DRAINED_BYTES: usize = 64 << 10;
const DEFAULT_RESUME_DELAY: Duration = Duration::from_millis(250);
const MIN_RESUME_DELAY: Duration = Duration::from_millis(50);
const MAX_QUOTED_BYTES: usize = 4000;

pub(super) struct Answer {
    pub(super) result: Value,
    /// A server names a new session in its answer to `initialize`.
    pub(super) session_id: Option<HeaderValue>,
}

#[derive(Serialize)]
struct RpcRequest<'a> {
    jsonrpc: &'static str,
    id: u64,
    method: &'a str,
    params: RpcParams<'a>,
}

#[derive(Serialize)]
struct RpcParams<'a> {
    #[serde(flatten)]
    fields: &'a Map<String, Value>,
    #[serde(rename = "_meta", skip_serializing_if = "Map::is_empty")]
    meta: Map<String, Value>,
}

/// Dropping the future cancels the request.
pub(super) async fn exchange(
    transport: &HttpTransport,
    session: &Session,
    request: &UpstreamRequest<'_>,
) -> UpstreamResult<Answer> {
    let id = transport.context.server.last_request_id.fetch_add(1, Ordering::Relaxed) + 1;
    let exchange = Exchange { transport, session, request, id };
    let is_cancelled_by_closing = session.era == Era::Stateless && session.pipe.is_none();
    // A ping leaves no work to stop, and a server of the Python SDK may crash if it is cancelled as it is answered.
    let may_be_cancelled = request.method != "initialize" && request.method != session.era.ping_method();
    let is_armed = may_be_cancelled && !is_cancelled_by_closing;
    let mut cancel_guard = CancelGuard { exchange: &exchange, is_armed };
    let outcome = match &session.pipe {
        Some(pipe) => Box::pin(exchange.run_over_pipe(pipe)).await,
        None => exchange.run_over_http().await,
    };
    cancel_guard.is_armed = false;
    outcome
}

struct Exchange<'a> {
    transport: &'a HttpTransport,
    session: &'a Session,
    request: &'a UpstreamRequest<'a>,
    id: u64,
}

impl Exchange<'_> {
    async fn run_over_pipe(&self, pipe: &Pipe) -> UpstreamResult<Answer> {
        let _open_request = pipe.process.open_request();
        let inbox = self.register();
        pipe.send(&self.message()).await?;
        match self.await_in_inbox(Some(inbox)).await? {
            Some(answer) => Ok(Answer { result: into_result(answer)?, session_id: None }),
            None => Err(pipe.explain_ending().await),
        }
    }

    async fn run_over_http(&self) -> UpstreamResult<Answer> {
        let session = self.session;
        let mut inbox = if session.is_stateful() { Some(self.register()) } else { None };
        let mut posting = pin!(self.post());
        // A server may ask its questions, or even answer, on the session's stream before it responds to the POST.
        let response = loop {
            let message = tokio::select! {
                response = &mut posting => break response?,
                Some(message) = next_in_inbox(&mut inbox) => message,
            };
            if is_answer_to(&message, self.id) {
                let draining = async { read_body(posting.await?, MAX_DRAINED_BYTES).await };
                // The answer is here, so a failure costs only the connection.
                let _ = timeout(POST_DRAIN_TIMEOUT, draining).await;
                return Ok(Answer { result: into_result(message)?, session_id: None });
            }
            Box::pin(self.handle_message(message)).await?;
        };
        let session_id = response.headers().get(SESSION_ID).cloned();
        let answer = if session.legacy_endpoint.is_some() && response.status().is_success() {
            read_body(response, MAX_MESSAGE_BYTES).await?;
            Box::pin(self.await_in_inbox(inbox)).await?.ok_or_else(stream_ended)?
        } else if is_event_stream(&response) {
            Box::pin(self.await_in_stream(response.into_body(), inbox)).await?
        } else {
            self.read_json_answer(response).await?
        };
        Ok(Answer { result: into_result(answer)?, session_id })
    }

    async fn post(&self) -> UpstreamResult<Response<ResponseBody>> {
        let Self { transport, session, request, .. } = *self;
        let url = session.post_url(&transport.context)?;
        let mut headers = session.headers.clone();
        if session.era == Era::Stateless {
            add_mirrored_headers(&mut headers, request.method, &request.params, request.mirrored_arguments);
        }
        transport.post(url, headers, &self.message(), request.connection_use).await
    }

    fn register(&self) -> InboxReceiver<'_> {
        let is_ping = self.request.method == self.session.era.ping_method();
        let conversation = if is_ping { None } else { Some(&self.transport.context.conversation) };
        self.session.inbox.register_request(self.id, conversation)
    }

    fn message(&self) -> RpcRequest<'_> {
        let Self { transport, session, request, id } = *self;
        let params = RpcParams { fields: &request.params, meta: request.meta(&transport.context, session.era, id) };
        RpcRequest { jsonrpc: "2.0", id, method: request.method, params }
    }

    async fn handle_message(&self, message: Value) -> UpstreamResult<()> {
        handle_server_message(self.transport, self.session, self.request, message).await
    }

    async fn read_json_answer(&self, response: Response<ResponseBody>) -> UpstreamResult<Value> {
        let status = response.status();
        let body = read_body(response, MAX_MESSAGE_BYTES).await?;
        check_value_count(&body)?;
        // A server that could not read the request answers with an error that has no id.
        let is_answer = |message: &Value| {
            is_answer_to(message, self.id)
                || status.is_success() && message["error"].is_object() && message["id"].is_null()
        };
        let problem = match parse_messages(&body).map(|messages| messages.into_iter().find(is_answer)) {
            Ok(Some(answer)) => {
                let seems_gone = self.session.has_id() && says_session_is_gone(status, &body);
                if seems_gone && !Box::pin(self.is_session_alive()).await {
                    return Err(UpstreamError::Http { status, body: quote(&body) });
                }
                return Ok(answer);
            }
            Ok(None) => "This is no answer to the request".to_owned(),
            Err(error) => format!("This cannot be read as JSON ({error})"),
        };
        if status.is_success() {
            Err(UpstreamError::Broken(format!("{problem}: {}", quote(&body))))
        } else {
            Err(UpstreamError::Http { status, body: quote(&body) })
        }
    }

    /// An answer that seems to say that the session is gone may be a tool's own error, from a call that has run.
    async fn is_session_alive(&self) -> bool {
        if self.request.method == "ping" {
            return false;
        }
        let pinged = exchange(self.transport, self.session, &UpstreamRequest::new("ping", Map::new())).await;
        !pinged.is_err_and(|error| self.session.is_expired_by(&error))
    }

    /// Gives `None` if the messages end before the answer.
    async fn await_in_inbox(&self, mut inbox: Option<InboxReceiver<'_>>) -> UpstreamResult<Option<Value>> {
        while let Some(message) = next_in_inbox(&mut inbox).await {
            if is_answer_to(&message, self.id) {
                return Ok(Some(message));
            }
            Box::pin(self.handle_message(message)).await?;
        }
        Ok(None)
    }

    async fn await_in_stream(&self, body: ResponseBody, mut inbox: Option<InboxReceiver<'_>>) -> UpstreamResult<Value> {
        let mut events = EventStream::new(body, MAX_MESSAGE_BYTES);
        loop {
            let messages = tokio::select! {
                Some(message) = next_in_inbox(&mut inbox) => vec![message],
                event = events.next() => match event.map_err(UpstreamError::from) {
                    Ok(Some(event)) => parse_event_messages(&event.data)?,
                    Err(error @ UpstreamError::TooLarge { .. }) => return Err(error),
                    // A stream that breaks is resumed like one that ends.
                    Ok(None) | Err(_) => {
                        self.resume_stream(&mut events).await?;
                        continue;
                    }
                },
            };
            for message in messages {
                if is_answer_to(&message, self.id) {
                    tokio::spawn(timeout(STREAM_DRAIN_TIMEOUT, drain(events)));
                    return Ok(message);
                }
                self.handle_message(message).await?;
            }
        }
    }

    /// Asks for the rest of a stream whose events had ids. The request itself is not sent again.
    async fn resume_stream(&self, events: &mut EventStream) -> UpstreamResult<()> {
        if self.session.era != Era::Sessions || events.last_event_id.is_none() {
            return Err(stream_ended());
        }
        sleep(events.retry_delay.unwrap_or(DEFAULT_RESUME_DELAY).max(MIN_RESUME_DELAY)).await;
        let opened = self.transport.open_stream(self.session.headers.clone(), events.last_event_id.as_deref()).await;
        // The cause is only logged. As an error of its own it could pass for a request that was never read.
        events.resume(opened.map_err(|error| {
            self.transport.context.log_failure("resume a stream", &error);
            stream_ended()
        })?);
        Ok(())
    }
}

/// Tells the server that a request is cancelled, if it is dropped while it is armed.
struct CancelGuard<'a> {
    exchange: &'a Exchange<'a>,
    is_armed: bool,
}

impl Drop for CancelGuard<'_> {
    fn drop(&mut self) {
        if !self.is_armed {
            return;
        }
        let Exchange { transport, session, id, .. } = *self.exchange;
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});
        if let Some(pipe) = &session.pipe {
            return pipe.process.try_send(notice.to_string().into_bytes());
        }
        let url = session.post_url(&transport.context);
        let headers = session.headers.clone();
        let tasks = &transport.context.server.tasks;
        let transport = transport.clone();
        tasks.spawn(timeout(CANCEL_TIMEOUT, async move {
            let sending = async { transport.post(url?, headers, &notice, ConnectionUse::Pooled).await };
            if let Err(error) = sending.await {
                transport.context.log_failure("cancel a request", &error);
            }
        }));
    }
}

async fn next_in_inbox(inbox: &mut Option<InboxReceiver<'_>>) -> Option<Value> {
    inbox.as_mut()?.messages.recv().await
}

/// Reads past what follows an answer. A failure costs only the connection.
async fn drain(mut events: EventStream) {
    let mut drained_bytes = 0;
    while drained_bytes <= MAX_DRAINED_BYTES
        && let Ok(Some(event)) = events.next().await
    {
        drained_bytes += event.data.len();
    }
}

fn quote(body: &[u8]) -> String {
    String::from_utf8_lossy(&body[..body.len().min(MAX_QUOTED_BYTES)]).into_owned()
}

fn stream_ended() -> UpstreamError {
    UpstreamError::Broken("Its stream ended before the answer.".to_owned())
}
