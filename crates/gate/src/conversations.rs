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
    open: Mutex<HashMap<ConversationKey, (Arc<Conversation>, Instant)>>,
}

impl Conversations {
    pub(crate) fn enter(&self, identity: &Identity, id: ConversationId) -> Arc<Conversation> {
        let key = identity.conversation(id);
        let mut open = self.open.lock();
        if let Some((conversation, last_call)) = open.get_mut(&key) {
            *last_call = Instant::now();
            return conversation.clone();
        }
        let siblings = open.iter().filter(|(other, _)| other.agent == key.agent && other.project == key.project);
        if siblings.clone().count() >= MAX_CONVERSATIONS_PER_AGENT
            && let Some(stalest) = siblings.min_by_key(|(_, (_, last_call))| *last_call).map(|(key, _)| key.clone())
            && let Some((conversation, _)) = open.remove(&stalest)
        {
            conversation.ended.cancel();
        }
        let conversation = Arc::new(Conversation::new(key.clone(), identity.project.clone()));
        open.insert(key, (conversation.clone(), Instant::now()));
        conversation
    }

    pub(crate) fn all(&self) -> Vec<Arc<Conversation>> {
        self.open.lock().values().map(|(conversation, _)| conversation.clone()).collect()
    }

    pub(crate) fn end_for_one_user(&self, key: &ConversationKey) {
        if let Some((conversation, _)) = self.open.lock().remove(key) {
            conversation.ended.cancel();
        }
    }

    /// For every user.
    pub(crate) fn end(&self, key: &ConversationKey) {
        let is_meant = |it: &ConversationKey| (&it.id, &it.agent, &it.project) == (&key.id, &key.agent, &key.project);
        for (_, (conversation, _)) in self.open.lock().extract_if(|other, _| is_meant(other)) {
            conversation.ended.cancel();
        }
    }
}
