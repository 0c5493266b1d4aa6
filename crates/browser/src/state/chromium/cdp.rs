//! The DevTools protocol over a pair of pipes: JSON messages, each ended by a zero byte.

use std::{collections::HashMap, sync::Arc};

pub(crate) use guichet_core::json::parse;
use guichet_core::json::without_lone_surrogates;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::{mpsc, oneshot},
};

const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The browser itself, or one page or frame process within it.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) id: Option<Arc<str>>,
    link: Arc<Link>,
}

struct Link {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: HashMap<u64, Waiter>,
    is_closed: bool,
}

struct Waiter {
    session: Option<Arc<str>>,
    reply: oneshot::Sender<CdpResult>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CdpError {
    /// The session, or all of Chromium, has ended.
    Gone,
    TooLarge,
    Refused(String),
}

pub(crate) type CdpResult = Result<Value, CdpError>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Incoming<'a> {
    id: Option<u64>,
    result: Option<Value>,
    error: Option<Value>,
    session_id: Option<&'a str>,
    method: Option<&'a str>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

/// Most events are of no interest, so their parameters are read only on demand.
pub(crate) struct Notice<'a> {
    pub(crate) session: Option<&'a str>,
    pub(crate) method: &'a str,
    params: &'a RawValue,
}

impl Notice<'_> {
    pub(crate) fn params(&self) -> Value {
        parse(self.params.get()).unwrap_or_default()
    }
}

/// A field of a message as text. An absent one is empty.
pub(crate) fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

impl Session {
    /// The browser's session, and the work of writing its messages to `pipe`.
    pub(crate) fn over<W: AsyncWrite + Unpin>(mut pipe: W) -> (Self, impl Future<Output = ()>) {
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        let writing = async move {
            let mut messages = Vec::new();
            while queue.recv_many(&mut messages, 256).await > 0 && pipe.write_all(&messages.concat()).await.is_ok() {
                messages.clear();
            }
        };
        (Self { id: None, link: Arc::new(Link { outgoing, calls: Mutex::default() }) }, writing)
    }

    pub(crate) fn child(&self, id: &str) -> Self {
        Self { id: Some(id.into()), link: self.link.clone() }
    }

    /// Sends at once, whether or not the reply is awaited, so that calls can follow each other without a pause.
    pub(crate) fn call(&self, method: &str, params: Value) -> impl Future<Output = CdpResult> + use<> {
        let (reply, replied) = oneshot::channel();
        let mut calls = self.link.calls.lock();
        calls.last_id += 1;
        let id = calls.last_id;
        let mut message = json!({"id": id, "method": method});
        message["params"] = params;
        if let Some(session) = &self.id {
            message["sessionId"] = (**session).into();
        }
        if !calls.is_closed && self.link.outgoing.send((message.to_string() + "\0").into_bytes()).is_ok() {
            calls.waiting.insert(id, Waiter { session: self.id.clone(), reply });
        }
        async { replied.await.unwrap_or(Err(CdpError::Gone)) }
    }

    pub(crate) fn send(&self, method: &str, params: Value) {
        drop(self.call(method, params));
    }

    /// Fails the calls that a crashed or detached session will never answer.
    pub(crate) fn abandon_calls(&self) {
        self.link.calls.lock().waiting.retain(|_, waiter| waiter.session != self.id);
    }

    pub(crate) fn close(&self) {
        *self.link.calls.lock() = Calls { is_closed: true, ..Calls::default() };
    }

    /// Reads until the pipe ends. An event has been handled before any later reply is seen.
    pub(crate) async fn read(&self, mut pipe: impl AsyncBufRead + Unpin, mut on_event: impl FnMut(Notice<'_>)) {
        let mut is_passing_over = false;
        loop {
            let mut bytes = Vec::new();
            if !matches!((&mut pipe).take(MAX_MESSAGE_BYTES as u64).read_until(0, &mut bytes).await, Ok(1..)) {
                return;
            }
            let is_whole = bytes.pop_if(|last| *last == 0).is_some();
            let message = String::from_utf8_lossy(&bytes);
            match (is_passing_over, is_whole) {
                (false, true) => self.deliver(&message, &mut on_event),
                (false, false) => {
                    let id = message.strip_prefix("{\"id\":").and_then(|rest| rest.split(',').next()?.parse().ok());
                    self.reply(id, Err(CdpError::TooLarge));
                }
                (true, _) => {}
            }
            is_passing_over = !is_whole;
        }
    }

    fn deliver(&self, message: &str, on_event: &mut impl FnMut(Notice<'_>)) {
        let repaired;
        let incoming = match serde_json::from_str::<Incoming<'_>>(message) {
            Ok(incoming) => Ok(incoming),
            Err(_) => {
                repaired = without_lone_surrogates(message);
                serde_json::from_str(&repaired)
            }
        };
        match incoming {
            Ok(Incoming { method: Some(method), params: Some(params), session_id: session, .. }) => {
                on_event(Notice { session, method, params });
            }
            Ok(Incoming { id, error: Some(error), .. }) => {
                self.reply(id, Err(CdpError::Refused(text(&error["message"]).to_owned())));
            }
            Ok(Incoming { id, result, .. }) => self.reply(id, Ok(result.unwrap_or_default())),
            Err(error) => tracing::debug!("Chromium sent a message that cannot be read: {error}"),
        }
    }

    fn reply(&self, id: Option<u64>, result: CdpResult) {
        if let Some(waiter) = id.and_then(|id| self.link.calls.lock().waiting.remove(&id)) {
            let _ = waiter.reply.send(result);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_oversized_reply_fails_its_own_call_only() {
        let (session, _writing) = Session::over(tokio::io::sink());
        let calls = [(); 3].map(|()| session.call("A.b", json!({})));
        let huge = "x".repeat(MAX_MESSAGE_BYTES);
        let input = format!("{{\"id\":1,\"result\":\"{huge}\"}}\0{{\"id\":2,\"result\":2}}\0");
        session.read(input.as_bytes(), |_| panic!("no event was sent")).await;
        session.close();
        assert_eq!(
            futures::future::join_all(calls).await,
            [Err(CdpError::TooLarge), Ok(json!(2)), Err(CdpError::Gone)]
        );
    }
}
