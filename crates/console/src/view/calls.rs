//! Shows a list of calls from the audit log.

use guichet_admin::audit_log::{AuditEntry, AuditRow, Decision, EntryKind};
use guichet_core::text::{as_text, brief};
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::{
    text::{clock, duration},
    widgets::{Tone, badge},
};
use crate::context::PageContext;

const MAX_SUMMARY_CHARS: usize = 160;

pub(crate) fn call_list(context: &PageContext, calls: &[AuditRow]) -> Markup {
    html! {
        ul.calls {
            @for AuditRow { id, entry, .. } in calls {
                li #{ "call-" (id) } { a href=(context.href("/history/call").with("id", id)) { (call_line(entry)) } }
            }
        }
    }
}

fn call_line(entry: &AuditEntry) -> Markup {
    html! {
        span.when { @if let Ok(time) = entry.time.parse() { (clock(time)) } }
        span.who { (brief(entry.agent.as_deref().unwrap_or("unknown"), 64)) }
        span.call {
            @if entry.parent_id.is_some() { span.quiet title="Made by another call, such as a script" { "↳ " } }
            strong { (brief(&entry.tool, 80)) } " "
            span.quiet { (summarize_arguments(&entry.arguments)) }
            @if let Some(error) = &entry.error { span.error { (brief(error, MAX_SUMMARY_CHARS)) } }
        }
        span.how { (outcome_badge(entry)) }
        span.took { @if let (EntryKind::Outcome, Some(ms)) = (entry.kind, entry.duration_ms) { (duration(ms)) } }
    }
}

fn summarize_arguments(arguments: &str) -> String {
    let Ok(fields) = serde_json::from_str::<Map<String, Value>>(arguments) else {
        return brief(arguments, MAX_SUMMARY_CHARS);
    };
    let fields = Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}: {}", as_text(value))));
    brief(&fields.join(", "), MAX_SUMMARY_CHARS)
}

pub(crate) fn outcome_badge(entry: &AuditEntry) -> Markup {
    let decision = brief(&entry.decision.as_str().replace('_', " "), 40);
    match (entry.kind, &entry.error, &entry.decision) {
        (EntryKind::Intent, ..) => badge(Tone::Plain, "not ended"),
        (EntryKind::Refusal, _, Decision::Failed) => badge(Tone::Bad, "failed"),
        (EntryKind::Refusal, _, Decision::Joined) => badge(Tone::Plain, decision),
        (
            EntryKind::Outcome,
            Some(_),
            Decision::Allowed | Decision::AllowedOnce | Decision::AllowedForSession | Decision::Operator,
        ) => badge(Tone::Bad, "failed"),
        (EntryKind::Refusal, ..) | (_, Some(_), _) => badge(Tone::Warning, decision),
        (_, None, Decision::Operator) => badge(Tone::Plain, "by you"),
        (_, None, Decision::Allowed) => badge(Tone::Good, "done"),
        (_, None, _) => badge(Tone::Good, "approved"),
    }
}
