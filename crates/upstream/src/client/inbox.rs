//! Hands each message from a session's own stream to the request that it is for.

use std::{collections::BTreeMap, sync::Arc};

use guichet_core::conversation::Conversation;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{broadcast, mpsc},
    task::JoinHandle,
};
use tokio_util::task::AbortOnDropHandle;

pub(super) const RESOURCE_UPDATED: &str = "notifications/resources/updated";
const MAX_QUEUED_MESSAGES: usize = 64;
const MAX_QUEUED_UPDATES: usize = 32;

pub(crate) struct Inbox {
    /// Holds the open requests by their ids, until no more messages can come.
    requests: Mutex<Option<BTreeMap<u64, OpenRequest>>>,
    /// Carries the URIs of resources that have changed.
    updates: broadcast::Sender<String>,
    listener: Mutex<ListenerState>,
}

struct OpenRequest {
    /// A ping has none, and gets only its own answer.
    conversation: Option<Arc<Conversation>>,
    messages: mpsc::Sender<Value>,
}

enum ListenerState {
    NotStarted,
    Started(AbortOnDropHandle<()>),
    /// The server has no stream of its own.
    Unsupported,
}

/// Receives the messages for one request until it is dropped.
pub(super) struct InboxReceiver<'a> {
    inbox: &'a Inbox,
    request_id: u64,
    pub(super) messages: mpsc::Receiver<Value>,
}

impl Default for Inbox {
    fn default() -> Self {
        Self {
            requests: Mutex::new(Some(BTreeMap::new())),
            updates: broadcast::Sender::new(MAX_QUEUED_UPDATES),
            listener: Mutex::new(ListenerState::NotStarted),
        }
    }
}

impl Drop for InboxReceiver<'_> {
    fn drop(&mut self) {
        if let Some(requests) = &mut *self.inbox.requests.lock() {
            requests.remove(&self.request_id);
        }
    }
}

impl Inbox {
    pub(super) fn register_request(
        &self,
        request_id: u64,
        conversation: Option<&Arc<Conversation>>,
    ) -> InboxReceiver<'_> {
        let (sender, messages) = mpsc::channel(MAX_QUEUED_MESSAGES);
        if let Some(requests) = &mut *self.requests.lock() {
            requests.insert(request_id, OpenRequest { conversation: conversation.cloned(), messages: sender });
        }
        InboxReceiver { inbox: self, request_id, messages }
    }

    /// Tells every request, also a later one, that no more messages will come.
    pub(super) fn close_requests(&self) {
        *self.requests.lock() = None;
    }

    pub(crate) fn subscribe_to_updates(&self) -> broadcast::Receiver<String> {
        self.updates.subscribe()
    }

    pub(super) fn announce_update(&self, uri: &str) {
        // Nobody need be subscribed.
        let _ = self.updates.send(uri.to_owned());
    }

    /// The task is stopped when the inbox is dropped, or when another takes its place.
    pub(super) fn set_listener(&self, task: JoinHandle<()>) {
        *self.listener.lock() = ListenerState::Started(AbortOnDropHandle::new(task));
    }

    pub(super) fn mark_stream_unsupported(&self) {
        *self.listener.lock() = ListenerState::Unsupported;
    }

    /// Whether nothing is being missed: the stream is open, or the server has none.
    pub(crate) fn is_listening(&self) -> bool {
        match &*self.listener.lock() {
            ListenerState::NotStarted => false,
            ListenerState::Started(task) => !task.is_finished(),
            ListenerState::Unsupported => true,
        }
    }

    /// Gives back a message that no request takes.
    pub(super) async fn deliver(&self, message: Value) -> Result<(), Value> {
        if message["method"] == RESOURCE_UPDATED {
            if let Some(uri) = message["params"]["uri"].as_str() {
                self.announce_update(uri);
            }
            return Ok(());
        }
        match self.recipient(&message) {
            Some(recipient) => recipient.send(message).await.map_err(|unsent| unsent.0),
            None => Err(message),
        }
    }

    /// A message that names no request is for the latest, unless it could be for another conversation's.
    fn recipient(&self, message: &Value) -> Option<mpsc::Sender<Value>> {
        let is_answer = message.get("method").is_none();
        let request_id = if is_answer { message.get("id") } else { message["params"].get("progressToken") };
        let requests = self.requests.lock();
        let requests = requests.as_ref()?;
        if let Some(id) = request_id {
            let id = id.as_u64().or_else(|| id.as_str()?.parse().ok())?;
            return Some(requests.get(&id)?.messages.clone());
        }
        let mut calls = requests.values().filter_map(|request| Some((&request.conversation.as_ref()?.key, request)));
        let (conversation, latest) = calls.next_back()?;
        let is_clear = calls.all(|(other, _)| other == conversation);
        if is_clear { Some(latest.messages.clone()) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use guichet_core::{conversation::ConversationKey, names::AgentName, settings::project::Project};
    use serde_json::json;
    use tokio::sync::watch;

    use super::*;

    fn conversation(id: &str) -> Arc<Conversation> {
        let project = Project::named("shop".parse().unwrap());
        let key = ConversationKey {
            project: project.name.clone(),
            agent: AgentName::local(),
            user: None,
            id: id.parse().unwrap(),
        };
        Arc::new(Conversation::new(key, watch::channel(Arc::new(project)).1))
    }

    #[tokio::test]
    async fn a_question_that_could_be_for_either_of_two_conversations_goes_to_neither() {
        let inbox = Inbox::default();
        let _requests =
            [inbox.register_request(1, Some(&conversation("a"))), inbox.register_request(2, Some(&conversation("b")))];
        let question = json!({"id": 1, "method": "roots/list"});
        assert_eq!(inbox.deliver(question.clone()).await, Err(question));
    }

    #[tokio::test]
    async fn a_ping_does_not_take_the_question_of_a_call() {
        let inbox = Inbox::default();
        let mut call = inbox.register_request(1, Some(&conversation("a")));
        let _ping = inbox.register_request(2, None);
        let question = json!({"id": 1, "method": "roots/list"});
        inbox.deliver(question.clone()).await.unwrap();
        assert_eq!(call.messages.try_recv(), Ok(question));
    }

    #[tokio::test]
    async fn a_message_goes_to_the_request_that_it_names_or_else_to_the_latest() {
        let inbox = Inbox::default();
        let mut first = inbox.register_request(1, Some(&conversation("a")));
        let mut latest = inbox.register_request(2, Some(&conversation("a")));
        let answer = json!({"id": 1, "result": {}});
        let question = json!({"id": 1, "method": "roots/list"});
        inbox.deliver(answer.clone()).await.unwrap();
        inbox.deliver(question.clone()).await.unwrap();
        assert_eq!(first.messages.try_recv(), Ok(answer));
        assert_eq!(latest.messages.try_recv(), Ok(question));
    }

    #[tokio::test]
    async fn a_message_for_a_request_that_has_ended_is_given_back() {
        let inbox = Inbox::default();
        drop(inbox.register_request(1, Some(&conversation("a"))));
        assert_eq!(inbox.deliver(json!({"id": 1})).await, Err(json!({"id": 1})));
    }
}
