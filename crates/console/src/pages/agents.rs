//! The agents, their tokens, and the button that stops one.

use axum::routing::{get, post};
use guichet_core::{
    names::AgentName,
    policy::grant::{Who, access},
    spec::{Audience, Visibility},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::grants;
use crate::{
    Routes,
    reply::{Done, Fault, Outcome, Page},
    view::{
        clients::configurations,
        frame::AGENTS,
        parts::{Tone, badge, callout, copyable, row, rows, section, stop_button},
        text::counted,
    },
    visit::{Fields, Visit},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/agents", get(list))
        .route("/agents/one", get(page))
        .route("/agents/add", post(add))
        .route("/agents/token", post(issue_token))
        .route("/agents/revoke", post(revoke))
        .route("/agents/stop", post(async |visit| set_stopped(visit, true).await))
        .route("/agents/resume", post(async |visit| set_stopped(visit, false).await))
}

/// Whether a request without a token is this project's `local`.
pub(super) fn has_local(visit: &Visit) -> bool {
    visit.gate.local().is_ok_and(|local| local.project().name == visit.project.name)
}

pub(super) fn names_of_agents(visit: &Visit) -> Vec<AgentName> {
    let declared = &visit.project.settings.agents;
    declared
        .keys()
        .cloned()
        .chain((declared.is_empty() && (has_local(visit) || visit.project.is_guest)).then(AgentName::local))
        .collect()
}

async fn list(visit: Visit) -> Page {
    let project = &visit.project;
    let tools = visit.tools();
    let mut shown = Vec::new();
    for agent in names_of_agents(&visit) {
        let tokens = visit.store().tokens.count(&project.name, &agent).await?;
        let is_stopped = visit.store().stops.has(&project.name, &agent).await?;
        let who = Who { agent: &agent, user: None };
        let granted = tools
            .iter()
            .filter(|tool| {
                tool.policy.visibility != Visibility::Unlisted && tool.policy.audience != Audience::AnyGrantedAgent
            })
            .filter(|tool| access(&project.settings, who, tool).is_some());
        let name = html! { a href=(visit.at("/agents/one").and("agent", &agent)) { (agent) } @if is_stopped { " " (badge(Tone::Bad, "stopped")) } };
        let way_in = if agent == AgentName::local() && has_local(&visit) {
            "needs no token on this machine".to_owned()
        } else {
            counted(tokens, "token")
        };
        shown.push(row(
            agent.as_str(),
            name,
            format!("{} · {way_in}", counted(granted.count(), "tool")),
            stop_button(&visit, &agent, is_stopped),
        ));
    }
    let form = html! {
        form.card method="post" data-post=(visit.at("/agents/add")) {
            div.fields {
                label { "Name" input name="name" required placeholder="support" autocomplete="off" autocapitalize="off" spellcheck="false"; }
                button.primary { "Add" }
            }
            @if project.settings.agents.is_empty() && has_local(&visit) {
                label.tick {
                    input type="checkbox" name="keep_local";
                    span { "Keep local" span.quiet { "Otherwise a request without a token is refused from now on." } }
                }
            }
        }
    };
    AGENTS.frame(&visit).lead("Each caller has a name, tokens and grants of its own.").around(html! {
        (rows(shown, "This project has no agent."))
        (section("add", "Add an agent", "It starts with no tools.", form))
    })
}

async fn page(visit: Visit) -> Page {
    let project = &visit.project;
    let agent = visit.needed::<AgentName>("agent")?;
    if !names_of_agents(&visit).contains(&agent) {
        return Err(Fault::not_found(format!("There is no agent {agent}.")));
    }
    let tokens = visit.store().tokens.count(&project.name, &agent).await?;
    let is_stopped = visit.store().stops.has(&project.name, &agent).await?;
    let at = |path| visit.at(path).and("agent", &agent);
    let token_row = html! {
        button.primary data-post=(at("/agents/token")) { "New token" }
        @if tokens > 0 {
            button.danger data-post=(at("/agents/revoke")) data-confirm={ "Revoke every token of " (agent) "? Its clients stop working." } { "Revoke all" }
        }
    };
    AGENTS.frame(&visit).titled(agent.as_str()).actions(stop_button(&visit, &agent, is_stopped)).around(html! {
        @if is_stopped { (callout(Tone::Bad, "This agent is stopped, and all its calls are refused.")) }
        @if project.settings.agents.contains_key(&agent) {
            (section("tokens", "Tokens", "", rows([row("tokens", counted(tokens, "token"), "A token is shown once, with each client's configuration.", token_row)], "")))
        }
        (section("grants", "Grants", "What it may use of each server, within that server's ceiling.", grants::forms(&visit, &agent)))
        @if agent == AgentName::local() && has_local(&visit) {
            (section("connect", "Connect a client", "On this machine, it needs no token.", configurations("clients", &visit, None)))
        }
    })
}

#[derive(Deserialize)]
struct New {
    name: String,
    keep_local: Option<String>,
}

async fn add(visit: Visit, Fields(new): Fields<New>) -> Outcome<Done> {
    let (name, operator): (AgentName, _) = (new.name.trim().parse()?, visit.operator());
    operator.add_agent(&name, &[]).await?;
    if new.keep_local.is_some() && name != AgentName::local() {
        operator.add_agent(&AgentName::local(), &[]).await?;
    }
    Ok(visit.applied(format!("Added {name}.")).await?.go(visit.at("/agents/one").and("agent", name)))
}

async fn issue_token(visit: Visit) -> Outcome<Done> {
    let agent: AgentName = visit.needed("agent")?;
    let token = visit.operator().issue_token(&agent).await?;
    visit.apply().await;
    Ok(Done::showing(new_token(&visit, &agent, &token)))
}

fn new_token(visit: &Visit, agent: &AgentName, token: &str) -> Markup {
    html! {
        div.spread { h2 #dialog-title { "A new token for " (agent) } button.primary type="button" data-closes { "Done" } }
        p { "Copy it now. Only its hash is kept, so it cannot be shown again." }
        (copyable(token, "the token"))
        (configurations("clients-with-token", visit, Some(token)))
    }
}

async fn revoke(visit: Visit) -> Outcome<Done> {
    let revoked = visit.operator().revoke_tokens(&visit.needed("agent")?).await?;
    visit.applied(format!("Revoked {}.", counted(revoked, "token"))).await
}

async fn set_stopped(visit: Visit, is_stopped: bool) -> Outcome<Done> {
    let agent: AgentName = visit.needed("agent")?;
    visit.operator().set_stopped(&agent, is_stopped).await?;
    let said = if is_stopped {
        format!("Stopped {agent}. Its sessions have ended, and its calls are refused.")
    } else {
        format!("{agent} may call again.")
    };
    visit.applied(said).await
}
