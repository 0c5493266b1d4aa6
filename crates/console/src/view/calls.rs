//! A list of calls from the audit log.

use guichet_core::text::{as_text, brief};
use guichet_store::audit::{Decision, Entry, Kind, Row};
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::{
    parts::{Tone, badge},
    text::{clock, duration},
};
use crate::visit::Visit;

pub(crate) fn list(visit: &Visit, calls: &[Row]) -> Markup {
    html! {
        ul.calls {
            @for Row { id, entry, .. } in calls {
                li #{ "call-" (id) } {
                    a href=(visit.at("/history/call").and("id", id)) {
                        span.when { @if let Ok(time) = entry.time.parse() { (clock(time)) } }
                        span.who { (brief(entry.agent.as_deref().unwrap_or("unknown"), 64)) }
                        span.call {
                            @if entry.parent_id.is_some() { span.quiet title="Made by a script" { "↳ " } }
                            strong { (brief(&entry.tool, 80)) } " "
                            span.quiet { (summary(&entry.arguments)) }
                            @if let Some(error) = &entry.error { span.error { (brief(error, 160)) } }
                        }
                        span.how { (outcome(entry)) }
                        span.took { (entry.duration_ms.filter(|_| entry.kind == Kind::Outcome).map(duration).unwrap_or_default()) }
                    }
                }
            }
        }
    }
}

fn summary(arguments: &str) -> String {
    let Ok(fields) = serde_json::from_str::<Map<String, Value>>(arguments) else { return brief(arguments, 160) };
    let field = |(name, value): (&String, &Value)| format!("{name}: {}", as_text(value));
    brief(&Vec::from_iter(fields.iter().map(field)).join(", "), 160)
}

pub(crate) fn outcome(entry: &Entry) -> Markup {
    let decision = brief(&entry.decision.as_str().replace('_', " "), 40);
    match (entry.kind, &entry.error, &entry.decision) {
        (Kind::Intent, ..) => badge(Tone::Plain, "not ended"),
        (Kind::Refusal, _, Decision::Failed) => badge(Tone::Bad, "failed"),
        (Kind::Refusal, _, Decision::Joined) => badge(Tone::Plain, decision),
        (
            Kind::Outcome,
            Some(_),
            Decision::Allowed | Decision::AllowedOnce | Decision::AllowedForSession | Decision::Operator,
        ) => badge(Tone::Bad, "failed"),
        (Kind::Refusal, ..) | (_, Some(_), _) => badge(Tone::Warning, decision),
        (_, None, Decision::Operator) => badge(Tone::Plain, "by you"),
        (_, None, Decision::Allowed) => badge(Tone::Good, "done"),
        (_, None, _) => badge(Tone::Good, "approved"),
    }
}
