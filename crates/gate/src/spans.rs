//! Tells of each call as a span of its caller's trace. A span has names and times, and no argument or result.

use std::time::SystemTime;

use guichet_core::{conversation::ConversationKey, spec::ToolSpec, tool::call::Call, trace::Trace};
use guichet_store::random;
use tokio::sync::mpsc;

use crate::Gate;

/// While this many wait to be sent, others are dropped.
const MAX_QUEUED_SPANS: usize = 4096;

pub struct Span {
    pub trace: Trace,
    pub parent: Option<u64>,
    pub conversation: ConversationKey,
    /// Its server and its name, if there is such a tool.
    pub tool: Option<(String, String)>,
    pub is_nested: bool,
    pub audit_id: Option<i64>,
    /// `ok`, `error`, or the refusal.
    pub outcome: &'static str,
    pub times: [SystemTime; 2],
}

impl Gate {
    /// From now on, calls are traced. It gives the spans to its first caller only.
    pub fn spans(&self) -> mpsc::Receiver<Span> {
        let (sender, spans) = mpsc::channel(MAX_QUEUED_SPANS);
        let _ = self.spans.set(sender);
        spans
    }

    pub(crate) fn begin_span(&self, parent: Option<Trace>) -> Option<Trace> {
        self.spans.get()?;
        let new = || Trace { id: u128::from_le_bytes(random::bytes()) | 1, span: 0, is_sampled: true };
        Some(Trace { span: u64::from_le_bytes(random::bytes()) | 1, ..parent.unwrap_or_else(new) })
    }

    pub(crate) fn end_span(&self, call: &Call, spec: Option<&ToolSpec>, outcome: &'static str) {
        let Some((spans, trace)) = self.spans.get().zip(call.trace.filter(|trace| trace.is_sampled)) else { return };
        let now = SystemTime::now();
        let _ = spans.try_send(Span {
            trace,
            parent: call.caller_context.trace.map(|parent| parent.span),
            conversation: call.conversation.key.clone(),
            tool: spec.map(|spec| (spec.server.clone(), spec.name.clone())),
            is_nested: call.is_nested(),
            audit_id: call.id,
            outcome,
            times: [now - call.arrived.elapsed(), now],
        });
    }
}
