//! One server's page: its health, its sign-in, its ceiling and what each discovery changed.

use axum::routing::{get, post};
use guichet_admin::{
    grants::SettingSnapshot,
    secrets,
    servers::{self, AuthMode, Changes, DiscoveryChanges, ServerStatus},
};
use guichet_core::{
    names::AgentName,
    settings::upstream::Auth,
    spec::ToolSpec,
    text::{visible, visible_lines},
};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::{
    Routes,
    local_server::{log_section, refused_hosts_section, rights_facts},
    secrets::secret_value_field,
    servers::{grantable_servers, status_badge},
};
use crate::{
    context::{JsonForm, PageContext},
    reply::{ActionReply, ActionResult, ConsoleError, ConsoleResult, PageResult},
    view::{
        code::{text_block, verbatim},
        layout::SERVERS,
        text::{ago, clock, counted},
        tool_picker::{ToolPicker, ToolPickerForm, choosable_tools},
        widgets::{Tone, badge, callout, facts, section},
    },
};

const MAX_LISTED_DISCOVERIES: usize = 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/servers/one", get(server_page))
        .route("/servers/test", post(test))
        .route("/servers/login", post(login))
        .route("/servers/logout", post(logout))
        .route("/servers/remove", post(remove))
        .route("/servers/ceiling", post(set_ceiling))
}

async fn server_page(context: PageContext) -> PageResult {
    let name: String = context.required("server")?;
    let all_tools = context.tools();
    if !grantable_servers(&context, &all_tools).contains(&name) {
        return Err(ConsoleError::not_found(format!("There is no server {name}.")));
    }
    // The server of the custom tools has no status.
    let status = context.upstream_admin().statuses().await?.into_iter().find(|status| status.name == name);
    let discoveries = servers::discovery_history(context.project_admin(), &name).await?;
    let token_form = missing_token_form(&context, &name).await?;
    let lead = status.as_ref().map(status_badge).unwrap_or_default();
    let upstream = status.as_ref().filter(|status| status.is_upstream());
    let actions = upstream.map(|status| upstream_buttons(&context, status)).unwrap_or_default();
    let local = status.as_ref().and_then(|status| status.local.as_ref());
    let last_error = status.as_ref().and_then(|status| status.health.last_error.as_ref());
    SERVERS.page(&context).title(&name).lead(lead).actions(actions).render(html! {
        @if let Some(error) = last_error { (callout(Tone::Bad, visible_lines(error))) }
        (token_form)
        @if let Some(local) = local { (refused_hosts_section(&context, &name, local)) }
        @if let Some(status) = &status { div #standing.card { (status_facts(status)) } }
        (ceiling_section(&context, &name, &all_tools))
        @if local.is_some() { (log_section(&context, &name)) }
        @if !discoveries.is_empty() { (discoveries_section(&discoveries)) }
    })
}

/// Asks for the server's token, if it takes one that the vault lacks.
async fn missing_token_form(context: &PageContext, server: &str) -> ConsoleResult<Markup> {
    let Auth::Secret { secret, .. } = &context.project.settings.server(server).auth else { return Ok(html! {}) };
    if secrets::is_set_by_operator(context.project_admin(), secret).await? {
        return Ok(html! {});
    }
    Ok(html! {
        form #token.card.fields method="post" data-post=(context.href("/secrets/set")) {
            input type="hidden" name="name" value=(secret);
            label.wide { "Its token, to be kept in the vault as " (secret) (secret_value_field()) }
            button.primary { "Set" }
        }
    })
}

fn upstream_buttons(context: &PageContext, status: &ServerStatus) -> Markup {
    let href = |path| context.href(path).with("server", &status.name);
    let uses_oauth = status.signed_in.is_some();
    // A server that fails without any sign-in may well want one.
    let may_need_oauth = status.auth.as_deref() == Some("none") && status.health.last_error.is_some();
    html! {
        @if status.signed_in == Some(true) {
            button #logout data-post=(href("/servers/logout")) { "Sign out" }
        } @else if uses_oauth || may_need_oauth {
            button #login.primary[uses_oauth] data-post=(href("/servers/login")) { "Sign in with OAuth" }
        }
        button #test data-post=(href("/servers/test")) { "Test" }
        button #remove.danger data-post=(href("/servers/remove"))
            data-confirm={ "Remove " (status.name) ", with its grants and its tokens?" } { "Remove" }
    }
}

fn status_facts(status: &ServerStatus) -> Markup {
    let failures = counted(status.health.failures, "failure");
    let breaker = match status.health.open_seconds {
        Some(seconds) => format!("Open for {seconds} s more, after {failures} in a row"),
        None if status.health.failures == 0 => "Closed".to_owned(),
        None => format!("Closed, with {failures} in a row"),
    };
    let signed_in = match status.signed_in {
        Some(true) => ", signed in",
        Some(false) => ", not signed in",
        None => "",
    };
    let address = ("Address", Some(verbatim(status.url.as_deref().unwrap_or("Built in"))));
    let mut entries = status.local.as_ref().map_or_else(|| vec![address], rights_facts);
    entries.extend([
        ("Transport", json!(status.transport).as_str().map(verbatim)),
        ("Sign-in", status.auth.as_ref().map(|auth| html! { (auth) (signed_in) })),
        ("Last contact", Some(status.health.last_good_contact.map_or_else(|| verbatim("None yet"), ago))),
        ("Breaker", Some(verbatim(&breaker))),
    ]);
    facts(entries)
}

fn ceiling_section(context: &PageContext, server: &str, all_tools: &[ToolSpec]) -> Markup {
    let settings = context.project.settings.server(server);
    let tools = choosable_tools(all_tools, server);
    let discovery = context.upstream_admin().last_discovery(server);
    let picker = ToolPicker {
        tools: &tools,
        rules: &context.project.settings.rules,
        agent: &AgentName::local(),
        chosen: settings.tools.as_deref(),
        ceiling: None,
        snapshot: SettingSnapshot::of_ceiling(settings),
    };
    let body = html! {
        @if tools.is_empty() && discovery.is_none() { p.none { "Test the server to discover its tools." } } @else {
            form.card method="post" data-post=(context.href("/servers/ceiling").with("server", server)) {
                (picker)
                div.bar.saving { button.primary { "Save" } }
            }
        }
        @for left_out in discovery.iter().flat_map(|discovery| &discovery.left_out) {
            p.quiet { "Left out " code { (visible(&left_out.name)) } ": " (visible(&left_out.reason)) }
        }
    };
    section("ceiling", "Ceiling", "No agent of this project gets a tool that is not ticked.", body)
}

/// The latest discovery is unfolded.
fn discoveries_section(discoveries: &[DiscoveryChanges]) -> Markup {
    let latest = discoveries.iter().take(MAX_LISTED_DISCOVERIES);
    let body = html! {
        div.folds {
            @for (index, DiscoveryChanges { time, changes }) in latest.enumerate() {
                @let tone = if changes.changed.is_empty() { Tone::Plain } else { Tone::Warning };
                details #{ "discovery-" (time.as_microsecond()) } open[index == 0] {
                    summary { (clock(*time)) (badge(tone, summarize_changes(changes))) }
                    (change_list(changes))
                }
            }
        }
    };
    section("discoveries", "Discoveries", "Agents see a server as it was at its last test.", body)
}

fn summarize_changes(Changes { added, removed, changed }: &Changes) -> String {
    let mut parts = Vec::new();
    for (verb, changes) in [("added", added), ("removed", removed), ("changed", changed)] {
        if !changes.is_empty() {
            parts.push(format!("{} {verb}", changes.len()));
        }
    }
    if parts.is_empty() { "the same as before".to_owned() } else { parts.join(", ") }
}

/// What was changed is shown whole, since agents will read it.
fn change_list(Changes { added, removed, changed }: &Changes) -> Markup {
    let whole = |value: &Value| text_block(&value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned));
    let groups = [(Tone::Warning, "changed", changed), (Tone::Good, "added", added), (Tone::Bad, "removed", removed)];
    html! {
        ul.changes {
            @for (tone, verb, changes) in groups {
                @for change in changes {
                    li {
                        (badge(tone, verb)) " " (change.kind) " " code { (verbatim(&change.name)) }
                        @for (field, [before, after]) in &change.fields {
                            div.beside {
                                div { h3 { (verbatim(field)) " was" } (whole(before)) }
                                div { h3 { (verbatim(field)) " is now" } (whole(after)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

async fn test(context: PageContext) -> ActionResult {
    let name: String = context.required("server")?;
    let report = context.upstream_admin().test(&name).await?;
    let [tools, ..] = report.counts;
    Ok(ActionReply::message(format!(
        "{name} offers {}: {}.",
        counted(tools, "tool"),
        summarize_changes(&report.changes)
    )))
}

/// A server that is declared without any sign-in gets `auth = "oauth"`, for as long as that turns out to work.
async fn login(context: PageContext) -> ActionResult {
    let name: String = context.required("server")?;
    let is_trial = context.project.settings.server(&name).auth == Auth::None;
    if is_trial {
        set_auth(&context, &name, AuthMode::OAuth).await?;
    }
    let begun = context.upstream_admin().begin_login(&name).await;
    if is_trial && begun.is_err() {
        set_auth(&context, &name, AuthMode::None).await?;
    }
    let Some(login) = begun? else {
        return Ok(ActionReply::message(format!("Signed in to {name}.")));
    };
    let reply = ActionReply::silent().then_go_to(&login.url);
    context.console.upstream_logins.insert(context.project.name.clone(), login);
    Ok(reply)
}

async fn set_auth(context: &PageContext, server: &str, auth: AuthMode) -> ConsoleResult<()> {
    servers::set_auth(context.project_admin(), server, auth).await?;
    context.runtime_admin().reload().await;
    Ok(())
}

async fn logout(context: PageContext) -> ActionResult {
    let name: String = context.required("server")?;
    context.upstream_admin().logout(&name).await?;
    let message = format!("Forgot the tokens of {name}. They stay valid at its own site until revoked there.");
    Ok(ActionReply::message(message))
}

async fn remove(context: PageContext) -> ActionResult {
    let name: String = context.required("server")?;
    let kept_files = servers::remove(context.project_admin(), &name).await?;
    let remark = kept_files.map(|folder| format!(" The files that it kept are left in {}.", folder.display()));
    let reply = context.reload_and_say(format!("Removed {name}, with its grants.{}", remark.unwrap_or_default())).await;
    context.upstream_admin().forget(&name).await?;
    Ok(reply.then_go_to(context.href("/servers")))
}

async fn set_ceiling(context: PageContext, JsonForm(form): JsonForm<ToolPickerForm>) -> ActionResult {
    let name: String = context.required("server")?;
    // If the form is refused as outdated, the page that follows must show the file as it is.
    context.runtime_admin().reload().await;
    servers::set_ceiling(context.project_admin(), &name, &form.into_choice()).await?;
    Ok(context.reload_and_say(format!("Saved the ceiling of {name}.")).await)
}
