//! Limits how many scripts each agent runs at once.

use std::sync::Arc;

use guichet_core::{conversation::ConversationKey, error::ToolError, tool::limiter::ConcurrencyLimiter};
use tokio::sync::Semaphore;

/// An agent may have this many processes for its scripts, and as many again for the scripts that those start.
const MAX_PROCESSES_PER_AGENT: usize = 32;

#[derive(Default)]
pub(crate) struct ProcessSlots {
    top_level: ConcurrencyLimiter,
    nested: ConcurrencyLimiter,
}

impl ProcessSlots {
    pub(crate) fn top_level(&self, key: &ConversationKey) -> Arc<Semaphore> {
        self.top_level.slots(key.agent_key(), MAX_PROCESSES_PER_AGENT)
    }

    pub(crate) fn nested(&self, key: &ConversationKey) -> Arc<Semaphore> {
        self.nested.slots(key.agent_key(), MAX_PROCESSES_PER_AGENT)
    }
}

pub(crate) fn too_many_scripts_error() -> ToolError {
    ToolError::failed(format!(
        "This agent has {MAX_PROCESSES_PER_AGENT} scripts running, which is the limit. Wait for some to end."
    ))
}
