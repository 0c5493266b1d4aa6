//! One call's full record, and the calls that it made.

use std::collections::BTreeMap;

use axum::routing::get;
use guichet_core::{conversation::ConversationKey, spec::Arguments, text::cut};
use guichet_store::audit::{Entry, Filter, Kind, Nesting, OPERATOR_SERVER, Row};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    Routes,
    reply::{Fault, Page},
    view::{
        calls,
        code::{arguments, block, exact, javascript, json},
        frame::HISTORY,
        parts::{facts, pager, section},
        text::{caller, duration},
    },
    visit::{Address, Visit},
};

const PAGE: usize = 100;

/// What a row keeps whole.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    arguments: Option<Arguments>,
    scripts: BTreeMap<String, String>,
    approval: Option<Approval>,
    first_row: Option<i64>,
    sealed: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Approval {
    site: Option<String>,
    page: Option<String>,
    target: Option<String>,
    warning: Option<String>,
    /// The digest of each, by its path.
    files: BTreeMap<String, String>,
}

pub(super) fn routes() -> Routes {
    Routes::new().route("/history/call", get(page))
}

fn key_of(entry: &Entry) -> Option<ConversationKey> {
    let project = entry.project.as_ref()?.parse().ok()?;
    let agent = entry.agent.as_ref()?.parse().ok()?;
    let user = entry.user.as_ref().and_then(|user| user.parse().ok());
    let id = entry.conversation.as_ref()?.parse().ok()?;
    Some(ConversationKey { project, agent, user, id })
}

async fn page(visit: Visit) -> Page {
    let id = visit.needed("id")?;
    let from = visit.optional("from")?;
    let audit = &visit.store().audit;
    let call = audit.call(id).await?.ok_or_else(|| Fault::not_found("The audit log has no such call."))?;
    let entry = &call.entry;
    let here = visit.keeping("/history/call", &["id"]);
    let details: Details = entry.details.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let may_have_made_calls =
        matches!(entry.server.as_deref(), Some("script" | guichet_core::settings::custom_tool::SERVER));
    let under = Filter { nesting: Nesting::Under(id), ..Filter::default() };
    let made = if may_have_made_calls { Some(audit.page(&under, from, PAGE).await?) } else { None };
    HISTORY.frame(&visit).titled(&entry.tool).lead(calls::outcome(entry)).live(entry.kind == Kind::Intent).around(html! {
        div.card { (about(&visit, &call)) }
        (section("arguments", "Arguments", "", html! {
            div.card {
                @match &details.arguments {
                    Some(whole) => (arguments(&entry.tool, whole)),
                    None => (json(&entry.tool, &entry.arguments)),
                }
                @if details.sealed.is_some() {
                    p.quiet { "To read what is masked, run " code { "guichet audit show " (id) " --unmask" } "." }
                }
                @if let Some(first) = details.first_row {
                    p.quiet {
                        a href=(visit.at("/history/call").and("id", first)) { "Call " (first) }
                        " made the same request, and has all of it."
                    }
                }
            }
        }))
        @if !details.scripts.is_empty() {
            (section("scripts", "Saved scripts", "As they were when the call was made.", html! {
                div.card { dl.arguments { @for (name, source) in &details.scripts { dt { (exact(name)) } dd { (javascript(source)) } } } }
            }))
        }
        @if let Some(shown) = &details.approval {
            (section("approval", "Put to you for approval", "", html! { div.card { (approval(shown)) } }))
        }
        @if let Some(error) = &entry.error { (section("error", "Error", "", block(error))) }
        @if let Some(result) = &entry.result { (section("result", "Result", "", block(result))) }
        @if let Some(made) = made.filter(|made| !made.calls.is_empty() || made.next.is_some()) {
            (section("made", "Calls that it made", "", html! {
                (calls::list(&visit, &made.calls))
                (pager([("First", from.map(|_| here.clone())), ("Later", made.next.map(|next| here.and("from", next)))]))
            }))
        }
    })
}

fn approval(Approval { site, page, target, warning, files }: &Approval) -> Markup {
    let digests = html! {
        @for (path, digest) in files { div { (exact(path)) " " code.quiet title={ "BLAKE3 " (digest) } { (cut(digest, 16)) } } }
    };
    facts([
        ("Target", target.as_deref().map(exact)),
        ("On", page.as_deref().map(exact)),
        ("Site", site.as_deref().map(exact)),
        ("Warning", warning.as_deref().map(exact)),
        ("Files", (!files.is_empty()).then_some(digests)),
    ])
}

fn about(visit: &Visit, Row { id, entry, hash, .. }: &Row) -> Markup {
    let is_a_change = entry.server.as_deref() == Some(OPERATOR_SERVER);
    let from = key_of(entry).map(|key| {
        if is_a_change {
            html! { "You " (key.id) }
        } else {
            html! { a href=(Address::new("/conversations/one").about(&key)) { (caller(&key)) } }
        }
    });
    facts([
        ("Time", Some(exact(&entry.time))),
        ("From", from),
        (
            "Made by",
            entry
                .parent_id
                .map(|parent| html! { a href=(visit.at("/history/call").and("id", parent)) { "Call " (parent) } }),
        ),
        ("Project", entry.project.as_deref().map(exact)),
        ("Server", entry.server.as_deref().filter(|_| !is_a_change).map(exact)),
        ("Decision", Some(exact(entry.decision.as_str()))),
        ("Took", entry.duration_ms.map(|ms| html! { (duration(ms)) })),
        ("Row", Some(html! { (id) })),
        ("Hash", Some(html! { code { (exact(hash)) } })),
    ])
}
