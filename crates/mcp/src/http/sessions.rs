//! The sessions of the revisions that have them: each belongs to the agent that opened it.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use guichet_core::{conversation::ConversationKey, names::ConversationId};
use guichet_gate::{Gate, identity::Identity};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::{SessionManager, session::local::LocalSessionManager};

/// Few clients close their sessions, so past this an agent's stalest one is closed for it.
const MAX_SESSIONS_PER_AGENT: usize = 1000;

pub(super) struct Sessions {
    pub(super) manager: Arc<LocalSessionManager>,
    gate: Arc<Gate>,
    last_used: Mutex<HashMap<ConversationKey, Instant>>,
}

impl Sessions {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        let mut manager = LocalSessionManager::default();
        // A person may leave a chat open over the weekend.
        manager.session_config.keep_alive = None;
        // Keeping finished replies for resumption slows every later call in the session.
        manager.session_config.completed_cache_ttl = Duration::ZERO;
        // Clients of the earlier revisions take the empty event that announces the retry time for a message.
        manager.session_config.sse_retry = None;
        Self { manager: Arc::new(manager), gate, last_used: Mutex::default() }
    }

    /// Notes that `owner` has opened the session `id`.
    pub(super) async fn register(&self, owner: &Identity, id: ConversationId) {
        if let Some(stalest) = self.insert(&owner.conversation_key(id)) {
            self.close(&stalest).await;
        }
    }

    /// Returns the agent's stalest session, if the agent now has too many.
    fn insert(&self, new: &ConversationKey) -> Option<ConversationKey> {
        let mut last_used = self.last_used.lock();
        last_used.insert(new.clone(), Instant::now());
        let siblings = last_used.iter().filter(|(key, _)| key.agent == new.agent && key.project == new.project);
        if siblings.clone().count() <= MAX_SESSIONS_PER_AGENT {
            return None;
        }
        siblings.min_by_key(|(_, moment)| **moment).map(|(key, _)| key.clone())
    }

    /// Marks a session as used now, and says whether that agent has such a session.
    pub(super) fn touch(&self, key: &ConversationKey) -> bool {
        let mut last_used = self.last_used.lock();
        let Some(moment) = last_used.get_mut(key) else { return false };
        *moment = Instant::now();
        true
    }

    pub(super) async fn close(&self, key: &ConversationKey) {
        self.last_used.lock().remove(key);
        self.gate.end_conversation(key);
        if let Err(error) = self.manager.close_session(&key.id.as_str().into()).await {
            tracing::debug!(%error, "rmcp could not close a session.");
        }
    }
}
