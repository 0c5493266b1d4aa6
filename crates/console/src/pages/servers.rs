//! The list of servers, and the ways to add one.

use axum::routing::{get, post};
use guichet_core::{
    names::SecretName,
    settings::upstream::Auth,
    spec::{ToolSpec, Visibility},
    text::visible,
};
use guichet_operator::{NewServer, gateway::Row, library, parts::built_in_servers};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    Routes,
    reply::{Done, Outcome, Page},
    view::{
        frame::SERVERS,
        parts::{Tone, badge, empty, row, rows, section},
        text::{ago, counted},
        ticks::{has, tools_of},
    },
    visit::{Fields, Visit},
};

pub(super) fn routes() -> Routes {
    Routes::new().route("/servers", get(page)).route("/servers/add", post(add))
}

/// Those that can be granted: the upstreams, then the project's own.
pub(super) fn names_of_servers(visit: &Visit, offered: &[ToolSpec]) -> Vec<String> {
    let own = built_in_servers()
        .into_iter()
        .chain([guichet_core::settings::custom_tool::SERVER])
        .filter(|name| !tools_of(offered, name).is_empty());
    visit.project.settings.upstreams().map(|(name, _)| name.to_owned()).chain(own.map(str::to_owned)).collect()
}

pub(super) fn state_of(row: &Row) -> Markup {
    let has_failed = row.standing.failures > 0;
    row.page_error().map_or_else(
        || badge(Tone::Good, "ok"),
        |page_error| badge(if has_failed { Tone::Bad } else { Tone::Warning }, page_error),
    )
}

async fn page(visit: Visit) -> Page {
    let offered = visit.tools();
    let settings = &visit.project.settings;
    let standings = visit.gateway(visit.operator().operator_audit).rows(&visit.project).await?;
    let shown = |name: &String| {
        let standing = standings.iter().find(|row| row.name == *name);
        let tools = tools_of(&offered, name);
        let tools = Vec::from_iter(tools.into_iter().filter(|tool| tool.policy.visibility != Visibility::Unlisted));
        let within = tools.iter().filter(|tool| has(settings.server(name).tools.as_deref(), tool)).count();
        let about = html! {
            @if let Some(url) = standing.and_then(|row| row.url.as_ref()) { (visible(url)) " · " }
            @if within < tools.len() { (within) " of " } (counted(tools.len(), "tool"))
            @if let Some(time) = standing.and_then(|row| row.standing.last_good_contact) { " · answered " (ago(time)) }
        };
        row(
            name,
            html! { a href=(visit.at("/servers/one").and("server", name)) { (name) } },
            about,
            standing.map(state_of).unwrap_or_default(),
        )
    };
    let (upstreams, own): (Vec<_>, Vec<_>) =
        names_of_servers(&visit, &offered).into_iter().partition(|name| settings.server(name).url.is_some());
    SERVERS.frame(&visit).lead("Every source of tools stands behind the same gate.").around(html! {
        @if upstreams.is_empty() { (empty("No MCP server yet", "Add one by its address, or pick one from the library.")) }
        @else { (rows(upstreams.iter().map(shown), "")) }
        (section("add", "Add a server", "", html! { (form(&visit)) (visibility(&visit)?) }))
        (section("built-in", "Built in", "", rows(own.iter().map(shown), "")))
    })
}

fn form(visit: &Visit) -> Markup {
    html! {
        form.card.fields method="post" data-post=(visit.at("/servers/add")) {
            label { "Name" input name="name" required placeholder="notion" autocomplete="off" autocapitalize="off" spellcheck="false"; }
            label.wide { "Address" input name="url" type="url" required placeholder="https://mcp.example.com/mcp"; }
            label {
                "Transport"
                select name="transport" { option value="http" { "Streamable HTTP" } option value="sse" { "SSE" } option value="jsonrpc" { "Plain JSON-RPC" } }
            }
            label { "Sign-in" select name="auth" { option value="none" { "None" } option value="oauth" { "OAuth" } option value="token" { "A token" } } }
            button.primary { "Add" }
        }
    }
}

fn visibility(visit: &Visit) -> Outcome<Markup> {
    let all = library::all()?;
    Ok(html! {
        div.folds {
            details #library {
                summary { "Pick from the library" (badge(Tone::Plain, counted(all.len(), "server"))) }
                ul.visibility {
                    @for known in all {
                        li {
                            div { strong { (known.name) } div.quiet { (known.about) } }
                            @if visit.project.settings.servers.contains_key(&known.name) { (badge(Tone::Good, "added")) } @else {
                                button data-post=(visit.at("/servers/add")) name="name" value=(known.name) aria-label={ "Add " (known.name) } { "Add" }
                            }
                        }
                    }
                }
            }
        }
    })
}

#[derive(Deserialize)]
struct Given {
    name: String,
    url: Option<String>,
    transport: Option<String>,
    auth: Option<String>,
}

async fn add(visit: Visit, Fields(Given { name, url, transport, auth }): Fields<Given>) -> Outcome<Done> {
    let name = name.trim().to_owned();
    let operator = visit.operator();
    let secret = format!("{}_TOKEN", name.to_uppercase().replace('-', "_")).parse::<SecretName>().ok();
    let new = NewServer {
        name: name.clone(),
        transport: transport.filter(|transport| transport != "http"),
        is_oauth: auth.as_deref() == Some("oauth"),
        secret: secret.filter(|_| auth.as_deref() == Some("token")),
        url,
    };
    let auth = operator.add_server(&new).await?;
    let done = visit.applied(format!("Added {name}.")).await?;
    if let (Auth::None, Some(identity)) = (auth, visit.gate.operator(&visit.project.name)) {
        // Its page tells of a failure.
        let _ = visit.gateway(operator.operator_audit).test(&identity.project(), &name).await;
    }
    Ok(done.go(visit.at("/servers/one").and("server", name)))
}
