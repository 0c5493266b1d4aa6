//! The vault. Values go in, and no page shows one.

use axum::routing::{get, post};
use guichet_admin::{
    domains::breadth_warnings,
    secrets::{self, SecretSummary},
    servers,
};
use guichet_core::names::{AgentName, SecretName};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Routes, domains::parse_patterns};
use crate::{
    context::{JsonForm, PageContext},
    reply::{ActionResult, PageResult},
    view::{
        layout::SECRETS,
        text::comma_separated,
        widgets::{empty_state, row, rows, section},
    },
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/secrets", get(secrets_page))
        .route("/secrets/set", post(set))
        .route("/secrets/bind", post(bind))
        .route("/secrets/remove", post(remove))
}

/// The field is a text area, since a key may have several lines and a browser would offer to keep a password.
pub(super) fn secret_value_field() -> Markup {
    html! {
        textarea.masked name="value" rows="1" required autocomplete="off" autocapitalize="off" spellcheck="false" {}
    }
}

async fn secrets_page(context: PageContext) -> PageResult {
    let secrets = secrets::list(context.project_admin()).await?;
    let lead = "An agent uses a secret by its name, on the hosts that it is bound to. A value is never shown.";
    let about_form = "It takes the place of one with that name. Without hosts, it keeps those that you gave before.";
    SECRETS.page(&context).lead(lead).render(html! {
        @if secrets.is_empty() {
            (empty_state("No secret yet", "Keep a password or an API key here, and the agent never sees it."))
        } @else {
            (rows(secrets.iter().map(|secret| secret_row(&context, secret)), ""))
        }
        (section("set", "Set a secret", about_form, set_form(&context)))
    })
}

fn set_form(context: &PageContext) -> Markup {
    html! {
        form.card.fields method="post" data-post=(context.href("/secrets/set")) {
            label {
                "Name"
                input name="name" required placeholder="SHOP_PASSWORD" autocomplete="off" autocapitalize="off"
                    spellcheck="false";
            }
            label { "Value" (secret_value_field()) }
            label {
                "Hosts"
                input name="hosts" placeholder="shop.example, *.shop.example" autocapitalize="off" spellcheck="false";
            }
            button.primary { "Set" }
        }
    }
}

fn servers_using<'a>(context: &'a PageContext, secret: &SecretName) -> Vec<&'a str> {
    let names = context.project.settings.upstreams().map(|(name, _)| name);
    names.filter(|name| servers::secrets_of(&context.project, name).contains(secret)).collect()
}

fn secret_row(context: &PageContext, SecretSummary { name, hosts, owner }: &SecretSummary) -> Markup {
    let users = servers_using(context, name);
    let details = html! {
        @if *owner == AgentName::operator() { "Set by you." } @else { "Set by the agent " (owner) "." }
        @if !users.is_empty() { " Used by " (comma_separated(&users)) "." }
        @if hosts.is_empty() { " With no host, only your own files and scripts can use it." }
    };
    let actions = html! {
        form.bar method="post" data-post=(context.href("/secrets/bind").with("name", name)) {
            input.wide name="hosts" value=(comma_separated(hosts)) placeholder="No host"
                aria-label={ "Hosts of " (name) } autocapitalize="off" spellcheck="false";
            button { "Bind" }
        }
        button.danger data-post=(context.href("/secrets/remove").with("name", name))
            data-confirm={ "Delete " (name) "? Its value cannot be brought back." } { "Delete" }
    };
    row(name.as_str(), html! { code { (name) } }, details, actions)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecretForm {
    name: String,
    value: String,
    hosts: String,
}

async fn set(context: PageContext, JsonForm(form): JsonForm<SecretForm>) -> ActionResult {
    let name: SecretName = form.name.trim().parse()?;
    let value = form.value.trim_end_matches(['\r', '\n']);
    let hosts = secrets::set(context.project_admin(), &name, parse_patterns(&form.hosts)?, value).await?;
    let reply = context.reload_and_say(format!("Set {name}.{}", breadth_warnings(&hosts))).await;
    for server in servers_using(&context, &name) {
        context.upstream_admin().note_signed_in(server);
    }
    Ok(reply)
}

async fn bind(context: PageContext, JsonForm(form): JsonForm<SecretForm>) -> ActionResult {
    let name: SecretName = context.required("name")?;
    let hosts = parse_patterns(&form.hosts)?;
    let message = format!("Changed where {name} may go.{}", breadth_warnings(&hosts));
    secrets::bind(context.project_admin(), &name, hosts).await?;
    Ok(context.reload_and_say(message).await)
}

async fn remove(context: PageContext) -> ActionResult {
    let name: SecretName = context.required("name")?;
    secrets::remove(context.project_admin(), &name).await?;
    Ok(context.reload_and_say(format!("Deleted {name}.")).await)
}
