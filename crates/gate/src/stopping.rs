//! Holds an agent to the operator's stop.

use guichet_core::{
    conversation::ConversationKey,
    error::{Refusal, ToolError, ToolResult},
};

use crate::Gate;

impl Gate {
    /// Whether calls can be checked and audited. It answers at once.
    pub fn is_healthy(&self) -> bool {
        self.store.is_healthy()
    }

    /// Ends the sessions of the agents that are stopped, and with them their calls, requests, tasks and tabs.
    pub async fn enforce_stops(&self) {
        self.store.stops.reload().await;
        for conversation in self.conversations() {
            let key = &conversation.key;
            if self.store.stops.has(&key.project, &key.agent).await.is_ok_and(|is_stopped| is_stopped) {
                self.end(key);
            }
        }
    }

    pub(crate) async fn refuse_if_stopped(&self, key: &ConversationKey) -> ToolResult<()> {
        let message = "The operator has stopped this agent, and none of its calls run. Tell the user, and do not try \
                       another way.";
        match self.store.stops.has(&key.project, &key.agent).await? {
            true => Err(ToolError::refused(Refusal::Stopped, message)),
            false => Ok(()),
        }
    }
}
