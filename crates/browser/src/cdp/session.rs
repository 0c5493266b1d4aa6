//! Sends commands, and gives each reply to the call that waits for it.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use super::command::{AnyCommand, Command, NoReply};

/// A handle on the browser itself, or on one page, frame process or worker within it.
#[derive(Clone)]
pub(crate) struct Session {
    /// The browser's own session has no id.
    id: Option<Arc<str>>,
    connection: Arc<Connection>,
}

/// What all the sessions of one Chromium share.
struct Connection {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    pending: HashMap<u64, PendingCall>,
    is_closed: bool,
}

struct PendingCall {
    session_id: Option<Arc<str>>,
    reply: oneshot::Sender<RawReply>,
}

/// A reply stays text until its caller reads it, so that a large one does not hold up the events behind it.
type RawReply = CdpResult<Box<RawValue>>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CdpError {
    /// The session, or all of Chromium, has ended.
    Gone,
    TooLarge,
    /// Chromium answered with this error message.
    Refused(String),
    /// The reply does not have the shape that the protocol gives it.
    Malformed {
        method: &'static str,
        cause: String,
    },
}

pub(crate) type CdpResult<T> = Result<T, CdpError>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OutgoingMessage<'a> {
    id: u64,
    method: &'a str,
    params: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
}

impl Session {
    /// Makes the browser's own session, which puts its messages in `outgoing`.
    pub(super) fn new(outgoing: mpsc::UnboundedSender<Vec<u8>>) -> Self {
        Self { id: None, connection: Arc::new(Connection { outgoing, calls: Mutex::default() }) }
    }

    pub(crate) fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// Returns another session of the same Chromium.
    pub(crate) fn with_id(&self, id: &str) -> Self {
        Self { id: Some(id.into()), connection: self.connection.clone() }
    }

    /// Sends at once, whether or not the reply is awaited, so that calls can follow each other without a pause.
    pub(crate) fn call<C: Command>(&self, command: C) -> impl Future<Output = CdpResult<C::Reply>> + use<C> {
        self.call_expecting(&command.into())
    }

    /// Calls a command of any type, and only learns whether it succeeded.
    pub(crate) fn call_any(&self, command: &AnyCommand) -> impl Future<Output = CdpResult<NoReply>> + use<> {
        self.call_expecting(command)
    }

    /// Sends a command whose reply nobody waits for.
    pub(crate) fn send(&self, command: impl Into<AnyCommand>) {
        self.write(&command.into(), None);
    }

    fn call_expecting<R: DeserializeOwned>(&self, command: &AnyCommand) -> impl Future<Output = CdpResult<R>> + use<R> {
        let method = command.method;
        let (sender, receiver) = oneshot::channel();
        self.write(command, Some(sender));
        async move {
            let reply = receiver.await.unwrap_or(Err(CdpError::Gone))?;
            serde_json::from_str(reply.get()).map_err(|error| malformed_reply(method, &error))
        }
    }

    fn write(&self, command: &AnyCommand, reply: Option<oneshot::Sender<RawReply>>) {
        let mut calls = self.connection.calls.lock();
        if calls.is_closed {
            return;
        }
        calls.last_id += 1;
        let id = calls.last_id;
        let message = OutgoingMessage { id, method: command.method, params: &command.params, session_id: self.id() };
        let mut bytes = serde_json::to_vec(&message).expect("a message holds only text and numbers");
        bytes.push(0);
        let is_queued = self.connection.outgoing.send(bytes).is_ok();
        if is_queued && let Some(reply) = reply {
            calls.pending.insert(id, PendingCall { session_id: self.id.clone(), reply });
        }
    }

    pub(super) fn complete_call(&self, id: u64, reply: CdpResult<&RawValue>) {
        let Some(call) = self.connection.calls.lock().pending.remove(&id) else { return };
        // The caller may have stopped waiting.
        let _ = call.reply.send(reply.map(RawValue::to_owned));
    }

    /// Fails the calls that a crashed or detached session will never answer.
    pub(crate) fn abandon_calls(&self) {
        self.connection.calls.lock().pending.retain(|_, call| call.session_id != self.id);
    }

    /// Fails the calls of every session, and all later ones.
    pub(crate) fn close(&self) {
        *self.connection.calls.lock() = Calls { is_closed: true, ..Calls::default() };
    }
}

impl PartialEq for Session {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

fn malformed_reply(method: &'static str, error: &serde_json::Error) -> CdpError {
    let cause = describe_without_content(error);
    tracing::warn!(method, cause, "A reply from Chromium cannot be read.");
    CdpError::Malformed { method, cause }
}

/// serde quotes a value of the wrong type, which may be a page's text. The name of a missing field is our own.
pub(super) fn describe_without_content(error: &serde_json::Error) -> String {
    let message = error.to_string();
    if message.starts_with("missing field") { message } else { format!("unexpected JSON at column {}", error.column()) }
}
