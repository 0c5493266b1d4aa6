//! The domains at their three levels, and those that were refused lately.

use axum::routing::{get, post};
use guichet_admin::{
    domains::{self, DomainLevel, ProjectList},
    sessions::{self, RefusedDomain, SessionDomain},
};
use guichet_core::network::domain::DomainPattern;
use maud::{Markup, html};
use serde::Deserialize;

use super::Routes;
use crate::{
    context::{JsonForm, PageContext},
    href::Href,
    reply::{ActionReply, ActionResult, ConsoleError, ConsoleResult, PageResult},
    view::{
        layout::DOMAINS,
        text::{ago, caller, comma_separated},
        widgets::{Tone, badge, row, rows, section},
    },
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/domains", get(domains_page))
        .route("/domains/add", post(add))
        .route("/domains/remove", post(remove))
        .route("/domains/session/add", post(add_for_session))
        .route("/domains/session/remove", post(remove_from_session))
}

async fn domains_page(context: PageContext) -> PageResult {
    let project = &context.project;
    let refused = sessions::refused_domains(context.runtime_admin(), &project.name);
    let mut for_sessions = sessions::allowed_domains(context.runtime_admin());
    for_sessions.retain(|domain| domain.conversation.project == project.name);
    let for_sessions = rows(for_sessions.iter().map(session_domain_row), "None.");
    let in_project = pattern_list(&context, &project.domains.domains, "project", "domains");
    let global = pattern_list(&context, &project.global_domains, "global", "domains");
    DOMAINS.page(&context).lead("An agent opens only these. The three levels add up.").render(html! {
        (add_form(&context))
        @if !refused.is_empty() {
            @let refused = rows(refused.iter().map(|refusal| refusal_row(&context, refusal)), "");
            (section("refused", "Refused lately", "What the open sessions tried to reach.", refused))
        }
        (section("session", "For a session", "These go when their session ends.", for_sessions))
        (section("project", "In this project", "From domains.json.", in_project))
        @if !project.domains.resources.is_empty() {
            @let about = "These may serve images and scripts, and cannot be opened.";
            @let resources = pattern_list(&context, &project.domains.resources, "project", "resources");
            (section("resources", "For assets only", about, resources))
        }
        (section("global", "In every project", "From config.toml.", global))
    })
}

fn add_form(context: &PageContext) -> Markup {
    html! {
        form #add.bar method="post" data-post=(context.href("/domains/add")) {
            input.wide name="domains" required placeholder="example.com, *.example.com, localhost:3000"
                aria-label="Domains" autocapitalize="off" spellcheck="false";
            select name="level" aria-label="Level" {
                option value="project" { "In this project" }
                option value="global" { "In every project" }
            }
            button.primary { "Allow" }
        }
    }
}

fn pattern_list(context: &PageContext, patterns: &[DomainPattern], level: &str, list: &str) -> Markup {
    let href = context.href("/domains/remove").with("list", list);
    let pattern_row = |pattern: &DomainPattern| {
        let remove = html! {
            button data-post=(href.clone().with("domain", pattern)) name="level" value=(level)
                aria-label={ "Remove " (pattern) } { "Remove" }
        };
        row(format!("{level} {list} {pattern}"), html! { code { (pattern) } }, "", remove)
    };
    rows(patterns.iter().map(pattern_row), "None.")
}

pub(super) fn session_domain_row(SessionDomain { conversation, pattern }: &SessionDomain) -> Markup {
    let href = Href::new("/domains/session/remove").for_conversation(conversation).with("domain", pattern);
    let take_back = html! { button data-post=(href) { "Take back" } };
    row(href.to_string(), html! { code { (pattern) } }, caller(conversation), take_back)
}

fn refusal_row(context: &PageContext, RefusedDomain { conversation, destination, time }: &RefusedDomain) -> Markup {
    let for_session = Href::new("/domains/session/add").for_conversation(conversation).with("domain", destination);
    let name = html! {
        code { (destination) }
        @if destination.host.is_private() { " " (badge(Tone::Warning, "private address")) }
    };
    let actions = html! {
        button data-post=(for_session) { "Allow for this session" }
        form.actions method="post" data-post=(context.href("/domains/add")) {
            input type="hidden" name="domains" value=(destination);
            button name="level" value="project" { "Allow in this project" }
            button name="level" value="global" { "Allow in every project" }
        }
    };
    row(for_session.to_string(), name, html! { (caller(conversation)) " · " (ago(*time)) }, actions)
}

/// Reads several patterns as people type or paste them, with spaces, commas or semicolons between.
pub(super) fn parse_patterns(text: &str) -> ConsoleResult<Vec<DomainPattern>> {
    let mut patterns = Vec::new();
    for phrase in text.split([',', ';', '\n']) {
        let words = Vec::from_iter(phrase.split_whitespace());
        let is_plain_word = |word: &&&str| !word.contains(['.', ':']) && **word != "localhost";
        if words.len() > 1
            && let Some(word) = words.iter().find(is_plain_word)
        {
            return Err(ConsoleError::bad_request(format!("Is \"{word}\" a host? Put a comma after each host.")));
        }
        for word in words {
            patterns.push(word.parse()?);
        }
    }
    Ok(patterns)
}

#[derive(Deserialize)]
struct DomainsForm {
    #[serde(default)]
    domains: String,
    level: DomainLevel,
}

async fn add(context: PageContext, JsonForm(form): JsonForm<DomainsForm>) -> ActionResult {
    let patterns = parse_patterns(&form.domains)?;
    if patterns.is_empty() {
        return Err(ConsoleError::bad_request("Give a domain."));
    }
    let warnings = domains::allow(context.project_admin(), form.level, &patterns).await?;
    let message = format!("Allowed {}. {}", comma_separated(&patterns), warnings.join(" "));
    Ok(context.reload_and_say(message.trim_end()).await)
}

async fn remove(context: PageContext, JsonForm(form): JsonForm<DomainsForm>) -> ActionResult {
    let pattern: DomainPattern = context.required("domain")?;
    let list = if context.param("list") == Some("resources") { ProjectList::Resources } else { ProjectList::Domains };
    domains::remove(context.project_admin(), form.level, list, std::slice::from_ref(&pattern)).await?;
    Ok(context.reload_and_say(format!("Removed {pattern}.")).await)
}

async fn add_for_session(context: PageContext) -> ActionResult {
    let key = context.conversation_key()?;
    let pattern: DomainPattern = context.required("domain")?;
    sessions::allow_domain(context.runtime_admin(), &key, &pattern).await?;
    Ok(ActionReply::message(format!("Allowed {pattern} for that session.")))
}

async fn remove_from_session(context: PageContext) -> ActionResult {
    let key = context.conversation_key()?;
    let pattern: DomainPattern = context.required("domain")?;
    sessions::withdraw_domain(context.runtime_admin(), &key, &pattern).await?;
    Ok(ActionReply::message(format!("Took back {pattern}.")))
}
