//! The agents, their tokens, and the buttons that stop and resume one.

use axum::routing::{get, post};
use guichet_admin::agents::{self, TokenSummary};
use guichet_core::{
    names::AgentName,
    policy::grant::{Principal, access},
    spec::{Audience, ToolSpec, Visibility},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Routes, grants::grant_forms};
use crate::{
    context::{JsonForm, PageContext},
    reply::{ActionReply, ActionResult, ConsoleError, ConsoleResult, PageResult},
    view::{
        clients::client_setups,
        layout::AGENTS,
        text::{clock, counted},
        widgets::{Tone, badge, callout, copyable, row, rows, section, stop_button},
    },
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/agents", get(list_page))
        .route("/agents/one", get(agent_page))
        .route("/agents/add", post(add))
        .route("/agents/remove", post(remove))
        .route("/agents/token", post(issue_token))
        .route("/agents/revoke", post(revoke_tokens))
        .route("/agents/stop", post(stop))
        .route("/agents/resume", post(resume))
}

fn needs_no_token(context: &PageContext, agent: &AgentName) -> bool {
    *agent == AgentName::local() && context.serves_local_agent()
}

async fn list_page(context: PageContext) -> PageResult {
    let tools = context.tools();
    let mut agent_rows = Vec::new();
    for agent in context.agent_names() {
        agent_rows.push(agent_row(&context, &agent, &tools).await?);
    }
    AGENTS.page(&context).lead("Each caller has a name, tokens and grants of its own.").render(html! {
        (rows(agent_rows, "This project has no agent."))
        (section("add", "Add an agent", "It starts with no tools.", add_form(&context)))
    })
}

async fn agent_row(context: &PageContext, agent: &AgentName, tools: &[ToolSpec]) -> ConsoleResult<Markup> {
    let tokens = agents::token_count(context.project_admin(), agent).await?;
    let is_stopped = agents::is_stopped(context.project_admin(), agent).await?;
    let is_granted = |tool: &&ToolSpec| {
        tool.policy.visibility != Visibility::Unlisted
            && tool.policy.audience != Audience::AnyGrantedAgent
            && access(&context.project.settings, Principal { agent, user: None }, tool).is_some()
    };
    let name = html! {
        a href=(context.href("/agents/one").with("agent", agent)) { (agent) }
        @if is_stopped { " " (badge(Tone::Bad, "stopped")) }
    };
    let way_in = if needs_no_token(context, agent) {
        "needs no token on this machine".to_owned()
    } else {
        counted(tokens, "token")
    };
    let details = format!("{} · {way_in}", counted(tools.iter().filter(is_granted).count(), "tool"));
    Ok(row(agent.as_str(), name, details, stop_button(context, agent, is_stopped)))
}

fn add_form(context: &PageContext) -> Markup {
    html! {
        form.card method="post" data-post=(context.href("/agents/add")) {
            div.fields {
                label {
                    "Name"
                    input name="name" required placeholder="support" autocomplete="off" autocapitalize="off"
                        spellcheck="false";
                }
                button.primary { "Add" }
            }
            @if context.project.settings.agents.is_empty() && context.serves_local_agent() {
                label.tick {
                    input type="checkbox" name="keep_local";
                    span { "Keep local" span.quiet { "Otherwise a request without a token is refused from now on." } }
                }
            }
        }
    }
}

async fn agent_page(context: PageContext) -> PageResult {
    let agent: AgentName = context.required("agent")?;
    if !context.agent_names().contains(&agent) {
        return Err(ConsoleError::not_found(format!("There is no agent {agent}.")));
    }
    let tokens = agents::list_tokens(context.project_admin(), &agent).await?;
    let is_stopped = agents::is_stopped(context.project_admin(), &agent).await?;
    let grants = grant_forms(&context, &agent);
    let is_declared = context.project.settings.agents.contains_key(&agent);
    let actions = html! {
        (stop_button(&context, &agent, is_stopped))
        @if is_declared {
            button #remove.danger data-post=(context.href("/agents/remove").with("agent", &agent))
                data-confirm={ "Delete " (agent) ", with its grants, tokens, allow rules and secrets?" } { "Delete" }
        }
    };
    AGENTS.page(&context).title(agent.as_str()).actions(actions).render(html! {
        @if is_stopped { (callout(Tone::Bad, "This agent is stopped, and all its calls are refused.")) }
        @if is_declared {
            @let each = tokens.iter().map(|token| token_row(&context, &agent, token));
            @let all = [tokens_row(&context, &agent, tokens.len())].into_iter().chain(each);
            (section("tokens", "Tokens", "", rows(all, "")))
        }
        (section("grants", "Grants", "What it may use of each server, within that server's ceiling.", grants))
        @if needs_no_token(&context, &agent) {
            @let setups = client_setups("clients", &context, None);
            (section("connect", "Connect a client", "On this machine, it needs no token.", setups))
        }
    })
}

fn token_row(context: &PageContext, agent: &AgentName, TokenSummary { id, issued }: &TokenSummary) -> Markup {
    let revoke = html! {
        button.danger data-post=(context.href("/agents/revoke").with("agent", agent).with("id", id))
            aria-label={ "Revoke " (id) } data-confirm="Revoke this token? Its client stops working." { "Revoke" }
    };
    row(id, html! { code { (id) } }, html! { @if let Some(time) = issued { "Made " (clock(*time)) } }, revoke)
}

fn tokens_row(context: &PageContext, agent: &AgentName, tokens: usize) -> Markup {
    let href = |path| context.href(path).with("agent", agent);
    let actions = html! {
        button.primary data-post=(href("/agents/token")) { "New token" }
        @if tokens > 0 {
            button.danger data-post=(href("/agents/revoke"))
                data-confirm={ "Revoke every token of " (agent) "? Its clients stop working." } { "Revoke all" }
        }
    };
    row("tokens", counted(tokens, "token"), "A token is shown once, with each client's configuration.", actions)
}

#[derive(Deserialize)]
struct NewAgentForm {
    name: String,
    keep_local: Option<String>,
}

async fn add(context: PageContext, JsonForm(form): JsonForm<NewAgentForm>) -> ActionResult {
    let name: AgentName = form.name.trim().parse()?;
    let has_implied_local = context.project.settings.agents.is_empty() && name != AgentName::local();
    let mut message = format!("Added {name}.");
    if has_implied_local && form.keep_local.is_some() {
        agents::add(context.project_admin(), &AgentName::local(), &[]).await?;
    } else if has_implied_local {
        message += " The agent local is gone: its sessions have ended, and a request without a token is refused.";
    }
    agents::add_without_tools(context.project_admin(), &name).await?;
    let reply = context.reload_and_say(message).await;
    Ok(reply.then_go_to(context.href("/agents/one").with("agent", name)))
}

async fn remove(context: PageContext) -> ActionResult {
    let agent: AgentName = context.required("agent")?;
    agents::remove(context.project_admin(), &agent).await?;
    let is_last = context.project.settings.agents.len() == 1;
    let remark = if is_last { " A project always has an agent, so it now has local, with no tools." } else { "" };
    Ok(context.reload_and_say(format!("Deleted {agent}.{remark}")).await.then_go_to(context.href("/agents")))
}

async fn issue_token(context: PageContext) -> ActionResult {
    let agent: AgentName = context.required("agent")?;
    let token = agents::issue_token(context.project_admin(), &agent).await?;
    context.runtime_admin().reload().await;
    Ok(ActionReply::dialog(html! {
        div.spread {
            h2 #dialog-title { "A new token for " (agent) }
            button.primary type="button" data-closes { "Done" }
        }
        p { "Copy it now. Only its hash is kept, so it cannot be shown again. It is listed as " code { (agents::token_id(&token)) } "." }
        (copyable(&token, "the token"))
        (client_setups("clients-with-token", &context, Some(&token)))
    }))
}

/// Revokes the token that the query names, or else all of the agent's.
async fn revoke_tokens(context: PageContext) -> ActionResult {
    let agent = context.required("agent")?;
    let revoked = match context.param("id") {
        Some(id) => agents::revoke_token(context.project_admin(), &agent, id).await.map(|()| 1)?,
        None => agents::revoke_tokens(context.project_admin(), &agent).await?,
    };
    Ok(context.reload_and_say(format!("Revoked {}.", counted(revoked, "token"))).await)
}

async fn stop(context: PageContext) -> ActionResult {
    let agent: AgentName = context.required("agent")?;
    agents::stop(context.project_admin(), &agent).await?;
    Ok(context.reload_and_say(format!("Stopped {agent}. Its sessions have ended, and its calls are refused.")).await)
}

async fn resume(context: PageContext) -> ActionResult {
    let agent: AgentName = context.required("agent")?;
    agents::resume(context.project_admin(), &agent).await?;
    Ok(context.reload_and_say(format!("{agent} may call again.")).await)
}
