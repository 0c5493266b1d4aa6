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

pub(crate) struct Sessions {
    pub(crate) manager: Arc<LocalSessionManager>,
    gate: Arc<Gate>,
    last_used: Mutex<HashMap<ConversationKey, Instant>>,
}

impl Sessions {
    pub(crate) fn new(gate: Arc<Gate>) -> Self {
        let mut manager = LocalSessionManager::default();
        // A person may leave a chat open over the weekend.
        manager.session_config.keep_alive = None;
        // Keeping finished replies for resumption slows every later call in the session.
        manager.session_config.completed_cache_ttl = Duration::ZERO;
        // Clients of the earlier revisions take the empty event that announces the retry time for a message.
        manager.session_config.sse_retry = None;
        Self { manager: Arc::new(manager), gate, last_used: Mutex::default() }
    }

    pub(crate) async fn opened(&self, owner: &Identity, id: ConversationId) {
        let key = owner.conversation(id);
        let stalest = {
            let mut last_used = self.last_used.lock();
            last_used.insert(key.clone(), Instant::now());
            let siblings =
                last_used.iter().filter(|(other, _)| other.agent == key.agent && other.project == key.project);
            let is_full = siblings.clone().count() > MAX_SESSIONS_PER_AGENT;
            siblings.min_by_key(|(_, moment)| **moment).filter(|_| is_full).map(|(key, _)| key.clone())
        };
        if let Some(stalest) = stalest {
            self.close(&stalest).await;
        }
    }

    /// Whether that agent has such a session.
    pub(crate) fn touch(&self, key: &ConversationKey) -> bool {
        self.last_used.lock().get_mut(key).map(|moment| *moment = Instant::now()).is_some()
    }

    pub(crate) async fn close(&self, key: &ConversationKey) {
        self.last_used.lock().remove(key);
        self.gate.end(key);
        let _ = self.manager.close_session(&key.id.as_str().into()).await;
    }
}
