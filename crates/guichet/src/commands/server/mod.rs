//! `guichet server`.

mod import;
mod login;
mod office;
mod report;

use anyhow::{Context, anyhow, bail, ensure};
use guichet_core::settings::{
    Settings,
    rule::Decision,
    upstream::{Auth, GrantType, NO_STDIO, OAuth},
};
use guichet_operator::{
    files::{servers, unknown},
    gateway::{self, Row},
    trust::{Trust, held_notice},
};
use guichet_upstream::Report;
use serde_json::json;

use self::office::Office;
use super::Place;
use crate::{
    cli::{NewServer, Server},
    control::gateway::ServerOrder,
    terminal::{local, note, say, say_json},
};

pub(super) async fn run(place: &Place, command: Server) -> anyhow::Result<()> {
    let name = match &command {
        Server::Library(listing) => return report::library(listing.json),
        Server::Import { file } => return import::run(place, file).await,
        Server::Add(new) => return add(place, new).await,
        Server::List { .. } => None,
        Server::Test { name, .. }
        | Server::Login { name, .. }
        | Server::Logout { name }
        | Server::History { name, .. }
        | Server::Remove { name } => Some(name),
    };
    let folder = place.folder().await?;
    let (project, settings) = folder.settings()?;
    if let Some(name) = name.filter(|name| settings.server(name).url.is_none()) {
        ensure!(
            !servers::is_built_in(name, &folder.tools()),
            "{name} is built in. `guichet doctor` checks what it needs."
        );
        bail!(
            "{} `guichet server list` shows them.",
            unknown("server", name, settings.upstreams().map(|(name, _)| name))
        );
    }
    let level = Trust::of(&place.home).check(&folder, &project)?;
    let held = settings.upstreams().filter(|(server, _)| name.is_none_or(|name| name == server));
    for exposure in held.flat_map(|(_, server)| level.held_for(server)) {
        let notice = held_notice(&folder, &exposure);
        ensure!(!matches!(command, Server::Test { .. } | Server::Login { .. }), notice);
        note(notice);
    }
    let set_auth = async |name: &str, auth: &str| {
        place.operator().await?.set_auth(name, auth).await?;
        anyhow::Ok(say(format_args!("Set auth = \"{auth}\" for {name} in {}.", folder.settings_file().display()))?)
    };
    let mut tried = None;
    match &command {
        Server::Login { name, .. } if settings.server(name).auth == Auth::None => {
            set_auth(name, "oauth").await?;
            tried = Some(name.clone());
        }
        Server::Remove { name } => place.operator().await?.remove_server(name).await?,
        _ => {}
    }
    let mut office = Office::open(place).await?;
    let outcome = order(place, &mut office, &settings, command).await;
    office.close().await;
    // A server that needs no sign-in must go on working.
    if let Some(name) = tried.filter(|_| outcome.is_err()) {
        set_auth(&name, "none").await?;
        place.apply_edit(Some(&folder)).await;
    }
    outcome
}

async fn order(place: &Place, office: &mut Office, settings: &Settings, command: Server) -> anyhow::Result<()> {
    match command {
        Server::List { all, listing } => {
            let mut rows: Vec<Row> = office.ask(ServerOrder::List).await?;
            rows.retain(|row| all || row.url.is_some());
            if listing.json { say_json(&rows) } else { report::servers(&rows) }
        }
        Server::Test { name, json } => {
            let report = office.ask::<Report>(ServerOrder::Test(name.clone())).await;
            let report = report.map_err(|error| anyhow!("{error}{}", remedy(&name, settings, &error.to_string())))?;
            let rows: Vec<Row> = office.ask(ServerOrder::List).await?;
            let row = rows.iter().find(|row| row.name == name).context("The server has been removed meanwhile.")?;
            report::idle_names(settings, row);
            if !json {
                return report::discovery(&report, row);
            }
            let mut report = json!(report);
            report["asks"] = report::tools_that(Decision::Ask, row).collect();
            say_json(&report)
        }
        Server::Login { name, no_browser } => login::run(office, &name, !no_browser).await,
        Server::Logout { name } => {
            office.ask::<()>(ServerOrder::Logout(name.clone())).await?;
            Ok(say(format_args!("Forgot the tokens of {name}. They stay valid at its own site until revoked there."))?)
        }
        Server::Remove { name } => {
            office.ask::<()>(ServerOrder::Forget(name.clone())).await?;
            Ok(say(format_args!(
                "Removed {name}, with its grants. Any secret of its stays: `guichet secret list` shows them."
            ))?)
        }
        Server::History { name, listing } => history(place, &name, listing.json).await,
        Server::Add(_) | Server::Import { .. } | Server::Library(_) => Ok(()),
    }
}

async fn add(
    place: &Place,
    NewServer { name, url, transport, oauth, secret, command }: &NewServer,
) -> anyhow::Result<()> {
    ensure!(command.is_empty(), NO_STDIO);
    let name = name.clone();
    let url = url.clone();
    let transport = transport.clone();
    let secret = secret.clone();
    let new = guichet_operator::NewServer { name: name.clone(), url, transport, is_oauth: *oauth, secret };
    let operator = place.operator().await?;
    let auth = operator.add_server(&new).await?;
    let folder = operator.folder;
    let first = match auth {
        Auth::None => String::new(),
        Auth::Secret { secret, .. } => format!("`guichet secret set {secret}` takes its token, then "),
        Auth::OAuth(_) => format!("`guichet server login {name}` signs in, then "),
    };
    place.apply_edit(Some(&folder)).await;
    say(format_args!("Added {name} to {}.", folder.settings_file().display()))?;
    Ok(say(format_args!("{first}`guichet server test {name}` discovers its tools."))?)
}

async fn history(place: &Place, name: &str, as_json: bool) -> anyhow::Result<()> {
    let (project, _) = place.folder().await?.settings()?;
    let stored = gateway::history(&*place.home.store().await?, &project, name).await?;
    let mut rows = Vec::new();
    if stored.is_empty() && !as_json {
        say(format_args!("{name} has not been discovered. `guichet server test {name}` does that."))?;
    }
    for (time, changes) in stored {
        if !as_json {
            say(local(time))?;
            report::changes(&changes, None)?;
        }
        rows.push(
            json!({"time": time, "added": changes.added, "removed": changes.removed, "changed": changes.changed}),
        );
    }
    if as_json { say_json(&rows) } else { Ok(()) }
}

/// The error is worded for a model too, and so names no command.
fn remedy(name: &str, settings: &Settings, error: &str) -> String {
    let said = |words: &[&str]| words.iter().any(|word| error.contains(word));
    match &settings.server(name).auth {
        Auth::Secret { secret, .. } if said(&["sign in", "secret"]) => format!("\n`guichet secret set {secret}` sets its token."),
        Auth::OAuth(OAuth { grant: GrantType::ClientCredentials, client_secret: Some(secret), .. }) if said(&["secret"]) => {
            format!("\n`guichet secret set {secret}` sets its client's secret.")
        }
        Auth::None | Auth::OAuth(_) if said(&["sign in"]) => format!("\n`guichet server login {name}` signs in by OAuth."),
        _ if said(&["HTTP 404", "HTTP 405", "HTTP 400", "handshake"]) => {
            "\nCheck its url, and its transport: http, sse for an address that ends in /sse, or jsonrpc for one without a handshake.".to_owned()
        }
        _ => String::new(),
    }
}
