//! The sessions that are open, made at their first call and bounded in number.

use std::{collections::HashMap, sync::Arc};

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    names::ConversationId,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::identity::Identity;

/// Past this, the agent's conversation that has gone longest without a call ends.
pub(crate) const MAX_CONVERSATIONS_PER_AGENT: usize = 1000;

#[derive(Default)]
pub(crate) struct Conversations {
    open: Mutex<HashMap<ConversationKey, OpenConversation>>,
}

struct OpenConversation {
    conversation: Arc<Conversation>,
    last_call: Instant,
}

impl Conversations {
    pub(crate) fn get_or_open(&self, identity: &Identity, id: ConversationId) -> Arc<Conversation> {
        // Each call of a chat counts as one of its connection, which therefore outlasts its chats.
        let connection = id.connection().map(|connection| self.get_or_open(identity, connection));
        let key = identity.conversation_key(id);
        let mut open = self.open.lock();
        if let Some(entry) = open.get_mut(&key) {
            entry.last_call = Instant::now();
            return entry.conversation.clone();
        }
        let siblings = open.iter().filter(|(other, _)| is_same_agent(other, &key));
        if siblings.clone().count() >= MAX_CONVERSATIONS_PER_AGENT
            && let Some(stalest) = siblings.min_by_key(|(_, entry)| entry.last_call).map(|(key, _)| key.clone())
            && let Some(entry) = open.remove(&stalest)
        {
            entry.conversation.ended.cancel();
        }
        let conversation = Arc::new(match connection {
            Some(connection) => connection.new_chat(key.clone()),
            None => Conversation::new(key.clone(), identity.project.clone()),
        });
        open.insert(key, OpenConversation { conversation: conversation.clone(), last_call: Instant::now() });
        conversation
    }

    pub(crate) fn list(&self) -> Vec<Arc<Conversation>> {
        self.open.lock().values().map(|entry| entry.conversation.clone()).collect()
    }

    pub(crate) fn end_for_one_user(&self, key: &ConversationKey) {
        self.end_where(|other| other.user == key.user && is_same_or_its_chat(other, key));
    }

    pub(crate) fn end_for_all_users(&self, key: &ConversationKey) {
        self.end_where(|other| is_same_or_its_chat(other, key));
    }

    fn end_where(&self, is_ending: impl Fn(&ConversationKey) -> bool) {
        for (_, entry) in self.open.lock().extract_if(|key, _| is_ending(key)) {
            entry.conversation.ended.cancel();
        }
    }
}

fn is_same_agent(a: &ConversationKey, b: &ConversationKey) -> bool {
    a.agent == b.agent && a.project == b.project
}

fn is_same_or_its_chat(candidate: &ConversationKey, key: &ConversationKey) -> bool {
    is_same_agent(candidate, key) && (candidate.id == key.id || candidate.id.connection().as_ref() == Some(&key.id))
}
