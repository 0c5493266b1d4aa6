//! Bounds what requests that nobody answers add to the audit log. Each is kept whole, and costs its agent nothing.

use std::{collections::HashMap, sync::Arc, time::Duration};

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    names::AgentKey,
    spec::{Arguments, ToolSpec},
    tool::call::Call,
};
use guichet_store::audit::MAX_ARGUMENT_CHARS;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::OnceCell, time::Instant};

use super::retention::MAX_REFUSED_CHARS;

/// Limits the requests that go unanswered within [`BUDGET_WINDOW`].
const MAX_UNANSWERED_BYTES_PER_AGENT: usize = 16 << 20;
const BUDGET_WINDOW: Duration = Duration::from_secs(60 * 60);

#[derive(Default)]
pub(crate) struct UnansweredBudget(Mutex<HashMap<AgentKey, Vec<Arc<UnansweredRequest>>>>);

/// Identical calls share one of these.
pub(crate) struct UnansweredRequest {
    digest: blake3::Hash,
    bytes: usize,
    made_at: Instant,
    /// The row that keeps the request whole, once a call has ended without an answer.
    pub(super) first_row: OnceCell<i64>,
}

impl UnansweredBudget {
    /// Counts a request that is about to be shown, or refuses it. One that is too small to count gives `None`.
    pub(crate) fn admit(
        &self,
        call: &Call,
        spec: &ToolSpec,
        arguments: &Arguments,
    ) -> ToolResult<Option<Arc<UnansweredRequest>>> {
        let key = &call.conversation.key;
        let content = json!([key.user, key.id, spec.name, arguments, *call.scripts]).to_string();
        if content.len() <= MAX_ARGUMENT_CHARS {
            return Ok(None);
        }
        let digest = blake3::hash(content.as_bytes());
        let mut agents = self.0.lock();
        let requests = agents.entry(key.agent_key()).or_default();
        requests.retain(still_counts);
        if let Some(identical) = requests.iter().find(|request| request.digest == digest) {
            return Ok(Some(identical.clone()));
        }
        let used_bytes: usize = requests.iter().map(|request| request.bytes).sum();
        if used_bytes < MAX_UNANSWERED_BYTES_PER_AGENT {
            let request =
                UnansweredRequest { digest, bytes: content.len(), made_at: Instant::now(), first_row: OnceCell::new() };
            let request = Arc::new(request);
            requests.push(request.clone());
            return Ok(Some(request));
        }
        // A refusal would keep as much of it.
        if content.len() <= MAX_REFUSED_CHARS {
            return Ok(None);
        }
        let message = format!(
            "This call did not run, and the operator was not asked: {} MiB of this agent's requests went unanswered \
             in the last hour. Send less than {} kB in the call, or try again later.",
            MAX_UNANSWERED_BYTES_PER_AGENT >> 20,
            MAX_REFUSED_CHARS / 1000,
        );
        Err(ToolError::refused(Refusal::RateLimited, message))
    }
}

/// A request that no call holds and that left no row was answered in time, or was never shown.
fn still_counts(request: &Arc<UnansweredRequest>) -> bool {
    let is_awaited = Arc::strong_count(request) > 1;
    is_awaited || request.first_row.initialized() && request.made_at.elapsed() < BUDGET_WINDOW
}
