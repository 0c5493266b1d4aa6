//! Remembers what a client's session needs in order to go on with another server.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

const INVALID_REQUEST: i32 = -32600;
const INTERRUPTED: &str = "Guichet stopped during this request, which may or may not have taken effect. Check that \
    before you repeat it. The next request reconnects.";

/// The relay reads only this much of a message. A line that is no message has none of it.
#[derive(Default, Deserialize)]
pub(crate) struct Head {
    pub(crate) id: Option<Value>,
    pub(crate) method: Option<String>,
    params: Option<Params>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    request_id: Option<Value>,
}

impl Head {
    pub(crate) fn of(line: &[u8]) -> Self {
        serde_json::from_slice(line).unwrap_or_default()
    }

    fn cancelled_request(&self) -> Option<&Value> {
        let id = self.params.as_ref()?.request_id.as_ref();
        if self.method.as_deref()? == "notifications/cancelled" { id } else { None }
    }
}

#[derive(Default)]
pub(crate) struct Session {
    pub(crate) is_connected: bool,
    /// The client's `initialize`. A client of the stateless revision sends none.
    pub(crate) handshake: Option<Vec<u8>>,
    /// These requests stay open for as long as the client listens, so the next server gets them too.
    pub(crate) subscriptions: HashMap<Value, Vec<u8>>,
    client_requests: HashSet<Value>,
    server_requests: HashSet<Value>,
}

impl Session {
    pub(crate) fn note_from_client(&mut self, head: &Head, line: &[u8]) {
        match (head.method.as_deref(), &head.id) {
            (Some("subscriptions/listen"), Some(id)) => {
                self.subscriptions.insert(id.clone(), line.to_owned());
            }
            (Some(method), Some(id)) => {
                if method == "initialize" {
                    self.handshake = Some(line.to_owned());
                }
                self.client_requests.insert(id.clone());
            }
            (None, Some(id)) => {
                self.server_requests.remove(id);
            }
            (_, None) => head.cancelled_request().into_iter().for_each(|id| self.end_client_request(id)),
        }
    }

    pub(crate) fn note_from_server(&mut self, head: &Head) {
        match (&head.method, &head.id) {
            (Some(_), Some(id)) => {
                self.server_requests.insert(id.clone());
            }
            (None, Some(id)) => self.end_client_request(id),
            (_, None) => {
                if let Some(id) = head.cancelled_request() {
                    self.server_requests.remove(id);
                }
            }
        }
    }

    fn end_client_request(&mut self, id: &Value) {
        self.client_requests.remove(id);
        self.subscriptions.remove(id);
    }

    /// Returns the messages that end, for the client, all that the lost server left open. The next server uses the
    /// same ids for its questions, so the old questions are withdrawn.
    pub(crate) fn disconnect(&mut self) -> Vec<Value> {
        self.is_connected = false;
        let withdraw = |id| json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});
        let failures = self.client_requests.drain().map(|id| error_reply(&id, INTERRUPTED));
        self.server_requests.drain().map(withdraw).chain(failures).collect()
    }
}

pub(crate) fn error_reply(id: &Value, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": INVALID_REQUEST, "message": message}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_still_open_is_ended_with_the_server() {
        let mut session = Session::default();
        for line in [
            r#"{"id": 1, "method": "tools/call"}"#,
            r#"{"id": 2, "method": "tools/call"}"#,
            r#"{"id": "3", "method": "tools/call"}"#,
            r#"{"id": 4, "method": "subscriptions/listen"}"#,
            r#"{"method": "notifications/cancelled", "params": {"requestId": 2}}"#,
        ] {
            session.note_from_client(&Head::of(line.as_bytes()), line.as_bytes());
        }
        session.note_from_server(&Head::of(br#"{"id": 1, "result": {}}"#));
        session.note_from_server(&Head::of(br#"{"id": "3", "method": "elicitation/create"}"#));

        let withdrawal = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "3"}});
        assert_eq!(session.disconnect(), [withdrawal, error_reply(&json!("3"), INTERRUPTED)]);
        assert_eq!(Vec::from_iter(session.subscriptions.into_keys()), [json!(4)]);
    }
}
