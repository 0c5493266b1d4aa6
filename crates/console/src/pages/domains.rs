//! The domains at their three levels, and those that were refused lately.

use std::{cmp::Reverse, sync::Arc};

use axum::routing::{get, post};
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    network::domain::{Destination, DomainPattern},
    policy::network::Purpose,
};
use guichet_operator::Level;
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Routes,
    reply::{Done, Fault, Outcome, Page},
    view::{
        frame::DOMAINS,
        parts::{Tone, badge, row, rows, section},
        text::{ago, caller},
    },
    visit::{Address, Fields, Visit},
};

const MAX_REFUSALS: usize = 30;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/domains", get(page))
        .route("/domains/add", post(add))
        .route("/domains/remove", post(remove))
        .route("/domains/session/add", post(add_for_session))
        .route("/domains/session/remove", post(remove_from_session))
}

/// Those of the open sessions that are still not allowed, latest first.
pub(super) fn refusals(visit: &Visit) -> Vec<(Destination, Timestamp, ConversationKey)> {
    let mut all = Vec::new();
    for conversation in visit.conversations() {
        let policy = conversation.network();
        let refused = conversation.refusals().into_iter();
        let standing = refused.filter(|(destination, _)| !policy.lists(destination, Purpose::Document));
        all.extend(
            standing
                .filter_map(|(destination, time)| Some((destination, time.try_into().ok()?, conversation.key.clone()))),
        );
    }
    all.sort_by_key(|(_, time, _)| Reverse(*time));
    all.truncate(MAX_REFUSALS);
    all
}

pub(super) fn session_rows(conversations: &[Arc<Conversation>]) -> Vec<Markup> {
    let mut all = Vec::from_iter(
        conversations.iter().flat_map(|it| it.network().session.into_iter().map(|pattern| (&it.key, pattern))),
    );
    all.sort_by_key(|(key, _)| *key);
    let shown = |(key, pattern): (&ConversationKey, DomainPattern)| {
        let address = Address::new("/domains/session/remove").about(key).and("domain", &pattern);
        row(
            address.to_string(),
            html! { code { (pattern) } },
            caller(key),
            html! { button data-post=(address) { "Take back" } },
        )
    };
    all.into_iter().map(shown).collect()
}

async fn page(visit: Visit) -> Page {
    let project = &visit.project;
    let refused = refusals(&visit);
    let listed = |patterns: &[DomainPattern], level: &'static str| {
        let shown = |pattern: &DomainPattern| {
            let remove = html! { button data-post=(visit.at("/domains/remove").and("domain", pattern)) name="level" value=(level) aria-label={ "Remove " (pattern) } { "Remove" } };
            row(format!("{level} {pattern}"), html! { code { (pattern) } }, "", remove)
        };
        rows(patterns.iter().map(shown), "None.")
    };
    DOMAINS.frame(&visit).lead("An agent opens only these. The three levels add up.").around(html! {
        form #add.bar method="post" data-post=(visit.at("/domains/add")) {
            input.wide name="domains" required placeholder="example.com, *.example.com or localhost:3000" aria-label="Domains" autocapitalize="off" spellcheck="false";
            select name="level" aria-label="Level" { option value="project" { "In this project" } option value="global" { "In every project" } }
            button.primary { "Allow" }
        }
        @if !refused.is_empty() {
            (section("refused", "Refused lately", "What the open sessions tried to reach.", rows(refused.iter().map(|it| refusal_row(&visit, it)), "")))
        }
        (section("session", "For a session", "These go when their session ends.", rows(session_rows(&visit.conversations()), "None.")))
        (section("project", "In this project", "From domains.json.", listed(&project.domains.domains, "project")))
        @if !project.domains.resources.is_empty() {
            (section("resources", "For assets only", "These may serve images and scripts, and cannot be opened.", listed(&project.domains.resources, "project")))
        }
        (section("global", "In every project", "From config.toml.", listed(&project.global_domains, "global")))
    })
}

fn refusal_row(visit: &Visit, (destination, time, key): &(Destination, Timestamp, ConversationKey)) -> Markup {
    let for_session = Address::new("/domains/session/add").about(key).and("domain", destination);
    let name = html! { code { (destination) } @if destination.host.is_private() { " " (badge(Tone::Warning, "private address")) } };
    let choices = html! {
        button data-post=(for_session) { "Allow for this session" }
        form method="post" data-post=(visit.at("/domains/add")) {
            input type="hidden" name="domains" value=(destination);
            button name="level" value="project" { "Allow in this project" }
        }
    };
    row(for_session.to_string(), name, html! { (caller(key)) " · " (ago(*time)) }, choices)
}

/// As people type or paste several.
pub(super) fn patterns_in(text: &str) -> Outcome<Vec<DomainPattern>> {
    let words = text.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';')).filter(|word| !word.is_empty());
    Ok(words.map(str::parse).collect::<Result<_, _>>()?)
}

#[derive(Deserialize)]
struct Change {
    #[serde(default)]
    domains: String,
    level: Level,
}

async fn add(visit: Visit, Fields(Change { domains, level }): Fields<Change>) -> Outcome<Done> {
    let patterns =
        Some(patterns_in(&domains)?).filter(|all| !all.is_empty()).ok_or_else(|| Fault::bad("Give a domain."))?;
    let warnings = visit.operator().allow_domains(level, &patterns).await?;
    let spelled = Vec::from_iter(patterns.iter().map(ToString::to_string)).join(", ");
    visit.applied(format!("Allowed {spelled}. {}", warnings.join(" ")).trim_end()).await
}

async fn remove(visit: Visit, Fields(Change { level, .. }): Fields<Change>) -> Outcome<Done> {
    let pattern: DomainPattern = visit.needed("domain")?;
    visit.operator().remove_domains(level, std::slice::from_ref(&pattern)).await?;
    visit.applied(format!("Removed {pattern}.")).await
}

async fn add_for_session(visit: Visit) -> Outcome<Done> {
    let pattern =
        change_session(&visit, "domain_add", |conversation, pattern| conversation.allow_for_session(pattern.clone()))
            .await?;
    Ok(Done::saying(format!("Allowed {pattern} for that session.")))
}

async fn remove_from_session(visit: Visit) -> Outcome<Done> {
    let pattern = change_session(&visit, "domain_remove", Conversation::withdraw_from_session).await?;
    Ok(Done::saying(format!("Took back {pattern}.")))
}

async fn change_session(
    visit: &Visit,
    name: &str,
    change: impl FnOnce(&Conversation, &DomainPattern),
) -> Outcome<DomainPattern> {
    let conversation = visit.conversation()?;
    let pattern = visit.needed::<DomainPattern>("domain")?;
    let arguments = json!({"domains": [pattern], "level": "session", "agent": conversation.key.agent, "conversation": conversation.key.id});
    let deed = async {
        change(&conversation, &pattern);
        visit.parts.browser.narrow(&conversation);
        anyhow::Ok(())
    };
    visit.record(name, arguments, deed).await?;
    Ok(pattern)
}
