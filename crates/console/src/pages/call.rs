//! One call's full record, and the calls that it made.

use std::collections::BTreeMap;

use axum::routing::get;
use guichet_admin::audit_log::{self, AuditEntry, AuditRow, CallFilter, EntryKind, Nesting, OPERATOR_SERVER};
use guichet_core::{conversation::ConversationKey, settings::custom_tool, spec::Arguments, text::cut};
use maud::{Markup, html};
use serde::Deserialize;

use super::Routes;
use crate::{
    context::PageContext,
    href::Href,
    reply::{ConsoleError, ConsoleResult, PageResult},
    view::{
        calls::{call_list, outcome_badge},
        code::{argument_list, javascript_block, json_fields, text_block, verbatim},
        layout::HISTORY,
        text::{caller, clock, duration},
        widgets::{facts, pager, section},
    },
};

const PAGE_SIZE: usize = 100;

/// What an audit row keeps whole, in its `details`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CallDetails {
    arguments: Option<Arguments>,
    scripts: BTreeMap<String, String>,
    approval: Option<ApprovalDetails>,
    first_row: Option<i64>,
    sealed: Option<String>,
}

/// What the operator was shown when the call asked for approval.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ApprovalDetails {
    site: Option<String>,
    page: Option<String>,
    target: Option<String>,
    warning: Option<String>,
    /// Maps the path of each file to its digest.
    files: BTreeMap<String, String>,
}

pub(super) fn routes() -> Routes {
    Routes::new().route("/history/call", get(call_page))
}

async fn call_page(context: PageContext) -> PageResult {
    let id = context.required("id")?;
    let from = context.optional("from")?;
    let call = audit_log::call(context.home_admin(), id).await?;
    let call = call.ok_or_else(|| ConsoleError::not_found("The audit log has no such call."))?;
    let entry = &call.entry;
    let details: CallDetails = entry.details.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let may_have_made_calls = matches!(entry.server.as_deref(), Some("script" | custom_tool::SERVER));
    let nested_calls = if may_have_made_calls {
        nested_calls_section(&context, id, from).await?
    } else {
        html! {}
    };
    let is_running = entry.kind == EntryKind::Intent;
    HISTORY.page(&context).title(&entry.tool).lead(outcome_badge(entry)).live(is_running).render(html! {
        div.card { (call_facts(&context, &call)) }
        (section("arguments", "Arguments", "", arguments_card(&context, id, entry, &details)))
        @if !details.scripts.is_empty() {
            (section("scripts", "Saved scripts", "As they were when the call was made.", scripts_card(&details)))
        }
        @if let Some(approval) = &details.approval {
            (section("approval", "Put to you for approval", "", html! { div.card { (approval_facts(approval)) } }))
        }
        @if let Some(error) = &entry.error { (section("error", "Error", "", text_block(error))) }
        @if let Some(result) = &entry.result { (section("result", "Result", "", text_block(result))) }
        (nested_calls)
    })
}

fn link_to_call(context: &PageContext, id: i64) -> Markup {
    html! { a href=(context.href("/history/call").with("id", id)) { "Call " (id) } }
}

fn arguments_card(context: &PageContext, id: i64, entry: &AuditEntry, details: &CallDetails) -> Markup {
    html! {
        div.card {
            @match &details.arguments {
                Some(whole) => (argument_list(&entry.tool, whole)),
                None => (json_fields(&entry.tool, &entry.arguments)),
            }
            @if details.sealed.is_some() {
                p.quiet { "To read what is masked, run " code { "guichet audit show " (id) " --unmask" } "." }
            }
            @if let Some(first) = details.first_row {
                p.quiet { (link_to_call(context, first)) " made the same request, and has all of it." }
            }
        }
    }
}

fn scripts_card(details: &CallDetails) -> Markup {
    html! {
        div.card {
            dl.arguments {
                @for (name, source) in &details.scripts { dt { (verbatim(name)) } dd { (javascript_block(source)) } }
            }
        }
    }
}

async fn nested_calls_section(context: &PageContext, id: i64, from: Option<i64>) -> ConsoleResult<Markup> {
    let filter = CallFilter { nesting: Nesting::Under(id), ..CallFilter::default() };
    let page = audit_log::page(context.home_admin(), &filter, from, PAGE_SIZE).await?;
    if page.calls.is_empty() && page.next.is_none() {
        return Ok(html! {});
    }
    let first_page = context.href_keeping("/history/call", &["id"]);
    let first = if from.is_some() { Some(first_page.clone()) } else { None };
    let later = page.next.map(|next| first_page.with("from", next));
    let body = html! { (call_list(context, &page.calls)) (pager([("First", first), ("Later", later)])) };
    Ok(section("made", "Calls that it made", "", body))
}

fn approval_facts(ApprovalDetails { site, page, target, warning, files }: &ApprovalDetails) -> Markup {
    let digests = html! {
        @for (path, digest) in files {
            div { (verbatim(path)) " " code.quiet title={ "BLAKE3 " (digest) } { (cut(digest, 16)) } }
        }
    };
    facts([
        ("Target", target.as_deref().map(verbatim)),
        ("On", page.as_deref().map(verbatim)),
        ("Site", site.as_deref().map(verbatim)),
        ("Warning", warning.as_deref().map(verbatim)),
        ("Files", if files.is_empty() { None } else { Some(digests) }),
    ])
}

fn call_facts(context: &PageContext, AuditRow { id, entry, hash, .. }: &AuditRow) -> Markup {
    let is_operators_change = entry.server.as_deref() == Some(OPERATOR_SERVER);
    let from = conversation_of(entry).map(|key| {
        if is_operators_change {
            html! { "You " (key.id) }
        } else {
            html! { a href=(Href::new("/conversations/one").for_conversation(&key)) { (caller(&key)) } }
        }
    });
    facts([
        ("Time", Some(entry.time.parse().map_or_else(|_| verbatim(&entry.time), clock))),
        ("From", from),
        ("Made by", entry.parent_id.map(|parent| link_to_call(context, parent))),
        ("Project", entry.project.as_deref().map(verbatim)),
        ("Server", if is_operators_change { None } else { entry.server.as_deref().map(verbatim) }),
        ("Decision", Some(verbatim(entry.decision.as_str()))),
        ("Took", entry.duration_ms.map(|ms| html! { (duration(ms)) })),
        ("Call", Some(html! { (id) })),
        ("Hash of its last row", Some(html! { code { (verbatim(hash)) } })),
    ])
}

/// A request that was refused before its caller was known has no conversation.
fn conversation_of(entry: &AuditEntry) -> Option<ConversationKey> {
    Some(ConversationKey {
        project: entry.project.as_ref()?.parse().ok()?,
        agent: entry.agent.as_ref()?.parse().ok()?,
        user: entry.user.as_ref().and_then(|user| user.parse().ok()),
        id: entry.conversation.as_ref()?.parse().ok()?,
    })
}
