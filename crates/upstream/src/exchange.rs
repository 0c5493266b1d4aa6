//! One JSON-RPC request, and all that comes before its answer.

use std::{sync::atomic::Ordering, time::Duration};

use hyper::{
    HeaderMap, Method, Response,
    body::Incoming,
    header::{ACCEPT, CONTENT_TYPE, HeaderValue},
};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};
use url::Url;

use crate::{
    events::{Events, is_stream, whole},
    failure::{Attempt, Failure, MAX_MESSAGE_BYTES, NO_SUCH_METHOD},
    headers::{SESSION, mirror},
    inbox::Letterbox,
    link::{Caller, Lasting},
    session::{Era, Session},
    upstream_request::UpstreamRequest,
};

#[derive(Serialize)]
struct Request<'a> {
    jsonrpc: &'static str,
    id: u64,
    method: &'a str,
    params: Params<'a>,
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(flatten)]
    given: &'a Map<String, Value>,
    #[serde(rename = "_meta", skip_serializing_if = "Map::is_empty")]
    meta: Map<String, Value>,
}

/// Cancels a request that is dropped before its answer.
struct Unanswered<'a> {
    caller: &'a Caller,
    session: Option<&'a Session>,
    id: u64,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let Some(session) = self.session else { return };
        let caller = self.caller.clone();
        let endpoint = session.endpoint.clone();
        let headers = session.headers.clone();
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": self.id}});
        self.caller.link.tasks.spawn(timeout(Duration::from_secs(5), async move {
            caller.post(endpoint.map_or_else(|| caller.url(), Ok)?, headers, &notice, Lasting::No).await.map(drop)
        }));
    }
}

pub(crate) fn messages_in(json: &[u8]) -> serde_json::Result<Vec<Value>> {
    let json = str::from_utf8(json).map_err(serde::de::Error::custom)?;
    Ok(match guichet_core::json::parse(json.strip_prefix('\u{feff}').unwrap_or(json))? {
        Value::Array(batch) => batch.into_iter().filter(Value::is_object).collect(),
        one @ Value::Object(_) => vec![one],
        _ => Vec::new(),
    })
}

/// The reply to a request of the server's that no client is there for.
pub(crate) fn unanswerable(request: &Value) -> Option<Value> {
    let id = request.get("id")?;
    Some(match request.get("method")?.as_str() {
        Some("ping") => json!({"jsonrpc": "2.0", "id": id, "result": {}}),
        _ => {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": NO_SUCH_METHOD, "message": "The client cannot answer this."}})
        }
    })
}

pub(crate) async fn refusal(response: Response<Incoming>) -> Failure {
    let status = response.status();
    let body = timeout(Duration::from_secs(2), whole(response.into_body(), 1 << 16)).await;
    Failure::Status(status, String::from_utf8_lossy(&body.ok().and_then(Result::ok).unwrap_or_default()).into_owned())
}

fn is_answer(message: &Value, id: u64) -> bool {
    let is_ours = message["id"] == id || message["id"].as_str().is_some_and(|text| text.parse() == Ok(id));
    is_ours && message.get("method").is_none()
}

/// Some servers send both `result` and `error`, one of them null.
fn outcome(mut answer: Value) -> Attempt<Value> {
    match (answer["error"].take(), answer["result"].take()) {
        (Value::Null, result @ Value::Object(_)) => Ok(result),
        (Value::Null, Value::Null) => Ok(json!({})),
        (Value::Null, bare) => Ok(json!({"content": bare})),
        (Value::String(message), _) => Err(Failure::Rpc(json!({"message": message}))),
        (error, _) => Err(Failure::Rpc(error)),
    }
}

impl Caller {
    pub(crate) async fn post(
        &self,
        url: Url,
        mut headers: HeaderMap,
        message: &impl Serialize,
        lasting: Lasting,
    ) -> Attempt<Response<Incoming>> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let body = serde_json::to_vec(message).map_err(|error| Failure::ours(error.to_string()))?;
        self.send(Method::POST, url, headers, body.into(), lasting).await
    }

    /// Sends a notification or a reply. Whether the server likes it changes nothing.
    pub(crate) async fn tell(&self, session: &Session, message: Value) -> Attempt<()> {
        let url = session.endpoint.clone().map_or_else(|| self.url(), Ok)?;
        self.post(url, session.headers.clone(), &message, Lasting::No).await.map(drop)
    }

    /// The result, and the session id that came with it.
    pub(crate) async fn exchange(
        &self,
        session: &Session,
        upstream_request: &UpstreamRequest<'_>,
    ) -> Attempt<(Value, Option<HeaderValue>)> {
        let id = self.link.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        // In the stateless era, closing the connection cancels. A handshake is never cancelled.
        let is_told = session.era != Era::Stateless && upstream_request.method != "initialize";
        let mut unanswered = Unanswered { caller: self, session: is_told.then_some(session), id };
        let outcome = self.converse(session, upstream_request, id).await;
        unanswered.session = None;
        outcome
    }

    async fn converse(
        &self,
        session: &Session,
        upstream_request: &UpstreamRequest<'_>,
        id: u64,
    ) -> Attempt<(Value, Option<HeaderValue>)> {
        let url = session.endpoint.clone().map_or_else(|| self.url(), Ok)?;
        let mut headers = session.headers.clone();
        if session.era == Era::Stateless {
            mirror(upstream_request, &mut headers);
        }
        let params = Params { given: &upstream_request.params, meta: upstream_request.meta(self, session.era, id) };
        let request = Request { jsonrpc: "2.0", id, method: upstream_request.method, params };
        let mut letterbox = (session.has_id() || session.endpoint.is_some()).then(|| session.inbox.expect(id));

        // A server may ask its questions on the session's stream before it has begun this answer.
        let mut posted = std::pin::pin!(self.post(url, headers, &request, upstream_request.lasting));
        let response = loop {
            tokio::select! {
                response = &mut posted => break response?,
                Some(letter) = next_letter(&mut letterbox) => if is_answer(&letter, id) {
                    // Dropping the POST would cost its connection.
                    let finish = async { whole(posted.await.ok()?.into_body(), 1 << 16).await.ok() };
                    let _ = timeout(Duration::from_millis(100), finish).await;
                    return Ok((outcome(letter)?, None));
                } else { Box::pin(upstream_request.hear(self, session, letter)).await? },
            }
        };
        let status = response.status();
        let new_id = response.headers().get(SESSION).cloned();
        let events = match response {
            response if session.endpoint.is_some() && status.is_success() => {
                whole(response.into_body(), MAX_MESSAGE_BYTES).await.map(|_| None)?
            }
            response if is_stream(&response) => Some(Events::new(response)),
            response => {
                let body = whole(response.into_body(), MAX_MESSAGE_BYTES).await?;
                let text = || String::from_utf8_lossy(&body[..body.len().min(4000)]).into_owned();
                let is_about_it = |it: &Value| {
                    is_answer(it, id) || status.is_success() && it["error"].is_object() && it["id"].is_null()
                };
                let is_gone = session.has_id() && crate::request::says_session_is_gone(status, &body);
                return match messages_in(&body).map(|all| all.into_iter().find(is_about_it)) {
                    Ok(Some(answer)) if !is_gone || Box::pin(self.still_knows(session, upstream_request)).await => {
                        Ok((outcome(answer)?, new_id))
                    }
                    Err(error) if status.is_success() => {
                        Err(Failure::Broken(format!("This cannot be read as JSON ({error}): {}", text())))
                    }
                    _ if status.is_success() => {
                        Err(Failure::Broken(format!("This is no answer to the request: {}", text())))
                    }
                    _ => Err(Failure::Status(status, text())),
                };
            }
        };
        Ok((outcome(Box::pin(self.await_answer(session, upstream_request, id, events, letterbox)).await?)?, new_id))
    }

    /// An answer that seems to say that the session is gone may be a tool's own error, from a call that has run.
    async fn still_knows(&self, session: &Session, upstream_request: &UpstreamRequest<'_>) -> bool {
        let is_gone = |failure| crate::request::is_stale(session, &failure);
        upstream_request.method != "ping"
            && !self.exchange(session, &UpstreamRequest::new("ping", Map::new())).await.is_err_and(is_gone)
    }

    async fn await_answer(
        &self,
        session: &Session,
        upstream_request: &UpstreamRequest<'_>,
        id: u64,
        mut events: Option<Events>,
        mut letterbox: Option<Letterbox<'_>>,
    ) -> Attempt<Value> {
        let ended = || Failure::Broken("Its stream ended before the answer.".to_owned());
        loop {
            let messages = match &mut events {
                None => vec![next_letter(&mut letterbox).await.ok_or_else(ended)?],
                Some(events) => tokio::select! {
                    Some(letter) = next_letter(&mut letterbox) => vec![letter],
                    event = events.next() => match event {
                        Ok(Some(event)) => messages_in(&event.data).unwrap_or_default(),
                        Err(large @ Failure::TooLarge(_)) => return Err(large),
                        Ok(None) | Err(_) => {
                            self.resume(session, events).await.ok_or_else(ended)?;
                            continue;
                        }
                    },
                },
            };
            for message in messages {
                if is_answer(&message, id) {
                    events.into_iter().for_each(Events::finish);
                    return Ok(message);
                }
                upstream_request.hear(self, session, message).await?;
            }
        }
    }

    /// Asks for the rest of a stream whose events had ids. The request itself is not sent again.
    async fn resume(&self, session: &Session, events: &mut Events) -> Option<()> {
        let last_id = events.parser.last_id.clone().filter(|_| session.era == Era::Sessions)?;
        sleep(events.parser.retry.unwrap_or(Duration::from_millis(250)).max(Duration::from_millis(50))).await;
        events.resume(self.get(session.headers.clone(), Some(&last_id)).await.ok()?);
        Some(())
    }
}

async fn next_letter(letterbox: &mut Option<Letterbox<'_>>) -> Option<Value> {
    letterbox.as_mut()?.letters.recv().await
}
