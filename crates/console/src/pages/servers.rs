//! The list of servers, and the ways to add one.

use axum::routing::{get, post};
use guichet_admin::servers::{self, NewServer, ServerStatus, SignIn, built_in_servers, library};
use guichet_core::{
    settings::{ServerSettings, Settings, custom_tool, upstream::Auth},
    spec::{ToolSpec, Visibility},
    text::visible,
};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::Routes;
use crate::{
    context::{JsonForm, PageContext},
    href::Href,
    reply::{ActionResult, ConsoleResult, PageResult},
    view::{
        layout::SERVERS,
        text::{ago, counted},
        tool_picker::{choosable_tools, includes},
        widgets::{Tone, badge, empty_state, row, rows, section},
    },
};

const LOCAL_SERVER_HINT: &str = "A program on this machine is added in a terminal, with guichet server add or import.";

pub(super) fn routes() -> Routes {
    Routes::new().route("/servers", get(servers_page)).route("/servers/add", post(add))
}

/// Names the upstreams, and then each of Guichet's own servers that has a tool to grant.
pub(super) fn grantable_servers(context: &PageContext, all_tools: &[ToolSpec]) -> Vec<String> {
    let mut names = Vec::from_iter(context.project.settings.upstreams().map(|(name, _)| name.to_owned()));
    for name in built_in_servers().into_iter().chain([custom_tool::SERVER]) {
        if !choosable_tools(all_tools, name).is_empty() {
            names.push(name.to_owned());
        }
    }
    names
}

pub(super) fn status_badge(status: &ServerStatus) -> Markup {
    let standing = match status.problem() {
        None if status.is_untried => badge(Tone::Plain, "untried"),
        None => badge(Tone::Good, "ok"),
        Some(problem) if status.health.failures > 0 => badge(Tone::Bad, problem),
        Some(problem) => badge(Tone::Warning, problem),
    };
    html! {
        @if let Some(local) = &status.local {
            @if local.unconfined { (badge(Tone::Bad, "unconfined")) " " }
            @if !local.refused_hosts.is_empty() {
                (badge(Tone::Warning, counted(local.refused_hosts.len(), "refused host"))) " "
            }
        }
        (standing)
    }
}

async fn servers_page(context: PageContext) -> PageResult {
    let all_tools = context.tools();
    let statuses = context.upstream_admin().statuses().await?;
    let row_of =
        |name: &String| server_row(&context, name, statuses.iter().find(|status| status.name == *name), &all_tools);
    let is_upstream = |name: &String| context.project.settings.server(name).is_upstream();
    let (upstreams, built_in): (Vec<_>, Vec<_>) =
        grantable_servers(&context, &all_tools).into_iter().partition(is_upstream);
    let library = library_picker(&context.project.settings, &context.href("/servers/add"))?;
    SERVERS.page(&context).lead("Every source of tools stands behind the same gate.").render(html! {
        @if upstreams.is_empty() {
            (empty_state("No MCP server yet", "Add one by its address, or pick one from the library."))
        } @else {
            (rows(upstreams.iter().map(row_of), ""))
        }
        (section("add", "Add a server", LOCAL_SERVER_HINT, html! { (add_form(&context)) (library) }))
        (section("built-in", "Built in", "", rows(built_in.iter().map(row_of), "")))
    })
}

fn server_row(context: &PageContext, name: &str, status: Option<&ServerStatus>, all_tools: &[ToolSpec]) -> Markup {
    let mut tools = choosable_tools(all_tools, name);
    tools.retain(|tool| tool.policy.visibility != Visibility::Unlisted);
    let ceiling = context.project.settings.server(name).tools.as_deref();
    let within_ceiling = tools.iter().filter(|tool| includes(ceiling, tool)).count();
    let details = html! {
        @if let Some(url) = status.and_then(|status| status.url.as_ref()) { (visible(url)) " · " }
        @if let Some(local) = status.and_then(|status| status.local.as_ref()).filter(|local| local.is_declared) {
            (visible(local.package.as_ref().unwrap_or(&local.command))) " · "
        }
        @if within_ceiling < tools.len() { (within_ceiling) " of " }
        (counted(tools.len(), "tool"))
        @if let Some(time) = status.and_then(|status| status.health.last_good_contact) { " · answered " (ago(time)) }
    };
    let link = html! { a href=(context.href("/servers/one").with("server", name)) { (name) } };
    row(name, link, details, status.map(status_badge).unwrap_or_default())
}

fn add_form(context: &PageContext) -> Markup {
    html! {
        form.card.fields method="post" data-post=(context.href("/servers/add")) {
            label {
                "Name"
                input name="name" required placeholder="notion" autocomplete="off" autocapitalize="off"
                    spellcheck="false";
            }
            (connection_fields(None))
            button.primary { "Add" }
        }
    }
}

/// Shows the fields that say how a server is reached, as `current` has them.
pub(super) fn connection_fields(current: Option<&ServerSettings>) -> Markup {
    let url = current.and_then(|server| server.url.as_ref()).map(|url| &url.written);
    let transport = json!(current.map(|server| server.transport));
    let auth = current.map(|server| &server.auth);
    html! {
        label.wide {
            "Address"
            input name="url" type="url" required value=[url] placeholder="https://mcp.example.com/mcp";
        }
        label {
            "Transport"
            select name="transport" {
                @for (value, label) in [("http", "Streamable HTTP"), ("sse", "SSE"), ("jsonrpc", "Plain JSON-RPC")] {
                    option value=(value) selected[transport == value] { (label) }
                }
            }
        }
        label {
            "Sign-in"
            select name="auth" {
                option value="none" { "None" }
                option value="oauth" selected[matches!(auth, Some(Auth::OAuth(_)))] { "OAuth" }
                option value="token" selected[matches!(auth, Some(Auth::Secret { .. }))] { "A token" }
            }
        }
    }
}

fn library_picker(settings: &Settings, add: &Href) -> ConsoleResult<Markup> {
    let known = library::list()?;
    Ok(html! {
        div.folds {
            details #library {
                summary { "Pick from the library" (badge(Tone::Plain, counted(known.len(), "server"))) }
                ul.shelf {
                    @for server in known {
                        li {
                            div { strong { (server.name) } div.quiet { (server.about) } }
                            @if settings.servers.contains_key(&server.name) {
                                (badge(Tone::Good, "added"))
                            } @else {
                                button data-post=(add) name="name" value=(server.name)
                                    aria-label={ "Add " (server.name) } { "Add" }
                            }
                        }
                    }
                }
            }
        }
    })
}

/// A button of the library sends only the name.
#[derive(Deserialize)]
pub(super) struct ServerForm {
    name: String,
    url: Option<String>,
    transport: Option<String>,
    auth: Option<String>,
}

impl ServerForm {
    pub(super) fn into_new_server(self) -> NewServer {
        let sign_in = match self.auth.as_deref() {
            Some("oauth") => SignIn::OAuth,
            Some("token") => SignIn::Token,
            _ => SignIn::None,
        };
        let transport = self.transport.filter(|transport| transport != "http");
        NewServer { name: self.name.trim().to_owned(), url: self.url, transport, sign_in }
    }
}

async fn add(context: PageContext, JsonForm(form): JsonForm<ServerForm>) -> ActionResult {
    let new = form.into_new_server();
    let auth = servers::add(context.project_admin(), &new).await?;
    let reply = context.reload_and_say(format!("Added {}.", new.name)).await;
    if auth == Auth::None {
        // The server's page, which comes next, tells of a failure.
        let _ = context.upstream_admin().test(&new.name).await;
    }
    Ok(reply.then_go_to(context.href("/servers/one").with("server", new.name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_librarys_list_has_a_class_that_the_styles_know() {
        let markup = library_picker(&Settings::default(), &Href::new("/")).ok().unwrap().into_string();
        let (_, from_class) = markup.split_once("<ul class=\"").unwrap();
        let (class, _) = from_class.split_once('"').unwrap();
        assert!(include_str!("../../style/pages.css").contains(&format!(".{class} {{")), "{class}");
    }
}
