//! Gives each call a tracing span. The log's lines carry its fields, and it is exported if a collector is named.
//! A span has names and times, and no argument or result.

use guichet_core::{spec::ToolSpec, tool::call::Call, trace::Trace};
use opentelemetry::{
    Context, TraceFlags,
    trace::{SpanContext, TraceContextExt, TraceState},
};
use tracing::{
    Span,
    field::{Empty, display},
};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::outcome::SUCCESS_LABEL;

/// Opens the span of a call, under that of its caller. The fields have the names of OpenTelemetry's conventions.
pub(crate) fn open_call_span(call: &Call, spec: Option<&ToolSpec>) -> Span {
    let key = &call.conversation.key;
    let span = tracing::info_span!(
        parent: None,
        "call",
        guichet.project = key.project.as_str(),
        gen_ai.agent.name = key.agent.as_str(),
        gen_ai.conversation.id = key.id.as_str(),
        guichet.server = spec.map(|spec| spec.server.as_str()),
        gen_ai.tool.name = spec.map(|spec| spec.name.as_str()),
        guichet.audit_id = Empty,
        "error.type" = Empty,
        otel.name = Empty,
        otel.kind = Empty,
        otel.status_code = Empty,
    );
    let parent = call.caller_context.trace.map_or_else(Context::new, as_remote_parent);
    let is_exported = span.set_parent(parent).is_ok();
    // The log has no use for these two, and would format them at every call.
    if is_exported {
        let name = spec.map_or_else(|| "tools/call".to_owned(), |spec| format!("tools/call {}", spec.name));
        let kind = if call.is_nested() { "internal" } else { "server" };
        tracing::record_all!(span, otel.name = name, otel.kind = kind);
    }
    span
}

/// Gives the span's place in its trace, if spans are exported.
pub(crate) fn trace_of(span: &Span) -> Option<Trace> {
    let context = span.context();
    let span = context.span();
    let ids = span.span_context();
    if !ids.is_valid() {
        return None;
    }
    Some(Trace {
        id: u128::from_be_bytes(ids.trace_id().to_bytes()),
        span: u64::from_be_bytes(ids.span_id().to_bytes()),
        is_sampled: ids.is_sampled(),
    })
}

/// Completes the current span. `outcome` is `ok`, `error` or the name of a refusal.
pub(crate) fn record_outcome(call: &Call, outcome: &'static str) {
    let span = Span::current();
    if let Some(id) = call.id {
        span.record("guichet.audit_id", display(id));
    }
    if outcome != SUCCESS_LABEL {
        span.record("error.type", outcome);
        span.record("otel.status_code", "error");
    }
    tracing::debug!(outcome, "A call has ended.");
}

fn as_remote_parent(Trace { id, span, is_sampled }: Trace) -> Context {
    let flags = TraceFlags::default().with_sampled(is_sampled);
    let ids = SpanContext::new(id.into(), span.into(), flags, true, TraceState::NONE);
    Context::new().with_remote_span_context(ids)
}
