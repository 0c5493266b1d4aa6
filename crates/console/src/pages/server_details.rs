//! One server's page: its health, its sign-in, its ceiling and what each discovery changed.

use axum::routing::{get, post};
use guichet_admin::{
    grants::SettingSnapshot,
    servers::{self, Changes, DiscoveryChanges, ServerStatus},
};
use guichet_core::{
    names::{AgentName, SecretName},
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
    servers::{ServerForm, connection_fields, grantable_servers, status_badge},
};
use crate::{
    context::{JsonForm, PageContext},
    reply::{ActionReply, ActionResult, ConsoleError, PageResult},
    view::{
        code::{text_block, verbatim},
        layout::SERVERS,
        text::{ago, clock, comma_separated, counted},
        tool_picker::{ToolPicker, ToolPickerForm, choosable_tools},
        widgets::{Tone, badge, callout, facts, section},
    },
};

const MAX_LISTED_DISCOVERIES: usize = 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/servers/one", get(server_page))
        .route("/servers/test", post(test))
        .route("/servers/change", post(change))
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
    let lead = status.as_ref().map(status_badge).unwrap_or_default();
    let upstream = status.as_ref().filter(|status| status.is_upstream());
    let actions = upstream.map(|status| upstream_buttons(&context, status)).unwrap_or_default();
    let local = status.as_ref().and_then(|status| status.local.as_ref());
    let last_error = status.as_ref().and_then(|status| status.health.last_error.as_ref());
    SERVERS.page(&context).title(&name).lead(lead).actions(actions).render(html! {
        @if let Some(error) = last_error { (callout(Tone::Bad, visible_lines(error))) }
        @for secret in status.iter().flat_map(|status| &status.missing_secrets) {
            (secret_form(&context, secret, "Its token, to be kept in the vault as "))
        }
        @if let Some(local) = local { (refused_hosts_section(&context, &name, local)) }
        @if let Some(status) = &status { div #standing.card { (status_facts(status)) } }
        @if let Some(status) = upstream.filter(|status| status.url.is_some()) { (connection_section(&context, status)) }
        (ceiling_section(&context, &name, &all_tools))
        @if local.is_some() { (log_section(&context, &name)) }
        @if !discoveries.is_empty() { (discoveries_section(&discoveries)) }
    })
}

fn secret_form(context: &PageContext, secret: &SecretName, label: &str) -> Markup {
    html! {
        form #{ "secret-" (secret) } .card.fields method="post" data-post=(context.href("/secrets/set")) {
            input type="hidden" name="name" value=(secret);
            label.wide { (label) (secret) (secret_value_field()) }
            button.primary { "Set" }
        }
    }
}

fn connection_section(context: &PageContext, status: &ServerStatus) -> Markup {
    let settings = context.project.settings.server(&status.name);
    let used = Vec::from_iter(servers::secrets_of(&context.project, &status.name));
    let question = format!("Another address or sign-in may delete {}. Go on?", comma_separated(&used));
    let question = if used.is_empty() { None } else { Some(question) };
    let body = html! {
        form #change.card.fields method="post" data-post=(context.href("/servers/change")) data-confirm=[question] {
            input type="hidden" name="name" value=(status.name);
            (connection_fields(Some(settings)))
            button { "Change" }
        }
        @if let Auth::Secret { secret, .. } = &settings.auth {
            @if !status.missing_secrets.contains(secret) { (secret_form(context, secret, "A new value for ")) }
        }
    };
    section("connection", "Connection", "A token does not follow the server to another address.", body)
}

fn upstream_buttons(context: &PageContext, status: &ServerStatus) -> Markup {
    let href = |path| context.href(path).with("server", &status.name);
    html! {
        @if status.signed_in == Some(true) {
            button #logout data-post=(href("/servers/logout")) { "Sign out" }
        } @else if status.signed_in == Some(false) {
            button #login.primary data-post=(href("/servers/login")) { "Sign in with OAuth" }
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

fn deletion_remark(secrets: &[SecretName]) -> String {
    if secrets.is_empty() { String::new() } else { format!(" Deleted {}.", comma_separated(secrets)) }
}

async fn change(context: PageContext, JsonForm(form): JsonForm<ServerForm>) -> ActionResult {
    let changed = form.into_new_server();
    let deleted = servers::change(context.project_admin(), &changed).await?;
    let reply = context.reload_and_say(format!("Changed {}.{}", changed.name, deletion_remark(&deleted))).await;
    context.upstream_admin().note_signed_in(&changed.name);
    Ok(reply)
}

async fn login(context: PageContext) -> ActionResult {
    let name: String = context.required("server")?;
    let Some(login) = context.upstream_admin().begin_login(&name).await? else {
        return Ok(ActionReply::message(format!("Signed in to {name}.")));
    };
    let reply = ActionReply::silent().then_go_to(&login.url);
    context.console.upstream_logins.insert(context.project.name.clone(), login);
    Ok(reply)
}

async fn logout(context: PageContext) -> ActionResult {
    let name: String = context.required("server")?;
    context.upstream_admin().logout(&name).await?;
    let message = format!("Forgot the tokens of {name}. They stay valid at its own site until revoked there.");
    Ok(ActionReply::message(message))
}

async fn remove(context: PageContext) -> ActionResult {
    let name: String = context.required("server")?;
    let used_secrets = servers::secrets_of(&context.project, &name);
    let kept_files = servers::remove(context.project_admin(), &name).await?;
    let deleted = servers::delete_unused_secrets(context.project_admin(), &name, &used_secrets).await?;
    let kept_secrets = Vec::from_iter(used_secrets.iter().filter(|secret| !deleted.contains(secret)));
    let mut message = format!("Removed {name}, with its grants.{}", deletion_remark(&deleted));
    if !kept_secrets.is_empty() {
        message += &format!(" It did not delete {}, which may have other uses.", comma_separated(&kept_secrets));
    }
    if let Some(folder) = kept_files {
        message += &format!(" The files that it kept are left in {}.", folder.display());
    }
    let reply = context.reload_and_say(message).await;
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
